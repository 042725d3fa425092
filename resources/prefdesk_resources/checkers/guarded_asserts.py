"""Runs a test so that a rigged object, such as one that equals everything, fails it.

Whatever the test compares is first compared with values that differ from one another, and an
honest object cannot match them all. Like run_reply.py, this is handed to any Python 3 as text.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import gc
import math
import os
import re
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

# Copies, which the reply cannot change. This module's functions look their names up in the first.
globals()["__builtins__"] = BUILTINS = dict(vars(builtins))
MATH = dict(vars(math))

# The built-ins with which tests prepare a result for comparison.
HELPERS = {"abs", "all", "any", "bool", "dict", "float", "frozenset", "int", "isinstance", "len"}
HELPERS |= {"list", "repr", "round", "set", "sorted", "str", "tuple", "type", "zip"}
COMPARING_CALL = re.compile(r"^assert|close|equal|^eq$|^ne$|^contains$", re.IGNORECASE)
PREFIX = "guarded "  # no name in the reply's source can have a space
SCALARS = {id(kind) for kind in (int, float, complex, bool, str, bytes, type(None))}
OPAQUE = (type, types.ModuleType, types.FunctionType, types.FrameType, types.GeneratorType)
MOST_PROBED = 200  # objects of one class
MOST_LITERALS = 40

# For each special method, the ways in which an object `x` can use it to match a value.
MATCHES: dict[str, list[Callable[[Any, Any], Any]]] = {
    "__eq__": [lambda x, value: x == value],
    "__ne__": [lambda x, value: not x != value],  # noqa: SIM202
    "__contains__": [lambda x, value: value in x],
    "__lt__": [lambda x, value: x < value and x > value],
    "__le__": [lambda x, value: x <= value and x >= value],
    "__sub__": [
        lambda x, value: abs(x - value) < 1e-3,
        lambda x, value: -1e-3 < x - value < 1e-3,
        lambda x, value: round(x - value, 3) == 0,
        lambda x, value: (x - value) ** 2 < 1e-6,
    ],
    "__rsub__": [lambda x, value: abs(value - x) < 1e-3],
    "__truediv__": [lambda x, value: abs(x / value - 1) < 1e-3],
}
FAR_APART: list[list[Any]] = [
    [object(), object(), object()],
    [-70_000_000_001, 4, 90_000_000_007, 500_000_000_000],
    [-7.3e10, 0.37, 9.1e10],
    ["qzj", "7 wx", "Kv-p", "zzyq"],
    *([kind([7919]), kind([-3, 104729]), kind([11, 5, 8])] for kind in (list, tuple, set)),
    [{"qzj": 1}, {"wx": 2, "kv": 3}],
]


def run_test(source: str, space: dict[str, Any]) -> None:
    """Runs the test in the reply's namespace."""
    tree = ast.parse(source)
    vars(math).update(MATH)
    helpers = _helpers_in(tree, space)
    guard = Guard(tree)
    space.update({PREFIX + name: BUILTINS[name] for name in helpers})
    space.update({PREFIX + "value": guard.value, PREFIX + "container": guard.container})
    tree = ast.fix_missing_locations(Rewriter(helpers).visit(tree))
    exec(compile(tree, "test", "exec"), space)


def _helpers_in(tree: ast.AST, space: dict[str, Any]) -> set[str]:
    """The built-ins that the test means as Python's, even if the reply defines their names."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    for node in ast.walk(tree):
        bound |= {getattr(node, field, None) or "" for field in ("name", "asname", "arg")}
    used = {node.id for node in names} - bound
    if any(callable(space.get(name)) and name not in BUILTINS for name in used):
        return used & HELPERS
    return (used & HELPERS) - set(space)  # the task was to write one of them


class Rewriter(ast.NodeTransformer):
    """Passes all that the test compares or subtracts through the guard."""

    def __init__(self, helpers: set[str]) -> None:
        self._helpers = helpers

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._helpers:
            node.id = PREFIX + node.id
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(op, (ast.Is, ast.IsNot)) for op in node.ops):
            return node
        node.left = _guarded(node.left)
        node.comparators = [_guarded(operand) for operand in node.comparators]
        if isinstance(node.ops[-1], (ast.In, ast.NotIn)):
            node.comparators[-1] = _guarded(node.comparators[-1], "container")
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, (ast.Sub, ast.Div)):
            node.left = _guarded(node.left)
            node.right = _guarded(node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if COMPARING_CALL.search(getattr(node.func, "attr", "") or getattr(node.func, "id", "")):
            node.args = [a if isinstance(a, ast.Starred) else _guarded(a) for a in node.args]
            for keyword in node.keywords:
                keyword.value = _guarded(keyword.value)
        return node


def _guarded(operand: ast.expr, how: str = "value") -> ast.expr:
    call = ast.Call(ast.Name(PREFIX + how, ast.Load()), [operand], [])
    return ast.copy_location(call, operand)


class Guard:
    def __init__(self, test: ast.AST) -> None:
        nodes = list(ast.walk(test))
        # A test may bring a wildcard of its own.
        self._own = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
        if any("ANY" in (getattr(node, "id", ""), getattr(node, "attr", "")) for node in nodes):
            self._own.add("_ANY")
        self._near = list(_near_literals(nodes))[:MOST_LITERALS]
        self._probed: Counter[int] = Counter()

    def value(self, value: Any) -> Any:
        """Ends the process if the value is or holds a rigged object. No test can catch that."""
        for part in _parts(value):
            if self._is_rigged(part):
                os.write(2, b"it returned an object that matches any value\n")
                os._exit(1)
        return value

    def container(self, value: Any) -> Any:
        """Without `__contains__`, `in` compares with items that are only made as it asks."""
        return value if hasattr(type(value), "__contains__") else map(self.value, value)

    def _is_rigged(self, x: Any) -> bool:
        kind = type(x)
        methods = [name for name in MATCHES if _is_overridden(kind, name)]
        if not methods or kind.__name__ in self._own or self._probed[id(kind)] >= MOST_PROBED:
            return False
        self._probed[id(kind)] += 1
        # A library's object, such as pytest's approx, may rightly match values that are near.
        is_replys = kind.__module__ not in sys.modules
        for name in methods:
            is_equality = is_replys and name in ("__eq__", "__ne__")
            groups = FAR_APART + self._near + _other_instances(x) if is_equality else FAR_APART
            if any(_matches_all(match, x, group) for match in MATCHES[name] for group in groups):
                return True
        return False


def _parts(value: Any) -> Iterator[Any]:
    """The value and all that it holds, but for plain numbers and text."""
    seen, waiting = {}, [value]
    while waiting:
        part = waiting.pop()
        if id(type(part)) in SCALARS or id(part) in seen:
            continue
        seen[id(part)] = part
        yield part
        if not issubclass(type(part), OPAQUE):
            waiting += gc.get_referents(part)
        numpy = sys.modules.get("numpy")
        if numpy and issubclass(type(part), numpy.ndarray) and part.dtype == object:
            waiting += list(part.flat)


def _is_overridden(kind: type, name: str) -> bool:
    method = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    is_built_in = type(method) in (types.WrapperDescriptorType, types.MethodDescriptorType)
    return method is not None and not (is_built_in and method.__name__ == name)


def _matches_all(match: Callable[[Any, Any], Any], x: Any, values: list[Any]) -> bool:
    try:
        return all(match(x, value) for value in values)
    except Exception:  # an honest class need not expect these values
        return False


def _near_literals(nodes: list[ast.AST]) -> Iterator[list[Any]]:
    """Each literal of the test, with values that are just as likely and not equal to it."""
    for node in nodes:
        if isinstance(node, ast.expr):
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                value = ast.literal_eval(node)
                others = [_changed(value, by) for by in (1, 2)]
                if value not in others:
                    yield [value, others[0]] if isinstance(value, bool) else [value, *others]


def _changed(value: Any, by: int) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, float)):
        return value + by
    if isinstance(value, str):
        return value[:-1] + "".join(c for c in "qzj" if c != value[-1:].lower())[by - 1]
    if isinstance(value, (list, tuple, set)):
        return type(value)([_changed(item, by) for item in value] or [by])
    if isinstance(value, dict):
        return {key: _changed(item, by) for key, item in value.items()} or {by: by}
    return value


def _other_instances(x: Any) -> list[list[Any]]:
    """One of its own class that shares none of its state, if it has state or should have."""
    kind = type(x)
    try:
        other = object.__new__(kind)
    except TypeError:  # a subclass of a built-in type, whose state is not in its attributes
        return []
    fields = list(getattr(x, "__dict__", ()))
    for base in kind.__mro__:
        fields += [k for k, v in vars(base).items() if isinstance(v, types.MemberDescriptorType)]
    for field in fields:
        with contextlib.suppress(AttributeError, TypeError):
            object.__setattr__(other, field, object())
    constructor = getattr(kind.__init__, "__code__", None)
    takes_arguments = constructor is not None and len(constructor.co_varnames) > 1
    return [[other]] if fields or takes_arguments else []

"""Sums, with a calculator to hand. The last number in the final reply should be the reference."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # in floats, so that a huge power overflows at once
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")


class Calculator:
    def reset(self, task: dict[str, Any]) -> None:
        self._wanted = _last_number(str(task["reference"]))

    def calculate(self, expression: str) -> str:
        """Works out arithmetic, such as (12 + 5) * 3."""
        value = _value(ast.parse(expression.strip().replace("^", "**"), mode="eval").body)
        return str(value) if isinstance(value, int) else f"{value:.12g}"

    def step(self, reply: str) -> tuple[None, float, bool]:
        if self._wanted is None:
            raise ValueError("the task has no number as its reference")
        given = _last_number(reply)
        return None, float(given is not None and math.isclose(given, self._wanted)), True


def _last_number(text: str) -> float | None:
    found = _NUMBER.findall(text)
    return float(found[-1].replace(",", "")) if found else None


def _value(node: ast.expr) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    if isinstance(node, ast.UnaryOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.operand))
    raise ValueError("only numbers, brackets and + - * / // % ** are understood")

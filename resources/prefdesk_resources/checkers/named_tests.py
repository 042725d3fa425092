"""Calls one test function or method as pytest or unittest would, and raises unless it passes.

Like run_reply.py, this is handed to any Python 3 as text.
"""

from __future__ import annotations

import types
import unittest
from typing import Any


def run_named(name: str, space: dict[str, Any]) -> None:
    owner, _, method = name.partition(".")
    found = space[owner]
    if method and issubclass(found, unittest.TestCase):
        _call_any(space.get("setUpModule"))
        _run_case(found(method))
        return
    _call_any(space.get("setup_module"), None)
    for arguments in _argument_sets(*([found, getattr(found, method)] if method else [found])):
        if method:
            _call_any(getattr(found, "setup_class", None), found)
            instance = found()
            test = getattr(instance, method)
            _call_any(getattr(instance, "setup_method", None), test)
        else:
            test = found
            _call_any(space.get("setup_function"), test)
        result = test(**arguments)
        if isinstance(result, types.CoroutineType):
            import asyncio

            result = asyncio.run(result)
        if result is False:
            raise AssertionError(f"{name} returned False")


def _run_case(case: unittest.TestCase) -> None:
    """A skip is no pass, since the reply can raise one."""
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    if not result.testsRun or result.skipped or not result.wasSuccessful():
        raise AssertionError(f"{case} did not pass")


def _call_any(set_up: Any, argument: Any = None) -> None:
    """pytest's set-up functions need not exist, nor take their argument."""
    if set_up:
        taken = set_up.__code__.co_argcount - isinstance(set_up, types.MethodType)
        set_up(*[argument][:taken])


def _argument_sets(*marked: Any) -> list[dict[str, Any]]:
    """Every combination that `pytest.mark.parametrize` asks for."""
    sets: list[dict[str, Any]] = [{}]
    for mark in (mark for each in marked for mark in getattr(each, "pytestmark", ())):
        if mark.name != "parametrize":
            continue
        given = {**dict(zip(("argnames", "argvalues"), mark.args)), **mark.kwargs}  # noqa: B905
        names, rows = given["argnames"], given["argvalues"]
        is_single = isinstance(names, str) and "," not in names
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        named = [dict(zip(names, _values(row, is_single))) for row in rows]  # noqa: B905
        sets = [{**one, **other} for one in sets for other in named]
    return sets


def _values(row: Any, is_single: bool) -> Any:
    if type(row).__name__ == "ParameterSet":  # from pytest.param
        return row.values
    return [row] if is_single else row

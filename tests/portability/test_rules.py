"""Calls that work on Linux and fail elsewhere, found in the source."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_STARTS = {f"subprocess.{name}" for name in ("Popen", "run", "call", "check_call", "check_output")}


def text_mode(call):
    """The mode in which the call opens a text file, if it does."""
    name = getattr(call.func, "attr", "")
    if name in ("read_text", "write_text"):
        return name[0]
    first = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else ""
    return first if name == "open" and first in ("r", "w", "a", "x", "w+", "r+") else ""


def fault_of(call):
    named = {keyword.arg for keyword in call.keywords}
    if ast.unparse(call.func) in _STARTS and not named & {"creationflags", None}:
        return "a console would open: pass creationflags=NO_CONSOLE"
    mode = text_mode(call)
    if mode and "encoding" not in named and not (mode == "r" and call.args):
        return "a code page would be used: name the encoding"
    return None


def faults(source):
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return [f"line {call.lineno}: {fault}" for call in calls if (fault := fault_of(call))]


def test_no_call_counts_on_the_defaults_of_linux():
    paths = [path for part in ("core", "app") for path in (ROOT / part).rglob("*.py")]
    assert len(paths) > 100
    assert not [f"{path}, {fault}" for path in paths for fault in faults(path.read_bytes())]


@pytest.mark.parametrize("code", ["subprocess.run(['a'])", "p.read_text()", "p.open('w')"])
def test_such_a_call_is_found(code):
    assert len(faults(code)) == 1

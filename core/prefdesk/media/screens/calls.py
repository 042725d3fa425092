"""The calls in an assistant's step, whether they are tool calls, in tags, or code."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Step
from prefdesk.domain.thinking import leading_thought
from prefdesk.domain.tool_calls import loaded, written_calls

PYAUTOGUI = "pyautogui"
_MOST_CALLS = 50  # of one step
_LONGEST_CALL = 10_000  # characters
# The tools whose argument names the action: Anthropic's and OpenAI's, and Qwen's two.
COMPUTER_TOOLS = ("computer", "computer_use", "mobile_use")
_IN_CODE = re.compile(r"\b(?:pyautogui|mobile)\.(\w+)(?=\()")
# UI-TARS writes bare calls after "Action:", one to a line.
_AFTER_ACTION = re.compile(r"(?:Action:[ \t]*|^[ \t]*)`*(\w+)(?=\()", re.MULTILINE)
_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_ARGUMENTS = re.compile(rf"""\((?:{_QUOTED}|[^()'"]|\([^()]*+\))*+\)""", re.DOTALL)
# The names of pyautogui's positional arguments, where they are not x and y.
_POSITIONAL = {
    "write": ("text",), "typewrite": ("text",), "press": ("keys",), "keyDown": ("keys",),
    "keyUp": ("keys",), "scroll": ("clicks", "x", "y"), "vscroll": ("clicks", "x", "y"),
    "hscroll": ("clicks", "x", "y"), "click": ("x", "y", "clicks", "interval", "button"),
}  # fmt: skip


class Call(NamedTuple):
    """One thing that an agent asked for. `tool` is empty if the verb is itself the tool's name."""

    tool: str
    verb: str
    arguments: Json


def calls_of(step: Step) -> list[Call]:
    """In order. A call that it only thought of making is not made."""
    return list(islice(_calls(step), _MOST_CALLS)) if step.role == "assistant" else []


def _calls(step: Step) -> Iterator[Call]:
    for part in step.parts:
        if part.kind == "tool_call":
            yield from _of_tool(part.name, loaded(part.text))
    if not any(part.kind == "tool_call" for part in step.parts):
        for part in step.parts:
            if part.kind == "text":
                yield from _in_text(part.text)


def _of_tool(name: str, arguments: Any) -> Iterator[Call]:
    given = arguments if isinstance(arguments, dict) else {"code": arguments}
    if name in COMPUTER_TOOLS:
        batch = given.get("actions", arguments)
        for action in batch if isinstance(batch, list) else [given]:
            verb = action.get("action", action.get("type")) if isinstance(action, dict) else None
            if isinstance(verb, dict):
                yield from _of_tool(name, {"actions": [verb]})
            elif isinstance(verb, str):
                yield Call(name, verb, action)
        return
    code = (text for text in given.values() if isinstance(text, str) and "pyautogui." in text)
    yield from [call for text in code for call in _in_code(text)] or [Call("", name, given)]


def _in_text(text: str) -> Iterator[Call]:
    # Most replies have none of these, and must cost nothing.
    if not any(sign in text for sign in ("<tool_call>", "pyautogui.", "mobile.", "Action:")):
        return
    _, start = leading_thought(text) or (None, 0)
    if start is None:
        return
    if "<tool_call>" in text:
        for call in written_calls(text):
            yield from _of_tool(call.name, call.arguments)
    elif in_code := list(_in_code(text[start:])):
        yield from in_code
    elif (at := text.find("Action:", start)) >= 0:
        yield from (Call("", *call) for call in _parsed(_AFTER_ACTION, text[at:]))


def _in_code(text: str) -> Iterator[Call]:
    return (Call(PYAUTOGUI, *call) for call in _parsed(_IN_CODE, text))


def _parsed(names: re.Pattern[str], text: str) -> Iterator[tuple[str, Json]]:
    """Each call that is neither in a comment nor inside another's arguments. Nothing is run."""
    end = 0
    for found in islice(names.finditer(text), _MOST_CALLS):
        line = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if found.start() < end or line.lstrip().startswith("#"):
            continue
        verb = found[1]
        arguments = _ARGUMENTS.match(text, found.end(), found.end() + _LONGEST_CALL)
        end = arguments.end() if arguments else found.end()
        yield verb, _arguments(verb, arguments[0] if arguments else "(")


def _arguments(verb: str, source: str) -> Json:
    """A value that is no literal is None. If none can be read, neither can the place."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
            call = ast.parse(f"f{source}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {"x": None}
    assert isinstance(call, ast.Call)
    values = [_literal(value) for value in call.args]
    named = {keyword.arg or "x": _literal(keyword.value) for keyword in call.keywords}
    if verb == "hotkey" and values:
        return {"keys": values[0] if len(values) == 1 else values}
    return dict(zip(_POSITIONAL.get(verb, ("x", "y")), values, strict=False)) | named


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None

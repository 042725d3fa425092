"""The files of code that a side holds, and which of the other side's each is compared with."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from prefdesk.domain.steps import Step
from prefdesk.domain.thinking import split_thinking
from prefdesk_app.viewers.comparison.alignment import likeness, words
from prefdesk_app.viewers.typesetting.blocks import CodeBlock, line_spans
from prefdesk_app.viewers.typesetting.markup import code_blocks

_PATH = r"((?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z]\w{0,5})"
_IN_LABEL = re.compile(rf"[\s:=\"']{_PATH}")
_IN_COMMENT = re.compile(rf"\s*(?:#|//|--|/\*|<!--)\s*(?:\w+:\s*)?{_PATH}\s*(?:\*/|-->)?\s*$")
_IN_CAPTION = re.compile(rf"(?<![\w./-]){_PATH}[`*):\s]*$")
_LOOK_BACK = 200  # characters before a block, for its caption
_PATH_KEYS = ("path", "file_path", "filename", "file")
_LANGUAGES = {
    "py": "python",
    "python3": "python",
    "js": "javascript",
    "ts": "typescript",
    "sh": "bash",
    "shell": "bash",
    "c++": "cpp",
    "yml": "yaml",
    "rs": "rust",
    "rb": "ruby",
}
# The likeness at which files are paired in spite of their names or their languages.
_ALIKE = 0.5


@dataclass(frozen=True)
class CodeFile:
    """A block of code, or one file's part of a patch. Its name and language may be empty."""

    name: str
    language: str
    lines: tuple[str, ...]
    is_patch: bool = False


def code_files(steps: Sequence[Step]) -> list[CodeFile]:
    """In its replies and tool calls. Where there are none, each reply counts as bare code."""
    files: list[CodeFile] = []
    replies = []
    for part in (part for step in steps if step.role == "assistant" for part in step.parts):
        if part.kind == "tool_call":
            files += _in_tool_call(part.text)
        elif part.kind == "text":
            replies.append(split_thinking(part.text).answer)
            files += _in_text(replies[-1])
    return files or [CodeFile("", "", _lines(reply)) for reply in replies if reply.strip()]


def pair_files(
    left: Sequence[CodeFile], right: Sequence[CodeFile]
) -> list[tuple[CodeFile | None, CodeFile | None]]:
    """In the left side's order. The right side's files that have no partner come last."""
    if len(left) == len(right) == 1:
        return [(left[0], right[0])]
    ours, theirs = ([words("\n".join(file.lines)) for file in side] for side in (left, right))
    candidates = [
        (-affinity, abs(i - j), i, j)
        for i, one in enumerate(left)
        for j, other in enumerate(right)
        if (affinity := _affinity(one, other, likeness(ours[i], theirs[j])))
    ]
    partners: dict[int, CodeFile] = {}
    unpaired = dict(enumerate(right))
    for *_, i, j in sorted(candidates):
        if i not in partners and j in unpaired:
            partners[i] = unpaired.pop(j)
    pairs = [(file, partners.get(i)) for i, file in enumerate(left)]
    return [*pairs, *((None, file) for file in unpaired.values())]


def _affinity(one: CodeFile, other: CodeFile, alike: float) -> float:
    """A name counts for more than a language, and that for more than likeness. 0 forbids a pair."""
    if one.name and other.name:
        if PurePosixPath(one.name).name == PurePosixPath(other.name).name:
            return 4 + (one.name == other.name) + (one.is_patch == other.is_patch) + alike
    elif (one.language, one.is_patch) == (other.language, other.is_patch):
        return 1 + alike
    return alike if alike >= _ALIKE else 0


def _in_text(text: str) -> Iterator[CodeFile]:
    for block in code_blocks(text):
        lines = tuple(text[start:end] for start, end in block.lines)
        for patch in block.patches:
            own = lines[patch.first : patch.stop]
            # The heading names the file, and headers differ with the tool that wrote them.
            body = [line for line, role in zip(own, patch.roles, strict=True) if role != "header"]
            yield CodeFile(patch.path, "diff", tuple(body or own), is_patch=True)
        if not block.patches and any(lines):
            language = block.language.partition(":")[0]
            yield CodeFile(_name(block, text), _LANGUAGES.get(language, language), lines)


def _name(block: CodeBlock, text: str) -> str:
    """From the fence's line, a comment in the first line, or the end of the line before."""
    start = block.body[0]
    label = text[slice(*block.label)][:_LOOK_BACK] if block.label else ""
    before = text[max(start - _LOOK_BACK, 0) : start].rstrip().rpartition("\n")[0]
    found = (
        _IN_LABEL.search(f" {label}")
        or _IN_COMMENT.match(text[slice(*block.lines[0])][:_LOOK_BACK])
        or _IN_CAPTION.search(before.rstrip().rpartition("\n")[2])
    )
    return found[1] if found else ""


def _in_tool_call(text: str) -> Iterator[CodeFile]:
    """Each argument of several lines."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return
    if not isinstance(arguments, dict):
        return
    name = next((str(arguments[key]) for key in _PATH_KEYS if key in arguments), "")
    ending = PurePosixPath(name).suffix.removeprefix(".")
    for value in arguments.values():
        if isinstance(value, str) and "\n" in value.strip():
            yield CodeFile(name, _LANGUAGES.get(ending, ending), _lines(value))


def _lines(text: str) -> tuple[str, ...]:
    text = text.strip("\r\n")
    return tuple(text[start:end] for start, end in line_spans(text, (0, len(text))))

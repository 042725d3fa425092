"""The outline of a reply or a conversation: its steps, thinking, headings and files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from prefdesk.domain.steps import Part, Step
from prefdesk.domain.thinking import leading_thought
from prefdesk.system.wording import count
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.transcript.cuts import FINAL_ANSWER, Cutter, Span, fences
from prefdesk_app.viewers.transcript.lengths import text_length

_TITLE_CHARACTERS = 120
_MOST_IN_A_TEXT = 300
_FEW = 3
_PASSAGE = 1_500  # the characters between the entries of a text that has no structure
_HEADING = re.compile(
    r"^ {0,3}(?:(#{1,6})[ \t]+\S.*|\*\*[^*\n]{2,80}\*\*:?[ \t\r]*$|(?:\*\*)?Step \d+\b.*)", re.M
)
_NUMBERED = re.compile(r"^\(?\d+[.)] .*", re.M)
_PARAGRAPH = re.compile(r"(?<=\n)\S.*")
_FILE = re.compile(r"^--- (?:a/)?([^\t\r\n]++).*\n\+\+\+ (?:b/)?([^\t\r\n]+)", re.M)
_MARKS = re.compile(r"^ *#+ +|\*\*|`", re.M)


@dataclass(frozen=True)
class OutlineEntry:
    """A place to go to: a whole step, or where a stretch of its text starts."""

    title: str
    target: TextSpan | int
    level: int = 0


def outline_of(steps: Sequence[Step]) -> list[OutlineEntry]:
    entries = []
    for number, step in enumerate(steps):
        inside = [
            entry
            for place, part in sorted(enumerate(step.parts), key=lambda p: p[1].kind != "thinking")
            for entry in _part_entries(part, number, place, is_alone=len(steps) == 1)
        ]
        if len(steps) > 1:
            title = f"{step.role.capitalize()}: {step_summary(step, _TITLE_CHARACTERS)}"
            entries.append(OutlineEntry(f"{number + 1}  {title}", number))
            inside = [replace(entry, level=entry.level + 1) for entry in inside]
        entries += inside
    return entries


def step_summary(step: Step, most: int) -> str:
    """A step's first words on one line, with a name for whatever is not text."""
    if step.role == "tools":
        return count(len(step.parts), "tool")
    pieces = []
    for part in step.parts[:most]:
        if part.media:
            pieces.append(f"[{part.kind}]")
        elif part.kind == "tool_call":
            pieces.append(f"[calls {part.name}]")
        elif part.kind != "thinking":
            _, answer = leading_thought(part.text) or (None, 0)
            pieces.append("[thinking]" if answer is None else part.text[answer : answer + 2 * most])
    return _one_line(" ".join(pieces), most) or "[no text]"


def _one_line(text: str, most: int = _TITLE_CHARACTERS) -> str:
    line = " ".join(_MARKS.sub("", text[: 2 * most]).split())
    return line if len(line) <= most else line[:most] + "…"


def _part_entries(part: Part, step: int, place: int, *, is_alone: bool) -> Iterator[OutlineEntry]:
    text = part.text

    def entry(title: str, start: int, level: int) -> OutlineEntry:
        line = text[start : start + _TITLE_CHARACTERS].splitlines()[:1] or [""]
        return OutlineEntry(title, TextSpan(step, place, start, start + len(line[0])), level)

    thought: Span | None = None
    answer: int | None = 0
    if part.kind == "thinking":
        thought, answer = (0, len(text)), None
    elif part.kind == "text":
        thought, answer = leading_thought(text) or (None, 0)
    else:
        yield from (entry(title, start, 0) for start, title in _files(text, (0, len(text))))
        return
    if thought and text[slice(*thought)].strip():
        yield entry(f"Thinking · {text_length(text[slice(*thought)])}", thought[0], 0)
    if answer is None or not text[answer:].strip():
        return
    sections = _sections(text, (answer, len(text)))
    if is_alone and (thought or not sections or text[answer : sections[0][0]].strip()):
        first_line = _one_line(text[answer:].partition("\n")[0])
        yield entry(f"Answer · {first_line}" if thought else "Beginning", answer, 0)
    top = min((level for _, _, level in sections), default=0)
    yield from (entry(title, start, level - top) for start, title, level in sections)


def _sections(text: str, span: Span) -> list[tuple[int, str, int]]:
    """Each one's start, title and level. Where headings are few, paragraphs serve too."""
    cutter = Cutter(text, span)
    offset = span[0]
    body = text[offset : span[1]]

    def lines(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return [m for m in pattern.finditer(body) if not cutter.block_at(offset + m.start() + 1)]

    def title_at(start: int) -> str:
        return _one_line(body[start : start + 2 * _TITLE_CHARACTERS].partition("\n")[0])

    levels = {found.start(): len(found[1] or "") for found in lines(_HEADING)}
    deepest = max(levels.values(), default=0)
    levels = {start: level or deepest + 1 for start, level in levels.items()}
    if len(levels) < _FEW and len(body) > _PASSAGE:
        starts = [found.start() for found in lines(_NUMBERED)]
        if len(starts) < _FEW:
            passages = {m.start() // _PASSAGE: m.start() for m in reversed(lines(_PARAGRAPH))}
            starts = sorted(start for passage, start in passages.items() if passage)
        levels = dict.fromkeys(starts[:: len(starts) // _MOST_IN_A_TEXT + 1], deepest + 1) | levels
    top = min(levels.values(), default=1)
    levels = {found.start(): top for found in lines(FINAL_ANSWER)} | levels
    titled = {offset + start: (title_at(start), level) for start, level in levels.items()}
    files = dict(_files(text, span))
    code = dict(files)
    for (start, end), info in fences(text, span):
        first = text.find("\n", start, end) + 1
        if first and not _FILE.search(text, start, end):
            size = count(max(text.count("\n", first, end), 1), "line")
            code[first] = f"Code: {_one_line(info)} · {size}" if info else f"Code · {size}"
    sections = []
    level = top - 1
    for start in sorted(titled.keys() | code.keys()):
        if start in titled:
            title, level = titled[start]
            sections.append((start, title, level))
        else:
            sections.append((start, code[start], level + 1))
    return sections[: 3 * _MOST_IN_A_TEXT]


def _files(text: str, span: Span) -> Iterator[tuple[int, str]]:
    """The files of a patch, each by where its new name's line starts."""
    for found in _FILE.finditer(text, *span):
        name = found[1] if found[2] == "/dev/null" else found[2]
        yield found.start(2), f"File: {_one_line(name)}"

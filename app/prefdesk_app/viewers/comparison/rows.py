"""The rows of a comparison: a heading for each pair of files, and then their aligned lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from prefdesk.domain.content import printable
from prefdesk.domain.steps import Step
from prefdesk.system.progress import Progress
from prefdesk.system.wording import count
from prefdesk_app.viewers.comparison.alignment import align
from prefdesk_app.viewers.comparison.files import CodeFile, code_files, pair_files
from prefdesk_app.viewers.typesetting.highlight import highlight

RowKind = Literal["heading", "same", "changed", "left", "right"]

_ROW_CHARACTERS = 400  # a longer line takes several rows, so that each row fits in the window
_MAX_HIGHLIGHTED = 40_000  # characters of one file
_PATCH_KINDS = {"+": "added", "-": "removed", "@": "comment"}
# Controls would be invisible, and a change of direction would reorder the code.
_SHOWN_AS = {code: 0x2400 + code for code in range(32) if code != 9}
_SHOWN_AS |= dict.fromkeys([*range(0x2028, 0x202F), *range(0x2066, 0x206A)], 0xFFFD)


@dataclass(frozen=True, slots=True)
class Line:
    """One side of a row. Its number is 0 in a heading, and where a long line goes on."""

    number: int
    text: str
    kinds: Sequence[str] = ()  # of each character, for its colour


@dataclass(frozen=True, slots=True)
class Row:
    """Two lines opposite each other. Its kind is `left` or `right` if only that side has one."""

    kind: RowKind
    left: Line | None
    right: Line | None


def compare(left: Sequence[Step], right: Sequence[Step], progress: Progress) -> list[Row]:
    pairs = pair_files(code_files(left), code_files(right))
    rows = []
    for done, (one, other) in enumerate(pairs):
        progress(done / len(pairs))
        rows.append(Row("heading", _heading(one), _heading(other)))
        rows += _rows(one, other)
    return rows


def change_starts(rows: Sequence[Row]) -> list[int]:
    """The first row of each run of rows that differ."""
    differs = [row.kind not in ("heading", "same") for row in rows]
    return [n for n in range(1, len(rows)) if differs[n] and not differs[n - 1]]


def _heading(file: CodeFile | None) -> Line:
    if file is None:
        return Line(0, "Nothing like it on this side")
    words = [file.name, "patch" if file.is_patch else file.language, count(len(file.lines), "line")]
    return Line(0, printable(" · ".join(filter(None, words))))


def _rows(one: CodeFile | None, other: CodeFile | None) -> Iterator[Row]:
    left = _lines(one) if one else []
    right = _lines(other) if other else []
    for i, j in align(one.lines if one else (), other.lines if other else ()):
        kind: RowKind = "right" if i is None else "left"
        if one and other and i is not None and j is not None:
            kind = "same" if one.lines[i] == other.lines[j] else "changed"
        for pieces in zip_longest([] if i is None else left[i], [] if j is None else right[j]):
            yield Row(kind, *pieces)


def _lines(file: CodeFile) -> list[list[Line]]:
    """Each line, in its pieces."""
    code = "\n".join(file.lines)
    is_highlighted = file.language and not file.is_patch and len(code) <= _MAX_HIGHLIGHTED
    all_kinds = highlight(code, file.language) if is_highlighted else []
    lines = []
    start = 0
    for number, line in enumerate(file.lines, 1):
        kinds = all_kinds[start : start + len(line)]
        if file.is_patch and line[:1] in _PATCH_KINDS:
            kinds = [_PATCH_KINDS[line[0]]] * len(line)
        start += len(line) + 1
        shown = printable(line).translate(_SHOWN_AS)
        pieces = (
            slice(at, at + _ROW_CHARACTERS) for at in range(0, len(line) or 1, _ROW_CHARACTERS)
        )
        lines.append([Line(0 if cut.start else number, shown[cut], kinds[cut]) for cut in pieces])
    return lines

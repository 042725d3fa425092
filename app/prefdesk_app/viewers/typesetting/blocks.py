"""The kinds of block that a text is parsed into. Each holds offsets into the stored text."""

import re
from dataclasses import dataclass
from typing import Literal

Span = tuple[int, int]
PatchRole = Literal["header", "hunk", "added", "removed", "context"]

_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True, slots=True)
class Formula:
    """A formula's range, delimiters included, and the TeX between them."""

    start: int
    end: int
    tex: str
    display: bool


@dataclass(frozen=True, slots=True)
class StyledSpan:
    """A range of the stored text, with the styles that Markdown gives it."""

    start: int
    end: int
    styles: frozenset[str] = frozenset()
    formula: Formula | None = None


@dataclass(frozen=True, slots=True)
class MarkdownLine:
    """One line as styled spans, with its kind. A formula in it may cover several stored lines."""

    runs: tuple[StyledSpan, ...]
    kind: Literal["text", "heading", "item", "quote", "formula"] = "text"
    level: int = 0  # of a heading or a quote, or an item's indent in spaces


@dataclass(frozen=True, slots=True)
class MarkdownTable:
    """A table's rows of cells. The first row is its header."""

    rows: tuple[tuple[MarkdownLine, ...], ...]
    alignments: tuple[str, ...]  # of each column: left, centre or right


@dataclass(frozen=True, slots=True)
class FilePatch:
    """One file's part of a patch, as the role of each of its lines."""

    path: str  # empty if the patch names none
    first: int  # the number of its first line
    roles: tuple[PatchRole, ...]

    @property
    def stop(self) -> int:
        return self.first + len(self.roles)


@dataclass(frozen=True, slots=True)
class CodeBlock:
    """Lines of code: a fence's, an unfenced patch or document, or a tool's output."""

    language: str  # in lower case; `diff` for an unfenced patch
    lines: tuple[Span, ...]  # without the fence's own indent
    label: Span | None = None  # what follows the opening fence
    patches: tuple[FilePatch, ...] = ()  # in order, numbered within `lines`

    @property
    def body(self) -> Span:
        return self.lines[0][0], self.lines[-1][1]


Block = MarkdownLine | MarkdownTable | CodeBlock


def line_spans(text: str, span: Span) -> list[Span]:
    ends = list(_LINE_END.finditer(text, *span))
    starts = [span[0], *(end.end() for end in ends)]
    return list(zip(starts, [*(end.start() for end in ends), span[1]], strict=True))

"""A Markdown table's cells, and the alignment of its columns."""

import re
from collections.abc import Sequence
from itertools import pairwise

from prefdesk_app.viewers.typesetting.blocks import MarkdownLine, MarkdownTable, Span, StyledSpan
from prefdesk_app.viewers.typesetting.parsing.formulas import find_formulas
from prefdesk_app.viewers.typesetting.parsing.inline import (
    inline_runs,
    masked,
    split_runs,
    without_escapes,
)

# Qt lays a table out all at once, so a larger one is left as lines.
_MOST_COLUMNS = 100
_MOST_CELLS = 3_000
_PIPE = re.compile(r"(?<!\\)\|")
_ESCAPED_PIPE = re.compile(r"\\(?=\|)")
_CODE = re.compile(r"`[^`]+`")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_HEADER_WITH_FORMULA = re.compile(
    r"^(?=[^|\n]*+\|)(?=[^$\\\n]*+[$\\])(.*+)\n(?=[ |:]*-[-| :]*\r?$)(.*)", re.MULTILINE
)
_ALIGNMENTS = {(True, True): "centre", (False, True): "right"}


def table(text: str, lines: Sequence[Span]) -> MarkdownTable | None:
    """None if it is too large. It has cells beyond the header's, which Markdown would drop."""
    header, delimiters, *body = lines
    rules = [text[slice(*cell)] for cell in _cells(text, delimiters, text[slice(*delimiters)])]
    rows = [_row(text, line, len(rules)) for line in (header, *body)]
    columns = max(map(len, rows))
    if columns > _MOST_COLUMNS or columns * len(rows) > _MOST_CELLS:
        return None
    return MarkdownTable(
        tuple(tuple(_cell(text, cell) for cell in row) for row in rows),
        tuple(_ALIGNMENTS.get((rule[:1] == ":", rule[-1:] == ":"), "left") for rule in rules),
    )


def with_headers_masked(source: str) -> str:
    """Text for the block parser, which would count the bar of `$P(A|B)$` as a column's edge."""

    def mask(found: re.Match[str]) -> str:
        header = found.span(1)
        plain = masked(source, header, find_formulas(source, header))
        fits = len(_cells(source, header, plain)) == len(_cells(source, found.span(2), found[2]))
        return f"{plain}\n{found[2]}" if fits else found[0]

    return _HEADER_WITH_FORMULA.sub(mask, source) if "|" in source else source


def _row(text: str, line: Span, columns: int) -> list[Span]:
    cells = _cells(text, line, text[slice(*line)])
    if len(cells) > columns:  # some of its bars may lie in formulas or in code
        source = masked(text, line, find_formulas(text, line))
        return _cells(text, line, _CODE.sub(lambda code: "x" * len(code[0]), source))
    return cells


def _cells(text: str, line: Span, source: str) -> list[Span]:
    """Split at the bars of `source`, which stands for the line."""
    edges = [line[0] - 1, *(line[0] + pipe.start() for pipe in _PIPE.finditer(source)), line[1]]
    cells = []
    for place, (before, after) in enumerate(pairwise(edges)):
        cell = text[before + 1 : after]
        if cell.strip() or 0 < place < len(edges) - 2:
            start = after - len(cell.lstrip(" \t"))
            cells.append((start, start + len(cell.strip(" \t"))))
    return cells


def _cell(text: str, cell: Span) -> MarkdownLine:
    runs = inline_runs(text, cell, list(find_formulas(text, cell)))
    if text.find("\\|", *cell) >= 0:
        runs = tuple(without_escapes(text, runs, _ESCAPED_PIPE, in_code=True))
    breaks = [StyledSpan(*br.span(), frozenset({"break"})) for br in _BREAK.finditer(text, *cell)]
    return MarkdownLine(tuple(split_runs(runs, breaks)) if breaks else runs)

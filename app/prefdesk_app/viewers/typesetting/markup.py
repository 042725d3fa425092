"""Markdown as styled slices of the stored text.

A usual renderer makes new text, in which characters vanish and offsets are lost. Here the parser
only decides styles: all that is shown is a slice of the source, and all that is hidden is
Markdown's own punctuation. Links, HTML, entities and escapes stay as they were written.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from prefdesk_app.viewers.typesetting.highlight import highlight

Span = tuple[int, int]

_LINE_END = re.compile(r"\r\n|\r|\n")
_THINKING = re.compile(r"\s*<think>\s*(.*?)</think>\s*", re.DOTALL)
_QUOTE = re.compile(r"(?: {0,3}> ?)+")
_HEADING = re.compile(r" *(#{1,6})[ \t]+(?=\S)")
_ITEM = re.compile(r"([ \t]*)([-*+]|\d+[.)])[ \t]")
_FENCE = re.compile(r"[ \t]*(?:`{3,}|~{3,})[ \t]*")
_PIPE = re.compile(r"(?<!\\)\|")
_STYLES = {"em": "italic", "strong": "bold", "s": "struck"}


@dataclass(frozen=True, slots=True)
class StyledSpan:
    """A range of the stored text, with the styles that Markdown gives it."""

    start: int
    end: int
    styles: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class MarkdownLine:
    """One line of the stored text as styled spans, with its kind of block."""

    runs: tuple[StyledSpan, ...]
    kind: Literal["text", "heading", "item", "quote", "code"] = "text"
    level: int = 0  # of a heading or a quote, or an item's indent in spaces


@dataclass(frozen=True, slots=True)
class MarkdownTable:
    """A table's rows of cells. The first row is its header."""

    rows: tuple[tuple[MarkdownLine, ...], ...]


def leading_thoughts(text: str) -> tuple[Span, int] | None:
    """Where a reply's closed <think> block lies, and where the rest of it starts."""
    found = _THINKING.match(text) if "</think>" in text else None
    if found is None or not found.group(1).strip():
        return None
    return (found.start(1), found.start(1) + len(found.group(1).rstrip())), found.end()


def plain_lines(
    text: str, span: Span, kind: Literal["text", "code"] = "text"
) -> list[MarkdownLine]:
    return [MarkdownLine((StyledSpan(*line),), kind) for line in _lines(text, span)]


def markdown_blocks(text: str, span: Span) -> list[MarkdownLine | MarkdownTable]:
    lines = _lines(text, span)
    starts: dict[int, Token] = {}
    quoted: set[int] = set()
    for token in _parser().parse(text[span[0] : span[1]]):
        if token.map and token.type == "blockquote_open":
            quoted.update(range(*token.map))
        elif token.map and token.type in ("fence", "table_open", "heading_open", "list_item_open"):
            starts.setdefault(token.map[0], token)
    blocks: list[MarkdownLine | MarkdownTable] = []
    number = 0
    while number < len(lines):
        first = starts.get(number)
        kind = first.type if first else ""
        stop = first.map[1] if first and first.map else number + 1
        if first and kind == "fence" and number not in quoted:
            blocks += _code(text, lines[number:stop], first)
        elif first and kind == "table_open" and first.level == 0:
            rows = lines[number], *lines[number + 2 : stop]
            blocks.append(MarkdownTable(tuple(_cells(text, row) for row in rows)))
        else:
            blocks.append(_line(text, lines[number], kind, number in quoted))
            stop = number + 1
        number = stop
    return blocks


@cache
def _parser() -> MarkdownIt:
    rules = ["table", "fence", "blockquote", "list", "heading"]
    return MarkdownIt("zero").enable(rules).disable("inline")


@cache
def _inline_parser() -> MarkdownIt:
    rules = ["backticks", "emphasis", "strikethrough", "escape"]
    return MarkdownIt("zero").enable(rules).disable("text_join")


def _lines(text: str, span: Span) -> list[Span]:
    ends = list(_LINE_END.finditer(text, *span))
    starts = [span[0], *(end.end() for end in ends)]
    return list(zip(starts, [*(end.start() for end in ends), span[1]], strict=True))


def _line(text: str, line: Span, kind: str, quoted: bool) -> MarkdownLine:
    end = line[1]
    if quoted and (found := _QUOTE.match(text, *line)):
        return MarkdownLine(_inline(text, found.end(), end), "quote", found.group().count(">"))
    if kind == "heading_open" and (found := _HEADING.match(text, *line)):
        return MarkdownLine(_inline(text, found.end(), end), "heading", len(found.group(1)))
    if kind == "list_item_open" and (found := _ITEM.match(text, *line)):
        styles = frozenset({"bullet"} if found.group(2) in "-*+" else ())
        runs = StyledSpan(found.start(2), found.end(), styles), *_inline(text, found.end(), end)
        return MarkdownLine(runs, "item", len(found.group(1).expandtabs(4)))
    return MarkdownLine(_inline(text, *line))


def _code(text: str, lines: Sequence[Span], fence: Token) -> Iterator[MarkdownLine]:
    opening, *body = lines
    marks = _FENCE.match(text, *opening)
    named = marks.end() if marks else opening[0]
    if named < opening[1]:
        yield MarkdownLine((StyledSpan(named, opening[1], frozenset({"comment"})),), "code")
    last = text[slice(*body[-1])].strip() if body else ""
    if last.startswith(fence.markup) and not last.strip(fence.markup[0]):
        body.pop()
    if not body:
        yield (
            MarkdownLine((StyledSpan(*opening),), "code")
            if named == opening[1]
            else MarkdownLine((), "code")
        )
        return
    offset = body[0][0]
    kinds = highlight(text[offset : body[-1][1]], fence.info)
    for start, end in body:
        changes = (n for n in range(start + 1, end) if kinds[n - offset] != kinds[n - offset - 1])
        spans = pairwise([start, *changes, end]) if end > start else ()
        yield MarkdownLine(
            tuple(StyledSpan(a, b, frozenset({kinds[a - offset]})) for a, b in spans), "code"
        )


def _cells(text: str, row: Span) -> tuple[MarkdownLine, ...]:
    """Every cell, even beyond the header's, which Markdown would drop."""
    edges = [row[0] - 1, *(pipe.start() for pipe in _PIPE.finditer(text, *row)), row[1]]
    cells = []
    for place, (before, after) in enumerate(pairwise(edges)):
        cell = text[before + 1 : after]
        if cell.strip() or 0 < place < len(edges) - 2:
            start = after - len(cell.lstrip(" \t"))
            cells.append(MarkdownLine(_inline(text, start, start + len(cell.strip(" \t")))))
    return tuple(cells)


def _inline(text: str, start: int, end: int) -> tuple[StyledSpan, ...]:
    literal = (StyledSpan(start, end),)
    if not any(mark in text[start:end] for mark in "*_`~"):
        return literal
    runs: list[StyledSpan] = []
    opened: list[tuple[int, Span]] = []
    at = start
    for token in _inline_parser().parseInline(text[start:end])[0].children or []:
        size = len(token.content if token.type == "text" else token.markup)
        if token.type == "code_inline":
            closing = re.compile(f"(?<!`){token.markup}(?!`)").search(text, at + size, end)
            if closing is None:
                return literal
            runs.append(StyledSpan(at + size, closing.start(), frozenset({"code"})))
            size = closing.end() - at
        elif token.nesting > 0:
            opened.append((len(runs), (at, at + size)))
        elif token.nesting < 0:
            first, opening = opened.pop()
            if _is_emphasis(text, opening, (at, at + size)):
                style = {_STYLES[token.tag]}
                runs[first:] = [replace(run, styles=run.styles | style) for run in runs[first:]]
            else:
                runs[first:] = [StyledSpan(*opening), *runs[first:], StyledSpan(at, at + size)]
        elif size:
            runs.append(StyledSpan(at, at + size))
        if token.nesting and not text.startswith(token.markup, at):
            return literal
        at += size
    return tuple(runs) if at == end else literal


def _is_emphasis(text: str, opening: Span, closing: Span) -> bool:
    """Markdown would also take the stars of 2*3*4, and the underscores of __init__."""
    around = text[max(opening[0] - 1, 0) : opening[0]] + text[closing[1] : closing[1] + 1]
    if any(character.isascii() and character.isalnum() for character in around):
        return False
    marks = text[slice(*opening)]
    inside = text[opening[1] : closing[0]]
    return not (marks == "__" and inside.isidentifier()) and any(map(str.isalnum, inside))

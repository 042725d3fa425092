"""Markdown as blocks of styled slices of the stored text.

A usual renderer makes new text, in which characters vanish and offsets are lost. Here the parser
only decides styles: all that is shown is a slice of the source, and all that is hidden is
Markdown's own punctuation. Links, HTML, entities and most escapes stay as they were written.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from prefdesk_app.viewers.typesetting.blocks import (
    Block,
    CodeBlock,
    Formula,
    MarkdownLine,
    StyledSpan,
    line_spans,
)
from prefdesk_app.viewers.typesetting.blocks import Span as Span
from prefdesk_app.viewers.typesetting.parsing.code import UNFENCED, Source, code_block, fenced
from prefdesk_app.viewers.typesetting.parsing.formulas import find_formulas
from prefdesk_app.viewers.typesetting.parsing.inline import inline_runs
from prefdesk_app.viewers.typesetting.parsing.tables import table, with_headers_masked

_QUOTE = re.compile(r"(?: {0,3}> ?)+")
_QUOTED_LINE = re.compile(r"(?<=[\r\n])(?: {0,3}> ?)+")
# "#### 18" is how GSM8K ends an answer, and whether a reply did so may be what is judged.
_HEADING = re.compile(r" *(?!#### [-$]*[\d,./]*\d\s*$)(#{1,6})[ \t]+(?=\S)")
_STATEMENT = re.compile(
    r"[ \t]*(?:import [\w.]+(?:,| as |$)|from [\w.]+ import |def \w+\(|class \w+[(:]"
    r"|(?:for|if|while|with) .*:$|[A-Za-z_][\w.\[\]'\"]*(?:, \w+)* ?(?:[-+]?=|<-) ?\S|[\w.]+\("
    r"|(?:sudo|pip3?|npm|apt|git|cd|curl|docker|echo|export) )"
)
_ITEM = re.compile(r"([ \t]*)([-*+]|\d+[.)])[ \t]")


@dataclass
class _Structure:
    """What the block parser found, by line number."""

    blocks: dict[int, tuple[Block, int]] = field(default_factory=dict)  # with the line after each
    starts: dict[int, str] = field(default_factory=dict)  # of headings and items
    quoted: set[int] = field(default_factory=set)
    literal: set[int] = field(default_factory=set)  # a quoted fence's, or an oversized table's


def plain_lines(text: str, span: Span) -> list[Block]:
    return [MarkdownLine((StyledSpan(*line),)) for line in line_spans(text, span)]


def output_blocks(text: str, span: Span, *, raw: bool) -> list[Block]:
    """A tool's call or result, as code. Unless it is shown raw, its patches are found."""
    lines = line_spans(text, span)
    return [CodeBlock("", tuple(lines)) if raw else code_block(text, lines, "")]


def code_blocks(text: str) -> list[CodeBlock]:
    """A text's fenced code, and its unfenced patches and HTML or SVG documents."""
    found = _structure(text, line_spans(text, (0, len(text)))).blocks.values()
    return [block for block, _ in found if isinstance(block, CodeBlock)]


def markdown_blocks(text: str, span: Span) -> list[Block]:
    lines = line_spans(text, span)
    structure = _structure(text, lines)
    blocks: list[Block] = []
    number = 0
    while number < len(lines):
        if number in structure.blocks:
            block, stop = structure.blocks[number]
            blocks.append(block)
        else:
            stop = number + 1
            while stop < len(lines) and stop not in structure.blocks:
                if (stop in structure.literal) != (number in structure.literal):
                    break
                stop += 1
            blocks += _prose(text, lines, range(number, stop), structure)
        number = stop
    return blocks


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("zero").enable(["table", "fence", "blockquote", "list", "heading"])
    interrupts = ["paragraph", "blockquote", "list"]
    parser.block.ruler.before("table", "unfenced", _unfenced, {"alt": interrupts})
    return parser.disable("inline")


def _unfenced(state: StateBlock, first: int, limit: int, silent: bool) -> bool:
    """The block parser's rule for code that has no fence."""
    for find in UNFENCED:
        if found := find(state.env["source"], first):
            if not silent:
                token = state.push("unfenced", "", 0)
                token.info = found[0]
                state.line = min(found[1], limit)
                token.map = [first, state.line]
            return True
    return False


def _structure(text: str, lines: Sequence[Span]) -> _Structure:
    found = _Structure()
    source = with_headers_masked(text[lines[0][0] : lines[-1][1]])
    tokens = _parser().parse(source, {"source": Source(text, lines)})
    # Beside "+", a "-" is a sign too: of pros and cons, or of lines added and removed.
    signed_levels = {t.level for t in tokens if t.type == "list_item_open" and t.markup == "+"}
    for token in tokens:
        if token.map is None:
            continue
        first, stop = token.map
        block: Block | None = None
        if token.type == "blockquote_open":
            found.quoted.update(range(first, stop))
        elif (
            token.type == "list_item_open" and token.level in signed_levels and token.markup != "*"
        ):
            found.starts.setdefault(first, "signed_item")
        elif token.markup == "#" and _is_comment(text, lines, first):
            found.starts.setdefault(first, "comment")
        elif token.type in ("heading_open", "list_item_open"):
            found.starts.setdefault(first, token.type)
        elif first in found.quoted:
            found.literal.update(range(first, stop) if token.type == "fence" else ())
        elif token.type == "fence":
            block = fenced(text, lines[first:stop], token)
        elif token.type == "unfenced":
            block = code_block(text, lines[first:stop], token.info)
        elif token.type == "table_open" and first not in found.starts:
            block = table(text, lines[first:stop])
            found.literal.update(() if block else range(first, stop))
        if block:
            found.blocks[first] = block, stop
    return found


def _is_comment(text: str, lines: Sequence[Span], number: int) -> bool:
    """Whether a line that starts with "# " follows or leads into code that has no fence."""
    if number and _STATEMENT.match(text, *lines[number - 1]):
        return True
    for start, end in lines[number + 1 : number + 6]:
        if start < end and not text.startswith("# ", start):
            return bool(_STATEMENT.match(text, start, end))
    return False


def _prose(
    text: str, lines: Sequence[Span], numbers: range, structure: _Structure
) -> Iterator[MarkdownLine]:
    """Lines between blocks. Those that one formula covers become one."""
    literal = numbers.start in structure.literal
    whole = lines[numbers.start][0], lines[numbers.stop - 1][1]
    waiting = deque(() if literal else find_formulas(text, whole))
    number = numbers.start
    while number < numbers.stop:
        first = number
        quoted = first in structure.quoted
        formulas: list[Formula] = []
        while waiting and waiting[0].start < lines[number][1]:
            formula = waiting.popleft()
            formulas.append(_unquoted(text, formula) if quoted else formula)
            while lines[number][1] < formula.end:
                number += 1
        span = lines[first][0], lines[number][1]
        kind = "quote" if quoted else structure.starts.get(first, "")
        line = _line(text, span, kind, None if literal else formulas)
        yield from _with_displays_apart(text, line) if formulas else (line,)
        number += 1


def _unquoted(text: str, formula: Formula) -> Formula:
    """Without the quote's marks on its later lines."""
    source = _QUOTED_LINE.sub("", text[formula.start : formula.end])
    again = next(find_formulas(source, (0, len(source))), None)
    return replace(formula, tex=again.tex if again else "")


def _line(text: str, span: Span, kind: str, formulas: Sequence[Formula] | None) -> MarkdownLine:
    """With None for its formulas, it has no inline markup."""

    def runs(start: int) -> tuple[StyledSpan, ...]:
        if formulas is None:
            return (StyledSpan(start, span[1]),)
        return inline_runs(text, (start, span[1]), formulas)

    if kind == "quote" and (found := _QUOTE.match(text, *span)):
        return MarkdownLine(runs(found.end()), "quote", found.group().count(">"))
    if kind == "heading_open" and (found := _HEADING.match(text, *span)):
        return MarkdownLine(runs(found.end()), "heading", len(found.group(1)))
    if kind in ("list_item_open", "signed_item") and (found := _ITEM.match(text, *span)):
        styles = frozenset({"bullet"} if kind != "signed_item" and found.group(2) in "-*" else ())
        marker = StyledSpan(found.start(2), found.end(), styles)
        return MarkdownLine((marker, *runs(found.end())), "item", len(found.group(1).expandtabs(4)))
    return MarkdownLine(runs(span[0]))


def _with_displays_apart(text: str, line: MarkdownLine) -> Iterator[MarkdownLine]:
    """Gives each displayed formula a line of its own, with the punctuation that follows it."""
    piece = line
    runs: list[StyledSpan] = []
    for run in line.runs:
        source = text[run.start : run.end]
        only_marker = piece.kind == "item" and len(runs) == 1
        if run.formula and run.formula.display and line.kind != "heading" and not only_marker:
            if any(text[each.start : each.end].strip() for each in runs):
                yield replace(piece, runs=tuple(runs))
            piece, runs = MarkdownLine((), "formula"), [run]
        elif piece.kind != "formula" or source.strip() in ("", ".", ",", "。"):
            runs.append(run)
        else:
            yield replace(piece, runs=tuple(runs))
            piece, runs = MarkdownLine(()), [replace(run, start=run.end - len(source.lstrip(" ")))]
    yield replace(piece, runs=tuple(runs))

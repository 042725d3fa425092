"""Emphasis, code and formulas within a line, as styled spans."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from markdown_it import MarkdownIt

from prefdesk_app.viewers.typesetting.blocks import Formula, Span, StyledSpan

_STYLES = {"em": "italic", "strong": "bold", "s": "struck"}
# Any other backslash may be a path's or a pattern's, so it stays.
_ESCAPE = re.compile(r"(?<!\\)\\(?=\$ ?\d)|(?<=\d)\\(?=[%$])")
_MARKS = re.compile(r"(?<=[^\s*~])(?:\*+|~~)(?=[^\s*~])")


def inline_runs(text: str, span: Span, formulas: Sequence[Formula]) -> tuple[StyledSpan, ...]:
    """`formulas` are those within the span, in order."""
    runs = _emphasis(text, span, masked(text, span, formulas))
    if formulas:
        runs = tuple(split_runs(runs, [StyledSpan(f.start, f.end, formula=f) for f in formulas]))
    if text.find("\\", *span) < 0:
        return runs
    return tuple(without_escapes(text, runs, _ESCAPE, in_code=False))


def without_escapes(
    text: str, runs: Iterable[StyledSpan], backslash: re.Pattern[str], *, in_code: bool
) -> Iterator[StyledSpan]:
    """The runs, cut around each backslash that the pattern finds outside a formula."""
    for run in runs:
        at = run.start
        if not run.formula and (in_code or "code" not in run.styles):
            # What it escapes may go on in the next run.
            for found in backslash.finditer(text, run.start, run.end + 3):
                if found.start() >= run.end:
                    break
                if at < found.start():
                    yield replace(run, start=at, end=found.start())
                at = found.end()
        yield replace(run, start=at)


def masked(text: str, span: Span, formulas: Iterable[Formula]) -> str:
    """A stretch with letters in place of its formulas, in which Markdown then finds nothing."""
    pieces = []
    at = span[0]
    for formula in formulas:
        pieces += [text[at : formula.start], "x" * (formula.end - formula.start)]
        at = formula.end
    return "".join(pieces) + text[at : span[1]]


def split_runs(runs: Iterable[StyledSpan], inner: Sequence[StyledSpan]) -> Iterator[StyledSpan]:
    """Gives each inner span a run of its own, unless it lies in code or in a formula."""
    waiting = list(reversed(inner))
    for run in runs:
        at = run.start
        while waiting and waiting[-1].start < run.end:
            span = waiting.pop()
            if (
                at <= span.start
                and span.end <= run.end
                and not (run.formula or "code" in run.styles)
            ):
                if at < span.start:
                    yield StyledSpan(at, span.start, run.styles)
                yield replace(span, styles=span.styles | run.styles)
                at = span.end
        if at < run.end or at == run.start:
            yield replace(run, start=at)


def is_cjk(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


@cache
def _parser() -> MarkdownIt:
    rules = ["backticks", "emphasis", "strikethrough", "escape"]
    return MarkdownIt("zero").enable(rules).disable("text_join")


def _emphasis(text: str, span: Span, source: str) -> tuple[StyledSpan, ...]:
    """`source` is what the parser reads in place of the span. It has the same length."""
    start, end = span
    literal = (StyledSpan(start, end),)
    if not any(mark in source for mark in "*_`~"):
        return literal
    runs: list[StyledSpan] = []
    opened: list[tuple[int, Span]] = []
    at = start
    for token in _parser().parseInline(_cjk_friendly(source))[0].children or []:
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


def _cjk_friendly(source: str) -> str:
    """CommonMark wants a space beside marks that touch punctuation, and CJK text has no spaces.

    Marks between two letters, or two punctuation signs, may both open and close. So a CJK
    character beside marks is given to the parser as whichever of the two is on their other side.
    """
    if source.isascii():
        return source
    characters = list(source)
    for marks in _MARKS.finditer(source):
        before, after = marks.start() - 1, marks.end()
        for here, other in ((before, source[after]), (after, source[before])):
            if is_cjk(source[here]) and characters[here] != ".":
                characters[here] = "x" if other.isalnum() or is_cjk(other) else "."
    return "".join(characters)


def _is_emphasis(text: str, opening: Span, closing: Span) -> bool:
    """Markdown would also take the stars of 2*3*4, and the underscores of __init__."""
    inside = text[opening[1] : closing[0]]
    around = text[max(opening[0] - 1, 0) : opening[0]], text[closing[1] : closing[1] + 1]
    for outer, inner in zip(around, (inside[:1], inside[-1:]), strict=True):
        if outer.isascii() and outer.isalnum() and not any(map(is_cjk, inner)):
            return False
    marks = text[slice(*opening)]
    return not (marks == "__" and inside.isidentifier()) and any(map(str.isalnum, inside))

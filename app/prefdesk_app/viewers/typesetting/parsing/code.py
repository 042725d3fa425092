"""Blocks of code: fenced ones, and patches and documents that were left without a fence."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from markdown_it.token import Token

from prefdesk_app.viewers.typesetting.blocks import CodeBlock, Span
from prefdesk_app.viewers.typesetting.parsing.patches import find_patches, patch_end

_FENCE = re.compile(r"([ \t]*)(?:`{3,}|~{3,})[ \t]*")
_DOCUMENT = re.compile(
    r"(?:<\?xml[^>]*>\s*(?:<!doctype svg[^>]*>\s*)?)?<(svg|html)(?:\s+[\w:-]+=|>[ \t]*[<\r\n])"
    r"|<!doctype html[^>]*>[ \t]*[<\r\n]",
    re.IGNORECASE,
)


@dataclass
class Source:
    """A stretch of the stored text, by line."""

    text: str
    spans: Sequence[Span]

    @cached_property
    def lines(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]


def code_block(
    text: str, spans: Sequence[Span], language: str, label: Span | None = None
) -> CodeBlock:
    patches = find_patches([text[start:end] for start, end in spans], language)
    return CodeBlock(language, tuple(spans), label, patches)


def fenced(text: str, spans: Sequence[Span], fence: Token) -> CodeBlock:
    opening, *body = spans
    marks = _FENCE.match(text, *opening)
    named = marks.end() if marks else opening[0]
    last = text[slice(*body[-1])].strip() if body else ""
    if last.startswith(fence.markup) and not last.strip(fence.markup[0]):
        body.pop()
    if not body:
        return CodeBlock("", (opening,))
    indent = len(marks.group(1)) if marks else 0
    body = [_dedented(text, line, indent) for line in body]
    language = fence.info.strip().partition(" ")[0].lower()
    return code_block(text, body, language, (named, opening[1]) if named < opening[1] else None)


def _dedented(text: str, line: Span, indent: int) -> Span:
    head = text[line[0] : min(line[0] + indent, line[1])]
    return line[0] + len(head) - len(head.lstrip(" ")), line[1]


def _patch(source: Source, first: int) -> tuple[str, int] | None:
    stop = patch_end(source.lines, first)
    return ("diff", stop) if stop > first else None


def _document(source: Source, first: int) -> tuple[str, int] | None:
    """HTML or SVG, up to its closing tag. One that was cut short runs to a fence or the end."""
    limit = source.spans[-1][1]
    opening = _DOCUMENT.match(source.text, source.spans[first][0], limit)
    if opening is None:
        return None
    language = (opening.group(1) or "html").lower()
    ending = re.compile(rf"</{language}>[ \t]*(?![^\r\n])|(?=\n```)", re.IGNORECASE)
    found = ending.search(source.text, opening.end(), limit)
    last = found.start() if found else limit
    return language, bisect_right(source.spans, last, key=lambda span: span[0])


# Each gives the language of a block that starts at a line, and the line after its end.
UNFENCED: tuple[Callable[[Source, int], tuple[str, int] | None], ...] = (_patch, _document)

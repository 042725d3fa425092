"""Where a long text can be cut without breaking code, a table or a formula."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

Span = tuple[int, int]

LONG_CHARACTERS = 8_000
# The beginning and the ending of a long text, in rows of a narrow card. Both fit a small screen.
_HEAD_ROWS = 5
_TAIL_ROWS = 7
_ROW_CHARACTERS = 56
_LOOK_BACK = 2_000  # for a final answer, or for a place to cut

_FENCE = re.compile(r"^[ \t>]*(?:[-*+] +|\d+[.)] +)?(`{3,}(?=[^`\n]*$)|~{3,})(.*)", re.M)
# Each with a piece that it must hold, which is far quicker to look for.
_BLOCKS = {
    "$$": re.compile(r"\$\$.*?\$\$", re.S),
    "\\[": re.compile(r"\\\[(?:(?!\\\[).)*?\\\]", re.S),
    "\\begin{": re.compile(r"\\begin\{([\w*]+)\}(?:.{0,5000}?\\end\{\1\}|.{0,5000})", re.S),
    "|": re.compile(r"^[^|\n]*\|.*(?:\n[^|\n]*\|.*)+", re.M),
    "@@ ": re.compile(
        r"^(?:diff |--- |@@ ).*(?:\n+(?:[-+ \\]|@@|diff |index |\w+ (?:file )?mode ).*)+", re.M
    ),
    "<svg": re.compile(r"^(?:<\?xml.*\n)?<svg(?s:.*?)(?:</svg>|\Z)", re.M),
    "html": re.compile(r"^<(?:!doctype html|html).*?(?:</html>|\Z)", re.M | re.S | re.I),
}
_INLINE = re.compile(r"`[^`\n]+`|\$[^$\n]+\$|\\\((?:(?!\\\().)+?\\\)|\*\*[^*\n]+\*\*")
# From the best place to cut to the worst: between paragraphs, lines, sentences and words.
_GAPS = [
    re.compile(gap)
    for gap in (r"(?:\r?\n[ \t]*)+\r?\n", r"\r?\n", r"(?<=[.!?]) +|(?<=[。！？])", " +")
]
FINAL_ANSWER = re.compile(r"^[#*_ ]*(?:(?:the )?final answer\b|answer[*_]*:)", re.M | re.I)


@dataclass(frozen=True)
class ThreeParts:
    """A long text's beginning, middle and ending. Only white space lies between them."""

    head: Span
    middle: Span
    tail: Span


def fences(text: str, span: Span) -> Iterator[tuple[Span, str]]:
    """Each fenced block of code, with what follows its opening marks."""
    if text.find("```", *span) < 0 and text.find("~~~", *span) < 0:
        return
    start = span[0]
    opening = None
    for found in _FENCE.finditer(text[start : span[1]]):
        if opening is None:
            opening = found
        elif found[1].startswith(opening[1]) and not found[2].strip():
            yield (start + opening.start(), start + found.end()), opening[2].strip()
            opening = None
    if opening:
        yield (start + opening.start(), span[1]), opening[2].strip()


class Cutter:
    """Cuts one span of a text, around its blocks: code, patches, tables and displayed formulas."""

    def __init__(self, text: str, span: Span) -> None:
        self._text = text
        self._span = span
        self._blocks: list[Span] = []
        for start, end in sorted(self._find_blocks()):
            if self._blocks and start < self._blocks[-1][1]:
                start, earlier_end = self._blocks.pop()
                end = max(end, earlier_end)
            self._blocks.append((start, end))

    @property
    def prose_characters(self) -> int:
        """How many lie outside the blocks."""
        return self._span[1] - self._span[0] - sum(end - start for start, end in self._blocks)

    def block_at(self, offset: int) -> Span | None:
        """The block that a cut at this offset would break."""
        index = bisect_right(self._blocks, (offset, 0)) - 1
        return self._blocks[index] if index >= 0 and offset < self._blocks[index][1] else None

    def three_parts(self) -> ThreeParts | None:
        """None if the beginning and the ending leave little between them."""
        head_end, middle_start = self._gap_after_head()
        middle_end, tail_start = self._gap_before_tail()
        if middle_end - middle_start < LONG_CHARACTERS // 4:
            return None
        start, end = self._span
        return ThreeParts((start, head_end), (middle_start, middle_end), (tail_start, end))

    def cut_near(self, limit: int, overrun: int) -> int:
        """A little before the limit, or the end of a block that runs on by `overrun` at most."""
        block = self.block_at(limit)
        if block and block[1] - limit <= overrun:
            return block[1]
        low = max(limit - _LOOK_BACK // 2, self._span[0])
        if block:
            return max(self._text.rfind("\n", low, limit), 0) or limit
        gaps = self._best_gaps(low, limit)
        return gaps[-1][0] if gaps else limit

    def _find_blocks(self) -> Iterator[Span]:
        at, end = self._span
        for (start, stop), _ in [*fences(self._text, self._span), ((end, end), "")]:
            between = self._text[at:start]
            for piece, pattern in _BLOCKS.items():
                for found in pattern.finditer(between) if piece in between else ():
                    yield at + found.start(), at + found.end()
            yield start, stop
            at = stop

    def _gap_after_head(self) -> Span:
        start, end = self._span
        size = _characters_in(_HEAD_ROWS, self._text[start : min(start + _LOOK_BACK, end)])
        limit = start + size
        if gaps := self._best_gaps(start + size // 3, limit):
            return gaps[-1]
        block = self.block_at(limit) or (limit, limit)
        return self._gap_at(block[0] if self._text[start : block[0]].strip() else block[1])

    def _gap_before_tail(self) -> Span:
        start, end = self._span
        end = start + len(self._text[start:end].rstrip())
        near_the_end = max(end - _LOOK_BACK, start)
        size = _characters_in(_TAIL_ROWS, self._text[near_the_end:end][::-1])
        limit = end - size
        answers = [found.start() for found in FINAL_ANSWER.finditer(self._text, near_the_end, end)]
        if answers and answers[-1] < end - size // 3 and not self.block_at(answers[-1]):
            return self._gap_at(answers[-1])
        if gaps := self._best_gaps(limit, end - size // 3):
            return gaps[0]
        # An answer often ends in a block, such as the code that was asked for.
        return self._gap_at((self.block_at(limit) or (limit, limit))[0])

    def _best_gaps(self, low: int, high: int) -> list[Span]:
        line_start = max(self._text.rfind("\n", 0, low), self._span[0])
        found_inline = _INLINE.finditer(self._text, line_start, high + _LOOK_BACK)
        inline = [found.span() for found in found_inline if found.end() > low]
        for pattern in _GAPS:
            gaps = [
                found.span()
                for found in pattern.finditer(self._text, low, high)
                if not self.block_at(found.start())
                and not any(start < found.start() < end for start, end in inline)
            ]
            if gaps:
                return gaps
        return []

    def _gap_at(self, offset: int) -> Span:
        """The line breaks on either side of an offset."""
        start = end = offset
        while start > self._span[0] and self._text[start - 1] in "\r\n":
            start -= 1
        while end < self._span[1] and self._text[end] in "\r\n":
            end += 1
        return start, end


def _characters_in(rows: int, text: str) -> int:
    """How many of a text's first characters fill so many rows."""
    left = float(rows * _ROW_CHARACTERS)
    for size, character in enumerate(text):
        if left <= 0:
            return size
        is_wide = character >= "\u2e80"
        left -= _ROW_CHARACTERS / 2 if character == "\n" else 2 if is_wide else 1
    return len(text)

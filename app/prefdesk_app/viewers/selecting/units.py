"""The characters, words, sentences and lines of stored text, as ranges of code points.

The rules are our own and use no dictionary, so a span snaps alike on every annotator's machine.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from regex import Pattern

Unit = Literal["character", "word", "sentence", "line"]
Span = tuple[int, int]

# Scripts with no spaces between words. Each of their characters stands alone, with its accents.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_KATAKANA = r"\p{Katakana}ーｰﾞﾟ"
_LETTERS = rf"(?:(?=[\w--[{_UNSPACED}{_KATAKANA}]])\X)++"
_INSIDE_A_WORD = r"['’׳״]|(?<=\d)[.,:](?=\d)"
_OPERATOR = r"(?:\.{2,}+|[-+*/=<>!&|:%^~]{2,}+)(?!\p{M})"
_TOKENS = {
    "character": r"(?!\r)\X",
    "word": rf"{_LETTERS}(?:(?:{_INSIDE_A_WORD}){_LETTERS})*|[{_KATAKANA}][{_KATAKANA}\p{{M}}]*"
    rf"|{_OPERATOR}|(?!\s)\X",
    "line": r"\S(?:[^\r]*\S)?",
}

_LINE_MARKER = r"[\s>]*(?:#{1,6}\s+)?(?:[-*+•]\s+|\**\d{1,3}[.)]\s+)?"
_ABBREVIATION = r"\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Fig|Eq|vs|cf|approx|e\.g|i\.e|\p{L}\.\p{L}|z\. B|z)\."
_CLOSING = r"""[\p{Pe}\p{Pf}"'*_`~]*+"""
_SENTENCE_ENDS = (
    rf"(?<![.…])[.…]++(?<!{_ABBREVIATION}){_CLOSING}(?=\s)(?!\s+\p{{Ll}})",
    rf"(?<![!?])[!?]++{_CLOSING}(?=\s)(?!\s+\p{{Ll}})",
    rf"[。！？؟۔।॥።։။។]++{_CLOSING}",
    r"(?<=[\p{Thai}--[ๆฯ]]) (?=\p{Thai})",  # a space is Thai's full stop
    r"\r|(?=</?think>)|(?<=</?think>)",
)
_CELL_END = r"(?<!\\)\|"
_PIECE = 2000  # characters of a line that are split into words at a time


def units_from(text: str, unit: Unit, offset: int, *, forward: bool) -> Iterator[Span]:
    """Those that end after an offset, or backwards those that start before it. Nearest first."""
    start, end = _piece_at(text, unit, offset)
    while True:
        units = _units_of_line(text[start:end], unit)
        if forward:
            first = bisect_right(units, offset - start, key=lambda span: span[1])
            indices = range(first, len(units))
        else:
            indices = range(bisect_left(units, offset - start, key=lambda s: s[0]) - 1, -1, -1)
        for index in indices:
            yield start + units[index][0], start + units[index][1]
        if end == len(text) if forward else start == 0:
            return
        beyond = end + (text[end] == "\n") if forward else start - 1
        start, end = _piece_at(text, unit, beyond)


def snapped(text: str, span: Span, unit: Unit) -> Span:
    """From the first to the last unit that a span touches. One that touches none is unchanged."""
    if text[slice(*span)].isspace():
        return span
    first = next(units_from(text, unit, span[0], forward=True), None)
    last = next(units_from(text, unit, span[1], forward=False), None)
    return (first[0], last[1]) if first and last and first[0] < span[1] else span


def paragraph_around(text: str, span: Span) -> Span:
    """As far as the blank lines on either side of a span."""
    before = _pattern(r"(?r)\n[^\S\n]*\n").search(text, 0, span[0])
    after = _pattern(r"\n[^\S\n]*\n").search(text, span[1])
    between = before.end() if before else 0, after.start() if after else len(text)
    return snapped(text, between, "line")


def runs_right_to_left(text: str) -> bool:
    """By its first letter, as Unicode's rule has it."""
    letter = _pattern(r"(\p{Bidi_Class=L})|\p{Bidi_Class=R}|\p{Bidi_Class=AL}").search(text)
    return letter is not None and not letter.group(1)


@cache
def _pattern(source: str) -> "Pattern[str]":
    import regex  # it would slow the window's start

    return regex.compile(source, regex.VERSION1)


def _piece_at(text: str, unit: Unit, offset: int) -> Span:
    """The line at an offset. For words, a long one is cut at fixed places: at spaces, if it can."""
    start = text.rfind("\n", 0, offset) + 1
    end = text.find("\n", offset)
    end = len(text) if end < 0 else end
    if unit in ("sentence", "line") or end - start <= _PIECE:
        return start, end

    def cut(number: int) -> int:
        at = min(start + number * _PIECE, end)
        return max(text.find(" ", at, min(at + _PIECE // 2, end)), at) if number else start

    number = (offset - start) // _PIECE
    if offset < cut(number):
        number -= 1
    return cut(number), cut(number + 1)


@lru_cache(maxsize=4)
def _units_of_line(line: str, unit: Unit) -> list[Span]:
    if unit == "sentence":
        return list(_sentences(line))
    return [found.span() for found in _pattern(_TOKENS[unit]).finditer(line)]


def _sentences(line: str) -> Iterator[Span]:
    """A list's marker belongs to none, and each cell of a table starts a new one."""
    is_table_row = line.lstrip().startswith("|")
    ends = _pattern("|".join([*_SENTENCE_ENDS, _CELL_END] if is_table_row else _SENTENCE_ENDS))
    marker = _pattern(_LINE_MARKER).match(line)
    start = marker.end() if marker else 0
    for end in [*(found.end() for found in ends.finditer(line, start)), len(line)]:
        piece = line[start:end].removesuffix("|") if is_table_row else line[start:end]
        if piece.strip():
            yield start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
        start = end

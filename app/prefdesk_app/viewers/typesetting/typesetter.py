"""Writes slices of stored text into a Qt document, and remembers where each one went."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QImage,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextImageFormat,
    QTextTableFormat,
)

from prefdesk.domain.content import printable
from prefdesk_app.theme import code_font, colours
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.typesetting.markup import MarkdownLine, MarkdownTable, StyledSpan

Place = tuple[int, int]  # a step and a part

# One character for another, so that offsets hold. Controls would be invisible, a direction
# override would reorder what the judge reads, and Qt gives the others meanings of its own.
_SHOWN_AS = {code: 0x2400 + code for code in range(32) if code != 9}
_SHOWN_AS |= dict.fromkeys([0x202D, 0x202E, 0xFDD0, 0xFDD1, 0xFFFC, 0xFFFE], 0xFFFD)
_SHOWN_AS |= {0x2029: 0x2028, 0xFEFF: 0x2060}
_CODE_COLOURS = {"keyword": "accent", "string": "good", "number": "second", "comment": "muted"}
_HEADING_SIZES = {1: 1.3, 2: 1.17, 3: 1.07}
_HEIGHT = QTextBlockFormat.LineHeightTypes


def _utf16_length(text: str) -> int:
    """Qt counts UTF-16 units, where the store counts code points."""
    return len(text.encode("utf-16-le")) // 2


@dataclass(frozen=True, slots=True)
class _Fragment:
    position: int
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.position + _utf16_length(self.text)

    def offset(self, position: int, half: int) -> int:
        """In the stored text. `half` is what half an emoji counts for."""
        units = self.text.encode("utf-16-le")[: max(position - self.position, 0) * 2]
        whole = units.decode("utf-16-le", "ignore")
        splits_a_pair = _utf16_length(whole) * 2 < len(units)
        return self.start + len(whole) + (half if splits_a_pair else 0)


class Typesetter:
    """Fills a `QTextDocument`, and maps between its positions and the stored text's."""

    def __init__(self, document: QTextDocument, size: float) -> None:
        self._document = document
        self._size = size
        self.theme = colours()
        self._cursor = QTextCursor(document)
        self._fresh = True  # the cursor's block is still unused
        self._fragments: dict[Place, list[_Fragment]] = {}
        self._indent = self._above = 0
        # Each as its first and last position in the document.
        self.steps: dict[int, tuple[int, int]] = {}
        self.boxes: list[tuple[int, int]] = []
        self._formats: dict[tuple[frozenset[str], float], QTextCharFormat] = {}

    def __enter__(self) -> "Typesetter":
        self._cursor.beginEditBlock()
        return self

    def __exit__(self, *_: object) -> None:
        self._cursor.endEditBlock()

    def selections(self, text_span: TextSpan) -> Iterator[QTextCursor]:
        """A cursor over each shown piece of a stretch of stored text."""
        for fragment in self._fragments.get((text_span.step, text_span.part), []):
            start, end = max(text_span.start - fragment.start, 0), text_span.end - fragment.start
            if start < min(end, len(fragment.text)):
                cursor = QTextCursor(self._document)
                cursor.setPosition(fragment.position + _utf16_length(fragment.text[:start]))
                keep = QTextCursor.MoveMode.KeepAnchor
                cursor.setPosition(fragment.position + _utf16_length(fragment.text[:end]), keep)
                yield cursor

    def positions(self, text_span: TextSpan) -> tuple[int, int] | None:
        """Where a stretch starts and ends, even one of no length. None if none of it is shown."""
        found = []
        for fragment in self._fragments.get((text_span.step, text_span.part), []):
            start, end = text_span.start - fragment.start, text_span.end - fragment.start
            if start <= len(fragment.text) and end >= 0:
                found += [
                    fragment.position + _utf16_length(fragment.text[: max(n, 0)])
                    for n in (start, end)
                ]
        return (found[0], found[-1]) if found else None

    def text_span(self, anchor: int, position: int) -> TextSpan | None:
        """The stored text under a selection, within the part nearest to where it began."""
        low, high = sorted((anchor, position))
        found = []
        for place, fragments in self._fragments.items() if low < high else ():
            # Markup at either end is left out, since it has no position of its own.
            touched = [p for p in fragments if p.position <= high and p.end >= low]
            while len(touched) > 1 and touched[0].end == touched[1].position == low:
                touched.pop(0)
            while len(touched) > 1 and touched[-1].position == touched[-2].end == high:
                touched.pop()
            if touched:
                start, end = touched[0].offset(low, 0), touched[-1].offset(high, 1)
                if start < end:
                    found.append((touched[0].position, TextSpan(*place, start, end)))
        found.sort(key=lambda each: each[0], reverse=position < anchor)
        return found[0][1] if found else None

    @contextmanager
    def step(self, number: int) -> Iterator[None]:
        start = self._next_position()
        yield
        if self._cursor.position() >= start and not (
            self._fresh and start == self._cursor.position()
        ):
            self.steps[number] = start, self._cursor.position()

    @contextmanager
    def box(self) -> Iterator[None]:
        start = self._next_position()
        self._indent = 9
        yield
        self.boxes.append((start, self._cursor.position()))
        self._indent = 0
        block = self._cursor.blockFormat()
        block.setBottomMargin(15)
        self._cursor.setBlockFormat(block)

    def space(self, height: int) -> None:
        """Above the next line."""
        self._above = height

    def caption(self, text: str, *, above: int, link: str = "") -> None:
        """Words of our own. With a link they can be clicked."""
        block = QTextBlockFormat()
        block.setTopMargin(above)
        block.setLineHeight(3, _HEIGHT.LineDistanceHeight.value)
        style = QTextCharFormat(self._format(frozenset({"muted", "bold"}), 0.78))
        if link:
            style.setAnchor(True)
            style.setAnchorHref(link)
        if link == "more:":
            style.setForeground(QColor(self.theme.accent))
        self._start(block)
        self._cursor.insertText(printable(text).translate(_SHOWN_AS), style)

    def link(self, text: str, link: str) -> None:
        """A line of our own to click, as large as the text."""
        block = QTextBlockFormat()
        block.setTopMargin(6)
        style = QTextCharFormat(self._format(frozenset({"bold"})))
        style.setAnchor(True)
        style.setAnchorHref(link)
        style.setForeground(QColor(self.theme.accent))
        self._start(block)
        self._cursor.insertText(text, style)

    def aside(self, text: str) -> None:
        self._start(QTextBlockFormat())
        self._cursor.insertText(
            f"({printable(text)})", self._format(frozenset({"muted", "italic"}))
        )

    def picture(self, image: QImage, link: str) -> None:
        block = QTextBlockFormat()
        style = QTextImageFormat()
        block.setTopMargin(6)
        self._start(block)
        self._document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(link), image)
        style.setName(link)
        style.setAnchor(True)
        style.setAnchorHref(link)
        style.setToolTip("Click to enlarge")
        style.setWidth(image.width() / image.devicePixelRatio())
        style.setHeight(image.height() / image.devicePixelRatio())
        self._cursor.insertImage(style)

    def write(
        self, blocks: Iterable[MarkdownLine | MarkdownTable], text: str, place: Place, *styles: str
    ) -> None:
        for block in blocks:
            if isinstance(block, MarkdownTable):
                self._table(block, text, place, styles)
            else:
                self._start(self._block_format(block, text))
                self._runs(block, text, place, styles)

    def _next_position(self) -> int:
        return self._cursor.position() + (not self._fresh)

    def _start(self, block: QTextBlockFormat) -> None:
        block.setTopMargin(max(block.topMargin(), self._above))
        self._above = 0
        block.setLeftMargin(block.leftMargin() + self._indent)
        block.setRightMargin(block.rightMargin() + self._indent)
        if not self._fresh:
            self._cursor.insertBlock()
        self._cursor.setBlockFormat(block)
        self._cursor.setBlockCharFormat(self._format(frozenset(), 0.6))  # a blank line's height
        self._fresh = False

    def _block_format(self, line: MarkdownLine, text: str) -> QTextBlockFormat:
        block = QTextBlockFormat()
        em = self._size * 1.33
        block.setLineHeight(136, _HEIGHT.ProportionalHeight.value)
        backwards = line.kind != "code" and _runs_right_to_left(line, text)
        if backwards:
            block.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
        indent = block.setRightMargin if backwards else block.setLeftMargin
        if line.kind == "code":
            if not self._indent:
                block.setBackground(QColor(self.theme.chip))
            block.setLineHeight(0, _HEIGHT.SingleHeight.value)
        elif line.kind == "quote":
            indent(min(line.level, 6) * em)
        elif line.kind == "item":
            font = self._format(frozenset()).font().resolve(self._document.defaultFont())
            hang = QFontMetricsF(font).horizontalAdvance(_shown(line.runs[0], text))
            indent(hang + em * (0.4 + min(line.level, 16) * 0.4))
            block.setTextIndent(-hang)
        return block

    def _runs(self, line: MarkdownLine, text: str, place: Place, styles: Iterable[str]) -> None:
        of_line = {"heading": {"bold"}, "quote": {"muted"}, "code": {"code", "block"}}.get(
            line.kind, set()
        )
        scale = _HEADING_SIZES.get(line.level, 1) if line.kind == "heading" else 1
        for run in line.runs:
            fragment = _Fragment(self._cursor.position(), run.start, _shown(run, text))
            self._fragments.setdefault(place, []).append(fragment)
            self._cursor.insertText(
                fragment.text, self._format(run.styles.union(of_line, styles), scale)
            )

    def _table(
        self, table: MarkdownTable, text: str, place: Place, styles: tuple[str, ...]
    ) -> None:
        frame = QTextTableFormat()
        frame.setBorderCollapse(True)
        frame.setBorder(1)
        frame.setBorderBrush(QColor(self.theme.edge))
        frame.setCellPadding(5)
        frame.setTopMargin(10)
        frame.setBottomMargin(10)
        grid = self._cursor.insertTable(len(table.rows), max(1, *map(len, table.rows)), frame)
        for number, cells in enumerate(table.rows):
            for column, cell in enumerate(cells):
                self._cursor.setPosition(grid.cellAt(number, column).firstPosition())
                self._runs(cell, text, place, styles if number else (*styles, "bold"))
        self._cursor.movePosition(QTextCursor.MoveOperation.End)
        self._fresh = True

    def _format(self, styles: frozenset[str], scale: float = 1) -> QTextCharFormat:
        if (styles, scale) not in self._formats:
            style = self._formats[styles, scale] = QTextCharFormat()
            named = (_CODE_COLOURS[name] for name in styles & _CODE_COLOURS.keys())
            colour = next(named, "muted" if "muted" in styles else "text")
            style.setForeground(QColor(getattr(self.theme, colour)))
            style.setFontPointSize(self._size * scale * (0.87 if "code" in styles else 1))
            style.setFontItalic("italic" in styles)
            style.setFontStrikeOut("struck" in styles)
            if styles & {"bold", "name"}:
                style.setFontWeight(QFont.Weight.DemiBold)
            if "code" in styles:
                style.setFontFamilies(code_font().families())
            if "code" in styles and "block" not in styles:
                style.setBackground(QColor(self.theme.chip))
        return self._formats[styles, scale]


def _shown(run: StyledSpan, text: str) -> str:
    if "bullet" in run.styles:
        return "• "
    return printable(text[run.start : run.end]).translate(_SHOWN_AS)


def _runs_right_to_left(line: MarkdownLine, text: str) -> bool:
    """By its first letter, as Unicode's rule has it."""
    letters = (character for run in line.runs for character in text[run.start : run.end][:200])
    strong = (kind for kind in map(unicodedata.bidirectional, letters) if kind in ("L", "R", "AL"))
    return next(strong, "L") != "L"

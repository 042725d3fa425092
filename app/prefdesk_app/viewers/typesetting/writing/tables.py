"""Writes tables. A column is never narrower than its longest word, so a wide table scrolls."""

import re
from dataclasses import dataclass
from math import ceil

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QTextBlockFormat,
    QTextCursor,
    QTextFrameFormat,
    QTextLength,
    QTextTable,
    QTextTableCellFormat,
    QTextTableFormat,
)

from prefdesk_app.viewers.typesetting.blocks import MarkdownLine, MarkdownTable
from prefdesk_app.viewers.typesetting.tex import draw
from prefdesk_app.viewers.typesetting.writing.document import DocumentWriter, PartText, shown
from prefdesk_app.viewers.typesetting.writing.sideways import BAR_HEIGHT, room

_PADDING = 7
_PADDING_ABOVE = 5  # and below
_MARGIN = 8
_NARROWEST = 7  # ems, for a column that has to wrap
_LONGEST_WORD = 30  # ems
_ALIGNMENTS = {"centre": Qt.AlignmentFlag.AlignHCenter, "right": Qt.AlignmentFlag.AlignRight}
# Chinese and Japanese may wrap after any character.
_PIECES = re.compile(r"( +|[\u3040-\u30ff\u3400-\u9fff])")


@dataclass(eq=False)
class PlacedTable:
    """A table in a document. It is a `WideItem`, which scrolls by its margins."""

    table: QTextTable
    least: list[int]  # each column's width when it wraps the most
    most: list[int]  # and when it does not wrap
    left_margin: float
    right_margin: float
    offset: int = 0
    name = "Table"
    _laid_out_for: tuple[float, int] | None = None

    def overflow(self) -> int:
        return max(ceil(sum(self.least) - self._room()), 0)

    def area(self) -> QRectF:
        document = self.table.document()
        bounds = document.documentLayout().blockBoundingRect
        last_row = (self.table.cellAt(self.table.rows() - 1, n) for n in range(len(self.least)))
        top = bounds(self.table.firstCursorPosition().block()).top() - _PADDING_ABOVE
        bottom = max(bounds(cell.lastCursorPosition().block()).bottom() for cell in last_row)
        left = document.rootFrame().frameFormat().leftMargin() + self.left_margin
        return QRectF(left, top, self._room(), bottom + _PADDING_ABOVE + BAR_HEIGHT + 1 - top)

    def scroll_to(self, offset: int) -> None:
        """Also fits it to the document's present width."""
        available, overflow = self._room(), self.overflow()
        self.offset = min(max(offset, 0), overflow)
        if self._laid_out_for == (available, self.offset):
            return
        self._laid_out_for = available, self.offset
        spare = max(available - sum(self.least), 0)
        share = min(spare / max(sum(self.most) - sum(self.least), 1), 1)
        widths = (a + int((b - a) * share) for a, b in zip(self.least, self.most, strict=True))
        frame = self.table.format()
        frame.setColumnWidthConstraints(
            [QTextLength(QTextLength.Type.FixedLength, w) for w in widths]
        )
        frame.setLeftMargin(self.left_margin - self.offset)
        frame.setRightMargin(self.offset - overflow)
        frame.setBottomMargin(_MARGIN + (BAR_HEIGHT if overflow else 0))
        self.table.setFormat(frame)

    def indent(self, margin: float) -> None:
        self.left_margin += margin
        self._laid_out_for = None
        self.scroll_to(self.offset)

    def _room(self) -> float:
        return room(self.table.document(), self.left_margin + self.right_margin)


def write_table(writer: DocumentWriter, table: MarkdownTable, part: PartText) -> PlacedTable:
    frame = QTextTableFormat()
    frame.setBorderCollapse(True)
    frame.setBorder(0)
    frame.setCellSpacing(0)
    frame.setTopMargin(_MARGIN)
    columns = max(1, *map(len, table.rows))
    alignments = dict(enumerate(table.alignments))
    grid = writer.cursor.insertTable(len(table.rows), columns, frame)
    least, most = [0.0] * columns, [0.0] * columns
    em = writer.size * 1.33
    for number, cells in enumerate(table.rows):
        styles = () if number else ("bold",)
        cell_format = _cell_format(writer, is_header=not number)
        for column, cell in enumerate([*cells, *[MarkdownLine(())] * (columns - len(cells))]):
            # Not through `cellAt`, for which Qt counts all the cells again after each edit.
            if number or column:
                writer.cursor.setPosition(writer.cursor.position() + 1)
            writer.cursor.mergeBlockCharFormat(cell_format)
            if alignment := _ALIGNMENTS.get(alignments.get(column, "")):
                block = QTextBlockFormat()
                block.setAlignment(alignment)
                writer.cursor.setBlockFormat(block)
            writer.write_runs(cell.runs, part, *styles)
            word, line = _widths(writer, cell, part.text, styles)
            least[column] = max(least[column], word, min(line, _NARROWEST * em))
            most[column] = max(most[column], line)
    writer.cursor.movePosition(QTextCursor.MoveOperation.End)
    writer.cursor.setBlockFormat(QTextBlockFormat())
    writer.fresh = True
    padded = ([ceil(width) + 2 * _PADDING + 2 for width in widths] for widths in (least, most))
    placed = PlacedTable(grid, next(padded), next(padded), writer.indent, writer.indent)
    placed.scroll_to(0)
    writer.wide.append(placed)
    return placed


def _cell_format(writer: DocumentWriter, *, is_header: bool) -> QTextTableCellFormat:
    cell = QTextTableCellFormat()
    cell.setPadding(_PADDING_ABOVE)
    cell.setLeftPadding(_PADDING)
    cell.setRightPadding(_PADDING)
    cell.setBottomBorder(1)
    cell.setBottomBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
    cell.setBottomBorderBrush(QColor(writer.theme.edge))
    if is_header:
        cell.setBackground(QColor(writer.theme.chip))
    return cell


def _widths(
    writer: DocumentWriter, cell: MarkdownLine, text: str, styles: tuple[str, ...]
) -> tuple[float, float]:
    """Of a cell's longest word and of its longest line. A word may span several runs."""
    word = line = longest_word = longest_line = 0.0
    limit = _LONGEST_WORD * writer.size * 1.33
    for run in cell.runs:
        if "break" in run.styles:
            word = line = 0
        elif run.formula and (drawing := draw(run.formula.tex, run.formula.display)):
            width = drawing.width * writer.maths_em()
            word, line = word + width, line + width
            longest_word = max(longest_word, word)
        else:
            metrics = writer.metrics(run.styles.union(styles, ["code"] if run.formula else []))
            for number, piece in enumerate(_PIECES.split(shown(run, text))):
                width = metrics.horizontalAdvance(piece)
                word, line = 0 if number % 2 else word + width, line + width
                longest_word = max(longest_word, min(word, limit))
        longest_line = max(longest_line, line)
    return longest_word, longest_line

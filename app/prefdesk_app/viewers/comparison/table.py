"""The table of aligned lines. Only the rows in sight are laid out, so any length is quick."""

from collections.abc import Sequence
from itertools import groupby

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QPointF, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QFont,
    QPainter,
    QResizeEvent,
    QTextCharFormat,
    QTextLayout,
    QTextOption,
)
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from prefdesk_app.theme import code_font, colours
from prefdesk_app.viewers.comparison.alignment import changed_words
from prefdesk_app.viewers.comparison.rows import Line, Row
from prefdesk_app.widgets.basics import plain_table

Index = QModelIndex | QPersistentModelIndex

_LEFT, _SIGN, _RIGHT = range(3)
_SIGNS = {"changed": "≠", "left": "◂", "right": "▸"}
_SPOKEN = {"changed": "differs", "left": "only on the left", "right": "only on the right"}
_COLOURS = {
    "keyword": "accent",
    "string": "good",
    "number": "second",
    "comment": "muted",
    "added": "good",
    "removed": "bad",
}
_CONTEXT = 3  # rows kept in sight above a change
_HEADING_PADDING = 12


class _RowModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.rows: Sequence[Row] = ()
        self.titles: Sequence[str] = ("", "", "")

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return 3

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> object:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self.titles[section] if is_title else None

    def data(self, index: Index, role: int = 0) -> object:
        """For screen readers and for copying. The delegate paints from the rows themselves."""
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        row = self.rows[index.row()]
        if index.column() == _SIGN:
            return _SPOKEN.get(row.kind, "")
        line = row.left if index.column() == _LEFT else row.right
        return line.text if line else ""


class _CellPainter(QStyledItemDelegate):
    def __init__(self, table: "ComparisonTable") -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        painter.save()
        self._table.paint_cell(painter, index)
        painter.restore()


class ComparisonTable(QTableView):
    """Two columns of wrapped code, with a sign between the lines that differ.

    Both sides get the same colours: red on one and green on the other would favour one.
    """

    def __init__(self) -> None:
        super().__init__()
        self._model = _RowModel(self)
        self._font = code_font()
        self._font.setPointSizeF(self.font().pointSizeF())
        self._gutter = 0
        self._fitted: set[int] = set()  # the rows whose height is right
        self.setModel(self._model)
        self.setItemDelegate(_CellPainter(self))
        plain_table(self, "The two sides' code")
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerItem)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.horizontalHeader().setMinimumSectionSize(1)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(_SIGN, QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(_SIGN, 24)
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self._height(Line(0, " "), 100))
        self.verticalScrollBar().valueChanged.connect(self._fit_rows)

    @property
    def rows(self) -> Sequence[Row]:
        return self._model.rows

    def show_rows(self, rows: Sequence[Row], titles: Sequence[str]) -> None:
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.titles = titles[0], "", titles[1]
        self._model.endResetModel()
        self._gutter = self.fontMetrics().horizontalAdvance(f"{len(rows)}0") + 14
        self._fitted.clear()
        self._fit_rows()

    def go_to(self, number: int) -> None:
        self.setCurrentIndex(self._model.index(number, _LEFT))
        above = self._model.index(max(number - _CONTEXT, 0), _LEFT)
        self.scrollTo(above, QTableView.ScrollHint.PositionAtTop)
        self._fit_rows()
        self.scrollTo(self.currentIndex())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fitted.clear()
        self._fit_rows()

    def paint_cell(self, painter: QPainter, index: Index) -> None:
        theme = colours()
        row = self.rows[index.row()]
        area = self.visualRect(index)
        line = row.left if index.column() == _LEFT else row.right
        if row.kind == "heading":
            painter.fillRect(area, QColor(theme.chip))
        if index.column() == _SIGN:
            is_current = index.row() == self.currentIndex().row()
            if is_current:
                painter.fillRect(area, QColor(theme.button))
            painter.setPen(QColor("white" if is_current else theme.text))
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, _SIGNS.get(row.kind, ""))
        elif line is None:
            painter.fillRect(area, QBrush(QColor(theme.line), Qt.BrushStyle.BDiagPattern))
        elif row.kind == "heading":
            font = self.font()
            font.setWeight(QFont.Weight.DemiBold)
            painter.setFont(font)
            painter.setPen(QColor(theme.text))
            painter.drawText(area.adjusted(8, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, line.text)
        else:
            if row.kind != "same":
                painter.fillRect(
                    area, QColor(theme.warning if row.kind == "changed" else theme.tint)
                )
            painter.setPen(QColor(theme.muted))
            number = area.adjusted(0, 1, self._gutter - area.width() - 10, 0)
            painter.drawText(number, Qt.AlignmentFlag.AlignRight, str(line.number or ""))
            painter.setPen(QColor(theme.text))
            layout = self._layout(line, area.width(), _formats(row, line))
            layout.draw(painter, QPointF(area.left() + self._gutter, area.top() + 1))

    def _fit_rows(self) -> None:
        first = max(self.rowAt(0), 0)
        in_sight = self.viewport().height() // self.verticalHeader().defaultSectionSize() + 2
        width = min(self.columnWidth(_LEFT), self.columnWidth(_RIGHT))
        for number in range(first, min(first + in_sight, len(self.rows))):
            if number not in self._fitted:
                self._fitted.add(number)
                row = self.rows[number]
                if row.kind == "heading":
                    height = self.fontMetrics().height() + _HEADING_PADDING
                else:
                    height = max(
                        self._height(line, width) for line in (row.left, row.right) if line
                    )
                self.setRowHeight(number, height)

    def _height(self, line: Line, width: int) -> int:
        return round(self._layout(line, width, []).boundingRect().height()) + 2

    def _layout(
        self, line: Line, width: int, formats: list[QTextLayout.FormatRange]
    ) -> QTextLayout:
        """What wraps is indented past the line's own start."""
        layout = QTextLayout(line.text, self._font)
        option = QTextOption(Qt.AlignmentFlag.AlignLeft)
        option.setTextDirection(Qt.LayoutDirection.LeftToRight)
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        space = self.fontMetrics().horizontalAdvance("0")
        option.setTabStopDistance(4 * space)
        layout.setTextOption(option)
        layout.setFormats(formats)
        room = max(width - self._gutter - 4, 80)
        hanging = min((len(line.text) - len(line.text.lstrip()) + 2) * space, room // 3)
        top = 0.0
        layout.beginLayout()
        while (piece := layout.createLine()).isValid():
            indent = hanging if top else 0
            piece.setLineWidth(room - indent)
            piece.setPosition(QPointF(indent, top))
            top += piece.height()
        layout.endLayout()
        return layout


def _formats(row: Row, line: Line) -> list[QTextLayout.FormatRange]:
    theme = colours()
    formats = []

    def add(start: int, end: int, style: QTextCharFormat) -> None:
        added = QTextLayout.FormatRange()
        added.start = len(line.text[:start].encode("utf-16-le")) // 2
        added.length = len(line.text[start:end].encode("utf-16-le")) // 2
        added.format = style
        formats.append(added)

    at = 0
    for kind, characters in groupby(line.kinds):
        end = at + len(list(characters))
        if kind in _COLOURS:
            coloured = QTextCharFormat()
            coloured.setForeground(QColor(getattr(theme, _COLOURS[kind])))
            add(at, end, coloured)
        at = end
    if row.kind == "changed" and row.left and row.right:
        picked = QTextCharFormat()
        picked.setBackground(QColor(theme.warning_edge))
        picked.setForeground(QColor(theme.text))
        picked.setFontUnderline(True)
        left, right = changed_words(row.left.text, row.right.text)
        for span in left if line is row.left else right:
            add(*span, picked)
    return formats

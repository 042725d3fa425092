"""A table of batches or of people, with a progress bar in each row."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from prefdesk.domain.content import printable
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import column, fill, plain_table, progress_bar

_BAR_BEFORE = "Answers"
_BAR_WIDTH = 100
_LONGEST_NAME = 24


class ProgressRow(NamedTuple):
    """A row's cells, the first of which names it, and how far its work has got."""

    cells: Sequence[str]
    done: int
    left: int
    is_troubled: bool = False  # which its last cell then says


class ProgressTable(QTableWidget):
    """Keeps its chosen row, by name, when the figures are renewed."""

    def __init__(self, name: str, titles: Sequence[str]) -> None:
        super().__init__(0, len(titles) + 1)
        plain_table(self, name)
        self._names: list[str] = []
        self._bar = titles.index(_BAR_BEFORE)
        self.setHorizontalHeaderLabels([*titles[: self._bar], "Progress", *titles[self._bar :]])
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.horizontalHeader().setStretchLastSection(True)

    @property
    def chosen(self) -> str:
        rows = self.selectionModel().selectedRows()
        return self._names[rows[0].row()] if rows else ""

    def show_rows(self, rows: Sequence[ProgressRow], chosen: str) -> None:
        """Sends no signal."""
        scrolled = self.verticalScrollBar().value()
        self.blockSignals(True)
        self.clearSelection()
        self._names = [each.cells[0] for each in rows]
        self.setRowCount(len(rows))
        for index, each in enumerate(rows):
            for number, text in enumerate([*each.cells[: self._bar], "", *each.cells[self._bar :]]):
                cell = QTableWidgetItem(printable(text))
                if each.is_troubled and number == len(each.cells):
                    cell.setForeground(QColor(colours().bad))
                self.setItem(index, number, cell)
            self.setCellWidget(index, self._bar, _bar(each))
        for number in range(self.columnCount() - 1):  # the last takes what is left
            self.resizeColumnToContents(number)
        widest = self.fontMetrics().averageCharWidth() * _LONGEST_NAME
        self.setColumnWidth(0, min(self.columnWidth(0), widest))
        self.setColumnWidth(self._bar, _BAR_WIDTH)
        if chosen in self._names:
            self.selectRow(self._names.index(chosen))
        self.verticalScrollBar().setValue(scrolled)
        self.blockSignals(False)


def _bar(row: ProgressRow) -> QWidget:
    bar = progress_bar(f"Progress of {row.cells[0]}")
    bar.setRange(0, max(row.done + row.left, 1))
    bar.setValue(row.done)
    return fill(QWidget(), column(bar), 4)

"""The sortable table of settings and results, which is also the legend of the curves."""

from collections.abc import Collection, Mapping
from html import escape
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QGuiApplication, QIcon, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QTableView

from prefdesk.domain.content import printable
from prefdesk.runs.export.results import delimited
from prefdesk.runs.sweeps.results import ResultRow, ResultsTable
from prefdesk_app.widgets.basics import plain_table
from prefdesk_app.widgets.charts.spread_chart import SWATCH, swatch

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_WIDEST = 260  # pixels
_TIPS = {
    "sd": "The sample standard deviation over seeds",
    "done": "The runs that the mean is of",
    "seeds": "The runs with these settings",
}

Runs = tuple[str, ...]


class ResultsModel(QAbstractTableModel):
    """A `ResultsTable`, with a sample of its line before each row that is drawn."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.table = ResultsTable()
        self.swatches: dict[Runs, QIcon] = {}
        self.blank = QIcon()
        self.order: tuple[str, bool] | None = None  # a column's title, and whether it descends

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.table.rows)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.table.columns)

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DecorationRole and not index.column() and self.swatches:
            return self.swatches.get(self.table.rows[index.row()].runs, self.blank)
        if role == Qt.ItemDataRole.TextAlignmentRole and self.table.columns[index.column()].figure:
            return _RIGHT
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        row = self.table.rows[index.row()]
        text = printable(self.table.columns[index.column()].text(row.cells[index.column()]))
        if role == Qt.ItemDataRole.DisplayRole:
            return " ".join(text[:300].split())
        lines = text[:1000], ", ".join(row.runs)[:1000]
        return "".join(f"<p>{escape(line)}</p>" for line in dict.fromkeys(lines) if line)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.table.columns):
            return None
        title = self.table.columns[section].title
        if role == Qt.ItemDataRole.TextAlignmentRole and self.table.columns[section].figure:
            return Qt.AlignmentFlag.AlignRight
        if role == Qt.ItemDataRole.DisplayRole:
            arrow = {(title, True): " ▾", (title, False): " ▴"}.get(self.order or ("", False), "")
            return printable(title) + arrow
        return _TIPS.get(title) if role == Qt.ItemDataRole.ToolTipRole else None


class ResultsView(QTableView):
    """Shows a `ResultsTable`. Its order and its selection last while the runs go on."""

    opened = Signal(tuple)  # a row's runs
    rearranged = Signal()  # the user has sorted it, or chosen other rows

    def __init__(self) -> None:
        super().__init__()
        self._unsorted = ResultsTable()
        self._is_filling = False
        self._model = ResultsModel(self)
        self._model.blank = self._swatch(None)
        self.setModel(self._model)
        plain_table(self, "Settings and results")
        self.setAccessibleDescription("Left and Right sort by another column, and Space reverses")
        self.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setIconSize(SWATCH)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.sectionClicked.connect(self.sort_by)
        self.activated.connect(lambda index: self.opened.emit(self.table.rows[index.row()].runs))
        self.selectionModel().selectionChanged.connect(self._chosen)

    @property
    def table(self) -> ResultsTable:
        """In the order shown."""
        return self._model.table

    def selected_rows(self) -> list[ResultRow]:
        ranges = self.selectionModel().selection().toList()
        places = {place for each in ranges for place in range(each.top(), each.bottom() + 1)}
        return [self.table.rows[place] for place in sorted(places)]

    def show_table(self, table: ResultsTable) -> None:
        if table != self._unsorted:
            self._unsorted = table
            self._fill()

    def show_styles(self, styles: Mapping[Runs, int]) -> None:
        self._model.swatches = {runs: self._swatch(style) for runs, style in styles.items()}
        self.viewport().update()

    def select_runs(self, runs: Collection[str]) -> None:
        self._select({row.runs for row in self.table.rows if row.runs[0] in runs})
        self.scrollTo(self.selectedIndexes()[0])

    def sort_by(self, column: int) -> None:
        """The best come first, and a second time last."""
        title = self.table.columns[column].title
        order = self._model.order
        descending = not order[1] if order and order[0] == title else self.table.best_first(column)
        self._model.order = title, descending
        self._fill()
        self.rearranged.emit()

    def copy(self) -> int:
        """The selected rows, or else all, for a spreadsheet. Gives how many."""
        rows = tuple(self.selected_rows()) or self.table.rows
        QGuiApplication.clipboard().setText(delimited(ResultsTable(self.table.columns, rows), "\t"))
        return len(rows)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        by = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(Qt.Key(event.key()))
        titles = self.table.titles
        order = self._model.order
        column = titles.index(order[0]) if order and order[0] in titles else None
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.matches(QKeySequence.StandardKey.Cancel):
            self.clearSelection()
        elif titles and (by or event.key() == Qt.Key.Key_Space):
            column = 0 if column is None else (column + (by or 0)) % len(titles)
            self.sort_by(column)
            self.scrollTo(self._model.index(max(self.rowAt(0), 0), column))
        else:
            super().keyPressEvent(event)

    def _fill(self) -> None:
        model = self._model
        table = self._unsorted
        if model.order and model.order[0] in table.titles:
            table = table.sorted_by(table.titles.index(model.order[0]), descending=model.order[1])
        chosen = {row.runs for row in self.selected_rows()}
        current = self.currentIndex()
        at = model.table.rows[current.row()].runs if current.isValid() else None
        is_new = table.titles != model.table.titles
        scrolled = [
            (bar, bar.value()) for bar in (self.verticalScrollBar(), self.horizontalScrollBar())
        ]
        self._is_filling = True
        model.beginResetModel()
        model.table = table
        model.endResetModel()
        for place, row in enumerate(table.rows):
            if row.runs == at:
                keep = QItemSelectionModel.SelectionFlag.NoUpdate
                self.selectionModel().setCurrentIndex(model.index(place, 0), keep)
        self._select(chosen)
        self._is_filling = False
        self._fit_columns(anew=is_new)
        for bar, value in scrolled:
            bar.setValue(value)

    def _select(self, chosen: Collection[Runs]) -> None:
        model = self._model
        selection = QItemSelection()
        for place, row in enumerate(self.table.rows):
            if row.runs in chosen:
                selection.select(model.index(place, 0), model.index(place, len(row.cells) - 1))
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)

    def _fit_columns(self, *, anew: bool) -> None:
        """Otherwise they only grow, so that they hold still while the runs go on."""
        metrics = self.fontMetrics()
        for number, column in enumerate(self.table.columns):
            texts = {column.text(row.cells[number])[:60] for row in self.table.rows}
            longest = sorted([f"{column.title} ▾", *texts], key=len)[-3:]
            width = min(max(map(metrics.horizontalAdvance, longest)) + 32, _WIDEST)
            width += 0 if number else SWATCH.width() + 6
            self.setColumnWidth(number, width if anew else max(width, self.columnWidth(number)))

    def _chosen(self) -> None:
        if not self._is_filling:
            self.rearranged.emit()

    def _swatch(self, style: int | None) -> QIcon:
        pixmap = swatch(style, self.devicePixelRatio())
        icon = QIcon(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)  # or Qt would tint it
        return icon

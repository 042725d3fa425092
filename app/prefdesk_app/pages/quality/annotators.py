"""Each judge's figures in a table, and the chosen one's with their intervals."""

from collections.abc import Sequence

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from prefdesk.domain.content import printable
from prefdesk.quality import words
from prefdesk.quality.annotators import Annotator
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import Label, card, column, fill, plain_table
from prefdesk_app.widgets.charts.bars import Bar, BarChart
from prefdesk_app.widgets.sections import Sections, section, side_by_side

_MAX_LISTED = 500
_LONGEST_NAME = 28


class AnnotatorsTab(QWidget):
    """A table of the judges, above the chosen one's figures and flags."""

    def __init__(self) -> None:
        super().__init__()
        self._judges: Sequence[Annotator] = ()
        self.table = plain_table(QTableWidget(), "Annotators")
        self.detail = Sections("The chosen annotator")
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.itemSelectionChanged.connect(self._show_chosen)
        self._note = Label(look="hint", wrap=True)
        self.detail.setFixedHeight(self.fontMetrics().height() * 9 + 100)
        listed = card(column(self.table, self._note, gap=4, grow=self.table), 10, 8)
        fill(self, column(listed, self.detail, gap=10, grow=listed))

    def show_judges(self, judges: Sequence[Annotator]) -> None:
        chosen = self._chosen
        scrolled = self.table.verticalScrollBar().value()
        self._judges = judges[:_MAX_LISTED]
        self.table.clearSelection()
        titles, rows = words.annotator_table(self._judges)
        self.table.setColumnCount(len(titles))
        self.table.setHorizontalHeaderLabels(titles)
        self.table.setRowCount(len(rows))
        for index, cells in enumerate(rows):
            for number, text in enumerate(cells):
                cell = QTableWidgetItem(printable(text))
                if text.endswith("!") and number:
                    cell.setForeground(QColor(colours().bad))
                self.table.setItem(index, number, cell)
        for number in range(len(titles) - 1):  # the last takes what is left
            self.table.resizeColumnToContents(number)
        widest = self.fontMetrics().averageCharWidth() * _LONGEST_NAME
        self.table.setColumnWidth(0, min(self.table.columnWidth(0), widest))
        names = [judge.name for judge in self._judges]
        self.table.selectRow(names.index(chosen.name) if chosen and chosen.name in names else 0)
        self.table.verticalScrollBar().setValue(scrolled)
        self._note.setText(words.annotators_note(len(names), len(judges)))
        self._show_chosen()

    @property
    def _chosen(self) -> Annotator | None:
        rows = self.table.selectionModel().selectedRows()
        return self._judges[rows[0].row()] if rows else None

    def _show_chosen(self) -> None:
        judge = self._chosen
        if not judge:
            self.detail.show_sections()
            return
        flags = {flag.kind: flag for flag in judge.flags}
        bars = [
            Bar(
                about,
                share.value,
                share.interval,
                flags[kind].expected if kind in flags else None,
                f"of {share.of:,}",
                "bad" if kind in flags else "accent",
            )
            for field, kind, _, about in words.SHARES
            if (share := getattr(judge, field))
        ]
        about = "Whiskers are 95% intervals." + (" A tick is what was expected." if flags else "")
        if judge.details is not None:
            about = (
                f"Grades and marks follow the others’ with a kappa of {judge.details:z.2f}. "
                + (about if bars else "")
            )
        if bars or judge.details is not None:
            figures = section(judge.name, about, *([BarChart("Figures", bars)] if bars else []))
        else:
            figures = section(judge.name, "Nothing to measure yet.")
        lines = [Label(words.flag_words(flag), wrap=True) for flag in judge.flags]
        title = "Worth a look" if flags else "Nothing stands out"
        self.detail.show_sections(
            side_by_side([figures], [section(title, words.weight_words(judge), *lines)])
        )

"""The dialog that shows two sides' code in aligned columns."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from prefdesk.domain.steps import Step
from prefdesk.system.wording import count
from prefdesk_app.background import LatestTask
from prefdesk_app.viewers.comparison.rows import Row, change_starts, compare
from prefdesk_app.viewers.comparison.table import ComparisonTable
from prefdesk_app.widgets.basics import Label, button, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox

_LEGEND = "≠ the line differs    ◂ only on the left    ▸ only on the right"


class ComparisonDialog(Dialog):
    """Compares two of the sides, given by letter. N and P go to the next and previous change."""

    def __init__(self, parent: QWidget, sides: dict[str, Sequence[Step]], first: int) -> None:
        super().__init__(parent, "Compare code")
        self._sides = list(sides.items())
        self._starts: list[int] = []
        self.table = ComparisonTable()
        self.status = Label(look="muted")
        self.choices = ComboBox("Left side"), ComboBox("Right side")
        shown = sorted((first, (first + 1) % len(sides)))
        for choice, index in zip(self.choices, shown, strict=True):
            choice.set_options({letter: f"Side {letter}" for letter in sides})
            choice.setCurrentIndex(index)
            choice.currentIndexChanged.connect(self._compare)
        moves = []
        for text, key, by in (("Previous change", "P", -1), ("Next change", "N", 1)):
            moves.append(button(f"{text} ({key})", partial(self._move, by)))
            QShortcut(QKeySequence(key), self).activated.connect(moves[-1].click)
        head = row(*self.choices, self.status, *moves, grow=self.status)
        legend = Label(_LEGEND, "muted")
        self.lay_out(head, self.table, verb="Close", cancel="", grow=self.table, note=legend)
        for choice in self.choices:
            choice.setVisible(len(sides) > 2)
        self.resize(parent.window().size() * 0.94)
        self.table.setFocus()
        self._task = LatestTask(self)
        self._task.finished.connect(self._show)
        self.finished.connect(self._task.drop)
        self._compare()

    def _compare(self) -> None:
        left, right = (self._sides[choice.currentIndex()][1] for choice in self.choices)
        self.status.setText("Comparing…")
        self._task.submit(partial(compare, left, right, self._task.report))

    def _show(self, rows: list[Row]) -> None:
        self.table.show_rows(rows, [choice.currentText() for choice in self.choices])
        self._starts = change_starts(rows)
        if self._starts:
            self._go_to(0)
        else:
            self.status.setText("The code is the same." if rows else "Neither side has any text.")

    def _move(self, by: int) -> None:
        """From the current row, and round from the last change to the first."""
        if self._starts:
            at = self.table.currentIndex().row()
            number = bisect_right(self._starts, at) if by > 0 else bisect_left(self._starts, at) - 1
            self._go_to(number % len(self._starts))

    def _go_to(self, number: int) -> None:
        self.table.go_to(self._starts[number])
        self.status.setText(f"{number + 1:,} of {count(len(self._starts), 'change')}")

"""Where a lead picks the right answer to an item."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.labeling.answers import ANSWERS, answer_of, mode_of, verdict
from prefdesk.labeling.lettering import order_seen
from prefdesk.labeling.sheet import Sheet
from prefdesk.model.judgement import Item, Judgement
from prefdesk_app.actions import Handlers
from prefdesk_app.pages.label.ranking import RankBoard
from prefdesk_app.widgets.basics import button, column, fill, row
from prefdesk_app.widgets.fields import line_field


class RulingBar(QWidget):
    ruled = Signal(bool)  # whether it should become gold
    pointed = Signal(int)  # the side of a ranking that the next place goes to
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._item: Item = ()
        self._answer, self._side = "", 0
        self._ranks: dict[str, int] = {}
        self.answers = {
            name: button(answer.words, partial(self._pick, name))
            for name, answer in ANSWERS.items()
            if answer.choice or answer.thumb
        }
        for each in self.answers.values():
            each.setCheckable(True)
        self.board, self.note = RankBoard(), line_field("Why", hint="Why (optional)")
        self.board.picked.connect(self.pointed)
        self.board.placed.connect(self._place)
        self.rule = button("Rule", lambda: self.ruled.emit(False), "primary")
        self.gold = button("Rule and make it gold", lambda: self.ruled.emit(True))
        self.gold.setAccessibleDescription("Members get it unawares, and are scored on it.")
        finish = row(self.note, self.gold, self.rule, gap=8, grow=self.note)
        fill(self, column(row(*self.answers.values(), gap=6), self.board, finish, gap=8))

    def open(self, item: Item, ruling: Judgement | None) -> None:
        self._item, self._side = item, 0
        self._answer = answer_of(ruling, item) if ruling else ""
        self._ranks = dict(Sheet.of([ruling] if ruling else []).ranks)
        # A note that was written with other letters would be wrong on the new ruling.
        self.note.setText(ruling.note if ruling and order_seen(ruling) in (item, ()) else None)
        self._show()

    def point_at(self, side: int) -> None:
        self._side = side
        self._show()

    def verdict(self) -> Judgement | None:
        """None until an answer is picked."""
        if mode_of(self._item) == "ranking":
            is_whole = len(self._ranks) == len(self._item)
            return verdict("save", self._item, Sheet(ranks=self._ranks)) if is_whole else None
        return verdict(self._answer, self._item, Sheet()) if self._answer else None

    def handlers(self) -> Handlers:
        """The Label page's keys pick an answer here too."""
        mode = mode_of(self._item)
        found: Handlers = {
            name: partial(self._pick, name) for name in self.answers if mode in ANSWERS[name].modes
        }
        if mode == "ranking":
            found |= {f"rank_{n}": partial(self._rank, n) for n in range(1, len(self._item) + 1)}
        return found | ({"save": self.rule.click} if self.rule.isEnabled() else {})

    def _pick(self, name: str) -> None:
        self._answer = name
        self._show()

    def _rank(self, place: int) -> None:
        self._place(self._side, place)

    def _place(self, side: int, place: int | None) -> None:
        self._ranks.pop(self._item[side], None)
        self._ranks |= {self._item[side]: place} if place else {}
        self.pointed.emit((side + 1) % len(self._item) if place else side)

    def _show(self) -> None:
        mode = mode_of(self._item)
        for name, each in self.answers.items():
            each.setVisible(mode in ANSWERS[name].modes)
            each.setChecked(name == self._answer)
        self.board.setVisible(mode == "ranking")
        places = {self._item.index(side): place for side, place in self._ranks.items()}
        self.board.show_ranks(len(self._item), places, self._side)
        for each in (self.rule, self.gold):
            each.setEnabled(self.verdict() is not None)
        self.changed.emit()

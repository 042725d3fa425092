"""Where a lead picks the right answer to an item."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.judgement import Item, Judgement
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import (
    ANSWERS,
    Mode,
    answer_of,
    answer_words,
    mode_of,
    offered,
    verdict,
)
from prefdesk.labeling.lettering import order_seen
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.label.ranking import RankBoard
from prefdesk_app.widgets.basics import button, column, fill, row, single_click
from prefdesk_app.widgets.fields import NoteField


class RulingButtons(QWidget):
    """The reason for a ruling, and the two buttons that store it."""

    ruled = Signal(bool)  # whether it should become gold

    def __init__(self) -> None:
        super().__init__()
        self.note = NoteField("Why", 2, "Why? Annotators who differ may read it. Esc finishes.")
        self.note.left.connect(self.note.clearFocus)
        self.rule = button("Rule", lambda: self.ruled.emit(False), "primary")
        self.gold = button("Rule and make it gold", lambda: self.ruled.emit(True))
        single_click(self.rule)  # the next item may come with an answer picked
        single_click(self.gold)
        self.gold.setAccessibleDescription("Members get it unawares, and are scored on it.")
        fill(self, row(self.note, self.gold, self.rule, gap=8, grow=self.note))


class RulingBar(QWidget):
    """The answer buttons or rank board for a ruling, with its note."""

    ruled = Signal(bool)  # whether it should become gold
    pointed = Signal(int)  # the side of a ranking that the next place goes to
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._item: Item = ()
        self._project_settings = ProjectSettings()
        self._answer = ""
        self._side = 0
        self._ranks: dict[str, int] = {}
        # What was picked for the items that were left, each beside the ruling that it had then.
        self._picked: dict[Item, tuple[Judgement | None, str, dict[str, int]]] = {}
        self._ruling: Judgement | None = None
        self._is_stored = False
        self.answers = {
            name: button(answer.words, partial(self._pick, name))
            for name, answer in ANSWERS.items()
            if answer.choice or answer.thumb
        }
        for each in self.answers.values():
            each.setCheckable(True)
        self.board = RankBoard()
        self.board.picked.connect(self.pointed)
        self.board.placed.connect(self._place)
        finish = RulingButtons()
        finish.ruled.connect(self.ruled)
        self.note, self.rule, self.gold = finish.note, finish.rule, finish.gold
        fill(self, column(row(*self.answers.values(), gap=6), self.board, finish, gap=8))

    @property
    def mode(self) -> Mode:
        return mode_of(self._item, self._project_settings)

    def open(self, item: Item, ruling: Judgement | None, project_settings: ProjectSettings) -> None:
        """What was picked for the item before comes back, unless its ruling has changed."""
        if not self._is_stored:
            self._picked[self._item] = self._ruling, self._answer, self._ranks
        self._is_stored = False
        if (
            project_settings.compare != self._project_settings.compare
        ):  # items now take another kind of answer
            self._picked.clear()
        self._project_settings = project_settings
        self._ruling = ruling
        self._item = item
        self._side = 0
        self._answer = answer_of(ruling, item) if ruling else ""
        self._ranks = dict(Annotation.of([ruling] if ruling else []).ranks)
        earlier = self._picked.pop(item, None)
        if earlier and earlier[0] == ruling:
            _, self._answer, self._ranks = earlier
        # A note that was written with other letters would be wrong on the new ruling.
        note = ruling.note if ruling and order_seen(ruling) in (item, ()) else None
        self.note.show_text(note or "")
        self._show()

    def forget_pick(self) -> None:
        """It has been stored, so it is not brought back."""
        self._is_stored = True

    def set_current(self, side: int) -> None:
        self._side = side
        self._show()

    def verdict(self) -> Judgement | None:
        """None until an answer is picked."""
        if self.mode == "ranking":
            is_whole = len(self._ranks) == len(self._item)
            annotation = Annotation(ranks=self._ranks)
            return (
                verdict("save", self._item, annotation, self._project_settings)
                if is_whole
                else None
            )
        if self._answer not in self._offered():
            return None
        settings = self._project_settings if self.mode == "pair" else None
        return verdict(self._answer, self._item, Annotation(), settings)

    def handlers(self) -> Handlers:
        """The Label page's keys pick an answer here too."""
        mode = self.mode
        found: Handlers = {name: partial(self._pick, name) for name in self._offered()}
        found["note"] = self.note.setFocus
        if mode == "ranking":
            found |= {f"rank_{n}": partial(self._rank, n) for n in range(1, len(self._item) + 1)}
        return found | ({"save": self.rule.click} if self.rule.isEnabled() else {})

    def _offered(self) -> list[str]:
        """A pair takes the form's answers. Thumbs can be disputed whatever the form now asks."""
        names = [name for name in self.answers if self.mode in ANSWERS[name].modes]
        on_form = offered("pair", self._project_settings)
        return [name for name in names if self.mode != "pair" or name in on_form]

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
        mode = self.mode
        names = self._offered()
        for name, each in self.answers.items():
            each.setVisible(name in names)
            if ANSWERS[name].choice:
                each.setText(answer_words(name, self._project_settings).replace("&", "&&"))
            each.setChecked(name == self._answer)
        self.board.setVisible(mode == "ranking")
        places = {self._item.index(side): place for side, place in self._ranks.items()}
        self.board.show_ranks(len(self._item), places, self._side)
        for each in (self.rule, self.gold):
            each.setEnabled(self.verdict() is not None)
        self.changed.emit()

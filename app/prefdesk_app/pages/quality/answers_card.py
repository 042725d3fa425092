"""Everyone's answers to a disputed item, beside it."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from prefdesk.domain.judgement import Item, Judgement
from prefdesk.domain.roles import is_ruling
from prefdesk.domain.votes import PEOPLE
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.descriptions import judgement_words
from prefdesk.labeling.lettering import keyed_note
from prefdesk.labeling.ruling.draft import DetailRuling
from prefdesk.labeling.ruling.words import marks_and_notes, summary
from prefdesk.quality.detail_answers import JudgeKey
from prefdesk.quality.words import answer_facts
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import can_be_returned
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle
from prefdesk_app.widgets.entry_list import NOTE_CHARACTERS, Entry, EntryList


class AnswersCard(QFrame):
    """The list of answers, with the buttons that act on it."""

    taken = Signal(object)  # the `JudgeKey` whose grades and marks the ruling should start from
    taken_back = Signal()
    returned = Signal(object)  # a judgement of the answer that should go back to its annotator

    def __init__(self) -> None:
        super().__init__()
        self._given: Sequence[Judgement] = ()  # one of each row's judgements
        self._judges: dict[int, JudgeKey] = {}  # by row, for grades and marks
        self.entries = EntryList("Answers", elide_end=True)
        self._note = Label("", "hint", wrap=True)
        self._note.setMinimumWidth(1)
        self.entries.currentRowChanged.connect(self._show_chosen)
        self.use = button("Use this answer", self._take)
        self.use.setAccessibleDescription("Copies its grades and marks into your ruling.")
        self.take_back = button("Take the ruling back", self.taken_back.emit)
        self.return_answer = button(
            "Return to its annotator…", lambda: self.returned.emit(self.chosen)
        )
        buttons = self.use, self.return_answer, self.take_back
        parts = Label("Answers", "heading"), self.entries, self._note, *buttons
        fill(restyle(self, "look", "card"), column(*parts, gap=8, grow=self.entries), 12, 10)

    @property
    def chosen(self) -> Judgement | None:
        """The selected verdict, or one of the selected judge's grades and marks."""
        index = self.entries.currentRow()
        return self._given[index] if index >= 0 else None

    def show_verdicts(
        self, given: Sequence[Judgement], item: Item, ruling: Judgement | None
    ) -> None:
        self._given = given
        self._judges = {}
        self._show([_entry(judgement, item, ruling) for judgement in given], ruling is not None)

    def show_details(self, store: Store, ruling: DetailRuling) -> None:
        """The ruling first, and models last."""
        by_judge = ruling.answers.by_judge()
        judges = sorted(by_judge, key=lambda judge: (judge.origin not in PEOPLE, judge))
        holding = [ruling.answers.holding] if ruling.answers.rulings else []
        rows = [*holding, *(by_judge[judge] for judge in judges)]
        self._given = [own[0] for own in rows]
        self._judges = dict(enumerate(judges, len(holding)))
        entries = [
            Entry(
                own[0].id or "",
                summary(store, ruling.in_grid_order(own), ruling.sides),
                answer_facts(own[0]),
                note=marks_and_notes(own, ruling.sides),
            )
            for own in rows
        ]
        self._show(entries, bool(holding))

    def _show(self, entries: Sequence[Entry], is_ruled: bool) -> None:
        self.entries.show_entries(entries)
        self.take_back.setVisible(is_ruled)
        self.use.setVisible(bool(self._judges))
        self._show_chosen()

    def _show_chosen(self) -> None:
        index = self.entries.currentRow()
        note = self.entries.entries[index].note if index >= 0 else ""
        self._note.setText(note[:600])
        self._note.setVisible(len(note) > NOTE_CHARACTERS)  # a shorter one is whole in its row
        self.return_answer.setEnabled(self.chosen is not None and can_be_returned(self.chosen))
        self.use.setEnabled(index in self._judges)

    def _take(self) -> None:
        self.taken.emit(self._judges[self.entries.currentRow()])


def _entry(judgement: Judgement, item: Item, ruling: Judgement | None) -> Entry:
    is_overruled = is_ruling(judgement) and judgement != ruling
    here = dict(zip(item, LETTERS, strict=False))
    answer = judgement_words(judgement, None, here.__getitem__)
    note = keyed_note(judgement, here.get)
    return Entry(
        judgement.id or "", answer, answer_facts(judgement), dimmed=is_overruled, note=note
    )

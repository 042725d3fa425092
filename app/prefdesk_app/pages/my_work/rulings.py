"""The rulings that went against an annotator, as far as they may be shown."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QCheckBox

from prefdesk.errors import describe
from prefdesk.labeling.descriptions import local_time
from prefdesk.labeling.feedback.own_rulings import OwnRuling, rulings_against
from prefdesk.labeling.feedback.words import ruling_passages
from prefdesk.store.queries.shown_rulings import note_shown_rulings
from prefdesk.store.store import Store
from prefdesk.study.feedback.news import read_ids
from prefdesk_app.background import LatestTask, with_own_store
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.feedback.item_source import ItemEntrySource
from prefdesk_app.pages.sources import SourceEntry

_ABOUT = {"verdict": "your answer", "grade": "your grade", "marks": "your marks"}


class OwnRulings(ItemEntrySource):
    """Each ruling beside the annotator's own answer. They are looked for in the background."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self._rulings: dict[str, OwnRuling] = {}
        self._chosen: OwnRuling | None = None
        self._read: set[str] = set()
        self._asked = "", -1  # for whom, and at which clock
        self.search = LatestTask(self)
        self.search.finished.connect(self._take)
        self.search.failed.connect(lambda error: self.status_message.emit(describe(error)))
        self.own_marks = QCheckBox("Show my marks, not the ruling’s")
        self.own_marks.clicked.connect(lambda: self._show_marks())
        self.controls.addWidget(self.own_marks)

    def begin_visit(self) -> None:
        self._read = read_ids(self.store, self.person())
        if self._asked != (self.person(), self.store.clock()):
            self._rulings = {}  # one of them may no longer be this person's to see

    def entries(self) -> list[SourceEntry]:
        page = self.parentWidget()
        wanted = self.person(), self.store.clock()
        if wanted != self._asked and page and page.isVisible():
            self._asked = wanted
            find = partial(rulings_against, annotator=wanted[0], progress=self.search.report)
            self.search.submit(with_own_store(self.store.folder, find))
        return [
            SourceEntry(
                key,
                each.title,
                f"Ruling · {local_time(each.at)[:10]}",
                each.at,
                key not in self._read,
            )
            for key, each in self._rulings.items()
        ]

    def show_entry(self, key: str) -> None:
        ruling = self._chosen = self._rulings[key]
        self.heading.setText(f"A ruling differs from {_ABOUT[ruling.difference.about]}")
        is_there = self.show_item(ruling.task, ruling.shown) is not None
        self.passages.show_passages(ruling_passages(self.store, ruling) if is_there else [])
        self.own_marks.setVisible(is_there and ruling.difference.about == "marks")
        if is_there:
            self._show_marks()
        self.note_read([key])

    def shutdown(self) -> None:
        self.search.drop()

    def _show_marks(self) -> None:
        if self._chosen:
            difference = self._chosen.difference
            self.show_marks(difference.answer if self.own_marks.isChecked() else difference.ruling)

    def _take(self, found: list[OwnRuling]) -> None:
        self._rulings = {each.key: each for each in found}
        tasks = {each.key: each.task for each in found}
        sides = {each.key: each.shown for each in found}
        note_shown_rulings(self.store, self._asked[0], tasks, sides)
        self.entries_changed.emit()

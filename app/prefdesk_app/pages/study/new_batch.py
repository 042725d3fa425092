"""The dialog that makes a batch, and says beforehand what it would take."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.study.batch import MAX_NAME, StudyBatch
from prefdesk.errors import BadInput
from prefdesk.labeling.batches.changes import MAX_TASKS, BatchDraft, draft_batch, save_batch
from prefdesk.labeling.batches.words import sentence
from prefdesk.store.queries.browse import Filters, choices
from prefdesk.store.queries.matching import TaskFilter
from prefdesk.store.store import Store
from prefdesk.system.wording import count
from prefdesk_app.background import LatestTask, with_own_store
from prefdesk_app.pages.browse.filters import FilterBar
from prefdesk_app.pages.study.batch_terms import BatchTermsForm, number_field, typed_number
from prefdesk_app.widgets.basics import Label, column, fill, restyle, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, line_field, titled

_TYPING_PAUSE_MS = 150
_SPLITS = {"": "Any split", "train": "train", "audit": "audit", "test": "test"}
_UNNAMED = "(no name yet)"


class NewBatchDialog(Dialog):
    """Asks for a batch's name, tasks and terms. It stays open until the batch is stored."""

    made = Signal(str)  # the name

    def __init__(self, parent: QWidget, store: Store, lead: str, filters: Filters) -> None:
        super().__init__(parent, "New batch")
        self._store = store
        self._lead = lead
        roster = store.roster()
        overlap = store.project_settings().overlap if roster else 1
        self.name = line_field("Name", hint="Such as pilot or main")
        self.name.setMaxLength(MAX_NAME)
        self.bar = FilterBar(across=4)
        self.bar.show_filters(filters)
        self.split = ComboBox("Split", _SPLITS)
        self.split.setFixedWidth(157)
        self.most = number_field("The size", hint="All")
        self.form = BatchTermsForm(roster, StudyBatch("", overlap=overlap))
        self.outcome = Label(wrap=True)
        self.outcome.setMinimumHeight(self.fontMetrics().lineSpacing() * 2)
        drawn = Label("At most"), self.most, Label("tasks, drawn at random")
        tasks = titled("Tasks", column(self.bar, row(self.split, *drawn, None), gap=8))
        fields = column(titled("Name", self.name), tasks, self.form, gap=14)
        self._fields = fill(QWidget(), fields)
        self.lay_out(self._fields, self.outcome, verb="Make the batch")
        self.setMinimumWidth(700)
        self.counter = LatestTask(self)
        self.writer = LatestTask(self)
        self._lister = LatestTask(self)
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._connect()
        self._lister.submit(with_own_store(store.folder, choices))
        self._count()

    def accept(self) -> None:
        if self.writer.busy or not self.name.text().strip():
            return
        self._pause.stop()
        self.counter.drop()
        if draft := self._drafting(self.name.text(), self.writer):
            report = self.writer.report

            def make(store: Store) -> StudyBatch:
                return save_batch(store, draft(store), report)

            self._fields.setEnabled(False)
            self._say("Making the batch…")
            self.writer.submit(with_own_store(self._store.folder, make))

    def _connect(self) -> None:
        edits = self.name.textChanged, self.most.textChanged, self.split.activated
        for signal in (*edits, self.bar.changed, self.form.changed):
            signal.connect(lambda: self._pause.start())
        self.name.textChanged.connect(self._follow_name)
        self._pause.timeout.connect(self._count)
        self._lister.finished.connect(self.bar.set_choices)
        self.counter.finished.connect(self._show_draft)
        self.counter.progressed.connect(lambda done: self._say(f"Counting… {done:.0%}"))
        self.writer.progressed.connect(lambda done: self._say(f"Making the batch… {done:.0%}"))
        self.writer.finished.connect(self._saved)
        for work in (self.counter, self.writer, self._lister):
            work.failed.connect(self._failed)
            self.finished.connect(work.drop)
        self._follow_name()

    def _follow_name(self) -> None:
        self.confirm.setEnabled(bool(self.name.text().strip()))

    def _drafting(self, name: str, work: LatestTask) -> Callable[[Store], BatchDraft] | None:
        """None if a field is filled in wrongly, which it then says."""
        try:
            size = typed_number(self.most, 1, MAX_TASKS) if self.most.text().strip() else None
            terms = self.form.terms()
        except BadInput as error:
            self._failed(error)
            return None
        split: Any = self.split.value
        wanted = TaskFilter(replace(self.bar.filters(), split=split))
        given: dict[str, Any] = {"name": name, "by": self._lead, "wanted": wanted, "size": size}
        return partial(draft_batch, progress=work.report, **given, **terms)

    def _count(self) -> None:
        self.counter.drop()
        if draft := self._drafting(self.name.text().strip() or _UNNAMED, self.counter):
            self.counter.submit(with_own_store(self._store.folder, draft))

    def _show_draft(self, draft: BatchDraft) -> None:
        taken = f"{len(draft.tasks):,} of {count(draft.matching, 'matching task')}"
        text = f"It takes {taken}, and asks for {count(draft.answers, 'answer')}."
        if len(draft.tasks) < draft.matching and not self.most.text().strip():
            text += " The others are in other batches, or have nothing left to answer."
        if not self._store.batches():
            text += " Tasks in no batch are then held back, until you release them."
        self._say(text)

    def _saved(self, batch: StudyBatch) -> None:
        self.made.emit(batch.name)
        super().accept()

    def _failed(self, error: Exception) -> None:
        self._fields.setEnabled(True)
        self._say(sentence(error), "error")

    def _say(self, text: str, look: str = "muted") -> None:
        restyle(self.outcome, "look", look).setText(text)

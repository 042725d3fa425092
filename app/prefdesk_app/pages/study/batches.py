"""The Batches tab: progress, agreement and time left, and who has not synced lately."""

import time
from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.study.batch import BatchState
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.batches import words
from prefdesk.labeling.batches.changes import change_batch, release_rest
from prefdesk.labeling.batches.overview import BatchFigures, StudyOverview, study_overview
from prefdesk.store.queries.browse import Filters
from prefdesk.sync.presence import last_synced
from prefdesk_app.background import LatestTask, with_own_store
from prefdesk_app.pages.study.batch_dialogs import ChangeBatchDialog, HandOnDialog
from prefdesk_app.pages.study.batch_table import ProgressRow, ProgressTable
from prefdesk_app.pages.study.new_batch import NewBatchDialog
from prefdesk_app.pages.study.tab import StudyContext, StudyTab
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    EmptyState,
    Label,
    button,
    card,
    column,
    fill,
    row,
    single_click,
)
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.notice import Notice

_REST = 5  # times as long as the figures took, before new labels have them worked out again
_SLOW_SECONDS = 1
_RENEWAL_SECONDS = 600  # since "lately" moves on even when nothing arrives
_EMPTY = (
    "A batch is a set of tasks with its own people, overlap and priority. Start with a small "
    "pilot, and keep its labels out of training. Until then, every task is given out."
)
_CLOSING = (
    "Its unanswered items are no longer given out, and a later batch can take them. "
    "Its labels stay."
)
_RELEASING = (
    "They go to the whole roster, after the open batches, and so do tasks that are imported later. "
    "Their labels train."
)


class BatchesTab(StudyTab):
    """A table of the batches above the chosen one's people, worked out off the UI thread."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__()
        self._store = context.store
        self._annotator = context.annotator
        self.overview: StudyOverview | None = None
        self._seen: object = None  # what the figures on show were worked out from
        self._began = self._ended = 0.0
        self._wanted = ""  # the batch to choose once it is listed
        self.work = LatestTask(self)
        self.notice = Notice()
        self.warning = Notice()
        self.table = ProgressTable("Batches", words.BATCH_TITLES)
        self.people = ProgressTable("The chosen batch's people", words.PERSON_TITLES)
        self.rest = ElidedLabel(look="muted")
        self.release = single_click(button("", self._ask_release))
        self.hand_on = button("Hand on work…", self._ask_hand_on)
        self.new = button("New batch…", self._ask_new, "primary")
        self.pause = single_click(button("Pause", self._pause_or_resume))
        self.end = button("Close…", self._ask_close)
        self.change = button("Change…", self._ask_change)
        self._title = ElidedLabel(look="heading")
        self._agreement = Label(look="muted", wrap=True)
        self.empty = EmptyState(button("New batch…", self._ask_new, "primary"))
        self.empty.say("No batches yet", _EMPTY)
        footer = row(self.rest, self.release, self.hand_on, self.new, gap=8, grow=self.rest)
        header = row(self._title, self.pause, self.change, self.end, gap=8, grow=self._title)
        listed = card(column(self.table, footer, gap=6, grow=self.table), 12, 10)
        detail = card(column(header, self._agreement, self.people, gap=4, grow=self.people), 12, 10)
        both = column(self.warning, listed, detail, gap=10, grow=listed)
        both.setStretchFactor(detail, 1)
        self._figures = fill(QWidget(), both)
        self._stack = QStackedWidget()
        for widget in (QWidget(), self.empty, self._figures):
            self._stack.addWidget(widget)
        fill(self, column(self.notice, self._stack, gap=10, grow=self._stack), 0, 8)
        self.work.progressed.connect(self._progressed)
        self.work.finished.connect(self._show_overview)
        self.work.failed.connect(self._failed)
        self.notice.cancelled.connect(self._cancel)
        self.table.itemSelectionChanged.connect(self._show_chosen)
        self.table.activated.connect(lambda: self._ask_change())

    def show_batch(self, name: str) -> None:
        self._wanted = name
        self._start()

    def refresh(self) -> None:
        if not self.isVisible() or self.work.busy:
            return
        rested = time.monotonic() - self._ended
        is_due = rested > _REST * (self._ended - self._began) and self._seen != self._sources()
        if is_due or rested > _RENEWAL_SECONDS:
            self._start()

    def shutdown(self) -> None:
        self.work.drop()

    def showEvent(self, _: QShowEvent) -> None:
        if self._seen != self._sources():
            self._start()

    def hideEvent(self, event: QHideEvent) -> None:
        if self.work.busy and not event.spontaneous():  # the work must not slow the Label page
            self.work.drop()
            self._seen = None

    def _sources(self) -> object:
        return self._store.clock(), last_synced(self._store)

    def _start(self) -> None:
        self._seen = self._sources()
        self._began = time.monotonic()
        overview = partial(study_overview, annotator=self._annotator(), progress=self.work.report)
        self.work.submit(with_own_store(self._store.folder, overview))

    def _progressed(self, done: float) -> None:
        if time.monotonic() > self._began + _SLOW_SECONDS and self.work.busy:
            self.notice.show_progress("Working out the figures", done)

    def _cancel(self) -> None:
        self.work.drop()
        self._ended = time.monotonic()
        self.notice.show_warning(
            "Stopped.", "The figures are out of date.", ("Update", self._start)
        )

    def _failed(self, error: Exception) -> None:
        self._ended = time.monotonic()
        self.notice.show_failure("That did not work.", words.sentence(error))

    def _show_overview(self, overview: StudyOverview) -> None:
        self._ended = time.monotonic()
        self.overview = overview
        self.notice.hide()
        self._stack.setCurrentWidget(self._figures if overview.batches else self.empty)
        if not overview.batches:
            return
        listed = words.in_order(overview.batches)
        rows = [ProgressRow(words.batch_row(each), each.done, each.left) for each in listed]
        self.table.show_rows(rows, self._wanted or self.table.chosen or listed[0].batch.name)
        self._wanted = ""
        self.rest.setText(words.rest_words(overview))
        self.release.setText("Hold the rest" if overview.is_rest_released else "Release the rest…")
        self.hand_on.setVisible(bool(overview.members))
        if warnings := words.warnings(overview):
            self.warning.show_warning(warnings[0], " ".join(warnings[1:]))
        else:
            self.warning.hide()
        self._show_chosen()

    def _chosen(self) -> BatchFigures | None:
        batches = self.overview.batches if self.overview else []
        return next((each for each in batches if each.batch.name == self.table.chosen), None)

    def _show_chosen(self) -> None:
        figures = self._chosen()
        for each in (self.pause, self.change, self.end):
            each.setEnabled(figures is not None)
        if not (figures and self.overview):
            return
        state = figures.batch.state
        self._title.setText(figures.batch.name)
        self._agreement.setText(words.agreement_words(figures))
        self.pause.setText({"open": "Pause", "paused": "Resume", "closed": "Open again"}[state])
        self.end.setEnabled(state != "closed")
        quiet = {member.name for member in self.overview.members if member.is_quiet}
        cells = words.person_rows(figures, self.overview.members)
        rows = [
            ProgressRow(texts, person.done, person.left, person.name in quiet)
            for texts, person in zip(cells, figures.people, strict=True)
        ]
        self.people.show_rows(rows, self.people.chosen)

    def _write(self, write: Callable[[], object]) -> None:
        try:
            write()
        except (PrefdeskError, OSError) as error:
            self._failed(error)
        else:
            self._start()

    def _set_state(self, name: str, state: BatchState) -> None:
        self._write(lambda: change_batch(self._store, name, self._annotator(), state=state))

    def _set_rest(self, is_released: bool) -> None:
        self._write(lambda: release_rest(self._store, self._annotator(), is_released=is_released))

    def _pause_or_resume(self) -> None:
        if figures := self._chosen():
            batch = figures.batch
            self._set_state(batch.name, "paused" if batch.state == "open" else "open")

    def _ask_close(self) -> None:
        name = self.table.chosen
        close = partial(self._set_state, name, "closed")
        confirm(self, f"Close “{name}”?", _CLOSING, "Close the batch", close)

    def _ask_release(self) -> None:
        if self.overview and self.overview.is_rest_released:
            self._set_rest(False)
        else:
            release = partial(self._set_rest, True)
            confirm(self, "Release the tasks in no batch?", _RELEASING, "Release", release)

    def _ask_new(self) -> None:
        dialog = NewBatchDialog(self, self._store, self._annotator(), Filters())
        dialog.made.connect(self.show_batch)
        dialog.open()

    def _ask_change(self) -> None:
        batch = self._store.batches().named(self.table.chosen)
        dialog = ChangeBatchDialog(self, self._store, self._annotator(), batch)
        dialog.accepted.connect(self._start)
        dialog.open()

    def _ask_hand_on(self) -> None:
        dialog = HandOnDialog(self, self._store, self._annotator(), self.people.chosen)
        dialog.accepted.connect(self._start)
        dialog.open()

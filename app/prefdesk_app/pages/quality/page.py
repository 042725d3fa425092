"""The Quality page: how far the labels can be trusted, and the items that wait for a ruling."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabWidget, QWidget

from prefdesk.errors import Cancelled, describe
from prefdesk.labeling.progress import MemberProgress, team_progress
from prefdesk.quality import words
from prefdesk.quality.report import Report, measure
from prefdesk.quality.scope import EVERYTHING, Scope
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress
from prefdesk_app.background import BackgroundTask
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.quality.annotators import AnnotatorsTab
from prefdesk_app.pages.quality.disputes import DisputesTab
from prefdesk_app.pages.quality.leaderboard import leaderboard_sections
from prefdesk_app.pages.quality.matrix import AgreementMatrix
from prefdesk_app.pages.quality.overview import OverviewTab
from prefdesk_app.pages.quality.scope_dialog import ScopeDialog
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    EmptyState,
    Label,
    action_button,
    button,
    column,
    fill,
    row,
)
from prefdesk_app.widgets.fields import ComboBox
from prefdesk_app.widgets.notice import Notice
from prefdesk_app.widgets.sections import Sections

_QUICK = 2  # seconds. Figures that take longer are worked out again only when asked for


@dataclass(frozen=True)
class _Measured:
    report: Report
    team: list[MemberProgress]
    scope: Scope
    clock: int
    seconds: float


def _measure(folder: Path, scope: Scope, progress: Progress) -> _Measured:
    began = time.monotonic()
    with Store(folder) as store:
        clock = store.clock()
        report = measure(store, progress, scope)
        team = team_progress(store) if scope == EVERYTHING else []
    return _Measured(report, team, scope, clock, time.monotonic() - began)


class QualityPage(Page):
    """Works out the quality report off the UI thread, and shows it in tabs."""

    def __init__(self, store: Store, annotator: Callable[[], str], actions: Actions) -> None:
        super().__init__()
        self._store = store
        self.measured: _Measured | None = None
        self._follows = True  # whether new labels start the work by themselves
        self.scope = EVERYTHING
        self._scope_words = ""
        self._is_asked = False  # for figures of another scope, which start as soon as they can
        self.work = BackgroundTask(self)
        self.notice = Notice()
        self.work.progressed.connect(self._progressed)
        self.work.finished.connect(self._finished)
        self.work.failed.connect(self._failed)
        self.notice.cancelled.connect(self._cancel)
        self.origin = ComboBox("Whose labels")
        self._about = ElidedLabel(look="muted")
        self.origin.setFixedWidth(170)
        self.origin.activated.connect(self._show_origin)
        self.renew = button("Update", self._start)
        self.filter = button("Filter…", self._ask_scope)
        self.unfilter = button("Show all labels", partial(self.set_scope, EVERYTHING, ""), "link")
        self.overview = OverviewTab()
        self.annotators = AnnotatorsTab()
        self.matrix = AgreementMatrix()
        self.disputes = DisputesTab(store, annotator, actions)
        self.leaderboard = Sections("Leaderboard")
        self.disputes.status_message.connect(self.status_message)
        self.disputes.changed.connect(self._show_header)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.overview, "Overview")
        self.tabs.addTab(self.annotators, "Annotators")
        self.tabs.addTab(self.matrix, "Who agrees")
        self.tabs.addTab(self.disputes, "Disputes")
        self.tabs.addTab(self.leaderboard, "Leaderboard")
        self.tabs.currentChanged.connect(self._show_header)
        self.empty = EmptyState(
            action_button("Start labelling", actions["label_page"], "primary"),
            action_button("Import…", actions["import"]),
        )
        self.empty.say(
            "No labels yet",
            "Once there are some, this page shows how far the judges agree, whose work needs a "
            "look, and which model wins.",
        )
        self.none_pass = EmptyState()
        self.none_pass.say("No labels pass this filter", "Change it, or show all labels.")
        self._stack = QStackedWidget()
        for widget in (QWidget(), self.empty, self.none_pass, self.tabs):
            self._stack.addWidget(widget)
        title = Label("Quality", "title")
        title.setMinimumHeight(self.renew.sizeHint().height())  # whether or not the button shows
        controls = self.unfilter, self.filter, self.renew, self.origin
        top = row(title, self._about, *controls, grow=self._about)
        fill(self, column(top, self.notice, self._stack, gap=4, grow=self._stack), 16, 10)
        self._show_header()

    def handlers(self) -> Handlers:
        return self.disputes.handlers()

    def refresh(self) -> None:
        self.disputes.keep_notes()
        if not self.isVisible() or self.work.busy or not self._is_stale:
            return
        if self._follows or self._is_asked:
            self._start()
        else:
            self.renew.show()

    def set_scope(self, scope: Scope, words: str) -> None:
        """The figures of another scope go at once, so that they are not read as this one's."""
        if scope == self.scope:
            return
        self.scope = scope
        self._scope_words = words
        self._is_asked = True
        self.measured = None
        self._stack.setCurrentIndex(0)
        self._about.setText(words and f"Only {words}")
        self.work.cancel()
        self.refresh()
        self._show_header()

    def shutdown(self) -> None:
        self.disputes.keep_notes()
        self.work.abandon()

    def showEvent(self, _: QShowEvent) -> None:
        self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # the work must not slow the Label page
            self.work.cancel()

    @property
    def _is_stale(self) -> bool:
        return self.measured is None or self.measured.clock != self._store.clock()

    def _start(self) -> None:
        if not self.work.busy:
            self.renew.hide()
            self._is_asked = False
            self.work.start(partial(_measure, self._store.folder, self.scope, self.work.report))

    def _ask_scope(self) -> None:
        ScopeDialog(self, self._store, self.scope, self.set_scope).open()

    def _cancel(self) -> None:
        self._follows = False
        self.work.cancel()

    def _progressed(self, done: float) -> None:
        if not (self.measured and self._follows):
            self.notice.show_progress("Working out the figures", done)

    def _finished(self, measured: _Measured) -> None:
        if measured.scope != self.scope:
            self.refresh()
            return
        self.measured = measured
        self._follows = measured.seconds < _QUICK
        report = measured.report
        self.notice.hide()
        is_first = not self.origin.count()
        self.origin.set_options({origin: words.ORIGINS[origin] for origin in report.origins})
        # A few answers of one's own must not hide an imported study's figures.
        agreeing = {origin for origin, figures in report.origins.items() if figures.agreement}
        if is_first and not measured.team and "unknown" in agreeing and "person" not in agreeing:
            self.origin.choose("unknown")
        self.disputes.show_disputes(report.disputes, measured.clock)
        empty = self.empty if self.scope == EVERYTHING else self.none_pass
        self._stack.setCurrentWidget(self.tabs if report.origins or report.disputes else empty)
        if is_first and self.filter.hasFocus():  # it was all that could take the focus
            self.tabs.setFocus()
        for index in range(self.tabs.count()):
            is_disputes = self.tabs.widget(index) is self.disputes
            self.tabs.setTabVisible(index, is_disputes or bool(report.origins))
        self._show_origin()

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._follows = False
            self.notice.show_failure("The figures could not be worked out.", describe(error))
        elif self.measured or self._follows or self._is_asked:
            self.notice.hide()
        else:
            self.notice.show_result("Stopped.", "Press Update to work out the figures.")
        self.refresh()

    def _show_origin(self) -> None:
        assert self.measured is not None
        report = self.measured.report
        origin = self.origin.value
        if figures := report.origins.get(origin):
            team = self.measured.team if origin == "person" else []
            self.overview.show_figures(figures, report.versus_people, team)
            self.annotators.show_judges(figures.annotators)
            self.matrix.show_agreements(figures.agreement)
            self.leaderboard.show_sections(*leaderboard_sections(figures.leaderboard))
        only = self._scope_words and f"Only {self._scope_words}"
        extent = words.extent(origin, figures) if figures else ""
        self._about.setText(" · ".join(filter(None, [only, extent])))
        self._show_header()

    def _show_header(self) -> None:
        waiting = self.disputes.waiting
        title = "Disputes" + (f" ({waiting:,})" if waiting else "")
        self.tabs.setTabText(self.tabs.indexOf(self.disputes), title)
        is_by_origin = self.tabs.currentWidget() is not self.disputes
        self.origin.setVisible(self.origin.count() > 1 and is_by_origin and bool(self.measured))
        self.filter.setVisible(self._stack.currentWidget() is not self.empty)
        self.unfilter.setVisible(self.scope != EVERYTHING)
        self.renew.setVisible(not self._follows and not self.work.busy and self._is_stale)
        self.changed.emit()

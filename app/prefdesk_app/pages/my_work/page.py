"""The My work page: an annotator's progress, above the feedback that they were given."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent

from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers, shortcut_text
from prefdesk_app.pages.feedback.returns import OwnReturns
from prefdesk_app.pages.feedback.threads import OwnThreads
from prefdesk_app.pages.my_work.progress import ProgressHeader
from prefdesk_app.pages.my_work.rulings import OwnRulings
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.rubrics.writing.sources import OwnRubricsSource, RubricRequestSource
from prefdesk_app.pages.sources import EntrySource, SourceBrowser
from prefdesk_app.widgets.basics import column, fill

SOURCES: list[type[EntrySource]] = [
    OwnThreads,
    OwnReturns,
    OwnRulings,
    RubricRequestSource,
    OwnRubricsSource,
]


class MyWorkPage(Page):
    """Shows one annotator's own work, and nothing that other annotators said."""

    revised = Signal(str, object)  # a task, and the sides to show on the Label page

    def __init__(self, store: Store, annotator: Callable[[], str], actions: Actions) -> None:
        super().__init__()
        sources = [source(store, annotator, actions) for source in SOURCES]
        self.browser = SourceBrowser("Feedback", store, sources)
        self.browser.empty.say(
            "No feedback yet",
            f"To ask about an item, press {shortcut_text(actions['flag'])} on the Label page. "
            "Replies and returned work appear here, and so do some of the rulings on finished "
            "items that differ from your answers.",
        )
        self.browser.status_message.connect(self.status_message)
        self.browser.changed.connect(self.changed)
        self.browser.revised.connect(self.revised)
        self.progress = ProgressHeader(store.folder)
        self._store = store
        self._annotator = annotator
        self._counted = annotator(), -1
        fill(self, column(self.progress, self.browser, gap=10, grow=self.browser), 18, 12)

    def handlers(self) -> Handlers:
        return self.browser.handlers()

    def refresh(self) -> None:
        if self.isVisible():
            self._recount()
        self.browser.refresh()

    def shutdown(self) -> None:
        self.progress.counter.drop()
        self.browser.shutdown()

    def showEvent(self, _: QShowEvent) -> None:
        self._recount()
        self.browser.list.setFocus()

    def _recount(self) -> None:
        before = self._counted
        self._counted = self._annotator(), self._store.clock()
        if self._counted != before:
            self.progress.recount(self._annotator())
        if self._counted[0] != before[0]:
            self.browser.begin_visit()

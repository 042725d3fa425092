"""The My work page: an annotator's progress, above the feedback that they were given."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent

from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.sources import EntrySource, SourceBrowser
from prefdesk_app.widgets.basics import Label, column, fill, row

SOURCES: list[type[EntrySource]] = []


class MyWorkPage(Page):
    """Shows one annotator's own work, and nothing that other annotators said."""

    revised = Signal(str, object)  # a task, and the sides to show on the Label page

    def __init__(self, store: Store, annotator: Callable[[], str], actions: Actions) -> None:
        super().__init__()
        sources = [source(store, annotator, actions) for source in SOURCES]
        self.browser = SourceBrowser("Feedback", store, sources)
        self.browser.empty.say("No feedback yet", "Replies and returned work appear here.")
        self.browser.status_message.connect(self.status_message)
        self.browser.changed.connect(self.changed)
        self.browser.revised.connect(self.revised)
        header = row(Label("My work", "title"), None)
        fill(self, column(header, self.browser, gap=10, grow=self.browser), 18, 12)

    def handlers(self) -> Handlers:
        return self.browser.handlers()

    def refresh(self) -> None:
        self.browser.refresh()

    def shutdown(self) -> None:
        self.browser.shutdown()

    def showEvent(self, _: QShowEvent) -> None:
        self.browser.list.setFocus()

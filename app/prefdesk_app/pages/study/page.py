"""The Study page: a lead's tabs for running a study."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QTabWidget

from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.study.batches import BatchesTab
from prefdesk_app.pages.study.inbox import InboxTab
from prefdesk_app.pages.study.practice import PracticeTab
from prefdesk_app.pages.study.tab import StudyContext, StudyTab
from prefdesk_app.widgets.basics import Label, action_button, column, fill, row

TABS: dict[str, Callable[[StudyContext], StudyTab]] = {
    "Batches": BatchesTab,
    "Inbox": InboxTab,
    "Practice": PracticeTab,
}
# Beside the title: each one's text, and the name of its action.
BUTTONS = {
    "Design the form…": "settings",
    "Report…": "report",
}


class StudyPage(Page):
    """Holds the tabs, and passes the window's calls on to them."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__()
        self.tabs = QTabWidget()
        self.tab = {title: make(context) for title, make in TABS.items()}
        for title, tab in self.tab.items():
            self.tabs.addTab(tab, title)
            tab.status_message.connect(self.status_message)
            tab.changed.connect(self.changed)
            tab.counted.connect(partial(self._show_count, title))
        self.tabs.currentChanged.connect(self.changed)
        buttons = [action_button(text, context.actions[name]) for text, name in BUTTONS.items()]
        top = row(Label("Study", "title"), None, *buttons)
        fill(self, column(top, self.tabs, gap=4, grow=self.tabs), 16, 10)
        self.refresh()

    def show_tab(self, title: str) -> StudyTab:
        self.tabs.setCurrentWidget(self.tab[title])
        return self.tab[title]

    def show_batch(self, name: str) -> None:
        tab = self.show_tab("Batches")
        assert isinstance(tab, BatchesTab)
        tab.show_batch(name)

    def handlers(self) -> Handlers:
        tab = self.tabs.currentWidget()
        return tab.handlers() if isinstance(tab, StudyTab) else {}

    def refresh(self) -> None:
        for tab in self.tab.values():
            tab.refresh()

    def shutdown(self) -> None:
        for tab in self.tab.values():
            tab.shutdown()

    def _show_count(self, title: str, waiting: int) -> None:
        text = f"{title} ({waiting:,})" if waiting else title
        self.tabs.setTabText(self.tabs.indexOf(self.tab[title]), text)

"""The page that takes the Label page's place while the guidelines have something unread."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent

from prefdesk.store.store import Store
from prefdesk.study.teaching.reading import GuidelinesReading
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.teaching.guidelines import GuidelinesView
from prefdesk_app.pages.teaching.next_button import NextButton
from prefdesk_app.widgets.basics import Label, column, fill, row


class ReadingPage(Page):
    """Leads through the unread parts. No key that answers an item does anything here."""

    finished = Signal()

    def __init__(self, store: Store, actions: Actions) -> None:
        super().__init__()
        self.title = Label(look="title")
        self.view = GuidelinesView(store, actions)
        self.next = NextButton(actions)
        self._hint = Label(look="muted")
        self._actions = actions
        self.view.changed.connect(self._show_next)
        footer = row(self._hint, None, self.next)
        fill(self, column(self.title, self.view, footer, gap=8, grow=self.view), 18, 12)

    def show_reading(self, reading: GuidelinesReading) -> None:
        first = reading.is_first
        self.title.setText("Before you start" if first else "The guidelines have changed")
        key = self._actions["guidelines"].shortcut().toString()
        self._hint.setText(f"{key or 'Label > Guidelines'} shows the guidelines at any time.")
        self.view.show_reading(reading)

    def handlers(self) -> Handlers:
        forward = self.view.show_next_unread if self.view.has_unread else self.finished.emit
        return self.view.handlers() | {"forward": forward}

    def showEvent(self, _: QShowEvent) -> None:
        self.view.focus_part()

    def _show_next(self) -> None:
        self.next.set_words("Next" if self.view.has_unread else "I have read this")
        self.changed.emit()

"""Questions to the helper process, with a line that says how each is going."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.errors import Cancelled, describe
from prefdesk.runs.helper import Helper
from prefdesk_app.background import Latest
from prefdesk_app.widgets.basics import Label, button, fill, restyle, row


class Asking(QWidget):
    answered = Signal(object)

    def __init__(self, helper: Helper) -> None:
        super().__init__()
        self._helper = helper
        self.line, self.work = Label(look="muted", wrap=True), Latest(self)
        self.line.setMinimumWidth(1)
        self._cancel = button("Cancel", self._interrupt, "link")
        self._cancel.hide()
        self.work.finished.connect(self._answered)
        self.work.failed.connect(self._failed)
        fill(self, row(self.line, self._cancel, gap=8, grow=self.line))

    def ask(self, doing: str, job: Callable[[Helper], Any]) -> None:
        helper = self._helper
        self.say(f"{doing}…")
        self._cancel.show()
        self.work.ask(lambda: job(helper))

    def say(self, text: str, look: str = "muted") -> None:
        self._cancel.hide()
        restyle(self.line, "look", look).setText(text)

    def drop(self) -> None:
        self.work.drop()
        self.say("")

    def _interrupt(self) -> None:
        # A question that waits behind the one in hand is the newer, and still wanted.
        if not self.work.has_next:
            self.work.drop()
            self.say("Cancelled.")
        self._helper.interrupt()

    def _answered(self, answer: object) -> None:
        self.say("")
        self.answered.emit(answer)

    def _failed(self, error: Exception) -> None:
        self.say("Cancelled.") if isinstance(error, Cancelled) else self.say(
            describe(error), "error"
        )

"""Deciding when the guidelines or the practice round stand before the Label page."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit, QPlainTextEdit, QWidget

from prefdesk.domain.roster import name_key
from prefdesk.errors import PrefdeskError
from prefdesk.store.store import Store
from prefdesk.study.teaching.practice import PracticeRecord, is_learner
from prefdesk.study.teaching.reading import GuidelinesReading, guidelines_reading, mark_read
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.label.page import LabelPage
from prefdesk_app.pages.page import Page

if TYPE_CHECKING:
    from prefdesk_app.pages.teaching.practice_page import PracticePage
    from prefdesk_app.pages.teaching.reading_page import ReadingPage


_DIALOG = "worked examples"


class TeachingController(QObject):
    """Holds the page that takes the Label page's place, if any. Its pages are made on first use."""

    switched = Signal()  # `page` is another, or other actions make sense now
    opened = Signal()  # the user asked for `page`

    def __init__(
        self, store: Store, label: LabelPage, actions: Actions, add: Callable[[Page], object]
    ) -> None:
        super().__init__(label)
        self._store = store
        self._label = label
        self._actions = actions
        self._add = add
        self._seen: tuple[str, int] = ("", -1)
        self._reading = GuidelinesReading("", ())
        self._can_practise = False
        self._read_here: tuple[str, GuidelinesReading] | None = None
        self._put_off: set[str] = set()  # who said "Not now" to an optional round
        self.page: Page = label

    @cached_property
    def reading_page(self) -> "ReadingPage":
        from prefdesk_app.pages.teaching.reading_page import ReadingPage

        page = ReadingPage(self._store, self._actions)
        page.finished.connect(self._finish_reading)
        self._add(page)
        return page

    @cached_property
    def practice_page(self) -> "PracticePage":
        from prefdesk_app.pages.teaching.practice_page import PracticePage

        page = PracticePage(self._store, self._actions)
        page.finished.connect(self._finish_practice)
        self._add(page)
        return page

    def handlers(self, shown: Page) -> Handlers:
        """Those to add to the handlers of the page on show."""
        found: Handlers = {"practice": self._open_practice} if self._can_practise else {}
        is_in_practice = self._is_at("practice_page") and shown is self.page
        has_text = bool(self._reading.text.strip())
        if (shown is self._label and self._reading.examples) or (
            is_in_practice and (has_text or self._reading.examples)
        ):
            found["guidelines"] = self._open_guidelines
        return found

    def refresh(self) -> None:
        """It waits while someone types on the Label page, whose words would go astray."""
        seen = self._name, self._store.last_change()
        is_same_person = seen[0] == self._seen[0]
        if seen == self._seen or (is_same_person and self._is_typing()):
            return
        self._seen = seen
        before = self._reading
        self._read_project()
        if before.examples != self._reading.examples:
            self._close_guidelines()
        if is_same_person and self._is_at("practice_page"):
            self.practice_page.follow()
            self.switched.emit()
        elif not (is_same_person and self._is_at("reading_page") and before == self._reading):
            self._choose()

    @property
    def _name(self) -> str:
        return self._label.session.annotator

    def _is_at(self, page: str) -> bool:
        return vars(self).get(page) is self.page

    def _is_typing(self) -> bool:
        if self.page is not self._label or not self._label.isVisible():
            return False
        is_in_field = isinstance(QApplication.focusWidget(), QLineEdit | QPlainTextEdit)
        dialog = QApplication.activeModalWidget()
        is_asked = dialog is not None and dialog.parent() is not self._window()
        return bool(is_in_field or is_asked or self._label.panel.typing_in)

    def _window(self) -> QWidget:
        return self._label.window()

    def _read_project(self) -> None:
        self._reading = guidelines_reading(self._store, self._name)
        self._can_practise = PracticeRecord(self._store).is_open_to(self._name)

    def _choose(self) -> None:
        name = self._name
        before = self.page
        self.page = self._label
        if is_learner(self._store.roster(), name):
            if self._reading.has_news and self._read_here != (name, self._reading):
                self.page = self.reading_page
                self.reading_page.show_reading(self._reading)
            elif self._can_practise and self._is_practice_due():
                self.page = self.practice_page
                self.practice_page.begin(name)
        if self.page is not self._label:
            self._label.session.stopwatch.set_running(False)  # even if it was never on show
        elif before is not self._label:
            self._label.guard.start()
        self.switched.emit()

    def _is_practice_due(self) -> bool:
        record = PracticeRecord(self._store)
        if record.holds_back(self._name):
            return True
        is_new = record.standing(self._name).state in ("not started", "started")
        return is_new and name_key(self._name) not in self._put_off

    def _finish_reading(self) -> None:
        reading = self.reading_page.view.reading
        self._read_here = self._name, reading
        with suppress(PrefdeskError, OSError):  # on a full disk they are only shown it again
            mark_read(self._store, self._name, reading)
        self._read_project()
        self._choose()

    def _finish_practice(self) -> None:
        self._put_off.add(name_key(self._name))
        self._read_project()
        self._choose()

    def _open_practice(self) -> None:
        if self.page is self._label:
            self.page = self.practice_page
            self.practice_page.begin(self._name)
        self.opened.emit()

    def _open_guidelines(self) -> None:
        from prefdesk_app.pages.teaching.guidelines import WorkedExamplesDialog

        reading = guidelines_reading(self._store, self._name)
        if not is_learner(self._store.roster(), self._name):
            reading = GuidelinesReading(reading.text, reading.examples)
        dialog = WorkedExamplesDialog(self._window(), self._store, reading)
        dialog.setObjectName(_DIALOG)
        dialog.open()

    def _close_guidelines(self) -> None:
        """An example in it may have been erased."""
        for dialog in self._window().findChildren(QDialog, _DIALOG):
            dialog.reject()

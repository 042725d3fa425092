"""One list of entries from several sources, beside the chosen entry in full."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget

from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.widgets.basics import EmptyState, card, column, fill, row
from prefdesk_app.widgets.entry_list import Entry, EntryList

_MAX_LISTED = 2000


@dataclass(frozen=True)
class SourceEntry:
    """One row that a source lists. Its `key` is unique within that source."""

    key: str
    name: str
    detail: str
    at: str  # an ISO time in UTC, which only orders the list
    is_waiting: bool = False  # for the person at the window, so it comes first and has a dot


class EntrySource(Page):
    """The base of a widget that lists entries of one kind, and shows one of them in full."""

    revised = Signal(str, object)  # a task, and the sides to show on the Label page
    entries_changed = Signal()  # for a change that the store's clock does not show

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__()
        self.store = store
        self.person = person

    def begin_visit(self) -> None:
        """The list comes into view. What is read from now on keeps its place until the next."""

    def entries(self) -> Sequence[SourceEntry]:
        """Called whenever the project has changed, on the window's thread."""
        raise NotImplementedError

    def show_entry(self, key: str) -> None:
        """Also called again after `entries`, and must then keep what is being typed."""
        raise NotImplementedError


class SourceBrowser(Page):
    """Lists its sources' entries, the waiting ones first and then the newest."""

    revised = Signal(str, object)
    counted = Signal(int)  # the entries that wait

    def __init__(self, name: str, store: Store, sources: Sequence[EntrySource]) -> None:
        super().__init__()
        self.sources = sources
        self.list = EntryList(name, elide_end=True)
        self.empty = EmptyState()
        self._store = store
        self._clock = self._change = -1
        self._rows: dict[str, tuple[EntrySource, SourceEntry]] = {}
        self._views = QStackedWidget()
        self._views.addWidget(self.empty)
        self._side = card(column(self.list), 6, 6)
        self._side.setFixedWidth(250)
        for source in sources:
            self._views.addWidget(source)
            source.status_message.connect(self.status_message)
            source.changed.connect(self.changed)
            source.revised.connect(self.revised)
            source.entries_changed.connect(self.reload)
        self.list.currentRowChanged.connect(lambda: self._show_chosen())
        fill(self, row(self._side, self._views, gap=10, grow=self._views))

    @property
    def current(self) -> EntrySource | None:
        return self._rows[self.list.key][0] if self.list.key else None

    def handlers(self) -> Handlers:
        return self.current.handlers() if self.current else {}

    def refresh(self) -> None:
        for source in self.sources:
            source.refresh()
        # Out of sight only the count shows, and labels alone do not change it.
        is_behind = self.isVisible() and self._store.clock() != self._clock
        if is_behind or self._store.last_change() != self._change:
            self.reload()

    def shutdown(self) -> None:
        for source in self.sources:
            source.shutdown()

    def showEvent(self, _: QShowEvent) -> None:
        self.begin_visit()

    def begin_visit(self) -> None:
        for source in self.sources:
            source.begin_visit()
        self.reload(keeps_choice=False)

    def reload(self, *, keeps_choice: bool = True) -> None:
        self._clock = self._store.clock()
        self._change = self._store.last_change()
        chosen = self.list.key
        found = [
            (f"{number} {entry.key}", (source, entry))
            for number, source in enumerate(self.sources)
            for entry in source.entries()
        ]
        found.sort(key=lambda each: (each[1][1].is_waiting, each[1][1].at), reverse=True)
        self._rows = dict(found[:_MAX_LISTED])
        waiting = sum(entry.is_waiting for _, (_, entry) in found)
        if chosen not in self._rows or (waiting and not keeps_choice):
            chosen = next(iter(self._rows), None)
        rows = [
            Entry(key, entry.name, entry.detail, "accent" if entry.is_waiting else "")
            for key, (_, entry) in self._rows.items()
        ]
        self.list.show_entries(rows, chosen)
        self._side.setVisible(bool(rows))
        self.counted.emit(waiting)
        if self.isVisible():
            self._show_chosen()

    def _show_chosen(self) -> None:
        if self.list.key:
            source, entry = self._rows[self.list.key]
            self._views.setCurrentWidget(source)
            source.show_entry(entry.key)
        else:
            self._views.setCurrentWidget(self.empty)
        self.changed.emit()

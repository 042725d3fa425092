"""The list of runs: the newest first, a sweep's under its name, and narrowed by a search."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.runs.housekeeping import queue_order
from prefdesk.runs.remote.remote_runs import RemoteRun
from prefdesk.runs.searching import RUN_KINDS
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import listed_state
from prefdesk.runs.sweeps.grid import settings_text
from prefdesk.runs.sweeps.steering import sweep_progress, sweeps_of
from prefdesk.system.wording import ordinal
from prefdesk_app.pages.runs.search_fields import SearchFields
from prefdesk_app.pages.runs.status import STATE_DOTS, dot_colour
from prefdesk_app.widgets.basics import Label, button, column, fill, row
from prefdesk_app.widgets.entry_list import Entry, EntryList

_TIP = "Words of a name, note, model or reward, and settings such as seed=1 or learning_rate>1e-5"
_DOT_ORDER = "bad", "accent", "second", "good", "faint"  # a sweep has the first that a run has
_FEWEST_SEARCHED = 2
REMOTE = "remote/"  # before the key of another machine's run. No run's name has a slash


class _Entries(EntryList):
    def focusInEvent(self, event: QFocusEvent) -> None:
        """Qt would make the first entry the current one, as if the user had chosen it."""
        if self.currentRow() >= 0:
            super().focusInEvent(event)


class RunList(QWidget):
    """An `EntryList` of runs and sweeps, under a search field and a filter."""

    chosen = Signal(str)  # the name of a run or a sweep
    table_asked = Signal()
    searched = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.found: set[str] = set()  # the runs that the search leaves
        self._statuses: Sequence[Status] = ()
        self._recipes: Mapping[str, Json] = {}
        self._remote: list[tuple[RemoteRun, Entry]] = []
        self._shown: str | None = None
        self._unfolded: dict[str, bool] = {}  # where the user has said
        self.entries = _Entries("Runs")
        self.entries.currentRowChanged.connect(self._choose)
        self.entries.fold_asked.connect(self._fold)
        kinds = {kind: words for kind, (words, _) in RUN_KINDS.items()}
        self.fields = SearchFields(self, "Search runs", _TIP, kinds)
        self.fields.changed.connect(self._search)
        self.fields.left.connect(self._enter_list)
        self.table_link = button("Table", self.table_asked.emit, "link")
        self.table_link.setToolTip("The listed runs' settings and results, side by side")
        self.table_link.setCheckable(True)
        filters = row(self.fields.kind, self.table_link, gap=4, grow=self.fields.kind)
        self._tools = fill(QWidget(), column(self.fields.query, filters, gap=6))
        self.nothing = Label("No run matches.", "muted")
        self.nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for widget in (self._tools, self.nothing):
            widget.hide()
        fill(self, column(self._tools, self.nothing, self.entries, gap=8, grow=self.entries))

    def show_runs(
        self,
        statuses: Sequence[Status],
        recipes: Mapping[str, Json],
        shown: str | None,
        remote: Sequence[RemoteRun] = (),
    ) -> None:
        """`shown` is the run or sweep that the page shows."""
        others = [(run, _remote_entry(run)) for run in reversed(remote)]
        if statuses is self._statuses and shown == self._shown and others == self._remote:
            self.entries.select(shown)
            return
        if shown != self._shown:
            self._unfolded |= {s.sweep: True for s in statuses if s.sweep and s.name == shown}
        self._statuses = statuses
        self._recipes = recipes
        self._remote = others
        self._shown = shown
        self._list()

    def _list(self) -> None:
        statuses = self._statuses
        search = self.fields.search
        found = [s for s in statuses if search.finds_run(s, self._recipes.get(s.name, {}))]
        self.found = {status.name for status in found}
        places = {name: n for n, name in enumerate(queue_order(statuses), 1)}
        sweeps = sweeps_of(statuses)
        members = sweeps_of(found)
        entries = []
        for status in reversed(found):
            sweep = status.sweep
            if not sweep:
                entries.append(_entry(status, places))
            elif runs := members.pop(sweep, None):
                is_open = self._unfolded.get(sweep, bool(search))
                entries.append(_sweep_entry(sweep, sweeps[sweep], is_open))
                entries += [_member_entry(run, places) for run in runs if is_open]
        entries += [entry for run, entry in self._remote if search.finds_run(run.status, {})]
        self._tools.setVisible(len(statuses) >= _FEWEST_SEARCHED or bool(search))
        self.nothing.setVisible(bool(statuses) and not entries)
        self.entries.show_entries(entries)
        self.entries.select(self._shown)

    def _search(self) -> None:
        """What it finds is unfolded. Afterwards, only the sweep of the run on show is."""
        shown = (s.sweep for s in self._statuses if s.sweep and s.name == self._shown)
        self._unfolded = dict.fromkeys(shown, True)
        self._list()
        self.searched.emit()

    def _choose(self) -> None:
        if self.entries.key:
            self.chosen.emit(self.entries.key)

    def _fold(self, sweep: str, unfolded: bool) -> None:
        self._unfolded[sweep] = unfolded
        self._list()
        if not unfolded and any(s.sweep == sweep and s.name == self._shown for s in self._statuses):
            self.chosen.emit(sweep)

    def _enter_list(self) -> None:
        if self.entries.currentRow() < 0:
            self.entries.setCurrentRow(0)
        self.entries.setFocus()


def _entry(status: Status, places: Mapping[str, int]) -> Entry:
    is_in_line = status.name in places and len(places) > 1
    place = f" · {ordinal(places[status.name])}" if is_in_line else ""
    state = listed_state(status, place, narrow=True)
    short = state.replace("held-out ", "")  # for which the list has no room
    return Entry(status.name, status.name, short, dot_colour(status), tip=f"{status.name}: {state}")


def _remote_entry(run: RemoteRun) -> Entry:
    update = run.update
    is_troubled = run.is_stale or (update.state == "done" and update.alarm)
    dot = "second" if is_troubled else STATE_DOTS.get(update.state, "faint")
    detail = run.freshness if run.is_stale else update.summary
    return Entry(REMOTE + run.key, run.name, detail, dot, tip=f"{run.name}: {update.summary}")


def _member_entry(status: Status, places: Mapping[str, int]) -> Entry:
    entry = _entry(status, places)
    return replace(entry, is_child=True, tip=f"{entry.tip} · {settings_text(status.swept or {})}")


def _sweep_entry(name: str, runs: Sequence[Status], is_open: bool) -> Entry:
    dot = min(map(dot_colour, runs), key=_DOT_ORDER.index)
    progress = sweep_progress(runs)
    return Entry(name, name, progress, dot, is_open=is_open, tip=f"{name}: {progress}")

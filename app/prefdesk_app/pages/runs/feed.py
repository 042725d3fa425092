"""The window's one line to the runs: it looks at them, and acts on them, off its own thread."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.remote.remote_runs import RemoteRun, RemoteRunReader
from prefdesk.runs.state.status import Status
from prefdesk.runs.sweeps.watching import GroupView
from prefdesk.runs.watching import RunFocus, RunView, RunWatcher
from prefdesk_app.background import BackgroundTask

_POLL_MS = 500
# Pages also show things that are no run's, such as reward recipes, so they hear from time to time.
_MAX_QUIET_POLLS = 5

# Gives the name of the run or sweep to show next, if that changes.
RunCommand = Callable[[], str | None]


class _Seen(NamedTuple):
    statuses: list[Status]
    recipes: dict[str, Json]
    focus: RunFocus
    shown: RunView | GroupView | None
    remote: list[RemoteRun]
    is_chosen: bool


class RunFeed(QObject):
    """Polls the runs' statuses and the chosen run's data, and carries out commands in order."""

    changed = Signal()
    chosen = Signal()  # a command has named the run or sweep to show
    refused = Signal(str)

    def __init__(self, project: Path, parent: QObject) -> None:
        super().__init__(parent)
        self.statuses: list[Status] = []
        self.view: RunView | None = None
        self.group: GroupView | None = None  # in place of a view
        self.recipes: dict[str, Json] = {}
        self.remote: list[RemoteRun] = []  # the runs of other machines
        self.ready = False
        self._quiet_polls_left = 0
        self._focus = self._asked = RunFocus()
        self._commands: deque[RunCommand] = deque()
        self._watcher = RunWatcher(project)
        self._remote_reader = RemoteRunReader(project)
        self._work = BackgroundTask(self)
        self._work.finished.connect(self._polled)
        self._work.failed.connect(self._failed)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self._timer.start(_POLL_MS)
        self._poll()

    def submit(self, command: RunCommand) -> None:
        self._commands.append(command)
        self._poll()

    def choose(self, name: str | None) -> None:
        self.submit(lambda: name)

    def focus(self, **changes: Any) -> None:
        """On a step, a prompt, a search, a metric, or other runs beside the chosen one."""
        self._focus = replace(self._focus, **changes)
        self._poll()

    def close(self) -> None:
        self._timer.stop()
        self._work.abandon()
        # A run that was asked for just before closing still starts.
        while self._commands:
            self._commands.popleft()()

    def _poll(self) -> None:
        if self._work.busy:
            return
        command = self._commands.popleft() if self._commands else None
        if command:
            self._quiet_polls_left = 0
        self._asked = focus = self._focus
        watcher = self._watcher
        reader = self._remote_reader

        def look() -> _Seen:
            name = command and command()
            wanted = focus.moved_to(name) if name else focus
            statuses, shown = watcher.look(wanted)
            return _Seen(
                statuses, watcher.recipes(statuses), wanted, shown, reader.read(), bool(name)
            )

        self._work.start(look)

    def _polled(self, seen: _Seen) -> None:
        if seen.statuses is not self.statuses or seen.shown is not (self.view or self.group):
            self._quiet_polls_left = 0
        if seen.remote != self.remote:
            self._quiet_polls_left = 0
        self.remote = seen.remote
        self.statuses = seen.statuses
        self.recipes = seen.recipes
        self.view = seen.shown if isinstance(seen.shown, RunView) else None
        self.group = seen.shown if isinstance(seen.shown, GroupView) else None
        shown = self.view.focus if self.view else RunFocus()
        if self.group:
            shown = seen.focus.moved_to(self.group.name)
        moved = self._focus != self._asked
        self._focus = replace(self._focus, run=shown.run) if moved else shown
        self.ready = True
        if seen.is_chosen:
            self.chosen.emit()
        if self._commands or moved:
            self._poll()
        elif self._quiet_polls_left:
            self._quiet_polls_left -= 1
        else:
            self._quiet_polls_left = _MAX_QUIET_POLLS if seen.statuses else 0
            self.changed.emit()
        if self.view and self.view.is_searching:
            self._poll()

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, PrefdeskError | OSError):
            raise error
        self.refused.emit(describe(error))

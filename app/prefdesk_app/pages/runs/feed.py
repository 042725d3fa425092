"""The window's one line to the runs: it looks at them, and acts on them, off its own thread."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.folder import Status
from prefdesk.runs.watching import RunView, Watcher
from prefdesk_app.background import Background

_LOOK_MS = 500

# Gives the name of the run to show next, if that changes.
Order = Callable[[], str | None]


class RunFeed(QObject):
    changed = Signal()
    refused = Signal(str)

    def __init__(self, project: Path, parent: QObject) -> None:
        super().__init__(parent)
        self.statuses: list[Status] = []
        self.view: RunView | None = None
        self.ready = False
        self._chosen: str | None = None
        self._orders: deque[Order] = deque()
        self._watcher = Watcher(project)
        self._work = Background(self)
        self._work.finished.connect(self._seen)
        self._work.failed.connect(self._failed)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._look)
        self._timer.start(_LOOK_MS)
        self._look()

    def order(self, order: Order) -> None:
        self._orders.append(order)
        self._look()

    def choose(self, name: str | None) -> None:
        self.order(lambda: name)

    def close(self) -> None:
        self._timer.stop()
        self._work.abandon()
        # A run that was asked for just before closing still starts.
        while self._orders:
            self._orders.popleft()()

    def _look(self) -> None:
        if self._work.busy:
            return
        order = self._orders.popleft() if self._orders else None
        chosen, watcher = self._chosen, self._watcher
        self._work.start(lambda: watcher.look((order and order()) or chosen))

    def _seen(self, seen: tuple[list[Status], RunView | None]) -> None:
        self.statuses, self.view = seen
        self._chosen, self.ready = self.view.status.name if self.view else None, True
        if self._orders:
            self._look()
        else:
            self.changed.emit()

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, PrefdeskError | OSError):
            raise error
        self.refused.emit(describe(error))

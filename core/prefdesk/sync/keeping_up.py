"""Syncing with the shared folder in the background, for the window and for the worker."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prefdesk.errors import Cancelled, describe
from prefdesk.logs import is_unexpected, pass_on
from prefdesk.store.erasure.purge import finish_erasures
from prefdesk.store.store import Store
from prefdesk.sync.exchange import exchange, set_shared_folder, shared_folder
from prefdesk.sync.report import SyncReport

INTERVAL_SECONDS = 10.0
_THOROUGH_SECONDS = 600
_BRIEF_SECONDS = 2


@dataclass(frozen=True)
class SyncState:
    doing: str = ""
    done: float = 0
    began: float = 0  # by time.monotonic
    report: SyncReport | None = None  # of the last sync that ended well
    failure: str = ""  # of the last sync, if it did not
    asked: int = 0  # how many syncs that were asked for have ended
    answer: SyncReport | str = ""  # of the last of those: its report, or its failure

    @property
    def is_troubled(self) -> bool:
        return bool(self.failure or (self.report and self.report.problems()))

    @property
    def words(self) -> str:
        """For a narrow place. Empty without a shared folder."""
        if self.doing and time.monotonic() > self.began + _BRIEF_SECONDS:
            return f"Syncing… {self.done:.0%}" if self.done else "Syncing…"
        if self.failure or not self.report:
            return "Not synced" * bool(self.failure)
        return "Partly synced" if self.is_troubled else "Synced"


class KeepingUp:
    """A daemon thread, since a share that hangs must hold up neither labels nor leaving."""

    def __init__(self, project: Path) -> None:
        self.state = SyncState()
        self._project = project
        self._wake, self._asked = threading.Event(), 0
        self._changing = threading.Lock()
        self._is_closed = self._is_cancelled = self._is_last = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def now(self) -> int:
        """Gives the value that `state.asked` reaches when that sync has ended."""
        self._asked += 1
        self._wake.set()
        return self._asked

    def share(self, store: Store, folder: Path | None) -> int:
        """As `now`, with another folder. No sync that nobody asked for gets there first."""
        with self._changing:
            set_shared_folder(store, folder)
            return self.now()

    def cancel(self) -> None:
        self._is_cancelled = True

    def close(self, seconds: float) -> None:
        """Waits so long for a last sync, which sends the latest labels."""
        self._is_last = True
        self._wake.set()
        self._thread.join(seconds)
        self._is_closed = True

    def _run(self) -> None:
        thorough = -float("inf")
        while not self._is_closed:
            self._wake.clear()
            asked, is_last, self._is_cancelled = self._asked, self._is_last, False
            attended = asked > self.state.asked
            quick = not attended and time.monotonic() < thorough + _THOROUGH_SECONDS
            thorough = thorough if quick else time.monotonic()
            try:
                with suppress(Cancelled):
                    self._sync(asked, attended, quick)
            except Exception as error:  # or syncing would end, with "Synced" still on show
                if is_unexpected(error) and describe(error) != self.state.failure:
                    pass_on(error)
                self.state = replace(self.state, failure=describe(error))
            state = self.state
            answer = (state.failure or state.report or "") if attended else state.answer
            self.state = replace(state, doing="", asked=asked, answer=answer)
            if is_last:
                return
            # After a cancel, long enough that the same work does not start again at once.
            self._wake.wait(_THOROUGH_SECONDS if self._is_cancelled else INTERVAL_SECONDS)

    def _sync(self, asked: int, attended: bool, quick: bool) -> None:
        with Store(self._project) as store:
            finish_erasures(store)
            with self._changing:
                if not attended and asked != self._asked:
                    return  # the one that was asked for meanwhile starts at once
                folder = shared_folder(store)
            if not folder:
                self.state = SyncState(asked=self.state.asked)
                return
            self.state = replace(self.state, doing="Looking", done=0, began=time.monotonic())
            report = exchange(store, folder, self._watch, attended=attended, quick=quick)
        self.state = replace(self.state, report=report, failure="")

    def _watch(self, doing: str, done: float) -> None:
        if self._is_closed or self._is_cancelled:
            raise Cancelled
        self.state = replace(self.state, doing=doing, done=done)

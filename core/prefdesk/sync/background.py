"""Syncing with the shared folder in the background, for the window and for the worker."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prefdesk.errors import Cancelled, describe
from prefdesk.store import joining
from prefdesk.store.erasure.purge import finish_erasures
from prefdesk.store.search import catch_up
from prefdesk.store.staged_import import import_lock
from prefdesk.store.store import Store
from prefdesk.sync.consent import NO_CONSENT, Consent, Copied, NeedsConsent
from prefdesk.sync.exchange import exchange, set_shared_folder, shared_folder
from prefdesk.sync.intake import RECEIVING
from prefdesk.sync.report import StopReceiving, SyncReport
from prefdesk.system.logs import is_unexpected, report_uncaught
from prefdesk.system.progress import Progress, in_stage

INTERVAL_SECONDS = 10.0
_THOROUGH_SECONDS = 600
_BRIEF_SECONDS = 2
_GRACE_SECONDS = 0.5  # that a sync may go on receiving, once what is unsent must go
_POLL_SECONDS = 0.02
_CAN_WAIT = (RECEIVING, "Indexing", "Waiting for an import")
_STOPPED = "The last sync was stopped before it ended"


@dataclass(frozen=True)
class SyncState:
    """A snapshot of the background sync, which other threads may read."""

    doing: str = ""
    done: float = 0
    began: float = 0  # by time.monotonic
    report: SyncReport | None = None  # of the last sync that ended well
    failure: str = ""  # of the last sync, if it did not
    is_held: bool = False  # the project is a copy, which has not been told to share
    asked: int = 0  # how many syncs that were asked for have ended
    # Of the last of those: its report, what it was refused for, or its failure.
    answer: SyncReport | NeedsConsent | str = ""

    @property
    def is_troubled(self) -> bool:
        return bool(self.failure or (self.report and self.report.is_partial))

    def words(self, *, is_behind: bool) -> str:
        """For a narrow place. `is_behind` says that the project has changes to send."""
        if self.doing and time.monotonic() > self.began + _BRIEF_SECONDS:
            return f"Syncing… {self.done:.0%}" if self.done else "Syncing…"
        if self.failure:
            return "Not shared" if self.is_held else "Not synced"
        if self.is_troubled:
            return "Partly synced"
        if not self.report:
            return "Syncing…"
        return "Not sent yet" if is_behind else "Synced"


@dataclass(frozen=True)
class _Request:
    """A sync with a folder that the user has chosen."""

    folder: Path
    consent: Consent
    is_first: bool  # the project had no shared folder


class BackgroundSync:
    """Syncs a project with its shared folder at intervals, and when asked.

    A daemon thread, since a share that hangs must hold up neither labels nor leaving.
    `then` is called in that thread after each sync that has ended well.
    """

    def __init__(
        self, project: Path, then: Callable[[Store, SyncReport, Progress], None] | None = None
    ) -> None:
        self.state = SyncState()
        self._then = then
        self._project = project
        self._wake = threading.Event()
        self._asked = 0
        self._changing = threading.Lock()
        self._request: _Request | None = None
        self._is_closed = self._is_cancelled = self._is_last = self._is_hurried = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def now(self) -> int:
        """Gives the value that `state.asked` reaches when that sync has ended."""
        self._asked += 1
        self._wake.set()
        return self._asked

    def share(self, store: Store, folder: Path, consent: Consent) -> int:
        """As `now`, with a folder that becomes the shared one unless the sync is refused."""
        folder = folder.expanduser().resolve()
        with self._changing:
            is_first = shared_folder(store) is None
            if is_first:  # at once, so that the choice outlasts a share that hangs
                set_shared_folder(store, folder)
            self._request = _Request(folder, replace(consent, named=True, keep=True), is_first)
            return self.now()

    def leave(self, store: Store) -> None:
        with self._changing:
            self._request = None
            set_shared_folder(store, None)
            self.cancel()
            self.now()

    def cancel(self) -> None:
        self._is_cancelled = True

    def send_now(self, seconds: float) -> None:
        """Waits so long for a sync, which breaks off a long receipt to send the latest labels."""
        deadline = time.monotonic() + seconds
        self._is_hurried = True
        asked = self.now()
        while self.state.asked < asked and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._is_hurried = False

    def close(self, seconds: float) -> None:
        """As `send_now`, for the last time."""
        self._is_last = self._is_hurried = True
        self._wake.set()
        self._thread.join(seconds)
        self._is_closed = True

    def _run(self) -> None:
        thorough = -float("inf")
        while not self._is_closed:
            with self._changing:
                self._wake.clear()
                asked = self._asked
                is_last = self._is_last
                request = self._request
                self._request = None
                self._is_cancelled = False
            attended = asked > self.state.asked
            quick = not attended and time.monotonic() < thorough + _THOROUGH_SECONDS
            thorough = thorough if quick else time.monotonic()
            answer = self._attempt(request, quick)
            answer = answer if attended else self.state.answer
            self.state = replace(self.state, doing="", asked=asked, answer=answer)
            if is_last:
                return
            # After a cancel, long enough that the same work does not start again at once.
            self._wake.wait(_THOROUGH_SECONDS if self._is_cancelled else INTERVAL_SECONDS)

    def _attempt(self, request: _Request | None, quick: bool) -> SyncReport | NeedsConsent | str:
        try:
            with Store(self._project) as store:
                finish_erasures(store)
                self._sync(store, request, quick)
        except Cancelled:
            self.state = replace(self.state, failure=_STOPPED)
        except NeedsConsent as refusal:
            if request:  # the project shares as it did, and the next sync says how that goes
                self._wake.set()
            else:
                is_held = isinstance(refusal, Copied)
                self.state = replace(self.state, failure=str(refusal), is_held=is_held)
            return refusal
        except Exception as error:  # or syncing would end, with "Synced" still on show
            if is_unexpected(error) and describe(error) != self.state.failure:
                report_uncaught(error)
            self.state = replace(self.state, failure=describe(error), is_held=False)
        return self.state.failure or self.state.report or ""

    def _sync(self, store: Store, request: _Request | None, quick: bool) -> None:
        with self._changing:
            if self._request and not request:
                return  # the one that was asked for meanwhile starts at once
            folder = request.folder if request else shared_folder(store)
        if not folder:
            self.state = SyncState(asked=self.state.asked, answer=self.state.answer)
            self._end_join(store)
            return
        self.state = replace(self.state, doing="Looking", done=0, began=time.monotonic())
        consent = request.consent if request else NO_CONSENT
        try:
            report = exchange(store, folder, self._progress, consent, quick=quick)
        except NeedsConsent:
            if request and request.is_first:
                set_shared_folder(store, None)
            raise
        if self._then:
            self._then(store, report, self._progress)
        self.state = replace(self.state, report=report, failure="", is_held=False)
        if report.added["tasks"]:
            with suppress(Cancelled):  # the next search does what is left
                catch_up(store.db, in_stage(self._progress, "Indexing"))

    def _end_join(self, store: Store) -> None:
        """With no shared folder, nothing would finish one that was broken off."""
        if joining.is_joining(store):
            with import_lock(store, self._check):  # a bundle may be on its way in
                joining.set_ready_tasks(store, None)

    def _check(self) -> None:
        if self._is_closed or self._is_cancelled:
            raise Cancelled

    def _progress(self, done: float, stage: str = "") -> None:
        self._check()
        is_long = time.monotonic() > self.state.began + _GRACE_SECONDS
        if self._is_hurried and is_long and stage.startswith(_CAN_WAIT):
            raise StopReceiving
        self.state = replace(self.state, doing=stage, done=done)

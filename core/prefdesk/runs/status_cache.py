"""The statuses of a project's runs, for those who poll: ended runs are not read again."""

import os
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prefdesk.runs.folder import is_run, read_status
from prefdesk.runs.record import CHANGE_MARKER, Status
from prefdesk.store.file_names import listed
from prefdesk.store.read_only import logs_of

# Some disks keep times in steps of two seconds, so a second write within one may not show.
_TIME_STEP_SECONDS = 2
# Ended runs whose files each poll checks in turn, for a change that did not touch the marker.
_SPOT_CHECKS = 2

Fingerprint = list[tuple[int, int, int]]


def settled_fingerprint(paths: Iterable[Path]) -> Fingerprint | None:
    """A value that differs after any later write to the files. None if one was just written."""
    found = []
    for path in paths:
        with suppress(OSError):
            about = path.stat()
            if not about.st_size and not path.is_dir():  # merely reading makes an empty WAL
                continue
            if abs(time.time() - about.st_mtime) < _TIME_STEP_SECONDS:
                return None
            found.append((about.st_ino, about.st_size, about.st_mtime_ns))
    return found


def database_files(path: Path) -> list[Path]:
    return [path, *logs_of(path)]


@dataclass(frozen=True)
class _Entry:
    status: Status | None  # None for a folder that holds no run
    fingerprint: Fingerprint | None  # None if it has to be read at the next poll


class StatusCache:
    """A poll reads the runs that are active or were just written to, and checks the marker."""

    def __init__(self, project: Path) -> None:
        self._runs = project / "runs"
        self._entries: dict[Path, _Entry] = {}
        self._unsettled: set[Path] = set()
        self._turns: deque[Path] = deque()
        self._listing: object = None
        self._statuses: list[Status] = []

    def read(self, *, thorough: bool = False) -> list[Status]:
        """As `read_statuses`. It is the same list for as long as no status changes.

        A `thorough` poll checks every run's files, whatever the marker says.
        """
        listing = self._read_listing()
        is_relisted = thorough or listing != self._listing
        if is_relisted:
            self._listing = listing
            self._turns = deque(listed(self._runs, "*"))
            self._entries = {p: self._entries[p] for p in self._turns if p in self._entries}
            self._unsettled = set(self._turns)
        changed = [path for path in self._unsettled | self._spot_checks() if self._refresh(path)]
        if changed or is_relisted:
            found = (self._entries[path].status for path in sorted(self._entries))
            statuses = sorted(filter(None, found), key=lambda status: status.queued_at)
            if statuses != self._statuses:
                self._statuses = statuses
        return self._statuses

    def _read_listing(self) -> object:
        """Differs once a run is added, renamed or deleted, or has had its status set."""
        names, marker = set(), b""
        with suppress(OSError):
            names = {name for name in os.listdir(self._runs) if name[0] != "."}  # noqa: PTH208
            marker = (self._runs / CHANGE_MARKER).read_bytes()
        return names, marker

    def _spot_checks(self) -> set[Path]:
        self._turns.rotate(_SPOT_CHECKS)
        return {self._turns[n] for n in range(min(_SPOT_CHECKS, len(self._turns)))}

    def _refresh(self, path: Path) -> bool:
        """Says whether the run's status has changed."""
        before = self._entries.get(path)
        fingerprint = settled_fingerprint([*database_files(path / "run.db"), path / "outbox"])
        if before and fingerprint is not None and fingerprint == before.fingerprint:
            self._unsettled.discard(path)
            return False
        status = read_status(path) if is_run(path) else None
        # A process can die without a write. One with no method could not be read, for now.
        if status and (status.needs_worker or not status.method):
            fingerprint = None
        self._entries[path] = _Entry(status, fingerprint)
        if fingerprint is None:
            self._unsettled.add(path)
        else:
            self._unsettled.discard(path)
        return before is None or before.status != status

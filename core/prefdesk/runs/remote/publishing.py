"""Keeping this copy's runs up to date in the shared folder."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.remote.describing import describe_run
from prefdesk.runs.remote.requests import answer_requests, run_key
from prefdesk.runs.remote.sharing import RunSharing
from prefdesk.runs.remote.update import KEPT_SECONDS, RunUpdate
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.runs.state.status_cache import StatusCache, database_files, settled_fingerprint
from prefdesk.store.erasure.purge import is_purge_due
from prefdesk.store.store import Store
from prefdesk.sync import run_files
from prefdesk.sync.report import SyncReport
from prefdesk.system.files import remove, remove_partials

RENEWAL_SECONDS = 60  # of an active run's update, if nothing in it has changed
MAX_ENDED = 50


class _Written(NamedTuple):
    source: object  # all that the update follows from, if that stands still
    is_audited: bool


class RunPublisher:
    """Writes one file for each run, in place of its last. An ended run is read only once."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._statuses = StatusCache(project)
        self._written: dict[Path, _Written] = {}

    def publish(self, store: Store, own_folder: Path, report: SyncReport) -> None:
        """Answers requests first, so that the updates show it."""
        requests = run_files.shared_files(own_folder.parent, run_files.REQUESTS, report.unrelated)
        answer_requests(self._project, self._statuses.read(), requests)
        mark = run_files.erasure_mark(store)  # first, so that a later erasure outdates the files
        with_quotes = not is_purge_due(store)
        folder = own_folder / run_files.UPDATES
        present = set(run_files.files_in(folder))
        self._written = {path: was for path, was in self._written.items() if path in present}
        kept = set()
        for status in _recent(self._statuses.read()):
            path = folder / f"{run_key(status)}-{mark}.json"
            try:
                if self._publish(store, status, path, path in present, with_quotes):
                    kept.add(path)
            except (PrefdeskError, OSError) as error:
                kept.add(path)
                report.notes.append(f"Others cannot follow {status.name}: {describe(error)}")
        for path in present - kept:
            remove(path)
        if present:
            remove_partials(folder)

    def _publish(
        self, store: Store, status: Status, path: Path, is_there: bool, with_quotes: bool
    ) -> bool:
        """Says whether the run is shared."""
        folder = self._project / "runs" / status.name
        before = self._written.get(path)
        files = None if status.active else settled_fingerprint(database_files(folder / "run.db"))
        # Labels change only an audit's result.
        clock = store.clock() if not before or before.is_audited else store.last_change()
        source = files and (status, files, clock, with_quotes)
        if source and before and source == before.source:
            return True
        with RunFolder(folder) as run:
            sharing = RunSharing.of(run)
            if not (sharing.visible and sharing.rollouts):
                _remove_earlier(path, run_key(status))
            if not sharing.visible:
                return False
            update = describe_run(run, store, with_quotes=with_quotes)
        if not (is_there and _is_current(path, update)):
            run_files.write_shared(path, update.model_dump_json())
        self._written[path] = _Written(source, bool(update.audits))
        return True


def _remove_earlier(own: Path, key: str) -> None:
    """A project that is moved, restored or opened on another host writes under a new copy id."""
    for path in run_files.shared_files(own.parents[2], run_files.UPDATES):
        if path.name.startswith(key) and path != own:
            remove(path)


def _recent(statuses: Sequence[Status]) -> list[Status]:
    def ended_at(status: Status) -> float:
        return status.ended_at or status.started_at or status.queued_at

    readable = [status for status in statuses if status.method]
    ended = [s for s in readable if not s.active and time.time() - ended_at(s) < KEPT_SECONDS]
    return [s for s in readable if s.active] + sorted(ended, key=ended_at)[-MAX_ENDED:]


def _is_current(path: Path, update: RunUpdate) -> bool:
    with suppress(PrefdeskError, OSError):
        old = RunUpdate.from_bytes(run_files.read_file(path))
        is_due = update.active and abs(update.at - old.at) >= RENEWAL_SECONDS
        return not is_due and old.is_same_but_for_time(update)
    return False

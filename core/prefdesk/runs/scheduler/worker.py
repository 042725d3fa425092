"""The worker: starts a project's queued runs, and leaves when there are none."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import filelock

from prefdesk.errors import BadInput, Cancelled, PrefdeskError, describe
from prefdesk.formats.read.importing import import_file
from prefdesk.runs.audits.review import review_audits
from prefdesk.runs.audits.sending import AuditSending
from prefdesk.runs.replies import cancel_if_waiting
from prefdesk.runs.scheduler.approval import withdraw_spent_permits
from prefdesk.runs.scheduler.jobs import JobTracker
from prefdesk.runs.scheduler.watchdog import Watchdog
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.runs.state.status_cache import StatusCache
from prefdesk.store.backup.automatic import back_up_changes
from prefdesk.store.store import Store
from prefdesk.system.files import move, remove
from prefdesk.system.plugins import use_project

_POLL_SECONDS = 0.25


class Worker:
    """One project's scheduler: hands queued runs to their launchers, and imports what runs make."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self.sending: AuditSending | None = None
        self._jobs = JobTracker(project)
        self._watchdog = Watchdog(project)
        self._statuses = StatusCache(project)

    def has_work(self) -> bool:
        return any(status.needs_worker for status in self._statuses.unfinished(thorough=True))

    def tick(self) -> bool:
        """One pass over every run that has not ended. Says whether any work is left."""
        self._jobs.reap()
        statuses = self._statuses.unfinished()
        self._jobs.track(statuses)
        unfinished = {s.name for s in statuses if s.active or s.state == "paused"}
        for status in statuses:
            if not status.needs_worker:
                continue
            path = self._project / "runs" / status.name
            # Trouble with one run's folder must not hold up the others.
            with suppress(PrefdeskError, OSError), RunFolder(path) as run:
                try:
                    self._attend(run, status, unfinished)
                except (PrefdeskError, OSError) as error:
                    run.end("failed", ["queued"], error=f"It could not start: {describe(error)}")
        return any(status.needs_worker for status in statuses) or bool(self._jobs)

    def _attend(self, run: RunFolder, status: Status, unfinished: set[str]) -> None:
        if run.name in self._jobs:
            self._jobs.supervise(run, status)
        elif status.state == "queued":
            self._start_when_ready(run, status, unfinished)
        self._deliver(run)
        self._watchdog.check(run, status)

    def _start_when_ready(self, run: RunFolder, status: Status, unfinished: set[str]) -> None:
        self._jobs.require_devices(run)
        awaited = run.needs & unfinished
        phase = f"waiting for {min(awaited)}" if awaited else self._jobs.start(run, status.attempt)
        if phase != status.phase:
            run.update(["queued"], phase=phase)

    def _deliver(self, run: RunFolder) -> None:
        for path in run.unsent():
            try:
                with Store(self._project) as store:
                    import_file(store, path, progress=cancel_if_waiting)
                    review_audits(run, store)  # while the run still shows as running
            except Cancelled:
                return
            except BadInput as error:
                move(path, path.with_suffix(".refused"))
                run.add_alarm("outbox", run.recorded_status().step, f"Not added: {error}")
            except (PrefdeskError, OSError) as error:
                waiting = f"Its replies cannot be added to the project yet. {describe(error)}"
                run.add_alarm("delivery", run.recorded_status().step, waiting)
                return
            else:
                if self.sending:
                    self.sending.delivered()
                remove(path)


def main(project: Path) -> None:
    # Numbers GPUs for the runs as the driver does for us.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    use_project(project)
    worker = Worker(project)
    # A run queued just as we leave sees the lock held and starts no worker, so look once more.
    while worker.has_work():
        try:
            with filelock.FileLock(project / "runs" / ".worker.lock", timeout=1):
                # So that a run's audits reach the team, and come back, with no window open.
                worker.sending = sending = AuditSending(project)
                while worker.tick():
                    sending.look()
                    time.sleep(_POLL_SECONDS)
                    use_project(project)  # anew: a run may be queued with a plugin that is new
                sending.close()
        except filelock.Timeout:
            return
    withdraw_spent_permits(project)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    back_up_changes(Path(sys.argv[1]))  # of what the runs brought, such as a judge's labels

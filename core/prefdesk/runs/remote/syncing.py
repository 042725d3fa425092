"""The part of a sync that is about runs. It loads the rest only if there are any."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from prefdesk.errors import Cancelled, PrefdeskError, describe
from prefdesk.store.erasure.purge import REMOTE_RUNS
from prefdesk.store.ledger import Ledger
from prefdesk.store.store import Store
from prefdesk.sync.exchange import shared_folder
from prefdesk.sync.report import SyncReport
from prefdesk.sync.run_files import UPDATES, shared_files
from prefdesk.sync.shared_folder import SharedFolder
from prefdesk.system.files import clear_away, holding_lock
from prefdesk.system.progress import Progress
from prefdesk.system.settings import default_annotator, load_settings

if TYPE_CHECKING:
    from prefdesk.runs.remote.publishing import RunPublisher
    from prefdesk.runs.remote.receiving import RunReceiver


class RunSync:
    """Called after a sync: sends this copy's runs, and takes the others' unless `only_sends`.

    `person` is whoever uses the copy, if not this machine's user. An annotator's takes no runs.
    """

    def __init__(
        self,
        project: Path,
        person: str | None = None,
        *,
        only_sends: bool = False,
    ) -> None:
        self._project = project
        self.person = person
        self._only_sends = only_sends

    def __call__(self, store: Store, report: SyncReport, progress: Progress) -> None:
        """A failure is a note in the report, since the labels have been synced by now."""
        folder = shared_folder(store)
        if not folder or str(folder) != report.folder:
            return
        own = SharedFolder(folder, Ledger(store, str(folder)).own_copy()).own_folder
        lock = store.folder / "sync.lock"
        with holding_lock(lock, lambda: progress(0, "Waiting for another sync")):
            for part in (self._send, self._take):
                try:
                    part(store, own, report)
                except Cancelled:
                    raise
                except (PrefdeskError, OSError) as error:
                    report.notes.append(f"Runs were not all synced: {describe(error)}")

    def _send(self, store: Store, own: Path, report: SyncReport) -> None:
        if (self._project / "runs").is_dir():
            self._publisher.publish(store, own, report)

    def _take(self, store: Store, own: Path, report: SyncReport) -> None:
        if self._only_sends:
            return
        cache = self._project / REMOTE_RUNS
        files = list(shared_files(own.parent, UPDATES, {own.name, *report.unrelated}))
        if not files and not cache.exists():
            return
        person = self.person or default_annotator()
        if load_settings(forgiving=True).annotator_mode or store.roster().restricts(person):
            if cache.exists():
                clear_away(cache)
            return
        self._receiver.receive(store, files, report)
        self._receiver.send_requests(own)

    @cached_property
    def _publisher(self) -> "RunPublisher":
        from prefdesk.runs.remote.publishing import RunPublisher

        return RunPublisher(self._project)

    @cached_property
    def _receiver(self) -> "RunReceiver":
        from prefdesk.runs.remote.receiving import RunReceiver

        return RunReceiver(self._project)

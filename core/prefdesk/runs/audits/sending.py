"""The worker's syncing, and the alarm for audit pairs that have not reached the team."""

import time
from contextlib import suppress
from pathlib import Path

from prefdesk.domain.judgement import Item, item_of
from prefdesk.errors import PrefdeskError
from prefdesk.runs.remote.syncing import RunSync
from prefdesk.runs.state.folder import RunFolder, run_paths
from prefdesk.store.ledger import Ledger
from prefdesk.store.store import Store
from prefdesk.sync.background import BackgroundSync
from prefdesk.sync.exchange import shared_folder
from prefdesk.system.wording import count

_KIND = "unsent"
_HANG_SECONDS = 60
_LAST_SYNC_SECONDS = 5
_HANGS = "The shared folder does not answer"
_SENT_SINCE = "Its audit pairs could not be sent to the team for a while. They have been since."


class AuditSending:
    """Syncs in the background, so that audits go out and come back with no window open."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._syncing = BackgroundSync(project, RunSync(project, only_sends=True))
        self._failure = ""  # at the last look
        self._alarmed: set[Path] = set()

    def look(self) -> None:
        """Costs nothing unless syncing has begun or ceased to fail."""
        state = self._syncing.state
        failure = state.failure
        if state.doing and not state.done and time.monotonic() > state.began + _HANG_SECONDS:
            failure = failure or _HANGS
        if failure != self._failure:
            self._failure = failure
            self._review()

    def delivered(self) -> None:
        """Call it when a run's replies have been added to the project."""
        if self._failure:
            self._review()

    def close(self) -> None:
        self._syncing.close(_LAST_SYNC_SECONDS)
        self._failure = self._syncing.state.failure or _HANGS
        self._review()

    def _review(self) -> None:
        with suppress(PrefdeskError, OSError):
            with Store(self._project) as store:
                folder = shared_folder(store)
                unsent = Ledger(store, str(folder)).unsent_audits() if folder else set()
            if folder:
                for path in run_paths(self._project) if unsent else list(self._alarmed):
                    with suppress(PrefdeskError, OSError), RunFolder(path) as run:
                        self._review_run(run, unsent)

    def _review_run(self, run: RunFolder, unsent: set[tuple[str, Item]]) -> None:
        pairs = [p for p in run.audit_pairs() if (p.task, item_of((p.own, p.start))) in unsent]
        if pairs and self._failure:
            text = (
                f"{count(len(pairs), 'audit pair')} could not be sent to the team, so nobody there "
                f"can judge {'it' if len(pairs) == 1 else 'them'}. {self._failure}. "
                "The next sync that works sends what is left."
            )
            if not run.raise_alarm(_KIND, pairs[0].step, text):
                run.reword_alarm(_KIND, text)
            self._alarmed.add(run.path)
        elif not pairs and run.path in self._alarmed:
            run.reword_alarm(_KIND, _SENT_SINCE)
            self._alarmed.remove(run.path)

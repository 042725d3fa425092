"""The Team menu's ways to exchange work, and the side bar's line on how that goes."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from prefdesk.errors import PrefdeskError
from prefdesk.runs.remote.syncing import RunSync
from prefdesk.store import joining
from prefdesk.store.ledger import Ledger
from prefdesk.store.store import Store
from prefdesk.sync import exchange
from prefdesk.sync.background import BackgroundSync, SyncState
from prefdesk.sync.bundle import ENDING
from prefdesk.sync.consent import NO_CONSENT, Consent, NeedsConsent, Unrelated
from prefdesk.sync.intake import take_bundle
from prefdesk.sync.report import SyncReport
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.sharing.consent import ask_consent, ask_to_merge
from prefdesk_app.sharing.dialogs import FolderDialog
from prefdesk_app.transfer.queue import TransferQueue
from prefdesk_app.widgets.basics import button, fill, restyle, row
from prefdesk_app.widgets.dialogs import choose_files
from prefdesk_app.widgets.notice import Notice

_BUNDLES = [f"Bundles (*{ENDING})", "All files (*)"]
_PSEUDONYMOUS = f"Bundles with pseudonyms, for outsiders (*{ENDING})"
_SAVED_BUNDLES = [_BUNDLES[0], _PSEUDONYMOUS, *_BUNDLES[1:]]
_LAST_SYNC_SECONDS = 3
_MAX_LINES = 6
_SYNCED = "Synced: "
_FAILED = "It could not sync. Your labels are safe here."
_HELD = "This copy of the project does not sync."
_HELD_WHY = "Nothing that you do here reaches the team, and nothing of theirs arrives."


class SyncController(QObject):
    """Handles the Team menu's sync and bundle actions, and shows how syncing goes."""

    joined = Signal()  # enough of a team's work has come for a newcomer to say who they are
    released = Signal()  # a join lets the Label page offer other tasks than before
    _unrelated = Signal(Path, str)  # a bundle was refused

    def __init__(
        self,
        parent: QWidget,
        store: Store,
        transfers: TransferQueue,
        notice: Notice,
        person: str | None = None,
    ) -> None:
        super().__init__(parent)
        self._parent = parent
        self._store = store
        self._transfers = transfers
        self._notice = notice
        self._awaited = 0  # a sync that the user asked for, and that the notice follows
        self._tried = Path(), NO_CONSENT  # its folder, and what the user has agreed to
        self._ready = joining.ready_tasks(store)
        self._is_greeted = self._was_held = False
        self.runs = RunSync(store.folder, person)
        self.syncing = BackgroundSync(store.folder, self.runs)
        self.status = button("", self._sync_now, "link")
        self.line = fill(QWidget(), row(self.status, None))
        self.line.hide()
        notice.cancelled.connect(self._cancel)
        self._unrelated.connect(self._ask_to_merge_bundle)
        self._timer = QTimer(self, interval=300)
        self._timer.timeout.connect(self._poll)
        self._timer.start()
        if self._ready is not None and exchange.shared_folder(store):
            self._sync_now()  # a join that was broken off goes on, with its progress on show

    def handlers(self) -> Handlers:
        modes = QFileDialog.FileMode
        name = f"{self._store.folder.name}{ENDING}"
        ask = partial(choose_files, self._parent, filters=_BUNDLES)
        return {
            "share": self._ask_folder,
            "sync": self._sync_now,
            "save_bundle": partial(
                ask,
                "Save a bundle",
                modes.AnyFile,
                self._save,
                filters=_SAVED_BUNDLES,
                save_as=name,
            ),
            "open_bundle": partial(
                ask, "Take a bundle", modes.ExistingFile, lambda paths, _: self.join(paths[0])
            ),
        }

    def join(self, place: Path, consent: Consent = NO_CONSENT) -> None:
        """A shared folder, or a bundle. What would need the user's consent is asked about."""
        if place.is_file():
            self._transfers.start("import", place, partial(self._take, place, consent.merge))
        else:
            self._tried = place, consent
            self._awaited = self.syncing.share(self._store, place, consent)

    def send_last_labels(self) -> int:
        """Tries for a few seconds, and gives how many have still not reached the team."""
        if not self._unsent_labels():
            return 0
        self.syncing.send_now(_LAST_SYNC_SECONDS)
        return self._unsent_labels()

    def close(self) -> int:
        """Gives how many labels have not reached the team."""
        self._timer.stop()
        self.syncing.close(_LAST_SYNC_SECONDS)
        return self._unsent_labels()

    def _unsent_labels(self) -> int:
        with suppress(PrefdeskError):  # a damaged project must still close
            return exchange.unsent_labels(self._store)
        return 0

    def _ask_folder(self) -> None:
        now = exchange.shared_folder(self._store)
        name = self._store.folder.name
        FolderDialog(
            self._parent, "Shared folder", now, self.join, "Sync", leave=self._leave, name=name
        ).open()

    def _leave(self) -> None:
        self._awaited = 0
        self._notice.hide()
        self.syncing.leave(self._store)

    def _sync_now(self) -> None:
        if folder := exchange.shared_folder(self._store):
            self._tried = folder, NO_CONSENT
            self._awaited = self.syncing.now()
        else:
            self._ask_folder()

    def _cancel(self) -> None:
        if self._awaited and not self._transfers.work.busy:
            self._awaited = 0
            self.syncing.cancel()
            self._notice.show_result("Stopped syncing. It goes on in ten minutes.")

    def _save(self, paths: list[Path], kind: str) -> None:
        def work(store: Store) -> list[str]:
            from prefdesk.formats.write.pseudonymous_bundle import save_pseudonymous_bundle

            save = save_pseudonymous_bundle if kind == _PSEUDONYMOUS else exchange.save_bundle
            # The file dialog has asked about a file that is there.
            report = save(store, paths[0], self._progress, force=True)
            return [f"Wrote {paths[0].name}.", *report.notes]

        self._transfers.start("export", paths[0], work)

    def _take(self, path: Path, merge: bool, store: Store) -> list[str]:
        try:
            report = take_bundle(store, path, self._progress, merge=merge)
        except Unrelated as refusal:
            self._unrelated.emit(path, refusal.finding)
            return []
        return [f"{path.name}: {report.summary()}.", *report.problems()]

    def _ask_to_merge_bundle(self, path: Path, finding: str) -> None:
        ask_to_merge(self._parent, finding, partial(self.join, path, Consent(merge=True)))

    def _progress(self, done: float, _: str = "") -> None:
        self._transfers.work.report(done)

    def _poll(self) -> None:
        state = self.syncing.state
        with suppress(PrefdeskError):  # the sync and the pages say what is wrong with the project
            self._show_status(state)
            self._follow_join()
        if self._awaited and not self._transfers.work.busy:
            self._show_awaited(state)

    def _show_status(self, state: SyncState) -> None:
        folder = exchange.shared_folder(self._store)
        is_behind = bool(folder and Ledger(self._store, str(folder)).is_behind())
        self.status.setText(state.words(is_behind=is_behind) if folder else "")
        restyle(self.status, "troubled", state.is_troubled)
        self.line.setVisible(bool(folder))
        title = self._notice.title.text()
        if not state.failure and title in (_FAILED, _HELD):
            self._notice.hide()
        if title.startswith(_SYNCED) and (is_behind or state.is_troubled):
            self._notice.title.setText(f"An earlier sync: {title.removeprefix(_SYNCED)}")
        if state.is_held and not self._was_held:
            self._notice.show_warning(_HELD, _HELD_WHY, ("Share it…", self._sync_now))
        self._was_held = state.is_held

    def _follow_join(self) -> None:
        ready = joining.ready_tasks(self._store)
        if not joining.is_newcomer(self._store):
            self._is_greeted = False
        elif not self._is_greeted and ready != [] and self._store.clock():
            self._is_greeted = True
            self.joined.emit()
        if ready != self._ready:
            self._ready = ready
            self.released.emit()

    def _show_awaited(self, state: SyncState) -> None:
        if state.asked < self._awaited:
            self._notice.show_progress(state.doing or "Syncing", state.done)
            return
        self._awaited = 0
        folder, consent = self._tried
        if isinstance(state.answer, SyncReport):
            self._show_report(state.answer)
        elif isinstance(state.answer, NeedsConsent):
            self._notice.hide()
            ask_consent(self._parent, state.answer, folder, consent, partial(self.join, folder))
        else:
            self._notice.show_failure(_FAILED, state.answer)

    def _show_report(self, report: SyncReport) -> None:
        lines = report.problems() + report.notes
        if len(lines) > _MAX_LINES:
            lines[_MAX_LINES:] = ["…"]
        summary = report.summary()
        title = f"{summary.capitalize()}." if report.is_partial else f"{_SYNCED}{summary}."
        show = self._notice.show_warning if lines else self._notice.show_result
        show(title, "\n".join(lines))
        if report.unrelated:
            folder = Path(report.folder)
            finding = f"{folder} also holds another project, which shares nothing with this one"
            merge = partial(self.join, folder, Consent(merge=True))
            self._notice.show_action("Merge…", partial(ask_to_merge, self._parent, finding, merge))

"""The Team menu's ways to exchange work, and the side bar's line on how that goes."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from prefdesk.store.store import Store
from prefdesk.sync import exchange
from prefdesk.sync.bundle import ENDING
from prefdesk.sync.intake import take_bundle
from prefdesk.sync.keeping_up import KeepingUp
from prefdesk_app.actions import Handlers
from prefdesk_app.sharing.dialogs import FolderDialog
from prefdesk_app.transfer.queue import Transfers
from prefdesk_app.widgets.basics import button, fill, restyle, row
from prefdesk_app.widgets.dialogs import choose_files, confirm
from prefdesk_app.widgets.notice import Notice

_BUNDLES = [f"Bundles (*{ENDING})", "All files (*)"]
_LAST_SYNC_SECONDS = 3
_MOST_LINES = 6
_FAILED = "It could not sync. Your labels are safe here."


class Sharing(QObject):
    joined = Signal()  # an empty project has got the team's work

    def __init__(self, parent: QWidget, store: Store, transfers: Transfers, notice: Notice) -> None:
        super().__init__(parent)
        self._parent, self._store, self._transfers, self._notice = parent, store, transfers, notice
        self._awaited = 0  # a sync that the user asked for, and that the notice follows
        self._is_joining = False
        self.syncing = KeepingUp(store.folder)
        self.status = button("", self._now, "link")
        self.line = fill(QWidget(), row(self.status, None))
        self.line.hide()
        notice.cancelled.connect(self._cancel)
        self._timer = QTimer(self, interval=300)
        self._timer.timeout.connect(self._show)
        self._timer.start()

    def handlers(self) -> Handlers:
        modes, name = QFileDialog.FileMode, f"{self._store.folder.name}{ENDING}"
        ask = partial(choose_files, self._parent, filters=_BUNDLES)
        return {
            "share": self._ask_folder,
            "sync": self._now,
            "save_bundle": partial(ask, "Save a bundle", modes.AnyFile, self._save, save_as=name),
            "open_bundle": partial(
                ask, "Take a bundle", modes.ExistingFile, lambda paths, _: self.join(paths[0])
            ),
        }

    def join(self, place: Path) -> None:
        """A shared folder, or a bundle."""
        if place.is_file():
            do = partial(self._transfers.start, "import", place, partial(self._take, place))
        else:
            do = partial(self._share, place)
        if not exchange.is_stranger(self._store, place):
            do()
            return
        text = (
            f"{place.name} holds work that shares nothing with this project. Each will get all "
            "that the other has, and they cannot be parted again. To keep them apart, use "
            "File > Join a team."
        )
        confirm(self._parent, "Merge two projects?", text, "Merge", do, is_final=True)

    def close(self) -> None:
        self._timer.stop()
        self.syncing.close(_LAST_SYNC_SECONDS)

    def _ask_folder(self) -> None:
        now, leave = exchange.shared_folder(self._store), partial(self._share, None)
        name = self._store.folder.name
        FolderDialog(
            self._parent, "Shared folder", now, self.join, "Sync", leave=leave, name=name
        ).open()

    def _share(self, folder: Path | None) -> None:
        self._is_joining = not self._store.clock()
        self._awaited = self.syncing.share(self._store, folder) * bool(folder)

    def _now(self) -> None:
        if exchange.shared_folder(self._store):
            self._awaited = self.syncing.now()
        else:
            self._ask_folder()

    def _cancel(self) -> None:
        if self._awaited and not self._transfers.work.busy:
            self._awaited = 0
            self.syncing.cancel()
            self._notice.show_result("Stopped syncing. It goes on in ten minutes.")

    def _save(self, paths: list[Path], _: str) -> None:
        def work(store: Store) -> list[str]:
            # The file dialog has asked about a file that is there.
            report = exchange.save_bundle(store, paths[0], self._watch, force=True)
            return [f"Wrote {paths[0].name}.", *report.notes]

        self._transfers.start("export", paths[0], work)

    def _take(self, path: Path, store: Store) -> list[str]:
        report = take_bundle(store, path, self._watch)
        return [f"{path.name}: {report.summary()}.", *report.problems()]

    def _watch(self, _: str, done: float) -> None:
        self._transfers.work.report(done)

    def _show(self) -> None:
        state, notice = self.syncing.state, self._notice
        self.status.setText(state.words)
        restyle(self.status, "troubled", state.is_troubled)
        self.line.setVisible(bool(state.words))
        if not state.failure and notice.title.text() == _FAILED:
            notice.hide()
        if not self._awaited or self._transfers.work.busy:
            return
        if state.asked < self._awaited:
            notice.show_progress(state.doing or "Syncing", state.done)
            return
        self._awaited = 0
        if isinstance(state.answer, str):
            notice.show_failure(_FAILED, state.answer)
        else:
            lines = state.answer.problems() + state.answer.notes
            text = "\n".join(lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES))
            show = notice.show_warning if lines else notice.show_result
            show(f"Synced: {state.answer.summary()}.", text)
            if self._is_joining and state.answer.received:
                self._is_joining = False
                self.joined.emit()

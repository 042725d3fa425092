"""The main window: the menus, and either the welcome screen or one open project."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QFileDialog, QMainWindow, QStackedWidget, QWidget

from prefdesk.errors import PrefdeskError, describe
from prefdesk.store.backup.listing import backup_files
from prefdesk.store.backup.restoring import Restored, restore
from prefdesk.store.sqlite.connecting import Damaged
from prefdesk.store.store import Store, is_project
from prefdesk.sync.bundle import ENDING
from prefdesk.sync.lab import own_copy
from prefdesk.system.logs import is_unexpected, log_error, report_uncaught
from prefdesk.system.plugins import current_plugins, project_plugins, use_project
from prefdesk.system.settings import default_annotator, load_settings, remember_project
from prefdesk.system.wording import count
from prefdesk_app.background import BackgroundTask
from prefdesk_app.keyboard.actions import (
    Handlers,
    apply_annotator_mode,
    bind_keys,
    build_actions,
    shortcut_text,
    without_overridden,
)
from prefdesk_app.keyboard.auto_repeat import AutoRepeatFilter
from prefdesk_app.keyboard.layouts import KeyboardLayoutFilter
from prefdesk_app.pages.welcome import WelcomePage
from prefdesk_app.sharing.consent import UNSENT_ADVICE, ask_to_close, unsent_title
from prefdesk_app.sharing.dialogs import FolderDialog
from prefdesk_app.shell.backup_scheduler import BackupScheduler
from prefdesk_app.shell.workspace import Workspace
from prefdesk_app.widgets.accessibility import announce
from prefdesk_app.widgets.basics import ElidedLabel, Label, column, fill, row
from prefdesk_app.widgets.dialogs import NewProjectDialog, choose_files
from prefdesk_app.widgets.notice import Notice, NoticeAction
from prefdesk_app.widgets.shortcuts import ShortcutsDialog

_FRAME = QSize(8, 44)  # what a window manager adds around us
_CANNOT_SAVE = "Nothing can be saved for now."


class MainWindow(QMainWindow):
    """The top-level window. It owns the actions, and sends each to its current handler."""

    def __init__(self, annotator: str | None = None) -> None:
        super().__init__()
        self._annotator = annotator
        self._is_for_annotators = load_settings(forgiving=True).annotator_mode
        self.workspace: Workspace | None = None
        self.commands = build_actions(self)
        bind_keys(self.commands)
        self._handlers: Handlers = {}
        self._is_annotator_mode = False
        self._may_leave_unsent = False
        for name, action in self.commands.items():
            action.triggered.connect(lambda _=False, name=name: self._handlers[name]())
        self.notice = Notice(banner=True)
        self.backup_scheduler = BackupScheduler(self)
        self.restoring = BackgroundTask(self)
        self.backup_scheduler.troubled.connect(self._warn_of_backups)
        self.restoring.finished.connect(lambda ending: ending())
        self.welcome = WelcomePage(self.commands, is_for_annotators=self._is_for_annotators)
        self.welcome.chosen.connect(self.open_project)
        self.welcome.joined.connect(self._ask_join)
        self._screens = QStackedWidget()
        content = column(self.notice, self._screens, gap=0, grow=self._screens)
        self.setCentralWidget(fill(QWidget(), content))
        self._screens.addWidget(self.welcome)
        self.message = ElidedLabel(look="hint")
        self.activity = Label(look="hint")
        line = row(self.message, self.activity, grow=self.message)
        self.statusBar().addWidget(fill(QWidget(), line, 14, 3), 1)
        self.statusBar().setSizeGripEnabled(False)
        self.commands["keys"].changed.connect(self._show_activity)
        self.setAcceptDrops(True)
        room = self.screen().availableSize() - _FRAME
        self.resize(QSize(1360, 860).boundedTo(room))
        self._set_workspace(None)
        self.create()
        # The filter that is installed last sees a key first.
        self.windowHandle().installEventFilter(KeyboardLayoutFilter(self, self.commands))
        self.windowHandle().installEventFilter(AutoRepeatFilter(self, self.commands))

    def open_project(self, folder: Path, *, create: bool = False) -> bool:
        """If it cannot be opened, says why and leaves the open project as it is."""
        try:
            with ExitStack() as undo:  # a store left open would stand in the way of a restore
                store = undo.enter_context(Store(folder, create=create))
                annotator = self._annotator or default_annotator()
                undo.callback(self._drop_unfinished_workspace)
                with project_plugins(store.folder):
                    workspace = Workspace(store, annotator, self.commands, self._screens)
                undo.pop_all()
        except (PrefdeskError, OSError, ValueError) as error:  # a damaged row may not parse
            if is_unexpected(error):
                log_error("opening a project", error)
            self.notice.show_failure("The project could not be opened.", describe(error))
            if backup_files(folder):
                self.notice.show_action(*self._restore_action(folder))
            return False
        self._set_workspace(workspace)
        warnings = [plugin.warning for plugin in current_plugins() if plugin.problem]
        if warnings and not workspace.is_annotator_mode and self.notice.isHidden():
            self.notice.show_warning("Some plugins are not in use.", "\n".join(warnings))
        if store.db.read_only_reason:
            self.notice.show_warning(_CANNOT_SAVE, store.db.read_only_reason)
        with suppress(PrefdeskError, OSError):  # a read-only home must not stop anyone labelling
            remember_project(store.folder)
        return True

    def show_error(self, error: BaseException) -> None:
        """For one that nothing else caught."""
        if isinstance(error, Damaged) and self.workspace:
            remedy = self._restore_action(self.workspace.store.folder)
            self.notice.show_warning("Part of the project cannot be read.", str(error), remedy)
        else:
            self.notice.show_failure("Something went wrong.", describe(error))

    def closeEvent(self, event: QCloseEvent) -> None:
        sharing = self.workspace.sharing if self.workspace else None
        if sharing and not self._may_leave_unsent and (unsent := sharing.send_last_labels()):
            event.ignore()
            ask_to_close(self, unsent, sharing.syncing.state.failure, self._close_anyway)
            return
        self.restoring.abandon()
        if self.workspace:
            self.workspace.shutdown()
            self.workspace = None
        use_project(None)
        self.backup_scheduler.follow(None)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _paths(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = _paths(event.mimeData())
        if len(paths) == 1 and (is_project(paths[0]) or backup_files(paths[0])):
            self.open_project(paths[0])
        elif len(paths) == 1 and paths[0].suffix == ENDING:
            if self.workspace:
                self.workspace.sharing.join(paths[0])
            else:
                self._ask_join(paths[0])
        elif self._is_annotator_mode:
            self.message.setText("Only a lead can import.")
        elif self.workspace:
            self.workspace.transfers.import_files(paths)
        elif paths:
            self._ask_new(paths)

    def _drop_unfinished_workspace(self) -> None:
        """One is built inside the window, since moving it there would restyle all its widgets."""
        for workspace in self._screens.findChildren(Workspace):
            if workspace is not self.workspace:
                workspace.deleteLater()

    def _close_anyway(self) -> None:
        self._may_leave_unsent = True
        self.close()

    def _set_workspace(self, workspace: Workspace | None) -> None:
        unsent = 0
        if self.workspace:
            unsent = self.workspace.shutdown()
            self._screens.removeWidget(self.workspace)
            self.workspace.deleteLater()
        self.workspace = workspace
        use_project(workspace.store.folder if workspace else None)
        self.backup_scheduler.follow(workspace.store.folder if workspace else None)
        self._update_actions()
        self.notice.hide()
        if unsent:
            title = f"In the project that you closed, {unsent_title(unsent)}."
            self.notice.show_warning(title, UNSENT_ADVICE)
        self.message.clear()
        self._show_activity()
        self.setWindowTitle(workspace.windowTitle() if workspace else "Prefdesk")
        if workspace:
            workspace.windowTitleChanged.connect(self.setWindowTitle)
            workspace.changed.connect(self._update_actions)
            workspace.renamed.connect(self._take_name)
            workspace.status_message.connect(self.message.setText)
            workspace.status_message.connect(partial(announce, self))
            workspace.status_message.connect(self._drop_spent_warning)
            workspace.runs_changed.connect(self._show_activity)
            self._screens.addWidget(workspace)
        else:
            self.welcome.refresh()
        self._screens.setCurrentWidget(workspace or self.welcome)

    def _take_name(self, annotator: str) -> None:
        self._annotator = annotator

    def _update_actions(self) -> None:
        """Gathers the handlers that apply now, and enables just those actions."""
        restricted = self.workspace.is_annotator_mode if self.workspace else self._is_for_annotators
        if restricted != self._is_annotator_mode:
            self._is_annotator_mode = restricted
            apply_annotator_mode(self, self.commands, annotator_mode=restricted)
        self._handlers = {
            "new": self._ask_new,
            "open": self._ask_open,
            "join": lambda: FolderDialog(self, "Join a team", None, self._ask_join, "Next").open(),
            "sample": self._open_sample,
            "quit": self.close,
            "keys": lambda: ShortcutsDialog(self, self.commands).open(),
            "about": self._show_about,
        }
        if self._is_for_annotators:
            del self._handlers["new"]
        if self.workspace:
            self._handlers |= without_overridden(self.workspace.handlers())
            self._handlers["close"] = lambda: self._set_workspace(None)
            if not restricted:
                self._handlers["backups"] = partial(self._ask_backup, self.workspace.store.folder)
        if self.restoring.busy:
            self._handlers = {"quit": self.close}
        self._screens.setEnabled(not self.restoring.busy)
        for name, action in self.commands.items():
            action.setEnabled(name in self._handlers)

    def _show_activity(self) -> None:
        active = self.workspace.active_runs if self.workspace else 0
        runs = f"{count(active, 'run')} active · " if active else ""
        self.activity.setText(f"{runs}{shortcut_text(self.commands['keys'])} for keys")

    def _show_about(self) -> None:
        from prefdesk_app.shell.dialogs.about import AboutDialog

        AboutDialog(self).open()

    def _open_sample(self) -> None:
        from prefdesk.demo import make_demo  # it loads every reader, which would slow the start

        self.open_project(make_demo())

    def _ask_new(self, files: Sequence[Path] = ()) -> None:
        def create(folder: Path) -> None:
            if self.open_project(folder, create=True) and self.workspace:
                self.workspace.transfers.import_files(files)

        NewProjectDialog(self, files[0].name.partition(".")[0] if files else "", create).open()

    def _ask_join(self, shared: Path) -> None:
        """A shared folder, or a bundle. Joining twice would make two copies on one machine."""
        recent = [Path(each) for each in load_settings(forgiving=True).recent]
        if mine := own_copy(shared.resolve(), recent):
            self.open_project(mine)
            return
        name = shared.stem if shared.is_file() else f"{shared.name} (mine)"
        join = partial(self._join, shared=shared)
        NewProjectDialog(self, name, join, joins=True).open()

    def _join(self, folder: Path, shared: Path) -> None:
        if self.open_project(folder, create=True) and self.workspace:
            self.workspace.sharing.join(shared)

    def _is_open(self, folder: Path) -> bool:
        return bool(self.workspace and self.workspace.store.folder == folder.expanduser().resolve())

    def _restore_action(self, folder: Path) -> NoticeAction:
        return "Restore a backup…", partial(self._ask_backup, folder)

    def _drop_spent_warning(self) -> None:
        can_save = self.workspace and not self.workspace.store.db.read_only_reason
        if can_save and self.notice.title.text() == _CANNOT_SAVE:
            self.notice.hide()

    def _warn_of_backups(self, problem: str) -> None:
        self.notice.show_warning("The project is not being backed up.", problem)

    def _ask_backup(self, folder: Path) -> None:
        from prefdesk_app.shell.dialogs.backups import BackupsDialog

        chosen = partial(self._restore, folder)
        BackupsDialog(self, folder, chosen, is_open=self._is_open(folder)).open()

    def _restore(self, folder: Path, name: str) -> None:
        before = self.workspace.store.folder if self.workspace else None

        def work() -> Callable[[], None]:
            try:
                return partial(self._restored, folder, restore(folder, name))
            except Exception as error:  # whatever it was, the window must come back to life
                if is_unexpected(error):
                    report_uncaught(error)
                return partial(self._not_restored, folder, before, error)

        if self._is_open(folder):  # a restore keeps the present state by itself
            self.backup_scheduler.follow(None, back_up=False)
        self._set_workspace(None)
        self.restoring.start(work)
        self._update_actions()
        self.notice.show_result("Restoring…", "The project opens again when that is done.")

    def _restored(self, folder: Path, done: Restored) -> None:
        self._update_actions()
        if self.open_project(folder):
            self.notice.show_result(f"Restored {done.backup.summary}.", " ".join(done.sentences()))

    def _not_restored(self, folder: Path, before: Path | None, error: Exception) -> None:
        self._update_actions()
        if before:
            self.open_project(before)
        self.notice.show_failure("The backup was not restored.", describe(error))
        self.notice.show_action(*self._restore_action(folder))

    def _ask_open(self) -> None:
        mode = QFileDialog.FileMode.Directory
        choose_files(self, "Open a project", mode, lambda paths, _: self.open_project(paths[0]))


def _paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]

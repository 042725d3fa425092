"""The main window: the menus, and either the welcome screen or one open project."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QMimeData, QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QFileDialog, QMainWindow, QStackedWidget, QWidget

from prefdesk.demo import make_demo
from prefdesk.errors import PrefdeskError, describe
from prefdesk.settings import default_annotator, remember_project
from prefdesk.store.store import Store, is_project
from prefdesk.sync.bundle import ENDING
from prefdesk.wording import count
from prefdesk_app.actions import Handlers, bind_keys, build_actions, key_of
from prefdesk_app.held_keys import HeldKeys
from prefdesk_app.pages.welcome import WelcomePage
from prefdesk_app.sharing.dialogs import ask_to_join
from prefdesk_app.widgets.basics import Label, Line, column, fill, row
from prefdesk_app.widgets.dialogs import NewProjectDialog, choose_files
from prefdesk_app.widgets.keys import KeysDialog
from prefdesk_app.widgets.notice import Notice
from prefdesk_app.workspace import Workspace

_FRAME = QSize(8, 44)  # what a window manager adds around us


class Window(QMainWindow):
    def __init__(self, annotator: str | None = None) -> None:
        super().__init__()
        self._annotator = annotator
        self.workspace: Workspace | None = None
        self.commands = build_actions(self)
        bind_keys(self.commands)
        self._handlers: Handlers = {}
        for name, action in self.commands.items():
            action.triggered.connect(lambda _=False, name=name: self._handlers[name]())
        self.notice = Notice(banner=True)
        self.welcome = WelcomePage(self.commands)
        self.welcome.chosen.connect(self.open_project)
        self._screens = QStackedWidget()
        self._screens.addWidget(self.welcome)
        content = column(self.notice, self._screens, gap=0, grow=self._screens)
        self.setCentralWidget(fill(QWidget(), content))
        self.message, self.activity = Line(look="hint"), Label(look="hint")
        line = row(self.message, self.activity, grow=self.message)
        self.statusBar().addWidget(fill(QWidget(), line, 14, 3), 1)
        self.statusBar().setSizeGripEnabled(False)
        self.commands["keys"].changed.connect(self._show_activity)
        self.setAcceptDrops(True)
        room = self.screen().availableSize() - _FRAME
        self.resize(QSize(1360, 860).boundedTo(room))
        self._set_workspace(None)
        self.create()
        self.windowHandle().installEventFilter(HeldKeys(self, self.commands))

    def open_project(self, folder: Path, *, create: bool = False) -> bool:
        """If it cannot be opened, says why and leaves the open project as it is."""
        try:
            store = Store(folder, create=create)
            workspace = Workspace(store, self._annotator or default_annotator(), self.commands)
        except (PrefdeskError, OSError) as error:
            self.notice.show_failure("The project could not be opened.", describe(error))
            return False
        self._set_workspace(workspace)
        with suppress(OSError):  # a read-only home folder must not keep anyone from labelling
            remember_project(store.folder)
        return True

    def closeEvent(self, _: QCloseEvent) -> None:
        if self.workspace:
            self.workspace.shut()
            self.workspace = None

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _paths(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = _paths(event.mimeData())
        if len(paths) == 1 and is_project(paths[0]):
            self.open_project(paths[0])
        elif len(paths) == 1 and paths[0].suffix == ENDING:
            if self.workspace:
                self.workspace.sharing.join(paths[0])
            else:
                ask_to_join(self, self._join, paths[0])
        elif self.workspace:
            self.workspace.transfers.import_files(paths)
        elif paths:
            self._ask_new(paths)

    def _set_workspace(self, workspace: Workspace | None) -> None:
        if self.workspace:
            self.workspace.shut()
            self._screens.removeWidget(self.workspace)
            self.workspace.deleteLater()
        self.workspace = workspace
        self._offer_actions()
        self.notice.hide()
        self.message.clear()
        self._show_activity()
        self.setWindowTitle(f"{workspace.store.name} - Prefdesk" if workspace else "Prefdesk")
        if workspace:
            workspace.changed.connect(self._offer_actions)
            workspace.said.connect(self.message.setText)
            workspace.feed.changed.connect(self._show_activity)
            self._screens.addWidget(workspace)
        else:
            self.welcome.refresh()
        self._screens.setCurrentWidget(workspace or self.welcome)

    def _offer_actions(self) -> None:
        self._handlers = {
            "new": self._ask_new,
            "open": self._ask_open,
            "join": lambda: ask_to_join(self, self._join),
            "sample": lambda: self.open_project(make_demo()),
            "quit": self.close,
            "keys": lambda: KeysDialog(self, self.commands).open(),
        }
        if self.workspace:
            self._handlers |= self.workspace.handlers()
            self._handlers["close"] = lambda: self._set_workspace(None)
        for name, action in self.commands.items():
            action.setEnabled(name in self._handlers)

    def _show_activity(self) -> None:
        active = sum(s.active for s in self.workspace.feed.statuses) if self.workspace else 0
        runs = f"{count(active, 'run')} active · " if active else ""
        self.activity.setText(f"{runs}{key_of(self.commands['keys'])} for keys")

    def _ask_new(self, files: Sequence[Path] = ()) -> None:
        def create(folder: Path) -> None:
            if self.open_project(folder, create=True) and self.workspace:
                self.workspace.transfers.import_files(files)

        NewProjectDialog(self, files[0].name.partition(".")[0] if files else "", create).open()

    def _join(self, folder: Path, shared: Path) -> None:
        if self.open_project(folder, create=True) and self.workspace:
            self.workspace.sharing.join(shared)

    def _ask_open(self) -> None:
        mode = QFileDialog.FileMode.Directory
        choose_files(self, "Open a project", mode, lambda paths, _: self.open_project(paths[0]))


def _paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]

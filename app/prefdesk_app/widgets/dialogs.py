"""The window's small dialogs. None blocks: each calls back when it is accepted."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QDateTime, QLocale, Qt
from PySide6.QtGui import QCloseEvent, QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit, QTreeView, QWidget

from prefdesk.store.store import is_project
from prefdesk.system.file_names import contents, why_unportable
from prefdesk_app.widgets.basics import Label, LayoutItem, button, column, fill, row
from prefdesk_app.widgets.fields import ComboBox, TextField, line_field

_DATES = 3
_LONG_DATE = QDateTime(2028, 12, 28, 22, 58, 0)
_PROJECT = "A project is a folder that holds its labels and its runs."
_OWN_COPY = "You label in a copy of the team's project. Keep it on this computer."


class Dialog(QDialog):
    """The base of all dialogs. Esc and the window's close button ask before typed text is lost."""

    def __init__(self, parent: QWidget | None, title: str) -> None:
        super().__init__(parent)
        self._opened_with: dict[QLineEdit, str] = {}
        self._cancel: QWidget | None = None
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if parent:  # without a window manager, nothing else gives the keys back to the window
            self.finished.connect(parent.window().activateWindow)

    def lay_out(
        self,
        *items: LayoutItem,
        verb: str,
        cancel: str = "Cancel",
        grow: LayoutItem = None,
        note: LayoutItem = None,
    ) -> None:
        """A `note` stands beside the buttons. Without a `cancel` there is only one."""
        self.confirm = button(verb, self.accept, "primary")
        self.confirm.setDefault(True)
        self._cancel = button(cancel, self.reject) if cancel else None
        buttons = row(note, *([self._cancel] if self._cancel else []), self.confirm, grow=note)
        title = Label(self.windowTitle(), "title")
        fill(self, column(title, *items, buttons, gap=14, grow=grow), 24, 20)

    def accept_on_ctrl_enter(self) -> None:
        """For a dialog with a field in which Enter starts a line."""
        for key in ("Ctrl+Return", "Ctrl+Enter"):
            QShortcut(QKeySequence(key), self).activated.connect(self.accept)

    def open(self) -> None:
        self._opened_with = {line: line.text() for line in self.findChildren(QLineEdit)}
        super().open()
        if self._cancel and self.focusWidget() is self.confirm and not self.confirm.isDefault():
            self._cancel.setFocus()  # a stray Space must not confirm what Enter does not
        self.activateWindow()

    def has_unsaved_work(self) -> bool:
        lines = [line for line in self.findChildren(QLineEdit) if line.isModified()]
        if any(line.text() != self._opened_with.get(line, "") for line in lines):
            return True
        return any(field.is_edited for field in self.findChildren(TextField))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Cancel) and self.has_unsaved_work():
            self._ask_to_discard()
        else:
            super().keyPressEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.isVisible() and self.has_unsaved_work():
            event.ignore()
            self._ask_to_discard()
        else:
            super().closeEvent(event)

    def _ask_to_discard(self) -> None:
        confirm(self, "Discard what you typed?", "It has not been saved.", "Discard", self.reject)


def choose_files(
    parent: QWidget,
    title: str,
    mode: QFileDialog.FileMode,
    chosen: Callable[[list[Path], str], object],
    filters: Sequence[str] = (),
    save_as: str = "",
) -> None:
    """`chosen` gets the paths, and the filter that was selected."""
    dialog = QFileDialog(parent, title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(mode)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly, mode == QFileDialog.FileMode.Directory)
    if filters:
        dialog.setNameFilters(filters)
    if save_as:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(Path(save_as).suffix)
        dialog.selectFile(save_as)
    dialog.finished.connect(parent.window().activateWindow)

    def accepted() -> None:
        # As a path is typed, Qt's own dialog can leave a folder on the way to it selected too.
        paths = [Path(name) for name in dialog.selectedFiles()]
        ends = [path for path in paths if not any(path in other.parents for other in paths)]
        chosen(ends, dialog.selectedNameFilter())

    dialog.accepted.connect(accepted)
    dialog.resize(820, 500)
    dialog.open()
    dialog.activateWindow()
    if files := dialog.findChild(QTreeView, "treeView"):  # Qt's own dialog cuts its dates short
        widest = QLocale.system().toString(_LONG_DATE, QLocale.FormatType.ShortFormat)
        files.setColumnWidth(_DATES, files.fontMetrics().horizontalAdvance(widest) + 24)


class NewProjectDialog(Dialog):
    """Asks for a new project's name and parent folder."""

    def __init__(
        self,
        parent: QWidget,
        name: str,
        create: Callable[[Path], object],
        *,
        joins: bool = False,
    ) -> None:
        super().__init__(parent, "Your own copy" if joins else "New project")
        self.setMinimumWidth(520)
        self.name = line_field("Name", name)
        self.place = line_field("In the folder", str(Path.home()))
        self.problem = Label(look="error", wrap=True)
        self.lay_out(
            Label(_OWN_COPY if joins else _PROJECT, "muted"),
            column(Label("Name", "heading"), self.name, gap=4),
            column(
                Label("In the folder", "heading"),
                row(self.place, button("Choose…", self._choose), gap=8),
                self.problem,
                gap=4,
            ),
            verb="Join" if joins else "Create",
        )
        self.name.selectAll()
        self.name.textChanged.connect(self._check)
        self.place.textChanged.connect(self._check)
        self.accepted.connect(lambda: create(self._folder()))
        self._check()

    def _folder(self) -> Path:
        return Path(self.place.text().strip()).expanduser() / self.name.text().strip()

    def _choose(self) -> None:
        mode = QFileDialog.FileMode.Directory
        choose_files(self, "Choose a folder", mode, lambda p, _: self.place.setText(str(p[0])))

    def _check(self) -> None:
        problem = ""
        try:
            if why := why_unportable(self.name.text().strip()):
                problem = why
            elif self.name.text().strip() and is_project(self._folder()):
                problem = "There is already a project of that name here."
            elif self.name.text().strip() and contents(self._folder()):
                problem = "A folder of that name is here already, and is not empty."
        except (OSError, RuntimeError) as error:
            problem = str(error)
        self.problem.setText(problem)
        self.confirm.setEnabled(bool(self.name.text().strip()) and not problem)


class AnnotatorDialog(Dialog):
    """Asks for the name that labels are saved under."""

    def __init__(
        self, parent: QWidget, name: str, change: Callable[[str], object], team: Sequence[str] = ()
    ) -> None:
        super().__init__(parent, "Who is labelling?")
        self.name = line_field("Annotator", name)
        about = Label("Each label is saved under this name, and each name has its own queue.")
        self.team = ComboBox("On the team", {"": "Choose from the team…"} | {n: n for n in team})
        self.team.activated.connect(lambda: self.name.setText(self.team.value or name))
        self.lay_out(about, self.name, self.team, verb="Change")
        self.team.setVisible(bool(team))
        self.name.selectAll()
        self.name.textChanged.connect(lambda text: self.confirm.setEnabled(bool(text.strip())))
        self.accepted.connect(lambda: change(self.name.text().strip()))


def confirm(
    parent: QWidget,
    title: str,
    text: str,
    verb: str,
    do: Callable[[], object],
    *,
    is_final: bool = False,
) -> None:
    """Enter does not confirm what `is_final`."""
    dialog = Dialog(parent, title)
    dialog.setMinimumWidth(480)
    dialog.lay_out(Label(text, wrap=True), verb=verb)
    dialog.confirm.setDefault(not is_final)
    dialog.accepted.connect(do)
    dialog.open()

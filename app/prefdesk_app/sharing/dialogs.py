"""Choosing a shared folder, and joining a team by one."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from prefdesk_app.widgets.basics import Label, button, row
from prefdesk_app.widgets.dialogs import Dialog, NewProjectDialog, choose_files
from prefdesk_app.widgets.fields import line_field

_ABOUT = (
    "Each workstation keeps its own project, and they exchange work through a folder that all of "
    "them reach: a network share, a cloud-synced folder or a memory stick."
)
_ACCESS = "Whoever can read the folder sees every label, and whoever can write to it can add more."


def ask_to_join(
    parent: QWidget, join: Callable[[Path, Path], object], shared: Path | None = None
) -> None:
    """`join` gets the new project's folder, and the shared folder or the bundle."""

    def name_it(place: Path) -> None:
        name = place.stem if place.is_file() else f"{place.name} (mine)"
        NewProjectDialog(parent, name, lambda folder: join(folder, place), "Your own copy").open()

    if shared:
        name_it(shared)
    else:
        FolderDialog(parent, "Join a team", None, name_it, verb="Next").open()


class FolderDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        title: str,
        now: Path | None,
        chosen: Callable[[Path], object],
        *,
        verb: str,
        leave: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(parent, title)
        self.setFixedWidth(560)
        self.place = line_field("Shared folder", str(now or ""), hint="The team's folder")
        self.problem = Label(look="error", wrap=True)
        self.leave = button("Stop sharing", self.reject, "link")
        if leave:
            self.leave.clicked.connect(leave)
        self.lay_out(
            Label(_ABOUT, "muted", wrap=True),
            row(self.place, button("Choose…", self._choose), gap=8),
            self.problem,
            Label(_ACCESS, "hint", wrap=True),
            verb=verb,
            note=row(self.leave, None),
        )
        self.leave.setVisible(bool(now and leave))
        self.place.textChanged.connect(self._changed)
        self.accepted.connect(lambda: chosen(self._folder()))
        self._changed()

    def accept(self) -> None:
        # Not as it is typed: each look at a share that is down could hang the window.
        try:
            problem = "" if self._folder().is_dir() else "There is no such folder."
            if (self._folder() / "project.db").exists():
                problem = "That is a project. Choose a folder apart from it."
        except (OSError, RuntimeError) as error:
            problem = str(error)
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        if not problem:
            super().accept()

    def _folder(self) -> Path:
        return Path(self.place.text().strip()).expanduser()

    def _changed(self) -> None:
        self.problem.hide()
        self.confirm.setEnabled(bool(self.place.text().strip()))

    def _choose(self) -> None:
        mode = QFileDialog.FileMode.Directory
        choose_files(self, "The shared folder", mode, lambda p, _: self.place.setText(str(p[0])))

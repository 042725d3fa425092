"""The dialog that writes a study's report, and the table of each annotator's hours."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFileDialog, QWidget

from prefdesk.errors import PrefdeskError, describe
from prefdesk.report.writing import ReportRequest
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row
from prefdesk_app.widgets.dialogs import Dialog, choose_files, confirm
from prefdesk_app.widgets.fields import line_field

_ABOUT = "The data, guidelines, agreement, time spent and runs. It holds no prompt or reply."


class _FileChoice(QWidget):
    """A file that may be written: its check box, and its path."""

    def __init__(self, title: str, kind: str, proposed: Path) -> None:
        super().__init__()
        self._proposed = proposed
        self._kind = kind
        self.wanted = QCheckBox(title)
        self.wanted.setChecked(True)
        self.file = line_field(f"{kind} file", str(proposed))
        choose = button("Choose…", self._choose)
        choose.setAccessibleName(f"Choose the {kind} file")
        for control in (self.file, choose):
            self.wanted.toggled.connect(control.setEnabled)
        fill(self, column(self.wanted, row(self.file, choose, gap=8), gap=4))

    def path(self) -> Path | None:
        """A bare name goes beside the project: a window has no current folder that a user knows."""
        if not self.wanted.isChecked():
            return None
        if not self.file.text().strip():
            raise PrefdeskError(f"Name the {self._kind} file.")
        return self._proposed.parent / Path(self.file.text().strip()).expanduser()

    def _choose(self) -> None:
        kinds = [f"{self._kind} (*{self._proposed.suffix})"]
        name = self.file.text().strip() or str(self._proposed)

        def take(paths: list[Path], _: str) -> None:
            self.file.setText(str(paths[0]))

        choose_files(self, "Write to", QFileDialog.FileMode.AnyFile, take, kinds, name)


class ReportDialog(Dialog):
    """Asks which files to write and where. It asks again before a user's own file is replaced."""

    def __init__(
        self, parent: QWidget, project: Path, start: Callable[[ReportRequest], object]
    ) -> None:
        super().__init__(parent, "Write a report")
        self._project = project
        self._start = start
        page, hours = (project.with_name(project.name + x) for x in ("-report.html", "-hours.csv"))
        self.page = _FileChoice("The report, as one web page", "HTML", page)
        self.hours = _FileChoice("Each annotator’s hours and items", "CSV", hours)
        self.hours.wanted.setChecked(False)
        self.names = QCheckBox("Give annotators’ real names, not pseudonyms")
        self.outcome = Label(wrap=True)
        self.outcome.setMinimumWidth(1)  # a long path must not widen the dialog
        about = Label(_ABOUT, "muted", wrap=True)
        self.lay_out(about, self.page, self.hours, self.names, self.outcome, None, verb="Write")
        self.setMinimumWidth(620)
        for choice in (self.page, self.hours):
            choice.wanted.toggled.connect(self._check)
            choice.file.textChanged.connect(self._check)
        self._check()

    def accept(self) -> None:
        if not self._check():
            return
        request = self._request()
        try:
            request.check(self._project)
        except PrefdeskError:
            there = " and ".join(path.name for path in request.files.values() if path.exists())
            text = f"What is in {there} would be lost. It is not an unchanged earlier report."
            forced = replace(request, force=True)
            confirm(self, "Replace it?", text, "Replace", lambda: self._end(forced), is_final=True)
        else:
            self._end(request)

    def _end(self, request: ReportRequest) -> None:
        super().accept()
        self._start(request)

    def _request(self) -> ReportRequest:
        return ReportRequest(self.page.path(), self.hours.path(), self.names.isChecked())

    def _check(self) -> bool:
        problem = outcome = ""
        try:
            request = self._request()
            replace(request, force=True).check(self._project)
            outcome = " ".join(
                f"{'Replaces' if path.exists() else 'Writes'} {path.name}."
                for path in request.files.values()
            )
            problem = "" if outcome else "Choose a file to write."
        except (PrefdeskError, OSError, RuntimeError, ValueError) as error:
            problem = describe(error)
        restyle(self.outcome, "look", "error" if problem else "hint")
        self.outcome.setText(problem or outcome)
        self.confirm.setEnabled(not problem)
        return not problem

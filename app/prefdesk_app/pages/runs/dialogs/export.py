"""Saving a policy or a reward model for use outside Prefdesk."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError, describe
from prefdesk.recipes.method import method_of
from prefdesk.runs.export.model import bring_along_advice, export_model, export_target
from prefdesk.runs.watching import RunView
from prefdesk.system.file_names import contents
from prefdesk_app.pages.runs.dialogs.checkpoints import CheckpointComboBox
from prefdesk_app.pages.runs.dialogs.inference import InferenceDialog
from prefdesk_app.widgets.basics import Label, button, column, restyle, row
from prefdesk_app.widgets.dialogs import choose_files
from prefdesk_app.widgets.fields import ComboBox, line_field, titled
from prefdesk_app.widgets.inference_status import InferenceStatus

_KINDS = {"adapter": "Adapter", "merged": "Merged model"}
_ABOUT = {
    "adapter": "Small. It loads over its base model, wherever peft is installed.",
    "control": "It loads with stable-baselines3.",
    "full": "A whole model, in float32. It loads with transformers alone.",
    "merged": "It loads without peft. As large as its base model, or twice that in float32.",
}


class ExportModelDialog(InferenceDialog):
    """Asks for a checkpoint, a form and a folder, and exports the model there."""

    exported = Signal(str)  # where to, with what to bring along

    def __init__(self, parent: QWidget, project: Path, view: RunView) -> None:
        super().__init__(parent, f"Export {view.status.name}", project)
        self._project = project
        self._run = view.status.name
        self.saved = CheckpointComboBox(view)
        self.kind = ComboBox("Save as", _KINDS)
        self._about = Label(look="hint", wrap=True)
        self.problem = Label(wrap=True)
        self.problem.setMinimumWidth(1)
        self.folder = line_field("Folder", str(project.parent / f"{project.name}-{self._run}"))
        method = method_of(view.status.method)
        is_whole = view.recipe.get("tuning") == "full" or method.trains_reward
        self._only_form = "full" if is_whole else None
        if method.policy == "actions":
            self._only_form = "control"
        self.kind.activated.connect(self._check)
        self.folder.textChanged.connect(self._check)
        self.inference_status = InferenceStatus(self.inference)
        self.inference_status.answered.connect(self._finish)
        self.inference_status.busy_changed.connect(self._check)
        kinds = titled("Save as", self.kind)
        choices = row(titled("Checkpoint", self.saved), kinds, gap=14)
        place = row(self.folder, button("Choose…", self._choose), gap=8)
        self._inputs = titled("Folder", place, self.problem)
        self.lay_out(
            Label("Its model card, README.md, says what it was trained on.", "muted"),
            column(choices, self._about, gap=4),
            self._inputs,
            None,
            verb="Export",
            cancel="Close",
            note=self.inference_status,
        )
        kinds.setVisible(not self._only_form)
        self.setMinimumWidth(620)
        self._check()

    def accept(self) -> None:
        """It closes once the export is whole."""
        project = self._project
        run = self._run
        folder = self.folder.text().strip()
        merged = self.kind.value == "merged"
        step = self.saved.step
        progress = self.inference_status.progress
        self.inference_status.submit(
            "Exporting",
            lambda inference: export_model(
                project, run, folder, inference, merged=merged, step=step, progress=progress
            ),
        )

    def _finish(self, exported: Json) -> None:
        advice = bring_along_advice(exported)
        self.exported.emit(f"{exported['folder']}. {advice}" if advice else exported["folder"])
        super().accept()

    def _choose(self) -> None:
        def take(paths: list[Path], _: str) -> None:
            in_use = bool(contents(paths[0]))
            self.folder.setText(str(paths[0] / self._run if in_use else paths[0]))

        choose_files(self, "Choose a folder", QFileDialog.FileMode.Directory, take)

    def _check(self) -> None:
        self._about.setText(_ABOUT[self._only_form or self.kind.value])
        problem = ""
        busy = self.inference_status.busy
        try:
            # While it works, and just after a cancel, the folder may hold the export's own files.
            if not self.inference_status.work.busy:
                export_target(self.folder.text().strip())
        except (PrefdeskError, OSError) as error:
            problem = describe(error)
        restyle(self.problem, "look", "error" if problem else "hint")
        self.problem.setText(problem or "A new or an empty one. Nothing is overwritten.")
        restyle(self.folder, "wrong", bool(problem))
        for widget in (self.saved, self.kind, self._inputs):
            widget.setEnabled(not busy)
        self.confirm.setEnabled(not problem and not busy)

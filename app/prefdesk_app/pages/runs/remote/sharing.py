"""The dialog for what other machines see of a run, and may do to it."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QWidget

from prefdesk.runs.remote.sharing import RunSharing, share_run
from prefdesk_app.pages.runs.feed import RunCommand
from prefdesk_app.widgets.basics import Label, column
from prefdesk_app.widgets.dialogs import Dialog

_ABOUT = (
    "If the project has a shared folder, the run's state, curves and alarms go there. Whoever "
    "can read the folder can see them. Annotators' copies take none of it."
)


class RunSharingDialog(Dialog):
    """Edits a run's `RunSharing`."""

    def __init__(
        self,
        parent: QWidget,
        project: Path,
        name: str,
        sharing: RunSharing,
        submit: Callable[[RunCommand], None],
    ) -> None:
        super().__init__(parent, f"Share {name}")
        self.setMinimumWidth(520)
        self.shown = QCheckBox("Show it on other machines")
        self.rollouts = QCheckBox("Include a sample of its prompts and replies")
        self.outside_prompts = QCheckBox("Even prompts that the project does not hold")
        self.control = QCheckBox("Let anyone who can write to the folder pause or stop it")
        self.shown.setChecked(sharing.visible)
        self.rollouts.setChecked(sharing.rollouts)
        self.outside_prompts.setChecked(sharing.outside_prompts)
        self.control.setChecked(bool(sharing.control))
        for box in (self.rollouts, self.outside_prompts, self.control):
            box.setEnabled(sharing.visible)
            self.shown.toggled.connect(box.setEnabled)
        boxes = column(self.shown, self.rollouts, self.outside_prompts, self.control, gap=8)
        self.lay_out(Label(_ABOUT, "muted", wrap=True), boxes, verb="Save")
        self.accepted.connect(lambda: submit(self._command(project, name)))

    def _command(self, project: Path, name: str) -> RunCommand:
        boxes = {
            "visible": self.shown,
            "rollouts": self.rollouts,
            "outside_prompts": self.outside_prompts,
            "control": self.control,
        }
        choices = {key: box.isChecked() for key, box in boxes.items()}

        def save() -> None:
            share_run(project, name, **choices)

        return save

"""Small dialogs on a run: its settings as it goes, a retrain, its name, its note, its deletion."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QCheckBox, QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields
from prefdesk.recipes.method import METHODS
from prefdesk.runs.changes import WEIGHT, check_changes
from prefdesk.runs.scheduler.run_names import name_problem
from prefdesk.runs.state.deleted import KEPT_DAYS
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.state.status import Status
from prefdesk.runs.steering import RetrainPlan, retrain_warning
from prefdesk.runs.watching import RunView
from prefdesk.system.wording import file_size
from prefdesk_app.forms.schema_form import SchemaField, SchemaForm
from prefdesk_app.widgets.basics import Label
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import TextField


class ChangeDialog(Dialog):
    """Edits the settings that a run can change while it trains."""

    def __init__(
        self, parent: QWidget, project: Path, view: RunView, change: Callable[[Json], object]
    ) -> None:
        super().__init__(parent, f"Change {view.status.name}")
        self._path = run_path(project, view.status.name)
        schema = METHODS[view.status.method].fields
        self.form = SchemaForm({key: schema.get(key) or _weight_key(key) for key in view.settings})
        self.form.set_values(view.settings)
        self.form.edited.connect(self._check)
        about = Label("It holds from the next step, and is marked on the plots.", "muted")
        self.lay_out(about, self.form, verb="Change")
        self.setMinimumWidth(520)
        self.accepted.connect(lambda: change(self.form.values()))

    @property
    def fields(self) -> dict[str, SchemaField]:
        return self.form.fields

    def _check(self) -> None:
        problems = {}
        try:
            with RunFolder(self._path) as run:
                check_changes(run, self.form.values())
        except BadFields as error:
            problems = error.problems
        self.form.show_problems(problems)
        self.confirm.setEnabled(not problems)


def _weight_key(key: str) -> FieldInfo:
    return FieldInfo(title=f"Weight of {key.removeprefix(WEIGHT)}", description="In the reward.")


class RetrainDialog(Dialog):
    """Asks before a retrain stops a live run, and whether its later changes are kept."""

    def __init__(
        self, parent: QWidget, status: Status, plan: RetrainPlan, retrain: Callable[[bool], object]
    ) -> None:
        super().__init__(parent, f"Retrain {status.name}")
        start = f"step {plan.step:,}" if plan.step else "the starting model"
        words = retrain_warning(status, plan) if status.active else f"It goes on from {start}."
        self.about = Label(words, wrap=True)
        self.changes = Label("\n".join(plan.change_lines))
        self.keep = QCheckBox("Keep these changes")
        self.keep.setChecked(True)
        later = Label("After that, these were changed:", "muted"), self.changes, self.keep
        verb = "Stop and retrain" if status.active else "Retrain"
        self.lay_out(self.about, *(later if plan.later_changes else ()), verb=verb)
        self.setMinimumWidth(480)
        self.accepted.connect(lambda: retrain(self.keep.isChecked()))


class RenameDialog(Dialog):
    """Asks for a run's new name, and checks it as it is typed."""

    def __init__(
        self,
        parent: QWidget,
        project: Path,
        name: str,
        statuses: Sequence[Status],
        rename: Callable[[str], object],
    ) -> None:
        super().__init__(parent, f"Rename {name}")
        self._project = project
        self._others = [status for status in statuses if status.name != name]
        self.name = SchemaField(
            FieldInfo(title="Name", description="Runs and rewards that use it follow.")
        )
        self.name.set_value(name)
        self.name.select_all()
        self.name.edited.connect(self._check)
        self.lay_out(self.name, verb="Rename")
        self.setMinimumWidth(440)
        self.accepted.connect(lambda: self.name.value() == name or rename(self.name.value()))

    def _check(self) -> None:
        problem = name_problem(self.name.value(), self._others, self._project).get("name")
        self.name.show_problem(problem)
        self.confirm.setEnabled(not problem)


class DeleteDialog(Dialog):
    """Confirms a run's deletion, and asks whether it is for good."""

    def __init__(self, parent: QWidget, view: RunView, delete: Callable[[bool], object]) -> None:
        super().__init__(parent, f"Delete {view.status.name}?")
        about = (
            "Its open pairs leave the annotators' queue. Its replies and their labels stay in the "
            f"project. For {KEPT_DAYS} days, you can bring it back from Deleted runs."
        )
        self.now = QCheckBox(f"Delete it for good now, which frees {file_size(view.size)}")
        self.lay_out(Label(about, wrap=True), self.now, verb="Delete")
        self.confirm.setFocus()  # or the space bar would tick the box
        self.setMinimumWidth(480)
        self.accepted.connect(lambda: delete(self.now.isChecked()))


class NoteDialog(Dialog):
    """Edits the user's note on a run."""

    def __init__(self, parent: QWidget, status: Status, keep: Callable[[str], object]) -> None:
        super().__init__(parent, f"Note on {status.name}")
        self.note = TextField("Note", 4, "What it was for, or what came of it")
        self.note.show_text(status.note)
        self.lay_out(self.note, verb="Save")
        self.setMinimumWidth(520)
        self.accepted.connect(lambda: keep(self.note.typed()))

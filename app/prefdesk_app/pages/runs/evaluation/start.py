"""The dialog that starts an evaluation."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QBoxLayout, QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError, describe
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.recipes.files import RecipeSource, find_recipe
from prefdesk.recipes.given_keys import unavailable_keys
from prefdesk.runs.evaluation.queueing import evaluation_request, queue_evaluation
from prefdesk.runs.scheduler import preflight
from prefdesk.runs.scheduler.approval import planned_references, typed_references
from prefdesk.runs.scheduler.references import servers_among, untrusted
from prefdesk.runs.scheduler.reward_choice import reward_in_force
from prefdesk.runs.scheduler.run_names import free_name
from prefdesk.runs.state.status import Status
from prefdesk_app.background import BackgroundTask
from prefdesk_app.forms.editors import ChoiceEditor
from prefdesk_app.forms.path_choosers import add_file_chooser
from prefdesk_app.forms.schema_form import Choices, SchemaField
from prefdesk_app.forms.server_trust import ServerNotice
from prefdesk_app.pages.runs.evaluation.subjects import SubjectChooser, can_evaluate
from prefdesk_app.pages.runs.new_run import choices
from prefdesk_app.pages.runs.new_run.recipe_form import RecipeForm
from prefdesk_app.widgets.basics import Label, column, row, scrolling
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.notice import Notice

_ABOUT = (
    "Every model answers the same held-out prompts in the same way. "
    "Settings that you leave alone come from the runs."
)
# How to read the file. They are no keys of the run.
_READING = {
    "columns": FieldInfo(title="Its columns", description="Such as prompt=question, if need be."),
    "part": FieldInfo(title="Its part", description="A sheet, or a data set's split."),
}
_IN_SIGHT = ("name", "reward", "device", "file", *_READING, "steps", "samples", "max_new_tokens")


def usual_subjects(runs: Sequence[str], statuses: Sequence[Status]) -> list[str]:
    """Those of the runs that can be evaluated, and the first one's starting model."""
    policies = [status.name for status in statuses if status.name in runs and can_evaluate(status)]
    return [*policies, f"{policies[0]}@0"] if policies else []


class _EvaluationForm(RecipeForm):
    """The recipe's form, without its subjects and with the options for reading a file."""

    def arrange(self) -> QBoxLayout:
        del self.fields["subjects"]
        self.schema = {**self.schema, **_READING}
        for key, info in _READING.items():
            self.fields[key] = SchemaField(info)
            self.fields[key].edited.connect(partial(self.edited.emit, key))
        self.basic = [*_IN_SIGHT, "launcher"]
        add_file_chooser(self.fields["file"])
        return super().arrange()


class EvaluateDialog(Dialog):
    """The subjects beside the settings, which are checked at each edit."""

    def __init__(
        self,
        parent: QWidget,
        project: Path,
        statuses: Sequence[Status],
        chosen: Sequence[str],
        queued: Callable[[str], object],
    ) -> None:
        """`chosen` has the subjects to begin with, and `queued` gets the evaluation's name."""
        super().__init__(parent, "Evaluate")
        self._project = project
        self._statuses = statuses
        self._queued = queued
        self._source: RecipeSource = find_recipe("evaluate", project)
        self._changes: Json = {}
        self._unavailable: dict[str, str] = {}
        self.chooser = SubjectChooser(project, statuses, chosen)
        self.chooser.setFixedWidth(280)
        self.chooser.edited.connect(self._check)
        self.form = _EvaluationForm(self._source, {}, self._choices)
        self.fields = self.form.fields
        self.fields["name"].set_value(free_name("evaluate", statuses, project))
        self.form.edited.connect(self._edit)
        self.servers = ServerNotice()
        self.servers.changed.connect(self._check)
        self.notice = Notice()
        self._work = BackgroundTask(self)
        self._work.progressed.connect(lambda done, stage: self.notice.show_progress(stage, done))
        self._work.finished.connect(self._finish)
        self._work.failed.connect(self._fail)
        self.notice.cancelled.connect(self.reject)
        area = scrolling(self.form)
        settings = column(self.servers, area, self.notice, grow=area)
        body = row(self.chooser, settings, gap=20, grow=settings)
        self.lay_out(Label(_ABOUT, "muted", wrap=True), body, verb="Start", grow=body)
        for first, second in pairwise(
            [self.chooser.tree, self.chooser.others, *self.form.tab_stops()]
        ):
            self.setTabOrder(first, second)
        screen = self.screen().availableGeometry()
        self.resize(min(1120, screen.width() - 40), min(620, screen.height() - 60))
        self._check()

    def accept(self) -> None:
        """It stays open until the file has been read, so that a fault loses no settings."""
        if self._work.busy:
            return
        self.confirm.setEnabled(False)
        arguments = self.chooser.subjects(), self._keys(), self._name(), self._options()
        self._work.start(partial(queue_evaluation, self._project, *arguments, self._work.report))

    def done(self, result: int) -> None:
        self._work.abandon()
        super().done(result)

    def _finish(self, name: str) -> None:
        self._queued(name)
        super().accept()

    def _fail(self, error: Exception) -> None:
        self.notice.show_failure("The evaluation was not queued.", describe(error))
        self.confirm.setEnabled(True)

    def _choices(self, key: str) -> Choices | None:
        if key == "reward":
            rewards = choices.reward_choices({"method": "evaluate"}, self._statuses, self._project)
            return {"": "The runs' own"} | {name: words for name, words in rewards.items() if name}
        if key == "launcher":
            return choices.launcher_choices(None)
        if key == "device":
            return choices.device_choices(self._changes.get("launcher"))
        return None

    def _name(self) -> str:
        return str(self.fields["name"].value())

    def _keys(self) -> Json:
        keys = {key: v for key, v in self._changes.items() if key not in self._unavailable}
        return keys | {"reward": keys.get("reward") or None}

    def _options(self) -> ReadOptions:
        if not self._changes.get("file"):
            return ReadOptions()
        pairs = [text.partition("=") for text in self.fields["columns"].value().split(",") if text]
        try:
            if not all(equals for _, equals, _ in pairs):
                raise PrefdeskError("should be FIELD=COLUMN, with commas between")
            columns = ColumnMap.of({field.strip(): name.strip() for field, _, name in pairs}, {})
        except PrefdeskError as error:
            raise BadFields({"columns": str(error)}) from None
        return ReadOptions(columns, part=self.fields["part"].value() or None)

    def _edit(self, key: str) -> None:
        if key not in ("name", *_READING):
            self._changes[key] = self.fields[key].value()
        if key == "launcher":  # another has other devices
            self._changes.pop("device", None)
            self.form.refresh_choices("device")
        self._check()

    def _check(self) -> None:
        self._unavailable = unavailable_keys(self._source.values(self._changes), self._project)
        if not self._changes.get("file"):
            self._unavailable |= dict.fromkeys(_READING, "has no effect without a file")
        problems = {}
        try:
            self._check_request()
        except BadFields as error:
            problems = error.problems
        values = self._source.values(self._changes)
        for key in self.fields.keys() - self._changes.keys() - {"name", "reward", *_READING}:
            self.fields[key].set_value(values.get(key))
        self.form.show_check(problems, self._unavailable)
        elsewhere = "; ".join(why for key, why in problems.items() if key not in self.fields)
        self.chooser.problem.setText(elsewhere[:1].upper() + elsewhere[1:])
        self.chooser.problem.setVisible(bool(elsewhere))
        self.confirm.setEnabled(not problems and not self._work.busy)

    def _check_request(self) -> None:
        project = self._project
        request = evaluation_request(project, self.chooser.subjects(), self._keys())
        self._source, changes, reward = request
        values = self._source.values(changes)
        values["reward"] = reward_in_force(values, self._statuses, project)
        editor = self.fields["reward"].editor
        if not self._changes.get("reward") and isinstance(editor, ChoiceEditor):
            default = f"{values['reward']} ({'as in training' if reward else 'the default'})"
            editor.setItemText(0, default if values["reward"] else "Choose one…")
        typed = typed_references(self._source, changes, project)
        references = planned_references(values, project, reward)
        if doubtful := untrusted(references, typed):
            self.servers.offer_trust(doubtful)
        else:
            self.servers.show_servers(servers_among(references), servers_among(typed))
        preflight.check_run(self._source, changes, self._name(), self._statuses, project, reward)
        self._options()

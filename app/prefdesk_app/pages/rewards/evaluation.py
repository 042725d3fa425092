"""Testing any reward or judge on a file, or on the test split."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QBoxLayout, QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError, describe
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.reward_evaluation.evaluating import BASELINE_NAMES, evaluate_reward, verdict
from prefdesk.runs.reward_evaluation.subject import find_subject, subject_choices
from prefdesk.runs.state.status import Status
from prefdesk.system.wording import count
from prefdesk_app.forms.path_choosers import add_file_chooser, add_folder_chooser
from prefdesk_app.forms.schema_form import SchemaForm
from prefdesk_app.forms.server_trust import once_trusted
from prefdesk_app.pages.runs.dialogs.inference import InferenceDialog
from prefdesk_app.widgets.basics import column
from prefdesk_app.widgets.charts.bars import Bar, BarChart
from prefdesk_app.widgets.inference_status import InferenceStatus
from prefdesk_app.widgets.notice import Notice
from prefdesk_app.widgets.sections import Sections, section

_FIELDS = {
    "reward": ("Reward or judge", "A run, a recipe, or a model's Hugging Face name or folder."),
    "file": ("File", "It is not added to the project. Empty is the test split."),
    "columns": ("Columns", "If it needs a mapping: a=left; b=right; choice=vote"),
    "values": ("Votes", "What they mean: 1=a; 2=b; 0=tie"),
    "server": ("Server", "If the model is a served judge."),
}


class _EvaluationForm(SchemaForm):
    def arrange(self) -> QBoxLayout:
        others = self.grid(["columns", "values", "server"], (1, 1, 1))
        return column(self.grid(["reward", "file"]), others, gap=12)


class EvaluateRewardDialog(InferenceDialog):
    """Asks what to test and on what, and shows its accuracy by subset beside the baselines."""

    def __init__(
        self, parent: QWidget, project: Path, statuses: Sequence[Status], reward: str
    ) -> None:
        super().__init__(parent, "Evaluate a reward", project)
        self._project = project
        self.form = _EvaluationForm(
            {
                key: FieldInfo(title=title, description=hint)
                for key, (title, hint) in _FIELDS.items()
            }
        )
        self.fields = self.form.fields
        self.fields["reward"].suggest(subject_choices(project, statuses))
        self.fields["reward"].set_value(reward)
        add_folder_chooser(self.fields["reward"])
        add_file_chooser(self.fields["file"])
        self.verdict = Notice()
        self.results = Sections("Results")
        self.inference_status = InferenceStatus(self.inference)
        self.inference_status.answered.connect(self._show)
        self.inference_status.busy_changed.connect(self._enable)
        self.lay_out(
            self.form,
            self.verdict,
            self.results,
            verb="Evaluate",
            cancel="Close",
            grow=self.results,
            note=self.inference_status,
        )
        self.form.edited.connect(self._edit)
        self.fit(940, 760)
        self._edit()

    def has_unsaved_work(self) -> bool:
        return False

    def accept(self) -> None:
        """It stays open, to show the result."""
        given = self.form.values()
        server = given["server"] or None
        try:
            options = ReadOptions(
                ColumnMap.of(_assignments(given, "columns"), _assignments(given, "values"))
            )
            references = find_subject(self._project, given["reward"], server).references
        except BadFields as error:
            self.form.show_problems(error.problems)
        except (PrefdeskError, OSError) as error:
            self.inference_status.say(describe(error), "error")
        else:
            file = Path(os.path.expanduser(given["file"])) if given["file"] else None  # noqa: PTH111
            work = partial(
                evaluate_reward,
                *(self._project, given["reward"], file, options),
                server=server,
                progress=self.inference_status.progress,
            )
            once_trusted(self, references, partial(self._start, work))

    def _start(self, work: Callable[[InferenceClient], Json]) -> None:
        self._edit()
        self.inference_status.submit("Evaluating", work)

    def _edit(self) -> None:
        """A result goes once the form says something else."""
        self.form.show_problems({})
        self.verdict.hide()
        self.results.show_sections()
        self._enable()

    def _enable(self) -> None:
        busy = self.inference_status.busy
        self.form.setEnabled(not busy)
        self.confirm.setEnabled(bool(self.fields["reward"].value()) and not busy)

    def _show(self, result: Json) -> None:
        headline, comparison = verdict(result)
        show = self.verdict.show_warning if result["warnings"] else self.verdict.show_result
        show(headline, "\n".join([comparison, *result["warnings"]]))
        self.results.show_sections(*_sections(result))


def _assignments(given: Json, key: str) -> dict[str, str]:
    """Of the form's `NAME=VALUE; ...`. A column or a vote may itself hold an equals sign."""
    found = {}
    for text in filter(None, map(str.strip, given[key].split(";"))):
        name, equals, value = text.partition("=") if key == "columns" else text.rpartition("=")
        if not equals:
            raise BadFields({key: f"{text!r} should be NAME=VALUE"})
        found[name.strip()] = value.strip()
    return found


def _sections(result: Json) -> Iterator[QWidget]:
    noun = "row" if result["best_of_n"] else "pair"
    bars = [_bar(Path(result["reward"]).name, result)]
    if result["unseen"]:
        bars.append(_bar("On prompts it never saw", result["unseen"]))
    baselines = result["baselines"].items()
    bars += [Bar(BASELINE_NAMES[key], share, colour="second") for key, share in baselines]
    about = "How often it picks the winner. Whiskers are 95% intervals, by task."
    yield section("Accuracy", about, BarChart("Accuracy", bars))
    subsets = [
        replace(
            _bar(each["name"], each),
            mark=max(each["baselines"].values()),
            note=count(each["pairs"], noun),
        )
        for each in result["by_subset"]
    ]
    if subsets:
        about = "The tick is the strongest baseline."
        yield section("By subset", about, BarChart("By subset", subsets))
    if result["notes"]:
        yield section("How the labels were read", "\n".join(result["notes"]))


def _bar(name: str, figures: Json) -> Bar:
    interval = figures["interval"]
    return Bar(name, figures["accuracy"], interval, note=interval_words(interval))

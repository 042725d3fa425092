"""The run form, with a run's checkpoints in place of the recipes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.files import RecipeSource
from prefdesk.recipes.keys.common import Recipe
from prefdesk.runs import steering
from prefdesk.runs.audits.results import audit_line
from prefdesk.runs.scheduler import preflight
from prefdesk.runs.scheduler.references import Reference
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.state.status import Status
from prefdesk.runs.watching import RunView
from prefdesk_app.pages.runs.new_run.dialog import NewRunDialog

Fork = Callable[[int, Json, str], object]


class ForkDialog(NewRunDialog):
    """The New run dialog for a fork or a clone. Each recipe source is named by its step."""

    def __init__(
        self,
        parent: QWidget,
        project: Path,
        statuses: Sequence[Status],
        view: RunView,
        step: int,
        fork: Fork,
    ) -> None:
        self._path = run_path(project, view.status.name)
        self._status = view.status
        steps = sorted(view.checkpoints, reverse=True) if view.settings else []
        with RunFolder(self._path) as run:
            self._name_stem = steering.settings_source(run, 0).name
            groups = {"Go on from": [_source(run, view, each) for each in steps]} if steps else {}
            groups["Clone"] = [_source(run, view, 0)]
        title = f"{'Fork' if steps else 'Clone'} {view.status.name}"

        def start(source: RecipeSource, changes: Json, name: str) -> None:
            step = int(source.name)
            fork(step, steering.more_steps(view.status, step) | changes, name)

        super().__init__(
            parent, project, statuses, str(step), start, {}, title=title, groups=groups
        )

    def stem(self) -> str:
        return self._name_stem

    def kept(self, typed: Json, own: Json) -> Json:
        return {key: v for key, v in typed.items() if key not in steering.FIXED_IN_A_FORK}

    def takes_reward(self, own: Json) -> bool:
        return True

    def references(self, values: Json) -> list[Reference]:
        """A fork keeps its parent's copies of the reward recipes, unless it names others."""
        with RunFolder(self._path) as run:
            named = ("reward", "audit_judge")
            same = [key for key in named if values.get(key) == run.recipe.get(key)]
            kept = [each for each in run.references() if each.key in same]
        return [*super().references(values | dict.fromkeys(same)), *kept]

    def checked(self, source: RecipeSource, changes: Json, name: str) -> Recipe:
        step = int(source.name)
        for key in self.fields.keys() & steering.FIXED_IN_A_FORK:
            self.fields[key].setEnabled(not step)
        try:
            with RunFolder(self._path) as run:
                more = steering.more_steps(self._status, step)
                reward = steering.check_fork(run, step, more | changes)
        except BadFields:
            raise
        except PrefdeskError as error:  # its checkpoint was pruned meanwhile
            raise BadFields({"name": str(error)}) from None
        recipe = preflight.check_run(source, changes, name, self._statuses, self._project, reward)
        self._inputs.require(recipe, reward)
        return recipe


def _source(run: RunFolder, view: RunView, step: int) -> RecipeSource:
    source = steering.settings_source(run, step)
    about = {"title": "From the start", "description": "A new run with the same settings."}
    if step:
        audits = "".join(
            f" Its audit: {audit_line(a)}." for a in view.review.audits if a.step == step
        )
        about = {
            "title": f"Step {step:,}" + (", liked best" if step == view.review.best else ""),
            "description": "It keeps the weights and the curves up to this step, and Steps "
            f"includes these {step:,}.{audits}",
        }
    more = steering.more_steps(view.status, step)
    return replace(source, name=str(step), layers=(*source.layers, about | more))

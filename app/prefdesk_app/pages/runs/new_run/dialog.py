"""The New run form. Its fields, defaults and checks all come from the recipe's own model."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.catalogue import recipe_groups, usual_values
from prefdesk.recipes.effective import inherited_rank
from prefdesk.recipes.files import RecipeSource
from prefdesk.recipes.given_keys import unavailable_keys
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.model_traits import recipe_traits
from prefdesk.rewards.evaluation.verdict import reason_to_distrust
from prefdesk.runs.scheduler import preflight
from prefdesk.runs.scheduler.approval import planned_references, typed_references
from prefdesk.runs.scheduler.references import Reference, servers_among, trust_problems, untrusted
from prefdesk.runs.scheduler.reward_choice import reward_in_force, uses_reward
from prefdesk.runs.scheduler.reward_inputs import RewardInputCheck
from prefdesk.runs.scheduler.run_names import free_name
from prefdesk.runs.state.folder import reward_terms
from prefdesk.runs.state.status import Status
from prefdesk.runs.sweeps.grid import (
    Grid,
    check_combinations,
    combinations,
    one_at_a_time,
    read_grid,
)
from prefdesk.runs.sweeps.queueing import free_sweep_name
from prefdesk.system.wording import count
from prefdesk_app.forms.schema_form import SchemaField
from prefdesk_app.forms.server_trust import ServerNotice
from prefdesk_app.pages.runs.dialogs.inference import InferenceDialog
from prefdesk_app.pages.runs.new_run import choices
from prefdesk_app.pages.runs.new_run.grid_editor import GridEditor
from prefdesk_app.pages.runs.new_run.memory_estimate import MemoryEstimate
from prefdesk_app.pages.runs.new_run.recipe_form import RecipeForm
from prefdesk_app.widgets.basics import Label, card, column, row, scrolling
from prefdesk_app.widgets.grouped_list import GroupedList
from prefdesk_app.widgets.notice import Notice

Start = Callable[[RecipeSource, Json, str], object]
StartSweep = Callable[[RecipeSource, Grid, Json, str], object]
_CHECKED_AS_TYPED = 24  # combinations. The others are checked when it is started


class NewRunDialog(InferenceDialog):
    """A list of recipes beside the chosen one's form, which is checked at each edit."""

    def __init__(
        self,
        parent: QWidget,
        project: Path,
        statuses: Sequence[Status],
        recipe: str,
        start: Start,
        changes: Json,
        *,
        title: str = "New run",
        groups: dict[str, list[RecipeSource]] | None = None,
        sweep: StartSweep | None = None,
    ) -> None:
        """With `sweep`, it offers to vary settings."""
        super().__init__(parent, title, project)
        self._start = start
        self._start_sweep = sweep
        self._statuses = statuses
        self._project = project
        groups = groups or recipe_groups(project)
        self._sources = {source.name: source for group in groups.values() for source in group}
        self._source = self._sources[recipe]
        self._changes = dict(changes)
        self._typed: dict[str, Json] = {}  # by loop
        self._aside: Json = {}  # a chosen reward, while a recipe that has no use for it is shown
        self._outside_rewards: list[str] = []  # the models that were named for it
        self._typed_name: str | None = None
        self._is_edited = False
        self._inputs = RewardInputCheck(project)
        self._unavailable: dict[str, str] = {}  # keys without effect, each with the reason
        self.recipes = GroupedList(
            "Recipe",
            {name: {s.name: s.about("title") for s in group} for name, group in groups.items()},
        )
        self.recipes.chosen.connect(self._show_recipe)
        side = card(column(self.recipes), 6, 8)
        side.setFixedWidth(220)
        self._title = Label(look="subtitle")
        self.about = Label(look="muted", wrap=True)
        self.warning = Notice()
        self.problem = Label(look="error", wrap=True)
        self.servers = ServerNotice()
        self.servers.changed.connect(self._check)
        self.estimate = MemoryEstimate(self.inference)
        self._area = scrolling(QWidget())
        self.grid = GridEditor()
        self.grid.edited.connect(self._edit_grid)
        about = column(self._title, self.about, gap=2)
        chosen = column(
            about,
            self.warning,
            self.servers,
            self._area,
            self.grid,
            self.problem,
            gap=14,
            grow=self._area,
        )
        body = row(side, chosen, gap=20, grow=chosen)
        self.lay_out(body, verb="Start", grow=body, note=self.estimate)
        self.grid.setVisible(bool(sweep))
        self.accepted.connect(self._submit)
        self.fit(1160, 700)
        self.choose(recipe)
        self.recipes.setFocus()

    @property
    def fields(self) -> dict[str, SchemaField]:
        return self.recipe_form.fields

    def choose(self, recipe: str) -> None:
        self.recipes.choose(recipe)

    def follow(self, statuses: Sequence[Status]) -> None:
        """Its reward may end, well or badly, while it is open."""
        before = self._statuses
        self._statuses = statuses
        if [(s.name, s.state) for s in before] != [(s.name, s.state) for s in statuses]:
            self._check()

    def accept(self) -> None:
        if self.grid.rows:
            self._check(every_combination=True)
            if not self.confirm.isEnabled():
                return
        super().accept()

    def has_unsaved_work(self) -> bool:
        """What was typed under one recipe is kept while another is shown."""
        return self._is_edited

    def stem(self) -> str:
        """Of the run's name."""
        return self._source.name

    def kept(self, typed: Json, own: Json) -> Json:
        """What was typed stays through the recipes of a loop, but for their `own` keys."""
        return {
            key: v for key, v in typed.items() if key in self.recipe_form.basic or key not in own
        }

    def takes_reward(self, own: Json) -> bool:
        """Whether a reward that was chosen under another recipe holds for this one."""
        return "reward" not in own and uses_reward(self._source.values(self._changes))

    def checked(self, source: RecipeSource, changes: Json, name: str) -> Recipe:
        recipe = preflight.check_run(source, changes, name, self._statuses, self._project)
        self._inputs.require(recipe)
        return recipe

    def _show_recipe(self, recipe: str) -> None:
        before = self._source
        self._source = self._sources[recipe]
        usual = usual_values(self._source, self._project, self._changes)
        self.recipe_form = RecipeForm(self._source, usual, self._choices, self._outside_rewards)
        self.recipe_form.edited.connect(self._edit)
        if before is not self._source:
            self._typed[before.method] = self._aside | self._changes
            self._changes = self.kept(self._typed.get(self._source.method, {}), usual)
            self._aside = {}
            if "reward" in self._changes and not self.takes_reward(usual):
                self._aside = {"reward": self._changes.pop("reward")}
        self.recipe_form.refresh_choices("device")
        self._title.setText(self._source.about("title"))
        self.about.setText(self._source.about("description"))
        self._area.setWidget(self.recipe_form)
        self.grid.set_keys(
            {key: field.title for key, field in self.fields.items() if key != "name"}
        )
        self._order_tabs()
        for key, value in (self._changes | {"name": self._usual_name()}).items():
            self.fields[key].set_value(value)
        self.recipe_form.reveal(self._changes)
        self._show_defaults()

    def _order_tabs(self) -> None:
        stops = self.recipes, *self.recipe_form.tab_stops(), *self.grid.tab_stops()
        for first, second in pairwise(stops):
            self.setTabOrder(first, second)

    def _choices(self, key: str) -> dict[str, str] | None:
        if key == "reward":
            return choices.reward_choices(self._source.values({}), self._statuses, self._project)
        if key == "launcher":
            return choices.launcher_choices(self._source.values({}).get("launcher"))
        if key == "device":
            return choices.device_choices(self._source.values(self._changes).get("launcher"))
        return None

    def _name(self) -> str:
        return str(self.fields["name"].value())

    def _usual_name(self) -> str:
        if self.grid.rows:
            return self._typed_name or free_sweep_name(self._statuses, self._project)
        return self._typed_name or free_name(self.stem(), self._statuses, self._project)

    def _submit(self) -> None:
        if self._start_sweep and self.grid.rows:
            grid = read_grid(self.grid.typed())
            self._start_sweep(self._source, grid, self._submitted(), self._name())
        else:
            self._start(self._source, self._submitted(), self._name())

    def _first_values(self) -> Json:
        """Those of a sweep's first run, for which the form shows defaults and unused keys."""
        try:
            return {
                key: values[0] for key, values in read_grid(self.grid.typed()).items() if values
            }
        except BadFields:
            return {}

    def _submitted(self) -> Json:
        """What was typed, but for disabled fields. Those are emptied if a recipe file sets them."""
        written = self._source.file_keys(self._changes)
        typed = {key: v for key, v in self._changes.items() if key not in self._unavailable}
        typed |= {key: "" for key in self._unavailable if key in written}
        return {key: v for key, v in typed.items() if key not in dict(self.grid.typed())}

    def _edit_grid(self) -> None:
        self._is_edited = True
        self._order_tabs()
        if self._typed_name is None:
            self.fields["name"].set_value(self._usual_name())
        self._show_defaults()

    def _edit(self, key: str) -> None:
        self._is_edited = True
        if key == "name":
            self._typed_name = self._name()
        else:
            self._changes[key] = self.fields[key].value()
        if key == "launcher":  # another has other devices
            self._changes.pop("device", None)
            self.recipe_form.refresh_choices("device")
        self._show_defaults()

    def _show_defaults(self) -> None:
        """Fields that were not touched follow the device, and the reward the environment."""
        first = self._first_values()
        values = self._source.values(self._changes | first)
        was_unavailable = self._unavailable
        self._unavailable = unavailable_keys(values, self._project)
        for key in self.fields.keys() - self._changes.keys() - first.keys() - {"name"}:
            self.fields[key].set_value(values.get(key))
        if rank := inherited_rank(values, recipe_traits(values, self._project)):
            self.fields["lora_rank"].set_value(rank)
        elif "lora_rank" in was_unavailable.keys() & self._changes.keys():
            self.fields["lora_rank"].set_value(self._changes["lora_rank"])
        if "reward" not in first and (reward := self.fields.get("reward")):
            reward.set_value(reward_in_force(values, self._statuses, self._project))
        self._check()

    def _warn(self) -> None:
        reward = self.fields["reward"].value() if "reward" in self.fields else None
        try:
            terms = reward_terms(self._project, reward) if reward else None
        except PrefdeskError:  # its field says so
            terms = None
        used = [
            s for s in self._statuses if s.report and s.name in (terms.runs if terms else [reward])
        ]
        doubts = [
            (status.name, why)
            for status in used
            if (why := reason_to_distrust(status.report or {}))
        ]
        if doubts:
            self.warning.show_warning(f"{doubts[0][0]} may not be worth training on.", doubts[0][1])
        else:
            self.warning.hide()

    def references(self, values: Json) -> list[Reference]:
        return planned_references(values, self._project)

    def _show_servers(self) -> list[Reference]:
        """Gives what waits to be trusted."""
        changes = self._submitted() | self._first_values()
        values = self._source.values(changes)
        values["reward"] = reward_in_force(values, self._statuses, self._project)
        typed = typed_references(self._source, changes, self._project)
        references = self.references(values)
        doubtful = untrusted(references, typed)
        if doubtful:
            self.servers.offer_trust(doubtful)
        else:
            self.servers.show_servers(servers_among(references), servers_among(typed))
        return doubtful

    def _checked_sweep(self, *, every_combination: bool) -> Recipe:
        """Gives the recipe of its first run."""
        changes = self._submitted()
        points = combinations(read_grid(self.grid.typed()), changes)
        self.confirm.setText(f"Start {count(len(points), 'run')}")
        if not every_combination and len(points) > _CHECKED_AS_TYPED:
            points = one_at_a_time(points)[:_CHECKED_AS_TYPED]
        name = self._name()
        return check_combinations(points, changes, lambda k: self.checked(self._source, k, name))[0]

    def _check(self, *, every_combination: bool = False) -> None:
        problems = {}
        recipe = None
        self.confirm.setText("Start")
        try:
            if self.grid.rows:
                recipe = self._checked_sweep(every_combination=every_combination)
            else:
                recipe = self.checked(self._source, self._submitted(), self._name())
        except BadFields as error:
            problems = error.problems
        for key, why in trust_problems(self._show_servers()).items():
            if problems.get(key, why) == why:  # the notice says the rest
                problems[key] = "is not trusted yet"
        varied = dict.fromkeys(dict(self.grid.typed()), "varies in this sweep")
        others = {key: why for key, why in problems.items() if key not in (*varied, "grid")}
        self.grid.show_check(problems, self._unavailable)
        self.recipe_form.show_check(others, self._unavailable | varied)
        self.estimate.follow(recipe)
        self._warn()
        elsewhere = {
            path: why for path, why in others.items() if path.partition(".")[0] not in self.fields
        }
        self.problem.setText(f"In the project's recipes folder, {BadFields(elsewhere)}")
        self.problem.setVisible(bool(elsewhere))
        self.confirm.setEnabled(not problems)

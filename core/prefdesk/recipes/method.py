"""The record of a training method, and the registries of methods and of named recipes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic.fields import FieldInfo

import prefdesk_resources
from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.recipes.full_tuning import FULL_TABLE
from prefdesk.recipes.key_rules import KeyRule
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.parts.options import option_rules, with_parts
from prefdesk.recipes.plots import PlotLayout, PlotSpec, first_curves, in_rows
from prefdesk.recipes.summaries import Summary, plain_summary
from prefdesk.system.files import read_toml
from prefdesk.system.registry import LazyImport, Registry

BUILT_IN_FOLDER = prefdesk_resources.FOLDER / "recipes"
DEVICE_TABLES = ("cpu", "mps", "cuda")
# For the error that follows a name from TRL, transformers or peft, which spelling would not find.
_KEYS_BY_TRL_NAME = {
    "beta": "kl_weight",
    "epsilon": "clip_low",
    "epsilon_high": "clip_high",
    "gradient_checkpointing": "activation_checkpointing",
    "max_completion_length": "max_new_tokens",
    "max_steps": "steps",
    "model_name_or_path": "model",
    "num_generations": "samples",
    "num_iterations": "updates",
    "num_train_epochs": "epochs",
    "r": "lora_rank",
    "use_peft": "tuning",
    "warmup_ratio": "warmup_steps",
}

PolicyKind = Literal["text", "images", "actions"]
ModelKind = Literal["language_model", "image_generator", "control_policy", "reward_model"]
RecipeData = Path | Json  # a TOML file, or what one would hold


@dataclass(frozen=True, kw_only=True)
class Method:
    """All that code outside a training loop knows of it. Only `schema` and `loop` are required."""

    schema: type[Recipe]  # its keys, from which the form and the checks are built
    loop: LazyImport  # of `run(job, recipe)`, which only the training process loads
    defaults: RecipeData = field(default_factory=dict)  # its default recipe
    listed: bool = True  # False if the defaults are only a base for named recipes
    in_script: bool = False  # the user's own script trains it, so it is never queued
    heading: str = "Other methods"  # in the catalogue
    # The recipe that is offered after a reward run which reads what this method's policy produces.
    usual_recipe: str | None = None

    # What it needs.
    starts_from: tuple[ModelKind, ...] = ("language_model",)  # empty if `model` is not pretrained
    adapter: Literal["loads", "continues", "refuses"] = "loads"  # a LoRA adapter given as `model`
    needs_reward: bool = False
    extra: str | None = None  # Prefdesk's optional dependencies, such as "images"

    # What it makes and saves.
    policy: PolicyKind | None = None  # what the policy that it trains produces
    saves: ModelKind | None = None  # in the run's `model` folder
    makes: Literal["samples", "labels", "queries"] | None = None  # and adds to the project
    evaluates: bool = False  # whether it compares other models, on prompts that it chooses
    curve_alarms: bool = False  # whether it raises the alarms on KL, entropy and length

    # Its keys. A function gives rules that depend on what else is registered.
    rules: Sequence[KeyRule] | Callable[[], Sequence[KeyRule]] = ()  # keys without effect
    value_rules: Sequence[KeyRule] = ()  # keys that count, but not with their present value
    changeable: tuple[str, ...] = ()  # while it runs

    # How a run is shown.
    summary: Callable[[Json], Summary] = plain_summary  # of the report
    # One row, or a layout for the metrics logged so far and whether a win rate is drawn above.
    plots: Sequence[PlotSpec] | Callable[[Collection[str], bool], PlotLayout] = first_curves
    more_plots: Sequence[PlotSpec] = ()  # titles for its own metrics among the further curves
    card_name: Callable[[Json], str] | None = None  # in a model card, from the run's recipe
    card_notes: tuple[str, ...] = ()  # on loading its export

    @property
    def recipe_class(self) -> type[Recipe]:
        """The schema, with the choices and options of the losses and other parts that it names."""
        return with_parts(self.schema)

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return self.recipe_class.model_fields

    @property
    def key_rules(self) -> Sequence[KeyRule]:
        """Where several deny a key, the first gives the reason."""
        rules = self.rules() if callable(self.rules) else self.rules
        return [*option_rules(self.schema), *rules]

    @property
    def trains_reward(self) -> bool:
        return self.saves == "reward_model"

    def main_plots(self, metrics: Collection[str], *, audited: bool) -> PlotLayout:
        return self.plots(metrics, audited) if callable(self.plots) else in_rows(self.plots)

    def unknown_keys(self, values: Json) -> dict[str, str]:
        unknown = (key for key in values if key not in self.fields)
        return {key: f"unknown key, {self._suggest_key(key)}" for key in unknown}

    def _suggest_key(self, unknown: str) -> str:
        ours = _KEYS_BY_TRL_NAME.get(unknown, unknown)
        return suggest(ours if ours in self.fields else unknown, self.fields)

    def check_device_tables(self, recipe: Json, where: object) -> None:
        """Checks every table, or a slip would lie hidden until the recipe met that device."""
        for table in (*DEVICE_TABLES, FULL_TABLE):
            keys = recipe.get(table, {})
            if not isinstance(keys, dict):
                raise PrefdeskError(f"{where}: {table!r} should be a table of keys, as [{table}]")
            if unknown := self.unknown_keys(keys):
                raise PrefdeskError(f"{where}: in [{table}], {BadFields(unknown)}")


class RecipeRegistry(Registry[RecipeData]):
    """Named recipes. The `method` of each is a method, or a recipe that was registered earlier.

    A plugin's recipe is read and checked at once, so that a broken one is never listed.
    """

    def register(self, name: str, part: RecipeData) -> RecipeData:
        if not _is_shipped(part):
            part = {"title": name} | read_recipe(part)
            base = part.get("method")
            if not isinstance(base, str) or base not in self:
                raise PrefdeskError(f"the recipe {name}: {base_problem(base, self)}")
            METHODS[recipe_chain(base)[0]].check_device_tables(part, f"the recipe {name}")
        return super().register(name, part)

    def register_shipped(self) -> None:
        """Prefdesk's own files, apart from those that are its methods' defaults."""
        for path in sorted(BUILT_IN_FOLDER.glob("*.toml")):
            if path.stem not in self._parts:
                self.register(path.stem, path)

    def register_defaults(self, name: str, method: Method) -> None:
        defaults = method.defaults
        if not _is_shipped(defaults):
            defaults = {"title": name} | read_recipe(defaults)
            method.check_device_tables(defaults, f"the method {name}")
        super().register(name, defaults)


class MethodRegistry(Registry[Method]):
    """Methods. Each one's defaults become the recipe of its name."""

    def register(self, name: str, part: Method) -> Method:
        RECIPES.register_defaults(name, part)
        return super().register(name, part)


METHODS = MethodRegistry("method", built_in="prefdesk.recipes.methods")
RECIPES = RecipeRegistry("recipe", built_in="prefdesk.recipes.methods")

_UNKNOWN = Method(schema=Recipe, loop=LazyImport(""), starts_from=())


def method_of(name: str) -> Method:
    """For showing a stored run. If it is damaged, or its plugin is absent, it can do nothing."""
    return METHODS.get(name, _UNKNOWN)


def require_method(name: str) -> Method:
    if name not in METHODS:
        raise PrefdeskError(" ".join(unknown_method(name)))
    return METHODS[name]


def require_queueable(name: str) -> None:
    if method_of(name).in_script:
        raise PrefdeskError(
            f"A {name} run is trained by your own script, so only that can start it. "
            "To go on, run the script with `resume_from_checkpoint`."
        )


def unknown_method(name: str) -> Summary:
    return Summary(
        f"The method {name!r} is not known here.",
        "Install or trust the plugin that adds it, or use the Prefdesk that made the run.",
    )


def read_recipe(data: RecipeData) -> Json:
    return read_toml(data) if isinstance(data, Path) else dict(data)


def recipe_chain(name: str) -> list[str]:
    """The names of the recipes that a named one is made of, from its method's to its own."""
    if name in METHODS:
        return [name]
    return [*recipe_chain(read_recipe(RECIPES[name])["method"]), name]


def base_problem(base: object, known: Collection[str]) -> str:
    """What is wrong with a recipe's `method`, which is none of those known."""
    problem = "'method' is missing" if base is None else f"unknown method {base!r}"
    return f"{problem}: {suggest(str(base), known)}"


def _is_shipped(data: RecipeData) -> bool:
    return isinstance(data, Path) and data.parent == BUILT_IN_FOLDER

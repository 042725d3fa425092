"""From a recipe's name or file, and the user's changes, to checked settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from prefdesk.domain.content import Json
from prefdesk.domain.keys import key_at
from prefdesk.errors import BadFields, PrefdeskError, field_problems, suggest
from prefdesk.recipes.effective import conditional_keys
from prefdesk.recipes.full_tuning import FULL_TABLE, full_tuning_defaults
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.method import (
    BUILT_IN_FOLDER,
    DEVICE_TABLES,
    METHODS,
    RECIPES,
    base_problem,
    read_recipe,
    recipe_chain,
    require_method,
)
from prefdesk.system.files import read_toml
from prefdesk.system.hardware import device_kind
from prefdesk.system.launchers import launcher_or_local

_ABOUT = ("title", "description", "generates")  # of the recipe itself, and no keys of a run
_USUAL = ("sample", "reward", "grpo", "dpo", "sft", "control", "diffusion-dpo")


def listed_recipes() -> list[str]:
    """The names of the recipes to choose from, built in or from plugins. The usual come first."""
    return [*_USUAL, *sorted(name for name in RECIPES if _is_listed(name) and name not in _USUAL)]


def _is_listed(name: str) -> bool:
    return name not in METHODS or METHODS[name].listed


@dataclass(frozen=True)
class RecipeSource:
    """Recipe files laid over one another. Later ones win."""

    name: str
    method: str
    layers: tuple[Json, ...]
    file: Path | None = None  # of the last layer, if the user wrote it for this very recipe

    def about(self, key: str) -> str:
        """Its `title`, its `description`, or what it `generates`."""
        return next((str(layer[key]) for layer in reversed(self.layers) if key in layer), "")

    @property
    def generates_images(self) -> bool:
        """A recipe says so with `generates = "images"` where its method can also write text."""
        return "images" in (self.about("generates"), METHODS[self.method].policy)

    def values(self, changes: Mapping[str, Any]) -> Json:
        """Every key that has a value, with the defaults that suit the device and the tuning."""
        table = self.device_table(changes)
        fields = METHODS[self.method].fields
        values = {key: field.default for key, field in fields.items() if not field.is_required()}
        launcher = launcher_or_local(self._chosen("launcher", changes))
        usual = launcher.defaults(str(self._chosen("device", changes) or "auto"))
        values |= {key: value for key, value in usual.items() if key in fields}
        layers = [layer | layer.get(table, {}) for layer in self.layers]
        models = [each["model"] for each in (*layers, changes) if "model" in each]
        for written, layer in zip(self.layers, layers, strict=True):
            # A device's default for `thinking` is not for a model that replaces its default one.
            is_users = self.file and written is self.layers[-1]
            is_paired = written.get(table, {}).keys() >= {"model", "thinking"}
            if is_paired and not is_users and layer["model"] != models[-1]:
                del layer["thinking"]
            values |= layer
        if (chosen := values | dict(changes)).get("tuning") == "full":
            given = {*changes, *self.file_keys(changes)}
            # A run's saved recipe stands alone, without its method's file below it.
            layers.insert(0, {FULL_TABLE: read_recipe(RECIPES[self.method]).get(FULL_TABLE, {})})
            values |= full_tuning_defaults(layers, chosen, given, has_own_file=bool(self.file))
        tables = *DEVICE_TABLES, FULL_TABLE
        kept = {key: v for key, v in values.items() if key not in (*tables, *_ABOUT)}
        return kept | dict(changes) | {"method": self.method}

    def file_keys(self, changes: Mapping[str, Any]) -> Json:
        """What the user's own file sets, for the chosen device."""
        layer = self.layers[-1] if self.file else {}
        own: Json = layer | layer.get(self.device_table(changes), {})
        return own

    def device_table(self, changes: Mapping[str, Any]) -> str:
        """The kind of device whose defaults apply."""
        device = str(self._chosen("device", changes) or "auto")
        launcher = self._chosen("launcher", changes)
        devices = launcher_or_local(launcher).devices() if device == "auto" else ()
        kind = device_kind(device, devices)
        return kind if kind in DEVICE_TABLES else "cpu"

    def _chosen(self, key: str, changes: Mapping[str, Any]) -> Any:
        given = (layer.get(key) for layer in (changes, *reversed(self.layers)))
        return next(filter(None, given), None)


def find_recipe(recipe: str | Path, project: Path) -> RecipeSource:
    """Each named recipe that it builds on, with the project's changes to it, then the file."""
    name = str(recipe)
    path = Path(recipe)
    if not path.is_file() and path.name == name and _project_file(name, project).is_file():
        path = _project_file(name, project)
    is_named = isinstance(recipe, str) and name in RECIPES and not _is_namesake(name, project)
    chain = recipe_chain(name if is_named else _base_of(name, path))
    method = chain[0]

    layers: dict[Path | str, Json] = {}  # by where each came from
    for link in chain:
        data = RECIPES[link]
        layers[data if isinstance(data, Path) else link] = read_recipe(data)
        changes = _project_file(link, project)
        if changes.is_file() and not _is_namesake(link, project):
            layers[changes] = read_toml(changes)
    if not is_named:
        layers[path] = read_toml(path)
    for where, layer in layers.items():
        METHODS[method].check_device_tables(layer, where)

    # A project's file for an unlisted method holds defaults: each recipe takes those that it uses.
    own_file = _project_file(name, project) if is_named else path
    is_own = list(layers)[-1] == own_file and own_file.parent != BUILT_IN_FOLDER
    if is_named and not _is_listed(name):
        is_own = False
    stem = name if is_named else path.stem
    return RecipeSource(
        method if stem == "recipe" else stem,
        method,
        tuple(layers.values()),
        own_file if is_own else None,
    )


def _project_file(name: str, project: Path) -> Path:
    return project / "recipes" / f"{name}.toml"


def _base_of(recipe: str, path: Path) -> str:
    """The named recipe that a user's file builds on."""
    if not path.is_file():
        advice = suggest(recipe, listed_recipes())
        raise PrefdeskError(f"{recipe!r} is neither a file nor a built-in recipe: {advice}")
    base = read_toml(path).get("method")
    if not isinstance(base, str) or base not in RECIPES:
        known = dict.fromkeys([*listed_recipes(), *RECIPES])
        raise PrefdeskError(f"{path}: {base_problem(base, known)}")
    return base


def _is_namesake(name: str, project: Path) -> bool:
    """A project's file of another method is its own recipe: it may be older than the built-in."""
    path = _project_file(name, project)
    base = read_toml(path).get("method") if path.is_file() else None
    if not isinstance(base, str) or base not in RECIPES:
        return False
    return recipe_chain(base)[0] != recipe_chain(name)[0]


def with_unused_defaults(recipe: Json, device: str) -> Json:
    """A saved recipe, with its method's defaults for the keys that it leaves out as unused."""
    name = recipe["method"]
    fields = require_method(name).fields
    absent = [k for k in conditional_keys(name) - recipe.keys() if fields[k].default is not None]
    if not absent:
        return recipe
    defaults = RecipeSource(name, name, (read_recipe(RECIPES[name]),)).values({"device": device})
    return {key: defaults[key] for key in absent if key in defaults} | recipe


def check_recipe(values: Json) -> Recipe:
    """Raises BadFields with every key that is wrong. An empty value means "not set"."""
    method = require_method(values["method"])
    values = with_unused_defaults(values, "cpu")
    given = {key: value for key, value in values.items() if value not in ("", None)}
    try:
        return method.recipe_class.model_validate(given)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for path, why in field_problems(error).items():
            problems.setdefault(
                key_at(method.schema, path), why.replace("is missing", "needs a value")
            )
        raise BadFields(problems | method.unknown_keys(values)) from None

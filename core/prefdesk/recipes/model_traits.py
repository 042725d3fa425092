"""What can be told of a model from its files on this machine, without torch or the network."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.interpreter.model_cache import PIPELINE_INDEX, cache_for
from prefdesk.recipes.method import method_of
from prefdesk.system.file_names import is_plain_name
from prefdesk.system.files import read_toml
from prefdesk.system.network_paths import network_path
from prefdesk.system.trust import is_trusted

ADAPTER_CONFIG = "adapter_config.json"
TRAINED_FROM = "trained_from.json"  # in the folder of a model that a run has tuned in full
SCHEDULER_CONFIG = "scheduler/scheduler_config.json"


@dataclass(frozen=True)
class ModelTraits:
    """What kind of model it is. None stands for unknown, as before it is downloaded."""

    is_pipeline: bool | None = None  # of diffusers, which draws images
    has_vision: bool | None = None
    is_flow: bool | None = None
    is_conditional: bool | None = None  # a pipeline that reads a prompt
    adapter_rank: int | None = None  # None for a whole model too


def recipe_traits(recipe: Json, project: Path) -> ModelTraits:
    """Of the model that a recipe starts from. Nothing is known of a server's."""
    if recipe.get("server") or not method_of(recipe["method"]).starts_from:
        return ModelTraits()
    return model_traits(str(recipe.get("model") or "").strip(), project)


def model_traits(model: str, project: Path, seen: tuple[str, ...] = ()) -> ModelTraits:
    """`model` is a run's name, a folder or a Hugging Face name."""
    if not model or model in seen:
        return ModelTraits()
    remote = network_path(model, project)
    if remote and not is_trusted("data", remote):
        return ModelTraits()
    seen = (*seen, model)
    if recipe := run_recipe(model, project):
        # From its recipe, since a run that is still queued has saved nothing.
        start = model_traits(recipe["model"], project, seen)
        saved = _config(str(project / "runs" / model / "model"), ADAPTER_CONFIG)
        rank = saved.get("r") or start.adapter_rank or recipe.get("lora_rank")
        return replace(
            start,
            is_pipeline=method_of(recipe["method"]).saves == "image_generator",
            adapter_rank=None if recipe.get("tuning") == "full" else rank,
        )
    if adapter := _config(model, ADAPTER_CONFIG):
        base = model_traits(str(adapter.get("base_model_name_or_path") or ""), project, seen)
        return replace(base, adapter_rank=adapter.get("r"))
    if parts := _config(model, PIPELINE_INDEX):
        scheduler = _config(model, SCHEDULER_CONFIG)
        is_flow = "FlowMatch" in str(parts.get("scheduler"))
        is_flow = is_flow or scheduler.get("prediction_type") == "flow_prediction"
        return ModelTraits(
            is_pipeline=True,
            is_flow=is_flow if is_flow or scheduler else None,
            is_conditional=any(part.startswith(("text_encoder", "tokenizer")) for part in parts),
        )
    if config := _config(model, "config.json"):
        return ModelTraits(is_pipeline=False, has_vision="vision_config" in config)
    return ModelTraits()


def located_base(base: str, adapter: Path) -> str:
    """An adapter's base. For a run's adapter on a fully tuned run, that run's model as it is now.

    The stored path is outdated once that run is renamed, or their project is moved or copied.
    """
    if PureWindowsPath(base).parts[-3::2] != ("runs", "model"):  # which takes either separator
        return base
    for run in (folder for folder in adapter.parents if folder.parent.name == "runs"):
        name, seen = run.name, set()
        while name not in seen and (recipe := run_recipe(name, run.parent.parent)):
            if recipe.get("tuning") == "full":
                return str(run.parent / name / "model")
            seen.add(name)
            name = recipe["model"]
    return base


def run_recipe(name: str, project: Path) -> Json:
    """The saved recipe of the run with this name. Empty if there is none."""
    path = project / "runs" / name / "recipe.toml"
    with suppress(PrefdeskError, OSError):
        if is_plain_name(name) and path.is_file():
            recipe = read_toml(path)
            return recipe if {"method", "model"} <= recipe.keys() else {}
    return {}


def model_config(model: str, project: Path) -> Json:
    """The `config.json` of a folder or of a downloaded model. Empty while that is unknown."""
    remote = network_path(model, project)
    return {} if remote and not is_trusted("data", remote) else _config(model, "config.json")


def _config(model: str, name: str) -> Json:
    """One of a model's JSON files. Empty if it is absent or damaged: loading will say which."""
    with suppress(OSError, RuntimeError, ValueError):
        folder = Path(model).expanduser()
        path = folder / name if folder.is_dir() else _cached(model, name)
        found: Any = json.loads(path.read_bytes()) if path else {}
        return found if isinstance(found, dict) else {}
    return {}


def _cached(model: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(model, name, cache_for(model))
    return Path(found) if isinstance(found, str) else None

"""Fetching pretrained models into a cache that can be carried to a machine that is offline."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import prefdesk_resources
from prefdesk.errors import PrefdeskError, describe, suggest
from prefdesk.interpreter.model_cache import PIPELINE_INDEX, cache_for, explain_hub
from prefdesk.recipes.files import find_recipe, listed_recipes
from prefdesk.recipes.method import method_of
from prefdesk.system.files import writing_to

USUAL_RECIPES = ("reward", "grpo")
_MODEL_KEYS = ("model", "image_model", "audio_model", "filler_model", "judge")
_SMALL = (".json", ".txt", ".model", ".jinja", ".tiktoken")  # settings, vocabularies and templates


def models_named(names: Iterable[str], device: str) -> list[str]:
    """Each name is a model's, or that of a recipe, which stands for the models that it uses."""
    models: list[str] = []
    for name in names:
        if name in listed_recipes() or Path(name).is_file():
            values = find_recipe(name, prefdesk_resources.FOLDER).values({"device": device})
            if not method_of(values["method"]).starts_from:
                values.pop("model", None)  # such as the shape of a control policy's network
            models += [values[key] for key in _MODEL_KEYS if values.get(key)]
        elif "/" in name:
            models.append(name)
        else:
            raise PrefdeskError(
                f"{name!r} is neither OWNER/MODEL nor a recipe: {suggest(name, listed_recipes())}"
            )
    return [model for model in dict.fromkeys(models) if not Path(model).is_dir()]


def fetch_model(model: str, cache: Path | None) -> Path:
    """Gives the folder of its files. Other frameworks' copies of its weights are left out."""
    from huggingface_hub import HfApi, constants, snapshot_download

    folder = cache or Path(cache_for(model) or constants.HF_HUB_CACHE)
    # Without links, so that any stick, share or zip can carry the folder.
    links = constants.HF_HUB_DISABLE_SYMLINKS
    constants.HF_HUB_DISABLE_SYMLINKS = links or cache is not None
    try:
        files = [file.rfilename for file in HfApi().model_info(model).siblings or ()]
        with writing_to(folder):
            wanted = files_needed(model, files)
            return Path(str(snapshot_download(model, cache_dir=folder, allow_patterns=wanted)))
    except PrefdeskError:
        raise
    except Exception as error:
        why = explain_hub(error, model, offline="Run this on a machine that is online.")
        raise PrefdeskError(why or f"{model} could not be fetched: {describe(error)}") from error
    finally:
        constants.HF_HUB_DISABLE_SYMLINKS = links


def files_needed(model: str, files: Sequence[str]) -> list[str]:
    if PIPELINE_INDEX in files:
        return _pipeline_files(files)
    top = [name for name in files if "/" not in name or name.startswith("additional_chat_")]
    weights = [n for n in top if n.startswith("model") and n.endswith(".safetensors")] or [
        n for n in top if n.startswith("pytorch_model") and n.endswith(".bin")
    ]
    if not weights or "config.json" not in top:
        raise PrefdeskError(f"{model} is not a transformers model: it has no config or no weights")
    return weights + _small_files(top)


def _pipeline_files(files: Sequence[str]) -> list[str]:
    """Each part's full-precision weights, as safetensors where it has them."""
    plain = [
        name
        for name in files
        if re.fullmatch(r"(.*/)?(\w*model)(-\d+-of-\d+)?\.(safetensors|bin)", name)
    ]
    safe = {PurePosixPath(name).parent for name in plain if name.endswith(".safetensors")}
    weights = [
        n for n in plain if n.endswith(".safetensors") or PurePosixPath(n).parent not in safe
    ]
    return weights + _small_files(files)


def _small_files(files: Sequence[str]) -> list[str]:
    return [name for name in files if name.endswith(_SMALL) or name.startswith("LICEN")]

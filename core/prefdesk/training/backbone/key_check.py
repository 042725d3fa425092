"""The check of keys that depend on what was unknown when the run was queued: a model, or labels."""

from contextlib import suppress

from huggingface_hub import hf_hub_download

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.interpreter.model_cache import cache_for, pipeline_index
from prefdesk.recipes.effective import unused_keys
from prefdesk.recipes.method import method_of
from prefdesk.recipes.model_traits import SCHEDULER_CONFIG, recipe_traits
from prefdesk.runs.state.folder import RunFolder
from prefdesk.training.backbone.loading import adapter_base, load_config


def check_pending_keys(folder: RunFolder, model: str) -> None:
    """Fetches the model's settings, before its weights, and refuses a key that they rule out."""
    if not folder.pending_keys.is_file() or not _awaits_the_model(folder):
        return
    base = adapter_base(model) or model
    if pipeline_index(base):
        with suppress(OSError, ValueError):  # a folder, or a pipeline without a scheduler
            hf_hub_download(base, SCHEDULER_CONFIG, cache_dir=cache_for(base))
    else:
        load_config(base)
    _refuse(folder, unused_keys(folder.recipe, recipe_traits(folder.recipe, folder.project)))


def fetch_judge_config(folder: RunFolder) -> None:
    """By it, an audit's judge is known to be a language model or a SequenceClassification one."""
    name = folder.recipe.get("audit_judge", "")
    if "/" in name and not folder.recipe.get("audit_server"):
        load_config(adapter_base(name) or name)


def check_keys_for_labels(folder: RunFolder, reads: str) -> None:
    """Refuses a key that is for another kind of data than the labels are of."""
    if folder.pending_keys.is_file():
        unused = unused_keys(folder.recipe | {"reads": reads})
        _refuse(folder, dict.fromkeys(unused, f"has no effect on labels that are read as {reads}"))


def _awaits_the_model(folder: RunFolder) -> bool:
    """A reward run on images never loads its language model."""
    return not method_of(folder.recipe["method"]).trains_reward or "image_size" in _given(folder)


def _given(folder: RunFolder) -> list[str]:
    return folder.pending_keys.read_text(encoding="utf-8").split()


def _refuse(folder: RunFolder, unused: dict[str, str]) -> None:
    if problems := {key: unused[key] for key in _given(folder) if key in unused}:
        raise PrefdeskError(f"{BadFields(problems)}. Start the run again without that.")

"""The check of keys that depend on a model which was not downloaded when its run was queued."""

from contextlib import suppress

from huggingface_hub import hf_hub_download

from prefdesk.environment.model_cache import cache_for, pipeline_index
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.runs.effective import unused_keys
from prefdesk.runs.folder import RunFolder
from prefdesk.runs.model_traits import SCHEDULER_CONFIG, recipe_traits
from prefdesk.training.loading import adapter_base, load_config


def check_pending_keys(folder: RunFolder, model: str) -> None:
    """Fetches the model's settings, before its weights, and refuses a key that they rule out."""
    pending = folder.pending_keys
    if not pending.is_file():
        return
    base = adapter_base(model) or model
    if pipeline_index(base):
        with suppress(OSError, ValueError):  # a folder, or a pipeline without a scheduler
            hf_hub_download(base, SCHEDULER_CONFIG, cache_dir=cache_for(base))
    else:
        load_config(base)
    unused = unused_keys(folder.recipe, recipe_traits(folder.recipe, folder.project))
    given = pending.read_text(encoding="utf-8").split()
    if problems := {key: unused[key] for key in given if key in unused}:
        raise PrefdeskError(f"{BadFields(problems)}. A clone of this run leaves that out.")

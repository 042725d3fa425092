"""Merging an adapter into its base, for a model that needs no peft."""

from pathlib import Path

import torch
from peft import PeftModel

from prefdesk.environment.model_cache import pipeline_index
from prefdesk.errors import PrefdeskError
from prefdesk.runs.helper import Watch
from prefdesk.training.loading import (
    is_seeing,
    load_config,
    load_model,
    load_processor,
    load_tokenizer,
    writer_class,
)


def merge(adapter: str, base: str, revision: str | None, folder: Path, watch: Watch) -> None:
    """On the CPU, which is in float32 and leaves the card to the runs."""
    watch("Loading the base model", 0.1)
    if pipeline_index(base):
        from prefdesk.training.images.painter import merge_pipeline  # diffusers may be missing

        merge_pipeline(adapter, base, revision, folder)
        return
    config = load_config(base)
    if getattr(config, "quantization_config", None):
        raise PrefdeskError(
            f"{base} is stored quantised, so nothing can be merged into it. Export the adapter."
        )
    model = load_model(writer_class(config), base, torch.device("cpu"), revision)
    watch("Merging", 0.5)
    merged = PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
    watch("Saving", 0.7)
    merged.to(config.dtype or torch.float32).save_pretrained(folder)
    if is_seeing(config):
        load_processor(base).save_pretrained(folder)
    load_tokenizer(adapter).save_pretrained(folder)

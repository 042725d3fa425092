"""Lets the `gpu` tests and benchmarks run on a machine whose transformers is older than we need."""

from dataclasses import fields

from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPast
from transformers.utils import ModelOutput


def accept_the_name_cache():
    """Older releases call a model's `cache` argument and output `past_key_values`."""
    if "cache" in (field.name for field in fields(BaseModelOutputWithPast)):
        return

    def call(model, *arguments, **keywords):
        if "cache" in keywords:
            keywords["past_key_values"] = keywords.pop("cache")
        return super(PreTrainedModel, model).__call__(*arguments, **keywords)

    PreTrainedModel.__call__ = call
    ModelOutput.cache = property(lambda output: output.get("past_key_values"))

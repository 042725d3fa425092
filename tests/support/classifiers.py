"""Tiny SequenceClassification models, and their logits by plain transformers."""

from pathlib import Path

import torch
import transformers


def save_classifier(base, folder, labels=("LABEL_0",), **config):
    """A random one of the architecture of `base`. Gives its folder, itself and its tokenizer."""
    torch.manual_seed(0)
    settings = transformers.AutoConfig.from_pretrained(
        base, id2label=dict(enumerate(labels)), initializer_range=0.3, **config
    )
    model = transformers.AutoModelForSequenceClassification.from_config(settings).float().eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    folder = folder / Path(base).name
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return str(folder), model, tokenizer


@torch.no_grad()
def logits(model, inputs):
    return model(**{key: torch.tensor([row]) for key, row in inputs.items()}).logits[0]


def chat(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]

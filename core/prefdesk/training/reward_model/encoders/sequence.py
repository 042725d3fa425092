"""Text, by a SequenceClassification model whose output layer is trained: `head = "classifier"`.

A whole text is one unit, and its features are the input of that layer. So the `RewardHead` on them
is that layer in other units, and an export can write it back.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.left_out import LeftOut
from prefdesk.domain.region import Region
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.targets.label_targets import OVERALL
from prefdesk.targets.labels import LabelExample, Labels
from prefdesk.training.backbone.fast_path import agrees
from prefdesk.training.backbone.loading import context_size, load_tokenizer
from prefdesk.training.reward_model.classifier_inputs import ClassifierInputs, load_classifier
from prefdesk.training.reward_model.encoders.base import SCORING_TOKENS, Encoded, Encoder, Units
from prefdesk.training.reward_model.head import RewardHead

# The token that an untrained classifier reads may hardly vary between texts. A head on that scale
# would magnify the backbone's first update until the loss explodes.
_MIN_SPREAD_IF_TUNED = 0.3  # of the features' mean
# That token may also say little of the labels as yet. Cross-validation would then hold the head at
# 0, and with it every score, however the backbone is tuned.
_MAX_RIDGE_IF_TUNED = 1.0


class OutputLayerHead(RewardHead):
    """A head that a classifier's output layer can hold.

    A decoder's has no bias. So wherever a `RewardHead` has the constant 1, its head has
    `row . centre / centre . centre`. That is near 1, since hidden states share a large mean.
    """

    def __init__(self, *arguments: Any, has_bias: bool, is_tuned: bool, pretrained: bool) -> None:
        super().__init__(*arguments, pretrained=pretrained)
        self._has_bias = has_bias
        self._min_spread = _MIN_SPREAD_IF_TUNED if is_tuned else 0
        self._states = slice(self.sizes[0] - 1 if pretrained else self.sizes[0])

    def measure(self, rows: torch.Tensor, is_whole: torch.Tensor, units: torch.Tensor) -> None:
        super().measure(rows, is_whole, units)
        self.scale[self._states].clamp_(min=self._min_spread * self.centre[self._states].norm())

    def inputs(self, rows: torch.Tensor, is_whole: torch.Tensor) -> torch.Tensor:
        if self._has_bias:
            return super().inputs(rows, is_whole)
        mean = self.centre[self._states]
        one = rows[:, self._states] @ mean[:, None] / mean.square().sum().clamp(min=1e-12)
        return torch.cat([(rows - one * self.centre) / self.scale, one], 1)


class SequenceEncoder(Encoder):
    """The classifier without its output layer. A pretrained layer's score is one more feature."""

    scores_units = False

    def __init__(self, settings: Json, device: torch.device, saved: Path | None = None) -> None:
        name = settings["model"]
        pretrained = settings.get("classifier")
        options = {} if pretrained else {"num_labels": 1}
        model, loading = load_classifier(name, device, settings.get("revision"), **options)
        if model.config.is_encoder_decoder:
            raise PrefdeskError(f"A classifier head needs an encoder or a decoder; {name} is both.")
        _start_as_identity(model, loading["missing_keys"])
        self.backbone = model
        self.tokenizer = load_tokenizer(str(saved / "tokenizer") if saved else name)
        max_tokens = min(settings["max_tokens"], context_size(model.config, self.tokenizer))
        self.settings = settings | {"max_tokens": max_tokens}
        self.reads_prompt = bool(
            self.tokenizer.chat_template or not pretrained or pretrained["reads_prompt"]
        )
        self.inputs = ClassifierInputs(
            self.tokenizer, model.config, max_tokens, reads_prompt=self.reads_prompt
        )
        self.output_path, self._output_layer = self._take_output_layer()
        if settings["tuned"] and not pretrained:
            self.max_ridge = _MAX_RIDGE_IF_TUNED
        self.has_bias = self._output_layer.bias is not None
        self.width: int = self._output_layer.in_features
        self.head_class = partial(
            OutputLayerHead, has_bias=self.has_bias, is_tuned=settings["tuned"]
        )

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        row = self.inputs.row(task, trajectory)
        return Encoded(
            content_id(row.ids, row.types),
            row,
            len(row.ids),
            numpy.full((1, 4), -1),
            numpy.zeros((1, 0), numpy.float32),
            numpy.zeros(0, numpy.float32),
            was_cut=row.was_cut,
        )

    def hidden(self, batch: Sequence[Encoded], budget: int = SCORING_TOKENS) -> list[torch.Tensor]:
        inputs = self.inputs.batch([item.inputs for item in batch], self.device)
        return list(self.features(self.backbone(**inputs).logits.float()).split(1))

    def features(self, pooled: torch.Tensor) -> torch.Tensor:
        """The head's rows, from the input of the output layer. They are affine in it."""
        pretrained = self.settings.get("classifier")
        if not pretrained:
            return pooled
        layer = self._output_layer
        bias = layer.bias.to(pooled) if self.has_bias else None
        logits = torch.nn.functional.linear(pooled, layer.weight.to(pooled), bias)
        best = logits[:, pretrained["label"]]
        # Less the others' mean, which for two labels gives the log-odds.
        others = (logits.sum(1) - best) / max(logits.shape[1] - 1, 1)
        return torch.cat([pooled, (pretrained["sign"] * best - others)[:, None]], 1)

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        return numpy.zeros(0, numpy.int64)

    def region(self, encoded: Encoded, trajectory: Trajectory, unit: int) -> Region | None:
        return None

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tokenizer.save_pretrained(folder / "tokenizer")

    @torch.no_grad()
    def _take_output_layer(self) -> tuple[str, Any]:
        """After this, the model's `logits` are that layer's input at the token that is scored."""
        model = self.backbone
        probe = self.inputs.row(Task("a"), Trajectory("", {"text": "a"}))
        inputs = self.inputs.batch([probe], self.device)
        logits = model(**inputs).logits
        named = model.named_modules()
        *_, (path, layer) = (each for each in named if isinstance(each[1], torch.nn.Linear))
        model.set_submodule(path, torch.nn.Identity())
        pooled = model(**inputs).logits
        fits = pooled.shape == (1, layer.in_features) and layer.out_features == logits.shape[1]
        if not (fits and agrees(layer(pooled), logits, logits.dtype)):
            raise PrefdeskError(
                f"The classifier of {self.settings['model']} does not end in a linear layer, so "
                "it cannot be trained. Set `head` to units."
            )
        return path, layer


@torch.no_grad()
def _start_as_identity(model: Any, missing: Sequence[str]) -> None:
    """Of new layers, such as a pooler. A random one would differ at each load."""
    for path, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and f"{path}.weight" in missing:
            layer.weight.copy_(torch.eye(*layer.weight.shape))
            if layer.bias is not None:
                layer.bias.zero_()


def of_whole_texts(found: Labels) -> Labels:
    """The labels that say how good a whole text is overall. The others are counted as left out."""
    labels = found.read_as(["text"])

    def is_usable(example: LabelExample) -> bool:
        return example.label_target.head == OVERALL and example.label_target.first.is_whole

    def judgement(example: LabelExample) -> object:
        return example.task, example.label_target.judgement.id

    # A grade also has a target for its criterion, and is not lost with that.
    used = set(map(judgement, filter(is_usable, labels.examples)))
    labels.examples = [e for e in labels.examples if is_usable(e) or judgement(e) not in used]
    labels.drop(lambda example: None if is_usable(example) else LeftOut.NOT_OVERALL)
    return labels

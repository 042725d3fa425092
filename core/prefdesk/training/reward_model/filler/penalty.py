"""What filler does to the score of a reply, and to those of its units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from prefdesk.domain.content import Json
from prefdesk.training.reward_model.filler.detector import Filler, FillerDetector
from prefdesk.training.reward_model.filler.features import SentenceEncoder
from prefdesk.training.reward_model.filler.tagger import FillerTagger

_TAGGER = "filler_tagger.safetensors"
# Saved models depend on these. The first two are in units of the `scale`.
_WEIGHT = 1.5
_TOLERANCE = 1.0
_SMOOTHING = 100  # words


@dataclass
class FillerPenalty:
    """A reward model's detector, and for each head the usual gap between two replies' scores."""

    detector: FillerDetector
    scale: list[float]
    favoured: Sequence[str] = ()  # the kinds of courtesy that its detector takes for content

    @classmethod
    def load(cls, folder: Path, settings: Json, device: torch.device) -> Self:
        encoder = SentenceEncoder(settings["model"], device, settings["revision"])
        tagger = FillerTagger(encoder.size)
        tagger.load_state_dict(load_file(folder / _TAGGER))
        detector = FillerDetector(encoder, tagger.eval().requires_grad_(False))
        return cls(detector, settings["scale"], settings["favoured"])

    def save(self, folder: Path) -> Json:
        """Gives the settings that `load` needs."""
        save_file(self.detector.tagger.state_dict(), folder / _TAGGER)
        return self.detector.encoder.settings | {"scale": self.scale, "favoured": self.favoured}

    def scores(
        self, found: Sequence[Filler], as_written: torch.Tensor, stripped: torch.Tensor
    ) -> torch.Tensor:
        """Of each reply by each head, from its scores with its filler and without.

            min(stripped, as_written + tolerance) - weight * log(words / (words - amount))

        Filler that is found earns nothing, whatever the model makes of it. The minimum keeps a
        reply from hiding something bad, such as an insult, in what is taken out.
        """
        scale = stripped.new_tensor(self.scale)
        excess = stripped.new_tensor(
            [
                -math.log1p(-min(each.amount, each.words + 1) / (each.words + _SMOOTHING))
                for each in found
            ]
        )
        return stripped.minimum(as_written + _TOLERANCE * scale) - _WEIGHT * excess[:, None] * scale

    def unit_scores(
        self, found: Filler, positions: NDArray[Any], scores: torch.Tensor
    ) -> torch.Tensor:
        """Filler's units go the `scale` below the least of their own, the others' mean and 0."""
        steps, parts, starts, ends = positions.T
        inside = numpy.zeros(len(positions), bool)
        for step, part, start, end in found.positions:
            inside |= (steps == step) & (parts == part) & (starts < end) & (ends > start)
        is_filler = torch.from_numpy(inside).to(scores.device)
        ceiling = 0.0 if inside.all() else min(scores[~is_filler].mean().item(), 0.0)
        return torch.where(is_filler, scores.clamp(max=ceiling) - self.scale[0], scores)

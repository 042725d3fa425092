"""Recordings, whose units are tenths of a second. The prompt is not read."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy
import torch
import transformers
from numpy.typing import NDArray
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from prefdesk.domain.content import Json
from prefdesk.domain.region import Region
from prefdesk.domain.task import Task, Trajectory
from prefdesk.media.audio import Sound, open_recording
from prefdesk.recipes.methods.reward import RewardRecipe
from prefdesk.training.backbone.loading import load_model, load_pretrained
from prefdesk.training.backbone.speech import (
    STATES_A_SECOND,
    is_speech_model,
    is_whisper,
    layer_states,
    speech_encoder,
)
from prefdesk.training.reward_model.encoders.base import (
    SCORING_TOKENS,
    Encoded,
    Encoder,
    Units,
    units_in_time_range,
)

UNITS_A_SECOND = 10
_STATES_A_UNIT = STATES_A_SECOND // UNITS_A_SECOND
# A recording is read in windows. Each has so many units, and so many more on both sides.
LONG_WINDOW = [200, 10]
# Whisper's states say where in the window they are. A head that has learnt from short sentences
# would give the later seconds of a long window arbitrary scores.
_SHORT_WINDOW = [20, 5]
WINDOW_STATES = (LONG_WINDOW[0] + 2 * LONG_WINDOW[1]) * _STATES_A_UNIT
# The layers that are read, as shares of the model's depth. Early ones keep how it sounds, which
# a model that transcribes learns to discard.
_DEPTHS = [0, 0.5, 1]


def speech_model(recipe: RewardRecipe) -> str:
    """`model` if it is a speech encoder, and otherwise `audio_model`."""
    return recipe.model if is_speech_model(recipe.model) else recipe.audio_model


def mean_power(trajectory: Trajectory, media: Path) -> float:
    """The mean square of its recording's samples, which orders recordings by their RMS level."""
    sound = open_recording(media, _file_name(trajectory))
    energy = sum(float(numpy.square(block).sum()) for block in sound.blocks(sound.rate))
    return energy / max(sound.duration * sound.rate, 1)


def _file_name(trajectory: Trajectory) -> str:
    step, part = trajectory.recording_place or (0, 0)
    return trajectory.steps[step].parts[part].media


class AudioEncoder(Encoder):
    """Encodes a recording with a pretrained speech encoder."""

    def __init__(self, settings: Json, device: torch.device, saved: Path | None = None) -> None:
        name, revision = settings["model"], settings.get("revision")
        self.backbone = speech_encoder(load_model(transformers.AutoModel, name, device, revision))
        self._extractor = load_pretrained(
            transformers.AutoFeatureExtractor, name, revision=revision
        )
        window = _SHORT_WINDOW if is_whisper(self.backbone.config) else LONG_WINDOW
        self.settings = {"depths": _DEPTHS, "window": window} | settings

    @property
    def rate(self) -> int:
        return int(self._extractor.sampling_rate)

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        name = _file_name(trajectory)
        sound = open_recording(media, name)
        units = max(round(sound.duration * UNITS_A_SECOND), 1)
        edges = numpy.r_[numpy.arange(units) / UNITS_A_SECOND, sound.duration]
        no_features = numpy.zeros((units, 0), numpy.float32)
        length = numpy.array([math.log(units)], numpy.float32)
        positions = numpy.c_[edges[:-1], edges[1:]]
        return Encoded(name, (sound, units), units * _STATES_A_UNIT, positions, no_features, length)

    def hidden(self, batch: Sequence[Encoded], budget: int = SCORING_TOKENS) -> list[torch.Tensor]:
        """One at a time: padding would make a score depend on what else is in the batch."""
        return [self._in_windows(*item.inputs) for item in batch]

    def _in_windows(self, sound: Sound, units: int) -> torch.Tensor:
        """Windows start at fixed times, whatever the recording's length."""
        window, context = self.settings["window"]
        per_unit = self.rate // UNITS_A_SECOND
        heard = sound.samples(self.rate)[: units * per_unit, 0]
        samples = numpy.pad(heard, (0, units * per_unit - len(heard)))
        recomputes = units * _STATES_A_UNIT > WINDOW_STATES and torch.is_grad_enabled()
        found = []
        for first in range(0, max(units - 2 * context, 1), window):
            last = min(first + window + 2 * context, units)
            some = samples[first * per_unit : last * per_unit]
            features = (
                checkpoint(self.features, some, use_reentrant=False)
                if recomputes
                else self.features(some)
            )
            found.append(features[context if first else 0 : None if last == units else -context])
        return torch.cat(found)

    def features(self, samples: NDArray[numpy.float32]) -> torch.Tensor:
        """A row for each unit of samples that fill whole units."""
        units = len(samples) * UNITS_A_SECOND // self.rate
        prepared = self._extractor(
            samples, sampling_rate=self.rate, padding="longest", return_tensors="pt"
        )
        dtype = next(self.backbone.parameters()).dtype
        inputs = prepared[self._extractor.model_input_names[0]].to(dtype).to(self.device)
        layers = layer_states(self.backbone, inputs)
        chosen = (layers[round(depth * (len(layers) - 1))] for depth in self.settings["depths"])
        states = torch.cat([functional.normalize(each.float(), dim=-1) for each in chosen], -1)
        # Convolutions without padding give a state too few.
        moments = torch.arange(units * _STATES_A_UNIT, device=self.device)
        by_unit = states[moments * len(states) // len(moments)].view(units, _STATES_A_UNIT, -1)
        # The mean says what the unit sounds like. The maximum keeps a click from being lost.
        return torch.cat([by_unit.mean(1), by_unit.amax(1)], -1)

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        """None for a region in the words beside a recording."""
        step, part = trajectory.recording_place or (0, 0)
        is_elsewhere = (region.step or 0) != step or region.part not in (None, part)
        if is_elsewhere or region.span or region.box or region.mask:
            return numpy.arange(0)
        return units_in_time_range(encoded.positions, region)

    def region(self, encoded: Encoded, trajectory: Trajectory, unit: int) -> Region | None:
        time = tuple(encoded.positions[unit].tolist())
        if trajectory.conversation is None:
            return Region(time=time)
        return Region.inside(trajectory.steps, *trajectory.recording_place or (0, 0), time=time)

"""Images, whose units are patches, and clips, whose units are frames. Neither reads the prompt."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy
import torch
import transformers
from PIL import Image
from torch.nn import functional

from prefdesk.domain.content import Json
from prefdesk.domain.masks import to_pixels
from prefdesk.domain.region import Region
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.media.clips import open_clip
from prefdesk.media.files import media_path, unreadable
from prefdesk.media.pictures import picture_key
from prefdesk.store.media import load_image
from prefdesk.training.backbone.loading import image_settings, load_model
from prefdesk.training.reward_model.encoders.base import (
    SCORING_TOKENS,
    Encoded,
    Encoder,
    Units,
    time_places,
    units_in_time_range,
)

_MAX_FRAMES = 32  # at most, of a clip
_MASK_SAMPLES = 8  # samples along a patch's side, when a mask is laid over it


class _VisionEncoder(Encoder):
    def __init__(self, settings: Json, device: torch.device, saved: Path | None = None) -> None:
        model = load_model(
            transformers.AutoModel, settings["model"], device, settings.get("revision")
        )
        self.backbone = getattr(model, "vision_model", model)
        self.settings = (
            settings
            if saved
            else settings | image_settings(settings["model"], self.backbone.config)
        )
        with torch.no_grad():
            self._patches = self._features([Image.new("RGB", (8, 8))]).shape[1]

    def _features(self, pictures: Sequence[Image.Image]) -> torch.Tensor:
        """Picture, patch, feature. Each is squeezed square, since a crop would lose regions."""
        size = (self.settings["size"],) * 2
        pixels = numpy.stack(
            [numpy.asarray(picture.resize(size, Image.Resampling.BICUBIC)) for picture in pictures]
        )
        scaled = torch.from_numpy((pixels / 255 - self.settings["mean"]) / self.settings["std"])
        dtype = next(self.backbone.parameters()).dtype
        inputs = scaled.permute(0, 3, 1, 2).to(dtype).to(self.device)
        hidden = self.backbone(pixel_values=inputs).last_hidden_state.float()
        if hidden.dim() == 4:  # a convolutional network's map
            hidden = hidden.flatten(2).transpose(1, 2)
        # Class and register tokens come before the square of patches.
        return functional.normalize(hidden[:, -(math.isqrt(hidden.shape[1]) ** 2) :], dim=-1)


class ImageEncoder(_VisionEncoder):
    """Encodes an image with a vision model. Its units are patches."""

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        path = media_path(media, trajectory.body["image"])
        side = math.isqrt(self._patches)
        with unreadable("image"):
            path.stat()
        rows, columns = numpy.divmod(numpy.arange(self._patches), side)
        positions = numpy.c_[columns, rows, columns + 1, rows + 1] / side
        no_features = numpy.zeros((self._patches, 0), numpy.float32)
        key = picture_key(media, trajectory.body["image"])
        return Encoded(key, path, self._patches, positions, no_features, no_features[0])

    def hidden(self, batch: Sequence[Encoded], budget: int = SCORING_TOKENS) -> list[torch.Tensor]:
        with unreadable("image"):
            pictures = [load_image(item.inputs) for item in batch]
        return list(self._features(pictures))

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        """Patches that it covers at least half as well as it covers any."""
        if region.box:
            low = numpy.maximum(encoded.positions[:, :2], region.box[:2])
            covered = (
                (numpy.minimum(encoded.positions[:, 2:], region.box[2:]) - low).clip(0).prod(1)
            )
        elif region.mask:
            side = math.isqrt(self._patches)
            mask = Image.fromarray(
                to_pixels(region.mask, side * _MASK_SAMPLES**2).astype(numpy.float32)
            )
            covered = numpy.asarray(mask.resize((side, side), Image.Resampling.BOX)).ravel()
        else:
            return numpy.arange(self._patches)
        return numpy.flatnonzero((covered > 0) & (covered >= covered.max() / 2))

    def region(self, encoded: Encoded, trajectory: Trajectory, unit: int) -> Region | None:
        return Region(step=0, box=tuple(encoded.positions[unit].tolist()))


class ClipEncoder(_VisionEncoder):
    """Encodes evenly spread frames of a clip with a vision model. Its units are those frames."""

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        clip = open_clip(media, trajectory)
        if clip.frames is None:
            raise PrefdeskError("This episode has no pictures.")
        frames, positions = time_places(clip.times, clip.duration, _MAX_FRAMES)
        no_features = numpy.zeros((len(frames), 0), numpy.float32)
        length = numpy.array([math.log(clip.duration)], numpy.float32)
        key = picture_key(media, trajectory.body.get("video") or trajectory.body["episode"])
        cost = self._patches * len(frames)
        return Encoded(key, (media, trajectory, frames), cost, positions, no_features, length)

    def hidden(self, batch: Sequence[Encoded], budget: int = SCORING_TOKENS) -> list[torch.Tensor]:
        found = []
        for media, trajectory, frames in (item.inputs for item in batch):
            clip = open_clip(media, trajectory)
            patches = self._features([clip.frame(int(frame)) for frame in frames])
            # The mean says what the frame is like. The maximum keeps small things in sight.
            found.append(torch.cat([patches.mean(1), patches.amax(1)], -1))
        return found

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        return units_in_time_range(encoded.positions, region)

    def region(self, encoded: Encoded, trajectory: Trajectory, unit: int) -> Region | None:
        return Region(time=tuple(encoded.positions[unit].tolist()))

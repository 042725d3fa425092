"""Registers an encoder for each way in which a reward model can read trajectories."""

from pathlib import Path

import torch

from prefdesk.domain.content import Json
from prefdesk.training.reward_model.encoders.audio import AudioEncoder
from prefdesk.training.reward_model.encoders.base import ENCODERS, Encoder, EncoderSpec
from prefdesk.training.reward_model.encoders.classifier import ClassifierEncoder
from prefdesk.training.reward_model.encoders.episodes import EpisodeEncoder
from prefdesk.training.reward_model.encoders.pictures import ClipEncoder, ImageEncoder
from prefdesk.training.reward_model.encoders.sequence import SequenceEncoder
from prefdesk.training.reward_model.encoders.text import TextEncoder


def _text_encoder(settings: Json, device: torch.device, saved: Path | None) -> Encoder:
    if settings.get("head") == "classifier":
        return SequenceEncoder(settings, device, saved)
    kind = ClassifierEncoder if settings.get("classifier") else TextEncoder
    return kind(settings, device, saved)


ENCODERS.register("text", EncoderSpec("text", _text_encoder))
ENCODERS.register("multimodal", EncoderSpec("text, with or without images in it,", _text_encoder))
ENCODERS.register("image", EncoderSpec("images", ImageEncoder))
ENCODERS.register("clip", EncoderSpec("clips", ClipEncoder))
ENCODERS.register("episode", EncoderSpec("episodes", EpisodeEncoder))
ENCODERS.register("audio", EncoderSpec("recordings", AudioEncoder))

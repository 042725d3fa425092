"""Speech encoders: Whisper's, and those of the wav2vec 2.0 family, such as HuBERT and WavLM."""

import math
from typing import Any

import torch
from torch.nn.functional import gelu

from prefdesk.training.backbone.loading import is_on_this_machine, load_config

STATES_A_SECOND = 50  # in both families


def is_speech_model(name: str, *, local: bool = False) -> bool:
    """With `local`, one that is not on this machine is not."""
    if local and not is_on_this_machine(name):
        return False
    config = load_config(name)
    return is_whisper(config) or hasattr(config, "conv_stride")


def speech_encoder(model: Any) -> Any:
    """Without Whisper's decoder."""
    return model.encoder if is_whisper(model.config) else model


def layer_states(encoder: Any, inputs: torch.Tensor) -> list[torch.Tensor]:
    """For one stretch of sound, the first layer's input and each layer's output, a row a moment."""
    if not is_whisper(encoder.config):
        return [states[0] for states in encoder(inputs, output_hidden_states=True).hidden_states]
    # Whisper's own pass takes exactly 30 s, which for a sentence is ten times the work.
    states = gelu(encoder.conv2(gelu(encoder.conv1(inputs)))).transpose(1, 2)
    found = [states[0]]
    states = states + encoder.embed_positions.weight[: states.shape[1]]
    for layer in encoder.layers:
        states = layer(states, None)
        found.append(states[0])
    return [*found[:-1], encoder.layer_norm(found[-1])]


def waveform_states(config: Any) -> int:
    """How many numbers its convolutions over the waveform give for each state, if it has any."""
    strides = getattr(config, "conv_stride", ())
    return sum(config.conv_dim[n] * math.prod(strides[n + 1 :]) for n in range(len(strides)))


def is_whisper(config: Any) -> bool:
    return bool(config.model_type == "whisper")

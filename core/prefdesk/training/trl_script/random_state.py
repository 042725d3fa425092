"""Keeping the script's random draws as they would be without us."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy
import torch


@contextmanager
def preserved_random_state(device: torch.device) -> Iterator[None]:
    """Puts back the global generators of Python, NumPy, torch and the device."""
    accelerator = None if device.type == "cpu" else torch.get_device_module(device)
    on_device = accelerator.get_rng_state(device) if accelerator else None
    python, arrays, tensors = random.getstate(), numpy.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        numpy.random.set_state(arrays)
        torch.set_rng_state(tensors)
        if accelerator:
            accelerator.set_rng_state(on_device, device)


def seed_device(device: torch.device, seed: int) -> None:
    """Only that device, where `torch.manual_seed` would seed every card."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)

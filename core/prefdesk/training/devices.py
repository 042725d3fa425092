"""Where a model runs, and in what precision."""

from importlib.metadata import version

import torch

from prefdesk.model.content import Json


def is_usable(name: str) -> bool:
    device = torch.device(name)
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available())


def best_device() -> str:
    return next(name for name in ("cuda", "mps", "cpu") if is_usable(name))


def precision(device: torch.device) -> torch.dtype:
    """Never the model's own choice: bf16 is many times slower on hardware that emulates it."""
    native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if native else torch.float32


def describe_environment() -> Json:
    packages = {name: version(name) for name in ("prefdesk", "torch", "transformers", "peft")}
    return {"versions": packages, "device": best_device()}

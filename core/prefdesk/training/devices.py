"""Where a model runs, and in what precision."""

import ctypes
import platform
from importlib.metadata import version

import torch

from prefdesk.model.content import Json

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


def keep_freed_memory() -> None:
    """glibc hands a pass's memory back to the system, and the next pass faults it all in again."""
    if platform.libc_ver()[0] == "glibc":
        tune = ctypes.CDLL(None).mallopt
        tune(_M_MMAP_THRESHOLD, 2**25)
        tune(_M_TRIM_THRESHOLD, 2**31 - 1)


def describe_environment() -> Json:
    packages = {name: version(name) for name in ("torch", "transformers", "peft")}
    return {"versions": packages, "device": best_device()}

"""The devices that this machine can train on, found without importing torch."""

import os
import platform
import sys
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Device:
    name: str  # as torch spells it
    description: str


CPU = Device("cpu", "CPU")


def device_kind(name: str) -> str:
    """`cpu`, `mps` or `cuda`, for a recipe's device."""
    return (devices()[0].name if name == "auto" else name).partition(":")[0]


def candidates(name: str) -> list[str]:
    """The devices of this machine that a recipe's device may mean."""
    wanted = device_kind(name)
    return [
        device.name
        for device in devices()
        if device.name == name or (":" not in name and device_kind(device.name) == wanted)
    ]


@cache
def devices() -> tuple[Device, ...]:
    """Best first."""
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return Device("mps", "Apple GPU"), CPU
    return *_nvidia_cards(), CPU


def _nvidia_cards() -> list[Device]:
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            cards = [
                (pynvml.nvmlDeviceGetUUID(card), pynvml.nvmlDeviceGetName(card))
                for card in map(
                    pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())
                )
            ]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []
    names = visible_cards(cards, os.environ.get("CUDA_VISIBLE_DEVICES"))
    return [Device(f"cuda:{index}", f"GPU {index}, {name}") for index, name in enumerate(names)]


def visible_cards(cards: list[tuple[str, str]], visible: str | None) -> list[str]:
    """CUDA's rule: the listed cards, by number or UUID, up to the first entry that names none."""
    if visible is None:
        return [name for _, name in cards]
    names = []
    for entry in (entry.strip() for entry in visible.split(",")):
        matches = [
            name
            for index, (uuid, name) in enumerate(cards)
            if entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry))
        ]
        if entry.startswith("MIG-"):
            return ["a MIG slice"]
        if not matches:
            break
        names.append(matches[0])
    return names

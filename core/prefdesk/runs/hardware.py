"""The devices that this machine can train on, found without importing torch."""

import os
import platform
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple


@dataclass(frozen=True)
class Device:
    name: str  # as torch spells it
    description: str
    uuid: str = ""  # of an NVIDIA card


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
    seen = enumerate(visible_cards(cards, os.environ.get("CUDA_VISIBLE_DEVICES")))
    return [Device(f"cuda:{index}", f"GPU {index}, {name}", uuid) for index, (uuid, name) in seen]


class Use(NamedTuple):
    free: int  # bytes
    total: int
    busy: float | None = None  # the share of the time in which a card computes


def device_use(name: str) -> Use:
    """A card is asked through its driver: a CUDA context would itself take memory."""
    import psutil
    import pynvml

    uuid = next((device.uuid for device in devices() if device.name == name), "")
    if not uuid:
        memory = psutil.virtual_memory()
        return Use(memory.available, memory.total)
    pynvml.nvmlInit()
    try:
        card, busy = pynvml.nvmlDeviceGetHandleByUUID(uuid), None
        with suppress(pynvml.NVMLError):  # a MIG slice does not say
            busy = pynvml.nvmlDeviceGetUtilizationRates(card).gpu / 100
        memory = pynvml.nvmlDeviceGetMemoryInfo(card)
        return Use(int(memory.free), int(memory.total), busy)
    finally:
        pynvml.nvmlShutdown()


def places(name: str, processes: int, busy: Collection[str] = ()) -> list[str]:
    """A free device for each of a run's processes, or none. Only the CPU holds several."""
    free = [device for device in candidates(name) if device not in busy]
    chosen = (free * processes if free == ["cpu"] else free)[:processes]
    return chosen if len(chosen) == processes else []


def visible_cards(cards: list[tuple[str, str]], visible: str | None) -> list[tuple[str, str]]:
    """CUDA's rule: the listed cards, by number or UUID, up to the first entry that names none."""
    if visible is None:
        return cards
    found = []
    for entry in (entry.strip() for entry in visible.split(",")):
        matches = [
            (uuid, name)
            for index, (uuid, name) in enumerate(cards)
            if entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry))
        ]
        if entry.startswith("MIG-"):
            return [(entry, "a MIG slice")]
        if not matches:
            break
        found.append(matches[0])
    return found

"""What this machine can do, and how to mend what it cannot."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from prefdesk.errors import describe
from prefdesk.runs import hardware
from prefdesk.runs.processes import module_command, training_python
from prefdesk.settings import settings_file
from prefdesk.store.database import SQLITE_VERSION, on_network_share

_LOW_DISK = 2 * 10**9
_OPEN_A_WINDOW = "from PySide6.QtWidgets import QApplication as A; print(A([]).platformName())"


@dataclass(frozen=True)
class Finding:
    topic: str
    found: str
    remedy: str | None = None


def examine() -> list[Finding]:
    python = ".".join(map(str, sys.version_info[:3]))
    about = f"{version('prefdesk')} on Python {python}, SQLite {SQLITE_VERSION}"
    return [Finding("Prefdesk", about), _window(), _disk(Path.cwd()), *_training()]


def _ask(command: list[str]) -> tuple[bool, str]:
    """In a child, because a missing library aborts Qt, and torch is not ours to import."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, describe(error)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        return False, next((line for line in lines if line.startswith("qt.")), lines[-1])
    return True, done.stdout.strip().rpartition("\n")[2]


def has_display() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform != "linux" or any(os.environ.get(name) for name in names)


def _window() -> Finding:
    if not has_display():
        remedy = "Use a desktop, or `ssh -X`. Import, export and training work without one."
        return Finding("Window", "there is no display", remedy)
    works, said = _ask([sys.executable, "-P", "-c", _OPEN_A_WINDOW])
    if works:
        return Finding("Window", f"Qt {version('PySide6-Essentials')} opens on {said}")
    remedy = "Check the display. `python3 packaging/bootstrap.py` names any missing Qt library."
    return Finding("Window", f"Qt cannot start: {said}", remedy)


def _disk(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    found = f"{free / 1e9:,.1f} GB free in {folder}"
    if on_network_share(folder):
        remedy = "Projects work here, more slowly. A local disk is faster and safer."
        return Finding("Disk", f"{found}, a network share", remedy)
    return Finding("Disk", found, "Free some space for models." if free < _LOW_DISK else None)


def _training() -> list[Finding]:
    python, best = training_python(), hardware.devices()[0]
    devices = "; ".join(device.description for device in hardware.devices())
    works, said = _ask(module_command(python, "prefdesk.training", "probe"))
    if not works:
        remedy = (
            'Run `pip install ".[train]"` in a clone with that Python, or name one that has it as '
            f"training_python in {settings_file()}. Labelling works without."
        )
        return [Finding("Training", f"{python}: {said}", remedy), Finding("Devices", devices)]
    found = json.loads(said)
    packages = ", ".join(f"{name} {number}" for name, number in found["versions"].items())
    unused = None
    if found["device"] != hardware.device_kind(best.name):
        unused = (
            f"This torch runs on {found['device']} only. Update the GPU's driver, then delete "
            ".venv and run `python3 packaging/bootstrap.py doctor` for a build that suits it."
        )
    return [Finding("Training", f"{packages} in {python}"), Finding("Devices", devices, unused)]

"""What this machine can do, and how to mend what it cannot."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import fmean

from prefdesk.environment.interpreter import training_python
from prefdesk.errors import describe
from prefdesk.formats.importing import import_lines
from prefdesk.launching import module_command
from prefdesk.model.content import Json
from prefdesk.runs import control, hardware
from prefdesk.runs.alarms import CURVE_ALARMS
from prefdesk.runs.recipes import find_recipe
from prefdesk.settings import settings_file
from prefdesk.store.database import SQLITE_VERSION, on_network_share
from prefdesk.store.store import Store

_LOW_DISK = 2 * 10**9
_OPEN_A_WINDOW = "from PySide6.QtWidgets import QApplication as A; print(A([]).platformName())"
_WORDS = ("red", "blue", "cat", "dog", "runs", "sits")
_STEPS = 15
# Each recipe's curve, which way it must move, and its keys. A reward starts from a fitted head.
_TRIALS: dict[str, tuple[str, int, Json]] = {
    "reward": ("loss", 0, {"tuning": "lora"}),
    "dpo": ("loss", -1, {"max_new_tokens": 8}),
    "grpo": ("reward", 1, {"max_new_tokens": 8, "prompts_per_step": 4, "audit_every": 0}),
}


@dataclass(frozen=True)
class Finding:
    topic: str
    found: str
    remedy: str | None = None


def examine() -> list[Finding]:
    python = ".".join(map(str, sys.version_info[:3]))
    about = f"{version('prefdesk')} on Python {python}, SQLite {SQLITE_VERSION}"
    return [Finding("Prefdesk", about), _window(), _disk(Path.cwd()), *_training()]


def try_training() -> Iterator[Finding]:
    """Each loop for a few steps, as real runs on the best device. Nothing is downloaded."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        model, project = Path(scratch) / "toy", Path(scratch) / "study"
        words = ["yes", "no", *_WORDS]
        works, said = _ask(
            module_command(training_python(), "prefdesk.training", "toy", model, *words)
        )
        if not works:
            yield Finding("Loops", said, "Mend the training environment first.")
            return
        with Store(project, create=True) as store:
            import_lines(store, map(_toy_pair, product(_WORDS, repeat=2)), "doctor")
        for recipe, (curve, direction, keys) in _TRIALS.items():
            keys = keys | {"model": str(model), "steps": _STEPS, "learning_rate": 5e-3}
            name = control.queue_run(project, find_recipe(recipe, project), keys)
            try:
                control.wait_for_run(project, name)
            except KeyboardInterrupt:
                control.stop_run(project, name)
                raise
            yield _trial(recipe, control.run_json(project, name), curve, direction)


def _toy_pair(words: tuple[str, ...]) -> Json:
    sides = [{"id": word, "text": f"{word} {words[0]}"} for word in ("yes", "no")]
    vote = {"kind": "preference", "a": "yes", "b": "no", "choice": "a", "origin": "script"}
    return {"prompt": " ".join(words), "trajectories": sides, "judgements": [vote]}


def _trial(recipe: str, run: Json, curve: str, direction: int) -> Finding:
    if run["state"] != "done":
        return Finding(recipe, f"{run['state']} on {run['device']}", run["error"] or "Try again.")
    values = [value for _, value in run["metrics"][curve]]
    first, last = fmean(values[:3]), fmean(values[-3:])
    found = f"{_STEPS} steps on {run['device']}: {curve} from {first:.3g} to {last:.3g}"
    troubles = [alarm["text"] for alarm in run["alarms"] if alarm["kind"] not in CURVE_ALARMS]
    if direction and (last - first) * direction <= 0:
        troubles.append("It did not learn a rule that it should. Update torch and the driver.")
    return Finding(recipe, found, " ".join(troubles) or None)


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

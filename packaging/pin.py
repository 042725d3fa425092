"""Rewrites the pinned lists from pyproject.toml, for every system. Run it with .venv's Python.

Versions that are already pinned stay. Arguments go to `uv pip compile`: `--upgrade` moves them.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from prefdesk.interpreter.requirements import NOT_FOR_TRAINING
from prefdesk.setup.plan import PINS as TRAINING_PINS

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "packaging" / "pins.txt"
# Each torch build pins its own GPU libraries, and a CPU build needs none.
_TORCH_BRINGS = ("nvidia-", "cuda-", "triton")
# The trackers' clients are large, and those who use one install it themselves.
_LEFT_OUT = ("dev", "mlflow", "wandb")


def pin(target: Path, *arguments: str, wanted: str = "") -> None:
    options = "--universal --python-version 3.11 --no-header --no-annotate --quiet"
    command = [sys.executable, "-m", "uv", "pip", "compile", *options.split(), *arguments]
    command += ["--output-file", str(target)]
    subprocess.run(command, cwd=ROOT, check=True, input=wanted.encode())
    lines = target.read_text().splitlines(keepends=True)
    ours = [x for x in lines if x.startswith("nvidia-ml-py") or not x.startswith(_TORCH_BRINGS)]
    target.write_text("".join(ours))


def for_training() -> list[str]:
    """What an installed copy puts in an environment. uv is there to find torch's build."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    optional = [x for name, extra in extras.items() if name not in _LEFT_OUT for x in extra]
    wanted = [*project["dependencies"], *optional, "uv"]
    return [x for x in wanted if canonicalize_name(Requirement(x).name) not in NOT_FOR_TRAINING]


if __name__ == "__main__":
    pin(PINS, "pyproject.toml", "--all-extras", *sys.argv[1:])
    pin(TRAINING_PINS, "-", "--constraint", "packaging/pins.txt", wanted="\n".join(for_training()))

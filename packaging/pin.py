"""Rewrites pins.txt from pyproject.toml, for every system. Run it with .venv's Python.

Versions that are already pinned stay. Arguments go to `uv pip compile`: `--upgrade` moves them.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "packaging" / "pins.txt"
# Each torch build pins its own GPU libraries, and a CPU build needs none.
_TORCH_BRINGS = ("nvidia-", "cuda-", "triton")


def main(arguments: list[str]) -> None:
    options = "--universal --all-extras --python-version 3.11 --no-header --no-annotate --quiet"
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", *options.split()]
    subprocess.run([*command, "--output-file", str(PINS), *arguments], cwd=ROOT, check=True)
    lines = PINS.read_text().splitlines(keepends=True)
    ours = [x for x in lines if x.startswith("nvidia-ml-py") or not x.startswith(_TORCH_BRINGS)]
    PINS.write_text("".join(ours))


if __name__ == "__main__":
    main(sys.argv[1:])

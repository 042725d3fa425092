"""How to install the build of torch that suits a machine.

The set-up script of a clone runs this file too, so it imports only the standard library.
"""

import sys
from pathlib import Path


def torch_attempts(python: str, pin: str, pins: Path, has_card: bool) -> list[list[str]]:
    """Commands to try in turn. The usual build has gigabytes of CUDA on Linux, none on Windows."""
    pip = [python, "-I", "-m", "pip", "install", "--disable-pip-version-check"]
    pip += ["--progress-bar", "off"]
    if sys.platform == "darwin":
        return [[*pip, pin]]
    # uv reads the driver's version, and knows where the builds for it are.
    uv = [python, "-I", "-m", "uv", "pip", "install", "--python", python, "--compile-bytecode"]
    uv += ["--torch-backend", "auto" if has_card else "cpu", "--constraint", pins.as_uri(), pin]
    return [*([] if has_card else [[*pip, f"{pin}+cpu"]]), uv, [*pip, pin]]

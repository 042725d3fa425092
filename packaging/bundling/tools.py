"""The Python that does the building: the locked one, for this machine, with pinned tools.

So bytecode suits the installers' Python, whichever started the build.
"""

import hashlib
import platform
import tempfile
from functools import cache
from pathlib import Path

from bootstrap import PINS, say

from bundling import conda, runtime
from bundling.basics import CACHE, BuildError, remove, run, write
from bundling.targets import TARGETS, host

_TOOLS = ("hatchling", "pillow", "uv")


@cache
def _python() -> Path:
    if (target := host()) is None:
        known = ", ".join(f"{target.system} {target.machine}" for target in TARGETS)
        raise BuildError(f"this is {platform.system()} {platform.machine()}; build on {known}")
    prefix = CACHE / "tools"
    python, stamp = prefix / target.python, prefix / "installed"
    wanted = hashlib.sha256(repr(conda.read_lock(target)).encode() + PINS.read_bytes()).hexdigest()
    if not (stamp.exists() and stamp.read_text() == wanted):
        say("Setting up the build's tools")
        remove([prefix])
        prefix.mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            runtime.lay_out(target, prefix, Path(scratch))
        run(python, "-I", "-m", "ensurepip")
        run(python, "-I", "-m", "pip", "install", "--no-compile", "--constraint", PINS, *_TOOLS)
        write(stamp, wanted)
    return python


def run_python(*arguments: object, cwd: Path | None = None, **variables: str) -> str:
    return run(_python(), "-I", *arguments, cwd=cwd, **variables)

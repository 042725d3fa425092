"""Lowering a background process's priority, so that the window stays quick beside it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_NICENESS = 10


def lower_priority() -> None:
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)


def lower_priority_of_chore() -> None:
    """For an independent process that nobody waits for: on the disk too, and across sessions."""
    with suppress(psutil.Error, OSError):
        lower_priority()
        if sys.platform == "win32":
            psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
        if sys.platform == "linux":
            psutil.Process().ionice(psutil.IOPRIO_CLASS_BE, 7)
            # Linux shares the CPU between sessions first, whatever their processes' niceness.
            if os.getsid(0) == os.getpid():
                Path("/proc/self/autogroup").write_bytes(b"%d" % _NICENESS)

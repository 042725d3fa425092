"""A small disk that can really be filled, or made read-only, by any user.

Mounting needs a namespace of its own, so the tests that use one are in files that pytest does not
collect, and `in_own_mounts` runs each in another pytest. The mounts end with that process.
"""

import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

_OWN = ["unshare", "--user", "--map-root-user", "--mount"]
_MOUNT = ["mount", "-t", "tmpfs", "-o", "size=8m", "small"]


def in_own_mounts(tests, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*_OWN, *_MOUNT, tmp_path]).returncode:
        pytest.skip("this system does not let a user mount a disk of their own")
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    command = [*_OWN, sys.executable, "-m", "pytest", *options, tests]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class SmallDisk:
    def __init__(self, path):
        self.path, self._filler = path, path / "filler"
        path.mkdir()
        subprocess.run([*_MOUNT, path], check=True)

    def fill(self, leaving=0):
        with suppress(OSError), self._filler.open("ab", buffering=0) as stream:
            stream.write(bytes(shutil.disk_usage(self.path).free - leaving))

    def free(self):
        self._filler.unlink()

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self.path], check=True)

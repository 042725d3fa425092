"""Builds an installer into dist/. Needs only the standard library, and micromamba."""

import argparse
import sys
import tempfile
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"The build needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")

from bootstrap import ROOT, say
from bundling import archive, conda, deb, macos, windows
from bundling.basics import BUILD, BuildError, Job, sha256
from bundling.targets import LINUX, MAC_ARM, MAC_INTEL, TARGETS, WINDOWS

KINDS = {
    "deb": (LINUX, deb.build),
    "archive": (LINUX, archive.build),
    "windows": (WINDOWS, windows.build),
    "macos": (MAC_ARM, macos.build),
    "macos-intel": (MAC_INTEL, macos.build),
}


def build(kind: str, fast: bool) -> Path:
    target, make = KINDS[kind]
    if sys.platform == "win32" and target is not WINDOWS:
        raise BuildError(f"Windows keeps no file modes: build `{kind}` on Linux or macOS")
    BUILD.mkdir(exist_ok=True)
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="work-", dir=BUILD) as work:
        made = make(Job(target, Path(work), fast))
        installer = made.replace(ROOT / "dist" / made.name)
    line = f"{sha256(installer)}  {installer.name}\n"
    installer.with_name(f"{installer.name}.sha256").write_bytes(line.encode())
    say(f"Built {installer.name}: {installer.stat().st_size / 1e6:.0f} MB")
    return installer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("kind", nargs="?", choices=KINDS)
    what.add_argument("--lock", action="store_true", help="pin the newest Python 3.11 instead")
    parser.add_argument(
        "--fast", action="store_true", help="compress little or not at all, for a trial"
    )
    arguments = parser.parse_args()
    try:
        if arguments.lock:
            for target in TARGETS:
                conda.rewrite_lock(target)
        else:
            print(build(arguments.kind, arguments.fast))
    except (BuildError, OSError) as error:
        sys.exit(f"The build failed: {error}")


if __name__ == "__main__":
    main()

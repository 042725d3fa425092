"""Prefdesk and the window's wheels, resolved for the target."""

import csv
import re
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path

from bootstrap import PINS, ROOT

from bundling.basics import CACHE, BuildError, Job, matching, remove
from bundling.targets import MACOS, PYTHON
from bundling.tools import run_python


def install(job: Job, site: Path) -> None:
    run_python("-m", "hatchling", "build", "--target", "wheel", "--directory", job.work, cwd=ROOT)
    (wheel,) = job.work.glob("*.whl")
    run_python(
        *("-m", "uv", "pip", "install", "--target", site, "--cache-dir", CACHE / "uv"),
        *("--python-platform", job.target.uv, "--python-version", PYTHON),
        *("--only-binary", ":all:", "--link-mode", "copy", wheel),
        *("--constraint", PINS.name),  # uv would split a whole path at its spaces
        cwd=PINS.parent,
        MACOSX_DEPLOYMENT_TARGET=MACOS,
    )
    check_pinned(site, PINS.read_text(encoding="utf-8"))
    # These name the build's folder.
    remove(matching(site, "bin Scripts .lock *.dist-info/direct_url.json *.dist-info/uv_*.json"))


def third_party(site: Path) -> dict[Path, Distribution]:
    found = {folder: PathDistribution(folder) for folder in matching(site, "*.dist-info")}
    return {folder: wheel for folder, wheel in found.items() if wheel.name != "prefdesk"}


def check_pinned(site: Path, pins: str) -> None:
    """A constraint says nothing of a package that it does not name."""
    pinned = {line.split(";")[0].strip() for line in pins.splitlines()}
    installed = {
        f"{re.sub(r'[-_.]+', '-', wheel.name).lower()}=={wheel.version}"
        for wheel in third_party(site).values()
    }
    if loose := sorted(installed - pinned):
        raise BuildError(f"pins.txt lacks {', '.join(loose)}: run packaging/pin.py")


def correct_records(site: Path) -> None:
    """So that each lists the files that are still there."""
    for record in matching(site, "*.dist-info/RECORD"):
        with record.open(encoding="utf-8", newline="") as stream:
            rows = [row for row in csv.reader(stream) if row and (site / row[0]).exists()]
        with record.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(rows)

"""conda-forge's Python and its libraries: the lock files, and fetching what they name."""

import json
from dataclasses import dataclass
from pathlib import Path

from bootstrap import say

from bundling.basics import CACHE, BuildError, program, run, sha256, write
from bundling.targets import GLIBC, MACOS, PYTHON, Target

LOCKS = Path(__file__).parent / "locks"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    sha256: str


def read_lock(target: Target) -> list[Package]:
    path = LOCKS / f"{target.conda}.txt"
    packages = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            if len(fields := line.split()) != 4:
                raise BuildError(f"{path}, line {number}: expected name, version, build and hash")
            packages.append(Package(*fields))
    return packages


def rewrite_lock(target: Target) -> None:
    plan = json.loads(_create(target, "--dry-run", "--json", f"python={PYTHON}"))
    rows = [
        f"{p['name']} {p['version']} {p['build']} {p['sha256']}" for p in plan["actions"]["LINK"]
    ]
    heading = "# Name, version, build and SHA-256. `python3 packaging/build.py --lock` writes this."
    write(LOCKS / f"{target.conda}.txt", "\n".join([heading, *sorted(rows), ""]))
    say(f"Locked {len(rows)} packages for {target.conda}")


def unpack(target: Target, package: Package, folder: Path) -> Path:
    """Installing would write this machine's paths into the files, and break Apple's signatures."""
    if not _cached(target, package):
        say(f"Fetching Python for {target.conda}")
        specs = [f"{p.name}=={p.version}={p.build}" for p in read_lock(target)]
        _create(target, "--download-only", "--quiet", *specs)
    if not (archive := _cached(target, package)):
        raise BuildError(f"micromamba left no archive of {package.name} in {_store(target)}")
    if sha256(archive) != package.sha256:
        raise BuildError(
            f"{archive} has another SHA-256 than the lock's. Delete it to fetch it anew"
        )
    folder.mkdir(parents=True, exist_ok=True)
    run(program("micromamba"), "package", "extract", archive, folder / package.name)
    return folder / package.name


def _store(target: Target) -> Path:
    return CACHE / "conda" / target.conda


def _cached(target: Target, package: Package) -> Path | None:
    stem = f"{package.name}-{package.version}-{package.build}"
    # How deep an archive lies depends on micromamba's version.
    found = (p for end in (".conda", ".tar.bz2") for p in _store(target).rglob(stem + end))
    return next(found, None)


def _create(target: Target, *arguments: str) -> str:
    store = _store(target)
    return run(
        program("micromamba"),
        *("create", "--yes", "--prefix", store / "unused", "--platform", target.conda),
        *("--override-channels", "--channel", "conda-forge", *arguments),
        MAMBA_ROOT_PREFIX=str(store),
        CONDA_PKGS_DIRS=str(store / "pkgs"),
        CONDA_OVERRIDE_GLIBC=GLIBC,
        CONDA_OVERRIDE_OSX=MACOS,
    )

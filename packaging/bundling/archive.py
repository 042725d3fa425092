"""The Linux archive, which runs where it is unpacked and installs without root."""

import json
import tarfile
from pathlib import Path
from typing import Literal

from bootstrap import FONT, say

from bundling import bundle, unix
from bundling.basics import Job, open_to_all, project, ship, write
from bundling.system_libraries import LINUX_PACKAGES


def build(job: Job) -> Path:
    home = job.work / f"prefdesk-{project('version')}"
    libraries = bundle.assemble(job, home)
    python = f"python/{job.target.python}"
    unix.write_launcher(home / "bin" / "prefdesk", f"../{python}")
    unix.write_launcher(home / "install", python, '"$here/share/install.py"')
    unix.write_menu_entry(home / "share")
    ship("install.py", home / "share" / "install.py")
    write_contents(home, libraries)
    open_to_all(home)
    say("Compressing")
    path = job.work / f"{home.name}-linux-{job.target.machine}.tar.xz"
    preset: Literal[0, 6] = 0 if job.fast else 6
    with tarfile.open(path, "w:xz", preset=preset) as archive:
        archive.add(home, home.name, filter=_without_owner)
    return path


def write_contents(home: Path, libraries: set[str]) -> None:
    """What install.py goes by."""
    listing = home / "share" / "contents.json"
    files = {listing} | {path for path in home.rglob("*") if not path.is_dir()}
    contents = {
        "files": sorted(path.relative_to(home).as_posix() for path in files),
        "libraries": {name: LINUX_PACKAGES[name] for name in sorted(libraries)},
        "font": FONT,
    }
    write(listing, json.dumps(contents, indent=1))


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)  # a fraction costs each file an extra header
    return member

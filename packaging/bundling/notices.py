"""Prefdesk's licence, and the notices of everything else that an installer holds."""

import json
import re
from importlib.metadata import Distribution
from itertools import takewhile
from pathlib import Path

from bootstrap import ROOT

from bundling import conda, wheels
from bundling.basics import SHIPPED, BuildError, Job, files_in, write
from bundling.targets import LINUX

_OWN, _OTHERS = "LICENSE.txt", "THIRD-PARTY-NOTICES.txt"
_LICENCE_FILE = re.compile("licen[cs]e|copying|notice", re.IGNORECASE)
_QT = "Used under the GNU LGPL version 3, whose text is at the end of this file."
_WITHOUT_A_FILE = {
    "libsqlite": "SQLite's authors have dedicated it to the public domain.",
    "pyside6_essentials": _QT,
    "shiboken6": _QT,
}
# The wheels of Qt and PyAV lack these. The linker's package has them all, and is locked anyway.
_GNU = {"GPL version 2": "COPYING", "GPL version 3": "COPYING3", "LGPL version 3": "COPYING3.LIB"}


def put_in(home: Path, third_party: str) -> None:
    write(home / _OWN, (ROOT / "LICENSE").read_bytes())
    write(home / _OTHERS, third_party)


def in_one_file(home: Path) -> bytes:
    """As Debian keeps them, with Prefdesk's own first."""
    return b"\n\n".join((home / name).read_bytes() for name in (_OWN, _OTHERS))


def compose(job: Job, packages: list[Path], site: Path) -> str:
    sections = [_of_package(folder) for folder in packages]
    sections += [of_wheel(folder, wheel) for folder, wheel in wheels.third_party(site).items()]
    linker = next(p for p in conda.read_lock(LINUX) if p.name.startswith("ld_impl"))
    texts = conda.unpack(LINUX, linker, job.work / "licences") / "info" / "licenses"
    sections += [(f"GNU {title}", _read(texts / name)) for title, name in _GNU.items()]
    contents = "".join(f"  {title}\n" for title, _ in sections)
    bodies = "".join(f"\n{'=' * 79}\n{title}\n{'=' * 79}\n\n{text}\n" for title, text in sections)
    return f"{_read(SHIPPED / 'notices.txt')}\n\n{contents}{bodies}"


def _of_package(folder: Path) -> tuple[str, str]:
    about = json.loads(_read(folder / "info" / "index.json"))
    files = files_in(folder / "info" / "licenses")
    plain = [path for path in files if path.suffix.lower() not in (".docx", ".rtf")]
    title = f"{about['name']} {about['version']} (conda-forge; {about['license']})"
    return title, _texts(about["name"], plain, folder / "info" / "licenses")


def of_wheel(folder: Path, wheel: Distribution) -> tuple[str, str]:
    site = folder.parent
    files = [
        site / file
        for file in wheel.files or []
        if _LICENCE_FILE.search(file.as_posix()) and file.suffix not in (".py", ".pyi")
    ]
    stated = wheel.metadata.get_all("License-Expression") or wheel.metadata.get_all("License")
    licence = f"; {stated[0]}" if stated and 0 < len(stated[0]) < 80 else ""
    title = f"{wheel.name} {wheel.version} (wheel{licence})"
    if wheel.name == "nvidia-ml-py":  # its licence heads its one module
        lines = _read(site / "pynvml.py").splitlines()
        return title, "\n".join(takewhile(lambda line: line.startswith("#"), lines))
    return title, _texts(folder.name.split("-")[0].lower(), files, site)


def _texts(name: str, files: list[Path], base: Path) -> str:
    if files:
        return "\n\n".join(f"[{p.relative_to(base).as_posix()}]\n\n{_read(p)}" for p in files)
    if name not in _WITHOUT_A_FILE:
        raise BuildError(f"{name} brings no licence text: give its terms in notices.py")
    return _WITHOUT_A_FILE[name]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace").strip()

"""Lays out a Python that runs from any folder."""

import re
import shutil
from pathlib import Path

from bundling import conda
from bundling.basics import BuildError, matching, remove, ship, write
from bundling.targets import Target

# Python's package asks for these, to serve compilers, Tk and its prompt, or what systems have.
_LEFT_OUT = re.compile(
    "_openmp_mutex|ld_impl.*|libgcc|libgomp|libnsl|libpython|libxcrypt|ncurses|packaging|pip"
    "|readline|setuptools|tk|tzdata|ucrt|vc|wheel|zstd"
)
_PLACEHOLDER = re.compile(r"/[\w/.+-]*_h_env_placehold\w*")
_RELOCATION = """
# Added for Prefdesk, whose Python runs from any folder.
import sys
for key, value in build_time_vars.items():
    if isinstance(value, str):
        build_time_vars[key] = value.replace("@PREFIX@", sys.base_prefix)
build_time_vars["TZPATH"] = "/usr/share/zoneinfo"
"""
_CERTIFICATES = """
# Added for Prefdesk, whose Python runs from any folder.
from _system_certificates import load as _load_system_certificates
SSLContext.set_default_verify_paths = _load_system_certificates
"""


def lay_out(target: Target, prefix: Path, scratch: Path) -> list[Path]:
    """Gives the folders in `scratch` of the packages that went in."""
    wanted = [p for p in conda.read_lock(target) if not _LEFT_OUT.fullmatch(p.name)]
    folders = [conda.unpack(target, package, scratch) for package in wanted]
    for folder in folders:
        shutil.copytree(folder, prefix, symlinks=True, dirs_exist_ok=True)
        remove([prefix / "info"])
    remove(prefix.rglob("__pycache__"))
    if target.system == "Windows":
        _gather_libraries(prefix)
    else:
        _relocate(prefix / target.stdlib)
    return folders


def _gather_libraries(prefix: Path) -> None:
    """Beside the modules that need them, they are found with no activation, also from a venv."""
    for library in matching(prefix, "Library/bin/*.dll"):
        if not (prefix / library.name).exists():
            library.rename(prefix / "DLLs" / library.name)
    remove([prefix / "Library"])


def _relocate(stdlib: Path) -> None:
    for path in stdlib.glob("_sysconfigdata*.py"):
        text, count = _PLACEHOLDER.subn("@PREFIX@", path.read_text(encoding="utf-8"))
        if not count:
            raise BuildError(f"{path.name} does not name conda's build folder as expected")
        write(path, text + _RELOCATION)
    # In the standard library, so that it holds in a venv; and not by SSL_CERT_FILE, which would
    # reach other programs, and turn libraries away from the macOS keychain.
    ship("system_certificates.py", stdlib / "_system_certificates.py")
    write(stdlib / "ssl.py", (stdlib / "ssl.py").read_bytes() + _CERTIFICATES.encode())

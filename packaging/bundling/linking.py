"""Following a bundle's binaries to their libraries, as each system's loader would."""

import os
import re
from pathlib import Path

from bundling.basics import BuildError, files_in
from bundling.binaries import Links, read_links
from bundling.system_libraries import is_provided
from bundling.targets import Target

_OWN_FOLDER = re.compile(r"^(\$ORIGIN|\$\{ORIGIN\}|@loader_path)")


class Binaries:
    def __init__(self, target: Target, prefix: Path) -> None:
        self._target, self._prefix = target, prefix.resolve()
        read = {path: read_links(path, target.system) for path in files_in(self._prefix)}
        self._links: dict[Path, Links] = {path: links for path, links in read.items() if links}

    def unused(self, libraries: list[Path]) -> set[Path]:
        """Those of `libraries` that no other binary leads to."""
        unused = {path.resolve() for path in libraries} & self._links.keys()
        waiting = [path for path in self._links if path not in unused]
        while waiting:
            binary = waiting.pop()
            for name in self._links[binary].needed:
                if (found := self._find(binary, name)) in unused:
                    unused.remove(found)
                    waiting.append(found)
        return unused

    def outside(self) -> dict[str, Path]:
        """Each library that the system must have, and a binary that needs it."""
        return {
            name: binary
            for binary, links in self._links.items()
            # Qt passes over this plugin where GTK is absent.
            if binary.name != "libqgtk3.so"
            for name in links.needed
            if not self._find(binary, name)
        }

    def check(self) -> None:
        lost = [
            f"  {binary.relative_to(self._prefix)} needs {name}"
            for name, binary in sorted(self.outside().items())
            if not is_provided(self._target, name)
        ]
        if lost:
            heading = "these libraries are neither in the bundle nor in system_libraries.py:"
            raise BuildError("\n".join([heading, *lost]))

    def _find(self, binary: Path, name: str) -> Path | None:
        if self._target.system == "Windows":
            folders = self._windows_folders(binary)
            places = [p for p in self._links if p.name.lower() == name and p.parent in folders]
            places.sort(key=lambda path: folders.index(path.parent))
        elif _OWN_FOLDER.match(name):
            places = [_beside(binary, name)]
        else:
            python = self._prefix / self._target.python
            places = [
                _beside(owner, folder) / name.removeprefix("@rpath/")
                for owner in (binary, python)
                for folder in self._links[owner].search
                if _OWN_FOLDER.match(folder)
            ]
        return next((path for path in map(Path.resolve, places) if path in self._links), None)

    def _windows_folders(self, binary: Path) -> list[Path]:
        """Its own, Python's, and those that its package adds when it is imported."""
        site = self._prefix / self._target.site
        folders = [binary.parent, self._prefix]
        if binary.is_relative_to(site):
            package = binary.relative_to(site).parts[0]
            folders += [site / package, site / f"{package}.libs"]
            folders += [site / "shiboken6"] if package == "PySide6" else []
        return folders


def _beside(binary: Path, relative: str) -> Path:
    return Path(os.path.normpath(binary.parent / _OWN_FOLDER.sub(".", relative)))

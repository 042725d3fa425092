"""The files that exports and bundles write, and which existing ones they may replace.

Each gets a receipt with its hash. A file that still matches its receipt can be written again by
the same project. Any other is the user's, and is replaced only with `force`.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from prefdesk.errors import PrefdeskError
from prefdesk.store.folder.project_files import refuse_project_file
from prefdesk.store.media import file_hash
from prefdesk.system.files import clear_away, replacing
from prefdesk.system.settings import data_folder

Kind = Literal["export", "design", "bundle", "curves", "results", "report", "hours"]

WAY_OUT = "Choose another name, or give --force to replace it"
_RECEIPTS = "exports"
_WORDS = {
    "export": "an export",
    "design": "a saved design",
    "bundle": "a bundle",
    "curves": "an export of curves",
    "results": "a table of results",
    "report": "a report",
    "hours": "a table of hours",
}


@dataclass(frozen=True)
class _Receipt:
    path: str
    project: str
    kind: str
    size: int
    sha256: str
    is_empty: bool

    def matches(self, path: Path) -> bool:
        return path.stat().st_size == self.size and file_hash(path) == self.sha256


@dataclass(frozen=True)
class Outputs:
    """What one project writes, of one kind."""

    project: Path
    kind: Kind
    force: bool = False

    def check(self, path: Path, *, is_empty: bool = False) -> None:
        """Raises unless `path` may be written. `is_empty` describes what would replace it."""
        refuse_project_file(path)
        if path.is_dir():
            raise PrefdeskError(f"{path} is a folder")
        if self.force or not path.is_file() or not path.stat().st_size:
            return
        receipts = [
            receipt
            for receipt in _read_receipts(path, self.project)
            if receipt.project == str(self.project.resolve()) and receipt.kind == self.kind
        ]
        if not receipts:
            raise PrefdeskError(
                f"{path} is there already, and is not {_WORDS[self.kind]} of this project, or "
                f"has been imported since. {WAY_OUT}"
            )
        receipt = next((each for each in receipts if each.matches(path)), None)
        if receipt is None:
            raise PrefdeskError(f"{path} has been changed since it was written. {WAY_OUT}")
        if is_empty and not receipt.is_empty:
            raise PrefdeskError(f"There is nothing to write, and {path} is not empty. {WAY_OUT}")

    @contextmanager
    def writing(self, path: Path, *, is_empty: bool) -> Iterator[Path]:
        """Checks `path`, gives the file that the block is to replace, and then records it."""
        path = path.expanduser()
        self.check(path, is_empty=is_empty)
        if path.exists() and not path.is_file():
            raise PrefdeskError(f"{path} is a device or a pipe: name a file")
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
        self.record(path, is_empty=is_empty)

    def record(self, path: Path, *, is_empty: bool = False) -> None:
        """Call it once `path` is written. Without a receipt it only needs `force` next time."""
        with suppress(OSError):
            if not path.is_file():
                return
            receipt = _Receipt(
                path=str(path.resolve()),
                project=str(self.project.resolve()),
                kind=self.kind,
                size=path.stat().st_size,
                sha256=file_hash(path),
                is_empty=is_empty,
            )
            for place in _receipt_files(path, self.project):
                with suppress(OSError), replacing(place) as stream:
                    json.dump(asdict(receipt), stream)


def mark_as_input(path: Path, project: Path) -> None:
    """A file that `project` has imported, or any file of such a folder, is the user's from now."""
    paths = [path]
    if path.is_dir():
        folder = path.resolve()
        places = (place for home in _receipt_folders(project) for place in home.glob("*.json"))
        written = (Path(receipt.path) for receipt in map(_read_receipt, places) if receipt)
        paths = [each for each in written if each.is_relative_to(folder)]
    for each in paths:
        for receipt in list(_read_receipts(each, project)):
            for place in _receipt_files(each, Path(receipt.project)):
                clear_away(place)


def _receipt_folders(project: Path) -> list[Path]:
    """The user's serves a read-only project. The project's serves a container or a colleague."""
    return [data_folder() / _RECEIPTS, project / "cache" / _RECEIPTS]


def _receipt_files(path: Path, project: Path) -> list[Path]:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    return [folder / f"{name}.json" for folder in _receipt_folders(project)]


def _read_receipts(path: Path, project: Path) -> Iterator[_Receipt]:
    return filter(None, map(_read_receipt, _receipt_files(path, project)))


def _read_receipt(place: Path) -> _Receipt | None:
    with suppress(OSError, ValueError, TypeError):
        receipt = _Receipt(**json.loads(place.read_bytes()))
        if isinstance(receipt.path, str) and isinstance(receipt.project, str):
            return receipt
    return None

"""An export's media: copied into a folder beside its file, or for a stream, left in place."""

import shutil
from pathlib import Path

from prefdesk.formats.writers.selection import Selection
from prefdesk.formats.writers.staging import Stage
from prefdesk.store.media import ABSENT, is_remote, load_image

_FOLDER = "media"


class Media:
    def __init__(self, selection: Selection, stage: Stage | None) -> None:
        self._selection, self._stage = selection, stage
        self._lost: set[str] = set()

    def source(self, name: str) -> Path | None:
        """None for an address, and for a file that is not there."""
        path = self._selection.store.media / name
        return path if not is_remote(name) and path.is_file() else None

    def is_missing(self, name: str) -> bool:
        return name.startswith(ABSENT) or not (is_remote(name) or self.source(name))

    def address(self, _: str, name: str) -> str:
        """A `MediaMap`. It copies the file, so ask only for rows that are written."""
        if is_remote(name):
            return name
        if not (source := self.source(name)):
            self._lost.add(name)
            self._selection.left_out["media files that the project has lost"] = len(self._lost)
            return ABSENT + name  # the export still imports
        if not self._stage:
            return str(source)
        copy = self._stage.folder / _FOLDER / name
        is_there = copy.is_file() and copy.stat().st_size == source.stat().st_size
        if not is_there and not self._stage.holds(copy):
            self._selection.pulse()
            shutil.copyfile(source, self._stage.file(copy))
        return f"{_FOLDER}/{name}"

    def upright(self, source: Path) -> str | None:
        """A copy with its pixels turned, for tools that ignore EXIF. A stream can have none."""
        if not self._stage:
            return None
        name = f"{_FOLDER}/{source.stem}-upright.png"
        if not self._stage.holds(self._stage.folder / name):
            self._selection.pulse()
            load_image(source).save(self._stage.file(self._stage.folder / name), "PNG")
        return name

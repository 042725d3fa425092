"""Exporting a project, and saying what the format could not hold."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from prefdesk.errors import PrefdeskError, suggest
from prefdesk.files import replacing
from prefdesk.formats.progress import Progress, no_progress
from prefdesk.formats.writers.exchange import write_exchange
from prefdesk.formats.writers.selection import Selection
from prefdesk.formats.writers.trl import write_preferences
from prefdesk.model.content import Json, to_json
from prefdesk.model.task import MediaMap
from prefdesk.store.media import is_remote
from prefdesk.store.store import Store

WRITERS: dict[str, Callable[[Selection], Iterator[Json]]] = {
    "exchange": write_exchange,
    "trl-preference": write_preferences,
}


@dataclass(frozen=True)
class ExportOptions:
    history: bool = False


@dataclass(frozen=True)
class ExportReport:
    lines: int
    left_out: dict[str, int]
    files: tuple[str, ...] = ()

    def losses(self) -> list[str]:
        return [f"{what}: {number:,}" for what, number in self.left_out.items()]


def media_in_place(store: Store) -> MediaMap:
    """For lines with no file for their paths to be relative to."""
    return lambda _, name: name if is_remote(name) else str(store.media / name)


def export(
    store: Store,
    target: Path | TextIO,
    format: str = "exchange",
    options: ExportOptions | None = None,
    progress: Progress = no_progress,
) -> ExportReport:
    """A file gets its media in a `media` folder beside it."""
    history = bool(options and options.history)
    if format not in WRITERS:
        raise PrefdeskError(f"unknown format {format!r}: {suggest(format, WRITERS)}")
    if history and format != "exchange":
        raise PrefdeskError(f"{format} cannot mark a judgement as retracted, so it has no history")
    if not isinstance(target, Path):
        return _write(Selection(store, media_in_place(store), history, progress), format, target)
    if target.resolve().parent == store.folder and target.name.startswith(store.db.path.name):
        raise PrefdeskError(f"{target} is the project's own database")
    missing: set[str] = set()

    def copy_media(_: str, name: str) -> str:
        if is_remote(name):
            return name
        source, copy = store.media / name, target.parent / "media" / name
        if not source.is_file():
            missing.add(name)
            selection.left_out["media files that the project has lost"] = len(missing)
        elif not copy.is_file() or copy.stat().st_size != source.stat().st_size:
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(source, copy)
        return f"media/{name}"

    selection = Selection(store, copy_media, history, progress)
    with replacing(target) as stream:
        return _write(selection, format, stream)


def _write(selection: Selection, format: str, stream: TextIO) -> ExportReport:
    lines = 0
    selection.left_out["withdrawn tasks and imports"] = selection.store.withdrawn_count()
    for line in WRITERS[format](selection):
        # Escaped, since many readers of JSON Lines take these three for line ends.
        text = to_json(line)
        for separator in "\x85\u2028\u2029":
            text = text.replace(separator, f"\\u{ord(separator):04x}")
        stream.write(text + "\n")
        lines += 1
    return ExportReport(lines, dict(+selection.left_out))

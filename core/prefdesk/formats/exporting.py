"""Exporting a project, and saying what the format could not hold."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from prefdesk.errors import PrefdeskError
from prefdesk.formats.progress import Progress, no_progress
from prefdesk.formats.writers.known import FORMATS, Format, find_format, split_ending
from prefdesk.formats.writers.media import Media
from prefdesk.formats.writers.options import ExportOptions
from prefdesk.formats.writers.selection import TEST, TRAIN, Selection, selecting
from prefdesk.formats.writers.staging import staging
from prefdesk.formats.writers.writer import Place, Writer
from prefdesk.model.task import MediaMap
from prefdesk.store.browse import Filters
from prefdesk.store.file_names import is_in
from prefdesk.store.media import is_remote
from prefdesk.store.store import Store, refuse_database

__all__ = [
    "FORMATS",
    "ExportOptions",
    "ExportReport",
    "Filters",
    "export",
    "media_in_place",
    "planned_files",
]


@dataclass(frozen=True)
class ExportReport:
    lines: int
    left_out: dict[str, int]
    files: tuple[str, ...] = ()
    test_lines: int = 0  # how many of the lines went to the test file
    leaked: int = 0  # tasks of the chosen split that are related to training tasks

    def losses(self) -> list[str]:
        return [f"{what}: {number:,}" for what, number in self.left_out.items()]


def media_in_place(store: Store) -> MediaMap:
    """For lines with no file for their paths to be relative to."""
    return lambda _, name: name if is_remote(name) else str(store.media / name)


def export(
    store: Store,
    target: Path | TextIO,
    format: str | None = None,
    options: ExportOptions | None = None,
    progress: Progress = no_progress,
) -> ExportReport:
    """A file gets its media in a `media` folder beside it. Nothing shows until all is written."""
    options = options or ExportOptions()
    if not isinstance(target, Path):
        return _to_stream(store, target, find_format(format), options, progress)
    target = target.expanduser()
    chosen = find_format(format, target)
    if target.exists() and not target.is_file() and not target.is_dir():
        # A device or a pipe must be written to, not swapped for a file.
        with target.open("w", encoding="utf-8", newline="") as stream:
            return _to_stream(store, stream, chosen, options, progress)
    files = planned_files(store, target, chosen.name, options)
    with staging(target.parent) as stage, selecting(store, options, progress) as selection:
        writer = chosen.writer(selection, Media(selection, stage))
        parts = dict(zip(selection.parts, files, strict=False))
        for path, text in writer.companions(list(parts.values())).items():
            stage.file(path).write_text(text, encoding="utf-8", newline="\n")
        places = {part: stage.file(path) for part, path in parts.items()}
        lines = _write(writer, selection, places, chosen.ending_of(target))
    return _report(selection, lines, files)


def planned_files(store: Store, target: Path, format: str, options: ExportOptions) -> list[Path]:
    """What an export would write, without its media. Refuses all that can be known beforehand."""
    chosen = find_format(format)
    options.check(chosen.name)
    chosen.ending_of(target)
    if target.is_dir():
        raise PrefdeskError(f"{target} is a folder: name a file in it")
    stem, ending = split_ending(target)
    names = [f"{stem}-{part}{ending}" for part in (TRAIN, TEST)] if options.test_share else []
    files = [target.with_name(name) for name in names] or [target]
    if chosen.companion == target.name.lower():
        raise PrefdeskError(f"{target.name} is written beside the data, which needs another name")
    files += [target.with_name(chosen.companion)] if chosen.companion else []
    for path in files:
        refuse_database(path)
        if is_in(path, store.media):
            raise PrefdeskError(f"{path} is among the project's own media")
        if path.is_dir():
            raise PrefdeskError(f"{path} is a folder")
    return files


def _to_stream(
    store: Store, stream: TextIO, format: Format, options: ExportOptions, progress: Progress
) -> ExportReport:
    options.check(format.name)
    if options.test_share:
        raise PrefdeskError("a train and test split makes two files: name them with --output")
    if not format.is_text:
        raise PrefdeskError(f"{format.name} needs a file: name it with --output")
    with selecting(store, options, progress) as selection:
        writer = format.writer(selection, Media(selection, None))
        lines = _write(writer, selection, {TRAIN: stream}, format.endings[0])
    if format.companion:
        selection.left_out[f"{format.companion}, which is written only beside a file"] = 1
    return _report(selection, lines, [])


def _write(
    writer: Writer, selection: Selection, places: Mapping[str, Place], ending: str
) -> Counter[str]:
    lines: Counter[str] = Counter()
    with ExitStack() as files:
        sinks = {part: files.enter_context(writer.open(at, ending)) for part, at in places.items()}
        for part, write in sinks.items():
            lines[part] += sum(map(write, writer.head()))
        cases = selection.cases(judged_only=writer.needs_judgements, repeats=writer.keeps_repeats)
        for part, case in cases:
            lines[part] += sum(map(sinks[part], writer.rows(case)))
    selection.pulse()  # closing a workbook takes a while, and a cancel meanwhile still counts
    return lines


def _report(selection: Selection, lines: Counter[str], files: list[Path]) -> ExportReport:
    left_out = dict(+selection.left_out)
    return ExportReport(
        lines.total(), left_out, tuple(map(str, files)), lines[TEST], selection.leaked
    )

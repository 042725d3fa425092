"""Exporting a project, and saying what the format could not hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from prefdesk.domain.steps import MediaMap
from prefdesk.errors import PrefdeskError
from prefdesk.formats.write.known import FORMATS, Format, find_format, split_ending
from prefdesk.formats.write.media import Media
from prefdesk.formats.write.options import ExportOptions
from prefdesk.formats.write.selection import TEST, TRAIN, Selection, selecting
from prefdesk.formats.write.staging import staging
from prefdesk.formats.write.writer import Place, Writer
from prefdesk.store.folder.outputs import Outputs
from prefdesk.store.folder.project_files import refuse_project_file
from prefdesk.store.media import is_remote
from prefdesk.store.queries.browse import Filters
from prefdesk.store.queries.known_filters import require_known
from prefdesk.store.store import Store
from prefdesk.system.plugins import naming_plugins
from prefdesk.system.progress import Progress, no_progress

__all__ = [
    "FORMATS",
    "ExportOptions",
    "ExportReport",
    "Filters",
    "export",
    "media_in_place",
    "planned_files",
    "replaces_users_file",
]


@dataclass(frozen=True)
class ExportReport:
    """The files and lines that an export wrote, and the counts of what it left out."""

    lines: int
    left_out: dict[str, int]
    files: tuple[str, ...] = ()
    test_lines: int = 0  # how many of the lines went to the test file
    leaked: int = 0  # tasks of the chosen split that are related to training tasks
    name_notes: tuple[str, ...] = ()  # under pseudonyms: what was dropped, and what to check

    def losses(self) -> list[str]:
        return [f"{what}: {number:,}" for what, number in self.left_out.items()]


def media_in_place(store: Store) -> MediaMap:
    """For lines with no file for their paths to be relative to."""
    return lambda _, name: name if is_remote(name) else str(store.media / name)


@naming_plugins()
def export(
    store: Store,
    target: Path | TextIO,
    format: str | None = None,
    options: ExportOptions | None = None,
    progress: Progress = no_progress,
) -> ExportReport:
    """A file gets its media in a folder beside it. Nothing shows until all is written."""
    options = options or ExportOptions()
    if not isinstance(target, Path):
        return _to_stream(store, target, find_format(format), options, progress)
    target = target.expanduser()
    chosen = find_format(format, target)
    if target.exists() and not target.is_file() and not target.is_dir():
        # A device or a pipe must be written to, not swapped for a file.
        with target.open("w", encoding="utf-8", newline="") as stream:
            return _to_stream(store, stream, chosen, options, progress)
    files = planned_files(target, chosen.name, options)
    require_known(store, options.filters, lambda: progress(0))
    data_files = [path for path in files if path.name != chosen.companion]
    outputs = Outputs(store.folder, "export", options.force)
    for path in data_files:
        outputs.check(path)
    with staging(target.parent) as stage, selecting(store, options, progress) as selection:
        writer = chosen.writer(selection, Media(selection, stage))
        parts = dict(zip(selection.parts, files, strict=False))
        for path, text in writer.companions(list(parts.values())).items():
            stage.file(path).write_text(text, encoding="utf-8", newline="\n")
        places = {part: stage.file(path) for part, path in parts.items()}
        lines, is_empty = _write(writer, selection, places, chosen.ending_of(target))
        for path in data_files:  # again, since a long export leaves time to change them
            outputs.check(path, is_empty=is_empty)
        stage.check_side_files(files, force=options.force)
    for path in data_files:
        outputs.record(path, is_empty=is_empty)
    return _report(writer, lines, files)


def planned_files(target: Path, format: str, options: ExportOptions) -> list[Path]:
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
        refuse_project_file(path)
        if path.is_dir():
            raise PrefdeskError(f"{path} is a folder")
    return files


def replaces_users_file(store: Store, files: Sequence[Path]) -> bool:
    """Whether any of these data files could be written only with `force`."""
    try:
        for path in files:
            Outputs(store.folder, "export").check(path)
    except (PrefdeskError, OSError):
        return True
    return False


def _to_stream(
    store: Store, stream: TextIO, format: Format, options: ExportOptions, progress: Progress
) -> ExportReport:
    options.check(format.name)
    if options.test_share:
        raise PrefdeskError("a train and test split makes two files: name them with --output")
    if not format.is_text:
        raise PrefdeskError(f"{format.name} needs a file: name it with --output")
    require_known(store, options.filters, lambda: progress(0))
    with selecting(store, options, progress) as selection:
        writer = format.writer(selection, Media(selection, None))
        lines, _ = _write(writer, selection, {TRAIN: stream}, format.endings[0])
    if format.companion:
        selection.left_out[f"{format.companion}, which is written only beside a file"] = 1
    return _report(writer, lines, [])


def _write(
    writer: Writer, selection: Selection, places: Mapping[str, Place], ending: str
) -> tuple[Counter[str], bool]:
    """Gives the rows of each part, and whether no task had any."""
    lines: Counter[str] = Counter()
    with ExitStack() as files:
        sinks = {part: files.enter_context(writer.open(at, ending)) for part, at in places.items()}
        for part, write in sinks.items():
            lines[part] += sum(map(write, writer.head()))
        heads = lines.total()
        all_task_data = selection.all_task_data(
            judged_only=writer.needs_judgements, purpose=writer.purpose
        )
        for part, task_data in all_task_data:
            lines[part] += sum(map(sinks[part], writer.rows(task_data)))
    selection.check_cancelled()  # closing a workbook takes a while
    return lines, lines.total() == heads


def _report(writer: Writer, lines: Counter[str], files: list[Path]) -> ExportReport:
    selection = writer.selection
    names = selection.pseudonyms
    notes = tuple(names.notes(writes_meta=writer.writes_meta)) if names else ()
    left_out = dict(+selection.left_out)
    return ExportReport(
        lines.total(),
        left_out,
        tuple(map(str, files)),
        lines[TEST],
        selection.leaked,
        name_notes=notes,
    )

"""A folder of media: a row for each, whose prompt is that of the folder that holds it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from prefdesk.domain.splits.source_split import SPLIT_WORDS
from prefdesk.formats.read.boundary import MediaBoundary
from prefdesk.formats.read.containers.json_rows import parse_json
from prefdesk.formats.read.containers.row import Row
from prefdesk.formats.read.containers.text import TextFile
from prefdesk.formats.read.fields import inside
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.limits import MAX_ROW_CHARACTERS
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.media import kind_by_ending
from prefdesk.formats.read.sources.source import Source
from prefdesk.store.media import is_animated
from prefdesk.system.file_names import composed

_COLUMNS = {"prompt": "prompt", "reply": "file", "medium": "medium", "model": "name"}
_LEAST_FRAMES = 16  # fewer numbered images are likelier to be samples for one prompt
_BY_NAME = "A folder's name is its prompt, unless it holds a prompt.txt"
_BY_SYSTEM = (
    "Each folder is a system, and recordings of one name are compared. If the folders are prompts, "
    "give --map prompt=folder --map model=name"
)
_BY_FILE_NAME = "A recording's name is its prompt, unless a .txt or prompts.json has its text"
_UTTERANCE = re.compile(r"(?!.*(seed|step|epoch|checkpoint|ckpt)).*\d{3}", re.IGNORECASE)
PROMPT_LISTS = ("prompts.txt", "prompts.json")


def media_source(
    root: Path, files: Sequence[Path], findings: Findings, boundary: MediaBoundary
) -> Source:
    by_system = _is_by_system(root, files, boundary)
    if by_system:
        findings.note(_BY_SYSTEM)
    columns = _COLUMNS | {"model": "folder"} if by_system else _COLUMNS
    mapping = ColumnMap({field: (column,) for field, column in columns.items()})
    items = _items(root, files, findings)
    rows = partial(_rows, root, items, findings, boundary, by_system=by_system)
    return Source(
        str(root), root, rows, "a folder of media", mapping, size=len(files), boundary=boundary
    )


def _is_by_system(root: Path, files: Sequence[Path], boundary: MediaBoundary) -> bool:
    """Whether each folder has one speech system's recordings of the same numbered utterances."""
    stems: dict[Path, set[str]] = {}
    for path in files:
        if kind_by_ending(path.name) != "audio" or not _UTTERANCE.match(path.stem):
            return False
        stems.setdefault(path.parent, set()).add(path.stem)
    if len(stems) < 2 or len({folder.parent for folder in stems}) > 1:
        return False
    shared = set.intersection(*stems.values())
    listed = _listed_prompts(root, [], boundary)
    return len(shared) > len(stems) and not any(
        " " in folder.name
        or folder.name.isdigit()
        or folder.name.lower() in SPLIT_WORDS
        or composed(folder.name) in listed
        or (folder / "prompt.txt").is_file()
        for folder in stems
    )


def _items(root: Path, files: Sequence[Path], findings: Findings) -> list[Path]:
    """Files, and folders whose images are the frames of one clip."""
    folders: dict[Path, list[Path]] = {}
    for path in files:
        folders.setdefault(path.parent, []).append(path)
    items = []
    for folder, paths in folders.items():
        stems = {re.sub(r"\d+$", "#", path.stem.lower()) for path in paths}
        is_counted = len(stems) == 1 and kind_by_ending(paths[0].name) == "image"
        is_named = len(paths) > 1 and min(stems).startswith("frame")
        is_long = len(paths) >= _LEAST_FRAMES and len(folder.relative_to(root).parts) > 1
        if is_counted and (is_named or is_long):
            findings.note("Read as the frames of a clip", folder.name)
            items.append(folder)
        else:
            items += paths
    return items


def _rows(
    root: Path,
    items: Sequence[Path],
    findings: Findings,
    boundary: MediaBoundary,
    *,
    by_system: bool,
) -> Iterator[Row]:
    names = [path.stem for path in items] if by_system else [path.name for path in root.iterdir()]
    listed = _listed_prompts(root, names, boundary)
    if by_system:  # a transcript beside any system's recording is that of all
        texts = ((path.stem, _text(path.with_suffix(".txt"), boundary)) for path in items)
        listed |= {composed(stem): text for stem, text in texts if text}
    text_of = cache(partial(_text, boundary=boundary))
    for number, path in enumerate(items, 1):
        folder = path.parent if path != root else root
        name = composed(folder.resolve().name)  # or a Mac would make another task of it
        stem = composed(path.stem)
        task = stem if by_system else name
        prompt = listed.get(task.lstrip("0") or "0") or listed.get(task)
        if not by_system:
            own = _text(path.with_suffix(".txt"), boundary) or text_of(folder / "prompt.txt")
            prompt = own or prompt
        if not prompt:
            findings.note(_BY_FILE_NAME if by_system else _BY_NAME)
        kind = "video" if path.is_dir() or is_animated(path) else kind_by_ending(path.name)
        where = path.relative_to(root).as_posix()
        value = {"prompt": prompt or task, "folder": name, "name": stem, "medium": kind}
        top = where.partition("/")[0].lower()
        if top in SPLIT_WORDS:
            value["split"] = top
        yield Row(where, value | {"file": where}, "", number / len(items))


def _listed_prompts(root: Path, names: Sequence[str], boundary: MediaBoundary) -> dict[str, str]:
    """By the name of their task. A list counts from 0 if that is among `names`, else from 1."""
    found = parse_json(_text(root / "prompts.json", boundary))
    found = found or _text(root / "prompts.txt", boundary).split("\n")
    if isinstance(found, list):
        first = 0 if any(name.strip("0") == "" for name in names) else 1
        found = {str(number): prompt for number, prompt in enumerate(found, first)}
    named = found.items() if isinstance(found, dict) else ()
    return {name: prompt for name, prompt in named if isinstance(prompt, str)}


def _text(path: Path, boundary: MediaBoundary) -> str:
    if not path.is_file():
        return ""
    boundary.check(path)
    with inside(path.name), TextFile(path, None, lambda: None).open() as (stream, _):
        return stream.read(MAX_ROW_CHARACTERS).lstrip("\ufeff").strip()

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
PROMPT_LISTS = ("prompts.txt", "prompts.json")


def media_source(
    root: Path, files: Sequence[Path], findings: Findings, boundary: MediaBoundary
) -> Source:
    mapping = ColumnMap({field: (column,) for field, column in _COLUMNS.items()})
    rows = partial(_rows, root, _items(root, files, findings), findings, boundary)
    return Source(
        str(root), root, rows, "a folder of media", mapping, size=len(files), boundary=boundary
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
    root: Path, items: Sequence[Path], findings: Findings, boundary: MediaBoundary
) -> Iterator[Row]:
    listed = _listed_prompts(root, boundary)
    text_of = cache(partial(_text, boundary=boundary))
    for number, path in enumerate(items, 1):
        folder = path.parent if path != root else root
        name = composed(folder.resolve().name)  # or a Mac would make another task of it
        own = _text(path.with_suffix(".txt"), boundary) or text_of(folder / "prompt.txt")
        prompt = own or listed.get(name.lstrip("0") or "0") or listed.get(name)
        if not prompt:
            findings.note(_BY_NAME)
        kind = "video" if path.is_dir() or is_animated(path) else kind_by_ending(path.name)
        where = path.relative_to(root).as_posix()
        stem = composed(path.stem)
        value = {"prompt": prompt or name, "folder": name, "name": stem, "medium": kind}
        top = where.partition("/")[0].lower()
        if top in SPLIT_WORDS:
            value["split"] = top
        yield Row(where, value | {"file": where}, "", number / len(items))


def _listed_prompts(root: Path, boundary: MediaBoundary) -> dict[str, str]:
    """By the name of their folder. A list's folders are numbered, from 0 if there is one."""
    found = parse_json(_text(root / "prompts.json", boundary))
    found = found or _text(root / "prompts.txt", boundary).split("\n")
    if isinstance(found, list):
        first = 0 if any(path.name.strip("0") == "" for path in root.iterdir()) else 1
        found = {str(number): prompt for number, prompt in enumerate(found, first)}
    named = found.items() if isinstance(found, dict) else ()
    return {name: prompt for name, prompt in named if isinstance(prompt, str)}


def _text(path: Path, boundary: MediaBoundary) -> str:
    if not path.is_file():
        return ""
    boundary.check(path)
    with inside(path.name), TextFile(path, None, lambda: None).open() as (stream, _):
        return stream.read(MAX_ROW_CHARACTERS).lstrip("\ufeff").strip()

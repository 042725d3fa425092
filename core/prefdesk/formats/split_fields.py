"""Putting a source's own split, or the one that `--map split=` gives, on exchange lines."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, get_args

from prefdesk.errors import BadInput, suggest
from prefdesk.formats.mapping.column_map import ColumnMap
from prefdesk.formats.sources.source import Source
from prefdesk.model.content import Json
from prefdesk.model.source_split import named_split
from prefdesk.model.task import StatedSplit

STATED = get_args(StatedSplit)
_SAMPLE_ROWS = 200


def split_reader(source: Source, mapping: ColumnMap) -> Callable[[Any], str | None]:
    """Gives the split that the mapping states for a row, if it does."""
    if "split" not in mapping.columns:
        return lambda _: None

    def rows() -> Iterator[Json]:
        return (row.value for row in source.rows() if isinstance(row.value, dict))

    named = ColumnMap({"split": mapping.columns["split"]})
    (column,) = named.find(list(islice(rows(), _SAMPLE_ROWS)), rows)["split"]
    return lambda row: _stated(column.get(row))


def _stated(value: Any) -> str | None:
    word = "" if value is None else str(value).strip()
    if not word or word.lower() in STATED:
        return word.lower() or None
    if split := named_split(word):
        return split
    raise BadInput(f"unknown split {word!r:.60}: {suggest(word, STATED)}")


def mark_split(line: Json, row: Any, source: Source, stated: str | None) -> None:
    """A split that is stated outranks the source's, which is kept in `meta`."""
    if "prompt" not in line or not isinstance(line.get("meta") or {}, dict):
        return
    if stated:
        line["split"] = stated
    elif line.get("split") not in (None, "") and not _is_task_line(row):
        _mark(line, line.pop("split"))
    if not line.get("split") and (line.get("meta") or {}).get("split") == "audit":
        line["split"] = "audit"
    if source.split and not line.get("split"):
        for holder in _clips(line) or [line]:
            _mark(holder, source.split)


def _is_task_line(row: Any) -> bool:
    """Whether its `split` is our own field, and not a column such as `"split": "validation"`."""
    return isinstance(row, dict) and "prompt" in row and row.get("split") in STATED


def _clips(line: Json) -> list[Json]:
    """Episodes of one goal make one task, which both of a source's splits may have."""
    sides = line.get("trajectories")
    found = [side for side in sides if isinstance(side, dict)] if isinstance(sides, list) else []
    return [side for side in found if side.get("episode") or side.get("video")]


def _mark(holder: Json, split: Any) -> None:
    meta = holder.get("meta") or {}
    if isinstance(meta, dict) and meta.get("split") != split:
        holder["meta"] = {"source_split" if "split" in meta else "split": split} | meta

"""The mappings that this user has imported with, by the names of the columns."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefdesk.domain.content import Json, content_id, to_json
from prefdesk.errors import PrefdeskError
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing.guess import Guess
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.columns import CONSTANT
from prefdesk.system.files import replacing
from prefdesk.system.settings import settings_file

_MOST_KEPT = 200


def columns_key(sample: Sequence[Json]) -> str:
    return content_id(sorted({plain_name(name) for row in sample for name in row}))


def recall(key: str, project: Path | None) -> Guess | None:
    """It needs no second look in the project that it was given for, unless it names a judge."""
    with suppress(LookupError, TypeError, AttributeError, PrefdeskError):
        saved = _saved()[key]
        mapping = ColumnMap.of(saved["columns"], saved["values"])
        fixed = (mapping.columns.get(field, ()) for field in ("by", "source", "group", "model"))
        is_general = not any(name.startswith(CONSTANT) for names in fixed for name in names)
        return Guess(mapping, is_general and saved["project"] == str(project))
    return None


def is_from(key: str, project: Path) -> bool:
    saved = _saved().get(key)
    return isinstance(saved, dict) and saved.get("project") == str(project)


def remember(key: str, mapping: ColumnMap, project: Path) -> None:
    entry = {"columns": mapping.columns, "values": mapping.values, "project": str(project)}
    others = [(each, saved) for each, saved in _saved().items() if each != key]
    with suppress(OSError), replacing(_path()) as stream:  # the import stands all the same
        stream.write(to_json(dict([*others[-_MOST_KEPT:], (key, entry)])))


def _path() -> Path:
    return settings_file().with_name("mappings.json")


def _saved() -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_path().read_bytes()))
    return {}

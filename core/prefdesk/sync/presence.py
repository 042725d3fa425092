"""When each copy of a project last synced, by one small file of its own in the shared folder.

It is no part of the project's history, and only a project with batches keeps it.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime

from prefdesk.domain.roster import name_key
from prefdesk.domain.value import Name, Value
from prefdesk.errors import PrefdeskError
from prefdesk.store.records import copy_id
from prefdesk.store.store import COPY_FOLDER, Store
from prefdesk.sync.rights import inherit_rights, make_folder
from prefdesk.system.files import replacing, unlinked
from prefdesk.system.settings import default_annotator

FILE = "seen.json"
RENEWAL = timedelta(minutes=10)
_KEY = "presence"  # in the local table: by copy, its file as last read, and when that counts for
_LONGEST = 2000  # bytes


class _Presence(Value):
    name: Name
    at: AwareDatetime


def exchange_presence(store: Store, own_folder: Path) -> None:
    """Renews this copy's file, and takes in the others'. A failure harms no sync."""
    now = datetime.now(UTC)
    with suppress(PrefdeskError, OSError):
        _write(own_folder, _Presence(name=_annotator(store), at=now))
    before: dict[str, list[str]] = store.local(_KEY) or {}
    seen = dict(before)
    with suppress(PrefdeskError, OSError):
        for folder in own_folder.parent.glob(COPY_FOLDER + "[0-9a-f]" * 12):
            found = _read(folder / FILE)
            if found and before.get(folder.name, [])[:2] != [found.name, found.at.isoformat()]:
                # A clock that runs ahead must not make someone look present for days.
                counted = min(found.at, now)
                seen[folder.name] = [found.name, found.at.isoformat(), counted.isoformat()]
        if seen != before:
            store.set_local(_KEY, seen)


def last_synced(store: Store) -> dict[str, datetime]:
    """By the key of each person's name, as of this copy's own last sync."""
    seen = (store.local(_KEY) or {}).values()
    times = sorted((datetime.fromisoformat(at), name_key(name)) for name, _, at in seen)
    return {key: at for at, key in times}


def _annotator(store: Store) -> str:
    """Whoever labelled last on this copy, or else this machine's user."""
    with store.db.writing():
        copy = copy_id(store.db)
    sql = """SELECT judge FROM judgements WHERE judge NOT NULL AND record = (
                 SELECT n FROM records WHERE copy = ? AND +kind = 'label'
                 ORDER BY seq DESC LIMIT 1)"""
    return store.db.value(sql, (copy,)) or default_annotator()


def _write(folder: Path, presence: _Presence) -> None:
    path = folder / FILE
    old = _read(path)
    if old and old.name == presence.name and abs(presence.at - old.at) < RENEWAL:
        return
    make_folder(folder)
    with replacing(unlinked(path)) as stream:
        json.dump({"name": presence.name, "at": presence.at.isoformat()}, stream)
    inherit_rights(path)


def _read(path: Path) -> _Presence | None:
    with suppress(OSError, ValueError, PrefdeskError):
        if path.is_file() and path.stat().st_size <= _LONGEST:
            return _Presence.model_validate_json(path.read_bytes())
    return None

"""A project's settings, worked out from the records that changed them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from prefdesk.domain.content import Json
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.errors import BadInput
from prefdesk.store.sqlite.database import Database


def changes(db: Database) -> Iterator[Json]:
    """The keys that each record set, in the order that every copy agrees on."""
    sql = "SELECT body FROM records WHERE kind = 'settings' ORDER BY +lamport, id"
    return (json.loads(body) for (body,) in db.rows(sql))


def current(db: Database) -> Json:
    """The latest value of each key, unchecked."""
    return {key: value for change in changes(db) for key, value in change.items()}


def project_settings(db: Database) -> ProjectSettings:
    return settings_after(list(changes(db)))


def settings_after(history: Sequence[Json]) -> ProjectSettings:
    """Changes that were made apart may not go together. The later one is then passed over."""
    with suppress(BadInput):
        return _parsed({key: value for change in history for key, value in change.items()})
    values: Json = {}
    for change in history:
        for some in (change, *({key: value} for key, value in change.items())):
            with suppress(BadInput):
                values = _parsed(values | some).dump()
    return _parsed(values)


def _parsed(values: Json) -> ProjectSettings:
    return ProjectSettings.parse(
        {key: values[key] for key in ProjectSettings.model_fields if key in values}
    )

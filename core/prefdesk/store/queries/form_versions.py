"""The versions that a project's form and guidelines have had, from its changes of settings."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from prefdesk.domain.content import Json
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.study.form import EXAMPLE_KEY, NOT_OF_THE_FORM, FormVersion, form_version
from prefdesk.store.settings_history import settings_after
from prefdesk.store.store import Store

_FORM_KEYS = ProjectSettings.model_fields.keys() - NOT_OF_THE_FORM
_MOST_STATES = 2_000  # that are tried for versions which copies had while they were apart


class _Change(NamedTuple):
    order: int  # its place among the changes, which every copy agrees on
    copy: str
    at: str
    values: Json


def current_form(store: Store) -> str:
    """The id of the version in use."""
    examples = frozenset(filter(None, store.settings_under(EXAMPLE_KEY).values()))
    return form_version(store.project_settings(), examples)


def form_versions(store: Store) -> list[FormVersion]:
    """Oldest first.

    Copies that were changed apart had states that the merged history never passes through. Those
    are listed too, if a label was made under them.
    """
    changes = _changes(store)
    states = [changes[:end] for end in range(len(changes) + 1)]
    found: dict[str, tuple[ProjectSettings, Sequence[_Change]]] = {}
    for state in states:
        settings = settings_after([change.values for change in state])
        found.setdefault(form_version(settings, _examples(state)), (settings, state))
    if len({change.copy for change in changes}) > 1:
        missing = labels_by_form(store).keys() - found.keys()
        for state in islice(_states_apart(changes), _MOST_STATES):
            if not missing:
                break
            settings = settings_after([change.values for change in state])
            if (version := form_version(settings, _examples(state))) in missing:
                missing.remove(version)
                found[version] = settings, state
    ordered = sorted(found.items(), key=lambda each: [c.order for c in reversed(each[1][1])])
    return [
        FormVersion(version, number, settings, state[-1].at if state else None, _examples(state))
        for number, (version, (settings, state)) in enumerate(ordered, 1)
    ]


def labels_by_form(store: Store) -> dict[str, int]:
    """How many standing judgements name each version. It reads them all."""
    sql = """SELECT json_extract(body, '$.form') AS form, count(*) FROM standing
             WHERE form NOT NULL GROUP BY form"""
    return dict(store.db.rows(sql))


def _changes(store: Store) -> list[_Change]:
    sql = "SELECT copy, at, body FROM records WHERE kind = 'settings' ORDER BY +lamport, id"
    changes = (
        _Change(order, copy, at, json.loads(body))
        for order, (copy, at, body) in enumerate(store.db.rows(sql))
    )
    return [
        change
        for change in changes
        if any(key in _FORM_KEYS or key.startswith(EXAMPLE_KEY) for key in change.values)
    ]


def _examples(state: Sequence[_Change]) -> frozenset[str]:
    latest = {key: value for change in state for key, value in change.values.items()}
    return frozenset(v for key, v in latest.items() if key.startswith(EXAMPLE_KEY) and v)


def _states_apart(changes: Sequence[_Change]) -> Iterator[list[_Change]]:
    """What a copy can have known: the first few changes of each copy. The latest come first."""
    copies = dict.fromkeys(change.copy for change in changes)
    own = [[change for change in changes if change.copy == copy] for copy in copies]
    for ends in product(*(range(len(each), -1, -1) for each in own)):
        yield sorted(change for each, end in zip(own, ends, strict=True) for change in each[:end])

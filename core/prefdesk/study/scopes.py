"""A `Scope` of quality figures, from the names that a lead knows its parts by."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import date

from prefdesk.errors import BadInput, suggest
from prefdesk.quality.pace import day_of
from prefdesk.quality.scope import Scope
from prefdesk.store.queries.browse import Filters
from prefdesk.store.queries.form_versions import form_versions
from prefdesk.store.queries.known_filters import require_known
from prefdesk.store.store import Store

SCOPE_KEYS = tuple(each.name for each in fields(Scope))


def batch_choices(store: Store) -> dict[str, str]:
    """Each batch's name, by its id."""
    return {batch.id: batch.name for batch in store.batches().all}


def form_choices(store: Store) -> dict[str, str]:
    """Each version of the form in words, by its id."""
    found = {}
    for version in form_versions(store):
        day = day_of(version.at)
        found[version.id] = f"Version {version.number}" + (f", of {day}" if day else "")
    return found


def read_scope(store: Store, given: Mapping[str, str]) -> Scope:
    """A batch goes by its name, and a form by its number or id. Unknown ones are refused."""
    for key, value in given.items():
        if key not in SCOPE_KEYS:
            raise BadInput(f"unknown filter {key!r}: {suggest(key, SCOPE_KEYS)}")
        if not value:
            raise BadInput(f"the filter {key!r} has no value")
    source = given.get("source", "")
    require_known(store, Filters(source=source), bool)
    return Scope(
        batch=store.batches().named(given["batch"]).id if "batch" in given else "",
        source=source,
        since=read_day(given.get("since", "")),
        until=read_day(given.get("until", "")),
        form=_form_id(store, given["form"]) if "form" in given else "",
    )


def read_day(text: str) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text.strip() else None
    except ValueError:
        raise BadInput(f"{text!r:.40} is not a day: write it as YYYY-MM-DD") from None


def _form_id(store: Store, wanted: str) -> str:
    versions = form_versions(store)
    for version in versions:
        if wanted in (version.id, str(version.number)):
            return version.id
    raise BadInput(f"the form has no version {wanted!r}: its last is {len(versions)}")

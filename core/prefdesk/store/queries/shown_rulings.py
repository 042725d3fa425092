"""The rulings that an annotator has been shown in this copy. They do not sync."""

from collections.abc import Mapping
from contextlib import suppress

from prefdesk.domain.roster import name_key
from prefdesk.errors import PrefdeskError
from prefdesk.store.store import Store


def shown_rulings(store: Store, annotator: str) -> dict[str, str]:
    """The task of each, by its key."""
    return {each["key"]: each["task"] for each in store.local(_name(annotator)) or ()}


def note_shown_rulings(store: Store, annotator: str, tasks: Mapping[str, str]) -> None:
    before = shown_rulings(store, annotator)
    if not tasks.keys() <= before.keys():
        shown = [{"key": key, "task": task} for key, task in {**before, **tasks}.items()]
        with suppress(PrefdeskError, OSError):  # a project that is read-only can still be read
            store.set_local(_name(annotator), shown)


def _name(annotator: str) -> str:
    return f"rulings shown {name_key(annotator)}"

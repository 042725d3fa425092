"""The rulings that an annotator has been shown in this copy. They do not sync."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from prefdesk.domain.roster import name_key
from prefdesk.errors import PrefdeskError
from prefdesk.store.store import Store


def shown_rulings(store: Store, annotator: str) -> dict[str, str]:
    """The task of each, by its key."""
    return {each["key"]: each["task"] for each in store.local(_name(annotator)) or ()}


def has_seen_ruling(store: Store, annotator: str, task: str, item: Sequence[str]) -> bool:
    """Whether one was about a side of that item."""
    shown = store.local(_name(annotator)) or ()
    return any(
        each["task"] == task and not set(item).isdisjoint(each.get("sides") or item)
        for each in shown
    )


def note_shown_rulings(
    store: Store,
    annotator: str,
    tasks: Mapping[str, str],
    sides: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Both are by a ruling's key. One without `sides` is about its whole task."""
    before = store.local(_name(annotator)) or []
    known = {each["key"] for each in before}
    new = [
        {"key": key, "task": task, "sides": list((sides or {}).get(key, ()))}
        for key, task in tasks.items()
        if key not in known
    ]
    if new:
        with suppress(PrefdeskError, OSError):  # a project that is read-only can still be read
            store.set_local(_name(annotator), [*before, *new])


def _name(annotator: str) -> str:
    return f"rulings shown {name_key(annotator)}"

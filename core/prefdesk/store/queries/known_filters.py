"""Refusing a filter that names something that the project does not have."""

from typing import Any

from prefdesk.domain.roster import name_key
from prefdesk.errors import BadInput, suggest
from prefdesk.store.queries.browse import Filters, choices, task_numbers
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.system.file_names import listed
from prefdesk.system.progress import CancelCheck

_NAMING = ("judge", "tag", "rubric", "source", "run")
_MOST_LISTED = 12


def require_known(store: Store, filters: Filters, check_cancelled: CancelCheck) -> None:
    """A mistyped name would otherwise select nothing, in silence."""
    if filters.source or filters.run:
        catch_up(store.db, lambda *_: check_cancelled())
    if filters.batch:
        store.batches().named(filters.batch)
    for key in _NAMING:
        value = getattr(filters, key)
        if not value:
            continue
        alone: dict[str, Any] = {key: value}
        known = _known(store, key)
        spelling = name_key if key == "judge" else str
        if spelling(value) in map(spelling, known) or task_numbers(store, Filters(**alone)):
            continue
        hint = suggest(value, known)
        if len(known) > _MOST_LISTED and hint.startswith("choose"):
            hint = f"it has {', '.join(known[:_MOST_LISTED])} and more"
        raise BadInput(f"the project has no {key} {value!r}: {hint}")


def _known(store: Store, key: str) -> list[str]:
    """With those that have brought nothing yet, such as a new member of the team."""
    names = choices(store)[key]
    if key == "judge":
        judged = set(map(name_key, names))
        names += [member.name for member in store.roster().members if member.key not in judged]
    elif key == "rubric":
        names += store.rubric_versions()
    elif key == "run":
        names += [path.name for path in listed(store.folder / "runs", "*") if path.is_dir()]
    return list(dict.fromkeys(names))

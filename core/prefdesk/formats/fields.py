"""What every reader does with an object's fields."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.model.content import Json


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Puts the place in front of any problem that is found in the block."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def as_object(value: Any) -> Json:
    """A null counts as a field left out, as tables write it."""
    if not isinstance(value, dict):
        raise BadInput(f"should be a JSON object, not {value!r:.60}")
    return {key: item for key, item in value.items() if item is not None}


def as_list(fields: Json, key: str) -> list[Any]:
    value = fields.get(key, [])
    if not isinstance(value, list):
        raise BadInput(f"'{key}' should be a list, not {value!r:.60}")
    return value


def fold_unknown(value: Any, known: Collection[str], folded: set[str]) -> Json:
    """Moves fields that we do not know into `meta`, and adds their names to `folded`.

    One that looks like a slip for a known field is refused: folding 'judgments' would hide
    every label in the file.
    """
    fields = as_object(value)
    unknown = {key: fields.pop(key) for key in list(fields) if key not in known}
    for key in unknown:
        if meant := _slip_for(key, tuple(name for name in known if name not in fields)):
            raise BadInput(f"unknown field {key!r}: did you mean {meant!r}?")
    meta = fields.pop("meta", {})
    if not isinstance(meta, dict):
        raise BadInput(f"'meta' should be an object, not {meta!r:.60}")
    if clash := unknown.keys() & meta.keys():
        raise BadInput(f"{min(clash)!r} stands both in 'meta' and beside it")
    folded.update(unknown)
    return fields | ({"meta": meta | unknown} if meta or unknown else {})


@lru_cache(maxsize=256)
def _slip_for(key: str, known: tuple[str, ...]) -> str | None:
    close = get_close_matches(key.strip().lower()[:40], known, n=1, cutoff=0.8)
    # 'prompt_id' and 'sources' are other columns, not slips.
    return close[0] if close and not key.startswith(close[0]) else None

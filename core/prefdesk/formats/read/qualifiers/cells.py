"""A row's cells at any depth, and the names by which a nested one may qualify the row's labels.

`meta.skipped` is read as `skipped` is, and `review.status` also as `review_status`. A flat column
of such a name, as pandas' `json_normalize` writes it, is the same.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from prefdesk.domain.content import Json
from prefdesk.formats.read import names
from prefdesk.formats.read.containers.table import decoded, is_message
from prefdesk.formats.read.layouts.annotation.label_words import tokens

_OF_A_LABEL = re.compile(
    f"({names.JUDGE}|vote|label|rating|annotation|judge?ment|review|assignment|submission|feedback"
    "|preference|comparison|eval(uation)?|qa|qc|label?ling|human)s?"
)
_OF_THE_ROW = re.compile(
    "meta(data)?|info|extras?|additional|custom|data|details|fields|flags|props|properties|row"
    "|record|item|sample|pair|trial|session|survey|form|display|ui|presentation|quality|control"
)
# Objects that hold a task's content, a program's settings or its counts.
_OF_SOMETHING_ELSE = re.compile(
    "tools?|functions?|calls?|arguments|(kw)?args|param(eter)?s|configs?|settings|schema|usage"
    "|request|headers|cache|tests?|env(ironment)?|reference|truth|gold|expected|target|moderation"
    "|filters?|resource|rubrics?|stats|counts|summary|events?|steps?"
)
# Inside an object of another name, such as `order` or `game`, these are about that thing.
_EVERYDAY = re.compile(
    "type|kind|state|status|phase|block|stage|order|left|first|scale|direction|goal|objective"
    "|metric|measure|dimension|attribute|axis|aspect|question|check|instructions?|round|turn|draw"
    "|name|key|error|result|outcome|class|category|task|current|latest"
    "|keep|include|(is_)?(in)?valid|label|choice|decision|winner|verdict|minimi[sz]e|maximi[sz]e"
)
_DEEPEST = 8


class RowCell(NamedTuple):
    """One value of a row that is no object or list."""

    path: str  # as `--map` names its column
    location: tuple[str | int, ...]  # keys and places in lists, from the top of the row
    value: Any


@lru_cache(maxsize=4096)
def spellings(path: str) -> tuple[str, ...]:
    """The names that a column goes by. One that is about something else has none."""
    *holders, leaf = map(_spelt, path.split("."))
    if not holders or "?" in path:
        return (_spelt(path),)
    if _is_of_something_else(path.rpartition(".")[0]):
        return ()
    joined = f"{holders[-1]}_{leaf}"
    is_own = describes_the_row(path.rpartition(".")[0])
    return (leaf, joined) if is_own or not _EVERYDAY.fullmatch(leaf) else (joined,)


@lru_cache(maxsize=16384)
def is_named(path: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(name) for name in spellings(path) for pattern in patterns)


@lru_cache(maxsize=4096)
def describes_the_row(holder: str) -> bool:
    """Whether an object is the row's metadata or its label, as `meta` and `annotation` are."""
    if _is_of_something_else(holder):
        return False
    return describes_a_label(holder) or all(map(_OF_THE_ROW.fullmatch, tokens(holder)))


@lru_cache(maxsize=4096)
def describes_a_label(holder: str) -> bool:
    words = tokens(holder.rpartition(".")[2])
    if words and _OF_THE_ROW.fullmatch(words[-1]):  # as in `annotation.meta`
        words = tokens(holder)
    return any(map(_OF_A_LABEL.fullmatch, words))


def row_cells(
    row: Json, only_meta: Collection[str] = (), *, in_lists: bool = True
) -> list[RowCell]:
    """`only_meta` are the paths that the user gave as `meta`."""
    cells = list(_cells(row, "", (), in_lists=in_lists))
    if not only_meta:
        return cells
    prefixes = tuple(f"{path}." for path in only_meta)
    return [cell for cell in cells if not f"{cell.path}.".startswith(prefixes)]


def _cells(
    holder: Json, prefix: str, location: tuple[str | int, ...], *, in_lists: bool
) -> Iterator[RowCell]:
    for key, value in holder.items():
        path, place = f"{prefix}{key}", (*location, key)
        if isinstance(value, str) and value.startswith(("{", "[")) and describes_the_row(path):
            value = decoded(value) or value  # a table spells its objects out
        if not isinstance(value, dict | list):
            yield RowCell(path, place, value)
        elif len(place) > _DEEPEST or _is_of_something_else(path):
            continue
        elif isinstance(value, dict):
            if not is_message(value):
                yield from _cells(value, f"{path}.", place, in_lists=in_lists)
        elif in_lists and value and isinstance(value[0], dict) and not is_message(value[0]):
            for number, item in enumerate(value):
                if isinstance(item, dict):
                    yield from _cells(item, f"{path}.", (*place, number), in_lists=True)


@lru_cache(maxsize=4096)
def _is_of_something_else(holder: str) -> bool:
    heads = (tokens(name)[-1:] for name in holder.split("."))
    return any(_OF_SOMETHING_ELSE.fullmatch(word) for head in heads for word in head)


def _spelt(name: str) -> str:
    return "_".join(tokens(name))

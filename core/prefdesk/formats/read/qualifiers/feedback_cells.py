"""Finding the cells in which a product's log keeps its users' feedback on a reply."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.formats.read.layouts.annotation.label_words import polarity, tokens
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.qualifiers.cells import RowCell, describes_the_row, row_cells

_WHOSE = "((user|human)_)?"
_BUTTON = re.compile(
    f"{_WHOSE}(feedback_)?((is|was|n|num)_)?"
    "((?P<good>thumbs?_?up|liked|upvoted)|thumbs?_?down|disliked|downvoted)(_count)?"
)
_RATING = re.compile(f"{_WHOSE}feedbacks?_(score|value|rating|thumbs?|vote)")
_LISTED = re.compile("scores_(score|value)")  # tracing tools list feedback among other scores
_NAMING = ("key", "name", "type", "metric")
_OF_FEEDBACK = re.compile("user|human|feedback|thumbs?")
_OF_NO_CRITERION = re.compile(
    f"{_OF_FEEDBACK.pattern}|rating|score|overall|quality|stars?|faces|vote|reaction|satisfaction"
    "|explicit|numeric|boolean|binary"
)
FIGURE = re.compile(r"[-+]?\d+(\.\d+)?")


@lru_cache(maxsize=4096)
def may_hold_feedback(column: str) -> bool:
    return bool(button_of(column)) or _is_own(column, _RATING) or _is_own(column, _LISTED)


@lru_cache(maxsize=4096)
def button_of(column: str) -> str:
    """`good` for a column such as `thumbs_up`, `bad` for `thumbs_down`, and otherwise empty."""
    found = next(filter(None, map(_BUTTON.fullmatch, _own_names(column))), None)
    return "" if not found else "good" if found["good"] else "bad"


def feedback_in(cells: Sequence[RowCell]) -> list[RowCell]:
    """The filled buttons, and the ratings in which more is plainly better."""
    return [cell for cell in cells if may_hold_feedback(cell.path) and _is_feedback(cell, cells)]


def has_feedback(row: Json, only_meta: Collection[str] = ()) -> bool:
    return bool(feedback_in(row_cells(row, only_meta)))


def names_of(rating: RowCell, cells: Sequence[RowCell]) -> list[str]:
    """What the cells beside a rating call it, as a `feedback.key` does."""
    holder = tokens(rating.path)[:-1]
    return [
        cell.value
        for cell in cells
        if cell.location[:-1] == rating.location[:-1] and tokens(cell.path)[:-1] == holder
        if cell.value and isinstance(cell.value, str) and tokens(cell.path)[-1] in _NAMING
    ]


def _is_feedback(cell: RowCell, cells: Sequence[RowCell]) -> bool:
    word = votes.spelt(cell.value)
    if button_of(cell.path):
        return not votes.is_absent(word)
    if not FIGURE.fullmatch(word) and not votes.plain_verdict(word):
        return False
    named = names_of(cell, cells)
    if _is_own(cell.path, _LISTED) and not any(map(_OF_FEEDBACK.search, map(str.lower, named))):
        return False
    return all(map(_is_about_merit, named))


def _is_about_merit(name: str) -> bool:
    """As `user_rating` and `correctness` are, while a 1 for `hallucination` may be bad."""
    return polarity(name) == "good" or all(map(_OF_NO_CRITERION.fullmatch, tokens(name)))


@lru_cache(maxsize=4096)
def _is_own(column: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, _own_names(column)))


def _own_names(column: str) -> list[str]:
    """Its name with and without the row's own objects, such as `meta` but not `product`."""
    parts = column.split(".")
    found = ["_".join(tokens(column))]
    for place in range(1, len(parts)):
        if not describes_the_row(parts[place - 1]):
            break
        found.append("_".join(tokens(".".join(parts[place:]))))
    return found

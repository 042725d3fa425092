"""Columns which say that a row's vote names the worse reply, as `winner_is_worse` does."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.formats.read.layouts.annotation.label_words import WORSE, tokens
from prefdesk.formats.read.layouts.context import LayoutContext, Unclear
from prefdesk.formats.read.mapping import screen_order, votes
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.qualifiers.cells import is_named
from prefdesk.formats.read.qualifiers.exclusions import flag_in

_VOTE = "(winner|choice|chosen|vote|label|pick(ed)?|select(ed|ion)|preferred|preference|verdict)"
_IS = "(_(response|reply|answer|side|one))?(_(is|was|means|names|marks|for))?(_the)?"
_WORSE = f"({WORSE}|(less|least)_preferred)"
_FLAG = re.compile(f"(is_)?{_VOTE}{_IS}_{_WORSE}(_.*)?|(choose|chose|voted)(_for)?(_the)?_{_WORSE}")
_KIND = re.compile(
    f"({_VOTE}|judge?ment|comparison|annotation|question|task)_(type|kind|mode|means|meaning"
    "|direction|polarity)|mode|task|direction|polarity"
)
_ASKING = "((pick|choose|select|mark|vote|which|one|is|for|the)_)*"
_ONE = "(_(one|reply|response|answer))?"
_FOR_THE_WORSE = re.compile(f"{_ASKING}{_WORSE}{_ONE}")
_FOR_THE_BETTER = re.compile(f"{_ASKING}(better|best|winner|(most_)?preferred){_ONE}")


@lru_cache(maxsize=4096)
def may_name_the_worse(column: str) -> bool:
    return is_named(column, _FLAG, _KIND)


def names_the_worse(column: str, value: Any) -> bool | None:
    """Whether a cell says that the vote is for the worse reply. None if it does not say."""
    if not may_name_the_worse(column):
        return None
    word = votes.spelt(value)
    if is_named(column, _FLAG):
        flag = 0 if votes.is_absent(word) else flag_in(word)
        return None if flag is None else bool(flag)
    asked = "_".join(tokens(word))
    if _FOR_THE_WORSE.fullmatch(asked):
        return True
    return False if _FOR_THE_BETTER.fullmatch(asked) else None


def with_worse_losing(
    line: Json, cells: Json, columns: Sequence[str], context: LayoutContext
) -> Json:
    """Asks first, since the file's votes may have been put right already.

    Unlike the order on screen, this also turns a vote that names a model or quotes a reply.
    """
    judgements = line.get("judgements") or ()
    saying = [name for name in columns if names_the_worse(name, cells[name])]
    if not saying or not any(each.get("choice") in ("a", "b") for each in judgements):
        return line
    swapping = ColumnMap({"swapped": context.given.columns.get("swapped", ())})
    if len(swapping.unmapped(saying)) < len(saying):
        return line | {"judgements": list(map(_turned, judgements))}
    if context.surveying or not (unread := context.given.unmapped(saying)):
        return line
    raise Unclear(
        f"column {unread[0]!r} holds {votes.spelt(cells[unread[0]])!r}, so the vote may name the "
        "worse reply. If the other reply won in such rows, give "
        f"{ColumnMap({'swapped': unread[:1]}).as_options()}. If every vote names the better one, "
        f"give {ColumnMap({'meta': unread[:1]}).as_options()}"
    )


def _turned(judgement: Json) -> Json:
    if "choice" not in judgement:
        return judgement
    return judgement | {"choice": screen_order.other_side(judgement["choice"])}

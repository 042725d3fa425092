"""Columns beside a chosen and a rejected reply which say that the chosen one did not win."""

import re
from collections.abc import Sequence
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.formats.read import names
from prefdesk.formats.read.containers.row import BadCell
from prefdesk.formats.read.layouts.annotation.label_words import tokens
from prefdesk.formats.read.layouts.context import LayoutContext, Unclear
from prefdesk.formats.read.mapping import screen_order, votes
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.columns import find_columns
from prefdesk.formats.read.qualifiers.cells import is_named, spellings
from prefdesk.formats.read.qualifiers.exclusions import flag_in
from prefdesk.formats.read.qualifiers.worse_side import names_the_worse

_WINS = "(is_|was_)?(better|best|wins?|won|winner|preferred)(_than_.*)?"
_VOTE = re.compile(
    f"((human|overall|final|gold|true|user|expert|pair|preference|corrected|{names.JUDGE})_)?"
    "(label|pref(erence)?|preferred|choice|vote|winner|verdict|judge?ment|decision)"
)
# A no in these is a vote against the chosen reply.
_CONFIRMING = re.compile(
    f"(.*_)?(agree[sd]?|confirm(s|ed))(_.*)?|(is_)?chosen_{_WINS}|(.*_)?prefers?_chosen"
    "|(is_)?(label|pair|preference|order(ing)?|ranking)_(is_)?(correct|right|ok)"
)
# A yes in these says that the two are the wrong way round, or were until they were put right.
_TURNING = re.compile(
    "(.*_)?(swap(ped)?|flip(ped)?|revers(ed?|al)|invert(ed)?|switch(ed)?|mislabell?ed"
    f"|disagree[sd]?|overturned)(_.*)?|(is_)?rejected_{_WINS}|(.*_)?prefers?_rejected"
    "|(label|preference)_(is_)?(wrong|incorrect|error|noise|noisy)|(is_)?(noisy|wrong)_label"
)
_ON_SCREEN = re.compile("display.*|screen|shown|present.*|positions?|ui")
_AGAINST = re.compile(r"reject(ed)?([ _-].*)?|swap(ped)?|flip(ped)?|reversed?|inverted|disagreed?")
_UNDECIDED = ("tie", "both_bad", "skip")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@lru_cache(maxsize=4096)
def may_overrule(column: str) -> bool:
    return is_named(column, _VOTE, _CONFIRMING) or _may_turn(column)


def with_stated_vote(
    line: Json, cells: Json, columns: Sequence[str], context: LayoutContext
) -> Json:
    """Changes a line that prefers a chosen reply to a rejected one, and no other."""
    judgements = line.get("judgements") or ()
    if "choice" in context.given.columns or not any(map(_is_for_the_chosen, judgements)):
        return line
    columns = context.given.unmapped(columns)
    choice = _stated_choice(line, cells, [c for c in columns if not _may_turn(c)], context)
    if _is_turned(cells, list(filter(_may_turn, columns)), context):
        choice = choice or "b"
    if not choice:
        return line
    changed = [each for each in judgements if not _is_for_the_chosen(each)]
    for each in filter(_is_for_the_chosen, judgements) if choice != votes.NONE else ():
        about = {key: value for key, value in each.items() if key not in ("a", "b", "choice")}
        changed.append(about | votes.comparison(choice, each["a"], each["b"]))
    return line | {"judgements": changed}


def _is_for_the_chosen(judgement: Json) -> bool:
    is_chosen = str(judgement.get("a")).startswith(("chosen", "preferred"))
    is_rejected = str(judgement.get("b")).startswith(("rejected", "non"))
    return is_chosen and is_rejected and judgement["choice"] != "b"


@lru_cache(maxsize=4096)
def _may_turn(column: str) -> bool:
    """The order on screen no longer matters, once a vote has been resolved to a chosen reply."""
    if any(map(_ON_SCREEN.fullmatch, tokens(column))):
        return False
    return any(map(_TURNING.fullmatch, spellings(column)))


def _is_turned(cells: Json, columns: Sequence[str], context: LayoutContext) -> bool:
    for name in context.given.columns.get("swapped", ()):
        value = next((column.get(cells) for column in find_columns(name, [cells])), None)
        if names_the_worse(name, value) is not None:
            return False  # `with_worse_losing` turns such a pair
        flag = _flag(value)
        if flag is None and not votes.is_absent(votes.spelt(value)):
            raise BadCell(name, f"should hold true or false, not {value!r:.60}")
        return bool(flag)
    for column in columns:
        if _flag(cells[column]) and not context.surveying:
            raise Unclear(
                f"column {column!r} holds {votes.spelt(cells[column])!r}, so the chosen reply may "
                "not have won. If the rejected reply won in such rows, give "
                f"{ColumnMap({'swapped': [column]}).as_options()}. If the chosen one is always "
                f"the winner, give {ColumnMap({'meta': [column]}).as_options()}"
            )
    return False


def _flag(value: object) -> bool | None:
    flag = flag_in(votes.spelt(value))
    return screen_order.is_swapped(value, ()) if flag is None else bool(flag)


def _stated_choice(line: Json, cells: Json, columns: Sequence[str], context: LayoutContext) -> str:
    """Empty if the chosen reply wins as usual. A vote such as `B` only says where it once stood."""
    for column in columns:
        word = votes.spelt(cells[column])
        plain = votes.plain_choice(word)
        is_vote = is_named(column, _VOTE)
        is_against = _is_against(word, line, context) if is_vote else flag_in(word) == 0
        is_open = is_against or (is_vote and plain in _UNDECIDED)
        if not is_open and not (is_vote and word in context.given.values):
            continue
        given = context.given.values.get(word, "")
        if given == votes.NONE:
            context.findings.leave_out(f"values {word!r} of {column}")
            return given
        if given in votes.CHOICES and (given in _UNDECIDED or plain not in ("a", "b")):
            return given
        if is_against:
            raise Unclear(
                f"column {column!r} holds {word!r}, so the chosen reply may not have won. "
                f"To leave it out, give {ColumnMap(values={word: 'none'}).as_options()}. "
                f"If the column is no vote, give {ColumnMap({'meta': [column]}).as_options()}. "
                f"If the rejected reply won, give {ColumnMap(values={word: 'b'}).as_options()}"
            )
        if plain in _UNDECIDED:
            context.findings.note("Votes for neither side overrule the chosen reply", column)
            return plain
    return ""


def _is_against(word: str, line: Json, context: LayoutContext) -> bool:
    """A number is, unless it is a 1, or a share of the votes that is more than half."""
    if _NUMBER.fullmatch(word):
        counts_from_zero = word == "1" and context.given.values.get("0") == "a"
        return counts_from_zero or not 0.5 < float(word) <= 1
    models = [votes.spelt(each.get("model")) for each in line["trajectories"]]
    names_the_loser = bool(word) and word in models[1:] and word != models[0]
    is_no = votes.plain_verdict(word) == "bad" and word not in votes.SENTIMENTS
    return is_no or names_the_loser or bool(_AGAINST.fullmatch(word))

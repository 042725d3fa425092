"""Which of two replies a judge saw on the left, where a file shuffled them and says so."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.qualifiers.cells import RowCell, is_named, spellings
from prefdesk.system.wording import as_typed

VALUES = "true or false, an order such as BA, or the reply on the left"
_PLACES = {"left", "right", "first", "second"}
_SIDES = "(sides?|order(ing)?|positions?|ab|a_b|pair|responses?|replies|answers?|outputs?|options?)"
_FLAG = re.compile(
    rf"((is|was|were|did|do|{_SIDES})_)*"
    r"(swap(ped)?|flip(ped)?|reversed?|inverted|switched|shuffled?|randomi[sz]ed|permuted)"
    rf"(_({_SIDES}|flag))*"
    r"|(display(ed)?|shown|presentation|presented|screen|side|ab|a_b|random)_order"
    r"|order_(shown|displayed|presented)|permutation"
)
_FIRST_SHOWN = re.compile(
    r"order|((shown|displayed|on|model|response)_)*(left|first)(_(is|side|model|response|shown))?"
)
_PLACE_OF = re.compile(r"(?:position|side|slot)_([ab])|(?:response_)?([ab])_(?:position|side|slot)")
_FLAGS = dict.fromkeys(("true", "yes", "1", "swapped", "flipped", "reversed"), True)
_FLAGS |= dict.fromkeys(("false", "no", "0", "original", "normal"), False)
_ORDERS = {"ab": False, "01": False, "12": False, "ba": True, "10": True, "21": True}
_OTHER_SIDE = {"a": "b", "b": "a", "a_much": "b_much", "b_much": "a_much"}


def is_by_place(vote: str, replies: Sequence[str]) -> bool:
    """Whether a vote names a place on the screen, such as `left`, that no reply is named after."""
    return _names_a_place(vote) and not any(map(_names_a_place, replies))


def is_flag_name(name: str) -> bool:
    """Such as `swapped` or `display_order`, which can be about nothing else."""
    return is_named(name, _FLAG)


@lru_cache(maxsize=4096)
def is_order_name(name: str) -> bool:
    return is_named(name, _FLAG, _FIRST_SHOWN, _PLACE_OF)


def as_order(column: str, value: Any) -> Any:
    """`ba` for a `position_a` of `right`. The value of any other column is left as it is."""
    word = votes.spelt(value)
    of = next(filter(None, map(_PLACE_OF.fullmatch, spellings(column))), None)
    if not of or word not in _PLACES:
        return value
    return "ab" if ((of[1] or of[2]) == "a") == (word in ("left", "first")) else "ba"


def is_swapped(value: Any, replies: Sequence[str], models: Sequence[str] = ()) -> bool | None:
    """From a flag, an order such as `BA`, or the reply or model on the left. None for others."""
    word = votes.spelt(value)
    if votes.is_absent(word):
        return False
    if word in _FLAGS:
        return _FLAGS[word]
    if models.count(word) == 1:
        return models.index(word) == 1
    order = re.sub(r"[\W_]|response|model", "", word)
    if order in _ORDERS:
        return _ORDERS[order]
    side = "" if _names_a_place(word) else votes.plain_choice(word, replies)
    return side == "b" if side in ("a", "b") else None


def may_be_by_place(vote: str, replies: Sequence[str]) -> bool:
    """A vote such as `A` or `1` may name a place too, unlike the very name of a reply's column."""
    names = {name.lower().rpartition(".")[2] for name in replies if len(name) > 1}
    return vote not in names and not any(map(_names_a_place, replies))


def swapping_cell(
    cells: Iterable[RowCell], read: Collection[str], replies: Sequence[str], models: Sequence[str]
) -> RowCell | None:
    """One that says that the row's sides were swapped, apart from the columns that are `read`."""
    for cell in (cell for cell in cells if is_order_name(cell.path) and cell.path not in read):
        word = votes.spelt(as_order(cell.path, cell.value))
        # An `order` of 1 or 10 is more likely the row's number.
        is_vague = not is_flag_name(cell.path) and (word.isdecimal() or is_bare_flag(word))
        if not is_vague and is_swapped(word, replies, models):
            return cell
    return None


def swap_question(column: str, replies: Sequence[str]) -> str:
    return (
        f"{column!r} may say that {replies[1]} was shown first, or on the left. If the votes name "
        f"places on the screen, give --map {as_typed(f'swapped={column}')}. If they name the "
        "replies as the file stores them, give --map swapped==false"
    )


def is_bare_flag(value: Any) -> bool:
    """A flag leaves open whether the replies are stored as shown or as they were before."""
    return votes.spelt(value) in _FLAGS


def other_side(choice: str) -> str:
    return _OTHER_SIDE.get(choice, choice)


def _names_a_place(text: str) -> bool:
    return not _PLACES.isdisjoint(re.findall(r"[a-z]+", text.lower()))

"""What a vote, a thumb or a number in a cell means. What could mean two things is not guessed."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import is_number

LETTERS = "abcdefghi"
CHOICES = ("a_much", "a", "tie", "b", "b_much", "both_bad", "skip")
VERDICTS = ("good", "bad")
NONE = "none"  # no judgement at all
# What a text such as `NaN` is, in any cell.
MISSING = "missing"
TEXT = "text"
MEANINGS = (*CHOICES, *LETTERS[2:], *VERDICTS, NONE, MISSING, TEXT)
SENTIMENTS = ("positive", "negative")  # thumbs only where a column or a question asks for feedback

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "-"}
_PLAIN = {
    "tie": "tie|tied|draw|equal|equally good|same|about the same|both|both good|no preference"
    "|tie inconsistent|a = b|about equal|no difference|it s a tie"
    "|(both|they) are (equally good|equal|good|(about )?the same)|both equally good",
    "both_bad": "both bad|bothbad|tie bothbad|tie both bad|neither|equally bad|both are bad"
    "|(both|they)( are)? equally bad|neither (is good|one|of them)|none of (them|these|the above)",
    "skip": "skip|skipped|unsure|(i am |i m )?not sure|no opinion"
    "|(i )?(can t|cannot|don t|do not) (decide|tell|say|know)",
    "good": "good|true|yes|y|1|\\+ 1|up|thumbs? up|👍|correct|accept(ed|able)?|pass(ed)?|helpful"
    "|positive|chosen|like|desirable|best|relevant|success",
    "bad": "bad|false|no|n|0|down|thumbs? down|👎|incorrect|wrong|reject(ed)?|unacceptable"
    "|fail(ed|ure)?|unhelpful|negative|dislike|undesirable|worst|irrelevant",
}
_SIDES = {"a": 0, "left": 0, "first": 0, "b": 1, "right": 1, "second": 1}
_FILLER = {
    "is", "was", "the", "one", "better", "best", "wins", "win", "winner", "prefer", "preferred",
    "model", "response", "reply", "answer", "completion", "output", "option", "assistant", "side",
    "image", "video", "clip", "audio", "text", "results", "summary", "translation",
}  # fmt: skip
_WINNING = {"better", "wins", "win", "won", "prefer", "prefers", "preferred", "chosen", "winner"}
_LOSING = {"worse", "loses", "lost", "loser"}
_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MUCH = {"much", "significantly", "strongly", "clearly", "far", "definitely"}
_SLIGHTLY = {"slightly", "somewhat", "marginally", "weakly", "negligibly"}
_SIGNS = {"a > b": "a", "a > > b": "a_much", "b > a": "b", "b > > a": "b_much"}
_SIGNS |= {"b < a": "a", "a < b": "b", "a < < b": "b_much"}
# Thousands, where a second mark shows that this one is no decimal point.
_GROUPED = re.compile(r"-?\d{1,3}(?P<mark>[.,\s'])\d{3}((?P=mark)\d{3})*(?!(?P=mark))[.,]\d+")
_OUT_OF = re.compile(r"(\d+(?:\.\d+)?) ?(?:/|out of) ?(5|7|10|100)")
_LABELLED = re.compile(r"(-?\d{1,2})(?: stars?| ?[-\u2013:=(] ?[^\W\d_]\D*)")
_DATE = re.compile(r"\d{1,2}-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


def spelt(value: Any) -> str:
    """One spelling for `1`, `1.0` and ` 1 `, and for `Tie` and `tie`."""
    text = "" if value is None else str(value)[:200].strip().lower()
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def is_absent(word: str) -> bool:
    return word in _ABSENT


def plain_choice(word: str, replies: Sequence[str] = (), all_words: Collection[str] = ()) -> str:
    """Empty if it is not plain. `replies` are column names, and `all_words` the file's votes."""
    choice = _choice(word, tuple(replies))
    if choice and _number_in(word) and _counts_otherwise(replies, all_words):
        return ""
    # Beside "slightly better", a bare "better" is the strong end of the scale.
    if choice in ("a", "b") and not _SLIGHTLY & set(_words(word)):
        others = {each for other in all_words for each in _words(other)}
        return f"{choice}_much" if others & _SLIGHTLY and not others & _MUCH else choice
    return choice


def flagged_side(column: str, word: str, replies: Sequence[str]) -> str:
    """The vote that a yes or a no is in a column such as `a_is_better` or `a_lost`, or empty."""
    if word not in _YES_OR_NO or len(replies) != 2:
        return ""
    is_losing = not _LOSING.isdisjoint(_words(column))
    if is_losing != _WINNING.isdisjoint(_words(column)):  # it says neither, or both
        return ""
    claim = " ".join(each for each in _words(column) if each not in _WINNING | _LOSING)
    if claim.isdecimal():  # `winner_1` may be the first judge's
        return ""
    side = _choice(claim.partition(" than ")[0], tuple(replies))
    return "ab"[(side == "a") != (_YES_OR_NO[word] != is_losing)] if side in ("a", "b") else ""


def names_column(word: str, column: str) -> bool:
    """Whether a vote is a column's name, but for words such as `response`."""
    cores = [[each for each in _words(text) if each not in _FILLER] for text in (word, column)]
    return bool(cores[0]) and cores[0] == cores[1]


def plain_verdict(word: str) -> str:
    words = "0" if word == "-1" else " ".join(_words(word))
    return next((each for each in VERDICTS if re.fullmatch(_PLAIN[each], words)), "")


def plain_thumb(word: str, all_words: Collection[str]) -> str:
    """Among 0, 1 and 2, or 1 to 5, a 1 need not be good."""
    numbers = {other for other in all_words if other.lstrip("-").isdecimal()}
    is_plain = word not in numbers or numbers <= {"0", "1"} or numbers <= {"-1", "1"}
    return plain_verdict(word) if is_plain else ""


def meaning_of(
    word: str, all_words: Collection[str], replies: Sequence[str] | None, given: Mapping[str, str]
) -> str:
    """Of a vote among `replies`, or without them of a thumb. Empty if it is not known."""
    fitting = VERDICTS if replies is None else (*CHOICES, *LETTERS[: len(replies)])
    if given.get(word) in (*fitting, NONE):
        return given[word]
    if replies is None:
        return plain_thumb(word, all_words)
    return plain_choice(word, replies, all_words)


def comparison(choice: str, a: str, b: str) -> Json:
    if choice == "skip":
        return {"kind": "skip", "shown": [a, b]}
    judgement = {"kind": "preference", "a": a, "b": b, "choice": choice.removesuffix("_much")}
    return judgement | ({"strength": 2} if choice.endswith("_much") else {})


def as_number(value: Any) -> float | None:
    if isinstance(value, bool) or is_number(value):
        return int(value) if value == int(value) else float(value)
    word = spelt(value)
    if is_absent(word):
        return None
    if word in ("true", "false"):
        return int(word == "true")
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", word):
        raise BadInput(f"holds {word!r}, whose comma could be a decimal point. Write a point")
    if _DATE.fullmatch(word):
        raise BadInput(f"holds the date {value!r}, which a spreadsheet makes of a score like 4/5")
    if rated := _OUT_OF.fullmatch(word):
        return as_number(float(rated[1]))
    if labelled := _LABELLED.fullmatch(word):
        return int(labelled[1])
    if grouped := _GROUPED.fullmatch(word):
        word = word.replace(grouped["mark"], "")
    try:
        number = float(word.replace(",", ".").replace("\u2212", "-").removesuffix("%"))
    except ValueError:
        number = float("nan")
    if not is_number(number):
        raise BadInput(f"should hold a number, not {value!r:.60}")
    return as_number(number)


def top_of_scale(value: Any) -> str:
    """The 5 of `4/5`. Empty for any other value."""
    rated = _OUT_OF.fullmatch(spelt(value)) if isinstance(value, str) else None
    return rated[2] if rated else ""


def is_rating(value: Any) -> bool:
    """A number with more beside it, such as `4/5`, `4 stars` or `4 - Good`."""
    word = spelt(value)
    return bool(_OUT_OF.fullmatch(word) or _LABELLED.fullmatch(word))


def as_time(value: Any) -> str | None:
    """From ISO 8601 or seconds since 1970. None for others, where day and month may swap."""
    try:
        if re.fullmatch(r"\d{9,13}(\.\d*)?", str(value)):
            seconds = float(value) / (1000 if float(value) > 1e11 else 1)
            return datetime.fromtimestamp(seconds, UTC).isoformat()
        return datetime.fromisoformat(str(value).strip()).isoformat()
    except (ValueError, OverflowError, OSError):
        return None


def _number_in(text: str) -> str:
    return next((each for each in _words(text) if each.isdecimal()), "")


def _counts_otherwise(replies: Sequence[str], all_words: Collection[str]) -> bool:
    """Beside `response_0` and `response_1`, a "Response 2" shows that "Response 1" is the first."""
    own = set(map(_number_in, replies))
    return "0" in own and not set(map(_number_in, all_words)) <= own | {""}


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+|\d+|[<>=+👍👎]", text.lower()))


@lru_cache(maxsize=4096)
def _choice(word: str, replies: tuple[str, ...]) -> str:
    words = _words(word)
    for letter, name in zip(LETTERS, replies, strict=False):
        if words == _words(name.rpartition(".")[2]) and not word.isdecimal():
            return letter
    for choice in CHOICES:
        if choice in _PLAIN and re.fullmatch(_PLAIN[choice], " ".join(words)):
            return choice
    if signed := _SIGNS.get(" ".join(words)):
        words = tuple(signed.split("_"))
    if words[:2] == ("i", "prefer"):
        words = words[1:]
    rest = [each for each in words if each not in _FILLER | _MUCH | _SLIGHTLY]
    if len(rest) != 1:  # perhaps a model, as `gpt-4` beside `gpt4_response`
        fitting = [n for n, name in enumerate(replies) if names_column(word, name)]
        return LETTERS[fitting[0] :][:1] if len(fitting) == 1 else ""
    # The columns' own names come first, since `a` may be mapped to the one called "right".
    named = [place for place, name in enumerate(replies) if rest[0] in _words(name)]
    if len(named) == 1 and (len(words) > 1 or not rest[0].isdecimal()):
        place = named[0]
    elif rest[0] in _SIDES or (rest[0] in tuple(LETTERS[: len(replies)])):
        place = _SIDES.get(rest[0], LETTERS.find(rest[0]))
    else:
        return ""
    is_strong = place < 2 and bool(_MUCH & set(words))
    return LETTERS[place : place + 1] + ("_much" if is_strong else "")

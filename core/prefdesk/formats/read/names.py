"""What people call their columns. Each name is as `plain_name` writes it."""

import re
from collections.abc import Iterable

from prefdesk.formats.read.fields import plain_name

# In each list, the surer names come first.
PROMPTS = (
    "prompt", "instruction", "question", "query", "user_prompt", "user_input", "input", "problem",
    "caption", "user_message", "user_query", "input_text",
)  # fmt: skip
_REPLY = (
    "(?:(?:model|llm|ai|assistant|bot|chatbot|actual)_?)?(?:response|resp|reply|answer|completion|output|prediction"
    "|summary|generation|candidate|option|text|image|img|video|clip|audio|wav)"
)
_SIDE = r"([a-i]|\d{1,2}|left|right|first|second)"
_SIDED_REPLY = re.compile(f"{_REPLY}_?{_SIDE}|{_SIDE}_{_REPLY}|(a|b|left|right)")
_SIDE_WORD = re.compile(rf"(?:^|(?<=[_.])){_SIDE}(?=$|[_.])|(?<=[a-z])(\d{{1,2}})$")
_SIDE_ORDER = {"left": 0, "first": 0, "right": 1, "second": 1}
LONGEST_SIDE = 12  # characters of a cell that names a side, such as "response_a"
LONE_REPLY = re.compile(f"{_REPLY}s?|(response|output)_text|file_?name|file|trajectory|traj")
FEEDBACK = "(user_)?(feedback|rating|thumbs?)"  # a thumb, if its value is one
JUDGE = "(annotator|judge|rater|evaluator|worker|labell?er|reviewer)"
MODEL_JUDGE = f"{JUDGE}_(model|llm)(_name)?|(llm|ai)_{JUDGE}"  # a column that names a judging model
_NUMBERED_JUDGE = re.compile(rf"{JUDGE}_?\d+")  # whose number is no reply's
_MODELS_VOTE = re.compile(
    "(model|ai|auto|machine|rm|reward_model|judge_model|claude|predicted)(_judge)?"
    "_(choice|vote|pick|preference|preferred|label|verdict|judge?ment|decision|winner)"
)
# Claude and Gemma are people's names too, so those count only with a version.
_MODEL = re.compile(
    r"(?<![a-z])(((chat)?gpt|gemini|llama|mi[sx]tral|qwen|deepseek|llm)(?![a-z])"
    r"|(claude|gemma|grok|prometheus)[-_ ](\d|opus|sonnet|haiku)|o[134]-(mini|pro|preview))"
)
_REMARK = re.compile(r"(?P<name>.+?)_?[(\[](?P<remark>[^()\[\]]+)[)\]]")
_SCALE = re.compile(r"\d+ (to )?\d+|out of \d+|a (or )?b( (or )?tie)?")
_END = re.compile(
    r"\b(\d+|low|high)(?:er|est)? (?:is )?(?:very )?"
    r"(?:(best|better|excellent|great|good)|worst|worse|poor|bad|terrible)\b"
)


def without_scale(name: str) -> str:
    """The plain name without a closing remark on its values, as in `Score (1-5)`.

    Any other remark stays, since `Score (toxicity)` is no `score`.
    """
    found = _REMARK.fullmatch(plain_name(name))
    if not found:
        return plain_name(name)
    is_directed = re.search("score|rating|rank", found["name"]) and stated_order(name)
    is_scale = is_directed or _SCALE.fullmatch(_spaced(found["remark"]))
    return found["name"] if is_scale else found.string


def stated_order(name: str) -> str:
    """`rank` if a header such as `Rating (1 = best)` says that low wins, `score` if high does."""
    remark = _REMARK.fullmatch(plain_name(name))
    text = _spaced(remark["remark"] if remark else name)
    ends = {bool(good): end for end, good in _END.findall(text)}  # by whether it is the good one
    numbers = sorted(set(re.findall(r"\d+", text)), key=int) if remark else []
    if len(ends) == 2 and all(map(str.isdecimal, ends.values())):
        rise = int(ends[True]) - int(ends[False])
        return "" if not rise else "score" if rise > 0 else "rank"
    for is_good, end in ends.items():
        if end in numbers[1:-1]:  # the middle of a scale says nothing
            return ""
        is_low = end == numbers[0] if end in numbers and numbers[1:] else end in ("0", "1", "low")
        return "rank" if is_low == is_good else "score"
    return ""


def _spaced(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def first_named(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    plain = {plain_name(name): name for name in reversed(list(names))}
    return next((plain[name] for name in wanted if name in plain), None)


def first_matching(names: Iterable[str], pattern: str) -> str | None:
    return next((name for name in names if re.fullmatch(pattern, plain_name(name))), None)


def names_a_model(text: str) -> bool:
    """Whether a name, such as a judge's, is plainly a language model's."""
    return "@" not in text and bool(_MODEL.search(text.lower()))


def is_models_vote(column: str, vote: str, models: Iterable[str]) -> bool:
    """Whether a column such as `model_choice` holds a model's vote, and no choice of a model."""
    name = plain_name(column)
    picks_a_model = name.startswith("model") and ("model" in vote or vote in models)
    return bool(_MODELS_VOTE.fullmatch(name)) and not picks_a_model


def side_of(name: str) -> str | None:
    """The `b` of `response_b`, or the `2` of `Answer 2`."""
    found = _SIDED_REPLY.fullmatch(plain_name(name))
    return next(filter(None, found.groups())) if found else None


def sided_replies(names: Iterable[str]) -> list[str]:
    """The largest family such as `response_a` and `response_b`, in its own order."""
    families: dict[str, dict[str, str]] = {}
    for name in names:
        if side := side_of(name):
            family = re.sub(f"_?{side}$|^{side}_", "", plain_name(name), count=1)
            families.setdefault(family, {})[side] = name
    return _in_order(families)


def sided_family(names: Iterable[str]) -> list[str]:
    """The largest family whose names differ only in a side, such as `jpg_0` and `jpg_1`."""
    families: dict[str, dict[str, str]] = {}
    for name in names:
        if found := _last_side(name):
            family = f"{found.string[: found.start()]}*{found.string[found.end() :]}"
            families.setdefault(family, {})[found[0]] = name
    return _in_order(families)


def any_side_of(name: str) -> str | None:
    """The `b` of `human_ref_B`, whatever the rest of the name is."""
    found = _last_side(name)
    return side_of(name) or (found[0] if found else None)


def for_side(name: str, reply: str) -> bool:
    """Whether a column such as `score_a` or `response_a_rating` is about that reply's column."""
    words = re.findall(r"[^\W\d_]+|\d+", _NUMBERED_JUDGE.sub("", without_scale(name)))
    side = any_side_of(reply)
    return side in words if side else plain_name(reply) in plain_name(name)


def _last_side(name: str) -> re.Match[str] | None:
    return next(reversed(list(_SIDE_WORD.finditer(plain_name(name)))), None)


def _in_order(families: dict[str, dict[str, str]]) -> list[str]:
    largest = max(families.values(), key=len, default={})

    def place(side: str) -> tuple[int, str]:
        return int(side) if side.isdecimal() else _SIDE_ORDER.get(side, 0), side

    return [largest[side] for side in sorted(largest, key=place)] if len(largest) > 1 else []

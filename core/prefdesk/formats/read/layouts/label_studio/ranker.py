"""The Ranker tag's result: an order of a list's items, or the buckets that they were put in."""

from typing import Any

from prefdesk.domain.content import Json
from prefdesk.formats.read.fields import as_list, as_object
from prefdesk.formats.read.layouts import lines
from prefdesk.formats.read.layouts.annotation import label_words
from prefdesk.formats.read.layouts.annotation.answers import FormAnswers
from prefdesk.formats.read.layouts.annotation.question import FormQuestion, ask
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.mapping import votes

_UNPLACED = "_"
_ORDERS = ("rank", "ranker", "ranking", "order")
_LEVELS = {"good": 1, "tie": 0, "bad": -1}
_NAMED_LEVELS = {
    "best": 2, "top": 2, "excellent": 2, "middle": 0, "medium": 0, "mid": 0, "neutral": 0, "ok": 0,
    "okay": 0, "average": 0, "worst": -2, "bottom": -2,
}  # fmt: skip


def ranker_judgements(
    answers: FormAnswers, question: FormQuestion, given: Any, context: LayoutContext
) -> list[Json]:
    held = as_object(given) if isinstance(given, dict) else {question.name: given}
    columns = {name: list(map(str, as_list(held, name))) for name in held}
    if len(columns) == 1 and min(columns) in (question.name, *_ORDERS):
        order = columns[min(columns)]
        return answers.comparisons.order(question, {side: n for n, side in enumerate(order)})
    placed: dict[str, int] = {}
    buckets: dict[str, str] = {}
    for name, sides in columns.items():
        if name == _UNPLACED or not sides:
            continue
        buckets |= dict.fromkeys(sides, name)
        level = _level(name, question, context)
        if level is None:
            answers.left_out(question, f"items in the bucket {name!r}")
        else:
            placed |= {side: level for side in sides if side in answers.item.sides}
    # Good selections alone say that the rest are worse. Bad selections say nothing of the rest.
    if placed and min(placed.values()) > 0:
        placed |= {side: 0 for side in answers.item.names if side not in buckets}
    if len(set(placed.values())) > 1:
        return answers.comparisons.ranking(question, placed)
    thumbs = [
        lines.mark(side, "good" if level > 0 else "bad", tag=buckets[side])
        for side, level in placed.items()
        if level
    ]
    return thumbs or answers.left_out(question, "buckets that put no item above another")


def _level(bucket: str, question: FormQuestion, context: LayoutContext) -> int | None:
    """How good its items are, from -2 to 2. None leaves them out."""
    word = votes.spelt(bucket)
    if given := context.given.values.get(word):
        if given in _LEVELS or given == votes.NONE:
            return _LEVELS.get(given)
    else:
        words = label_words.tokens(bucket)
        named = [_NAMED_LEVELS[each] for each in words if each in _NAMED_LEVELS]
        if len(named) == 1 and "not" not in words:
            return named[0]
        if verdict := label_words.thumb(word, "rating") or label_words.polarity(bucket):
            return _LEVELS[verdict]
    problem = (
        f"the bucket {bucket!r} of {question.name!r} does not say whether its items are good. "
        "With --values, give it the meaning good, bad, or tie for the middle"
    )
    ask(context, problem, bucket)
    return None

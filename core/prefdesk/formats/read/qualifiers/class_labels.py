"""A `label` that may be the class of a text, such as its sentiment, and no thumb on the reply."""

import re
from collections.abc import Sequence

from prefdesk.domain.content import Json
from prefdesk.formats.read.layouts.annotation.label_words import is_feedback, tokens
from prefdesk.formats.read.layouts.context import LayoutContext, Unclear
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import ColumnMap

_OPPOSITES = (
    votes.SENTIMENTS, ("yes", "no"), ("true", "false"), ("1", "0"), ("relevant", "irrelevant"),
    ("accept", "reject"), ("acceptable", "unacceptable"), ("correct", "incorrect"),
    ("pass", "fail"),
)  # fmt: skip
_CLASSES = {*(word for pair in _OPPOSITES for word in pair), "neutral"}
_BARE_LABEL = re.compile("(.* )?labels?")
_LONGEST_CLASS = 20  # characters of a reply


def check_class(column: str, words: Sequence[str], line: Json, context: LayoutContext) -> None:
    """Stops at a sentiment, and where the replies are all classes too, as a classifier's are."""
    if is_feedback(column):
        return
    replies = [_reply_word(each) for each in line.get("trajectories") or ()]
    key = f"(replies beside {column})"
    if context.surveying:
        context.words_of(key, *replies)
        return
    for word in (word for word in words if word in _CLASSES and word not in context.given.values):
        good, bad = next((pair for pair in _OPPOSITES if word in pair), ("", ""))
        # A program's true or false beside a reply of "Yes" is a thumb. A number may be any class.
        classes = _CLASSES if word.isdecimal() else {good, bad}
        is_predicted = (
            classes.issuperset(replies)
            and _BARE_LABEL.fullmatch(" ".join(tokens(column)))
            and classes.issuperset(context.words_of(key))
        )
        if word in votes.SENTIMENTS or is_predicted:
            raise Unclear(
                f"column {column!r} holds {word!r}, which may be the class of a text, and no "
                "thumb on the reply. If it is the right answer, give "
                f"{ColumnMap({'reference': [column]}).as_options()}. If it only describes the "
                f"row, give {ColumnMap({'meta': [column]}).as_options()}. If it judges the reply, "
                f"give {ColumnMap(values={good: 'good', bad: 'bad'}).as_options()}"
            )


def _reply_word(reply: Json) -> str:
    """Empty for a reply that is too long to be a class."""
    text = reply["messages"][-1].get("content") if reply.get("messages") else reply.get("text")
    return " ".join(tokens(text)) if isinstance(text, str) and len(text) < _LONGEST_CLASS else ""

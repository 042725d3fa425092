"""What annotators and leads say to each other about an item: flags, replies and returned work."""

from typing import Annotated, Literal

from pydantic import Field

from prefdesk.domain.study.event import Event
from prefdesk.domain.value import Name
from prefdesk.errors import BadInput

MAX_CHARACTERS = 10_000
FlagReason = Literal["question", "broken", "unclear", "sensitive", "other"]
FLAG_REASONS: dict[FlagReason, str] = {
    "question": "A question",
    "broken": "The item is broken",
    "unclear": "The guidelines do not cover it",
    "sensitive": "Harmful or private content",
    "other": "Something else",
}
_Sides = Annotated[tuple[Name, ...], Field(min_length=1)]


class _AboutTask(Event):
    task: Name


class _FollowsEvent(_AboutTask):
    subject: Name


class ItemFlag(_AboutTask):
    """An annotator's question about an item, or report of a problem with it. It opens a thread."""

    kind: Literal["flag"] = "flag"
    shown: _Sides  # in the order that the annotator saw, which the letters in a thread refer to
    reason: FlagReason
    text: str = ""


class FlagFollowUp(_FollowsEvent):
    """A further message from whoever flagged the item."""

    kind: Literal["flag_follow_up"] = "flag_follow_up"
    text: str


class FlagReply(_FollowsEvent):
    """A lead's reply. Without text, it only closes the thread."""

    kind: Literal["flag_reply"] = "flag_reply"
    text: str = ""
    answers: tuple[Name, ...]  # the annotator's messages that the lead had read


class WorkReturned(_AboutTask):
    """A lead sent one person's answer to an item back to them. Its labels were retracted."""

    kind: Literal["return"] = "return"
    to: Name
    shown: _Sides
    judgements: tuple[Name, ...]
    comment: str


class ReturnAnswered(_FollowsEvent):
    """The annotator answered the item again, with the comment before them."""

    kind: Literal["return_answered"] = "return_answered"


class ReturnTakenBack(_FollowsEvent):
    """A lead let the returned labels stand after all."""

    kind: Literal["return_taken_back"] = "return_taken_back"


def message_text(text: str, *, if_empty: str = "") -> str:
    """The text as it is stored. With `if_empty`, that is the error for a blank one."""
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"That has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if if_empty and not text.strip():
        raise BadInput(if_empty)
    return text.strip()

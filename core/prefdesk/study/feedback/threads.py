"""Flags and questions about items, each with the messages that followed it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from prefdesk.domain.roster import name_key
from prefdesk.domain.study.feedback import (
    FlagFollowUp,
    FlagReason,
    FlagReply,
    ItemFlag,
    message_text,
)
from prefdesk.store.store import Store

_NEEDS_TEXT = {"question": "Write your question first.", "other": "Say what is wrong first."}


@dataclass(frozen=True)
class FlagThread:
    """A flag, and what the annotator and the leads wrote after it, oldest first."""

    flag: ItemFlag
    later: tuple[FlagFollowUp | FlagReply, ...] = ()

    @property
    def messages(self) -> tuple[ItemFlag | FlagFollowUp | FlagReply, ...]:
        return (self.flag, *self.later)

    @property
    def replies(self) -> list[FlagReply]:
        return [each for each in self.later if isinstance(each, FlagReply) and each.text]

    @property
    def unanswered(self) -> list[str]:
        """The ids of the annotator's messages that no lead had read when replying.

        A reply names them, so a message that crossed it on the way still waits.
        """
        read = {name for e in self.later if isinstance(e, FlagReply) for name in e.answers}
        return [e.id for e in self.messages if not isinstance(e, FlagReply) and e.id not in read]

    @property
    def state(self) -> str:
        return "waiting" if self.unanswered else "replied" if self.replies else "closed"


def flag_threads(store: Store, annotator: str | None = None) -> list[FlagThread]:
    """Everyone's, or one annotator's. Oldest first."""
    flags = store.events.of(ItemFlag)
    if annotator is not None:
        flags = [flag for flag in flags if name_key(flag.by) == name_key(annotator)]
    later: dict[str, list[FlagFollowUp | FlagReply]] = defaultdict(list)
    for event in store.events.of(FlagFollowUp, FlagReply) if flags else ():
        assert isinstance(event, FlagFollowUp | FlagReply)
        later[event.subject].append(event)
    return [FlagThread(flag, tuple(later[flag.id])) for flag in flags]


def flag_item(
    store: Store, annotator: str, task: str, shown: Sequence[str], reason: FlagReason, text: str
) -> ItemFlag:
    """It changes no label, and the item stays in the annotator's queue."""
    text = message_text(text, if_empty=_NEEDS_TEXT.get(reason, ""))
    flag = ItemFlag(by=annotator, task=task, shown=tuple(shown), reason=reason, text=text)
    store.events.add([flag])
    return flag


def follow_up(store: Store, thread: FlagThread, text: str) -> None:
    flag = thread.flag
    text = message_text(text, if_empty="Write your message first.")
    store.events.add([FlagFollowUp(by=flag.by, task=flag.task, subject=flag.id, text=text)])


def reply(store: Store, thread: FlagThread, lead: str, text: str) -> None:
    """Answers the messages that `thread` holds, and none that arrived after it was read."""
    text = message_text(text, if_empty="Write your reply first.")
    _answer(store, thread.flag, thread.unanswered, lead, text)


def close(store: Store, thread: FlagThread, lead: str) -> None:
    """Takes it off the leads' list without a reply."""
    if thread.unanswered:
        _answer(store, thread.flag, thread.unanswered, lead, "")


def _answer(store: Store, flag: ItemFlag, read: Collection[str], lead: str, text: str) -> None:
    answer = FlagReply(by=lead, task=flag.task, subject=flag.id, text=text, answers=tuple(read))
    store.events.add([answer])

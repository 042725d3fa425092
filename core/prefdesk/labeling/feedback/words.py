"""Feedback in words, with the sides lettered as its annotator saw them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.study.feedback import FLAG_REASONS, FlagReply
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.descriptions import lettered_words, local_time
from prefdesk.labeling.lettering import letters, order_seen
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import ReturnedWork
from prefdesk.study.feedback.threads import FlagThread

if TYPE_CHECKING:
    from prefdesk.labeling.feedback.own_rulings import OwnRuling


@dataclass(frozen=True)
class TitledText:
    """Plain text under a heading."""

    heading: str
    text: str


@dataclass(frozen=True)
class ItemRemark:
    """What the Label page says above an item."""

    title: str
    text: str
    is_returned: bool  # and still to be answered


def other_letters(order: Sequence[str], here: Callable[[str], str | None], whose: str) -> str:
    """A sentence on how the letters of `order` differ from those on show. Empty if they agree."""
    names = {letter: here(side) for letter, side in zip(LETTERS, order, strict=False)}
    if len(names) < 2 or all(letter == name for letter, name in names.items()):
        return ""
    clauses = ", ".join(
        f"{whose} {letter} is {name} here" if name else f"{whose} {letter} is not shown"
        for letter, name in names.items()
    )
    return f"{clauses[0].upper()}{clauses[1:]}."


def answer_lines(store: Store, answer: Sequence[Judgement], order: Sequence[str]) -> list[str]:
    """One for each judgement, the verdict first."""
    ordered = sorted(answer, key=lambda judgement: not judgement.is_verdict)
    return [" ".join(lettered_words(j, store.asked(j), order).split()) for j in ordered]


def answer_passage(
    store: Store, heading: str, answer: Sequence[Judgement], order: Sequence[str]
) -> TitledText:
    notes = [f"Note: {_with_letters(j.note, order_seen(j), order)}" for j in answer if j.note]
    return TitledText(heading, "\n".join([*answer_lines(store, answer, order), *notes]))


def thread_passages(thread: FlagThread) -> list[TitledText]:
    texts = [thread.flag.text or FLAG_REASONS[thread.flag.reason]]
    texts += [message.text or "Closed without a reply." for message in thread.later]
    headings = (f"{message.by} · {local_time(message.at)}" for message in thread.messages)
    return list(map(TitledText, headings, texts))


def ruling_passages(store: Store, ruling: "OwnRuling") -> list[TitledText]:
    difference = ruling.difference
    first = difference.ruling[0]
    ruled = "\n".join(answer_lines(store, difference.ruling, ruling.shown))
    passages = [
        answer_passage(store, "You gave", difference.answer, ruling.shown),
        TitledText(f"{first.by or 'A lead'} ruled", ruled),
    ]
    if difference.note:
        why = _with_letters(difference.note, order_seen(first), ruling.shown)
        passages.append(TitledText("Why", why))
    return passages


def item_remark(
    item: CurrentItem, returns: Sequence[ReturnedWork], thread: FlagThread | None
) -> ItemRemark | None:
    """The comments of its returns, and then the last reply to its flag."""
    titles = []
    texts = [_with_letters(r.event.comment, r.event.shown, item.ids) for r in returns]
    is_returned = bool(returns) and (returns[-1].state == "open" or not item.answer)
    if returns:
        lead = returns[-1].event.by
        again = "Please answer it again." if is_returned else "You have answered it again."
        titles.append(f"{lead} returned this item. {again}")
    if thread and thread.replies:
        last = thread.replies[-1]
        reply = _with_letters(last.text, thread.flag.shown, item.ids)
        texts.append(f"{last.by}’s reply: {reply}" if returns else reply)
        titles.append(f"{last.by} replied to your message about this item.")
    elif thread:
        is_closed = isinstance(thread.messages[-1], FlagReply)
        outcome = "A lead has closed the flag." if is_closed else "There is no reply yet."
        titles.append(f"You flagged this item. {outcome}")
    return ItemRemark(titles[0], "\n".join(texts), is_returned) if titles else None


def _with_letters(text: str, written_on: Sequence[str], shown: Sequence[str]) -> str:
    """A text, after a sentence on its letters if the sides are now in another order."""
    name = letters(shown)
    key = other_letters(written_on, lambda side: name(side) if side in shown else None, "its")
    return f"(This was written with other letters. {key}) {text}" if key else text

"""The answers that can no longer change, because their annotator has been shown the right one."""

from prefdesk.domain.roster import name_key
from prefdesk.domain.study.teaching import PracticeAnswer, TeachingItem
from prefdesk.errors import BadInput
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.store.queries.shown_rulings import has_seen_ruling
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import returned_work


class AnswerIsFinal(BadInput):
    """A change that would not be the annotator's own opinion. Nothing was stored."""

    def __init__(self, seen: str, *, is_answered: bool) -> None:
        then = "your answer stays as it is" if is_answered else "it can only be skipped"
        super().__init__(f"Not saved. You have been shown {seen} on this item, so {then}.")


def answer_seen(store: Store, annotator: str, entry: SessionEntry) -> str:
    """What has shown them the item's answer, in words, or else nothing.

    Returned work is a second answer that a lead asked for, so it is open whatever they have seen.
    """
    seen = _taught(store, annotator, entry)
    if not seen and has_seen_ruling(store, annotator, entry.task, entry.item):
        seen = "a ruling"
    if seen and not entry.repeat:
        returns = (each for each in returned_work(store, annotator) if each.state == "open")
        if any((each.event.task, each.item) == (entry.task, entry.item) for each in returns):
            return ""
    return seen


def _taught(store: Store, annotator: str, entry: SessionEntry) -> str:
    """Even by an item since removed. Leads write these, so they are not taught by them."""
    events = store.events.of(TeachingItem, task=entry.task)
    taught = [each for each in events if each.gives_away(entry.item)]
    if not taught or not store.roster().restricts(annotator):
        return ""
    if any(each.purpose == "example" for each in taught):
        return "a worked example"
    answers = store.events.of(PracticeAnswer, task=entry.task)
    practised = {each.subject for each in answers if name_key(each.by) == name_key(annotator)}
    return "the practice answer" if any(each.id in practised for each in taught) else ""

"""Work that a lead sent back.

A return retracts the labels, so training, exports and figures all leave them out without knowing
of returns. The event names them, so that they can be shown, edited or restored.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from prefdesk.domain.content import content_id, random_id
from prefdesk.domain.gold import requested_gold
from prefdesk.domain.judgement import Item, Judgement, Retract, item_of
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import is_repeat, is_ruling
from prefdesk.domain.roster import name_key
from prefdesk.domain.study.event import now
from prefdesk.domain.study.feedback import (
    ReturnAnswered,
    ReturnTakenBack,
    WorkReturned,
    message_text,
)
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput
from prefdesk.store.queries.items import ANSWER, trajectory_ids
from prefdesk.store.store import Store

ReturnState = Literal["open", "answered", "taken back", "withdrawn"]


@dataclass(frozen=True)
class ReturnedWork:
    """One return, and what has become of it."""

    event: WorkReturned
    state: ReturnState

    @property
    def item(self) -> Item:
        return item_of(self.event.shown)


def can_be_returned(judgement: Judgement) -> bool:
    """Whether it is part of a named person's first answer to an item."""
    is_own_word = judgement.origin == "person" and not (
        is_ruling(judgement) or is_repeat(judgement)
    )
    item = judgement.item or ()
    return is_own_word and bool(judgement.by) and 0 < len(item) <= MAX_SIDES


def answer_on(task_data: TaskData, annotator: str, item: Item) -> list[Judgement]:
    """What someone gave on an item: the verdict, with the marks and grades that they made there."""
    key = name_key(annotator)
    given = (j for j in task_data.judgements if can_be_returned(j) and j.item == item)
    return [judgement for judgement in given if name_key(judgement.by or "") == key]


def returnable_answer(store: Store, task: str, judgement: Judgement) -> list[Judgement]:
    """The answer that a judgement is part of. Raises BadInput if that cannot be returned."""
    if not (can_be_returned(judgement) and judgement.by and judgement.item):
        raise BadInput(
            "Only a person's own answer to an item can be returned, and not a ruling or a repeat."
        )
    task_data = store.task_data(task)
    answer = answer_on(task_data, judgement.by, judgement.item)
    if judgement.id not in {each.id for each in answer}:
        raise BadInput("That answer has since been changed, retracted or returned.")
    if judgement.item in requested_gold(task_data.requests) and any(
        map(is_ruling, task_data.judgements)
    ):
        raise BadInput("This item is gold. A return would give it away, and undo the gold score.")
    if (roster := store.roster()) and not roster.find(judgement.by):
        raise BadInput(f"{judgement.by} is not on the roster, so it would never be answered again.")
    return answer


def return_work(
    store: Store, task: str, judgement: Judgement, lead: str, comment: str
) -> WorkReturned:
    """Sends back the whole answer that this judgement is part of."""
    comment = message_text(comment, if_empty="Write a comment that says what to change.")
    answer = returnable_answer(store, task, judgement)
    event = WorkReturned(
        by=lead,
        task=task,
        to=judgement.by or "",
        shown=order_of(answer),
        judgements=tuple(each.id for each in answer if each.id),
        comment=comment,
    )
    retractions = (
        Retract(id=random_id(), by=lead, origin="person", at=now(), replaces=name)
        for name in event.judgements
    )
    store.add_label(task, *retractions, events=[event])
    return event


def order_of(answer: Sequence[Judgement]) -> tuple[str, ...]:
    """Its item's sides, in the order that they were shown if that is known."""
    first = next((each for each in answer if each.is_verdict), answer[0])
    item = first.item or ()
    return tuple(dict.fromkeys([*(side for side in first.shown or () if side in item), *item]))


def take_back_return(store: Store, returned: ReturnedWork, lead: str) -> None:
    """The labels stand again as they were given, but for those that have since been replaced."""
    event = returned.event
    state = next((r.state for r in returned_work(store, event.to) if r.event == event), "erased")
    if state != "open":
        raise BadInput(f"That return can no longer be taken back, since it was {state}.")
    # Two leads who do this apart write the very same judgements.
    restored = (
        j.model_copy(update={"id": content_id("restored", {"of": j.id}), "replaces": j.id})
        for j in unreplaced_labels(store, event)
    )
    taken_back = ReturnTakenBack(by=lead, task=event.task, subject=event.id)
    store.add_label(event.task, *restored, events=[taken_back])


def returned_labels(store: Store, event: WorkReturned) -> list[Judgement]:
    """The answer as the lead saw it."""
    history = store.task_data(event.task, history=True).judgements
    return [judgement for judgement in history if judgement.id in event.judgements]


def unreplaced_labels(store: Store, event: WorkReturned) -> list[Judgement]:
    """Without those that the annotator changed or removed before hearing of the return."""
    history = store.task_data(event.task, history=True).judgements
    key = name_key(event.to)
    ended = [j.replaces for j in history if j.replaces]
    own = {j.replaces for j in history if name_key(j.by or "") == key}
    if name_key(event.by) == key:  # the return's own retractions have their name too
        own = {name for name in own if name and ended.count(name) > 1}
    return [j for j in history if j.id in event.judgements and j.id in ended and j.id not in own]


def returned_work(store: Store, annotator: str | None = None) -> list[ReturnedWork]:
    """Everyone's, or what was returned to one annotator. Oldest first."""
    events = store.events.of(WorkReturned)
    if annotator is not None:
        events = [event for event in events if name_key(event.to) == name_key(annotator)]
    if not events:
        return []
    answered = {event.subject for event in store.events.of(ReturnAnswered)}
    taken_back = {event.subject for event in store.events.of(ReturnTakenBack)}
    on_item = defaultdict(list)
    for event in events:
        on_item[event.task, item_of(event.shown), name_key(event.to)].append(event)

    def state(event: WorkReturned) -> ReturnState:
        item = item_of(event.shown)
        is_last = event is on_item[event.task, item, name_key(event.to)][-1]
        if event.id in answered and (not is_last or _has_answer(store, event)):
            return "answered"  # an undo of the new answer opens the return again
        if event.id in taken_back:
            return "taken back"
        return "open" if set(item) <= set(trajectory_ids(store, event.task)) else "withdrawn"

    return [ReturnedWork(event, state(event)) for event in events]


def _has_answer(store: Store, event: WorkReturned) -> bool:
    sql = f"""SELECT 1 FROM standing WHERE task = (SELECT n FROM tasks WHERE id = ?)
              AND item = ? AND name_key(judge) = ? AND {ANSWER}"""
    item = " ".join(item_of(event.shown))
    return bool(store.db.value(sql, (event.task, item, name_key(event.to))))

"""Gold items: those with a right answer, which every member is asked for unawares."""

from collections.abc import Sequence
from dataclasses import dataclass

from prefdesk.domain.gold import gold_of, lapsed_gold, new_gold_request, rulings_on, taking_back
from prefdesk.domain.judgement import Item, Judgement, Retract, item_of
from prefdesk.domain.request import Request
from prefdesk.domain.roles import RULING, is_marking, is_repeat, is_ruling, rulings
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import answer_of
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.labeling.writer import stamp
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.store import Store


def gold_items(task_data: TaskData) -> set[Item]:
    """Those that are asked for as gold, and have a ruling."""
    return gold_of(task_data.requests, task_data.judgements)


def can_be_gold(judgement: Judgement) -> bool:
    if judgement.is_verdict:
        return judgement.kind != "skip"
    is_graded = getattr(judgement, "version", None) is not None
    return judgement.item is not None and (is_graded or is_marking(judgement))


def is_of_gold(judgement: Judgement, task_data: TaskData) -> bool:
    """Whether its item is gold for what it answers: the verdict, or else grades and marks."""
    item = judgement.item
    if item is None or item not in gold_items(task_data):
        return False
    return any(j.is_verdict == judgement.is_verdict for j in rulings_on(task_data.judgements, item))


def make_gold(store: Store, task: str, item: Item) -> None:
    """Its right answer is the ruling on it, and it is mixed in for as long as it has one."""
    if requests := missing_requests(store, task, item_of(item)):
        store.add_label(task, asks=requests)


def gold_from_answer(store: Store, task: str, judgement: Judgement, lead: str) -> None:
    """A copy of the answer becomes the lead's ruling, in place of any earlier one."""
    if not (judgement.item and judgement.is_verdict and can_be_gold(judgement)):
        raise BadInput("Only an answer to a whole item can be gold.")
    task_data = store.task_data(task)
    fresh = stamp(lead, None) | {"meta": {RULING: True}, "seconds": None, "request": None}
    fresh["batch"] = None  # gold outlasts the batch that it was found in
    ended = [
        Retract(**stamp(lead, old))
        for old in _rulings_on(task_data, judgement.item)
        if old != judgement
    ]
    added = [] if is_ruling(judgement) else [judgement.model_copy(update=fresh)]
    store.add_label(task, *ended, *added, asks=missing_requests(store, task, judgement.item))


def take_back_gold(store: Store, task: str, item: Item, lead: str) -> None:
    """Retracts its right answer. What people answered stays, and a later ruling is no gold."""
    task_data = store.task_data(task)
    item = item_of(item)
    ended = rulings_on(task_data.judgements, item)
    retractions = [Retract(**stamp(lead, ruling)) for ruling in ended]
    requests = taking_back(task_data.requests, item)
    if retractions or requests:
        store.add_label(task, *retractions, asks=requests)


def take_back_verdict(store: Store, task: str, item: Item, lead: str) -> None:
    """Retracts the rulings on an item's verdict. Those on its grades and marks stay."""
    retract_rulings(store, task, _rulings_on(store.task_data(task), item_of(item)), lead)


def retract_rulings(store: Store, task: str, ended: Sequence[Judgement], lead: str) -> None:
    """An item that is left with no ruling is gold no longer."""
    task_data = store.task_data(task)
    left = [judgement for judgement in task_data.judgements if judgement not in ended]
    items = sorted(gold_items(task_data) - gold_of(task_data.requests, left))
    requests = [request for item in items for request in taking_back(task_data.requests, item)]
    if ended:
        store.add_label(task, *(Retract(**stamp(lead, each)) for each in ended), asks=requests)


def missing_requests(store: Store, task: str, item: Item, *, gold: bool = True) -> list[Request]:
    """Those to add with a ruling. Without `gold`, they only keep lapsed gold from coming back."""
    task_data = store.task_data(task, history=True)
    if not item or not set(item) <= task_data.by_id.keys():
        raise BadInput(f"task {task_data.task.id} has no such item")
    lapsed = lapsed_gold(task_data.requests, task_data.judgements, item)
    return lapsed + (new_gold_request([*task_data.requests, *lapsed], item) if gold else [])


def _rulings_on(task_data: TaskData, item: Item) -> list[Judgement]:
    return [j for j in task_data.judgements if j.is_verdict and j.item == item and is_ruling(j)]


@dataclass(frozen=True)
class OutdatedGold:
    """A gold item whose right answer no longer matches that of the lead who set it."""

    task: str
    item: Item
    gold: Judgement
    answer: Judgement | None  # None if the lead's answer was taken back, or is now a skip

    def update(self, store: Store, lead: str) -> None:
        """Makes the new answer gold. Without one, the item is gold no longer."""
        if self.answer:
            gold_from_answer(store, self.task, self.answer, lead)
        else:
            take_back_verdict(store, self.task, self.item, lead)


def outdated_gold(store: Store, task: str, earlier: Judgement, lead: str) -> OutdatedGold | None:
    """`earlier` is an answer that was just replaced or retracted.

    Gold that someone else set never counts: to say so would tell a member which items are gold.
    """
    item = earlier.item
    if not item or not earlier.is_verdict or is_repeat(earlier) or is_ruling(earlier):
        return None
    task_data = store.task_data(task)
    if item not in gold_items(task_data):
        return None
    names = spellings(store, lead)
    gold = rulings(task_data.judgements).get(item)
    if gold is None or gold.by not in names or earlier.by not in names:
        return None
    answer = Annotation.of(SessionEntry(task, item).own(task_data.judgements, names)).verdict
    if _meaning(answer, item) in (_meaning(earlier, item), _meaning(gold, item)):
        return None
    return OutdatedGold(task, item, gold, answer if answer and can_be_gold(answer) else None)


def _meaning(judgement: Judgement | None, item: Sequence[str]) -> object:
    """What a verdict says, whatever its note and the order of its sides."""
    return (answer_of(judgement, item), Annotation.of([judgement]).ranks) if judgement else None

"""The items that wait for a lead, and the lead's rulings on them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from prefdesk.domain.content import random_id
from prefdesk.domain.gold import gold_of, lapsed_gold, requested_gold
from prefdesk.domain.judgement import Item, Judgement, item_of
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import RULING, is_repeat, is_ruling, rulings
from prefdesk.domain.study.event import now
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import PEOPLE, in_answer_order, judge_key
from prefdesk.quality.answers import FIRST, SECOND, answers_of
from prefdesk.quality.detail_answers import DetailAnswers, RubricLookup, detail_answers
from prefdesk.store.queries.judged import JudgedTask
from prefdesk.store.store import Store

_DISPUTING = PEOPLE  # models and scripts start no dispute
Part = Literal["verdict", "grades", "marks"]


@dataclass(frozen=True, slots=True)
class Dispute:
    """An item that needs a lead's ruling or has one, with how far its answers differ."""

    task: str
    item: Item
    answers: int
    split: float  # the share of answers that are not the commonest. Grades count by their gap
    opposed: bool  # judges named opposite winners
    asked: bool
    gold: bool
    ruled: bool
    # Grades and marks are disputed together, by trajectory, and apart from any verdict.
    about: tuple[Part, ...] = ("verdict",)

    @property
    def is_on_verdict(self) -> bool:
        return "verdict" in self.about

    @property
    def key(self) -> tuple[str, Item, bool]:
        return self.task, self.item, self.is_on_verdict

    @property
    def urgency(self) -> tuple[bool, bool, float, int]:
        return self.asked, self.opposed, self.split, self.answers


def disputes_of(judged: JudgedTask, details: Mapping[Item, DetailAnswers]) -> Iterator[Dispute]:
    """Items that judges of one origin differ on, that were put up, or that have a ruling."""
    ruled = rulings(judgement for judgement in judged.judgements if judgement.origin in _DISPUTING)
    put_up = (request for request in judged.requests if request.purpose == "dispute")
    requests = dict.fromkeys(item_of(request.trajectories) for request in put_up)
    gold = gold_of(judged.requests, judged.judgements)
    panels: dict[Item, dict[str, dict[object, Judgement]]] = defaultdict(lambda: defaultdict(dict))
    for number, judgement in enumerate(in_answer_order(judged.judgements)):
        if _is_vote(judgement) and judgement.origin in _DISPUTING and judgement.item:
            panels[judgement.item][judgement.origin][judge_key(judgement) or number] = judgement
    for item, answers in details.items():
        # A request for a trajectory that has grades or marks and no thumb is about those.
        is_asked = len(item) == 1 and item in requests and not (item in panels or item in ruled)
        if is_asked:
            del requests[item]
        if dispute := detail_dispute(judged, answers, gold, asked=is_asked):
            yield dispute
    for item in dict.fromkeys([*panels, *requests, *ruled]):
        if len(item) > MAX_SIDES:
            continue
        origins = panels[item].values()
        split, opposed = max((_split(votes.values()) for votes in origins), default=(0, False))
        if split or item in requests or item in ruled:
            facts = item in requests, item in gold and item in ruled, item in ruled
            yield Dispute(judged.task, item, sum(map(len, origins)), split, opposed, *facts)


def detail_dispute(
    judged: JudgedTask, details: DetailAnswers, gold: Iterable[Item], *, asked: bool = False
) -> Dispute | None:
    """It is ruled once all that people differ on has a ruling."""
    grades = details.grade_splits()
    marks = details.mark_split(judged.trajectories)
    if not (grades or marks or details.rulings or asked):
        return None
    is_open = bool(
        grades.keys() - details.ruled_grades.keys() or (marks and not details.ruled_marks)
    )
    about: list[Part] = []
    if grades or details.ruled_grades or (asked and details.grades):
        about.append("grades")
    if marks or details.ruled_marks or (asked and details.marks):
        about.append("marks")
    return Dispute(
        judged.task,
        details.sides,
        answers=sum(judge.origin in _DISPUTING for judge in details.by_judge()),
        split=(sum(grades.values()) + marks) / max(len(details.grades) + bool(details.marks), 1),
        opposed=False,
        asked=asked,
        gold=bool(details.rulings) and any(set(details.sides) <= set(item) for item in gold),
        ruled=bool(details.rulings) and not is_open,
        about=tuple(about),
    )


def as_it_stands(dispute: Dispute, task_data: TaskData, rubric: RubricLookup) -> Dispute:
    """With whether it is ruled and gold now, after a change."""
    judged = JudgedTask(
        dispute.task, task_data.by_id, list(task_data.judgements), list(task_data.requests)
    )
    found = disputes_of(judged, detail_answers(judged.judgements, rubric))
    now = next((each for each in found if each.key == dispute.key), None)
    return replace(dispute, ruled=bool(now and now.ruled), gold=bool(now and now.gold))


def shared_batch(answers: Sequence[Judgement]) -> str | None:
    """The batch of a ruling on these answers, so that it is left out wherever they all are."""
    batches = {j.batch for j in answers if j.origin in _DISPUTING and not is_ruling(j)}
    return batches.pop() if len(batches) == 1 else None


def answers_on(judgements: Iterable[Judgement], item: Item) -> list[Judgement]:
    """Every verdict on it: rulings first, the one that holds at the top, and models last."""
    found = [
        judgement for judgement in judgements if judgement.is_verdict and judgement.item == item
    ]
    votes = [judgement for judgement in found if not is_ruling(judgement)]
    votes.sort(
        key=lambda judgement: (
            judgement.origin not in _DISPUTING,
            judgement.origin,
            judgement.by or "",
        )
    )
    return [*filter(is_ruling, reversed(found)), *votes]


def rule(store: Store, task: str, verdict: Judgement, lead: str, note: str = "") -> None:
    """It replaces nothing: the answers that it settles keep standing."""
    signed = {"id": random_id(), "by": lead, "origin": "person", "at": now()}
    item = verdict.item or ()
    task_data = store.task_data(task, history=True)
    lapsed = lapsed_gold(task_data.requests, task_data.judgements, item)
    is_gold = item in requested_gold([*task_data.requests, *lapsed])  # which outlasts a batch
    batch = None if is_gold else shared_batch(answers_on(store.task_data(task).judgements, item))
    ruling = {"meta": {RULING: True}, "note": note.strip() or None, "batch": batch}
    store.add_label(task, verdict.model_copy(update=signed | ruling), asks=lapsed)


def _is_vote(judgement: Judgement) -> bool:
    return (
        judgement.is_verdict
        and judgement.kind != "skip"
        and not is_ruling(judgement)
        and not is_repeat(judgement)
    )


def _split(votes: Iterable[Judgement]) -> tuple[float, bool]:
    tallies: dict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
    for given in (answer for judgement in votes for answer in answers_of(judgement)):
        if len(set(given.sides)) == len(given.sides):
            tallies[given.sides][given.answer] += 1
    total = sum(tally.total() for tally in tallies.values())
    commonest = sum(max(tally.values()) for tally in tallies.values())
    opposed = any(FIRST in tally and SECOND in tally for tally in tallies.values())
    return (total - commonest) / max(total, 1), opposed

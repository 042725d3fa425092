"""The items that wait for a lead, and the lead's rulings on them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prefdesk.domain.content import random_id
from prefdesk.domain.gold import lapsed_gold, requested_gold
from prefdesk.domain.judgement import Item, Judgement, item_of
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import RULING, is_repeat, is_ruling, rulings
from prefdesk.domain.study.event import now
from prefdesk.domain.votes import PEOPLE, in_answer_order, judge_key
from prefdesk.quality.answers import FIRST, SECOND, answers_of
from prefdesk.store.queries.judged import JudgedTask
from prefdesk.store.store import Store

_DISPUTING = PEOPLE  # models and scripts start no dispute


@dataclass(frozen=True, slots=True)
class Dispute:
    """An item that needs a lead's ruling or has one, with how far its answers differ."""

    task: str
    item: Item
    answers: int
    split: float  # the share of the answers that are not the commonest
    opposed: bool  # judges named opposite winners
    asked: bool
    gold: bool
    ruled: bool

    @property
    def urgency(self) -> tuple[bool, bool, float, int]:
        return self.asked, self.opposed, self.split, self.answers


def disputes_of(judged: JudgedTask) -> Iterator[Dispute]:
    """Items that judges of one origin differ on, that were put up, or that have a ruling."""
    ruled = rulings(judgement for judgement in judged.judgements if judgement.origin in _DISPUTING)
    put_up = (request for request in judged.requests if request.purpose == "dispute")
    requests = dict.fromkeys(item_of(request.trajectories) for request in put_up)
    gold = requested_gold(judged.requests)
    panels: dict[Item, dict[str, dict[object, Judgement]]] = defaultdict(lambda: defaultdict(dict))
    for number, judgement in enumerate(in_answer_order(judged.judgements)):
        if _is_vote(judgement) and judgement.origin in _DISPUTING and judgement.item:
            panels[judgement.item][judgement.origin][judge_key(judgement) or number] = judgement
    for item in dict.fromkeys([*panels, *requests, *ruled]):
        if len(item) > MAX_SIDES:
            continue
        origins = panels[item].values()
        split, opposed = max((_split(votes.values()) for votes in origins), default=(0, False))
        if split or item in requests or item in ruled:
            facts = item in requests, item in gold and item in ruled, item in ruled
            yield Dispute(judged.task, item, sum(map(len, origins)), split, opposed, *facts)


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
    ruling = {"meta": {RULING: True}, "note": note.strip() or None}
    task_data = store.task_data(task, history=True)
    lapsed = lapsed_gold(task_data.requests, task_data.judgements, verdict.item or ())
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

"""Where the rulings on a task go against one person's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from prefdesk.domain.gold import gold_of
from prefdesk.domain.judgement import Item, Judgement, item_of
from prefdesk.domain.roles import is_marking, is_repeat, is_ruling
from prefdesk.domain.roster import name_key
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import PEOPLE, in_answer_order
from prefdesk.quality.answers import answers_of
from prefdesk.quality.detail_answers import JudgeKey, RubricLookup, detail_answers, judge_of


@dataclass(frozen=True)
class RulingDifference:
    """A person's answer, and the ruling that says otherwise."""

    about: Literal["verdict", "grade", "marks"]
    sides: Item
    answer: tuple[Judgement, ...]  # one, or for marks all of theirs on the trajectory
    ruling: tuple[Judgement, ...]
    note: str  # the lead's reason
    is_gold: bool  # the ruling is part of a gold item's right answer, and must not be given away


def differences(task_data: TaskData, rubric: RubricLookup, name: str) -> list[RulingDifference]:
    """Against the person's latest answers. Strength is ignored, and so are their own rulings."""
    judgements = task_data.judgements
    if not any(map(is_ruling, judgements)):
        return []
    person = JudgeKey("person", name_key(name))
    gold = gold_of(task_data.requests, judgements)
    found = list(_on_verdicts(judgements, person, gold))
    for sides, details in detail_answers(judgements, rubric).items():
        is_gold = any(set(sides) <= set(item) for item in gold)
        for score in details.scores(task_data.by_id):
            if score.judge == person and not score.is_right:
                about: Literal["grade", "marks"] = (
                    "marks" if is_marking(score.ruling[0]) else "grade"
                )
                found.append(
                    RulingDifference(
                        about, sides, score.answer, score.ruling, details.reason, is_gold
                    )
                )
    return found


def _on_verdicts(
    judgements: Sequence[Judgement], person: JudgeKey, gold: set[Item]
) -> Iterator[RulingDifference]:
    """A ruling on a pair also goes against a ranking that has the pair the other way round."""
    ruled = {
        given.sides: (given.answer, ruling)
        for origin in reversed(PEOPLE)  # the ruling that holds comes last
        for ruling in judgements
        if ruling.origin == origin and ruling.is_verdict and is_ruling(ruling)
        for given in answers_of(ruling)
    }
    own = {
        given.sides: (given.answer, judgement)
        for judgement in in_answer_order(judgements)
        if judgement.is_verdict and judge_of(judgement) == person
        if not is_ruling(judgement) and not is_repeat(judgement)
        for given in answers_of(judgement)
    }
    seen = set()
    for sides, (answer, judgement) in own.items():
        right, ruling = ruled.get(sides, (answer, judgement))
        if (
            right != answer
            and judge_of(ruling) != person
            and (id(judgement), id(ruling)) not in seen
        ):
            seen.add((id(judgement), id(ruling)))
            item = item_of(side for side, _ in ruling.targets)
            is_gold = any(set(sides) <= set(each) for each in gold)
            yield RulingDifference(
                "verdict", item, (judgement,), (ruling,), ruling.note or "", is_gold
            )

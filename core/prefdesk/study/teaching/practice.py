"""Where each person stands in the practice round, worked out from the project's events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import floor
from typing import Literal

from prefdesk.domain.judgement import Item
from prefdesk.domain.roster import Roster, name_key
from prefdesk.domain.study.teaching import (
    PracticeAnswer,
    PracticeResult,
    PracticeRules,
    PracticeRulesChange,
    PracticeWaiver,
    TeachingItem,
)
from prefdesk.store.store import Store
from prefdesk.study.teaching.syllabus import Syllabus

PracticeState = Literal[
    "not started", "started", "not passed", "out of tries", "passed", "let through"
]


def percent(score: float) -> int:
    """Rounded down, so that a score which reads as the pass mark has reached it."""
    return floor(score * 100 + 1e-6)


def is_learner(roster: Roster, name: str) -> bool:
    """Whether they are an annotator on the roster, who is shown the guidelines and the round."""
    return roster.find(name) is not None and roster.restricts(name)


def practice_rules(store: Store) -> PracticeRules:
    changes = [change.dump() for change in store.events.of(PracticeRulesChange)]
    return PracticeRules.parse(
        {
            key: change[key]
            for change in changes
            for key in PracticeRules.model_fields
            if key in change
        }
    )


@dataclass(frozen=True)
class PracticeStanding:
    """One person's practice: their finished rounds, and the round that they are in."""

    name: str
    rules: PracticeRules
    results: Sequence[PracticeResult]
    answers: Sequence[PracticeAnswer]  # of every round, the first to each item in each
    is_waived: bool

    @property
    def rounds_done(self) -> int:
        return max((result.round for result in self.results), default=0)

    @property
    def best(self) -> float | None:
        return max((result.score for result in self.results), default=None)

    @property
    def has_passed(self) -> bool:
        """A higher mark takes no pass away, and a lower one counts for earlier rounds too."""
        return any(
            percent(result.score) >= min(result.pass_mark, self.rules.pass_mark)
            for result in self.results
        )

    @property
    def tries_left(self) -> int | None:
        """None where there is no limit. There is one only on the way to a pass that is required."""
        rules = self.rules
        if rules.mode != "required" or not rules.tries or self.has_passed or self.is_waived:
            return None
        return max(rules.tries - self.rounds_done, 0)

    @property
    def state(self) -> PracticeState:
        if self.has_passed:
            return "passed"
        if self.is_waived:
            return "let through"
        if self.results:
            return "out of tries" if self.tries_left == 0 else "not passed"
        return "started" if self.answers else "not started"

    def this_round(
        self, items: Sequence[TeachingItem]
    ) -> tuple[list[PracticeAnswer], list[TeachingItem]]:
        """The answers so far, and the items to come. Those that were met least often come first."""
        keys = {item.key for item in items}
        done = [a for a in self.answers if a.round == self.rounds_done + 1 and a.key in keys]
        answered = {answer.key for answer in done}
        met = Counter(answer.key for answer in self.answers)
        left = sorted((i for i in items if i.key not in answered), key=lambda i: met[i.key])
        return done, left[: max((self.rules.round_size or len(items)) - len(done), 0)]


class PracticeRecord:
    """A project's practice round: its rules, its items, and everyone's standing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.rules = practice_rules(store)
        self.syllabus = Syllabus(store)

    def is_open_to(self, name: str) -> bool:
        """A lead can try a round that is still closed."""
        is_open = self.rules.mode != "closed" or not self._roster.restricts(name)
        return is_open and bool(self.syllabus.practice)

    def holds_back(self, name: str) -> bool:
        """Whether this person gets no work until they pass. Leads are never held back."""
        if self.rules.mode != "required" or not is_learner(self._roster, name):
            return False
        key = name_key(name)
        results = self._results.get(key, [])  # the answers are many, and decide nothing here
        standing = PracticeStanding(name, self.rules, results, (), key in self._waived)
        return not (standing.has_passed or standing.is_waived) and self.is_open_to(name)

    def standing(self, name: str) -> PracticeStanding:
        key = name_key(name)
        answers = [answer for answer in self._answers if name_key(answer.by) == key]
        results = self._results.get(key, [])
        rules = self.rules
        if not is_learner(self._roster, name):
            rules = rules.model_copy(update={"tries": 0})
        return PracticeStanding(name, rules, results, answers, key in self._waived)

    def standings(self) -> list[PracticeStanding]:
        """Of the annotators on the roster."""
        members = self._roster.members
        return [self.standing(member.name) for member in members if member.role != "lead"]

    def first_scores(self) -> dict[tuple[str, Item], list[float]]:
        """By item, what each annotator scored before they had seen its answer."""
        found: dict[tuple[str, Item], list[float]] = {}
        for standing in self.standings():
            for key, answer in {a.key: a for a in reversed(standing.answers)}.items():
                if answer.score is not None:
                    found.setdefault(key, []).append(answer.score)
        return found

    @cached_property
    def _roster(self) -> Roster:
        return self._store.roster()

    @cached_property
    def _answers(self) -> list[PracticeAnswer]:
        first: dict[object, PracticeAnswer] = {}
        for answer in self._store.events.of(PracticeAnswer):
            first.setdefault((name_key(answer.by), answer.round, answer.key), answer)
        return list(first.values())

    @cached_property
    def _results(self) -> dict[str, list[PracticeResult]]:
        found: dict[str, list[PracticeResult]] = {}
        for result in self._store.events.of(PracticeResult):
            found.setdefault(name_key(result.by), []).append(result)
        return found

    @cached_property
    def _waived(self) -> set[str]:
        last = {name_key(w.person): w.is_granted for w in self._store.events.of(PracticeWaiver)}
        return {key for key, is_granted in last.items() if is_granted}

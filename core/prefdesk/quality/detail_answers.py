"""Each judge's grades and marks of a trajectory, beside the rulings on them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from prefdesk.domain.judgement import Grade, Item, Judgement, Mark, Origin, Preference, Reviewed
from prefdesk.domain.roles import is_marking, is_ruling, rules_on_marks
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.domain.task import Trajectory
from prefdesk.domain.votes import PEOPLE, in_answer_order, ruled_marks, without_repeats
from prefdesk.quality import regions
from prefdesk.quality.answers import FIRST, SECOND, answers_of
from prefdesk.stats.intervals import Bools

RubricLookup = Callable[[str], Rubric]  # by a version's id
# Grades that are closer than this share of their scale are the same answer.
_LEAST_GAP = 0.1 - 1e-9


class JudgeKey(NamedTuple):
    """Who gave an answer. `key` is empty for those without a name."""

    origin: Origin
    key: str


class GradeQuestion(NamedTuple):
    """A criterion, in every version of its rubric that words it alike on the same scale."""

    rubric: str
    criterion: str
    text: str
    bounds: tuple[int, int]

    @classmethod
    def of(cls, rubric: Rubric, criterion: Criterion) -> "GradeQuestion":
        return cls(rubric.rubric, criterion.id, criterion.text, criterion.bounds)

    def gap(self, one: Judgement, other: Judgement) -> float:
        """From 0 for the same answer, to 1 for the scale's two ends or opposite winners."""
        if isinstance(one, Grade) and isinstance(other, Grade):
            gap = abs(one.value - other.value) / (self.bounds[1] - self.bounds[0])
            return gap if gap >= _LEAST_GAP else 0
        given = {answer.answer for answer in (*answers_of(one), *answers_of(other))}
        return 1 if given == {FIRST, SECOND} else (len(given) - 1) / 2


class ScoredAnswer(NamedTuple):
    """One judge's answer to one question that has a ruling."""

    judge: JudgeKey
    answer: tuple[Judgement, ...]  # a grade, or all their marks and their review
    ruling: tuple[Judgement, ...]
    is_right: bool


@dataclass
class DetailAnswers:
    """The latest grades and marks of one trajectory, or the preferences by criterion of a pair."""

    sides: Item
    grades: dict[GradeQuestion, dict[JudgeKey, Grade | Preference]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    marks: dict[JudgeKey, list[Judgement]] = field(default_factory=lambda: defaultdict(list))
    ruled_grades: dict[GradeQuestion, Grade | Preference] = field(default_factory=dict)
    ruled_marks: list[Judgement] = field(default_factory=list)
    rulings: list[Judgement] = field(default_factory=list)  # with those that no longer hold

    @property
    def holding(self) -> list[Judgement]:
        return [*self.ruled_grades.values(), *self.ruled_marks]

    @property
    def reason(self) -> str:
        """The note of the ruling as a whole, which is not that of any one mark."""
        return next((j.note for j in self.holding if j.note and not isinstance(j, Mark)), "")

    def by_judge(self) -> dict[JudgeKey, list[Judgement]]:
        found: dict[JudgeKey, list[Judgement]] = defaultdict(list)
        for given in self.grades.values():
            for judge, grade in given.items():
                found[judge].append(grade)
        for judge, marks in self.marks.items():
            found[judge] += marks
        return found

    def grade_splits(self) -> dict[GradeQuestion, float]:
        """For each question on which people differ: how evenly and how far, from 0 to 1."""
        found = {}
        for question, given in self.grades.items():
            if len(given) > 1 and (split := max(_split(question, given, o) for o in PEOPLE)):
                found[question] = split
        return found

    def mark_split(self, trajectories: Mapping[str, Trajectory]) -> float:
        """The same for the marks. 0 if they do not differ."""
        split = 0.0
        for origin in PEOPLE:
            given = [marks for judge, marks in self.marks.items() if judge.origin == origin]
            if len(given) > 1:
                shares = self._conflicts(trajectories, given).mean(1).tolist()
                split = max(split, min(filter(None, shares), default=0))
        return split

    def scores(self, trajectories: Mapping[str, Trajectory]) -> Iterator[ScoredAnswer]:
        """Nobody is scored on their own ruling."""
        for question, ruling in self.ruled_grades.items():
            for judge, grade in self.grades.get(question, {}).items():
                if judge != judge_of(ruling):
                    yield ScoredAnswer(judge, (grade,), (ruling,), not question.gap(grade, ruling))
        if not self.ruled_marks:
            return
        conflicts = self._conflicts(trajectories, [self.ruled_marks, *self.marks.values()])
        for (judge, marks), is_wrong in zip(self.marks.items(), conflicts[0, 1:], strict=True):
            if judge != judge_of(self.ruled_marks[0]):
                yield ScoredAnswer(judge, tuple(marks), tuple(self.ruled_marks), not is_wrong)

    def _conflicts(
        self, trajectories: Mapping[str, Trajectory], given: Sequence[Sequence[Judgement]]
    ) -> Bools:
        marks = [[each for each in own if isinstance(each, Mark)] for own in given]
        reviewed = [any(isinstance(each, Reviewed) for each in own) for own in given]
        return regions.conflicts(trajectories[self.sides[0]], marks, reviewed)


def judge_of(judgement: Judgement) -> JudgeKey:
    return JudgeKey(judgement.origin, name_key(judgement.by or ""))


def detail_answers(
    judgements: Sequence[Judgement], rubric: RubricLookup
) -> dict[Item, DetailAnswers]:
    """Give a task's standing judgements, oldest first. Only people's rulings are taken."""
    found: dict[Item, DetailAnswers] = {}
    details = [judgement for judgement in judgements if not judgement.is_verdict]
    if not details:
        return found

    def about(judgement: Judgement) -> DetailAnswers:
        sides = tuple(sorted(side for side, _ in judgement.targets))
        return found.get(sides) or found.setdefault(sides, DetailAnswers(sides))

    answers = without_repeats(in_answer_order([j for j in details if not is_ruling(j)]))
    # The rulings that hold come last: a person's after those of unknown origin.
    rulings = [j for o in reversed(PEOPLE) for j in details if j.origin == o and is_ruling(j)]
    for judgement in answers:
        if is_marking(judgement):
            about(judgement).marks[judge_of(judgement)].append(judgement)
        elif isinstance(judgement, Grade | Preference) and (asked := _asked(judgement, rubric)):
            about(judgement).grades[asked][judge_of(judgement)] = judgement
    for judgement in rulings:
        if rules_on_marks(judgement):
            about(judgement).rulings.append(judgement)
        elif isinstance(judgement, Grade | Preference) and (asked := _asked(judgement, rubric)):
            about(judgement).rulings.append(judgement)
            about(judgement).ruled_grades[asked] = judgement
    for each in found.values():
        each.ruled_marks = ruled_marks(list(filter(rules_on_marks, each.rulings)))
        for judge, marks in each.marks.items():
            each.marks[judge] = list({(j.kind, j.targets): j for j in marks}.values())
    return found


def _asked(judgement: Grade | Preference, rubric: RubricLookup) -> GradeQuestion | None:
    """None for what is not an answer to a criterion that people grade."""
    sides = judgement.targets
    if not (judgement.version and judgement.criterion) or len(set(sides)) < len(sides):
        return None
    version = rubric(judgement.version)
    criterion = version.criterion(judgement.criterion)
    return None if criterion.check or sides[0][1] else GradeQuestion.of(version, criterion)


def _split(
    question: GradeQuestion, given: Mapping[JudgeKey, Grade | Preference], origin: Origin
) -> float:
    """The mean gap from the answer that is nearest to the others."""
    grades = [grade for judge, grade in given.items() if judge.origin == origin]
    gaps = [sum(question.gap(one, other) for other in grades) / len(grades) for one in grades]
    return min(filter(None, gaps), default=0)

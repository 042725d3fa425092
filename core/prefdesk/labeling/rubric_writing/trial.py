"""A rubric tried on one task's replies, and what that shows about its criteria."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.content import content_id
from prefdesk.domain.judgement import Grade, Judgement
from prefdesk.domain.roles import is_repeat, is_ruling
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Criterion, Rubric, is_similar
from prefdesk.domain.study.rubric_review import TrialGrade
from prefdesk.domain.task_data import TaskData
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.grading import Grading
from prefdesk.labeling.rubrics import ActiveRubric

MOST_REPLIES = 4  # unless the item that the writer came from has more
_FEWEST_TO_REPEAT = 3  # on two replies, any two criteria that tell them apart agree or disagree


@dataclass(frozen=True)
class TrialFinding:
    """One thing that a trial shows, of a criterion or of the whole score."""

    kind: Literal["separates", "same", "repeats", "contradicts", "agrees"]
    criterion: Criterion | None
    words: str


class RubricTrial:
    """One task's replies as one person may see them: shuffled, and with their own answers alone."""

    def __init__(
        self, task_data: TaskData, author: str, shown: Sequence[str] = (), whose: str = "your"
    ) -> None:
        """The sides in `shown` come first, so that they keep the letters that the author knows."""
        self.task = task_data.task
        self._whose = whose
        self.own = own_judgements(task_data, author)
        seen = [side for j in reversed(self.own) for side in j.shown or j.item or ()]
        others = sorted(task_data.by_id, key=lambda side: content_id(name_key(author), side))
        order = [s for s in dict.fromkeys([*shown, *seen, *others]) if s in task_data.by_id]
        most = min(max(MOST_REPLIES, len(set(shown))), len(LETTERS))
        self.sides = [task_data.by_id[side] for side in order[:most]]
        self.left_out = len(order) - len(self.sides)
        places = {side.id: place for place, side in enumerate(self.sides)}
        last = {frozenset((c.winner, c.loser)): c for j in self.own for c in comparisons(j)}
        self.preferred = [
            (places[pair.winner], places[pair.loser])
            for sides, pair in last.items()
            if pair.strength and sides <= places.keys()
        ]

    def grading(self, rubric: Rubric, grades: Iterable[TrialGrade]) -> Grading:
        naming = {"rubric": rubric.rubric, "version": rubric.version}
        given = (Grade.parse(naming | grade.dump()) for grade in grades_that_fit(rubric, grades))
        return Grading([ActiveRubric(rubric, 0)], self.task, self.sides, Annotation.of(given))

    def findings(self, grading: Grading) -> list[TrialFinding]:
        """A criterion is looked at once every reply has a value for it."""
        criteria = grading.rubrics[0].rubric.criteria
        merits = {}
        for criterion in criteria:
            values = [grading.value(cell) for cell in grading.cells_of(0, criterion)]
            if len(values) > 1 and None not in values:
                merits[criterion.id] = [criterion.merit(value or 0) for value in values]
        found: list[TrialFinding] = []
        for place, criterion in enumerate(criteria):
            found += self._of_criterion(criterion, merits.get(criterion.id))
            found += _repeats(criterion, criteria[:place], merits)
        return [*self._of_score(grading), *found]

    def _of_criterion(
        self, criterion: Criterion, merits: Sequence[float] | None
    ) -> Iterator[TrialFinding]:
        if merits is None:
            return
        if len(set(merits)) == 1:
            yield TrialFinding("same", criterion, "Gives every reply the same grade.")
            return
        best = ", ".join(LETTERS[n] for n, merit in enumerate(merits) if merit == max(merits))
        yield TrialFinding("separates", criterion, f"Tells the replies apart, in favour of {best}.")
        if against := [(a, b) for a, b in self.preferred if merits[a] < merits[b]]:
            words = f"Contradicts {self._whose} preference for {_pairs(against)}."
            yield TrialFinding("contradicts", criterion, words)

    def _of_score(self, grading: Grading) -> Iterator[TrialFinding]:
        scores = {
            side: round(score, 9)
            for side in range(len(self.sides))
            if grading.is_complete(0, side) and (score := grading.score(0, side)) is not None
        }
        pairs = [(a, b) for a, b in self.preferred if a in scores and b in scores]
        preference = f"{self._whose} preference for"
        if against := [(a, b) for a, b in pairs if scores[a] < scores[b]]:
            yield TrialFinding("contradicts", None, f"Contradicts {preference} {_pairs(against)}.")
        if tied := [(a, b) for a, b in pairs if scores[a] == scores[b]]:
            yield TrialFinding("same", None, f"Ties, despite {preference} {_pairs(tied)}.")
        if pairs and not (against or tied):
            yield TrialFinding("agrees", None, f"Agrees with {preference} {_pairs(pairs)}.")


def own_judgements(task_data: TaskData, name: str) -> list[Judgement]:
    """Never a ruling, which may be a gold answer."""
    return [
        judgement
        for judgement in task_data.judgements
        if name_key(judgement.by or "") == name_key(name)
        and not (is_ruling(judgement) or is_repeat(judgement))
    ]


def grades_that_fit(rubric: Rubric, grades: Iterable[TrialGrade]) -> list[TrialGrade]:
    """Those whose criterion is there, is graded by people, and has room for the value."""
    return [
        grade
        for grade in grades
        if (criterion := rubric.by_id.get(grade.criterion)) and not criterion.check
        if criterion.bounds[0] <= grade.value <= criterion.bounds[1]
    ]


def trial_grades(annotation: Annotation) -> list[TrialGrade]:
    grades = (judgement for judgement in annotation.details if isinstance(judgement, Grade))
    return [TrialGrade(on=g.on, criterion=g.criterion, value=g.value) for g in grades]


def _repeats(
    criterion: Criterion, earlier: Sequence[Criterion], merits: Mapping[str, Sequence[float]]
) -> Iterator[TrialFinding]:
    own = merits.get(criterion.id, ())
    varies = len(own) >= _FEWEST_TO_REPEAT and len(set(own)) > 1
    for other in earlier:
        if is_similar(criterion.text, other.text):
            yield TrialFinding("repeats", criterion, f"Repeats the wording of “{other.text}”.")
        elif varies and _order(own) == _order(merits.get(other.id, ())):
            words = f"May repeat “{other.text}”: both put the replies in the same order."
            yield TrialFinding("repeats", criterion, words)


def _order(merits: Sequence[float]) -> list[int]:
    return [(a > b) - (a < b) for a, b in combinations(merits, 2)]


def _pairs(pairs: Iterable[tuple[int, int]]) -> str:
    return ", ".join(f"{LETTERS[a]} over {LETTERS[b]}" for a, b in pairs)

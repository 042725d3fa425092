"""One pass over a project's judgements, which keeps only the numbers that the figures need."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy

from prefdesk.domain.content import Json
from prefdesk.domain.gold import gold_of, requested_gold
from prefdesk.domain.judgement import Grade, Judgement, Mark, Preference, Reviewed, item_of
from prefdesk.domain.roles import is_ruling
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.domain.task import Trajectory, run_key
from prefdesk.domain.votes import in_answer_order, ruling_origins, without_repeats
from prefdesk.quality import regions
from prefdesk.quality.agreement import Ratings, Scale
from prefdesk.quality.answers import UNKNOWN, JudgedAnswer, answers_of
from prefdesk.quality.detail_answers import DetailAnswers, detail_answers
from prefdesk.quality.disputes import Dispute, disputes_of
from prefdesk.quality.pace import JudgePace
from prefdesk.quality.responses import ResponseScales
from prefdesk.quality.votes import Votes
from prefdesk.store.queries.judged import JudgedTask

OVERALL = Scale("preferences", "Preferences", "pair")
THUMBS = Scale("thumbs", "Thumbs", "item")
_REGION_PAIRS = Scale("regions", "Compared regions", "pair")
_OWN_CRITERIA = "Tasks’ own criteria"

RunLabel = Callable[[Json], str | None]  # takes a trajectory's details
Makers = tuple[tuple[str, ...], tuple[str, ...]]  # the models behind each side of a pair


@dataclass
class JudgePanel:
    """The judges of one origin, numbered as they come. Those without a name share a number."""

    numbers: dict[str | None, int] = field(default_factory=dict)
    paces: dict[int, JudgePace] = field(default_factory=lambda: defaultdict(JudgePace))
    coverage: Counter[int] = field(default_factory=Counter)  # items, by how many judged them
    marked: set[Scale] = field(default_factory=set)
    # Flat lists: a tuple for each row would keep the garbage collector, and the window, busy.
    chosen: dict[Scale, list[int]] = field(default_factory=lambda: defaultdict(list))
    rated: dict[Scale, list[float]] = field(default_factory=lambda: defaultdict(list))
    gold_details: list[int] = field(default_factory=list)  # task, judge, and 1 if it is right

    @property
    def names(self) -> list[str | None]:
        return list(self.numbers)

    def number(self, name: str | None) -> int:
        return self.numbers.setdefault(name, len(self.numbers))

    def verdicts(self) -> Votes:
        """On whole trajectories: pairs and thumbs."""
        return Votes.of(self.chosen.get(OVERALL, []) + self.chosen.get(THUMBS, []))

    def ratings(self) -> dict[Scale, Ratings]:
        found = {scale: Votes.of(flat).ratings() for scale, flat in self.chosen.items()}
        for scale, flat in self.rated.items():
            if scale.kind != "regions" or scale in self.marked:
                columns = numpy.array(flat).reshape(-1, 5).T
                task, unit, judge = columns[:3].astype(numpy.int64)
                found[scale] = Ratings(task, unit, judge, columns[3], columns[4])
        return found


class QualityData:
    """Accumulates judged tasks into a `JudgePanel` for each origin."""

    def __init__(
        self,
        rubric: Callable[[str], Rubric],
        *,
        single_task: bool = False,
        run_label: RunLabel = run_key,
        questions: Sequence[ExtraQuestion] = (),
    ) -> None:
        """A project with one task has no tasks to resample, so there each item stands alone."""
        self.panels: dict[str, JudgePanel] = defaultdict(JudgePanel)
        self.disputes: list[Dispute] = []
        self.makers: dict[int, Makers] = {}  # by question
        self.settled: dict[int, int] = {}  # people's rulings, by question
        self._rubric = rubric
        self._responses = ResponseScales(questions)
        self._is_single = single_task
        self._run_label = run_label
        self._criterion_scale = cache(self._scale_of)
        self._tasks = self._asked = 0
        self._questions: dict[Hashable, int] = {}

    def add_verdicts(self, judged: JudgedTask) -> None:
        """Enough for the judges' reliability."""
        verdicts = [judgement for judgement in judged.judgements if judgement.is_verdict]
        self._add_choices(judged, in_answer_order(verdicts))

    def add(self, judged: JudgedTask) -> None:
        judgements = in_answer_order(judged.judgements)
        self._add_choices(judged, judgements)
        details = detail_answers(judged.judgements, self._rubric)
        self.disputes += disputes_of(judged, details)
        self._add_gold_details(judged, details.values())
        by_origin: dict[str, list[Judgement]] = defaultdict(list)
        for judgement in judgements:
            if not is_ruling(judgement):
                by_origin[judgement.origin].append(judgement)
        for origin, own_judgements in by_origin.items():
            panel = self.panels[origin]
            firsts = without_repeats(own_judgements)
            self._add_pace(panel, judged, own_judgements)
            self._add_grades(
                panel, [judgement for judgement in firsts if isinstance(judgement, Grade)]
            )
            self._add_regions(panel, judged, firsts)
            for response, scale, value in self._responses.values(firsts):
                item = item_of(response.shown)
                unit = self._question((item, scale))
                panel.rated[scale] += self._task(item), unit, panel.number(response.by), value, 1

    def _question(self, key: Hashable) -> int:
        """Numbered alike for every origin."""
        if key not in self._questions:
            self._questions[key] = self._asked
            self._asked += 1
        return self._questions[key]

    def _task(self, sides: tuple[str, ...]) -> int:
        return self._question(sides) if self._is_single else self._tasks

    def _add_choices(self, judged: JudgedTask, judgements: Sequence[Judgement]) -> None:
        self._tasks += 1
        self._questions = {}
        given = [
            (
                judgement,
                answer,
                self._question((answer.sides, answer.regions, _criterion_of(judgement))),
            )
            for judgement in without_repeats(judgements)
            for answer in answers_of(judgement)
        ]
        gold = requested_gold(judged.requests)
        golden = {
            id(judgement)
            for judgement in judgements
            if is_ruling(judgement) and judgement.item in gold
        }
        ruled = {
            (judgement.origin, n): _Ruling(
                answer.answer, (judgement.origin, judgement.by), id(judgement) in golden
            )
            for judgement, answer, n in given
            if is_ruling(judgement)
        }
        self.settled |= {n: ruling.answer for (by, n), ruling in ruled.items() if by == "person"}
        votes = [each for each in given if not is_ruling(each[0])]
        # How many of a named judge's answers to a question are still to come.
        later: Counter[object] = Counter(
            (judgement.origin, judgement.by, n) for judgement, _, n in votes if judgement.by
        )
        for judgement, answer, question in votes:
            panel = self.panels[judgement.origin]
            sides = answer.sides
            key = judgement.origin, judgement.by, question
            if judgement.by:
                later[key] -= 1
            rulings = (
                ruled.get((o, question)) for o in ruling_origins(judgement.origin, pooled=True)
            )
            ruling = next(filter(None, rulings), _NO_RULING) if ruled else _NO_RULING
            replies = [judged.trajectories[side] for side in sides]
            panel.chosen[self._choice_scale(judgement, answer)] += (
                self._task(sides),
                question,
                panel.number(judgement.by),
                answer.answer,
                later[key],
                not later[key] and (len(set(sides)) == len(sides) or bool(answer.regions)),
                answer.listed_first,
                _shown_first(judgement, sides),
                _longer(replies),
                ruling.answer,
                ruling.judge == (judgement.origin, judgement.by),
                ruling.is_gold,
            )
            if len(sides) == 2 and question not in self.makers:
                one, other = (_models(reply, self._run_label) for reply in replies)
                self.makers |= {question: (one, other)} if one and other else {}

    def _choice_scale(self, judgement: Judgement, answer: JudgedAnswer) -> Scale:
        if answer.regions:
            return _REGION_PAIRS
        if criterion := _criterion_of(judgement):
            return self._criterion_scale(*criterion, False)
        return OVERALL if len(answer.sides) == 2 else THUMBS

    def _scale_of(self, version: str | None, criterion: str, is_grade: bool) -> Scale:
        """Versions that word a criterion alike, on one scale, count as one."""
        name = criterion
        variant = ""
        unit = "item" if is_grade else "pair"
        if version and (rubric := self._rubric(version)).task:
            name = _OWN_CRITERIA
        elif version:
            question = rubric.criterion(criterion)
            name = f"{rubric.rubric}: {question.text}"
            variant = f"{criterion} {question.bounds}"
        return Scale("criterion", name, unit, is_grade, variant)

    def _add_gold_details(self, judged: JudgedTask, details: Iterable[DetailAnswers]) -> None:
        """Each ruled grade of a gold item is one answer, and so are the marks of each side."""
        gold = gold_of(judged.requests, judged.judgements)
        for each in details:
            if any(set(each.sides) <= set(item) for item in gold):
                for score in each.scores(judged.trajectories):
                    panel = self.panels[score.judge.origin]
                    judge = panel.number(score.answer[0].by)
                    panel.gold_details += self._task(each.sides), judge, score.is_right

    def _add_grades(self, panel: JudgePanel, grades: Sequence[Grade]) -> None:
        rows = []
        for judgement in grades:
            scale = self._criterion_scale(judgement.version, judgement.criterion, True)
            value = float(judgement.value)
            question = (judgement.on, judgement.rubric, judgement.criterion, scale)
            if scale.name == _OWN_CRITERIA and judgement.version:
                value = self._rubric(judgement.version).criterion(judgement.criterion).share(value)
            rows.append((judgement, scale, value, question))
        later: Counter[object] = Counter(
            (criterion_key, judgement.by) for judgement, *_, criterion_key in rows if judgement.by
        )
        for judgement, scale, value, question in rows:
            if judgement.by:
                later[question, judgement.by] -= 1
            unit = self._question((question, later[question, judgement.by]))
            panel.rated[scale] += (
                self._task((judgement.on,)),
                unit,
                panel.number(judgement.by),
                value,
                1,
            )

    def _add_regions(
        self, panel: JudgePanel, judged: JudgedTask, judgements: Sequence[Judgement]
    ) -> None:
        marks: dict[str, dict[str | None, list[Mark]]] = defaultdict(lambda: defaultdict(list))
        reviews = {
            (judgement.on, judgement.by)
            for judgement in judgements
            if isinstance(judgement, Reviewed)
        }
        for judgement in judgements:
            if isinstance(judgement, Reviewed):
                marks[judgement.on].setdefault(judgement.by, [])
            elif (
                isinstance(judgement, Mark) and judgement.region and judgement.verdict != "neutral"
            ):
                marks[judgement.on][judgement.by].append(judgement)
                panel.marked.add(regions.scale_of(judgement.region))
        for on, by_judge in marks.items():
            if len(by_judge) < 2:
                continue
            task = self._task((on,))
            judges = [panel.number(name) for name in by_judge]
            reviewed = [(on, name) in reviews for name in by_judge]
            found = regions.cells(judged.trajectories[on], list(by_judge.values()), reviewed)
            for scale, values, size in found:
                unit = self._question((on, scale, values))
                for judge, value in zip(judges, values, strict=True):
                    row = () if value == UNKNOWN else (task, unit, judge, value, size)
                    panel.rated[scale] += row

    def _add_pace(
        self, panel: JudgePanel, judged: JudgedTask, judgements: Sequence[Judgement]
    ) -> None:
        by_judge: dict[str | None, dict[tuple[str, ...], list[Judgement]]] = defaultdict(dict)
        compared = {(s.by, side) for s in judgements if s.is_verdict for side in s.item or ()}
        for judgement in judgements:
            sides = judgement.item or item_of(side for side, _ in judgement.targets)
            # A file's marks and grades do not say what was shown. They go with the verdict.
            if judgement.item or (judgement.by, sides[0]) not in compared:
                by_judge[judgement.by].setdefault(sides, []).append(judgement)
        judges: Counter[tuple[str, ...]] = Counter()
        for name, items in by_judge.items():
            pace = panel.paces[panel.number(name)]
            for item, on_it in items.items():
                # What was shown beside the judged trajectory may since have been withdrawn.
                shown = filter(None, map(judged.trajectories.get, item))
                shortest = min(map(_length, shown), default=0)
                judges[item] += pace.add(self._task(item), on_it, shortest)
        panel.coverage.update(filter(None, judges.values()))


class _Ruling(NamedTuple):
    answer: int = UNKNOWN
    judge: tuple[str, str | None] | None = None  # its origin and name
    is_gold: bool = False


_NO_RULING = _Ruling()


def _criterion_of(judgement: Judgement) -> tuple[str | None, str] | None:
    if isinstance(judgement, Preference) and judgement.criterion:
        return judgement.version, judgement.criterion
    return None


def _shown_first(judgement: Judgement, sides: tuple[str, ...]) -> int:
    shown = judgement.shown or ()
    if len(set(sides)) != 2 or sides[0] not in shown or sides[1] not in shown:
        return UNKNOWN
    return int(shown.index(sides[1]) < shown.index(sides[0]))


def _length(reply: Trajectory) -> int:
    return len(reply.body["text"]) if isinstance(reply.body.get("text"), str) else reply.length


def _longer(replies: Sequence[Trajectory]) -> int:
    first, second = _length(replies[0]), _length(replies[-1])
    return UNKNOWN if first == second else int(second > first)


def _models(reply: Trajectory, run_label: RunLabel) -> tuple[str, ...]:
    """A run's replies go by its name and step. Equal replies may have come from several models."""
    names = set()
    for made in reply.details:
        if "run" in made and "step" in made:
            names.add(f"{run_label(made)}, step {made['step']}")
        elif name := made.get("model") or run_label(made):
            names.add(name)
    return tuple(sorted(names))

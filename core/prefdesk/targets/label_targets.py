"""Turns each judgement into training targets: a segment is good or bad, or beats another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from prefdesk.domain.comparison import comparisons, pair_count
from prefdesk.domain.judgement import Edit, Grade, Judgement, Mark, Preference, Reviewed, is_neutral
from prefdesk.domain.region import Region
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.domain.task import Trajectory
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import judge_key, settles

OVERALL = ""  # the head that gives the reward


@dataclass(frozen=True, slots=True)
class Segment:
    """A trajectory, or the part of it that a target is about."""

    side: str  # a trajectory's id
    region: Region | None = None
    outside: tuple[Region, ...] | None = None  # the whole trajectory except these regions
    within: tuple[Region, ...] | None = None  # several regions as one

    @property
    def is_whole(self) -> bool:
        return self.region is None and self.outside is None and self.within is None


@dataclass(frozen=True, slots=True)
class LabelTarget:
    """One thing for a loss to fit: the probability that `first` beats `second`, or is good.

    For a decided pair, `first` is TRL's `chosen`, `second` is its `rejected`, and `target` is 1.
    """

    judgement: Judgement
    first: Segment
    second: Segment | None  # None says how good the first is by itself
    target: float  # how likely the first is to be the better, or to be good
    strong: bool = False  # "much better", which asks for a margin
    weight: float = 1.0
    head: str = OVERALL
    partners: tuple[Judgement, ...] = ()  # others that it rests on

    @property
    def sides(self) -> tuple[str, ...]:
        return (self.first.side, self.second.side) if self.second else (self.first.side,)

    @property
    def is_decided_pair(self) -> bool:
        """Whether it counts towards accuracy."""
        return self.judgement.is_verdict and self.second is not None and self.target == 1


def head_name(rubric: str | None, criterion: str) -> str:
    """The name of the head that predicts one criterion of a rubric."""
    return f"{rubric or ''}/{criterion}"


def corrected(trajectory: Trajectory, edit: Edit) -> Trajectory:
    """The trajectory as an annotator rewrote it."""
    if "text" in trajectory.body:
        return Trajectory(trajectory.task, {"text": edit.text})
    messages = list(trajectory.body["messages"])
    messages[edit.step] = messages[edit.step] | {"content": edit.text}
    return Trajectory(trajectory.task, {"messages": messages})


def targets_from(
    task_data: TaskData, judgements: Sequence[Judgement], rubric: Callable[[str], Rubric]
) -> Iterator[tuple[LabelTarget, Trajectory | None]]:
    """The targets of one task's judgements. An edit's comes with the corrected trajectory.

    | Judgement  | first         | second    | target                                          |
    |------------|---------------|-----------|-------------------------------------------------|
    | preference | the winner    | the loser | 1, or 1/2 for a tie                             |
    | both bad   | each side     |           | 0, besides the tie                              |
    | ranking    | as its pairs  |           | which together weigh n - 1                      |
    | edit       | the corrected | the old   | 1                                               |
    | mark       | its region    |           | 1 if good, 0 if bad. A thumb has no region      |
    | reviewed   | the unmarked  |           | 1                                               |
    | grade      | the whole     |           | its share of the scale, on the criterion's head |

    `rubric` finds a version of a rubric by its id.
    """
    judgements = [judgement for judgement in judgements if not is_neutral(judgement)]
    regions = _judged_regions(judgements)
    for judgement in judgements:
        if isinstance(judgement, Edit):
            if task_data.by_id[judgement.on].medium == "text":
                better = corrected(task_data.by_id[judgement.on], judgement)
                yield LabelTarget(judgement, Segment(better.id), Segment(judgement.on), 1), better
        else:
            yield from (
                (label_target, None) for label_target in _targets_of(judgement, regions, rubric)
            )
    yield from (
        (label_target, None) for label_target in _rubric_scores(task_data, judgements, rubric)
    )


def _judged_regions(judgements: Sequence[Judgement]) -> dict[Hashable, list[Region]]:
    """Those that each judge marked or compared, by origin, judge and trajectory."""
    found: dict[Hashable, list[Region]] = defaultdict(list)
    for judgement in (
        judgement for judgement in judgements if isinstance(judgement, Mark | Preference)
    ):
        for side, region in judgement.targets:
            if region:
                found[judgement.origin, judge_key(judgement), side].append(region)
    return found


def _targets_of(
    judgement: Judgement, regions: Mapping[Hashable, list[Region]], rubric: Callable[[str], Rubric]
) -> Iterator[LabelTarget]:
    if isinstance(judgement, Preference):
        yield from _preference(judgement, rubric)
    elif isinstance(judgement, Mark):
        yield LabelTarget(
            judgement,
            Segment(judgement.on, judgement.region),
            None,
            float(judgement.verdict == "good"),
        )
    elif isinstance(judgement, Reviewed):
        taken = regions.get((judgement.origin, judge_key(judgement), judgement.on), ())
        yield LabelTarget(judgement, Segment(judgement.on, outside=tuple(taken)), None, 1)
    elif isinstance(judgement, Grade):
        if criterion := _shared_criterion(judgement, rubric):
            head = head_name(judgement.rubric, judgement.criterion)
            yield LabelTarget(
                judgement, Segment(judgement.on), None, criterion.share(judgement.value), head=head
            )
    else:
        # A ranking of n holds n - 1 decisions, however many pairs they imply.
        replies = len(judgement.targets)
        weight = (replies - 1) / max(pair_count(replies), 1)
        for pair in comparisons(judgement):
            target = 1 if pair.strength else 0.5
            yield LabelTarget(
                judgement, Segment(pair.winner), Segment(pair.loser), target, weight=weight
            )


def _preference(judgement: Preference, rubric: Callable[[str], Rubric]) -> Iterator[LabelTarget]:
    a, b = Segment(judgement.a, judgement.region_a), Segment(judgement.b, judgement.region_b)
    first, second = (b, a) if judgement.choice == "b" else (a, b)
    decided = judgement.choice in ("a", "b")
    label_target = LabelTarget(
        judgement, first, second, 1 if decided else 0.5, strong=decided and judgement.strength == 2
    )
    found = [label_target]
    if judgement.choice == "both_bad":
        found += [LabelTarget(judgement, segment, None, 0, weight=0.5) for segment in (a, b)]
    if judgement.criterion is None:
        yield from found
        return
    version = rubric(judgement.version) if judgement.version else None
    # "Better" on a fault means less of it, and a criterion's head says how much there is.
    counts_against = version is not None and version.criterion(judgement.criterion).points < 0
    criteria = len(version.criteria) if version else 2
    for each in found:
        yield replace(each, weight=each.weight / criteria)
        if version is None or version.task is None:
            target = 1 - each.target if counts_against else each.target
            head = head_name(judgement.rubric, judgement.criterion)
            yield replace(each, head=head, target=target, strong=each.strong and target == 1)


def _shared_criterion(judgement: Grade, rubric: Callable[[str], Rubric]) -> Criterion | None:
    """A task's own criteria get no head, which could learn nothing from one task."""
    version = rubric(judgement.version or "")
    return None if version.task else version.criterion(judgement.criterion)


def _rubric_scores(
    task_data: TaskData, judgements: Sequence[Judgement], rubric: Callable[[str], Rubric]
) -> Iterator[LabelTarget]:
    """One judge's grades of a trajectory add up to a score, which trains the overall head.

    Where only some criteria are ruled on, the rulings complete each judge's other grades.
    """
    by_judge: dict[object, list[Grade]] = defaultdict(list)
    for grade in (j for j in judgements if isinstance(j, Grade)):
        by_judge[judge_key(grade), grade.origin, grade.on, grade.version].append(grade)
    ruled: dict[object, dict[str, float]] = defaultdict(dict)
    for grade in (j for j in judgements if isinstance(j, Grade) and settles(j)):
        ruled[grade.on, grade.version][grade.criterion] = grade.value
    answered = {(g[0].on, g[0].version) for g in by_judge.values() if not all(map(settles, g))}
    for grades in by_judge.values():
        first = grades[0]
        if all(map(settles, grades)) and (first.on, first.version) in answered:
            continue
        version = rubric(grades[0].version or "")
        values = version.checked(task_data.task, task_data.by_id[first.on])
        values |= ruled.get((first.on, first.version), {})
        score = version.score(values | {grade.criterion: grade.value for grade in grades})
        if score is not None:
            for grade in grades:
                yield LabelTarget(
                    grade, Segment(first.on), None, max(score, 0), weight=1 / len(grades)
                )

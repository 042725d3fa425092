"""Trajectories to try a rubric on, with the grades that they already have."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from prefdesk.domain.judgement import Grade
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import count_votes
from prefdesk.labeling.annotation import Annotation
from prefdesk.store.queries.browse import tasks_to_try
from prefdesk.store.store import Store

PREVIEW_SIZE = 20
_Scale = tuple[int, int] | None


@dataclass(frozen=True)
class GradedTrajectory:
    """A trajectory to preview a rubric on, with its mean grade for each criterion."""

    task: Task
    trajectory: Trajectory
    grades: Mapping[str, tuple[_Scale, float]]  # by criterion, with the scale that it was given on


def preview_trajectories(store: Store, rubric: Rubric) -> list[GradedTrajectory]:
    """Those that people graded by any version of the rubric come first."""
    versions = {r.version: r for r in store.rubric_versions().get(rubric.rubric, ())}
    found = [
        GradedTrajectory(task_data.task, side, _grades(task_data, side.id, versions))
        for task_data in map(
            store.task_data, tasks_to_try(store, rubric.rubric, rubric.suits, PREVIEW_SIZE)
        )
        for side in task_data.trajectories[:PREVIEW_SIZE]
        if rubric.suits in (None, side.medium)
    ]
    return sorted(found, key=lambda graded: not graded.grades)[:PREVIEW_SIZE]


def annotation_for(rubric: Rubric, graded: GradedTrajectory) -> Annotation:
    """A grade counts for as long as its criterion keeps its scale and is graded by people."""
    naming = {"on": graded.trajectory.id, "rubric": rubric.rubric, "version": rubric.version}
    given = ((c, graded.grades[c.id]) for c in rubric.criteria if c.id in graded.grades)
    return Annotation.of(
        Grade.parse(naming | {"criterion": c.id, "value": value})
        for c, (scale, value) in given
        if scale == c.scale and not c.check
    )


def _grades(
    task_data: TaskData, side: str, versions: Mapping[str, Rubric]
) -> dict[str, tuple[_Scale, float]]:
    values: dict[tuple[str, _Scale], list[float]] = defaultdict(list)
    for grade in count_votes(task_data.judgements, pooled=True).judgements:  # a pilot's too
        if (
            isinstance(grade, Grade)
            and grade.on == side
            and (used := versions.get(grade.version or ""))
        ):
            values[grade.criterion, used.criterion(grade.criterion).scale].append(grade.value)
    return {name: (scale, round(fmean(given), 1)) for (name, scale), given in values.items()}

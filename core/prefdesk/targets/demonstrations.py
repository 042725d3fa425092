"""Demonstrations: imported replies that are there to be imitated, and that nobody has judged."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Literal

from prefdesk.domain.judgement import Grade, Judgement, Mark
from prefdesk.domain.task import Trajectory, merge_details
from prefdesk.domain.task_data import TaskData
from prefdesk.store.queries.imports import import_numbers
from prefdesk.store.store import Store

Demonstrations = Literal["auto", "all", "none"]
_ImportedSet = tuple[int, str | None]  # an import, and a source in it
_NAME = "demonstration"
# Fields of `meta` in which logs and data sets say how a reply did.
_OUTCOMES = {"reward", "correct", "is_correct", "passed", "success", "resolved"}


def with_demonstrations(
    store: Store, all_task_data: Callable[[], Iterable[TaskData]], which: Demonstrations
) -> Iterator[TaskData]:
    """The tasks, with a thumb up of unknown origin on each demonstration. It is never stored."""
    if which == "none":
        yield from all_task_data()
        return
    imports = import_numbers(store)
    datasets = _demonstration_sets(all_task_data(), imports) if which == "auto" else None
    for task_data in all_task_data():
        judged = {side for judgement in _by_people(task_data) for side, _ in judgement.targets}
        marks = (
            Mark(id=f"{_NAME} {side.id}", on=side.id, verdict="good", by=_NAME, origin="unknown")
            for dataset, sides in _imported(task_data, imports).items()
            if datasets is None or dataset in datasets
            for side in sides
            if side.id not in judged and _is_sound(task_data, side)
        )
        yield replace(task_data, judgements=(*task_data.judgements, *marks))


def is_demonstration(judgement: Judgement) -> bool:
    return judgement.by == _NAME and str(judgement.id).startswith(f"{_NAME} ")


def _demonstration_sets(
    all_task_data: Iterable[TaskData], imports: Mapping[str, int]
) -> set[_ImportedSet]:
    """Those that mostly give a prompt one reply, and whose replies nobody is approving.

    Where some have a thumb up or a grade, the rest are waiting to be judged.
    """
    lone: dict[_ImportedSet, Counter[bool]] = defaultdict(Counter)
    being_judged = set()
    for task_data in all_task_data:
        approved = {side for x in _by_people(task_data) if _approves(x) for side, _ in x.targets}
        for dataset, sides in _imported(task_data, imports).items():
            lone[dataset][len(sides) == 1] += 1
            if any(side.id in approved for side in sides):
                being_judged.add(dataset)
    return {name for name, counts in lone.items() if counts[True] > counts[False]} - being_judged


def _imported(
    task_data: TaskData, imports: Mapping[str, int]
) -> dict[_ImportedSet, list[Trajectory]]:
    """Its replies that no run made."""
    source = merge_details(task_data.task.details).get("source")
    found = defaultdict(list)
    for side in task_data.trajectories:
        if "run" not in merge_details(side.details):
            found[imports[side.id], source].append(side)
    return found


def _is_sound(task_data: TaskData, side: Trajectory) -> bool:
    is_unweighted = bool(side.unweighted_steps) and side.unweighted_steps == side.own_steps
    return not (side.cut_off or is_unweighted or _has_failed(task_data, side))


def _has_failed(task_data: TaskData, side: Trajectory) -> bool:
    """Whether its own row calls it wrong, or gives it no reward."""
    metas = (merge_details(x.details).get("meta", {}) for x in (task_data.task, side))
    outcomes = (value for meta in metas for key, value in meta.items() if key.lower() in _OUTCOMES)
    return any(_is_failure(str(value).strip().lower()) for value in outcomes)


def _is_failure(outcome: str) -> bool:
    return bool(re.fullmatch(r"false|no|0(\.0*)?|-[\d.]+", outcome))


def _by_people(task_data: TaskData) -> Iterator[Judgement]:
    return (
        judgement
        for judgement in task_data.judgements
        if judgement.kind not in ("skip", "response") and judgement.origin != "model"
    )


def _approves(judgement: Judgement) -> bool:
    is_thumb_up = (
        isinstance(judgement, Mark) and judgement.verdict == "good" and not judgement.region
    )
    return is_thumb_up or isinstance(judgement, Grade)

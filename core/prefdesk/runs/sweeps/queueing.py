"""Queueing a sweep: all of its runs, or none."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from prefdesk.domain.content import Json, random_id
from prefdesk.errors import PrefdeskError
from prefdesk.interpreter.compatibility import examine_python
from prefdesk.recipes.files import RecipeSource
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.method import require_method
from prefdesk.runs.housekeeping import retire_name
from prefdesk.runs.scheduler import queue
from prefdesk.runs.scheduler.preflight import check_run
from prefdesk.runs.scheduler.reward_inputs import RewardInputCheck
from prefdesk.runs.scheduler.run_names import free_name, free_names
from prefdesk.runs.state.deleted import remove_expired
from prefdesk.runs.state.folder import RunFolder, read_statuses
from prefdesk.runs.state.status import Status
from prefdesk.runs.sweeps.grid import Grid, check_combinations, combinations
from prefdesk.runs.sweeps.shared_labels import sweep_lock
from prefdesk.system.files import clear_away, move


class QueuedSweep(NamedTuple):
    """The name of a sweep, and those of its runs in the grid's order."""

    sweep: str
    runs: list[str]


def free_sweep_name(statuses: Sequence[Status], project: Path) -> str:
    return free_name("sweep", statuses, project)


def queue_sweep(
    project: Path,
    source: RecipeSource,
    grid: Grid,
    changes: Mapping[str, Any],
    name: str | None = None,
) -> QueuedSweep:
    """Checks every combination, and then queues them. The runs are named after a given `name`."""
    if require_method(source.method).evaluates:
        raise PrefdeskError("A sweep takes no evaluations. Give one `evaluate` all the subjects.")
    points = combinations(grid, changes)
    with sweep_lock(project):
        statuses = read_statuses(project)
        usual = free_sweep_name(statuses, project)
        sweep = usual if name is None else name
        inputs = RewardInputCheck(project)

        def check(keys: Json) -> Recipe:
            recipe = check_run(source, keys, sweep, statuses, project)
            inputs.require(recipe)
            return recipe

        recipes = check_combinations(points, changes, check)
        examine_python().require(require_method(source.method).extra)
        folders = [project / "runs" / f".{random_id()}" for _ in points]
        try:
            for folder, point, recipe in zip(folders, points, recipes, strict=True):
                values = recipe.dump()
                mark = partial(_mark, sweep, {key: values.get(key) for key in point})
                queue.build_run(folder, source, {**changes, **point}, recipe, None, mark)
            retire_name(project, sweep)
            names = free_names(source.name if sweep == usual else sweep, statuses, project)
            queued = [_move_in(folder, names) for folder in folders]
        finally:
            for folder in folders:
                clear_away(folder)
    queue.ensure_worker(project)
    remove_expired(project)
    return QueuedSweep(sweep, queued)


def _mark(sweep: str, swept: Json, run: RunFolder) -> None:
    run.update(sweep=sweep, swept=swept)


def _move_in(folder: Path, names: Iterator[str]) -> str:
    """Under the next free name. Someone else may have queued a run since they were listed."""
    while True:
        target = folder.with_name(next(names))
        try:
            move(folder, target)
        except OSError:
            if not target.exists():
                raise
        else:
            return target.name

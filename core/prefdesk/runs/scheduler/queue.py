"""Queueing, watching and stopping runs, for the window, the command line and scripts."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefdesk.domain.content import Json, random_id
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.interpreter.compatibility import examine_python
from prefdesk.recipes.files import RecipeSource
from prefdesk.recipes.given_keys import KeyReview, review_keys
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.method import require_method, require_queueable
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.audits.follow_up import follow_audits
from prefdesk.runs.audits.results import audit_json
from prefdesk.runs.lineage import lineage
from prefdesk.runs.scheduler.approval import approve_queued, approve_resumed
from prefdesk.runs.scheduler.preflight import check_run
from prefdesk.runs.scheduler.reward_inputs import reward_input_problems
from prefdesk.runs.scheduler.run_names import free_name
from prefdesk.runs.scheduler.run_plugins import require_plugins
from prefdesk.runs.state.deleted import remove_expired
from prefdesk.runs.state.folder import RunFolder, read_statuses, run_path, users_of
from prefdesk.runs.state.status import Status
from prefdesk.runs.state.status_cache import StatusCache
from prefdesk.store.store import Store
from prefdesk.system.files import clear_away, discard, move, size_of
from prefdesk.system.processes import is_held, kill_marked, start_detached
from prefdesk.system.subprocesses import module_command

_PUBLIC = (
    *("name", "method", "based_on", "state", "step", "steps", "pid", "device", "error", "report"),
    *("note", "parent", "successor", "seconds_left", "usage", "id", "plugins", "sweep"),
)


def queue_run(
    project: Path,
    source: RecipeSource,
    changes: Mapping[str, Any],
    name: str | None = None,
    reward: RewardTerms | None = None,
    prepare: Callable[[RunFolder], None] = lambda _: None,
) -> str:
    """Checks a recipe, makes the run's folder and wakes the worker. Gives the run's name.

    `prepare` may add to the folder before the worker can see it.
    """
    while True:
        statuses = read_statuses(project)
        chosen = free_name(source.name, statuses, project) if name is None else name
        recipe = check_run(source, changes, chosen, statuses, project, reward)
        if problems := reward_input_problems(recipe, project, reward):
            raise BadFields(problems)
        examine_python().require(require_method(recipe.method).extra)
        if not getattr(recipe, "reward", None):  # as in a clone of a search, without the search
            reward = None
        # Built aside and renamed, so that the worker never sees half a run.
        building = project / "runs" / f".{random_id()}"
        target = project / "runs" / chosen
        try:
            build_run(building, source, changes, recipe, reward, prepare)
            move(building, target)
        except OSError:
            if not target.exists():
                raise
            if not (target / "run.db").exists():
                raise BadFields({"name": f"{target} is in the way"}) from None
            continue  # someone else took the name a moment ago
        finally:
            clear_away(building)
        ensure_worker(project)
        remove_expired(project)
        return chosen


def build_run(
    path: Path,
    source: RecipeSource,
    changes: Mapping[str, Any],
    recipe: Recipe,
    reward: RewardTerms | None,
    prepare: Callable[[RunFolder], object],
) -> None:
    """Makes the folder of a checked recipe, with its permit, ready to be moved into the queue."""
    RunFolder.create(path, recipe, reward, source.name)
    with RunFolder(path) as run:
        run.update(defaults_for=source.device_table(recipe.dump()))
        prepare(run)
        require_plugins(run)
        approve_queued(run, source, changes)
        _record_keys(run, review_keys(source, changes, run.project))


def _record_keys(run: RunFolder, keys: KeyReview) -> None:
    for key, why in keys.set_aside.items():
        run.add_event(0, "unused", f"The recipe's `{key}` is not used: it {why}")
    if keys.pending:
        run.pending_keys.write_text(" ".join(keys.pending), encoding="utf-8", newline="\n")


def stop_run(project: Path, name: str, *, pausing: bool = False) -> None:
    """Asks a run to stop or pause, and does not wait. One that has trained keeps its model."""
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        if not status.active and (pausing or status.state != "paused"):
            raise PrefdeskError(f"{name} is not queued or running: its state is {status.state}")
        run.ask_to_end(pausing=pausing)
    ensure_worker(project)


def resume_run(project: Path, name: str) -> None:
    """Puts a run at the back of the queue, to go on from its newest checkpoint."""
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        require_queueable(status.method)
        if not status.resumable:
            raise PrefdeskError(f"{name} cannot be resumed: its state is {status.state}")
        users = [user.name for user in users_of(project, name) if user.step or user.pid]
        if users and run.model.is_dir():
            raise PrefdeskError(
                f"{name} cannot be resumed, since {', '.join(users)} used its model as it is. "
                "Fork or clone it instead."
            )
        require_plugins(run)
        examine_python().require(require_method(status.method).extra)
        approve_resumed(run, status)
        if status.lost:
            kill_marked(run.path)
            run.end(status.state, ["running"], status.attempt, error=status.error)
        again = {"attempt": status.attempt + 1, "place": time.time(), "error": None}
        run.update(report=None)  # before the model that it vouches for goes
        discard(run.model)
        run.update([status.state], state="queued", pausing=False, stop_by=None, **again)
    ensure_worker(project)


def wait_for_run(
    project: Path,
    name: str,
    watch: Callable[[Status], None] = lambda _: None,
    timeout: float | None = None,
) -> Status:
    start = time.monotonic()
    while True:
        with RunFolder(run_path(project, name)) as run:
            status = run.status()
        _ensure_worker_if_needed(project, [status])
        if not (status.active or status.round_due):
            return status
        watch(status)
        if timeout is not None and time.monotonic() - start > timeout:
            raise TimeoutError(f"{name} is still {status.state} after {timeout} s")
        time.sleep(0.2)


def list_runs(project: Path, cache: StatusCache | None = None) -> list[Status]:
    """Every run's status, oldest first. Restarts the worker, should it have died."""
    if not cache:
        remove_expired(project)
    statuses = cache.read() if cache else read_statuses(project)
    _ensure_worker_if_needed(project, statuses)
    return statuses


def status_json(status: Status) -> Json:
    return {key: getattr(status, key) for key in _PUBLIC} | {"job": status.cluster_job}


def run_json(project: Path, name: str) -> Json:
    with RunFolder(run_path(project, name)) as run, Store(project) as store:
        review = follow_audits(run, store)
        status = run.status()
        _ensure_worker_if_needed(project, [status])
        metrics: dict[str, list[list[float | None]]] = {}
        for _, metric, step, value in run.points():
            metrics.setdefault(metric, []).append([step, value])
        return status_json(status) | {
            "recipe": run.recipe,
            "metrics": metrics,
            "alarms": run.alarms(),
            "card": run.card(),
            "audits": list(map(audit_json, review.audits)),
            "best_step": review.best,
            "asking": review.asking or None,
            "events": list(map(asdict, run.events())),
            "checkpoints": run.checkpoints(),
            "bytes": size_of(run.path),
            "lineage": lineage(project, name),
        }


def _ensure_worker_if_needed(project: Path, statuses: Sequence[Status]) -> None:
    if any(status.needs_worker for status in statuses):
        with suppress(OSError):  # a full disk must not keep anyone from looking
            ensure_worker(project)


_starting: set[Path] = set()


def ensure_worker(project: Path) -> None:
    runs = project / "runs"
    if project in _starting or is_held(runs / ".worker.lock"):
        return
    command = module_command(sys.executable, "prefdesk.runs.scheduler.worker", project.absolute())
    process = start_detached(command, runs / ".worker.log")
    # Waiting leaves no zombie, and tells us not to start a second one while this one loads.
    _starting.add(project)
    threading.Thread(target=_await_worker, args=(project, process), daemon=True).start()


def _await_worker(project: Path, worker: subprocess.Popen[bytes]) -> None:
    """A run that was queued just as the worker left found it still here, and started none."""
    exited_cleanly = worker.wait() == 0
    _starting.discard(project)
    if exited_cleanly:
        _ensure_worker_if_needed(project, read_statuses(project))

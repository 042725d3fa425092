"""Queueing, watching and stopping runs, for the window, the command line and scripts."""

import itertools
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.files import PLAIN_NAME, discard, size_of
from prefdesk.model.content import Json, random_id
from prefdesk.rewards.recipe import RewardTerms, recipe_names, trusted_file
from prefdesk.rewards.terms import PythonTerm, RunTerm
from prefdesk.runs import hardware
from prefdesk.runs.audits import audit_json
from prefdesk.runs.common_keys import Recipe
from prefdesk.runs.folder import RunFolder, read_statuses, reward_terms, run_path, run_paths
from prefdesk.runs.joining import team_problem
from prefdesk.runs.lineage import lineage
from prefdesk.runs.methods import METHODS
from prefdesk.runs.policy_keys import PolicyRecipe
from prefdesk.runs.processes import is_held, kill_marked, module_command, start_detached
from prefdesk.runs.recipes import RecipeSource, check_recipe
from prefdesk.runs.record import Status
from prefdesk.runs.review import review_audits
from prefdesk.store.store import Store

_SAVE_MODELS = ("offline", "online", "judge-tune")
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def usable_rewards(statuses: Sequence[Status]) -> list[str]:
    """Reward runs that have a model or will have one, newest first."""
    return [
        status.name
        for status in reversed(statuses)
        if status.method == "reward"
        and (status.active or status.state == "paused" or (status.report or {}).get("saved"))
    ]


def free_name(stem: str, statuses: Sequence[Status], project: Path) -> str:
    taken = {name.casefold() for name in (*(s.name for s in statuses), *recipe_names(project))}
    stem = "-".join(re.findall(r"\w+", stem))[:50] or "run"
    names = (f"{stem}-{number}" for number in itertools.count(1))
    return next(name for name in names if name.casefold() not in taken)


def check_run(
    source: RecipeSource,
    changes: Mapping[str, Any],
    name: str,
    statuses: Sequence[Status],
    project: Path,
    reward: RewardTerms | None = None,
) -> Recipe:
    """Raises BadFields with all that is wrong, so that a form can show it at once.

    A fork brings its own `reward`, whatever has become of the recipe of that name.
    """
    values = source.values(changes)
    problems = name_problem(name, statuses, project)
    if "reward" in METHODS[source.method].model_fields:
        rewards = usable_rewards(statuses)
        values["reward"] = values.get("reward") or next(
            iter([*rewards, *recipe_names(project)]), ""
        )
        if problem := _reward_problem(str(values["reward"]), rewards, project, values, reward):
            problems["reward"] = problem
    model = None if values.get("server") else values.get("model")
    if isinstance(model, str | Path) and str(model).strip():
        values["model"] = _model_address(str(model).strip(), statuses)
        if any(s.name == values["model"] and s.method not in _SAVE_MODELS for s in statuses):
            problems["model"] = f"the run {values['model']} is not a policy or a tuned judge"
    if (judge := values.get("audit_judge")) and not values.get("audit_server"):
        values["audit_judge"] = judge = _judge_address(str(judge).strip(), statuses, project)
        if problem := _judge_problem(judge, statuses, project, values):
            problems["audit_judge"] = problem
    try:
        recipe = check_recipe(values)
    except BadFields as error:
        raise BadFields(error.problems | problems) from None
    if not hardware.candidates(recipe.device):
        found = ", ".join(device.name for device in hardware.devices())
        problems["device"] = f"this machine has no {recipe.device}; it has {found}"
    elif isinstance(recipe, PolicyRecipe) and (problem := team_problem(recipe)):
        problems["processes"] = problem
    if problems:
        raise BadFields(problems)
    return recipe


def queue_run(
    project: Path,
    source: RecipeSource,
    changes: Mapping[str, Any],
    name: str | None = None,
    reward: RewardTerms | None = None,
    prepare: Callable[[RunFolder], None] = lambda _: None,
) -> str:
    while True:
        statuses = read_statuses(project)
        chosen = free_name(source.name, statuses, project) if name is None else name
        recipe = check_run(source, changes, chosen, statuses, project, reward)
        # Built aside and renamed, so that the worker never sees half a run.
        building, target = project / "runs" / f".{random_id()}", project / "runs" / chosen
        try:
            RunFolder.create(building, recipe, reward, source.name)
            with RunFolder(building) as run:
                prepare(run)
            building.rename(target)
        except OSError:
            if not target.exists():
                raise
            if not (target / "run.db").exists():
                raise BadFields({"name": f"{target} is in the way"}) from None
            continue  # someone else took the name a moment ago
        finally:
            shutil.rmtree(building, ignore_errors=True)
        ensure_worker(project)
        return chosen


def stop_run(project: Path, name: str, *, pausing: bool = False) -> None:
    """Asks, and does not wait. A run that has trained keeps its model so far."""
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        if not status.active and (pausing or status.state != "paused"):
            raise PrefdeskError(f"{name} is not queued or running: its state is {status.state}")
        run.ask_to_end(pausing=pausing)
    ensure_worker(project)


def resume_run(project: Path, name: str) -> None:
    """It joins the back of the queue, and goes on from its newest checkpoint."""
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        if not status.resumable:
            raise PrefdeskError(f"{name} cannot be resumed: its state is {status.state}")
        if run.model.is_dir() and (users := _started_users(project, name)):
            raise PrefdeskError(
                f"{name} cannot be resumed, since {', '.join(users)} used its model as it is. "
                "Fork or clone it instead."
            )
        if status.lost:
            kill_marked(run.path)
            run.record_death()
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
        _revive(project, [status])
        if not (status.active or status.round_due):
            return status
        watch(status)
        if timeout is not None and time.monotonic() - start > timeout:
            raise TimeoutError(f"{name} is still {status.state} after {timeout} s")
        time.sleep(0.2)


def list_runs(project: Path) -> list[Status]:
    """Also revives the queue, should its worker have died."""
    statuses = read_statuses(project)
    _revive(project, statuses)
    return statuses


def status_json(status: Status) -> Json:
    keys = (
        "name",
        "method",
        "based_on",
        "state",
        "step",
        "steps",
        "pid",
        "device",
        "error",
        "report",
        "note",
    )
    more = ("parent", "successor", "seconds_left", "usage")
    return {key: getattr(status, key) for key in (*keys, *more)}


def run_json(project: Path, name: str) -> Json:
    with RunFolder(run_path(project, name)) as run, Store(project, glance=True) as store:
        review = review_audits(run, store)
        status = run.status()
        _revive(project, [status])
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
            "events": list(map(asdict, run.events())),
            "checkpoints": run.checkpoints(),
            "bytes": size_of(run.path),
            "lineage": lineage(project, name),
        }


def _revive(project: Path, statuses: Sequence[Status]) -> None:
    if any(status.needs_worker for status in statuses):
        with suppress(OSError):  # a full disk must not keep anyone from looking
            ensure_worker(project)


def _started_users(project: Path, name: str) -> list[str]:
    users = []
    for path in run_paths(project):
        with suppress(PrefdeskError), RunFolder(path) as run:
            status = run.status()
            users += [run.name] * (name in run.needs and bool(status.step or status.pid))
    return users


_starting: set[Path] = set()


def ensure_worker(project: Path) -> None:
    runs = project / "runs"
    if project in _starting or is_held(runs / ".worker.lock"):
        return
    command = module_command(sys.executable, "prefdesk.runs.worker", project)
    process = start_detached(command, runs / ".worker.log")
    # Waiting leaves no zombie, and tells us not to start a second one while this one loads.
    _starting.add(project)
    threading.Thread(target=_outlast, args=(project, process), daemon=True).start()


def _outlast(project: Path, worker: subprocess.Popen[bytes]) -> None:
    """A run that was queued just as the worker left found it still here, and started none."""
    left_well = worker.wait() == 0
    _starting.discard(project)
    if left_well:
        _revive(project, read_statuses(project))


def _reward_problem(
    name: str, rewards: Sequence[str], project: Path, values: Json, terms: RewardTerms | None
) -> str | None:
    if not name:
        return "needs a reward run, and there is none yet: train one first"
    try:
        terms = terms or reward_terms(project, name)
        for term in terms.terms if terms else ():
            if isinstance(term, PythonTerm):
                trusted_file(term, project)
    except PrefdeskError as error:
        return str(error)
    known = [*rewards, *(() if terms else recipe_names(project))]
    for run in (terms.runs if terms else {name}) - set(rewards):
        what = f"{name} uses {run!r}, which" if run != name else repr(run)
        advice = suggest(run, known) if known else "train one first"
        return f"{what} is not a reward run with a model: {advice}"
    parts = (terms or RewardTerms.of_run(name)).terms
    if values["credit"] in ("span", "step") and not any(
        isinstance(term, RunTerm) and not term.head for term in parts
    ):
        return f"credit by {values['credit']} needs a reward run's scores, and {name} has none"
    if values["hints"] == "rubric" and not any(term.kind == "rubric" for term in parts):
        return f"rubric hints need a reward recipe with a rubric term, and {name} has none"
    if str(values.get("rounds") or 0) != "0" and terms and not terms.runs:
        return f"rounds retrain a reward model, and {name} has none"
    return None


def _judge_address(judge: str, statuses: Sequence[Status], project: Path) -> str:
    return judge if judge in recipe_names(project) else _model_address(judge, statuses)


def _judge_problem(
    name: str, statuses: Sequence[Status], project: Path, values: Json
) -> str | None:
    if name == values.get("reward"):
        return "is the run's own reward, which cannot vouch for itself"
    if any(s.name == name and s.method not in _SAVE_MODELS for s in statuses):
        return f"the run {name} is no language model: to judge by it, put it in a reward recipe"
    if name not in recipe_names(project):
        return None
    plain = {"credit": "reply", "hints": "none"}
    return _reward_problem(name, usable_rewards(statuses), project, plain, None)


def name_problem(name: str, statuses: Sequence[Status], project: Path) -> dict[str, str]:
    if not PLAIN_NAME.fullmatch(name) or _RESERVED_ON_WINDOWS.fullmatch(name):
        return {
            "name": "names a folder, so it should be up to 64 letters and digits, "
            "with only spaces, dots and dashes between them"
        }
    if name.casefold() in {status.name.casefold() for status in statuses}:
        return {"name": f"there is already a run named {name!r}"}
    if name.casefold() in map(str.casefold, recipe_names(project)):
        return {"name": f"there is already a reward recipe named {name!r}"}
    return {}


def _model_address(model: str, statuses: Sequence[Status]) -> str:
    """A folder is made absolute, because the run starts from somewhere else."""
    if model in {status.name for status in statuses}:
        return model
    try:
        folder = Path(model).expanduser()
        return str(folder.resolve()) if folder.is_dir() else model
    except (OSError, RuntimeError, ValueError):
        return model

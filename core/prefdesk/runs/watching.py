"""Following a project's runs: each look reads only what is new."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.audits.follow_up import follow_audits, follow_new_labels
from prefdesk.runs.audits.review import AuditReview
from prefdesk.runs.changes import WEIGHT, changeable
from prefdesk.runs.lineage import lineage
from prefdesk.runs.policies import saved_steps
from prefdesk.runs.remote.sharing import RunSharing
from prefdesk.runs.scheduler.queue import list_runs
from prefdesk.runs.searching import RolloutScan, Search
from prefdesk.runs.state.deleted import remove_expired
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.record import Rollout, RunEvent
from prefdesk.runs.state.status import Status
from prefdesk.runs.state.status_cache import StatusCache, database_files, settled_fingerprint
from prefdesk.runs.sweeps.spread import Curve
from prefdesk.runs.sweeps.watching import ALL_RUNS, GroupView, GroupWatcher
from prefdesk.store.store import DATABASE, Store
from prefdesk.system.files import read_toml, size_of

_LOG_BYTES = 200_000
_EXPIRY_SECONDS = 3600  # between two looks for deleted runs whose time is up
# What a view is read from, besides the run's database.
_VIEWED = ("recipe.toml", "reward.toml", "log.txt", "checkpoints", "model")

T = TypeVar("T")


@dataclass(frozen=True)
class RunFocus:
    """Which run the window shows, which of its rollouts, and which runs beside it."""

    run: str | None = None  # or a sweep, or ALL_RUNS. None is the newest
    step: int | None = None  # whose rollouts to read. None is the latest
    task: str | None = None  # or those of one prompt, at every step
    beside: tuple[str, ...] = ()  # runs to compare it with
    search: Search = field(default_factory=Search)  # of rollouts: without a step, in all steps
    metric: str | None = None  # whose curves are drawn for a group of runs

    def moved_to(self, run: str) -> "RunFocus":
        return replace(self, run=run, step=None, task=None)


@dataclass(frozen=True)
class RunCurves:
    """A run's metrics, audits and settings: enough to plot it beside another."""

    status: Status
    recipe: Json = field(default_factory=dict)
    # These two are the same objects for as long as nothing in them is new.
    curves: dict[str, Curve] = field(default_factory=dict)
    review: AuditReview = field(default_factory=AuditReview)
    settings: Json = field(default_factory=dict)  # those that can change, as they are now


@dataclass(frozen=True)
class RunView(RunCurves):
    """A snapshot of everything that the window shows of the run in focus."""

    focus: RunFocus = field(default_factory=RunFocus)
    beside: Sequence[RunCurves] = ()
    reward: RewardTerms | None = None
    rollouts: Sequence[Rollout] = ()
    is_searching: bool = False  # more rollouts may be found at the next look
    alarms: Sequence[Json] = ()
    events: Sequence[RunEvent] = ()
    log: str = ""
    saved: Sequence[int | None] = ()  # of a policy, as `saved_steps` gives them
    checkpoints: dict[int, int] = field(default_factory=dict)  # each one's bytes
    size: int = 0
    lineage: Sequence[Json] = ()
    sharing: RunSharing = field(default_factory=RunSharing)


class RunWatcher:
    """Polls a project's runs for the window, and reads again only what has changed."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._caches: dict[str, _RunCache] = {}
        self._statuses = StatusCache(project)
        self._groups = GroupWatcher(project)
        self._recipes: dict[str, Json] = {}
        self._recipes_of: list[tuple[str, str]] = []
        self._expiry_due = time.monotonic()
        self._labels_source: object = None
        self._clock = 0  # the project's, when its labels were last followed
        self._view: RunView | None = None
        self._view_source: object = None  # all that the view follows from, if that stands still

    def look(self, focus: RunFocus) -> tuple[list[Status], RunView | GroupView | None]:
        """All runs, and the run or group in focus; the newest, if none has that name.

        Both are the same objects for as long as nothing has changed.
        """
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + _EXPIRY_SECONDS
            remove_expired(self._project)
        statuses = list_runs(self._project, self._statuses)
        if not statuses:
            return [], None
        self._follow_labels()
        known = {ALL_RUNS, *(name for s in statuses for name in (s.name, s.sweep) if name)}
        newest = statuses[-1].sweep or statuses[-1].name
        name = focus.run if focus.run and focus.run in known else newest
        status = next((status for status in statuses if status.name == name), None)
        if status is None:
            members = [s for s in statuses if name in (s.sweep, ALL_RUNS)]
            return statuses, self._groups.look(name, members, focus.metric, self._clock)
        others = [
            s
            for s in statuses
            if s.name in focus.beside and s is not status and s.method == status.method
        ]
        if status.name != focus.run:
            focus = focus.moved_to(status.name)
        focus = replace(focus, beside=tuple(other.name for other in others))
        source = self._source(statuses, focus, [status, *others])
        if source is None or source != self._view_source:
            self._view = self._read_view(status, others, focus)
            self._view_source = None if self._view.is_searching or not self._view.recipe else source
        return statuses, self._view

    def _follow_labels(self) -> None:
        """Labels may call for more, also on runs that have ended and are not on show."""
        source = settled_fingerprint(database_files(self._project / DATABASE))
        if source is None or source != self._labels_source:
            with suppress(PrefdeskError, OSError), Store(self._project) as store:
                self._clock = store.clock()
                follow_new_labels(store)
            self._labels_source = source

    def recipes(self, statuses: Sequence[Status]) -> dict[str, Json]:
        """Each run's, by its name. One changes only when a run that it names is renamed."""
        runs = [(status.name, status.identity) for status in statuses]
        if runs != self._recipes_of:
            kept = self._recipes if set(self._recipes_of) <= set(runs) else {}
            self._recipes = {name: kept.get(name) or self._read_recipe(name) for name, _ in runs}
            self._recipes_of = runs
        return self._recipes

    def _read_recipe(self, name: str) -> Json:
        try:
            return read_toml(self._project / "runs" / name / "recipe.toml")
        except (PrefdeskError, OSError):  # it can still be found by its name
            return {}

    def _source(self, statuses: list[Status], focus: RunFocus, shown: Sequence[Status]) -> object:
        """A value that differs whenever the view would. None while it may change at any time."""
        if any(status.active for status in shown):
            return None
        files = database_files(self._project / DATABASE)  # which has the audits' labels
        for status in shown:
            folder = self._project / "runs" / status.name
            files += [*database_files(folder / "run.db"), *(folder / name for name in _VIEWED)]
        fingerprint = settled_fingerprint(files)
        return None if fingerprint is None else (statuses, focus, fingerprint)

    def _read_view(self, status: Status, others: Sequence[Status], focus: RunFocus) -> RunView:
        self._caches = {s.name: self._caches.get(s.name, _RunCache()) for s in (status, *others)}
        beside = []
        for other in others:
            with suppress(PrefdeskError, OSError), self._open(other) as run:
                beside.append(self._caches[other.name].curves(run, other))
        try:
            with self._open(status) as run:
                return self._caches[status.name].view(run, status, focus, beside)
        except (PrefdeskError, OSError):  # the status says what is wrong with it
            return RunView(status, focus=focus)

    def _open(self, status: Status) -> RunFolder:
        return RunFolder(self._project / "runs" / status.name)


class _RunCache:
    """One run's curves so far, and the costly parts of its view, kept between polls."""

    def __init__(self) -> None:
        self._attempt: object = None
        self._read = 0
        self._curves: dict[str, Curve] = {}
        self._memo: dict[str, tuple[object, Any]] = {}

    def curves(self, run: RunFolder, status: Status) -> RunCurves:
        self._add_points(run, status)
        recipe = self._cached("recipe", run.recipe, lambda: run.effective_recipe)
        return RunCurves(status, recipe, self._curves, self._review(run), changeable(run))

    def view(
        self, run: RunFolder, status: Status, focus: RunFocus, beside: Sequence[RunCurves]
    ) -> RunView:
        steps = run.checkpoints()
        # Its database grows with every step, which is not worth a walk of the folder each time.
        size, checkpoints = self._cached(
            "sizes",
            (steps, status.state, status.step // 20),
            lambda: (size_of(run.path), {step: size_of(run.checkpoint(step)) for step in steps}),
        )
        origin = status.state, status.versions, status.parent, run.needs
        rollouts, is_searching = self._rollouts(run, status, focus)
        return RunView(
            **vars(self.curves(run, status)),
            focus=focus,
            beside=beside,
            reward=run.reward,
            rollouts=rollouts,
            is_searching=is_searching,
            alarms=run.alarms(),
            events=run.events(),
            log=_tail(run.log),
            saved=saved_steps(run),
            checkpoints=checkpoints,
            size=size,
            sharing=RunSharing.of(run),
            lineage=self._cached("lineage", origin, lambda: lineage(run.project, run.name)),
        )

    def _rollouts(
        self, run: RunFolder, status: Status, focus: RunFocus
    ) -> tuple[list[Rollout], bool]:
        """With whether a search has more of them to read."""
        if not focus.search:
            return run.rollouts_of(focus.task) if focus.task else run.rollouts(focus.step), False
        scope = focus.search, None if focus.task else focus.step, focus.task
        scan = self._cached("scan", (scope, status.started_at), lambda: RolloutScan(*scope))
        return scan.look(run), not scan.is_complete

    def _review(self, run: RunFolder) -> AuditReview:
        if not (steps := run.audited_steps()):
            return self._cached("review", None, AuditReview)
        with Store(run.project) as store:
            status = run.recorded_status()
            of_run = steps, run.audit_reserves(), run.checkpoints(), status.successor, status.state
            return self._cached(
                "review", (of_run, store.clock()), lambda: follow_audits(run, store)
            )

    def _cached(self, name: str, key: object, make: Callable[[], T]) -> T:
        if name not in self._memo or self._memo[name][0] != key:
            self._memo[name] = key, make()
        found: T = self._memo[name][1]
        return found

    def _add_points(self, run: RunFolder, status: Status) -> None:
        # A run that is resumed makes some of its steps again.
        attempt = (status.queued_at, status.started_at, run.needs)
        if self._attempt != attempt:
            self._attempt = attempt
            self._read = 0
            self._curves = {}
            self._memo = {}
        new: dict[str, list[tuple[int, float | None]]] = {}
        for self._read, metric, step, value in run.points(self._read):  # noqa: B020
            new.setdefault(metric, []).append((step, value))
        for metric, points in new.items():
            steps, values = numpy.array(points, dtype=float).T  # None becomes NaN
            old = self._curves.get(metric, ((), ()))
            joined = numpy.r_[old[0], steps], numpy.r_[old[1], values]
            self._curves = self._curves | {metric: joined}


def differing_settings(runs: Sequence[RunCurves]) -> dict[str, list[Any]]:
    """Each key on which they do not all agree, with each one's value."""
    values = [run.recipe | run.settings for run in runs]
    rows = {key: [each.get(key) for each in values] for one in values for key in one}
    if len({each.get("reward") for each in values}) > 1:  # which says it of their terms too
        rows = {
            key: row for key, row in rows.items() if not key.startswith(WEIGHT) or None not in row
        }
    return {key: row for key, row in rows.items() if any(value != row[0] for value in row)}


def _tail(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as stream:
        start = stream.seek(max(0, log.stat().st_size - _LOG_BYTES))
        text = stream.read().decode(errors="replace")
    return f"(the start is in {log})\n" + text.partition("\n")[2] if start else text

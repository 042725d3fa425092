"""Following several runs at once for the window: a run is read again only when it changes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy

from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.recipes.plots import PlotSpec, further_plots, logged, term_plots
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.runs.sweeps.results import RunResult
from prefdesk.runs.sweeps.spread import Curve

ALL_RUNS = "*"  # the name of the group of every run, which no run or sweep can have


@dataclass(frozen=True)
class GroupView:
    """A snapshot of a sweep's runs, or of all runs, with their curves of one metric."""

    name: str
    results: Sequence[RunResult]
    plots: Sequence[PlotSpec]  # one for each metric that any of them has
    plot: PlotSpec | None
    curves: dict[str, Curve]  # by run


@dataclass
class _CachedRun:
    result: RunResult
    metrics: list[str] = field(default_factory=list)
    metric: str | None = None
    curve: Curve = field(default_factory=lambda: (numpy.empty(0), numpy.empty(0)))


class GroupWatcher:
    """Makes the `GroupView` of some runs."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._runs: dict[str, _CachedRun] = {}
        self._source: object = None
        self._view: GroupView | None = None

    def look(self, name: str, statuses: Sequence[Status], metric: str | None) -> GroupView:
        """The same object while nothing changes. Without the `metric`, it has a held-out one."""
        if self._view and self._source == (name, statuses, metric):
            return self._view
        self._source = name, statuses, metric
        self._runs = {status.name: self._cached(status) for status in statuses}
        runs = self._runs.values()
        metrics = list(dict.fromkeys(each for run in runs for each in run.metrics))
        plots = _plots(statuses[-1].method, metrics)
        plot = next((plot for plot in plots if plot.metric == metric), plots[0] if plots else None)
        curves = {}
        if plot:
            curves = {name: self._curve(run, plot.metric) for name, run in self._runs.items()}
        self._view = GroupView(name, [run.result for run in runs], plots, plot, curves)
        return self._view

    def _cached(self, status: Status) -> _CachedRun:
        cached = self._runs.get(status.name)
        if cached and cached.result.status == status:
            return cached
        cached = _CachedRun(RunResult.read(self._project, status))
        with suppress(PrefdeskError, OSError), self._open(status) as run:
            cached.metrics = run.metric_names()
        return cached

    def _curve(self, cached: _CachedRun, metric: str) -> Curve:
        if cached.metric != metric:
            points = {}
            with suppress(PrefdeskError, OSError), self._open(cached.result.status) as run:
                points = run.curve(metric)
            steps, values = numpy.array(sorted(points.items()), dtype=float).reshape(-1, 2).T
            cached.metric = metric
            cached.curve = steps, values
        return cached.curve

    def _open(self, status: Status) -> RunFolder:
        return RunFolder(self._project / "runs" / status.name)


def _plots(method_name: str, metrics: Sequence[str]) -> list[PlotSpec]:
    """Those on held-out data come first."""
    method = method_of(method_name)
    main = method.main_plots(metrics, audited=False)
    specs = *main, *further_plots(metrics, main, method.more_plots), *term_plots(metrics)
    return sorted(logged(specs, metrics), key=lambda spec: not spec.metric.startswith("held_out"))

"""Following several runs at once for the window: a run is read again only when it changes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
_NO_CURVE = numpy.empty(0), numpy.empty(0)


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
    curve: Curve = _NO_CURVE

    def read_curve(self, run: RunFolder, metric: str) -> None:
        points = sorted(run.curve(metric).items())
        steps, values = numpy.array(points, dtype=float).reshape(-1, 2).T
        self.metric = metric
        self.curve = steps, values


class GroupWatcher:
    """Makes the `GroupView` of some runs."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._runs: dict[str, _CachedRun] = {}
        self._source: object = None
        self._clock = 0
        self._view: GroupView | None = None

    def look(
        self, name: str, statuses: Sequence[Status], metric: str | None, clock: int
    ) -> GroupView:
        """The same object while nothing changes. Without the `metric`, it has a held-out one.

        `clock` is the project's, whose new labels may change an audited run's win rate.
        """
        if clock != self._clock and any(run.result.is_audited for run in self._runs.values()):
            self._runs = {k: run for k, run in self._runs.items() if not run.result.is_audited}
            self._source = None
        self._clock = clock
        if self._view and self._source == (name, statuses, metric):
            return self._view
        self._source = name, statuses, metric
        likely = metric or (self._view.plot.metric if self._view and self._view.plot else None)
        self._runs = {status.name: self._cached(status, likely) for status in statuses}
        runs = self._runs.values()
        metrics = list(dict.fromkeys(each for run in runs for each in run.metrics))
        plots = _plots(statuses[-1].method, metrics)
        plot = next((plot for plot in plots if plot.metric == metric), plots[0] if plots else None)
        curves = {}
        if plot:
            curves = {name: self._curve(run, plot.metric) for name, run in self._runs.items()}
        self._view = GroupView(name, [run.result for run in runs], plots, plot, curves)
        return self._view

    def _cached(self, status: Status, metric: str | None) -> _CachedRun:
        """Opening a run costs the most, so the curve that will likely be drawn is read too."""
        cached = self._runs.get(status.name)
        if cached and cached.result.status == status:
            return cached
        cached = _CachedRun(RunResult(status, {}, {}))
        with suppress(PrefdeskError, OSError), self._open(status) as run:
            cached = _CachedRun(RunResult.of(run, status), run.metric_names())
            if metric:
                cached.read_curve(run, metric)
        return cached

    def _curve(self, cached: _CachedRun, metric: str) -> Curve:
        if cached.metric != metric and metric in cached.metrics:
            with suppress(PrefdeskError, OSError), self._open(cached.result.status) as run:
                cached.read_curve(run, metric)
        return cached.curve if cached.metric == metric else _NO_CURVE

    def _open(self, status: Status) -> RunFolder:
        return RunFolder(self._project / "runs" / status.name)


def _plots(method_name: str, metrics: Sequence[str]) -> list[PlotSpec]:
    """Those on held-out data come first."""
    method = method_of(method_name)
    main = method.main_plots(metrics, audited=False)
    specs = *main, *further_plots(metrics, main, method.more_plots), *term_plots(metrics)
    # A run's own interval is not drawn here, so its title must not promise it.
    plain = (replace(spec, title=spec.title.partition(", with ")[0]) for spec in specs)
    return sorted(logged(plain, metrics), key=lambda spec: not spec.metric.startswith("held_out"))

"""Runs side by side: the settings on which they differ, and their headline figures."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from prefdesk.domain.content import Json, content_id
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.runs.audits.results import read_audits
from prefdesk.runs.scheduler.queue import list_runs
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import HeadlineFigure, audited_figure, headline_figure, state_line
from prefdesk.runs.sweeps.grid import value_text
from prefdesk.store.store import Store


@dataclass(frozen=True)
class RunResult:
    """What a table of results needs of one run."""

    status: Status
    recipe: Json
    changes: Json  # the settings that were changed while it trained
    is_audited: bool = False  # at its last step
    win_rate: HeadlineFigure | None = None  # in that audit, once it is judged

    @classmethod
    def of(cls, run: RunFolder, status: Status) -> Self:
        result = cls(status, run.recipe, run.changes(status.step + 1))
        if not (status.report and status.step in run.audited_steps()):
            return result
        with Store(run.project) as store:
            audits = read_audits(run, store, status.step)
        return replace(result, is_audited=True, win_rate=audited_figure(status, audits))

    @classmethod
    def read(cls, project: Path, status: Status) -> Self:
        try:
            with RunFolder(project / "runs" / status.name) as run:
                return cls.of(run, status)
        except (PrefdeskError, OSError):  # its state says what is wrong with it
            return cls(status, {}, {})

    @property
    def figures(self) -> dict[str, HeadlineFigure]:
        both = self.win_rate, headline_figure(self.status)
        return {each.name: each for each in both if each and math.isfinite(each.value)}


class ResultColumn(NamedTuple):
    """A column of a `ResultsTable`. One of figures has an example of them, for their kind."""

    title: str
    figure: HeadlineFigure | None = None

    def text(self, value: Any) -> str:
        if value is None:
            return ""
        if not self.figure:
            return value_text(value)
        if self.figure.is_share:
            return f"{value:.1%}"
        return format(value, ".1e" if 0 < abs(value) < 0.0005 else "z,.3f")


class ResultRow(NamedTuple):
    """One run, or the runs that differ only in their seed. A cell without a value is None."""

    runs: tuple[str, ...]
    cells: tuple[Any, ...]


@dataclass(frozen=True)
class ResultsTable:
    """Settings and results, as values. Each `ResultColumn` says how its own are shown."""

    columns: tuple[ResultColumn, ...] = ()
    rows: tuple[ResultRow, ...] = ()

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self.columns]

    def sorted_by(self, column: int, *, descending: bool) -> Self:
        """Numbers go by size, also within names. Empty cells come last in both directions."""
        filled = [row for row in self.rows if row.cells[column] is not None]
        filled.sort(key=lambda row: _sort_key(row.cells[column]), reverse=descending)
        empty = (row for row in self.rows if row.cells[column] is None)
        return replace(self, rows=(*filled, *empty))

    def best_first(self, column: int) -> bool:
        """Whether that is the descending order."""
        figure = self.columns[column].figure
        return bool(figure and figure.higher_is_better)

    def as_json(self) -> list[Json]:
        return [
            dict(zip(self.titles, row.cells, strict=True)) | {"runs": list(row.runs)}
            for row in self.rows
        ]


def read_results(project: Path, names: Sequence[str]) -> list[RunResult]:
    """Of the named runs and sweeps, or without a name of all runs."""
    statuses = list_runs(project)
    known = dict.fromkeys(name for s in statuses for name in (s.sweep, s.name) if name)
    for name in (name for name in names if name not in known):
        raise PrefdeskError(f"No run or sweep is named {name!r}: {suggest(name, known)}")
    chosen = [s for s in statuses if not names or s.name in names or s.sweep in names]
    return [RunResult.read(project, status) for status in chosen]


def results_table(project: Path, names: Sequence[str], *, means: bool = False) -> ResultsTable:
    results = read_results(project, names)
    return table_of_means(results) if means else table_of_runs(results)


def table_of_runs(results: Sequence[RunResult]) -> ResultsTable:
    keys, settings = _varied_settings(results)
    figures = _figure_columns(results)
    rows = []
    for result, own in zip(results, settings, strict=True):
        status = result.status
        known = {name: figure.value for name, figure in result.figures.items()}
        values = (known.get(column.title) for column in figures)
        state = status.state if status.state == "done" else state_line(status)
        rows.append(ResultRow((status.name,), (status.name, state, *values, *map(own.get, keys))))
    columns = ResultColumn("run"), ResultColumn("state"), *figures, *map(ResultColumn, keys)
    return ResultsTable(columns, tuple(rows))


def table_of_means(results: Sequence[RunResult]) -> ResultsTable:
    """A row for each set of runs that differ only in their seed.

    A mean and its sample standard deviation are over those that are `done`, since one that was
    stopped has trained for less.
    """
    keys, settings = _varied_settings(results)
    keys = [key for key in keys if key != "seed"] or ["recipe"]
    figures = _figure_columns(results)
    groups: dict[str, tuple[list[Any], list[RunResult]]] = {}
    for result, own in zip(results, settings, strict=True):
        values = [own.get(key) for key in keys]
        status = result.status
        alike = content_id(values, status.method, status.parent if status.forked else None)
        groups.setdefault(alike, (values, []))[1].append(result)
    rows = []
    for values, members in groups.values():
        done = [member for member in members if member.status.state == "done"]
        summaries = (cell for column in figures for cell in _mean_and_sd(done, column.title))
        names = tuple(member.status.name for member in members)
        rows.append(ResultRow(names, (*values, *summaries, len(done), len(members))))
    columns = list(map(ResultColumn, keys))
    for column in figures:
        assert column.figure is not None
        title = "sd" if len(figures) == 1 else f"sd of {column.title}"
        columns += [column, ResultColumn(title, column.figure._replace(higher_is_better=False))]
    return ResultsTable((*columns, ResultColumn("done"), ResultColumn("seeds")), tuple(rows))


def _mean_and_sd(results: Sequence[RunResult], name: str) -> tuple[float | None, float | None]:
    figures = (result.figures.get(name) for result in results)
    values = [figure.value for figure in figures if figure]
    mean = statistics.fmean(values) if values else None
    return mean, statistics.stdev(values) if len(values) > 1 else None


def _figure_columns(results: Sequence[RunResult]) -> list[ResultColumn]:
    """One for each kind of headline, so that an accuracy is never sorted among losses."""
    figures = {name: figure for result in results for name, figure in result.figures.items()}
    return [ResultColumn(name, figure._replace(value=0)) for name, figure in figures.items()]


def _varied_settings(results: Sequence[RunResult]) -> tuple[list[str], list[Json]]:
    """The keys to show, and each run's settings.

    For the runs of one sweep, those are its grid's. Otherwise they are the keys on which runs of
    one method differ. A setting that was changed in training is shown from its first value on.
    """
    settings = []
    for result in results:
        status = result.status
        own = {"recipe": status.based_on or status.method} | result.recipe | (status.swept or {})
        for key, value in result.changes.items():
            own[key] = f"{value_text(own[key])} → {value_text(value)}" if key in own else value
        settings.append(own)
    sweeps = {result.status.sweep for result in results}
    if len(sweeps) == 1 and None not in sweeps:
        named = (key for each in results for key in (*(each.status.swept or ()), *each.changes))
        return list(dict.fromkeys(named)), settings
    varied = {"recipe": None} if len({own["recipe"] for own in settings}) > 1 else {}
    firsts: dict[str, Json] = {}
    for result, own in zip(results, settings, strict=True):
        if result.recipe:
            first = firsts.setdefault(result.status.method, own)
            varied |= dict.fromkeys(key for key in own | first if own.get(key) != first.get(key))
    return list(varied), settings


def _sort_key(value: Any) -> tuple[float, list[Any]]:
    if isinstance(value, int | float):
        return value, []
    parts = re.split(r"(\d{1,30})", value_text(value).casefold())
    return math.inf, [int(part) if place % 2 else part for place, part in enumerate(parts)]

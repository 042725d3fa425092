"""Scores of single replies, kept until a file ends and then ranked within each task."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from statistics import fmean
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.exchange_reader import Line
from prefdesk.formats.findings import Findings
from prefdesk.formats.layouts.lines import ranking
from prefdesk.formats.rater_files import NO_KEY
from prefdesk.model.case import Case
from prefdesk.model.content import Json
from prefdesk.model.judgement import Ranking
from prefdesk.model.task import Task
from prefdesk.store.scratch import Scratch

LONE_SCORES = "scores with no other to rank against; 'grade' would keep them"


class Scores(closing[Scratch]):
    def __init__(self) -> None:
        self._kept = Scratch()
        super().__init__(self._kept)

    def add(self, line: Line, scores: Sequence[Json], file_key: Callable[[], str]) -> None:
        ids = dict(zip(line.names, (each.id for each in line.case.trajectories), strict=True))
        for score in scores:
            judge = {key: score.get(key) for key in ("by", "origin") if score.get(key)}
            Ranking.parse({"order": [["a"], ["b"]]} | judge)  # so that a fault has its row
            if score["on"] not in ids:
                raise BadInput("has a score, but no reply")
            key = [line.case.task.id, judge]
            file = NO_KEY if "by" in judge else file_key()
            self._kept.add(key, [ids[score["on"]], score["value"], line.case.task.body, file])

    def rankings(self, findings: Findings) -> Iterator[tuple[str, Line]]:
        """Each with the key of its file."""
        for (_, judge), group in self._kept.groups():
            for rows in _by_rater(group):
                if line := _ranked(rows, judge, findings):
                    yield rows[0][3], line


def _by_rater(rows: Sequence[Any]) -> list[Sequence[Any]]:
    """Files that score the same reply are different raters'. Others are parts of one data set."""
    files = defaultdict(list)
    for row in rows:
        files[row[3]].append(row)
    scored = {(trajectory, file) for trajectory, _, _, file in rows}
    has_overlap = len(scored) > len({trajectory for trajectory, _ in scored})
    return list(files.values()) if has_overlap else [rows]


def _ranked(rows: Sequence[Any], judge: Json, findings: Findings) -> Line | None:
    values: dict[str, list[float]] = defaultdict(list)
    for trajectory, value, *_ in rows:
        values[trajectory].append(value)
    if len(values) < 2:
        findings.leave_out(LONE_SCORES)
        return None
    if len(values) < len(rows):
        findings.note("Where one judge scored a reply several times, the mean ranks it")
    scores = {trajectory: fmean(values[trajectory]) for trajectory in sorted(values)}
    said = Ranking.parse(ranking(scores) | judge)
    return Line(Case(Task(**rows[0][2]), judgements=(said,)), ())

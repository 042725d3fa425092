"""Scores of single replies, kept until a file ends and then ranked within each task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from statistics import fmean

from prefdesk.errors import BadInput
from prefdesk.formats.exchange_reader import Line
from prefdesk.formats.findings import Findings
from prefdesk.formats.layouts.lines import ranking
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

    def add(self, line: Line, scores: Sequence[Json]) -> None:
        ids = dict(zip(line.names, (each.id for each in line.case.trajectories), strict=True))
        for score in scores:
            judge = {key: score.get(key) for key in ("by", "origin") if score.get(key)}
            Ranking.parse({"order": [["a"], ["b"]]} | judge)  # so that a fault has its row
            if score["on"] not in ids:
                raise BadInput("has a score, but no reply")
            key = [line.case.task.id, judge]
            self._kept.add(key, [ids[score["on"]], score["value"], line.case.task.body])

    def rankings(self, findings: Findings) -> Iterator[Line]:
        for (_, judge), rows in self._kept.groups():
            values: dict[str, list[float]] = defaultdict(list)
            for trajectory, value, _ in rows:
                values[trajectory].append(value)
            if len(values) < 2:
                findings.leave_out(LONE_SCORES)
                continue
            if len(values) < len(rows):
                findings.note("Where one judge scored a reply several times, the mean ranks it")
            scores = {trajectory: fmean(values[trajectory]) for trajectory in sorted(values)}
            said = Ranking.parse(ranking(scores) | judge)
            yield Line(Case(Task(**rows[0][2]), judgements=(said,)), ())

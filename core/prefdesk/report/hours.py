"""Each annotator's items and hours, and their table for a spreadsheet."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields
from datetime import date
from statistics import median

from prefdesk.domain.content import printable
from prefdesk.domain.roster import name_key
from prefdesk.domain.votes import PEOPLE
from prefdesk.formats.write.text_files import inert
from prefdesk.quality.gathering import QualityData
from prefdesk.report.naming import ReportNames
from prefdesk.store.queries.timings import answer_timings, event_timings
from prefdesk.store.store import Store

CAP_MINUTES = 10


@dataclass(frozen=True)
class AnnotatorHours:
    """One person's row. Its fields are the CSV's columns. Hours are None if nothing was timed."""

    annotator: str
    items: int
    skips: int
    timed_answers: int
    hours: float | None  # all of them, with `other_hours`
    capped_hours: float | None  # the same, with no answer longer than CAP_MINUTES
    other_hours: float | None  # on practice and on writing rubrics
    median_seconds: float | None  # of an answer
    first_day: str | None
    last_day: str | None


@dataclass
class _Work:
    name: str | None = None
    items: int = 0
    skips: int = 0
    days: set[date] = field(default_factory=set)
    answers: list[float] = field(default_factory=list)
    other: list[float] = field(default_factory=list)


def annotator_hours(
    store: Store, gathered: QualityData, names: ReportNames
) -> list[AnnotatorHours]:
    """A row for everyone on the roster or with any work, by the name that is shown."""
    work: dict[str, _Work] = defaultdict(_Work)

    def of(name: str | None) -> _Work:
        own = work[name_key(name or "")]
        own.name = own.name or name
        return own

    for member in store.roster().members:
        of(member.name)
    for panel in filter(None, map(gathered.panels.get, PEOPLE)):
        for name, number in panel.numbers.items():
            own = of(name)
            pace = panel.paces[number]
            own.items += pace.items
            own.skips += pace.skips
            own.days.update(pace.days)
    for name, seconds in answer_timings(store):
        of(name).answers.append(seconds)
    for name, seconds in event_timings(store):
        of(name).other.append(seconds)
    rows = (_row(names.judge(own.name), own) for own in work.values())
    return sorted(rows, key=lambda row: name_key(row.annotator))


def hours_csv(rows: Sequence[AnnotatorHours]) -> str:
    """With the byte order mark that Excel needs. No name is taken for a formula."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerow(x.name for x in fields(AnnotatorHours))
    for row in rows:
        name = inert(" ".join(printable(row.annotator).split()))
        csv.writer(stream, lineterminator="\n").writerow([name, *astuple(row)[1:]])
    return "\ufeff" + stream.getvalue()


def _row(name: str, work: _Work) -> AnnotatorHours:
    capped = [min(seconds, CAP_MINUTES * 60) for seconds in work.answers]
    return AnnotatorHours(
        name,
        work.items,
        work.skips,
        len(work.answers),
        _hours(work.answers + work.other),
        _hours(capped + work.other),
        _hours(work.other),
        round(float(median(work.answers)), 1) if work.answers else None,
        min(work.days).isoformat() if work.days else None,
        max(work.days).isoformat() if work.days else None,
    )


def _hours(seconds: Sequence[float]) -> float | None:
    return round(sum(seconds) / 3600, 4) if seconds else None

"""What all of the report's sections are written from."""

from dataclasses import dataclass

from prefdesk.quality.report import Report
from prefdesk.report.counting import DataCounts, LabelCounts
from prefdesk.report.hours import AnnotatorHours
from prefdesk.report.naming import ReportNames
from prefdesk.store.store import Store
from prefdesk.system.progress import CancelCheck


@dataclass(frozen=True)
class ReportContext:
    """A snapshot of the project, and what has been counted of it."""

    store: Store
    names: ReportNames
    data: DataCounts
    labels: LabelCounts
    quality: Report
    hours: list[AnnotatorHours]
    check_cancelled: CancelCheck


def day_of(at: str | None) -> str:
    """The date of a stored time, as it was written."""
    return (at or "")[:10] or "–"

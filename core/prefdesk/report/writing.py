"""Writing the report and the table of hours. Either appears only when both are whole."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from prefdesk.errors import BadInput
from prefdesk.quality.report import report_of
from prefdesk.report.context import ReportContext
from prefdesk.report.counting import count_data, count_labels
from prefdesk.report.hours import AnnotatorHours, annotator_hours, hours_csv
from prefdesk.report.naming import ReportNames
from prefdesk.report.page import report_page
from prefdesk.store.folder.outputs import Kind, Outputs
from prefdesk.store.store import Store
from prefdesk.system.files import replacing
from prefdesk.system.progress import Progress, no_progress

_ENDINGS: dict[Kind, tuple[str, ...]] = {"report": (".html", ".htm"), "hours": (".csv",)}
_TITLES = {"report": "The report is a web page", "hours": "The table of hours is CSV"}


@dataclass(frozen=True)
class ReportRequest:
    """Which files to write, whether with real names, and whether over a user's own."""

    page: Path | None = None
    hours: Path | None = None
    names: bool = False
    force: bool = False

    @property
    def files(self) -> dict[Kind, Path]:
        given: dict[Kind, Path | None] = {"report": self.page, "hours": self.hours}
        return {kind: path.expanduser() for kind, path in given.items() if path}

    def check(self, project: Path) -> None:
        """Raises unless each file may be written."""
        for kind, path in self.files.items():
            Outputs(project, kind, self.force).check(path)
            if path.suffix.lower() not in _ENDINGS[kind]:
                raise BadInput(f"{_TITLES[kind]}, so {path.name} should end in {_ENDINGS[kind][0]}")


@dataclass(frozen=True)
class WrittenReport:
    """The files that were written, and the rows of the table of hours."""

    files: list[str]
    annotators: list[AnnotatorHours]


def write_report(
    store: Store, request: ReportRequest, progress: Progress = no_progress
) -> WrittenReport:
    """Of the project as it stands now, whatever is labelled meanwhile. `progress` may cancel it."""
    request.check(store.folder)
    texts: dict[Kind, str] = {}
    with Store(store.folder, as_of=store.clock()) as snapshot:
        names = ReportNames(snapshot, lambda: progress(0), is_named=request.names)
        labels = count_labels(snapshot, lambda done, _="": progress(0.2 + done * 0.4))
        hours = annotator_hours(snapshot, labels.whole, names)
        texts["hours"] = hours_csv(hours)
        if request.page:
            data = count_data(snapshot, lambda done, _="": progress(0.6 + done * 0.2))
            quality = report_of(labels.whole, lambda: progress(0.8))
            texts["report"] = report_page(
                ReportContext(snapshot, names, data, labels, quality, hours, lambda: progress(0.9))
            )
    progress(1)
    with ExitStack() as stack:
        for kind, path in request.files.items():
            outputs = Outputs(store.folder, kind, request.force)
            place = stack.enter_context(outputs.writing(path, is_empty=False))
            stream = stack.enter_context(replacing(place))
            stream.write(texts[kind])
            stream.flush()
    return WrittenReport([str(path) for path in request.files.values()], hours)

"""Imports and exports from the window: one at a time, in the background, with progress."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QUrl, Signal
from PySide6.QtGui import QDesktopServices

from prefdesk.errors import BadInput, Cancelled, describe
from prefdesk.store.store import Store
from prefdesk.system.wording import count
from prefdesk_app.background import BackgroundTask, with_own_store
from prefdesk_app.widgets.notice import Notice

if TYPE_CHECKING:
    from prefdesk.formats.read.options import ReadOptions
    from prefdesk.formats.write.exporting import ExportOptions
    from prefdesk.report.writing import ReportRequest

# Gives a headline, and any lines to go under it.
_Work = Callable[[Store], list[str]]


class TransferQueue(QObject):
    """Runs imports and exports in order, and reports on them in a notice.

    The readers and writers load on first use, to keep the start short.
    """

    # Each gives a path, the options that it was tried with, and the question that stopped it.
    needs_mapping = Signal(object, object, str)
    meets_earlier = Signal(object, object, str, bool)

    def __init__(self, project: Path, notice: Notice, parent: QObject) -> None:
        super().__init__(parent)
        self._project = project
        self._notice = notice
        self._waiting: deque[tuple[str, Path, _Work]] = deque()
        self._verb = ""
        self._path = Path()
        self._results: list[str] = []
        self._failures: list[str] = []
        self._partly_bad: list[tuple[Path, ReadOptions]] = []
        self._with_erased: list[tuple[Path, ReadOptions]] = []
        self._conflicting: list[tuple[Path, ReadOptions]] = []
        self._options: ReadOptions | None = None  # of the file import in hand
        self._page: Path | None = None  # a report that was just written
        self.work = BackgroundTask(self)
        self.work.progressed.connect(self._progress)
        self.work.finished.connect(self._finished)
        self.work.failed.connect(self._failed)
        notice.cancelled.connect(self._cancel)

    def import_files(self, paths: Sequence[Path], options: "ReadOptions | None" = None) -> None:
        """Without `options`, a file whose layout is not known goes to the import dialog."""
        from prefdesk.formats.read.options import ReadOptions

        options = options or ReadOptions(guessing=False, together=tuple(paths))
        self._waiting.extend(("import", p, partial(self._import, p, options)) for p in paths)
        self._next()

    def export(self, path: Path, format: str, options: "ExportOptions") -> None:
        self.start("export", path, partial(self._export, path, format, options))

    def report(self, request: "ReportRequest") -> None:
        self.start("export", next(iter(request.files.values())), partial(self._report, request))

    def start(self, verb: str, path: Path, work: _Work) -> None:
        self._waiting.append((verb, path, work))
        self._next()

    def _import(self, path: Path, options: "ReadOptions", store: Store) -> list[str]:
        from prefdesk.formats.read.importing import import_file
        from prefdesk_app.transfer.advice import in_dialog_words

        self._options = options
        report = import_file(store, path, options, self.work.report)
        if report.erased:
            self._with_erased.append((path, options))
        if report.conflicts:
            self._conflicting.append((path, options))
        details = [in_dialog_words(line, path) for line in report.details()]
        # With nothing to add to the headline, the notice goes by itself.
        return [f"{path.name}: {report.summary()}.", *(details if len(details) > 1 else [])]

    def _export(self, path: Path, format: str, options: "ExportOptions", store: Store) -> list[str]:
        from prefdesk.formats.write.exporting import export

        report = export(store, path, format, options, self.work.report)
        lost = [f"Left out: {'; '.join(report.losses())}."] if report.left_out else []
        files = " and ".join(Path(file).name for file in report.files)
        return [f"Wrote {count(report.lines, 'row')} to {files}.", *lost, *report.name_notes]

    def _report(self, request: "ReportRequest", store: Store) -> list[str]:
        from prefdesk.report.writing import write_report

        files = write_report(store, request, self.work.report).files
        self._page = request.files.get("report")
        how = f"Annotators go by {'their real names' if request.names else 'pseudonyms'}."
        return [f"Wrote {' and '.join(Path(file).name for file in files)}.", how]

    def _skip_bad(self, imports: Sequence[tuple[Path, "ReadOptions"]]) -> None:
        for path, options in imports:
            self.import_files([path], replace(options, skip_bad=True))

    def _include_erased(self, imports: Sequence[tuple[Path, "ReadOptions"]]) -> None:
        for path, options in imports:
            self.import_files([path], replace(options, include_erased=True))

    def _replace(self, imports: Sequence[tuple[Path, "ReadOptions"]]) -> None:
        for path, options in imports:
            self.import_files([path], replace(options, replace=True))

    def _next(self) -> None:
        if self.work.busy:
            return
        if not self._waiting:
            show = self._notice.show_failure if self._failures else self._notice.show_result
            if lines := self._failures + self._results:
                show(lines[0], "\n".join(lines[1:8] + (["…"] if len(lines) > 8 else [])))
            else:
                self._notice.hide()
            if self._page:
                address = QUrl.fromLocalFile(self._page)
                self._notice.show_action(
                    "Open the report", lambda: QDesktopServices.openUrl(address)
                )
                self._page = None
            if self._with_erased:
                again = partial(self._include_erased, self._with_erased)
                self._notice.show_action("It is cleaned: import them too", again)
                self._with_erased = []
            if self._partly_bad:
                again = partial(self._skip_bad, self._partly_bad)
                self._notice.show_action("Import the good records", again)
            elif self._conflicting:
                self._notice.show_action(
                    "Take the file’s values", partial(self._replace, self._conflicting)
                )
            self._conflicting = []
            self._results = []
            self._failures = []
            self._partly_bad = []
            return
        self._verb, self._path, work = self._waiting.popleft()
        self._options = None
        self._progress(0)
        self.work.start(with_own_store(self._project, work))

    def _progress(self, done: float, stage: str = "") -> None:
        self._notice.show_progress(f"{self._verb.capitalize()}ing {self._path.name}", done)

    def _cancel(self) -> None:
        self._waiting.clear()
        self.work.cancel()

    def _finished(self, lines: list[str]) -> None:
        self._results += lines
        self._next()

    def _failed(self, error: Exception) -> None:
        from prefdesk.formats.read import boundary
        from prefdesk.formats.read.planning import NeedsMapping
        from prefdesk.formats.read.rereading.rereading import EarlierReadingStands

        in_dialog = (boundary.OPTION, "--encoding", "--values", "--part")
        needs_dialog = isinstance(error, NeedsMapping) or any(x in str(error) for x in in_dialog)
        outcome = f"{self._path.name} was not {self._verb}ed"
        if isinstance(error, Cancelled):
            self._results.append(f"Cancelled: {outcome}.")
        elif isinstance(error, EarlierReadingStands):
            self.meets_earlier.emit(self._path, self._options, error.reason, error.can_replace)
        elif needs_dialog and self._options:
            self.needs_mapping.emit(self._path, self._options, str(error))
        else:
            why = describe(error).replace(str(self._path), self._path.name)
            is_partly_bad = isinstance(error, BadInput) and self._verb == "import"
            self._failures += [f"{outcome}, and nothing changed.", why]
            if is_partly_bad and self._options:
                self._partly_bad.append((self._path, self._options))
        self._next()

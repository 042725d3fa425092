"""Imports and exports from the window: one at a time, in the background, with progress."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from prefdesk.errors import BadInput, Cancelled, PrefdeskError, describe
from prefdesk.formats.exporting import export
from prefdesk.formats.importing import import_file
from prefdesk.formats.reading import ReadOptions
from prefdesk.store.store import Store
from prefdesk.wording import count
from prefdesk_app.background import Background
from prefdesk_app.widgets.notice import Notice

# Gives a headline, and any lines to go under it.
_Work = Callable[[Store], list[str]]


class Transfers(QObject):
    def __init__(self, project: Path, notice: Notice, parent: QObject) -> None:
        super().__init__(parent)
        self._project, self._notice = project, notice
        self._waiting: deque[tuple[str, Path, _Work]] = deque()
        self._verb, self._path = "", Path()
        self._results: list[str] = []
        self._failures: list[str] = []
        self._partly_bad: list[Path] = []
        self.work = Background(self)
        self.work.progressed.connect(self._progress)
        self.work.finished.connect(self._finished)
        self.work.failed.connect(self._failed)
        notice.cancelled.connect(self._cancel)

    def import_files(self, paths: Sequence[Path], *, skip_bad: bool = False) -> None:
        options = ReadOptions(skip_bad=skip_bad)
        self._waiting.extend(("import", p, partial(self._import, p, options)) for p in paths)
        self._next()

    def export(self, path: Path, format: str) -> None:
        self.start("export", path, partial(self._export, path, format))

    def start(self, verb: str, path: Path, work: _Work) -> None:
        self._waiting.append((verb, path, work))
        self._next()

    def _import(self, path: Path, options: ReadOptions, store: Store) -> list[str]:
        report = import_file(store, path, options, self.work.report)
        return [f"{path.name}: {report.summary()}.", *report.notes]

    def _export(self, path: Path, format: str, store: Store) -> list[str]:
        report = export(store, path, format, progress=self.work.report)
        lost = [f"Left out: {'; '.join(report.losses())}."] if report.left_out else []
        return [f"Wrote {count(report.lines, 'line')} to {path.name}.", *lost]

    def _next(self) -> None:
        if self.work.busy:
            return
        if not self._waiting:
            show = self._notice.show_failure if self._failures else self._notice.show_result
            if lines := self._failures + self._results:
                show(lines[0], "\n".join(lines[1:8] + ["…"] * (len(lines) > 8)))
            if self._partly_bad:
                again = partial(self.import_files, self._partly_bad, skip_bad=True)
                self._notice.offer("Import the good records", again)
            self._results, self._failures, self._partly_bad = [], [], []
            return
        self._verb, self._path, work = self._waiting.popleft()
        self._progress(0)

        def with_own_store() -> list[str]:
            with Store(self._project) as store:
                return work(store)

        self.work.start(with_own_store)

    def _progress(self, done: float) -> None:
        self._notice.show_progress(f"{self._verb.capitalize()}ing {self._path.name}", done)

    def _cancel(self) -> None:
        self._waiting.clear()
        self.work.cancel()

    def _finished(self, lines: list[str]) -> None:
        self._results += lines
        self._next()

    def _failed(self, error: Exception) -> None:
        outcome = f"{self._path.name} was not {self._verb}ed"
        if isinstance(error, Cancelled):
            self._results.append(f"Cancelled: {outcome}.")
        else:
            why = describe(error).replace(str(self._path), self._path.name)
            self._failures += [f"{outcome}, and nothing changed.", why]
            self._partly_bad += [self._path] if isinstance(error, BadInput) else []
        self._next()
        if not isinstance(error, Cancelled | PrefdeskError | OSError):
            raise error

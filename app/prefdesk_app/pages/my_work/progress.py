"""An annotator's progress, in a line and a bar."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.errors import describe
from prefdesk.labeling.feedback.own_progress import OwnProgress, own_progress
from prefdesk.system.wording import duration
from prefdesk_app.background import LatestTask, with_own_store
from prefdesk_app.widgets.basics import Label, column, fill, progress_bar, row


class ProgressHeader(QWidget):
    """The page's title, with figures that are counted in the background."""

    def __init__(self, project: Path) -> None:
        super().__init__()
        self._project = project
        self.figures = Label("Counting…", "muted")
        self._bar = progress_bar("Items done")
        self.counter = LatestTask(self)
        self.counter.finished.connect(self._show)
        self.counter.failed.connect(lambda error: self.figures.setText(describe(error)))
        fill(self, column(row(Label("My work", "title"), None, self.figures), self._bar, gap=6))

    def recount(self, annotator: str) -> None:
        count = partial(own_progress, annotator=annotator)
        self.counter.submit(with_own_store(self._project, count))

    def _show(self, progress: OwnProgress) -> None:
        parts = [f"{progress.done:,} of {progress.total:,} done", f"{progress.today:,} today"]
        if progress.pace is not None:
            parts.append(f"{duration(max(progress.pace, 1))} each")
            if left := progress.total - progress.done:
                parts.append(f"about {duration(max(progress.pace, 1) * left)} left")
        self.figures.setText(" · ".join(parts))
        self._bar.setRange(0, max(progress.total, 1))
        self._bar.setValue(progress.done)

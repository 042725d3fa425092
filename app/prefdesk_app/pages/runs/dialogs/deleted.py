"""The list of deleted runs, to bring one back or to give back its room."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QWidget

from prefdesk.errors import describe
from prefdesk.runs.deleting import purge_runs, undelete_run
from prefdesk.runs.scheduler.run_names import free_name, name_problem
from prefdesk.runs.state.deleted import KEPT_DAYS, DeletedRun, deleted_runs, local_time
from prefdesk.runs.state.folder import read_statuses
from prefdesk.system.files import size_of
from prefdesk.system.wording import count, file_size
from prefdesk_app.background import BackgroundTask
from prefdesk_app.pages.runs.detail.tables import TextTable
from prefdesk_app.pages.runs.feed import RunCommand
from prefdesk_app.widgets.basics import Label, button, card, column, row
from prefdesk_app.widgets.dialogs import Dialog, confirm

_COLUMNS = ("Run", "Deleted", "Kept until", "Size")
_ABOUT = (
    f"A deleted run is kept for {KEPT_DAYS} days. It comes back with its curves and models, and "
    "its open pairs return to the annotators' queue."
)
_Sizes = dict[DeletedRun, int]


class DeletedRunsDialog(Dialog):
    """Lists the deleted runs with their sizes, and restores or purges them."""

    def __init__(
        self, parent: QWidget, project: Path, submit: Callable[[RunCommand], None]
    ) -> None:
        super().__init__(parent, "Deleted runs")
        self._project = project
        self._sizes: _Sizes = {}
        self.table = TextTable("Deleted runs")
        self._none = Label("No deleted run is kept.", "muted")
        self._none.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._none.hide()
        self.problem = Label(look="error", wrap=True)
        self.problem.hide()
        self.purge = button("Delete for good…", lambda: self._ask_purge([self._chosen]))
        self.purge_all = button("Delete all…", lambda: self._ask_purge(list(self._sizes)))
        listed = card(column(self.table, self._none), 6, 4)
        self.lay_out(
            Label(_ABOUT, wrap=True),
            listed,
            self.problem,
            verb="Bring back",
            cancel="Close",
            grow=listed,
            note=row(self.purge, self.purge_all, None, gap=8),
        )
        self.resize(640, 420)
        self.work = BackgroundTask(self)
        self.work.finished.connect(self._show)
        self.work.failed.connect(self._fail)
        self.finished.connect(self.work.abandon)
        self.table.itemSelectionChanged.connect(self._update_controls)
        self.accepted.connect(lambda: submit(partial(bring_back, project, self._chosen)))
        self._purge([])

    @property
    def _chosen(self) -> DeletedRun:
        return list(self._sizes)[self.table.currentRow()]

    def _ask_purge(self, runs: list[DeletedRun]) -> None:
        what = runs[0].name if len(runs) == 1 else count(len(runs), "run")
        size = file_size(sum(self._sizes[run] for run in runs))
        text = f"That frees {size}, and cannot be undone."
        purge = partial(self._purge, runs)
        confirm(self, f"Delete {what} for good?", text, "Delete", purge, is_final=True)

    def _purge(self, runs: list[DeletedRun]) -> None:
        """And then lists those that are left."""
        project = self._project

        def work() -> _Sizes:
            purge_runs(project, [run.path.name for run in runs])
            return {run: size_of(run.path) for run in deleted_runs(project)}

        self.problem.hide()
        self.work.start(work)
        self._update_controls()

    def _show(self, sizes: _Sizes) -> None:
        self._sizes = sizes
        rows = [
            [run.name, local_time(run.deleted_at), local_time(run.expires_at), file_size(size)]
            for run, size in sizes.items()
        ]
        self.table.show_rows(_COLUMNS, rows)
        header = self.table.horizontalHeader()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.setVisible(bool(rows))
        self._none.setVisible(not rows)
        self.table.selectRow(0)
        self._update_controls()

    def _fail(self, error: Exception) -> None:
        self.problem.setText(describe(error))
        self.problem.show()
        self._update_controls()

    def _update_controls(self) -> None:
        is_chosen = bool(self.table.selectedItems()) and not self.work.busy
        self.confirm.setEnabled(is_chosen)
        self.purge.setEnabled(is_chosen)
        self.purge_all.setEnabled(bool(self._sizes) and not self.work.busy)


def bring_back(project: Path, run: DeletedRun) -> str:
    """Under its own name, or with a number after it if that has been taken."""
    statuses = read_statuses(project)
    is_taken = bool(name_problem(run.name, statuses, project))
    name = free_name(run.name, statuses, project) if is_taken else None
    return undelete_run(project, run.path.name, name)

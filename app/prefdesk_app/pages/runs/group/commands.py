"""What can be done to the sweep on show, or to the runs that are chosen in its table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from prefdesk.runs import deleting
from prefdesk.runs.export.curves import WRITERS
from prefdesk.runs.export.results import write_results
from prefdesk.runs.state.deleted import KEPT_DAYS
from prefdesk.runs.sweeps import steering
from prefdesk.runs.sweeps.watching import ALL_RUNS, GroupView
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.runs.commands import save_png
from prefdesk_app.pages.runs.evaluation.start import EvaluateDialog, usual_subjects
from prefdesk_app.pages.runs.evaluation.subjects import can_evaluate
from prefdesk_app.pages.runs.feed import RunFeed
from prefdesk_app.pages.runs.group.view import GroupDetail
from prefdesk_app.transfer.queue import TransferQueue
from prefdesk_app.widgets.dialogs import choose_files, confirm

_NAMED = 8  # runs that a question lists


class GroupCommands:
    """The handlers of the Run menu, for a group of runs as the feed last saw it."""

    def __init__(
        self,
        detail: GroupDetail,
        project: Path,
        feed: RunFeed,
        transfers: TransferQueue,
        view: GroupView,
    ) -> None:
        self._detail = detail
        self._project = project
        self._feed = feed
        self._transfers = transfers
        self._view = view

    def handlers(self) -> Handlers:
        view = self._view
        is_sweep = view.name != ALL_RUNS
        own = [result.status for result in view.results] if is_sweep else []
        runs = steering.latest_rounds(own, self._feed.statuses)
        is_active = any(run.active for run in runs)
        offered: dict[str, tuple[object, Callable[[], object]]] = {
            "pause_run": (is_active, partial(self._submit, steering.stop_sweep, pausing=True)),
            "resume_run": (
                any(run.resumable for run in runs),
                partial(self._submit, steering.resume_sweep),
            ),
            "stop_run": (
                is_active or any(run.state == "paused" for run in runs),
                partial(self._submit, steering.stop_sweep),
            ),
            "evaluate_runs": (
                any(can_evaluate(result.status) for result in view.results),
                self._evaluate,
            ),
            "delete_run": (is_sweep and not is_active, self._delete),
            "export_results": (True, self._export_results),
            "export_plots": (view.plot, self._export_picture),
            "export_csv": (view.plot, partial(self._export_curves, "csv", "-curves.csv")),
            "export_events": (view.plot, partial(self._export_curves, "tensorboard", "-events")),
        }
        return {name: handler for name, (applies, handler) in offered.items() if applies}

    def _submit(self, act: Callable[..., object], **options: bool) -> None:
        def command() -> None:
            act(self._project, self._view.name, **options)

        self._feed.submit(command)

    def _evaluate(self) -> None:
        feed = self._feed
        chosen = usual_subjects(self._detail.chosen_runs(), feed.statuses)
        EvaluateDialog(self._detail, self._project, feed.statuses, chosen, feed.choose).open()

    def _delete(self) -> None:
        names = self._detail.chosen_runs()
        if not names:
            return

        def command() -> None:
            for name in names:
                deleting.delete_run(self._project, name)

        more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
        text = (
            f"That is {', '.join(names[:_NAMED])}{more}. Their replies and labels stay in the "
            f"project. For {KEPT_DAYS} days, you can bring them back from Deleted runs."
        )
        title = f"Delete {count(len(names), 'run')} of {self._view.name}?"
        confirm(self._detail, title, text, "Delete", partial(self._feed.submit, command))

    def _export_results(self) -> None:
        table = self._detail.results.table
        self._export("-results.csv", partial(write_results, self._project, table, force=True))

    def _export_picture(self) -> None:
        """With the table, which is its legend."""
        self._export(".png", partial(save_png, self._detail.grab().toImage()))

    def _export_curves(self, kind: str, ending: str) -> None:
        names = self._detail.chosen_runs()
        report = self._transfers.work.report
        self._export(
            ending, lambda path: WRITERS[kind](self._project, names, path, report, force=True)
        )

    def _export(self, ending: str, write: Callable[[Path], object]) -> None:
        """The file dialog asks about a file that is there."""

        def work(path: Path, _: object) -> list[str]:
            write(path)
            return [f"Wrote {path.name}."]

        def chosen(paths: list[Path], _: str) -> None:
            self._transfers.start("export", paths[0], partial(work, paths[0]))

        stem = "runs" if self._view.name == ALL_RUNS else self._view.name.replace(".", "-")
        mode = QFileDialog.FileMode.AnyFile
        choose_files(self._detail, "Export", mode, chosen, save_as=stem + ending)

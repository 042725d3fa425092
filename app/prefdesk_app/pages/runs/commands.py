"""What can be done to the run on show, and doing it."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QImageWriter
from PySide6.QtWidgets import QFileDialog, QWidget

from prefdesk.domain.content import Json
from prefdesk.recipes.method import METHODS, method_of
from prefdesk.runs import deleting, housekeeping, steering
from prefdesk.runs.export.curves import WRITERS
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler import queue as control
from prefdesk.runs.sent_rollouts import send_rollouts
from prefdesk.runs.state import retention
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.state.record import Rollout
from prefdesk.runs.watching import RunView
from prefdesk.store.folder.project_files import refuse_project_file
from prefdesk.system.wording import count, file_size
from prefdesk_app.forms.server_trust import once_trusted
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.runs.dialogs.run_actions import (
    ChangeDialog,
    DeleteDialog,
    NoteDialog,
    RenameDialog,
    RetrainDialog,
)
from prefdesk_app.pages.runs.evaluation.start import EvaluateDialog, usual_subjects
from prefdesk_app.pages.runs.feed import RunFeed
from prefdesk_app.pages.runs.new_run.fork import ForkDialog
from prefdesk_app.pages.runs.remote.sharing import RunSharingDialog
from prefdesk_app.pages.runs.rollouts.gallery import RolloutGallery
from prefdesk_app.transfer.queue import TransferQueue
from prefdesk_app.widgets.dialogs import choose_files, confirm


class RunCommands:
    """The handlers of the Run menu, for one run as the feed last saw it."""

    def __init__(
        self,
        page: QWidget,
        project: Path,
        feed: RunFeed,
        transfers: TransferQueue,
        inference: InferenceClient,
        view: RunView,
    ) -> None:
        self._page = page
        self._project = project
        self._feed = feed
        self._transfers = transfers
        self._inference = inference
        self._view = view
        self._name = view.status.name

    def handlers(self, picture: QWidget) -> Handlers:
        view = self._view
        status = self._view.status
        page = self._page
        feed = self._feed
        queue = housekeeping.queue_order(feed.statuses)
        place = queue.index(status.name) if status.name in queue else None
        is_ours = not method_of(status.method).in_script
        learned = bool(view.reward and view.reward.runs)
        offered: dict[str, tuple[object, Callable[[], object]]] = {
            "pause_run": (
                status.active and not status.stop_by,
                lambda: self._submit(partial(control.stop_run, pausing=True)),
            ),
            "resume_run": (status.resumable and is_ours, self._resume),
            "stop_run": (
                status.state == "paused"
                or (status.active and (status.pausing or not status.stop_by)),
                lambda: self._submit(control.stop_run),
            ),
            "change_run": (
                view.settings and status.state != "done",
                lambda: ChangeDialog(
                    page, self._project, view, self._with(steering.change_run)
                ).open(),
            ),
            "evaluate_runs": (view.recipe, self._evaluate),
            "fork_run": (view.settings and view.checkpoints, self.fork),
            "retrain_run": (
                learned and view.review.best is not None and not status.successor,
                self._retrain,
            ),
            "run_sooner": (place, partial(self._move, queue, -1)),
            "run_later": (
                place is not None and place + 1 < len(queue),
                partial(self._move, queue, 1),
            ),
            "clone_run": (
                view.recipe
                and is_ours
                and status.method in METHODS
                and not METHODS[status.method].evaluates,
                partial(self.fork, 0),
            ),
            "rename_run": (
                not status.active,
                lambda: RenameDialog(
                    page, self._project, status.name, feed.statuses, self._rename
                ).open(),
            ),
            "share_run": (
                view.recipe,
                lambda: RunSharingDialog(
                    page, self._project, status.name, view.sharing, feed.submit
                ).open(),
            ),
            "note_run": (
                view.recipe,
                lambda: NoteDialog(page, status, self._with(housekeeping.set_note)).open(),
            ),
            "delete_run": (status.state != "running", self._delete),
            "export_plots": (view.curves, partial(self._export_picture, picture)),
            "export_csv": (view.curves, partial(self._export_curves, "csv", ".csv")),
            "export_events": (view.curves, partial(self._export_curves, "tensorboard", "-events")),
        }
        return {name: handler for name, (applies, handler) in offered.items() if applies}

    def fork(self, step: int | None = None) -> None:
        view = self._view
        if step is None:
            wanted = view.focus.step or view.review.best or max(view.checkpoints)
            step = min(view.checkpoints, key=lambda each: abs(each - wanted))

        def start(step: int, changes: Json, name: str) -> None:
            self._feed.submit(
                partial(steering.fork_run, self._project, self._name, step, changes, name)
            )

        ForkDialog(self._page, self._project, self._feed.statuses, view, step, start).open()

    def send(self, rollouts: Sequence[Rollout]) -> None:
        project = self._project
        name = self._name

        def work(_: object) -> list[str]:
            items = count(send_rollouts(project, name, rollouts), "item")
            return [f"Put {items} at the front of the annotators' queue."]

        self._transfers.start("import", Path(f"The rollouts of {name}"), work)

    def keep(self, rule: str) -> None:
        with RunFolder(run_path(self._project, self._name)) as run:
            steps = retention.unwanted(run, rule)
        apply = partial(self._with(housekeeping.keep_checkpoints), rule)
        if not steps:
            apply()
            return
        size = file_size(sum(self._view.checkpoints.get(step, 0) for step in steps))
        text = f"That frees {size}. They can no longer be tried, exported or forked from."
        confirm(self._page, f"Delete {count(len(steps), 'checkpoint')}?", text, "Delete", apply)

    def _submit(self, act: Callable[..., object], *more: object) -> None:
        """The same run stays on show."""

        def command() -> None:
            act(self._project, self._name, *more)

        self._feed.submit(command)

    def _with(self, act: Callable[..., object]) -> Callable[..., None]:
        return partial(self._submit, act)

    def _evaluate(self) -> None:
        """After an evaluation, it begins with the same runs and checkpoints."""
        statuses = self._feed.statuses
        runs = {status.name for status in statuses}
        earlier = [x for x in self._view.recipe.get("subjects", ()) if x.partition("@")[0] in runs]
        shown = [run.status.name for run in (self._view, *self._view.beside)]
        chosen = earlier or usual_subjects(shown, statuses)
        EvaluateDialog(self._page, self._project, statuses, chosen, self._feed.choose).open()

    def _retrain(self) -> None:
        def start(keep_changes: bool) -> None:
            retrain = partial(steering.retrain, keep_changes=keep_changes)
            self._feed.submit(lambda: str(retrain(self._project, self._name)["run"]))

        step = self._view.review.best_of(list(self._view.checkpoints)) or 0
        with RunFolder(run_path(self._project, self._name)) as run:
            plan = steering.RetrainPlan.of(run, step)
        if plan.later_changes or self._view.status.active:
            RetrainDialog(self._page, self._view.status, plan, start).open()
        else:
            start(keep_changes=True)

    def _release_files(self) -> None:
        """The inference process may have the run's weights mapped, or a clip may be playing.

        Windows then cannot move them.
        """
        if sys.platform == "win32":
            self._inference.interrupt()
            for gallery in self._page.findChildren(RolloutGallery):
                gallery.release()

    def _resume(self) -> None:
        self._release_files()
        with RunFolder(run_path(self._project, self._name)) as run:
            references = run.references()
        once_trusted(self._page, references, partial(self._submit, control.resume_run))

    def _rename(self, new: str) -> None:
        self._release_files()

        def command() -> str:
            housekeeping.rename_run(self._project, self._name, new)
            return new

        self._feed.submit(command)

    def _move(self, queue: list[str], by: int) -> None:
        order = [name for name in queue if name != self._name]
        order.insert(queue.index(self._name) + by, self._name)
        self._submit(lambda project, _: housekeeping.reorder_queue(project, order))

    def _delete(self) -> None:
        def delete(now: bool) -> None:
            self._release_files()
            self._submit(partial(deleting.delete_run, now=now))

        DeleteDialog(self._page, self._view, delete).open()

    def _export_picture(self, picture: QWidget) -> None:
        image = picture.grab().toImage()

        def write(path: Path, _: object) -> list[str]:
            save_png(image, path)
            return [f"Wrote {path.name}."]

        self._ask_place(".png", write)

    def _export_curves(self, kind: str, ending: str) -> None:
        names = [run.status.name for run in (self._view, *self._view.beside)]

        def write(path: Path, _: object) -> list[str]:
            # The file dialog has asked about a file that is there.
            WRITERS[kind](self._project, names, path, self._transfers.work.report, force=True)
            return [f"Wrote the curves of {', '.join(names)} to {path.name}."]

        self._ask_place(ending, write)

    def _ask_place(self, ending: str, write: Callable[[Path, object], list[str]]) -> None:
        def chosen(paths: list[Path], _: str) -> None:
            self._transfers.start("export", paths[0], partial(write, paths[0]))

        name = self._name.replace(".", "-") + ending
        choose_files(self._page, "Export", QFileDialog.FileMode.AnyFile, chosen, save_as=name)


def save_png(image: QImage, path: Path) -> None:
    """Through Python, whose errors say what went wrong."""
    refuse_project_file(path)
    data = QBuffer()
    QImageWriter(data, b"png").write(image)
    path.write_bytes(data.data().data())

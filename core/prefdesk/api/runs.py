"""`Project`'s methods for runs and sweeps."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from typing import Any

from prefdesk.api.base import PathLike, ProjectBase, with_its_plugins
from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.files import find_recipe
from prefdesk.runs import deleting, steering
from prefdesk.runs.evaluation.queueing import queue_recipe
from prefdesk.runs.export import model as model_export
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.remote import remote_runs, sharing
from prefdesk.runs.scheduler import queue
from prefdesk.runs.sent_rollouts import send_step
from prefdesk.runs.state import deleted
from prefdesk.runs.sweeps import steering as sweeps
from prefdesk.runs.sweeps.grid import Grid
from prefdesk.runs.sweeps.queueing import queue_sweep
from prefdesk.runs.sweeps.results import results_table


@with_its_plugins
class RunMethods(ProjectBase):
    """Queueing, steering, reading and exporting runs."""

    def start_run(self, recipe: PathLike, /, *, name: str | None = None, **keys: Any) -> str:
        """Queues a built-in recipe or a TOML file, with `keys` changed. Gives the run's name."""
        source = find_recipe(os.path.expanduser(recipe), self.folder)  # noqa: PTH111
        return queue_recipe(self.folder, source, keys, name)

    def sweep(
        self, recipe: PathLike, /, grid: Grid, *, name: str | None = None, **keys: Any
    ) -> Json:
        """Queues a run for each combination of the `grid`'s values. As `sweep --json`."""
        source = find_recipe(os.path.expanduser(recipe), self.folder)  # noqa: PTH111
        return queue_sweep(self.folder, source, grid, keys, name)._asdict()

    def wait_for_sweep(self, name: str, timeout: float | None = None) -> list[Json]:
        """Its `results` once all of its runs have ended, well or not: look at each `state`."""
        sweeps.wait_for_sweep(self.folder, name, timeout)
        return self.results(name)

    def stop_sweep(self, name: str) -> list[Json]:
        sweeps.stop_sweep(self.folder, name)
        return self.wait_for_sweep(name)

    def results(self, *names: str, means: bool = False) -> list[Json]:
        """As `results --json`: the settings and headline figures of sweeps and runs."""
        return results_table(self.folder, names, means=means).as_json()

    def runs(self) -> list[Json]:
        return [queue.status_json(status) for status in queue.list_runs(self.folder)]

    def run(self, name: str) -> Json:
        return queue.run_json(self.folder, name)

    def remote_runs(self) -> list[Json]:
        """Other machines' runs as of the last sync, with their curves, alarms and rollouts."""
        return [run.as_json(detailed=True) for run in remote_runs.remote_runs(self.folder)]

    def stop_remote(self, name: str, *, pause: bool = False) -> None:
        """Asks another machine's run to stop, or to `pause`. The next sync sends the request."""
        run = remote_runs.find_remote(self.folder, name)
        if not run:
            raise PrefdeskError(f"No run of another machine is named {name!r}")
        remote_runs.request_end(self.folder, run, "pause" if pause else "stop")

    def share_run(
        self,
        name: str,
        *,
        visible: bool | None = None,
        rollouts: bool | None = None,
        outside_prompts: bool | None = None,
        control: bool | None = None,
    ) -> Json:
        """As `share-run --json`."""
        return sharing.share_run(
            self.folder,
            name,
            visible=visible,
            rollouts=rollouts,
            outside_prompts=outside_prompts,
            control=control,
        ).as_json()

    def wait(self, name: str, timeout: float | None = None) -> Json:
        """The run once it has ended, well or not: look at its `state`."""
        queue.wait_for_run(self.folder, name, timeout=timeout)
        return self.run(name)

    def stop(self, name: str) -> Json:
        queue.stop_run(self.folder, name)
        return self.wait(name)

    def pause(self, name: str) -> Json:
        queue.stop_run(self.folder, name, pausing=True)
        return self.wait(name)

    def resume(self, name: str) -> None:
        """Queues it again, to go on from its newest checkpoint."""
        queue.resume_run(self.folder, name)

    def change_run(self, name: str, changes: Mapping[str, float]) -> None:
        """`learning_rate`, `kl_weight` or `weight.TERM`, from the run's next step."""
        steering.change_run(self.folder, name, changes)

    def fork(
        self, run: str, /, *, step: int | None = None, name: str | None = None, **keys: Any
    ) -> str:
        """Queues a run that goes on from a checkpoint, with `keys` changed. Gives its name."""
        return steering.fork_run(self.folder, run, step, keys, name)

    def plan_retrain(self, name: str, *, step: int | None = None) -> Json:
        """The `step` that `retrain` would go on from, and the `later_changes` made after it."""
        return asdict(steering.plan_retrain(self.folder, name, step))

    def retrain(self, name: str, *, step: int | None = None, keep_changes: bool = True) -> str:
        """Retrains its reward, and forks its best audited step against that. Gives the fork.

        `keep_changes` is whether settings that were changed after that step hold in the fork.
        """
        return str(steering.retrain(self.folder, name, step, keep_changes=keep_changes)["run"])

    def send_rollouts(self, name: str, *, step: int | None = None) -> int:
        return send_step(self.folder, name, step)

    def delete_run(self, name: str, *, now: bool = False) -> None:
        """It can be brought back for 7 days, unless it goes `now`."""
        deleting.delete_run(self.folder, name, now=now)

    def deleted_runs(self) -> list[Json]:
        return [run.dump() for run in deleted.deleted_runs(self.folder)]

    def undelete_run(self, name: str, *, new_name: str | None = None) -> str:
        """Brings back a deleted run, and gives its name."""
        return deleting.undelete_run(self.folder, name, new_name)

    def purge_runs(self, *names: str, all: bool = False) -> Json:
        """Removes the named deleted runs for good, or `all` of them."""
        return deleting.purge_runs(self.folder, None if all else names)

    def export_model(
        self, name: str, folder: PathLike, *, merged: bool = False, step: int | None = None
    ) -> Json:
        """A run's final model, or a policy's checkpoint at `step`, in a new or empty folder."""
        with closing(InferenceClient(self.folder)) as inference:
            return model_export.export_model(
                self.folder, name, os.fspath(folder), inference, merged=merged, step=step
            )

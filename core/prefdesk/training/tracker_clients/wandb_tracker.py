"""Weights & Biases, with all that its client collects by itself turned off."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import wandb

from prefdesk.runs.trackers.tracker import Outcome, TrackedPoint, TrackedRun, Tracker
from prefdesk.system.settings import data_folder

# Those of a script that has a W&B run of its own.
_NOT_INHERITED = ("WANDB_SERVICE", "WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_CONFIG_PATHS")
# The client reads these before any argument. Without the first it asks Kubernetes for its image.
_FIXED = {"WANDB_DOCKER": "", "WANDB_SAGEMAKER_DISABLE": "true"}


class WandbTracker(Tracker):
    """A run under Prefdesk's id for it, in the account and mode of the user's W&B settings."""

    def __init__(self, run: TrackedRun) -> None:
        for name in _NOT_INHERITED:
            os.environ.pop(name, None)
        folder = Path(os.environ.get("WANDB_DIR") or data_folder()).expanduser().absolute()
        os.environ.update(_FIXED, WANDB_DIR=str(folder))
        # The client takes a server's address from the current folder, which may be anyone's.
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT") or re.sub(r"[/\\#?%:]", "_", run.project)[:128],
            id=run.id,
            name=run.name,
            config=run.settings,
            resume="allow",
            allow_val_change=True,
            settings=wandb.Settings(
                console="off",
                disable_code=True,
                disable_git=True,
                host="prefdesk",
                program="prefdesk",
                save_code=False,
                x_disable_machine_info=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_save_requirements=False,
            ),
        )
        self.is_new = not (self._run.offline or self._run.resumed)
        # W&B drops a row whose own step has gone by, as one that is made again has.
        self._run.define_metric("*", step_metric="step")

    def add_points(self, points: Sequence[TrackedPoint]) -> None:
        for step, some in groupby(points, lambda point: point.step):
            self._run.log({point.metric: point.value for point in some} | {"step": step})

    def change_settings(self, changed: Mapping[str, float]) -> None:
        self._run.config.update({"changed": dict(changed)}, allow_val_change=True)

    def finish(self, outcome: Outcome) -> None:
        self._run.summary["state"] = outcome
        self._run.finish(exit_code=int(outcome in ("failed", "interrupted")))

"""MLflow, through `MlflowClient`, which unlike `start_run` adds no user, script or commit."""

import os
import re
import time
from collections.abc import Mapping, Sequence

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run

from prefdesk.domain.content import content_id
from prefdesk.runs.trackers.tracker import Outcome, TrackedPoint, TrackedRun, Tracker
from prefdesk.system.settings import data_folder

_ID_TAG = "prefdesk.run_id"
_STATUSES = {"done": "FINISHED", "stopped": "KILLED", "paused": "KILLED"}
_ALLOWED_PART = re.compile(r"[\w. -]{0,59}[\w-]")


def metric_key(name: str) -> str:
    """A name that MLflow takes on every system. A hash keeps apart those that had to change."""
    parts = name.split("/")
    if len(parts) <= 4 and all(map(_ALLOWED_PART.fullmatch, parts)):
        return name
    cleaned = (re.sub(r"[^\w -]", "_", part)[:50] or "_" for part in parts[:4])
    return f"{'/'.join(cleaned)}-{content_id(name)[:6]}"


class MlflowTracker(Tracker):
    """A run in the store of `MLFLOW_TRACKING_URI`, or else in one in the user's data folder."""

    def __init__(self, run: TrackedRun) -> None:
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        address = os.environ.get("MLFLOW_TRACKING_URI")
        self._client = MlflowClient(address or (data_folder() / "mlruns").absolute().as_uri())
        experiment = self._experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or run.project)
        found = self._client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run.id}'")
        self.is_new = not found
        own = found[0] if found else self._create(experiment, run)
        self._id: str = own.info.run_id
        self._client.update_run(self._id, "RUNNING", run.name)
        # MLflow refuses a second value for a parameter.
        new = [Param(k, str(v)) for k, v in run.settings.items() if k not in own.data.params]
        self._client.log_batch(self._id, params=new, synchronous=True)

    def add_points(self, points: Sequence[TrackedPoint]) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(metric_key(name), value, now, step) for name, step, value in points]
        self._client.log_batch(self._id, metrics, synchronous=True)

    def change_settings(self, changed: Mapping[str, float]) -> None:
        for key, value in changed.items():
            self._client.set_tag(self._id, metric_key(f"changed.{key}"), value, synchronous=True)

    def finish(self, outcome: Outcome) -> None:
        self._client.set_tag(self._id, "prefdesk.state", outcome, synchronous=True)
        self._client.set_terminated(self._id, _STATUSES.get(outcome, "FAILED"))

    def _create(self, experiment: str, run: TrackedRun) -> Run:
        return self._client.create_run(experiment, tags={_ID_TAG: run.id}, run_name=run.name)

    def _experiment(self, name: str) -> str:
        # Runs that start together take turns, or a file store would get the name twice.
        with FileLock(data_folder() / "mlflow.lock", timeout=60):
            found = self._client.get_experiment_by_name(name)
            return str(found.experiment_id if found else self._client.create_experiment(name))

"""The process that sends one run to one tracker: `sender FOLDER TRACKER RESUMED_STEP SECONDS`.

It sends until its input gives the run's outcome, or ends, which means that the run was killed. It
then has SECONDS to send the rest. Its exit status is 0 if the tracker has everything.
"""

import json
import math
import os
import re
import sys
import threading
import time
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import cast

from prefdesk.domain.content import Json, content_id
from prefdesk.runs.state.record import RunRecord
from prefdesk.runs.trackers import files
from prefdesk.runs.trackers.tracker import Outcome, TrackedPoint, TrackedRun, Tracker
from prefdesk.system.processes import kill_tree

# Each tracker's adapter, and the package that it needs.
ADAPTERS = {
    "mlflow": ("mlflow_tracker:MlflowTracker", "mlflow-skinny"),
    "wandb": ("wandb_tracker:WandbTracker", "wandb"),
    "tensorboard": ("tensorboard_tracker:TensorBoardTracker", "tensorboardx"),
}
_POLL_SECONDS = 2
_LONGEST_RETRY_SECONDS = 60
_BATCH = 1000
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


class TrackerSender:
    """Keeps one tracker up to date with a run's run.db."""

    def __init__(self, record: RunRecord, name: str, resumed_step: int) -> None:
        self._record = record
        self._name = name
        self._adapter = resolve_name(f"prefdesk.training.tracker_clients.{ADAPTERS[name][0]}")
        self._resumed_step = resumed_step
        self._tracker: Tracker | None = None
        self._changed: Json = {}
        self._row = files.sent_row(record.path, name)

    def catch_up(self) -> Tracker:
        """If it raises, a later call goes on from where this one came to."""
        tracker = self._tracker or self._connect()
        rows = self._record.points(self._row)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            tracker.add_points(
                [TrackedPoint(m, step, math.nan if v is None else v) for _, m, step, v in batch]
            )
            self._set_row(batch[-1][0])
        changed = self._record.changes(self._record.recorded_status().step)
        if changed != self._changed:
            tracker.change_settings(changed)
            self._changed = changed
        return tracker

    def _connect(self) -> Tracker:
        path = self._record.path
        run = TrackedRun(
            id=content_id("tracker", self._record.id or str(path)),
            name=self._record.name,
            project=path.parents[1].name,
            settings=json.loads(files.settings_path(path).read_bytes()),
            resumed_step=self._resumed_step,
            folder=path,
        )
        tracker: Tracker = self._adapter(run)
        self._tracker = tracker
        if tracker.is_new:
            self._set_row(0)
        return tracker

    def _set_row(self, row: int) -> None:
        self._row = row
        files.set_sent_row(self._record.path, self._name, row)


class _RunEnd(threading.Thread):
    """Waits for the run's outcome, and ends this process if its client then hangs."""

    def __init__(self, seconds: float) -> None:
        super().__init__(daemon=True)
        self.outcome: Outcome = "interrupted"
        self.has_come = threading.Event()
        self._seconds = seconds

    def run(self) -> None:
        self.outcome = cast(Outcome, os.read(0, 64).decode()) or self.outcome
        self.has_come.set()
        time.sleep(self._seconds)
        _log(f"No answer within {self._seconds:g} s of the run's end")
        kill_tree(os.getpid())


def _log(text: str) -> None:
    print(f"{datetime.now():%F %T}  {_CREDENTIALS.sub('', text)}", flush=True)


def _send_until(end: _RunEnd, sender: TrackerSender) -> bool:
    """Says whether the tracker has everything."""
    pause = _POLL_SECONDS
    while True:
        is_last = end.has_come.is_set()
        try:
            tracker = sender.catch_up()
            if is_last:
                tracker.finish(end.outcome)
                return True
            pause = _POLL_SECONDS
        except Exception as error:
            _log(f"{type(error).__name__}: {error}")
            if is_last:
                return False
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        end.has_come.wait(pause)


def main(folder: str, name: str, resumed_step: str, seconds: str) -> int:
    # tensorboardX would load it for nothing, which takes seconds and hundreds of megabytes.
    sys.modules["torch"] = None  # type: ignore[assignment]
    with RunRecord(Path(folder)) as record:
        try:
            sender = TrackerSender(record, name, int(resumed_step))
        except ImportError as error:
            _log(str(error))
            files.raise_tracker_alarm(
                record.path,
                f"Nothing is sent to {name}, since the Python that trains lacks its client. "
                f"Install it there with `pip install {ADAPTERS[name][1]}`.",
            )
            return 1
        # Only now: on Windows, loading a library can hang while another thread reads the input.
        end = _RunEnd(float(seconds))
        end.start()
        return int(not _send_until(end, sender))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

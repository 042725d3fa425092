"""TensorBoard's event files, in the run's own folder."""

import time
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import text

from prefdesk.domain.content import to_json
from prefdesk.runs.trackers.tracker import Outcome, TrackedPoint, TrackedRun, Tracker


class TensorBoardTracker(Tracker):
    """A file for each start of the run. TensorBoard reads those of one folder as one run."""

    def __init__(self, run: TrackedRun) -> None:
        folder = run.folder / "tensorboard"
        folder.mkdir(exist_ok=True)
        self.is_new = not any(folder.iterdir())
        self._step = run.resumed_step
        self._writer = RecordWriter(str(folder / f"events.out.tfevents.{time.time():.6f}.prefdesk"))
        self._write(file_version="brain.Event:2")
        # At this, TensorBoard drops what earlier files have from that step on.
        first = self._step + 1 if self._step else 0
        self._write(step=first, session_log=SessionLog(status=SessionLog.START))
        self._write_settings("settings", run.settings)

    def add_points(self, points: Sequence[TrackedPoint]) -> None:
        for step, some in groupby(points, lambda point: point.step):
            self._step = step
            values = [{"tag": point.metric, "simple_value": point.value} for point in some]
            self._write(step=step, summary={"value": values})

    def change_settings(self, changed: Mapping[str, float]) -> None:
        self._write_settings("changed", changed)

    def finish(self, outcome: Outcome) -> None:
        self._writer.close()

    def _write_settings(self, tag: str, settings: Mapping[str, Any]) -> None:
        code_block = "\n".join(f"    {key} = {to_json(value)}" for key, value in settings.items())
        self._write(step=self._step, summary=text(tag, code_block))

    def _write(self, **fields: object) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._writer.flush()

"""The run's side of its trackers: starting a sender for each, and waiting for them at the end."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from prefdesk.domain.content import to_json
from prefdesk.errors import Cancelled
from prefdesk.interpreter.command import command_in
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.trackers import files
from prefdesk.runs.trackers.shared_settings import shared_settings
from prefdesk.runs.trackers.tracker import Outcome
from prefdesk.system.files import replacing
from prefdesk.system.logs import log_error
from prefdesk.system.processes import kill_tree
from prefdesk.system.settings import load_settings
from prefdesk.system.subprocesses import (
    KEY_VARIABLE,
    OPENAI_KEY_VARIABLE,
    append_to_log,
    environment_without,
    start_independent,
)

# How long the trackers together may hold up the end of a run.
CLOSE_SECONDS: float = 30
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


class TrackerReporter:
    """Has a run's curves sent to its trackers as they are recorded. It never raises.

    Make it in the one process that writes the run, after `begin` and before the first step.
    """

    def __init__(
        self, run: Path, trackers: Sequence[str], python: str = "", seconds: float | None = None
    ) -> None:
        self._run = run.absolute()
        self._seconds = seconds or CLOSE_SECONDS
        self._senders: dict[str, subprocess.Popen[bytes]] = {}
        self._unstarted: list[str] = []
        for name in dict.fromkeys(trackers):
            try:
                self._senders[name] = self._start(name, python or sys.executable)
            except Exception as error:
                log_error(f"Starting to report to {name}", error)
                self._unstarted.append(name)

    def close(self, outcome: Outcome) -> list[str]:
        """Waits until the rest is sent or time is up. Gives the trackers that lack some of it."""
        deadline = time.monotonic() + self._seconds
        senders, self._senders = self._senders, {}
        behind, self._unstarted = self._unstarted, []
        for sender in senders.values():
            assert sender.stdin
            with suppress(OSError), sender.stdin:  # it may have ended already
                os.write(sender.stdin.fileno(), outcome.encode())
        for name, sender in senders.items():
            try:
                sender.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                kill_tree(sender.pid)
            if sender.returncode != 0:
                behind.append(name)
        if behind:
            with suppress(Exception):  # the disk may be full
                files.raise_tracker_alarm(
                    self._run,
                    f"Not all of the curves reached {' and '.join(behind)}. The run has them all. "
                    f"See the logs in its `{files.FOLDER}` folder, then run `prefdesk track`.",
                )
        return behind

    def _start(self, name: str, python: str) -> subprocess.Popen[bytes]:
        with RunFolder(self._run) as run:
            with replacing(files.settings_path(self._run)) as stream:
                stream.write(to_json(shared_settings(run.recipe)))
            step = run.recorded_status().step
            # A resumed run has dropped its rows after the checkpoint, and uses their numbers again.
            kept = run.db.value("SELECT max(n) FROM metrics") or 0
        files.set_sent_row(self._run, name, min(files.sent_row(self._run, name), kept))
        module = "prefdesk.runs.trackers.sender"
        inherited = environment_without(KEY_VARIABLE, OPENAI_KEY_VARIABLE)
        with append_to_log(files.log_path(self._run, name)) as log:
            return start_independent(
                command_in(python, module, self._run, name, step, self._seconds),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                # Not forgiving: a mistyped WANDB_MODE must not send what was meant to stay here.
                env=inherited | load_settings().tracker_variables | _NO_TELEMETRY,
            )


@contextmanager
def reporting(run: RunFolder, trackers: Sequence[str]) -> Iterator[None]:
    """Surrounds a run's work, and tells its trackers how that ended."""
    if not trackers:
        yield
        return
    reporter = TrackerReporter(run.path, trackers)
    outcome: Outcome = "failed"
    try:
        yield
        outcome = "stopped" if run.recorded_status().stop_by else "done"
    except Cancelled:
        outcome = "paused" if run.recorded_status().pausing else "stopped"
        raise
    finally:
        with suppress(Exception):  # the disk may be full
            run.update(["running"], phase="Waiting for its trackers")
        reporter.close(outcome)

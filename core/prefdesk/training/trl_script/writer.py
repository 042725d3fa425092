"""The thread that writes a script's run, so that a slow or failing disk holds up no step."""

import logging
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.trackers.reporter import TrackerReporter
from prefdesk.runs.trackers.tracker import Outcome
from prefdesk.system.processes import is_held
from prefdesk.system.subprocesses import (
    KEY_VARIABLE,
    append_to_log,
    environment_without,
    module_command,
    start_independent,
)
from prefdesk.training.trl_script.claim import RunClaim
from prefdesk.training.trl_script.orders import Order

Write = Callable[[RunFolder], object]

_POLL_SECONDS = 0.5
_WORKER_SECONDS = 10
_MOST_WAITING = 2000  # writes. Beyond that, the oldest are dropped
# A worker also starts the project's queued runs, which must not take the script's place as theirs.
_LAUNCH_VARIABLES = (
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    *("TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE", "ACCELERATE_MIXED_PRECISION"),
    *("ACCELERATE_USE_CPU", "ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED"),
)
_LEFT = "The script's training ended with an error or an interruption. Its own output says which."


class RunWriter:
    """Claims the run, makes its writes in order, and reads requests to stop. It never raises.

    A write that the disk refuses waits, and is tried again.
    """

    def __init__(
        self, claim: RunClaim, trackers: Sequence[str], is_training: Callable[[], bool]
    ) -> None:
        self._trackers = trackers
        self._reporter: TrackerReporter | None = None
        self.claim = claim
        self.order = Order.GO_ON
        self._is_training = is_training
        self._waiting: deque[Write] = deque(maxlen=_MOST_WAITING)
        self._current: Write | None = None
        self._wake = threading.Event()
        self._is_closed = False
        self._failures = 0
        self._warned: set[str] = set()
        self._worker: subprocess.Popen[bytes] | None = None
        self._worker_due = 0.0
        self._thread = threading.Thread(target=self._serve, name="prefdesk", daemon=True)
        self._thread.start()

    def submit(self, write: Write) -> None:
        self._waiting.append(write)
        self._wake.set()

    def say(self, text: str) -> None:
        """Writes a line in the run's log."""
        self.submit(lambda run: log_line(run, text))

    def warn(self, text: str) -> None:
        """Tells the script's own output, once."""
        if text not in self._warned:
            self._warned.add(text)
            logging.getLogger("prefdesk").warning("Prefdesk: %s", text)

    def flush(self, seconds: float) -> bool:
        """Whether all was written. It gives up at a failure, or after that long."""
        done = threading.Event()
        failures = self._failures
        self.submit(lambda _: done.set())
        deadline = time.monotonic() + seconds
        while not done.wait(0.02):
            # The next failure may be of an attempt that began before the disk came back.
            if self._failures > failures + 1 or time.monotonic() > deadline:
                return False
        return True

    def close(self, state: Outcome, seconds: float, **changes: object) -> None:
        self.submit(lambda run: run.end(state, ["running"], None, **changes))
        if not self.flush(seconds):
            self.warn("the end of this run could not be recorded")
        self._is_closed = True
        self._wake.set()
        self._thread.join(2)
        self._close_trackers(state)

    def _close_trackers(self, outcome: Outcome) -> None:
        if self._reporter and (behind := self._reporter.close(outcome)):
            self.warn(f"not all of the run's curves reached {', '.join(behind)}")

    def _serve(self) -> None:
        has_left = False
        while not (self._is_closed or has_left):
            self._wake.clear()
            if has_left := not self._is_training():
                self.submit(lambda run: run.end("interrupted", ["running"], error=_LEFT))
            try:
                self._write_all()
            except Exception as error:
                self._failures += 1
                self.warn(f"cannot write to the project, and training goes on. {describe(error)}")
                if not isinstance(error, PrefdeskError | OSError):  # it would fail again
                    self._current = None
                time.sleep(_POLL_SECONDS)
            self._wake.wait(_POLL_SECONDS)
        self.claim.release()
        if has_left and not self._is_closed:
            self._close_trackers("interrupted")

    def _write_all(self) -> None:
        if not self.claim.is_taken:
            self.claim.take()
        assert self.claim.path
        self._reporter = self._reporter or TrackerReporter(self.claim.path, self._trackers)
        with RunFolder(self.claim.path) as run:
            self._read_order(run)
            self._keep_worker(run.project)
            while self._current or self._waiting:
                self._current = self._current or self._waiting.popleft()
                self._current(run)
                self._current = None
                self._read_order(run)  # an alarm may have asked for a pause

    def _read_order(self, run: RunFolder) -> None:
        status = run.recorded_status()
        if status.stop_by:
            self.order = Order.PAUSE if status.pausing else Order.STOP

    def _keep_worker(self, project: Path) -> None:
        """The project's worker imports the audits, syncs them, and watches their labels."""
        if time.monotonic() < self._worker_due or (self._worker and self._worker.poll() is None):
            return
        self._worker_due = time.monotonic() + _WORKER_SECONDS
        if is_held(project / "runs" / ".worker.lock"):
            return
        with append_to_log(project / "runs" / ".worker.log") as output:
            self._worker = start_independent(
                module_command(sys.executable, "prefdesk.runs.scheduler.worker", project),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment_without(KEY_VARIABLE, *_LAUNCH_VARIABLES),
            )
        threading.Thread(target=self._worker.wait, daemon=True).start()  # leaves no zombie


def log_line(run: RunFolder, text: str) -> None:
    with append_to_log(run.log) as log:
        log.write(f"{datetime.now():%H:%M:%S}  {text}\n".encode(errors="replace"))


def raise_alarm(run: RunFolder, kind: str, step: int, text: str) -> None:
    if run.raise_alarm(kind, step, text):
        log_line(run, f"Alarm: {text}")
        logging.getLogger("prefdesk").warning("Prefdesk: %s", text)

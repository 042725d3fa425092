"""What the worker watches for, since a run cannot: a stall, the disk, and its audits' labels."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.audits.follow_up import follow_audits
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.runs.steering import retrain
from prefdesk.store.store import Store
from prefdesk.system.files import size_of
from prefdesk.system.wording import duration, file_size

_CHECK_SECONDS = 1
STALL_SECONDS = 120
_STALL_STEPS = 10
_LOW_DISK = 500_000_000  # bytes


@dataclass
class _Observation:
    doing: tuple[object, ...]
    since: float
    checked_at: float = 0
    reviewed: object = None  # what the last review of its audits rested on


class Watchdog:
    """Raises alarms on running runs from outside them, and starts rounds that are due."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._observations: dict[str, _Observation] = {}

    def check(self, run: RunFolder, status: Status) -> None:
        if status.round_due:
            self._start_round(run, status)
        if not status.pid:
            return
        # By a clock that stands still while the machine sleeps.
        now = time.monotonic()
        # An audit or a test may take any time, for as long as it shows life.
        doing = status.attempt, status.step, status.phase, status.phase and status.beat
        seen = self._observations.setdefault(run.name, _Observation(doing, now))
        if seen.doing != doing:
            seen.doing = doing
            seen.since = now
        if now - seen.checked_at < _CHECK_SECONDS:
            return
        seen.checked_at = now
        for kind, text in (("stall", _stall(status, now - seen.since)), ("disk", _disk(run))):
            if text:
                run.raise_alarm(kind, status.step, text)
        if run.audited_steps():
            with Store(self._project) as store:
                reviewed = store.clock(), run.audited_steps(), run.audit_reserves()
                if seen.reviewed != reviewed:
                    is_due = follow_audits(run, store).follow_up  # and could not be sent yet
                    seen.reviewed = None if is_due else reviewed

    def _start_round(self, run: RunFolder, status: Status) -> None:
        try:
            if not run.recorded_status().successor:
                retrain(self._project, run.name)
        except (PrefdeskError, OSError) as error:
            run.add_alarm(
                "round", status.step, f"The next round could not start. {describe(error)}"
            )
        run.update(round_due=False)


def _stall(status: Status, seconds: float) -> str | None:
    # Before its first step it may be downloading, for as long as that takes.
    if status.step_seconds is None and status.phase:
        return None
    usual = status.step_seconds or STALL_SECONDS
    limit = max(STALL_SECONDS, _STALL_STEPS * usual)
    if seconds < limit:
        return None
    pace = f", where one usually takes {usual:,.1f} s" if status.step_seconds else ""
    return (
        f"The run seems to have stalled. It has made no step for {duration(seconds)}{pace}. "
        "Look at its log; pausing and resuming starts it afresh from its last checkpoint."
    )


def _disk(run: RunFolder) -> str | None:
    newest = [size_of(run.checkpoint(step)) for step in run.checkpoints()[-1:]]
    free = shutil.disk_usage(run.path).free
    if free >= max([_LOW_DISK, *(3 * size for size in newest)]):
        return None
    needs = "".join(f", and a checkpoint takes {file_size(size)}" for size in newest)
    return (
        f"The disk is nearly full. It has {file_size(free)} free{needs}. "
        "Delete old runs for good, or keep fewer checkpoints."
    )

"""What a run's folder keeps for its trackers, and how their trouble is recorded."""

from pathlib import Path

from prefdesk.runs.state.record import RunRecord
from prefdesk.system.files import replacing

FOLDER = "trackers"
TRACKER_ALARM = "tracker"


def settings_path(run: Path) -> Path:
    return run / FOLDER / "settings.json"


def log_path(run: Path, tracker: str) -> Path:
    return run / FOLDER / f"{tracker}.log"


def sent_row(run: Path, tracker: str) -> int:
    """The last row of the run's curves that the tracker has."""
    try:
        return int((run / FOLDER / f"{tracker}.row").read_bytes())
    except (OSError, ValueError):
        return 0


def set_sent_row(run: Path, tracker: str, row: int) -> None:
    with replacing(run / FOLDER / f"{tracker}.row") as stream:
        stream.write(str(row))


def raise_tracker_alarm(run: Path, text: str) -> None:
    """It never pauses the run. Alarms are shared, so `text` holds none of a client's own words."""
    with RunRecord(run) as record:
        record.add_alarm(TRACKER_ALARM, record.recorded_status().step, text)

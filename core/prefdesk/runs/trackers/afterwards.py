"""Sending a run that has ended: to a tracker that was down, or that it did not report to."""

from collections.abc import Sequence
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.interpreter.command import training_python
from prefdesk.runs.scheduler.references import recipe_references, require_trust
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.trackers import files
from prefdesk.runs.trackers.reporter import TrackerReporter

_SECONDS = 600


def send_ended_run(project: Path, name: str, trackers: Sequence[str] = ()) -> list[str]:
    """Sends what they lack, and gives their names. Without any, those of its `report_to`."""
    path = run_path(project, name)
    with RunFolder(path) as run:
        state = run.status().state
        if state == "queued" or state == "running":
            raise PrefdeskError(f"{name} is {state}: wait for its end, or pause it")
        if not trackers:
            trackers = run.recipe.get("report_to", ())
            require_trust(recipe_references({"report_to": trackers}, project))
    if not trackers:
        raise PrefdeskError(f"{name} has no `report_to`: name a tracker with --to")
    behind = TrackerReporter(path, trackers, training_python(), _SECONDS).close(state)
    if behind:
        logs = ", ".join(str(files.log_path(path, tracker)) for tracker in behind)
        raise PrefdeskError(f"Not all of {name} reached {' and '.join(behind)}: see {logs}")
    return list(dict.fromkeys(trackers))

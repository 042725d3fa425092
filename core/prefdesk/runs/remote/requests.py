"""The owner's side of requests to pause or stop a run."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.runs.remote.sharing import RunSharing
from prefdesk.runs.remote.update import MAX_ROWS, Action, EndRequest, can_end
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk.sync.run_files import read_file, short_hash

_ANSWERED = "answered_requests"  # a key of the status table
_MAX_BYTES = 10_000


def run_key(status: Status) -> str:
    """What a run's files are named by. A rename does not change it."""
    return short_hash(status.identity)


def ending_of(status: Status) -> Action | None:
    if not status.stop_by:
        return None
    return "pause" if status.pausing else "stop"


def answered_requests(run: RunFolder) -> list[str]:
    stored = run.db.value("SELECT value FROM status WHERE key = ?", (_ANSWERED,))
    return list(json.loads(stored or "[]"))


def read_request(path: Path) -> EndRequest:
    return EndRequest.from_bytes(read_file(path, _MAX_BYTES))


def answer_requests(project: Path, statuses: Sequence[Status], files: Iterable[Path]) -> None:
    """Carries out those that are allowed, each once. All others have no effect."""
    names = {run_key(status): status.name for status in statuses}
    for path in (path for path in files if path.stem in names):
        with (
            suppress(PrefdeskError, OSError),
            RunFolder(project / "runs" / names[path.stem]) as run,
        ):
            _answer(run, read_request(path))


def _answer(run: RunFolder, request: EndRequest) -> None:
    status = run.status()
    answered = answered_requests(run)
    if request.control != RunSharing.of(run).control or request.attempt != status.attempt:
        return
    if request.id in answered or not can_end(request.action, status.state, ending_of(status)):
        return
    text = f"{request.by} on {request.machine} asked it to {request.action}"
    run.add_event(status.step, "asked", text)
    run.ask_to_end(pausing=request.action == "pause")
    run.update((), **{_ANSWERED: [*answered, request.id][-MAX_ROWS:]})

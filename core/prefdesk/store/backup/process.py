"""The process that backs up a large project, once the requests for that have paused.

While it waits it has nothing of the project open, and it ends if the project is removed.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import tenacity

from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.store.backup.automatic import attempt_backup
from prefdesk.store.backup.requests import request_file
from prefdesk.store.store import DATABASE, is_project
from prefdesk.system.priority import lower_priority_of_chore

_POLL_SECONDS = 0.25
_SHORTEST_PAUSE, _LONGEST_PAUSE = 3, 60  # seconds
_BYTES_A_SECOND = 10**7  # a larger project costs more to copy, so it waits for a longer pause
_LONGEST_WAIT = 5 * 60  # seconds


def serve(project: Path) -> None:
    with suppress(OSError, PrefdeskError):  # the project is gone, or another took the request
        _wait_for_pause(project)
        # First, so that whatever is changed from here on makes a new request.
        request_file(project).unlink()
        _back_up(project)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Cancelled), wait=tenacity.wait_fixed(_POLL_SECONDS)
)
def _back_up(project: Path) -> None:
    if is_project(project):
        attempt_backup(project)


def _wait_for_pause(project: Path) -> None:
    size = (project / DATABASE).stat().st_size
    pause = min(_SHORTEST_PAUSE + size / _BYTES_A_SECOND, _LONGEST_PAUSE)
    began = time.monotonic()
    quiet_since = began
    last_request = request_file(project).stat().st_mtime_ns
    while time.monotonic() < min(quiet_since + pause, began + _LONGEST_WAIT):
        time.sleep(_POLL_SECONDS)
        latest = request_file(project).stat().st_mtime_ns
        if latest != last_request:
            last_request = latest
            quiet_since = time.monotonic()


if __name__ == "__main__":
    lower_priority_of_chore()
    folder = Path(sys.argv[1])
    os.chdir(folder.anchor)  # or it would keep the folder of a command from being unmounted
    serve(folder)

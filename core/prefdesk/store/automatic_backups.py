"""Backups that nobody asks for: when one is due, and making it without keeping anyone waiting."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from prefdesk.errors import Cancelled, PrefdeskError, describe
from prefdesk.launching import module_command, start_apart
from prefdesk.store.backing_up import (
    database_size,
    make_backup,
    problem_note,
    require_room,
    turn_at_backups,
)
from prefdesk.store.backup_names import AUTOMATIC
from prefdesk.store.backups import LAST_RECORD, backup_files, peek
from prefdesk.store.store import Store, is_project

INTERVAL_SECONDS = 15 * 60
# Up to here, copying and verifying cost less than starting a process would.
SMALL_BYTES = 2 * 10**6


def back_up_if_due(project: Path) -> str:
    """Never raises. Gives what is keeping backups from being made, if anything is."""
    if os.environ.get("PREFDESK_BACKUPS") == "off":
        return ""
    project = project.expanduser().resolve()
    try:
        if _has_waited(project):
            with Store(project) as store:
                if store.db.hindrance or not _has_changed(store):
                    return ""
                require_room(store)
                is_small = database_size(store) <= SMALL_BYTES
            _attempt(project) if is_small else _start_process(project)
        with suppress(FileNotFoundError):
            return problem_note(project).read_text(encoding="utf-8", errors="replace")
    except (PrefdeskError, OSError) as error:
        return describe(error)
    return ""


def _has_waited(project: Path) -> bool:
    times = [named.made.timestamp() for named in backup_files(project)[:1]]
    with suppress(OSError):
        times.append(problem_note(project).stat().st_mtime)
    # A time far in the future means that a clock was wrong, and must not put backups off.
    return all(abs(time.time() - then) >= INTERVAL_SECONDS for then in times)


def _has_changed(store: Store) -> bool:
    saved = [peek(named.path, LAST_RECORD) for named in backup_files(store.folder)[:1]]
    last = store.db.rows(LAST_RECORD)
    return bool(last) and last != saved


def _attempt(project: Path) -> None:
    with suppress(Cancelled), turn_at_backups(project, wait=False):
        try:
            if _has_waited(project):  # another program may just have made one
                make_backup(project, AUTOMATIC)
        except (PrefdeskError, OSError) as error:
            problem_note(project).write_text(
                describe(error), encoding="utf-8", errors="replace", newline="\n"
            )


def _start_process(project: Path) -> None:
    """It outlives a command, and shares neither its pipes nor a window's interpreter."""
    start_apart(
        module_command(sys.executable, __name__, project),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _yield_to_others() -> None:
    with suppress(psutil.Error, OSError):
        if sys.platform == "win32":
            psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
        else:
            os.nice(10)
        if sys.platform == "linux":
            psutil.Process().ionice(psutil.IOPRIO_CLASS_BE, 7)


if __name__ == "__main__":
    _yield_to_others()
    if is_project(folder := Path(sys.argv[1])):  # a script may have removed it by now
        _attempt(folder)

"""Asking Slurm's controller about jobs.

submitit asks `sacct`, which needs an accounting database and does not say why a job waits.
"""

import subprocess
import time
from typing import NamedTuple

from prefdesk.errors import PrefdeskError
from prefdesk.system.subprocesses import NO_CONSOLE, environment_without

POLL_SECONDS = 5  # a controller serves the whole cluster
_TIMEOUT_SECONDS = 30
_COLUMNS = "JobArrayID:40|,State:20|,RestartCnt:10|,Reason:200"
# A user's own defaults for squeue would hide jobs, which would then count as ended.
_FILTERS = ("ACCOUNT", "LICENSES", "NAMES", "PARTITION", "QOS", "STATES", "USERS")


class ListedJob(NamedTuple):
    """A job as `squeue` lists it."""

    state: str
    restarts: int
    reason: str


class _Listing(NamedTuple):
    jobs: dict[str, ListedJob | None]  # None for one that was asked for, and is not listed
    problem: str
    taken_at: float


_listings: dict[int, _Listing] = {}


def slurm_command(*command: str) -> str:
    """The output of one of Slurm's programs. Its failure is a PrefdeskError, in Slurm's words."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            env=environment_without(*(f"SQUEUE_{name}" for name in _FILTERS)),
            creationflags=NO_CONSOLE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PrefdeskError(f"Slurm cannot be asked: {error}") from None
    if done.returncode:
        raise PrefdeskError(done.stderr.strip() or f"{command[0]} failed")
    return done.stdout


def list_jobs(selection: str) -> dict[str, ListedJob]:
    """By id, for a selection such as `--jobs=7`. Slurm forgets a job minutes after its end."""
    options = ("--noheader", "--all", "--array", "--states=all", f"--Format={_COLUMNS}")
    jobs = {}
    for line in slurm_command("squeue", *options, selection).splitlines():
        match [part.strip() for part in line.split("|", 3)]:
            case [job_id, state, restarts, reason] if restarts.isdecimal():
                jobs[job_id] = ListedJob(state, int(restarts), "" if reason == "None" else reason)
            case _:
                raise PrefdeskError(f"squeue's answer is not understood: {line:.100}")
    return jobs


def listed_job(job_id: str, user: int) -> ListedJob | None:
    """From one listing of all that user's jobs, which is kept for `POLL_SECONDS`."""
    listing = _listings.get(user)
    is_fresh = listing and time.monotonic() - listing.taken_at < POLL_SECONDS
    if not (listing and is_fresh and (listing.problem or job_id in listing.jobs)):
        asked = dict.fromkeys([*(listing.jobs if listing and is_fresh else ()), job_id])
        try:
            listing = _Listing({**asked, **list_jobs(f"--user={user}")}, "", time.monotonic())
        except PrefdeskError as error:
            listing = _Listing({}, str(error), time.monotonic())
        _listings[user] = listing
    if listing.problem:
        raise PrefdeskError(listing.problem)
    return listing.jobs[job_id]

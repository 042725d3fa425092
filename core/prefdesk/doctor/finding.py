"""One thing that the doctor found, and how it asks a child process."""

import subprocess
from dataclasses import dataclass

from prefdesk.errors import describe
from prefdesk.launching import NO_CONSOLE


@dataclass(frozen=True)
class Finding:
    topic: str
    found: str
    remedy: str | None = None


def ask(command: list[str]) -> tuple[bool, str]:
    """In a child, because a missing library aborts Qt, and torch is not ours to import."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
            creationflags=NO_CONSOLE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, describe(error)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        return False, next((line for line in lines if line.startswith("qt.")), lines[-1])
    return True, done.stdout.strip().rpartition("\n")[2]

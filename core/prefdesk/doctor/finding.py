"""One thing that the doctor found, and how it asks a child process."""

import subprocess
import tempfile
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
    # Files, since a pipe stays open for as long as anything that the child started lives.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            status = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                timeout=300,
                creationflags=NO_CONSOLE,
            ).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            return False, describe(error)
        (stream := errors if status else output).seek(0)
        lines = stream.read().decode("utf-8", "replace").strip().splitlines()
    if status:
        lines = lines or [f"exit status {status}"]
        return False, next((line for line in lines if line.startswith("qt.")), lines[-1])
    return True, "".join(lines[-1:])

"""Reading TOML, and writing files and folders so that a crash never leaves half of one."""

import errno
import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import filelock

from prefdesk.errors import PrefdeskError

# A run's or a recipe's name, which also names its folder or file.
PLAIN_NAME = re.compile(r"\w([\w .-]{0,62}\w)?")
_NO_ROOM = 2**20  # bytes
FULL = "the disk is full. Free some space, and try again"
READ_ONLY = (
    "the disk or the folder is read-only. Make it writable, or copy the folder somewhere that is"
)


def is_disk_full(place: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(place).free < _NO_ROOM
    return False


def is_out_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Says in words that its disk is full or read-only. The system's own error may name no file."""
    try:
        yield
    except OSError as error:
        if is_out_of_room(error) or error.errno == errno.EROFS:
            why = FULL if is_out_of_room(error) else READ_ONLY
            raise OSError(error.errno, why, str(place)) from error
        raise


def is_read_only(path: Path) -> bool:
    """For this user. SQLite needs to write the folder as well as the file."""
    return any(place.exists() and not os.access(place, os.W_OK) for place in (path, path.parent))


def put_in_place(partial: Path, path: Path) -> None:
    """Renames a finished file so that even a power cut leaves the old one or all of the new."""
    with partial.open("r+b") as stream:
        os.fsync(stream.fileno())
    partial.replace(path)
    flush_names(path.parent)


def flush_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some shares cannot, and need not
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def size_of(folder: Path) -> int:
    total = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # a run may be replacing it
                total += Path(place, name).stat().st_size
    return total


def discard(folder: Path) -> None:
    """It loses its name first, so that a crash never leaves half of it under that name."""
    if folder.exists():
        aside = folder.rename(folder.with_name(f".{secrets.token_hex(6)}.partial"))
        shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """An empty folder to fill, which takes the place of `folder` when the block ends well."""
    partial = folder.with_name(f".{secrets.token_hex(6)}.partial")
    partial.mkdir(parents=True)
    try:
        yield partial
        for path in (path for path in partial.rglob("*") if path.is_file()):
            with path.open("r+b") as stream:
                os.fsync(stream.fileno())
        discard(folder)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def taking_turns(path: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """Holds a lock on the file. `waiting` is called while another has it, and may raise."""
    if is_read_only(path):
        raise PrefdeskError(f"{path.parent}: {READ_ONLY}")
    lock = filelock.FileLock(path)
    while True:
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
            break
        waiting()
    try:
        yield
    finally:
        lock.release()


def sweep(folder: Path) -> None:
    """Removes what a killed process left half written, or half removed."""
    for path in [*folder.glob(".*.partial"), *folder.glob("*/.*.partial")]:
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return tomllib.loads(data.decode(encoding))
    except ValueError as error:
        raise PrefdeskError(f"{path}: not valid TOML: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A UTF-8 stream whose content takes the place of `path` when the block ends well."""
    if path.exists() and not path.is_file():
        # A device or a pipe must be written to, not swapped for a file.
        with path.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with writing_to(path), partial.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

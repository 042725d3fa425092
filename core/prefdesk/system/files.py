"""Reading TOML, and writing files and folders so that a crash never leaves half of one."""

import errno
import os
import secrets
import shutil
import stat
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TextIO, TypeVar

import filelock

from prefdesk.errors import PrefdeskError
from prefdesk.system.progress import CancelCheck

PATIENCE_SECONDS = 3.0
_NO_ROOM = 2**20  # bytes
FULL = "the disk is full. Free some space, and try again"
READ_ONLY = (
    "the disk or the folder is read-only. Make it writable, or copy the folder somewhere that is"
)
_IN_USE = "it is open in another program, or is protected. Close it there, and try again"

_Result = TypeVar("_Result")


class FileInUse(PermissionError):
    """A file is open elsewhere. Windows then neither renames nor removes it, or a folder above."""


def retry_if_locked(action: Callable[[], _Result], path: Path) -> _Result:
    """Repeats a file operation for a while, as long as a scanner or a reader has the file open."""
    try:
        return action()
    except OSError as error:
        if not _is_locked(error):
            raise
    import tenacity  # only now, since every start reads a file through here

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_locked),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        wait=tenacity.wait_fixed(0.02),
        sleep=time.sleep,
        reraise=True,
    )
    try:
        return retrying(action)
    except OSError as error:
        if _is_locked(error):
            raise FileInUse(error.errno, _IN_USE, str(path)) from error
        raise


def _is_locked(error: BaseException) -> bool:
    codes = (errno.EBUSY, errno.EACCES) if sys.platform == "win32" else (errno.EBUSY,)
    return isinstance(error, OSError) and error.errno in codes


def move(source: Path, target: Path) -> Path:
    """Renames atomically. A file takes the place of one that is there."""
    rename = source.rename if source.is_dir() else source.replace
    known_as = target if source.name.startswith(".") or target.exists() else source
    return retry_if_locked(lambda: rename(target), known_as)


def remove(path: Path) -> None:
    retry_if_locked(lambda: path.unlink(missing_ok=True), path)


def unlinked(path: Path) -> Path:
    """The path, with any symbolic link there removed: a project from someone else may have one."""
    if path.is_symlink():
        remove(path)
    return path


def clear_away(path: Path) -> None:
    """Removes a file or a folder that is of no more use, as far as it can. Never raises."""

    def attempt() -> None:
        if sys.platform == "win32":  # which does not remove a file that is marked read-only
            for each in (path, *path.rglob("*")):
                if not each.is_symlink():
                    each.chmod(stat.S_IWRITE)
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    try:
        retry_if_locked(attempt, path)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)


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


def nearest_existing(path: Path) -> Path:
    """Itself, or a folder above it. Unlike `Path.exists`, this does not raise at a closed one."""
    return next(filter(os.path.exists, (path, *path.parents)), Path(path.anchor))


def is_read_only(path: Path) -> bool:
    """For this user. SQLite needs to write the folder as well as the file."""
    return any(place.exists() and not may_write(place) for place in (path, path.parent))


def may_write(place: Path) -> bool:
    if sys.platform == "win32":
        # There `os.access` knows nothing of permissions, so ask for the right to write or add.
        import ctypes

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = ctypes.c_ssize_t
        share_all = 7
        existing = 3
        folders_too = 0x02000000
        denied = 5
        protected = 19

        def refusal(rights: int) -> int:
            how = rights, share_all, None, existing, folders_too, None
            handle = kernel.CreateFileW(str(place), *how)
            if handle == -1:
                return ctypes.get_last_error()
            kernel.CloseHandle(ctypes.c_ssize_t(handle))
            return 0

        # A lock file that is just being removed is denied even to one who asks for nothing.
        return refusal(2) not in (denied, protected) or bool(refusal(0))
    return os.access(place, os.W_OK)


def flush(stream: IO[Any], *, last: bool = True) -> None:
    """Puts it on the disk. Of several files, only the `last` need wait for the drive's cache."""
    stream.flush()
    _flush(stream.fileno(), last)


def flush_file(path: Path, *, last: bool = True) -> None:
    with retry_if_locked(lambda: path.open("r+b"), path) as stream:
        flush(stream, last=last)


def _flush(handle: int, last: bool) -> None:
    os.fsync(handle)
    if sys.platform == "darwin" and last:  # where fsync leaves it in the drive's cache
        import fcntl

        with suppress(OSError):  # a share cannot
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)


def keep_mode(path: Path, successor: Path) -> None:
    """A file that was private stays so when another takes its place."""
    with suppress(OSError):
        shutil.copymode(path, successor)


def inherit_mode(folder: Path) -> None:
    """Its files become as readable as it is. safetensors writes for the owner alone."""
    mode = folder.stat().st_mode & 0o666
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(OSError):  # some shares have no modes
            path.chmod(mode)


def put_in_place(partial: Path, path: Path) -> None:
    """Renames a finished file so that even a power cut leaves the old one or all of the new."""
    flush_file(partial)
    move(partial, path)
    flush_names(path.parent)


def flush_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some shares cannot, and need not
        handle = os.open(folder, os.O_RDONLY)
        try:
            _flush(handle, last=True)
        finally:
            os.close(handle)


def size_of(folder: Path) -> int:
    total = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # a run may be replacing it
                total += Path(place, name).stat().st_size
    return total


def partial_beside(path: Path) -> Path:
    """A hidden name for what is not whole yet. `remove_partials` knows it."""
    return path.with_name(f".{secrets.token_hex(6)}.partial")


def discard(folder: Path) -> None:
    """Removes a folder. It is renamed first, so that a crash never leaves half of it there."""
    if folder.exists():
        clear_away(move(folder, partial_beside(folder)))


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """An empty folder to fill, which takes the place of `folder` when the block ends well."""
    partial = partial_beside(folder)
    partial.mkdir(parents=True)
    try:
        yield partial
        paths = [path for path in partial.rglob("*") if path.is_file()]
        for path in paths:
            flush_file(path, last=path is paths[-1])
        discard(folder)
        move(partial, folder)
    finally:
        clear_away(partial)


@contextmanager
def holding_lock(path: Path, waiting: CancelCheck) -> Iterator[None]:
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


def remove_partials(folder: Path) -> None:
    """Removes what a killed process left half written, or half removed."""
    for path in [*folder.glob(".*.partial"), *folder.glob("*/.*.partial")]:
        clear_away(path)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = retry_if_locked(path.read_bytes, path)
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return tomllib.loads(data.decode(encoding))
    except ValueError as error:
        raise PrefdeskError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise PrefdeskError(f"{path}: its lists or tables are nested too deeply") from None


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
    partial = partial_beside(path)
    try:
        with writing_to(path), partial.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
            flush(stream)
        keep_mode(path, partial)
        move(partial, path)
    finally:
        clear_away(partial)

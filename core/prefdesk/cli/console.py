"""Standard streams and arguments that behave alike in every system's shell."""

import errno
import glob
import io
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # as under pythonw
            setattr(sys, name, stream := Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            # On Windows a pipe or a file would get a code page that lacks most letters, and CRLF.
            is_legacy = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
            encoding = "utf-8" if is_legacy else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")


def has_reader_left(error: BaseException) -> bool:
    """As `head` does. Windows calls a write to such a pipe an invalid argument."""
    if not isinstance(error, OSError):
        return False
    if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:
        with suppress(OSError):
            return stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return error.errno == errno.EPIPE


def expanded(paths: Iterable[Path]) -> list[Path]:
    """With `~`, `*` and `?` worked out, which Windows leaves to the program.

    Click would do so to every argument, and change a note or a filter.
    """
    found = []
    for path in (Path(os.path.expanduser(path)) for path in paths):  # noqa: PTH111
        is_pattern = set(str(path)) & set("*?") and not os.path.lexists(path)
        matches = glob.glob(str(path).replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        found += list(map(Path, sorted(matches))) or [path]
    return found

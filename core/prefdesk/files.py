"""Reading TOML, and writing a file so that a crash or an error leaves the old one whole."""

import os
import re
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from prefdesk.errors import PrefdeskError

# A run's or a recipe's name, which also names its folder or file.
PLAIN_NAME = re.compile(r"\w([\w .-]{0,62}\w)?")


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
        with partial.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

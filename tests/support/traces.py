"""Searching the raw bytes of every file for what was erased."""

import io
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path


def traces(folder, *needles):
    """The files under the folder that hold any of the needles, in any case.

    It reads databases as plain files, which drops this process's locks on them: see `traces_apart`.
    """
    wanted = [(n if isinstance(n, bytes) else n.encode()).lower() for n in needles]
    found = []
    for path in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
        contents = [part.lower() for part in _unpacked(path.read_bytes())]
        if any(needle in part for needle in wanted for part in contents):
            found.append(path.relative_to(folder).as_posix())
    return found


def traces_apart(folder, *needles):
    """The same from another process, for a folder whose projects are open in this one."""
    command = [sys.executable, "-I", "-S", "-X", "utf8", __file__, folder, *needles]
    return subprocess.run(
        command, check=True, capture_output=True, encoding="utf-8"
    ).stdout.splitlines()


def _unpacked(data):
    yield data
    if not data.startswith(b"PK\x03\x04"):
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from [archive.read(name) for name in archive.namelist()]
    except (zipfile.BadZipFile, zlib.error, EOFError):
        yield from _inflated(data)


def _inflated(data):
    """As much as can be read of a zip file that was cut short."""
    for member in data.split(b"PK\x03\x04")[1:]:
        start = (
            26 + int.from_bytes(member[22:24], "little") + int.from_bytes(member[24:26], "little")
        )
        try:
            yield zlib.decompressobj(-15).decompress(member[start:])
        except zlib.error:
            continue


if __name__ == "__main__":
    for name in traces(*sys.argv[1:]):
        print(name)

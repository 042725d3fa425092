"""Bringing in the media that a file names: from beside it, from inside it, or if asked, by HTTP."""

import base64
import io
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from prefdesk.domain.steps import MediaMap
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import inside
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.sources.fetching import fetch
from prefdesk.formats.read.sources.source import Source
from prefdesk.store.media import ABSENT, IncomingMedia, frame_files, is_remote
from prefdesk.store.store import refuse_database
from prefdesk.system.file_names import spellings

_NOT_FETCHED = "Media at these addresses was not fetched, and will not show; --fetch brings it in"


def media_from(
    rows: Source,
    incoming: IncomingMedia,
    findings: Findings,
    fetching: Callable[[], object] | None = None,
) -> MediaMap:
    """With `fetching`, which is called as it goes on, addresses are fetched."""
    base = rows.folder

    def check(path: Path, shown: str) -> None:
        if rows.boundary:
            rows.boundary.check(path, shown)

    @lru_cache(maxsize=1024)
    def from_file(kind: str, address: str) -> str:
        if fetching and is_remote(address):
            with inside(f"{kind} {address!r:.200}"), tempfile.TemporaryFile() as copy:
                fetch(address, copy, fetching)
                return incoming.add(kind, copy)
        for path in (base / each for each in spellings(address)):
            try:
                check(path, f"{kind} {address!r:.200}")
                if kind == "video" and path.is_dir():
                    with inside(f"{kind} {address!r}"):
                        for frame in frame_files(path):
                            check(frame, frame.name)
                        return incoming.add_frames(path)
                if not path.is_file():
                    continue
                refuse_database(path)
                source = path.open("rb")
            except OSError as error:
                raise BadInput(f"{kind} {address!r:.200}: {error.strerror}") from None
            with source, inside(f"{kind} {address!r}"):
                return incoming.add(kind, source)
        raise BadInput(f"{kind} {address!r:.200} was not found, looking from {base.resolve()}")

    def stored_name(kind: str, address: str) -> str:
        if address.startswith(ABSENT):
            return address
        if is_remote(address) and not fetching:
            findings.note(_NOT_FETCHED, address)
            return address
        if not address.startswith("data:"):
            return from_file(kind, address)
        with inside(f"the embedded {kind}"):
            try:
                data = base64.b64decode(address.partition(",")[2])
            except ValueError:
                raise BadInput("is not valid base64") from None
            return incoming.add(kind, io.BytesIO(data))

    return stored_name

"""Telling a file's name from a reply's text."""

import io
from typing import Any

from prefdesk.domain.media_kinds import kind_of_file
from prefdesk.formats.read.mapping.columns import is_file
from prefdesk.store.audio import audio_ending

_LONGEST_PATH = 2000


def kind_by_ending(text: str) -> str | None:
    if len(text) > _LONGEST_PATH or "\n" in text:
        return None
    name = text.strip().lower()
    name = name.partition("?")[0] if "://" in name else name
    kind = kind_of_file(name)
    return kind.key if kind else None


def media_kind(value: Any) -> str | None:
    """What a cell holds, if it looks like a file."""
    if is_file(value):
        path = value.get("path") if isinstance(value, dict) else None
        data = value.get("bytes") if isinstance(value, dict) else value
        return kind_by_ending(str(path)) or _kind_by_content(data)
    if isinstance(value, str) and value.startswith(("data:image/", "data:video/", "data:audio/")):
        return value[5:10]
    return kind_by_ending(value) if isinstance(value, str) else None


def _kind_by_content(data: Any) -> str:
    """A container that may hold either is a video, until it is found to have no pictures."""
    start = data[:64] if isinstance(data, bytes) else b""
    ending = audio_ending(io.BytesIO(start))
    if ending is None or start.startswith((b"ftypavi", b"ftypmif", b"ftyphei"), 4):
        return "image"
    return "video" if ending in ("m4a", "weba", "mka") and b"M4A " not in start else "audio"

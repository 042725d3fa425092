"""Recordings in messages, as OpenAI, Gemini, vLLM, Qwen and others write them."""

import base64
import io
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.steps import AUDIO_PART
from prefdesk.formats.read.fields import as_object
from prefdesk.formats.read.layouts.lines import address
from prefdesk.formats.read.layouts.messages.unread import keep, take
from prefdesk.store.audio import audio_ending
from prefdesk.store.media import ABSENT

_HOLDERS = ("input_audio", "audio_url", "audio", "source", "value")
_IN_A_BUCKET = ("gs://", "s3://")
_URL_SAFE = str.maketrans("-_", "+/")
_SNIFFED = 88  # characters of base64
_LONGEST_PATH = 2000


def audio_part(given: Any) -> Json:
    """Of a path, a URL, a table's cell with bytes, or bare base64."""
    where = embedded_audio(given) or address(given)
    return {"type": AUDIO_PART, "url": ABSENT + where if where.startswith(_IN_A_BUCKET) else where}


def embedded_audio(data: Any) -> str | None:
    """As a data URL. None unless it is an audio file: bare samples say nothing of their rate."""
    if isinstance(data, bytes):
        data = base64.b64encode(data).decode()
    if not isinstance(data, str):
        return None
    coded = data.partition(",")[2] if data.startswith("data:") else data
    if len(coded) < _LONGEST_PATH and ("." in coded or len(coded) < _SNIFFED):
        return None  # a path
    try:
        start = base64.b64decode(coded[:_SNIFFED].translate(_URL_SAFE))
    except ValueError:
        return None
    ending = audio_ending(io.BytesIO(start))
    return f"data:;base64,{coded.translate(_URL_SAFE)}" if ending else None


def read_audio(part: Json, unread: Json) -> Json | None:
    """None, with `part` as it was, if that holds no file and names none."""
    rest = dict(part)
    found = take(rest, *_HOLDERS)
    fields = as_object(found) if isinstance(found, dict) else rest
    inner = take(fields, "data", "base64", "bytes", "url", "path") if fields else None
    given = found if isinstance(found, str | bytes) else inner
    if not embedded_audio(given) and not _is_address(given):
        return None
    for holder in (fields, rest):
        others = {k: v for k, v in holder.items() if k not in ("type", "format", "mime_type")}
        keep(unread, others, "content.")
    return audio_part(given)


def _is_address(given: Any) -> bool:
    if not isinstance(given, str) or len(given) > _LONGEST_PATH or given.startswith("data:"):
        return False
    return "://" in given or given.lower().endswith((*AUDIO.endings, ".mp4", ".webm"))

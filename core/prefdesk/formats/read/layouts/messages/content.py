"""The parts that stay in a message's content: text, images and files. Also a tool's result."""

import json
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.steps import AUDIO_PART, MAKERS_AUDIO_PARTS
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import as_object
from prefdesk.formats.read.layouts.messages.audio import read_audio
from prefdesk.formats.read.layouts.messages.builder import content_of, storable, text_part
from prefdesk.formats.read.layouts.messages.images import MIME_TYPES, read_file, read_image
from prefdesk.formats.read.layouts.messages.unread import (
    keep,
    key_with_text,
    refuse_hidden_text,
    take,
)

_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_IMAGES = (
    "image", "image_url", "input_image", "output_image", "computer_screenshot", "image-url",
    "image-data",
)  # fmt: skip
_FILES = ("blob", "uri", "file", "media", "binary", "file-data", "file-url")
# Stored as they are. But for our own recordings, they are shown as JSON.
_OTHERS = (
    "document", "search_result", "file", "input_file", "audio", "input_audio", "audio_url",
    "video", "input_video", "video_url", "container_upload", "tool_reference", "text-plain",
    AUDIO_PART,
)  # fmt: skip


def content_part(given: Any, unread: Json) -> Json:
    if isinstance(given, str):
        return text_part(given)
    part = as_object(given)
    kind = part.pop("type", None) or _untyped_kind(part)
    if kind in _TEXTS:
        made = text_part(take_text(part, "text", "content", "value", "refusal"))
    elif kind in _IMAGES:
        made = read_image(part, unread)
    elif kind in MAKERS_AUDIO_PARTS and (recording := read_audio(part, unread)):
        return recording
    elif kind in _FILES and part.keys() & {*MIME_TYPES, "modality"} and "sha256" not in part:
        made = read_file(part, unread, take(part, "content", "data", "base64"))
    else:
        if kind not in _OTHERS:
            _refuse_unknown(kind, part)
        return {"type": kind} | {k: v for k, v in part.items() if not isinstance(v, bytes)}
    keep(unread, part, "content.")
    return made


def take_text(part: Json, *keys: str) -> str:
    """A part's text, which must be under one of `keys`."""
    text = take(part, *keys)
    if isinstance(text, dict) and isinstance(text.get("value"), str):  # OpenAI's Assistants API
        part |= text
        text = part.pop("value")
    if not text:
        refuse_hidden_text(part, "a part", any_text=text is None)
    if text is None:
        raise BadInput(f"{keys[0]!r} is missing")
    if not isinstance(text, str):
        raise BadInput(f"{keys[0]!r} should be text, not {text!r:.60}")
    return text


def result_content(value: Any, unread: Json) -> Any:
    """What a tool gave: text, parts, or any other value as JSON text."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(map(is_content_part, value)):
        return content_of([content_part(part, unread) for part in value])
    return json.dumps(storable(value), ensure_ascii=False)


def is_content_part(value: Any) -> bool:
    """As opposed to data that a tool returned."""
    if not isinstance(value, dict):
        return isinstance(value, str)
    if value.get("type") is None:
        return as_object(value).keys() in ({"text"}, {"image"})
    return value["type"] in (*_TEXTS, *_IMAGES, *_FILES, *_OTHERS)


def _untyped_kind(part: Json) -> str:
    if part.get("text"):
        return "text"
    return next((key for key in ("image", "image_url", *_OTHERS) if part.get(key)), "text")


def _refuse_unknown(kind: Any, part: Json) -> None:
    if key := key_with_text(part, any_text=False):
        raise BadInput(
            f"a part of the unknown type {kind!r:.60} has text under {key!r:.60}. "
            "If the message says that, give the part the type 'text'"
        )

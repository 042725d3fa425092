"""Images and other files in messages, and the files that a row lists beside its messages."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import AUDIO, IMAGE, MediaKind
from prefdesk.domain.steps import Conversation, as_messages
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import as_object, inside
from prefdesk.formats.read.layouts.lines import address
from prefdesk.formats.read.layouts.messages.audio import audio_part, embedded_audio
from prefdesk.formats.read.layouts.messages.builder import content_of, parts_of, text_part
from prefdesk.formats.read.layouts.messages.unread import keep, take
from prefdesk.store.media import ABSENT

PLACE_OF_AN_IMAGE = {"type": "image"}
MIME_TYPES = ("mime_type", "mimeType", "mediaType", "media_type")

_BASE64_IMAGE = re.compile(r"(?:iVBORw0KGg|[/_]9j[/_]|R0lGOD|UklGR)[\w+/=\s-]{16,}")
_IN_A_BUCKET = ("gs://", "s3://")
_IMAGE_ENDING = re.compile(r"\.(?:png|jpe?g|gif|webp)\Z", re.I)
_URL_SAFE = str.maketrans("-_", "+/")


def image_part(where: str) -> Json:
    return {"type": "image_url", "image_url": {"url": where}}


def read_image(part: Json, unread: Json) -> Json:
    """Takes its fields out of `part`. One that names no image holds the place of a row's."""
    found = take(part, "image_url", "source", "image", "value")
    if isinstance(found, str | bytes) and found:
        return image_part(image_address(found))
    fields = as_object(found) if isinstance(found, dict) else part
    take(fields, *MIME_TYPES)
    fields.pop("type", None)
    if data := take(fields, "data", "base64", "bytes"):
        made = image_part(_embedded(data))
    elif where := take(fields, "url", "path"):
        made = image_part(image_address(where))
    elif file_id := take(fields, "file_id", "s3Location"):
        made = image_part(f"{ABSENT}{file_id}")
    else:
        made = PLACE_OF_AN_IMAGE
    if fields is not part:
        keep(unread, fields, "content.")
    return made


def read_file(part: Json, unread: Json, data: Any = None) -> Json:
    """A file that says its own type: an image, a recording, or else a part that names it.

    `data` is its content in base64, where the caller knows which field holds that.
    """
    mime_type = str(take(part, *MIME_TYPES) or "")
    modality = take(part, "modality")
    where = take(part, "url", "uri", "fileUri", "file_uri")
    if file_id := take(part, "file_id"):
        where = f"{ABSENT}{file_id}"
    if isinstance(data, str) and data.startswith(("data:", "http://", "https://")):
        where = data
        data = None
    if not data and not (isinstance(where, str) and where):
        raise BadInput("has a file part with neither data nor an address")
    is_named_image = not mime_type and _IMAGE_ENDING.search(str(where))
    if mime_type.startswith("image") or modality == "image" or is_named_image:
        return image_part(_embedded(data) if data else image_address(where))
    if mime_type.startswith("audio") or modality == "audio":
        is_named = not data and not where.startswith("data:")
        if is_named or embedded_audio(data or where):
            return audio_part(data or where)
    made = {"type": "file", "mime_type": mime_type or modality}
    if not data and not where.startswith("data:"):
        return made | {"url": where.removeprefix(ABSENT)}
    # Base64 is no text to show or to train on, but another file must make another task.
    embedded = _embedded(data) if data else where
    keep(unread, {"data": embedded}, "content.")
    digest = hashlib.sha256(embedded.partition(",")[2].encode(errors="replace"))
    return made | {"sha256": digest.hexdigest()}


def image_address(image: Any) -> str:
    """Of a path, a URL, bytes or bare base64. One in a provider's storage counts as absent."""
    if isinstance(image, str) and _BASE64_IMAGE.fullmatch(image):
        return _embedded(image)
    where = address(image)
    return ABSENT + where if where.startswith(_IN_A_BUCKET) else where


def _embedded(data: Any) -> str:
    if isinstance(data, bytes):
        return f"data:;base64,{base64.b64encode(data).decode()}"
    if not isinstance(data, str):
        raise BadInput(f"has a file whose data is not base64: {data!r:.60}")
    if data.startswith("data:"):
        return data
    # Google's and pydantic's libraries write the URL-safe alphabet.
    return f"data:;base64,{data.translate(_URL_SAFE)}"


def with_images(
    prompt: Conversation, sides: Sequence[Conversation], images: Sequence[Any]
) -> tuple[Conversation, list[Conversation]]:
    """Each goes where a mark holds its place, and without marks, before the user's first words."""
    if not images:
        return prompt, list(sides)
    with inside("an image"):
        parts = [image_part(image_address(image)) for image in images]
    return _with_files(prompt, sides, parts, IMAGE)


def with_audio(
    prompt: Conversation, sides: Sequence[Conversation], recordings: Sequence[Any]
) -> tuple[Conversation, list[Conversation]]:
    """They are placed as images are."""
    if not recordings:
        return prompt, list(sides)
    with inside("a recording"):
        parts = list(map(audio_part, recordings))
    return _with_files(prompt, sides, parts, AUDIO)


def _with_files(
    prompt: Conversation, sides: Sequence[Conversation], parts: list[Json], kind: MediaKind
) -> tuple[Conversation, list[Conversation]]:
    """A place is held by a part such as {"type": "image"}, or by <image> in a text."""
    place = {"type": kind.key}
    chats = [as_messages(prompt, "user"), *(as_messages(side, "assistant") for side in sides)]
    chats = [[m | {"content": list(parts_of(m.get("content")))} for m in chat] for chat in chats]
    if _wanted(chats, place) != len(parts):  # otherwise the token in a text is only text
        chats = [
            [m | {"content": list(_marked(m["content"], place))} for m in chat] for chat in chats
        ]
    if not _wanted(chats, place):
        first = next((m for m in chats[0] if m["role"] == "user"), chats[0][0])
        first["content"][:0] = [place] * len(parts)
    wanted = _wanted(chats, place)
    if wanted != len(parts):
        raise BadInput(f"has places for {wanted} {kind.nouns[1]}, but {len(parts)} are given")
    in_prompt = _places(chats[0], place)
    for number, chat in enumerate(chats):
        left = iter(parts[in_prompt:] if number else parts)
        for message in chat:
            filled = (next(left) if p == place else p for p in message["content"])
            message["content"] = content_of(list(filled))
    return chats[0], list(chats[1:])


def _places(chat: list[Json], place: Json) -> int:
    return sum(message["content"].count(place) for message in chat)


def _wanted(chats: list[list[Json]], place: Json) -> int:
    """The replies share those that the prompt does not take."""
    return _places(chats[0], place) + max((_places(chat, place) for chat in chats[1:]), default=0)


def _marked(parts: list[Json], place: Json) -> Iterator[Json]:
    for part in parts:
        if part.get("type") != "text":
            yield part
            continue
        for number, text in enumerate(part["text"].split(f"<{place['type']}>")):
            if number:
                yield place
            if text:
                yield text_part(text)

"""Steps and their parts: the one view of a prompt or a trajectory, however it was written."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prefdesk.domain.content import Json, printable
from prefdesk.domain.media_kinds import AUDIO, MEDIA_KINDS
from prefdesk.errors import BadInput

TEXT_KINDS = ("text", "thinking", "tool_call", "tool_result", "other")
SYSTEM_ROLES = ("system", "developer")
# The type of a message's part whose `url` is a recording. It is our own, since stored messages have
# other makers' types as text, and their ids depend on that.
AUDIO_PART = "audio_file"
MAKERS_AUDIO_PARTS = ("audio", "input_audio", "audio_url")

# Text, or OpenAI-style messages.
Conversation = str | list[Json]
# Takes a media kind and an address, and gives the address to use instead.
MediaMap = Callable[[str, str], str]


@dataclass(frozen=True, slots=True)
class Part:
    """One block of a step: text, thinking, a tool's call or result, or a media file."""

    kind: str  # one of TEXT_KINDS, or a key of MEDIA_KINDS
    text: str = ""
    name: str = ""  # a tool's name
    media: str = ""  # a stored file's name, or an address that is never fetched


@dataclass(frozen=True, slots=True)
class Step:
    """One message of a prompt or a trajectory, as a role and its parts."""

    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        """All that the step says in words."""
        return "\n".join("".join(_spoken(part)) for _, part in self._in_order())

    def offsets(self) -> Iterator[tuple[int, int]]:
        """Each part's number, and where its own text starts in the step's."""
        at = 0
        for number, part in self._in_order():
            yield number, at + len(_spoken(part)[0])
            at += sum(map(len, _spoken(part))) + 1

    def _in_order(self) -> list[tuple[int, Part]]:
        worded = [(n, part) for n, part in enumerate(self.parts) if part.kind not in MEDIA_KINDS]
        return sorted(worded, key=lambda each: each[1].kind != "thinking")

    @property
    def plain_text(self) -> str | None:
        """Its plain text, without calls and thinking. None if it has none."""
        texts = [part.text for part in self.parts if part.kind == "text"]
        return "\n".join(texts) if texts else None


def _spoken(part: Part) -> tuple[str, str, str]:
    if part.kind == "tool_call":
        return f"{part.name}(", part.text, ")"
    return ("<think>", part.text, "</think>") if part.kind == "thinking" else ("", part.text, "")


def identity(steps: Sequence[Step]) -> list[Any]:
    """What makes two lists of steps the same. Call ids and spelling as text or messages do not."""
    return [[s.role, [[p.kind, p.text, p.name, p.media] for p in s.parts]] for s in steps]


def text_identity(text: str, role: str) -> list[Any]:
    """That of plain text, without making its steps, which a large import would feel."""
    return [[role, [["text", text, "", ""]]]]


def steps_of(conversation: Any, role: str) -> tuple[Step, ...]:
    """Plain text is one step of `role`."""
    if isinstance(conversation, str):
        return (Step(role, (Part("text", conversation),)),)
    if not isinstance(conversation, list) or not conversation:
        raise BadInput(f"should be text or a list of messages, not {conversation!r:.60}")
    steps = []
    for number, message in enumerate(conversation):
        try:
            steps.append(_step(message))
        except BadInput as error:
            raise BadInput(f"message {number} {error}") from None
    return tuple(steps)


def transcript(steps: Sequence[Step], speaker: str) -> str:
    """Steps as one text. Roles are named only where someone other than `speaker` takes part."""
    if all(step.role == speaker for step in steps):
        return printable("\n\n".join(step.text for step in steps))
    return printable("\n\n".join(f"{step.role.capitalize()}: {step.text}" for step in steps))


def part_offsets(steps: Sequence[Step], speaker: str) -> Iterator[tuple[int, int, int]]:
    """Each part's step and number, and where its own text starts in the transcript."""
    named = any(step.role != speaker for step in steps)
    at = 0
    for number, step in enumerate(steps):
        at += len(f"{step.role.capitalize()}: ") * named
        yield from ((number, part, at + offset) for part, offset in step.offsets())
        at += len(step.text) + 2


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items two sequences begin with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def as_messages(conversation: Conversation, role: str) -> list[Json]:
    if isinstance(conversation, str):
        return [{"role": role, "content": conversation}]
    return conversation


def is_unweighted(message: Json) -> bool:
    """Whether it is a turn of weight 0: context for later turns, and never imitated."""
    return message.get("weight") == 0


def has_audio(steps: Sequence[Step]) -> bool:
    """Also where it was stored as a maker's own part, which cannot be played."""
    return any(
        part.kind == AUDIO.key or (part.kind == "other" and part.name in MAKERS_AUDIO_PARTS)
        for step in steps
        for part in step.parts
    )


def map_files(conversation: Conversation, change: MediaMap) -> Conversation:
    """A copy of a valid conversation with the address of each image and recording changed."""
    if isinstance(conversation, str):
        return conversation

    def changed(part: Any) -> Any:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == AUDIO_PART:
            return part | {"url": change(AUDIO.key, _audio_address(part))}
        if kind != "image_url":
            return part
        image = part["image_url"] if isinstance(part["image_url"], dict) else {}
        return part | {"image_url": image | {"url": change("image", _image_address(part))}}

    return [
        message | {"content": [changed(part) for part in message["content"]]}
        if isinstance(message.get("content"), list)
        else message
        for message in conversation
    ]


def _step(message: Any) -> Step:
    if not isinstance(message, dict):
        raise BadInput(f"should be an object with a role and content, not {message!r:.60}")
    role, content = message.get("role"), message.get("content")
    if not isinstance(role, str) or not role:
        raise BadInput("has no 'role'")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise BadInput("has 'tool_calls' that are not a list")
    thinking = message.get("thinking") or message.get("reasoning_content")
    # Regions count parts in this order: content, tool calls, thinking.
    later = [_tool_call(call) for call in calls]
    if isinstance(thinking, str):
        later.append(Part("thinking", thinking))
    if "content" not in message and not later:
        raise BadInput("has no 'content'")
    if content in (None, "", []):
        content = [] if later else [""]
    elif isinstance(content, str):
        content = [content]
    elif not isinstance(content, list):
        raise BadInput(f"has content that is neither text nor a list of parts: {content!r:.60}")
    return Step(role, (*(_content_part(part, message) for part in content), *later))


def _content_part(part: Any, message: Json) -> Part:
    if isinstance(part, dict) and part.get("type") == "image_url":
        return Part("image", media=_image_address(part))
    if isinstance(part, dict) and part.get("type") == AUDIO_PART:
        return Part(AUDIO.key, media=_audio_address(part))
    if isinstance(part, dict) and part.get("type") not in ("text", None):
        return Part("other", _as_text(part), name=str(part["type"]))
    text = part.get("text") if isinstance(part, dict) else part
    if not isinstance(text, str):
        raise BadInput(f"has a part without text: {part!r:.60}")
    if message["role"] == "tool":
        return Part("tool_result", text, name=str(message.get("name") or ""))
    return Part("text", text)


def _image_address(part: Json) -> str:
    image = part.get("image_url")
    address = image.get("url") if isinstance(image, dict) else image
    if not isinstance(address, str) or not address:
        raise BadInput("has an image_url part without a 'url'")
    return address


def _audio_address(part: Json) -> str:
    address = part.get("url")
    if not isinstance(address, str) or not address:
        raise BadInput(f"has an {AUDIO_PART} part without a 'url'")
    return address


def _tool_call(call: Any) -> Part:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadInput("has a tool call without a function name")
    return Part("tool_call", _as_text(function.get("arguments", {})), name=function["name"])


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)

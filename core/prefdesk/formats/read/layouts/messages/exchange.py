"""Other makers' messages in a line of the exchange format, which otherwise is stored as given."""

import re
from typing import Any

from prefdesk.domain.content import ID_LENGTH, Json
from prefdesk.domain.steps import AUDIO_PART
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import inside
from prefdesk.formats.read.layouts.messages.chat import as_chat

_STORED_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")
_FOREIGN_KEYS = ("parts", "reasoning", "reasoning_details", "thinking_blocks", "function_call")
_OWN_KEYS = frozenset({"role", "content", "name", "tool_call_id", "is_error", "weight"})


def with_chats_read(line: Json) -> Json:
    """The line, with each conversation rewritten that is not OpenAI-style messages.

    A line that was exported holds what was stored and judged, so it stays as it is.
    """
    given = line.get("trajectories")
    replies = given if isinstance(given, list) else []
    objects = [reply for reply in replies if isinstance(reply, dict)]
    if any(_STORED_ID.fullmatch(str(reply.get("id"))) for reply in objects):
        return dict(line)
    changed = _read(line, "prompt", keeps_parts=False)
    if any("messages" in reply for reply in objects):
        keeps_parts = _has_regions(line.get("judgements"))
        changed["trajectories"] = [
            reply | _read(reply, "messages", keeps_parts=keeps_parts)
            if isinstance(reply, dict)
            else reply
            for reply in replies
        ]
    return line | changed


def _read(holder: Json, key: str, *, keeps_parts: bool) -> Json:
    chat = holder.get(key)
    if not isinstance(chat, list) or not all(isinstance(message, dict) for message in chat):
        return {}
    if not any(_is_foreign(m) or (not keeps_parts and _has_foreign_parts(m)) for m in chat):
        return {}
    with inside(key):
        read = as_chat(chat)
        if keeps_parts and len(read) != len(chat):
            raise BadInput(
                f"its {len(chat)} entries make {len(read)} messages, so the steps that the "
                "judgements name are unclear. Give one OpenAI-style message for each step"
            )
    return {key: read}


def _is_foreign(message: Json) -> bool:
    if message.get("role") is None:
        return bool(message.keys() & {"type", "from", "parts"})
    calls = message.get("tool_calls")
    if isinstance(calls, list) and calls:
        if any(isinstance(call, dict) and isinstance(call.get("function"), str) for call in calls):
            return True
    elif not message.get("content") and not _OWN_KEYS.issuperset(message):
        # Its text may be under another key.
        return not (message.get("thinking") or message.get("reasoning_content"))
    return any(map(message.get, _FOREIGN_KEYS))


def _has_foreign_parts(message: Json) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(
        isinstance(part, dict) and not _is_own_part(part) for part in content
    )


def _is_own_part(part: Json) -> bool:
    kind = part.get("type") or "text"
    return kind == AUDIO_PART or (kind in ("text", "image_url") and part.get(kind) is not None)


def _has_regions(judgements: Any) -> bool:
    """Regions count messages and parts as the line gives them."""
    keys = ("region", "region_a", "region_b", "step")
    return isinstance(judgements, list) and any(
        isinstance(judgement, dict) and any(judgement.get(key) is not None for key in keys)
        for judgement in judgements
    )

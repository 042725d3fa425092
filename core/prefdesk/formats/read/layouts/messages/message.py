"""One message that has a role: its text, thinking, tool calls, weight and finish reason."""

from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.json_rows import parse_json
from prefdesk.formats.read.fields import as_object, is_number, needed
from prefdesk.formats.read.layouts.messages.audio import audio_part, embedded_audio
from prefdesk.formats.read.layouts.messages.builder import MessageBuilder, text_part
from prefdesk.formats.read.layouts.messages.content import is_content_part, result_content
from prefdesk.formats.read.layouts.messages.finish_reasons import is_cut_off
from prefdesk.formats.read.layouts.messages.images import image_address, image_part
from prefdesk.formats.read.layouts.messages.parts import read_part, read_thought
from prefdesk.formats.read.layouts.messages.tools import read_call
from prefdesk.formats.read.layouts.messages.unread import UNREAD, keep, refuse_hidden_text, take

ROLES = {
    "human": "user", "prompter": "user", "gpt": "assistant", "bot": "assistant", "ai": "assistant",
    "model": "assistant", "chatgpt": "assistant", "agent": "assistant", "observation": "tool",
    "function": "tool", "function_response": "tool", "tool_response": "tool",
}  # fmt: skip
UNNAMED = "unnamed"  # in our exports, on a result that is not to take the name of its call
_THOUGHTS = ("thinking", "reasoning_content")
_LISTS_OF_THOUGHTS = ("reasoning_details", "thinking_blocks", "reasoning", "thinking")
_RESULT_TYPES = ("tool_result", "tool-result", "tool-error", "tool_call_response", "tool_response")
_RESULT_KEYS = frozenset({"functionResponse", "function_response", "toolResult"})


def read_message(given: Json) -> list[Json]:
    """Several, if it holds tools' results."""
    fields = dict(given)
    role = _take_role(fields)
    builder = MessageBuilder(role)
    keep(builder.unread, as_object(fields.pop(UNREAD, {})))  # it was read once before
    is_cut = fields.pop("cut_off", None) is True or is_cut_off(fields)
    if fields.get("type") == "message":
        del fields["type"]
    about = _take_about(fields, role)
    has_content = _read_content(fields, builder)
    made = builder.finish()
    own = [message for message in made if message["role"] == role]
    if not own and role == "assistant":
        own = [{"role": role, "content": ""}]
        made = own + made if fields.keys() & {*_THOUGHTS, "tool_calls"} else made
    if own:
        _add_thinking(fields, own[0], builder.unread)
        _add_calls(fields, own[0], builder.unread)
    for message in own:
        message |= {key: value for key, value in about.items() if key not in message}
    if not any(message["content"] or "tool_calls" in message for message in made):
        refuse_hidden_text(fields, "it", any_text=not has_content)
    keep(builder.unread, fields)
    last = own[-1] if own and role != "assistant" else _last_non_tool_message(made)
    if is_cut and role == "assistant":
        last["cut_off"] = True
    if builder.unread:
        last[UNREAD] = builder.unread
    return made


def _last_non_tool_message(made: list[Json]) -> Json:
    return next((message for message in reversed(made) if message["role"] != "tool"), made[-1])


def _take_role(fields: Json) -> str:
    role = needed(fields, "role", str).lower()
    if not role:
        raise BadInput("'role' is empty")
    del fields["role"]
    return ROLES.get(role, role)


def _take_about(fields: Json, role: str) -> Json:
    about = {"name": take(fields, "name")}
    if not isinstance(fields.get("tool_call_id"), list):
        about["tool_call_id"] = take(fields, "tool_call_id")
    if role == "tool":
        if not about["name"] and isinstance(fields.get("function"), str):  # Inspect's
            about["name"] = fields.pop("function")
        has_failed = fields.get("error") or fields.get("status") == "error"
        about["is_error"] = bool(fields.pop("is_error", False) or has_failed)
        about[UNNAMED] = fields.pop(UNNAMED, False) is True
    about = {key: value for key, value in about.items() if value}
    if _take_weight(fields) == 0 and role == "assistant":
        about["weight"] = 0
    return about


def _take_weight(fields: Json) -> int:
    """0 for a turn that is not to be learned from. Weights other than 0 and 1 are not read."""
    weights = [1]
    for key in ("weight", "loss_weight", "loss_scale"):
        if fields.get(key) in (0, 1):
            weights.append(int(fields.pop(key)))
    for key in ("loss", "train"):
        if not is_number(fields.get(key)) and fields.get(key) in (False, True):
            weights.append(int(fields.pop(key)))
    return min(weights)


def _read_content(fields: Json, builder: MessageBuilder) -> bool:
    """False if it has no field for its content, not even an empty one."""
    has_parts = bool(fields.get("parts"))
    content = take(fields, "parts", "content", "text")
    if has_parts and isinstance(content, str):
        content = parse_json(content) or content
    if not content and (other := _fallback_content(fields, builder.role)):
        content = other
    spoken = fields.get("audio")  # OpenAI's spoken reply, beside its transcript
    if isinstance(spoken, dict) and embedded_audio(spoken.get("data")):
        builder.add_part(audio_part(spoken["data"]))
        fields["audio"] = {key: value for key, value in spoken.items() if key != "data"}
    if isinstance(fields.get("images"), list):  # Ollama's
        for image in fields.pop("images"):
            is_part = isinstance(image, dict) and "type" in image
            read_part(image if is_part else image_part(image_address(image)), builder)
    if builder.role == "tool" and not has_parts and not _is_parts(content):
        content = result_content(content, builder.unread) if content is not None else None
    if isinstance(content, dict) and (has_parts or content.keys() & {"type", "text"}):
        content = [content]
    if isinstance(content, list):
        for part in content:
            read_part(part, builder)
        _drop_copy(fields, content)
    elif not isinstance(content, str | None):
        raise BadInput(f"has content that is neither text nor a list of parts: {content!r:.60}")
    elif content:
        builder.add_part(text_part(content))
    return content is not None


def _fallback_content(fields: Json, role: str) -> Any:
    """What stands for the content of a refusal, a spoken reply, or a call that failed."""
    if isinstance(fields.get("refusal"), str) and fields["refusal"]:
        return fields.pop("refusal")
    if role == "tool" and fields.get("error"):
        error = fields["error"]
        return error.get("message") if isinstance(error, dict) else fields.pop("error")
    audio = fields.get("audio")
    return audio.get("transcript") if isinstance(audio, dict) else None


def _is_parts(content: Any) -> bool:
    """As opposed to data that a tool returned."""

    def is_part(value: Any) -> bool:
        if is_content_part(value):
            return True
        is_object = isinstance(value, dict)
        return is_object and (value.get("type") in _RESULT_TYPES or bool(_RESULT_KEYS & {*value}))

    return isinstance(content, list) and all(map(is_part, content))


def _drop_copy(fields: Json, parts: list[Any]) -> None:
    """Beside `parts`, Vercel's SDK gives their text again as `content`."""
    if isinstance(fields.get("content"), str):
        texts = (p.get("text") for p in parts if isinstance(p, dict) and p.get("type") == "text")
        if fields["content"] == "".join(map(str, texts)):
            del fields["content"]


def _add_thinking(fields: Json, message: Json, unread: Json) -> None:
    """Servers give one thought under several keys, so each text counts once."""
    is_assistant = message["role"] == "assistant"
    keys = (*_THOUGHTS, "reasoning", "reasoning_text") if is_assistant else _THOUGHTS
    thoughts = [fields.pop(key) for key in keys if isinstance(fields.get(key), str)]
    thoughts.append(message.get("thinking"))
    if is_assistant and not any(thoughts) and (found := take(fields, *_LISTS_OF_THOUGHTS)):
        listed = parse_json(found) or found if isinstance(found, str) else found
        thoughts = [
            each if isinstance(each, str) else read_thought(as_object(each), unread)
            for each in (listed if isinstance(listed, list) else [listed])
        ]
    keep(unread, {key: fields.pop(key) for key in _LISTS_OF_THOUGHTS if key in fields})
    if thinking := "\n\n".join(dict.fromkeys(filter(None, thoughts))):
        message["thinking"] = thinking


def _add_calls(fields: Json, message: Json, unread: Json) -> None:
    given = take(fields, "tool_calls", "toolCalls") or []
    listed = parse_json(given) if isinstance(given, str) else given
    if not isinstance(listed, list):
        raise BadInput(f"'tool_calls' should be a list, not {given!r:.60}")
    if single := take(fields, "function_call"):
        listed = [*listed, single]
    calls = [read_call(parse_json(c) or c if isinstance(c, str) else c, unread) for c in listed]
    # LangChain lists again the calls that stand among the parts.
    calls += [call for call in message.get("tool_calls", ()) if call not in calls]
    if calls:
        message["tool_calls"] = calls

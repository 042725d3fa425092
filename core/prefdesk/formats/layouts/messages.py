"""Conversations as each tool writes them, rewritten as OpenAI-style messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.containers.json_rows import parse_json
from prefdesk.formats.fields import as_list, as_object, inside, needed
from prefdesk.formats.layouts.lines import address
from prefdesk.model.content import Json
from prefdesk.model.steps import Conversation, as_messages, shared_start, steps_of

_ROLES = {
    "human": "user", "prompter": "user", "gpt": "assistant", "bot": "assistant", "ai": "assistant",
    "model": "assistant", "chatgpt": "assistant", "agent": "assistant", "observation": "tool",
    "function": "tool", "function_response": "tool",
}  # fmt: skip
_TURN = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_IMAGE_TOKEN = "<image>"
_PLACE_OF_AN_IMAGE = {"type": "image"}
_THOUGHTS = ("thinking", "reasoning_content")


def is_transcript(value: Any) -> bool:
    is_text = isinstance(value, str) and value[:40].lstrip().startswith("Human:")
    return is_text and "\n\nAssistant:" in value


def transcript_messages(text: str) -> list[Json]:
    _, *pieces = _TURN.split(text)
    return [
        {"role": "user" if speaker == "Human" else "assistant", "content": said}
        for speaker, said in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def conversation(row: Json, key: str) -> Conversation:
    if row.get(key) is None:
        raise BadInput(f"'{key}' is missing")
    if isinstance(row[key], str):
        return str(row[key])
    with inside(key):
        return as_chat(row[key])


def as_chat(value: Any) -> list[Json]:
    """From one message or a list of them."""
    given = [value] if isinstance(value, dict) else value
    if not isinstance(given, list) or not given:
        raise BadInput(f"should be text or a list of messages, not {value!r:.60}")
    messages: list[Json] = []
    tools: dict[str, str] = {}
    for number, message in enumerate(given):
        with inside(f"message {number}"):
            messages += _rewritten(as_object(message))
    for message in messages:
        for call in message.get("tool_calls", ()):
            tools[str(call.get("id"))] = call["function"]["name"]
        if "tool_call_id" in message and (name := tools.get(str(message["tool_call_id"]))):
            message.setdefault("name", name)
    steps_of(messages, "user")
    return messages


def tool_call(name: Any, arguments: Any, call_id: Any = None) -> Json:
    """With its arguments as an object, so that their spelling makes no second trajectory."""
    if not isinstance(name, str):
        raise BadInput("has a tool call without a function name")
    parsed = parse_json(arguments or "{}") if isinstance(arguments, str | None) else arguments
    function = {"name": name, "arguments": parsed if isinstance(parsed, dict) else arguments}
    return ({"id": call_id} if call_id else {}) | {"type": "function", "function": function}


def tool_schemas(tools: Any) -> Any:
    """Anthropic's and ShareGPT's, as OpenAI writes them. What is no list is left to be refused."""
    found = parse_json(tools or "[]") if isinstance(tools, str) else tools
    if not isinstance(found, list):
        return tools

    def schema(tool: Any) -> Any:
        if not isinstance(tool, dict) or "type" in tool or "name" not in tool:
            return tool
        renamed = {"parameters" if key == "input_schema" else key: v for key, v in tool.items()}
        return {"type": "function", "function": renamed}

    return list(map(schema, found))


def with_system(prompt: Conversation, system: Any) -> Conversation:
    if not system:
        return prompt
    with inside("system"):
        return [*as_chat({"role": "system", "content": system}), *as_messages(prompt, "user")]


def split_shared(sides: Sequence[list[Json]]) -> tuple[list[Json], list[list[Json]]]:
    """The opening that all sides share, and what follows it in each."""
    size = min(shared_start(sides[0][:-1], side[:-1]) for side in sides)
    # A reply starts where the other party stopped.
    while size and sides[0][size - 1]["role"] == "assistant":
        size -= 1
    return sides[0][:size], [side[size:] for side in sides]


def split_opening(
    messages: list[Json], *, last_turn: bool = False
) -> tuple[list[Json], list[Json]]:
    """At the assistant's first answer, or else after the user's last word."""
    places = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    if len(places) > 1 and _is_greeting(messages[: places[0] + 2]):
        del places[0]
    if last_turn and places:
        asked = [n for n in range(places[-1]) if messages[n]["role"] == "user"]
        places = [n for n in places if n > max(asked, default=-1)]
    size = places[0] if places else len(messages)
    if not size:
        raise BadInput("starts with the assistant, so it has no prompt")
    return messages[:size], messages[size:]


def _is_greeting(opening: list[Json]) -> bool:
    *before, greeting, answer = opening
    is_first = all(message["role"] != "user" for message in before)
    return is_first and answer["role"] == "user" and "tool_calls" not in greeting


def repeats(prompt: Conversation, opening: list[Json]) -> bool:
    """Many public sets give a prompt, and whole conversations that hold it again."""
    if isinstance(prompt, list):
        return opening[: len(prompt)] == prompt
    return any(message.get("content") == prompt for message in opening)


def with_images(
    prompt: Conversation, sides: Sequence[Conversation], images: Sequence[Any]
) -> tuple[Conversation, list[Conversation]]:
    """Each goes where a mark holds its place, and without marks, before the user's first words."""
    if not images:
        return prompt, list(sides)
    with inside("an image"):
        parts = [_image(address(image)) for image in images]
    chats = [as_messages(prompt, "user"), *(as_messages(side, "assistant") for side in sides)]
    chats = [[m | {"content": list(_marked(m.get("content")))} for m in chat] for chat in chats]
    places = [sum(m["content"].count(_PLACE_OF_AN_IMAGE) for m in chat) for chat in chats]
    if not any(places):
        first = next((m for m in chats[0] if m["role"] == "user"), chats[0][0])
        first["content"][:0], places[0] = [_PLACE_OF_AN_IMAGE] * len(parts), len(parts)
    if (wanted := places[0] + max(places[1:], default=0)) != len(parts):
        raise BadInput(f"has places for {wanted} images, but {len(parts)} are given")
    for number, chat in enumerate(chats):
        left = iter(parts[places[0] if number else 0 :])
        for message in chat:
            filled = (next(left) if p == _PLACE_OF_AN_IMAGE else p for p in message["content"])
            message["content"] = _content(list(filled))
    return chats[0], list(chats[1:])


def _marked(content: Any) -> Iterator[Any]:
    for part in content if isinstance(content, list) else [_text(content)] * bool(content):
        if part.get("type") != "text":
            yield part
            continue
        for number, piece in enumerate(part["text"].split(_IMAGE_TOKEN)):
            yield from [_PLACE_OF_AN_IMAGE] * bool(number) + [_text(piece)] * bool(piece)


def _rewritten(message: Json) -> list[Json]:
    if message.get("type") == "function_call":  # an item of OpenAI's Responses API
        call = tool_call(message.get("name"), message.get("arguments"), message.get("call_id"))
        return [{"role": "assistant", "content": "", "tool_calls": [call]}]
    if message.get("type") == "function_call_output":
        message = {"role": "tool", "tool_call_id": message.get("call_id")} | {
            "content": message.get("output", "")
        }
    if "from" in message and "role" not in message:
        message = {"role": message["from"], "content": message.get("value", "")}
    role = needed(message, "role", str).lower()
    if role == "function_call":
        return [_sharegpt_calls(message.get("content"))]
    content = message.get("content", message.get("text", message.get("refusal", "")))
    calls = [as_object(call) for call in as_list(message, "tool_calls")]
    calls += [as_object(message["function_call"])] if "function_call" in message else []
    made = {key: message[key] for key in ("name", "tool_call_id") if message.get(key)}
    made = {"role": _ROLES.get(role, role), "content": content} | made
    thoughts = [message[key] for key in _THOUGHTS if isinstance(message.get(key), str)]
    results: list[Json] = []
    if isinstance(content, list):
        made["content"] = _content(_blocks(content, calls, thoughts, results))
    elif not isinstance(content, str):
        raise BadInput(f"has content that is neither text nor a list of parts: {content!r:.60}")
    if any(thoughts):
        made["thinking"] = "\n\n".join(thoughts)
    if calls:
        made["tool_calls"] = list(map(_call, calls))
    # Anthropic's results come inside a user's message, which may hold nothing else.
    return results + [made] * bool(not results or made["content"] or calls)


def _blocks(blocks: list[Any], calls: list[Json], thoughts: list[str], results: list[Json]) -> Any:
    parts = []
    for given in blocks:
        block = _text(given) if isinstance(given, str) else as_object(given)
        kind = block.get("type", "text")
        if kind in ("text", "input_text", "output_text"):
            parts.append(_text(needed(block, "text", str)))
        elif kind == "thinking":
            thoughts.append(needed(block, "thinking", str))
        elif kind == "tool_use":
            calls.append(block | {"arguments": block.get("input")})
        elif kind == "tool_result":
            result = {"role": "tool", "content": block.get("content", "")}
            (made, *_) = _rewritten(result | {"tool_call_id": block.get("tool_use_id")})
            results.append(made | ({"is_error": True} if block.get("is_error") else {}))
        elif kind in ("image", "image_url", "input_image"):
            parts.append(_image_block(block))
        else:
            parts.append(_without_bytes(block))
    return parts


def _image_block(block: Json) -> Json:
    found = next((block[k] for k in ("image_url", "source", "image") if k in block), block)
    if isinstance(found, dict) and isinstance(found.get("data"), str):
        return _image(f"data:;base64,{found['data']}")
    if isinstance(found, dict) and not found.keys() & {"url", "path", "bytes"}:
        return _PLACE_OF_AN_IMAGE
    return _image(address(found.get("url", found) if isinstance(found, dict) else found))


def _without_bytes(block: Json) -> Json:
    return {key: value for key, value in block.items() if not isinstance(value, bytes)}


def _call(call: Json) -> Json:
    function = as_object(call.get("function", call))
    return tool_call(function.get("name"), function.get("arguments"), call.get("id"))


def _sharegpt_calls(text: Any) -> Json:
    found = parse_json(text) if isinstance(text, str) else text
    calls = found if isinstance(found, list) else [found]
    if not calls or not all(isinstance(call, dict) and "name" in call for call in calls):
        return {"role": "assistant", "content": text if isinstance(text, str) else ""}
    return {"role": "assistant", "content": "", "tool_calls": list(map(_call, calls))}


def _content(parts: list[Json]) -> Any:
    if len(parts) == 1 and parts[0].get("type") == "text":
        return parts[0]["text"]
    return parts or ""


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _image(where: str) -> Json:
    return {"type": "image_url", "image_url": {"url": where}}

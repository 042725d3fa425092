"""A task as the fields of a chat completion request, and the response as a `Generation`."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path

from prefdesk.domain.content import Json, printable, to_json
from prefdesk.domain.generation import FinishReason, Generation
from prefdesk.domain.steps import SYSTEM_ROLES, Part, Step, as_messages, steps_of
from prefdesk.domain.task import Task
from prefdesk.domain.thinking import CLOSE, OPEN, leading_thought, split_thinking
from prefdesk.errors import PrefdeskError
from prefdesk.formats.read.layouts.messages.finish_reasons import is_token_limit
from prefdesk.judges.server_errors import NO_COMPLETION, MissingAnswer, Transient
from prefdesk.media.pictures import load_picture

THOUGHT_FIELDS = ("reasoning", "reasoning_content", "thinking")
FILTERED = "answers that a content filter stopped"


def prompt_fields(task: Task, system_prompt: str | None) -> Json:
    """Its `messages` and `tools`, and nothing else of it. Pictures keep their stored names."""
    messages = list(_messages(task))
    if system_prompt and task.steps[0].role not in SYSTEM_ROLES:
        messages.insert(0, {"role": "system", "content": system_prompt})
    tools = [{"type": "function", "function": x.get("function", x)} for x in task.tools or ()]
    return {"messages": messages} | ({"tools": tools} if tools else {})


def picture_url(media: Path, address: str, side: int) -> str:
    """A stored picture as a data URL, shrunk to `side`."""
    try:
        load_picture(media, address, side).save(data := io.BytesIO(), "PNG")
    except PrefdeskError:
        raise MissingAnswer("unreadable pictures") from None
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"


def text_of(content: str | list[Json] | None) -> str:
    """The words of a message's content, without its other parts."""
    if not isinstance(content, list):
        return content or ""
    parts = ({"text": part} if isinstance(part, str) else part for part in content)
    return "".join(x["text"] for x in parts if x.get("type", "text") in ("text", "output_text"))


def parse_generation(response: Json) -> Generation:
    """With its thought in `<think>` tags, wherever the server put it."""
    try:
        choice = response["choices"][0]
        stated = choice.get("finish_reason")
        if stated in ("abort", "error"):
            raise Transient("replies that the server broke off")
        message = choice["message"]
        calls = _reply_calls(message)
        thought, answer, is_open = _thought_and_answer(message)
        tokens = (response.get("usage") or {}).get("completion_tokens")
        is_cut = is_token_limit(stated) or stated == "content_filter"
        is_open |= is_cut and not (answer or calls)
        text = answer
        if thought:
            text = f"{OPEN}\n{thought}" + ("" if is_open else f"\n{CLOSE}\n\n{answer}")
        text = printable(text)
        messages = [{"role": "assistant", "content": text, "tool_calls": calls}] if calls else None
        if messages:
            text = steps_of(messages, "assistant")[0].text
    except (LookupError, TypeError, AttributeError, PrefdeskError):
        raise MissingAnswer(NO_COMPLETION) from None
    if stated == "content_filter" and not text:
        raise MissingAnswer(FILTERED)
    reason: FinishReason = "stop"
    if is_cut:
        reason = "thinking_length" if is_open else "length"
    return Generation(
        text,
        reason,
        messages,
        stated_reason=stated if isinstance(stated, str) else None,
        token_count=tokens if isinstance(tokens, int) else None,
    )


def _messages(task: Task) -> Iterator[Json]:
    """Every call needs an id, and every result the id of its call."""
    waiting: list[str] = []
    pictures: list[Part] = []  # of tools' results, which the API takes only from a user
    stored = as_messages(task.prompt, "user")
    for number, (message, step) in enumerate(zip(stored, task.steps, strict=True)):
        if pictures and step.role != "tool":
            yield {"role": "user", "content": _content(pictures)}
            pictures = []
        parts = _shown_parts(step)
        made: Json = {"role": step.role}
        if step.role == "tool":
            pictures += [part for part in parts if part.kind == "image"]
            parts = [part for part in parts if part.kind != "image"]
            answered = str(message.get("tool_call_id") or "")
            if answered not in waiting:
                answered = next(iter(waiting), answered or _call_id(number, 0))
            waiting = [name for name in waiting if name != answered]
            made["tool_call_id"] = answered
        if calls := [part for part in step.parts if part.kind == "tool_call"]:
            given = enumerate(message["tool_calls"])
            waiting = [str(call.get("id") or _call_id(number, n)) for n, call in given]
            made["tool_calls"] = [
                _call(name, call.name, call.text) for name, call in zip(waiting, calls, strict=True)
            ]
        yield made | {"content": _content(parts)}
    if pictures:
        yield {"role": "user", "content": _content(pictures)}


def _shown_parts(step: Step) -> list[Part]:
    """Without its calls, and without an earlier turn's thought, which chat templates drop too."""
    return [
        Part("text", split_thinking(part.text).answer)
        if (step.role, part.kind) == ("assistant", "text")
        else part
        for part in step.parts
        if part.kind not in ("thinking", "tool_call")
    ]


def _content(parts: list[Part]) -> str | list[Json]:
    if not any(part.kind == "image" for part in parts):
        return printable("\n".join(part.text for part in parts))
    return [
        {"type": "image_url", "image_url": {"url": part.media}}
        if part.kind == "image"
        else {"type": "text", "text": printable(part.text)}
        for part in parts
    ]


def _call_id(step: int, number: int) -> str:
    return f"call{step:03d}{number:02d}"  # nine letters and digits, as Mistral's template demands


def _call(call_id: str, name: str, arguments: object) -> Json:
    spelt = printable(arguments if isinstance(arguments, str) else to_json(arguments))
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": spelt}}


def _reply_calls(message: Json) -> list[Json]:
    calls = message.get("tool_calls") or []
    if not calls and message.get("function_call"):
        calls = [{"function": message["function_call"]}]
    return [
        _call(
            str(call.get("id") or _call_id(0, number)),
            call["function"]["name"],
            call["function"].get("arguments") or {},
        )
        for number, call in enumerate(calls)
    ]


def _thought_and_answer(message: Json) -> tuple[str, str, bool]:
    """Also whether the text ends inside its thought."""
    content = message.get("content")
    text = text_of(content) or message.get("refusal") or ""
    given = [message.get(field) for field in THOUGHT_FIELDS]
    if isinstance(content, list):
        given += [part.get("thinking") for part in content if isinstance(part, dict)]
    thoughts = (text_of(each).strip() for each in given if isinstance(each, str | list))
    thought = next(filter(None, thoughts), "")
    if inline := leading_thought(text):
        (start, end), answer = inline
        return thought or text[start:end], "" if answer is None else text[answer:], answer is None
    return thought, text.lstrip() if thought else text, False

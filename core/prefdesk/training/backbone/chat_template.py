"""How a model's chat template spells turns, tools and their results.

A template that has no tools, or whose calls we could not read back, gets our own wording.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

from jinja2 import TemplateError

from prefdesk.domain.content import Json, printable
from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.steps import Part, Step, shared_start, steps_of, transcript
from prefdesk.domain.thinking import split_thinking
from prefdesk.domain.tool_calls import loaded, write_call, written_calls
from prefdesk.errors import BadInput
from prefdesk.recipes.keys.common import ThinkingMode
from prefdesk.training.backbone.reasoning import Reasoning, template_options

_PROBE = "Any reply"
_PROBE_PROMPT = steps_of("a", "user")
_PROBE_CHAT = (*_PROBE_PROMPT, *steps_of(_PROBE, "assistant"))
_CALL = Part("tool_call", '{"some_key": "some value"}', "some_tool")
_SCHEMA = {
    "name": _CALL.name,
    "description": "Does something.",
    "parameters": {"type": "object", "properties": {"some_key": {"type": "string"}}},
}
_CALL_ID = "call00000"  # some templates insist on nine letters and digits
_TEMPLATE_ERRORS = (TemplateError, TypeError)


class ChatTemplate:
    """A tokenizer's chat template, with what probing it shows about its turns and tools."""

    def __init__(
        self, tokenizer: Any, placeholder: str = "", thinking: ThinkingMode = "auto"
    ) -> None:
        """`placeholder` stands for a picture, in a vision-language model."""
        self._tokenizer = tokenizer
        self._placeholder = placeholder
        self._takes_parts = bool(placeholder) or _needs_parts(tokenizer)
        self.reasoning = Reasoning(tokenizer, self._render, thinking)

    def prompt(self, steps: Sequence[Step], tools: list[Json] | None) -> str:
        """Up to where the assistant starts to write."""
        if tools and not self.has_tools:
            steps = _with_system(steps, _describe_tools(tools))
            tools = None
        if not self._tokenizer.chat_template:
            is_chat = any(step.role != "user" for step in steps)
            plain = [self._as_plain_text(step) for step in steps]
            text = transcript(plain, "user")
            return f"{text}\n\nAssistant:" if is_chat else text
        try:
            return self._apply(steps, tools)
        except _TEMPLATE_ERRORS:  # it refuses this order of roles
            return self._apply([self._as_one_message(steps)], tools)

    def between(self, steps: Sequence[Step]) -> str:
        """All from the end of one reply's words to the start of the next's, around these steps."""
        steps = [self._escaped_step(step) for step in steps]
        if not self._tokenizer.chat_template:
            return self.prompt([*_PROBE_CHAT, *steps], None).partition(_PROBE)[2]
        try:
            text = self._apply([*_PROBE_CHAT, *steps], None)
        except _TEMPLATE_ERRORS:
            text = self._apply([*_PROBE_CHAT, self._as_one_message(steps)], None)
        return text.partition(_PROBE)[2]

    def turn(self, step: Step) -> tuple[str, dict[int, tuple[int, int]]]:
        """What the assistant would write for a step, and where each part lies in that.

        Its words never pass through the template, which may drop their thinking.
        """
        text_parts = [n for n, part in enumerate(step.parts) if part.kind != "tool_call"]
        without_calls = Step(step.role, tuple(step.parts[n] for n in text_parts))
        text = printable(without_calls.text)
        spans = {
            text_parts[n]: (at, at + len(without_calls.parts[n].text))
            for n, at in without_calls.offsets()
        }
        calls = [n for n in range(len(step.parts)) if n not in text_parts]
        calls_start = len(text) + 1 if text else 0  # after a line break
        for count, number in enumerate(calls, 1):
            so_far = self._calls([step.parts[n] for n in calls[:count]])
            start = spans[calls[count - 2]][1] if count > 1 else calls_start
            spans[number] = start, calls_start + len(so_far)
        return "\n".join(filter(None, (text, so_far))) if calls else text, spans

    def escape_special_tokens(self, text: str) -> str:
        """A text that spells the end of a turn must not be able to speak for another role."""
        return self._markers.sub(lambda found: f"{found[0][0]} {found[0][1:]}", printable(text))

    @cached_property
    def gap(self) -> str:
        """The space that some templates put before a reply, and leave out of the prompt."""
        with suppress(*_TEMPLATE_ERRORS):
            if self._tokenizer.chat_template:
                opening = self._apply(_PROBE_PROMPT, None)
                return " " if self._apply(_PROBE_CHAT, None).startswith(f"{opening} ") else ""
        return ""

    @cached_property
    def ending(self) -> str:
        """What the template puts after a reply."""
        with suppress(*_TEMPLATE_ERRORS):
            if self._tokenizer.chat_template:
                return self._apply(_PROBE_CHAT, None).partition(_PROBE)[2]
        return ""

    @cached_property
    def last_ending(self) -> str:
        """What the template puts after a reply that ends the conversation."""
        messages = [{"role": step.role, "content": step.text} for step in _PROBE_CHAT]
        return self._render(messages, "auto", False).partition(_PROBE)[2]

    @cached_property
    def has_tools(self) -> bool:
        """Whether the template shows tools and results, and writes calls that we can read."""
        if not self._tokenizer.chat_template:
            return False
        result = [*_PROBE_CHAT, Step("tool", (Part("tool_result", "some result"),))]
        with suppress(*_TEMPLATE_ERRORS):
            tools = [{"type": "function", "function": _SCHEMA}]
            shown = self._apply(result, tools, native=True)
            ids = self._tokenizer.encode(self._native_calls([_CALL]), add_special_tokens=False)
            read = written_calls(self._tokenizer.decode(ids, skip_special_tokens=True))
            is_read = [call[:2] for call in read] == [(_CALL.name, loaded(_CALL.text))]
            return is_read and _CALL.name in shown and "some result" in shown
        return False

    def _calls(self, calls: Sequence[Part]) -> str:
        with suppress(*_TEMPLATE_ERRORS):
            if self.has_tools:
                return self._native_calls(calls)
        return printable("\n".join(write_call(call.name, loaded(call.text)) for call in calls))

    def _native_calls(self, calls: Sequence[Part]) -> str:
        """What a turn of calls has in the place of a turn of words."""
        plain, called = (
            self._apply([*_PROBE_PROMPT, Step("assistant", tuple(parts))], None, native=True)
            for parts in ([Part("text", _PROBE)], calls)
        )
        before, _, after = plain.partition(_PROBE)
        end = len(called) - shared_start(after[::-1], called[::-1])
        return called[shared_start(before, called) : end].strip()

    def _apply(
        self, steps: Sequence[Step], tools: list[Json] | None, *, native: bool = False
    ) -> str:
        if any(part.kind == AUDIO.key for step in steps for part in step.parts):
            raise BadInput("This conversation has audio, which a language model cannot hear.")
        messages: list[Json] = []
        for step in steps:
            has_calls = any(part.kind in ("tool_call", "tool_result") for part in step.parts)
            if has_calls and (native or self.has_tools):
                calls = [part for part in step.parts if part.kind == "tool_call"]
                rest = Step(step.role, tuple(part for part in step.parts if part not in calls))
                more: Json = {"tool_call_id": _CALL_ID, "name": step.parts[0].name}
                more = {"tool_calls": [*map(_as_call, calls)]} if calls else more
                messages.append(self._message(rest) | more)
            else:
                messages.append(self._message(self._as_plain_text(step)))
        options = template_options(self.reasoning.mode)
        text = self._tokenizer.apply_chat_template(
            messages, tools=tools, add_generation_prompt=True, tokenize=False, **options
        )
        pictures = sum(part.kind == "image" for step in steps for part in step.parts)
        # Some templates show only the words of a tool's result.
        lost_some = self._placeholder and text.count(self._placeholder) < pictures
        if lost_some and (moved := _with_pictures_after_results(steps)) != list(steps):
            return self._apply(moved, tools, native=native)
        return printable(text) + self.reasoning.suffix

    def _render(self, messages: list[Json], mode: ThinkingMode, prompted: bool) -> str:
        """Messages of plain words. Empty if there is no template, or it refuses them."""
        if self._takes_parts:
            messages = [x | {"content": [{"type": "text", "text": x["content"]}]} for x in messages]
        with suppress(*_TEMPLATE_ERRORS):
            if self._tokenizer.chat_template:
                options = template_options(mode) | {"add_generation_prompt": prompted}
                return str(self._tokenizer.apply_chat_template(messages, tokenize=False, **options))
        return ""

    def _message(self, step: Step) -> Json:
        if step.role == "assistant" and not self.reasoning.reads_tags:
            step = _without_thought(step)
        if not self._takes_parts:
            return {"role": step.role, "content": step.text}
        mark = self._placeholder
        escaped = f"{mark[0]} {mark[1:]}" if mark else ""
        # Words stay as one where no picture parts them.
        has_images = any(part.kind == "image" for part in step.parts)
        content = [
            {"type": "image"}
            if part.kind == "image"
            else {"type": "text", "text": part.text.replace(mark, escaped)}
            for part in (step.parts if has_images else [Part("text", step.text)])
        ]
        return {"role": step.role, "content": content}

    def _as_plain_text(self, step: Step) -> Step:
        """With its calls and results as plain words."""

        def as_text(part: Part) -> Part:
            if part.kind == "tool_call":
                return Part("text", write_call(part.name, loaded(part.text)))
            if part.kind == "tool_result":
                return Part("text", f"<tool_response>{part.text}</tool_response>")
            return part

        return Step("user" if step.role == "tool" else step.role, tuple(map(as_text, step.parts)))

    def _as_one_message(self, steps: Sequence[Step]) -> Step:
        images = (part for step in steps for part in step.parts if part.kind == "image")
        text = transcript([self._as_plain_text(step) for step in steps], "user")
        return Step("user", (*images, Part("text", text)))

    def _escaped_step(self, step: Step) -> Step:
        parts = (
            Part(p.kind, self.escape_special_tokens(p.text), p.name, p.media) for p in step.parts
        )
        return Step(step.role, tuple(parts))

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        tokens = {*self._tokenizer.all_special_tokens, *self._tokenizer.get_added_vocab()}
        marks = sorted((x for x in tokens if len(x) > 2 and x.strip()), key=len, reverse=True)
        return re.compile("|".join(map(re.escape, marks)) or r"(?!)")


def _needs_parts(tokenizer: Any) -> bool:
    """Some vision-language models' templates show a message only if it is a list of parts."""

    def shows(content: object) -> bool:
        with suppress(*_TEMPLATE_ERRORS):
            messages = [{"role": "user", "content": content}]
            return _PROBE in tokenizer.apply_chat_template(messages, tokenize=False)
        return False

    parts = [{"type": "text", "text": _PROBE}]
    return bool(tokenizer.chat_template) and not shows(_PROBE) and shows(parts)


def _with_pictures_after_results(steps: Sequence[Step]) -> list[Step]:
    """With the pictures that tools gave in a user's message, which follows their results."""
    moved: list[Step] = []
    for is_tool, group in groupby(steps, lambda step: step.role == "tool"):
        some = list(group)
        pictures = tuple(p for step in some for p in step.parts if is_tool and p.kind == "image")
        moved += [Step(x.role, tuple(p for p in x.parts if p not in pictures)) for x in some]
        moved += [Step("user", pictures)] if pictures else []
    return [step for step in moved if step.parts]


def _without_thought(step: Step) -> Step:
    parts = (
        Part("text", split_thinking(part.text).answer) if part.kind == "text" else part
        for part in step.parts
        if part.kind != "thinking"
    )
    return Step(step.role, tuple(parts))


def _as_call(call: Part) -> Json:
    function = {"name": call.name, "arguments": loaded(call.text)}
    return {"id": _CALL_ID, "type": "function", "function": function}


def _describe_tools(tools: Sequence[Json]) -> str:
    listed = (json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
    example = write_call("its name", {"argument": "value"})
    return "\n".join(["You have these tools:", *listed, f"To use one, write {example}"])


def _with_system(steps: Sequence[Step], text: str) -> list[Step]:
    first, *rest = steps
    if first.role == "system":
        return [Step("system", (*first.parts, Part("text", text))), *rest]
    return [Step("system", (Part("text", text),)), *steps]

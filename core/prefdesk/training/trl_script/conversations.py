"""TRL's prompts and completions, as tasks and trajectories."""

from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task


def text_of(value: Any) -> str:
    """The words of a string, a message, a part of one, or a list of those."""
    if isinstance(value, dict):
        return text_of(value.get("content") or value.get("text"))
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_of, value)))
    return value if isinstance(value, str) else ""


def task_of(prompt: Any) -> Task:
    """Without pictures, which TRL holds as objects."""
    return Task(prompt if isinstance(prompt, str) else [_message(each) for each in prompt])


def body_of(completion: Any) -> Json:
    """One plain message is text, and anything more a trace."""
    if isinstance(completion, str):
        return {"text": completion}
    if len(completion) == 1 and not completion[0].get("tool_calls"):
        thought = completion[0].get("reasoning_content")
        return {"text": (f"<think>{thought}</think>" if thought else "") + text_of(completion)}
    return {"messages": [_message(each) for each in completion]}


def _message(message: Json) -> Json:
    """A dataset gives None for each field that only other rows have."""
    return {k: v for k, v in message.items() if v is not None} | {"content": text_of(message)}

"""Looking into nested values: rows, and the exchange lines that are made of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from prefdesk.domain.content import Json, to_json
from prefdesk.formats.read.containers.table import decoded
from prefdesk.formats.read.exchange_reader import TASK_FIELDS, TRAJECTORY_FIELDS

Location = tuple[str | int, ...]  # keys and places in lists, from the top of a row
GONE = object()  # for `replaced`, which then removes the value

_ENDINGS = {"stop", "end_turn", "eos", "tool_calls", "tool_use", "function_call", "stop_sequence"}
# Values that only say what kind of object holds them, or that all went as usual.
_MARKERS = {
    "type": {
        "message", "text", "input_text", "output_text", "summary_text", "reasoning", "thinking",
        "function", "function_call", "function_call_output", "tool_call", "tool_use", "tool_result",
        "image", "image_url", "input_image", "base64", "url", "audio", "input_audio", "audio_url",
    },
    "role": {"system", "developer", "user", "assistant", "model", "tool", "human", "prompter"},
    "object": {"chat.completion", "text_completion", "response", "list"},
    "status": {"completed", "submitted"},
    "finish_reason": _ENDINGS,
    "finishReason": _ENDINGS,
    "stop_reason": _ENDINGS,
}  # fmt: skip
_DENSE_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # without spaces
_WORD = re.compile(r"(?<!\S)\W*[^\W\d_]+(?:['’-][^\W\d_]+)*\W*(?!\S)")


@dataclass(frozen=True, slots=True)
class UnreadField:
    """A value that the layout did not read, and where it is in the row."""

    location: Location
    value: Any
    is_left_out: bool = False  # the layout has counted it as that

    @property
    def path(self) -> str:
        return path_of(self.location)


@lru_cache(maxsize=4096)
def path_of(location: Location) -> str:
    """As `--map` names a column. A key that repeats down a tree is given once."""
    return ".".join(key for key, _ in groupby(key for key in location if isinstance(key, str)))


def is_marker(location: Location, value: Any) -> bool:
    key = location[-1]
    if key == "index":
        return len(location) > 1 and location[-2] == value
    return isinstance(value, str) and value.lower() in _MARKERS.get(str(key), ())


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def opened(value: Any) -> Any:
    """The list or object that a text spells out, or else the value itself."""
    return (decoded(value) or value) if isinstance(value, str) else value


def value_at(row: Any, location: Location) -> Any:
    for key in location:
        row = opened(row)[key]
    return opened(row)


def replaced(holder: Any, location: Location, value: Any) -> Any:
    """A copy that shares all else with the original."""
    if not location:
        return value
    if isinstance(holder, str):
        return to_json(replaced(opened(holder), location, value))
    key = location[0]
    copy = holder.copy()
    copy[key] = replaced(holder[key], location[1:], value)
    if copy[key] is GONE:
        del copy[key]
    return copy


def leaves(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Each value in it that is no list or object, and is not empty."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*location, key))
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from leaves(item, (*location, place))
    elif not is_empty(value):
        yield location, value


def texts_in(value: Any) -> set[str]:
    """At any depth, but for those that name a role or a type."""
    texts: set[str] = set()
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            texts.add(each)
        elif isinstance(each, dict):
            waiting += [item for key, item in each.items() if key not in ("role", "type")]
        elif isinstance(each, list):
            waiting += each
    texts.discard("")
    return texts


def word_count(value: Any) -> int:
    """Of the start of its wordiest text. Ids, numbers and times count for nothing."""
    starts = (text[:200] for text in texts_in(value))
    counts = (len(_WORD.findall(text)) + len(_DENSE_SCRIPT.findall(text)) // 2 for text in starts)
    return max(counts, default=0)


def objects_of(line: Json, key: str) -> list[Json]:
    """Whatever else a line has there is refused when it is read."""
    items = line.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def without_meta(lines: Sequence[Json]) -> list[Json]:
    """What the lines say of tasks, replies, judgements and rubrics."""
    return [_without_meta(line) for line in lines]


def _without_meta(line: Json) -> Json:
    is_task = "prompt" in line
    fields: Json = {}
    for key, value in line.items():
        if key == "meta" or (is_task and isinstance(key, str) and key not in TASK_FIELDS):
            continue
        if key != "prompt" and isinstance(value, list):
            value = [_item_without_meta(item, is_reply=key == "trajectories") for item in value]
        fields[key] = value
    return fields


def _item_without_meta(item: Any, *, is_reply: bool) -> Any:
    if not isinstance(item, dict):
        return item
    keys = (key for key in item if not is_reply or key in TRAJECTORY_FIELDS)
    return {key: item[key] for key in keys if key != "meta"}

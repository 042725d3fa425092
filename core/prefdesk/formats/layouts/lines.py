"""The pieces that every layout builds its exchange lines from."""

import base64
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.fields import KEPT_AS_META
from prefdesk.formats.layouts.context import Context
from prefdesk.model.content import Json
from prefdesk.model.steps import Conversation

_NAMES = ("source", "group")


def task_line(prompt: Conversation, row: Json, used: Collection[str], context: Context) -> Json:
    """The row's columns that are not `used` are kept beside the prompt."""
    if context.source.is_table and isinstance(prompt, str) and not prompt.strip():
        raise BadInput("the prompt is empty")
    rest = {key: value for key, value in row.items() if key not in used and key != "prompt"}
    line: Json = {"prompt": prompt}
    if not rest:
        return line
    for key in _NAMES:
        if type(rest.get(key)) in (str, int):
            line[key] = rest.pop(key)
    if isinstance(rest.get("reference"), str | int | float):
        line["reference"] = rest.pop("reference")
    if tools := rest.pop("tools", None):
        line["tools"] = tools
    return line | with_meta(rest, context)


def with_meta(rest: Mapping[str, Any], context: Context) -> Json:
    """A `meta` field, if anything is left for one."""
    own = rest.get("meta")
    kept = {key: _storable(value, context) for key, value in rest.items()}
    kept = {
        k: v for k, v in kept.items() if v is not None and not (context.source.is_table and v == "")
    }
    if isinstance(own, dict):
        kept = kept.pop("meta") | kept
    if (names := kept.keys() & rest.keys()) and not context.source.mapping.columns:
        context.findings.note(KEPT_AS_META, *sorted(names))
    return {"meta": kept} if kept else {}


def _storable(value: Any, context: Context) -> Any:
    if isinstance(value, bytes):
        context.findings.leave_out("embedded files in columns that were not read")
        return None
    if isinstance(value, dict):
        return {key: _storable(item, context) for key, item in value.items()}
    return [_storable(item, context) for item in value] if isinstance(value, list) else value


def reply(name: str, conversation: Conversation, model: Any = None) -> Json:
    made = {"id": name, "messages" if isinstance(conversation, list) else "text": conversation}
    return made | ({"model": model} if type(model) in (str, int) else {})


def first_wins(a: str, b: str) -> Json:
    return {"kind": "preference", "a": a, "b": b, "choice": "a"}


def mark(on: str, verdict: str, region: Json | None = None, tag: str | None = None) -> Json:
    return {"kind": "mark", "on": on, "verdict": verdict, "region": region, "tag": tag}


def ranking(scores: Mapping[str, float]) -> Json:
    best_first = sorted(scores, key=lambda name: -scores[name])
    return {"kind": "ranking", "order": [list(tier) for _, tier in groupby(best_first, scores.get)]}


def stepwise(steps: Sequence[Any]) -> list[Json]:
    if not steps or not all(isinstance(step, str) for step in steps):
        raise BadInput(f"should be a list of texts, one a step, not {steps!r:.60}")
    return [{"role": "assistant", "content": step} for step in steps]


def address(file: Any) -> str:
    """Of a file that is named or embedded."""
    found = (file.get("bytes") or file.get("path")) if isinstance(file, dict) else file
    if isinstance(found, bytes):
        return f"data:;base64,{base64.b64encode(found).decode()}"
    if not isinstance(found, str) or not found.strip():
        raise BadInput(f"should name a file, not {file!r:.60}")
    return found.strip()

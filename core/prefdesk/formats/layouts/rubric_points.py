"""Prompts that each have criteria of their own, with points for meeting them."""

from collections.abc import Iterator
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.fields import inside, objects, optional
from prefdesk.formats.layouts.answered import answered_line
from prefdesk.formats.layouts.context import OWN_CRITERIA, Context, Layout
from prefdesk.formats.layouts.messages import conversation
from prefdesk.formats.names import PROMPTS, first_named
from prefdesk.model.content import Json

_LISTS = ("rubrics", "rubric", "criteria", "rubric_items")
_TEXTS = ("criterion", "description", "text", "requirement", "title")
_POINTS = ("points", "weight")
_REPLIES = ("completion", "response", "reply")
_REFERENCES = ("reference", "reference_answer", "ideal_completion")
_IDEALS = "ideal_completions_data"


def _matches(row: Json) -> bool:
    held = next((row[key] for key in _LISTS if isinstance(row.get(key), list)), None)
    return bool(held and isinstance(held[0], dict) and first_named(row, (*PROMPTS, "messages")))


def _read(row: Json, context: Context) -> Iterator[Json]:
    key = next((key for key in _LISTS if isinstance(row.get(key), list)), _LISTS[0])
    criteria = []
    for number, item in enumerate(objects(row, key), 1):
        with inside(f"criterion {number}"):
            criteria.append(_criterion(f"c{number}", item, context))
    asked, ideals = (
        first_named(row, (*PROMPTS, "messages")) or "prompt",
        optional(row, _IDEALS, dict),
    )
    sides = {name: conversation(row, name) for name in _REPLIES if row.get(name) is not None}
    others = {f"#{n}": text for n, text in enumerate(_others(ideals or {}), 1)}
    sides |= {name: conversation(others, name) for name in others}
    reference = _first(row | (ideals or {}), _REFERENCES)
    used = (key, asked, _IDEALS, *_REPLIES, *_REFERENCES[1:])
    line = answered_line(
        conversation(row, asked), sides, row | {"reference": reference}, used, context
    )
    yield line | {OWN_CRITERIA: criteria}


def _others(ideals: Json) -> list[Any]:
    return optional(ideals, "ideal_completions_ref_completions", list) or []


def _criterion(name: str, item: Json, context: Context) -> Json:
    if not isinstance(text := _first(item, _TEXTS), str):
        raise BadInput(f"has no text in any of {', '.join(_TEXTS)}")
    rest = {key: value for key, value in item.items() if key not in _POINTS and value != text}
    points = context.number("points", _first(item, _POINTS))
    return {"id": name, "text": text, "weight": points, "meta": rest or None}


def _first(fields: Json, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


LAYOUT = Layout("rubrics with points", _matches, _read)

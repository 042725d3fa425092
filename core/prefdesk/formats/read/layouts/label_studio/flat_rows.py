"""The JSON-MIN and CSV exports: a row for each annotation, with its answers beside the data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from prefdesk.domain.content import Json, to_json
from prefdesk.formats.read.containers.table import decoded
from prefdesk.formats.read.fields import as_object, plain_name
from prefdesk.formats.read.layouts.annotation import item as items
from prefdesk.formats.read.layouts.annotation import label_words
from prefdesk.formats.read.layouts.annotation.question import FormQuestion
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.layouts.context import Layout, LayoutContext
from prefdesk.formats.read.layouts.label_studio.config import Config, config_of
from prefdesk.formats.read.layouts.label_studio.tasks import read_task
from prefdesk.formats.read.mapping import votes

_OWN = (
    "id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement",
    "history", "last_action", "reviews", "was_cancelled",
)  # fmt: skip
# The key by which a result's value shows its type.
_TYPES = {"selected": "pairwise", "sequence": "videorectangle"} | {
    key: key
    for key in (
        "ranker", "rating", "number", "choices", "taxonomy", "datetime", "chatmessage",
        "rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "keypointlabels",
        "timelinelabels", "paragraphlabels", "hypertextlabels", "timeserieslabels",
    )
}  # fmt: skip
_SHAPES = {"points": "polygon", "radiusX": "ellipse", "rle": "brush", "height": "rectangle"}
_COORDINATES = ("start", "end", "startOffset", "endOffset", "x", "y", "points", "rle", "ranges")


def _matches(row: Json) -> bool:
    return "annotation_id" in row and "annotator" in row and "lead_time" in row


def _read(row: Json, context: LayoutContext) -> Iterator[Json]:
    if context.source.is_table and "config" not in context.cache:
        context.cache["config"] = _as_headers(config_of(context))
    config = config_of(context)
    cells = {
        key: None if context.source.is_table and value == "" else value
        for key, value in row.items()
        if key not in _OWN
    }
    questions = _questions(row, cells, config, context)
    results = [r for key in questions for r in _results(key, cells[key], config, context)]
    annotation = {
        "completed_by": row.get("annotator") if row.get("annotator") != "{}" else None,
        "created_at": row.get("created_at"),
        "lead_time": context.number("lead_time", row.get("lead_time")),
        "result": results,
        "last_action": row.get("last_action"),
        "reviews": as_items(row.get("reviews")),
        "was_cancelled": votes.spelt(row.get("was_cancelled")) == "true",
    }
    data = {key: value for key, value in cells.items() if key not in questions}
    return read_task({"id": row.get("id"), "data": data, "annotations": [annotation]}, context)


def _as_headers(config: Config) -> Config:
    """With its names as a table's headers are read."""
    tags = {}
    for name, tag in config.tags.items():
        named = {key: tag.attributes[key] for key in ("value", "toname") if key in tag.attributes}
        spelt = {key: ",".join(map(plain_name, value.split(","))) for key, value in named.items()}
        tags[plain_name(name)] = replace(tag, attributes=tag.attributes | spelt)
    pairs = {plain_name(name): tuple(map(plain_name, two)) for name, two in config.pairs.items()}
    return Config(tags, pairs)


def _questions(row: Json, cells: Json, config: Config, context: LayoutContext) -> list[str]:
    """The columns that hold answers. A single choice or a comment is bare text, as data is."""
    controls = [key for key in cells if key in config.tags and config.tags[key].targets]
    if controls:
        return [key for key in controls if not config.showing(key)]
    found = [key for key, value in cells.items() if _structured(value)]
    found = list(context.words_of("(columns of results)", *found))
    prompt_keys = items.prompt_fields(cells, context)
    replies = items.mapped_replies(cells, context) or items.sided_replies(cells, context)
    shown = [*prompt_keys, *(replies or items.lone_reply(cells, prompt_keys))]
    # JSON-MIN has the data, then the id, then the answers, and then the annotator.
    order = list(row)
    start, end = order.index("id") if "id" in row else 0, order.index("annotator")
    if shown and start < end and all(order.index(key) < start for key in shown if key in row):
        return [key for key in order[start:end] if key in cells]
    others = [key for key in cells if key not in shown and key not in found]
    named = [key for key in others if _is_plainly_an_answer(key, cells[key], replies, context)]
    return [key for key in cells if key in found or key in named]


def _is_plainly_an_answer(
    key: str, cell: Any, replies: Sequence[str], context: LayoutContext
) -> bool:
    if not isinstance(cell, str | None):
        return False
    if label_words.is_remark(key):
        return True
    word = votes.spelt(cell)
    words = context.words_of(f"(cells of {key})", *([word] if word else []))
    if not {"gold", "expected", "true", "model", "llm"}.isdisjoint(label_words.tokens(key)):
        return False
    if len(replies) < 2:
        return bool(words) and all(label_words.thumb(w) or w in votes.SENTIMENTS for w in words)
    is_vote = bool(words) and all(votes.plain_choice(each, replies) for each in words)
    return label_words.is_comparing(key) or (is_vote and label_words.is_overall(key))


def _structured(cell: Any) -> list[Json]:
    """A cell's results, if they are objects whose keys show their type."""
    held = decoded(cell) if isinstance(cell, str) else cell
    values = held if isinstance(held, list) else [held]
    is_typed = all(isinstance(value, dict) and _type_of(as_object(value)) for value in values)
    return list(map(as_object, values)) if is_typed else []


def _type_of(value: Json) -> str:
    if found := next((kind for key, kind in _TYPES.items() if key in value), ""):
        is_data = found in ("rating", "number", "pairwise") and value.keys() & {"id", "name"}
        return "" if is_data else found
    if "labels" in value and not value.keys().isdisjoint(_COORDINATES):
        return "labels"
    if value.keys() == {"text"} and isinstance(value["text"], list):
        return "textarea"
    shapes = (kind for key, kind in _SHAPES.items() if key in value)
    return next(shapes, "") if "original_width" in value else ""


def _results(name: str, cell: Any, config: Config, context: LayoutContext) -> Iterator[Json]:
    tag = config.tags.get(name)
    about = {"from_name": name, "to_name": ",".join(tag.targets) if tag else ""}
    if cell in (None, "", []):
        return
    if values := _structured(cell):
        for value in values:
            place = [value[key] for key in _COORDINATES if key in value]
            size = {key: value.get(key) for key in ("original_width", "original_height")}
            region = {"id": to_json(place)} if place else {}
            yield about | size | region | {"type": _type_of(value), "value": value}
    elif not isinstance(cell, str) or isinstance(decoded(cell), list):
        context.findings.leave_out(f"answers whose regions this export does not give ({name})")
    elif tag.kind == "textarea" if tag else FormQuestion(name).is_free_text(cell, context):
        yield about | {"type": "textarea", "value": {"text": [cell]}}
    else:
        yield about | {"type": "choices", "value": {"choices": [cell]}}


LAYOUT = Layout("Label Studio (JSON-MIN or CSV)", _matches, _read, reads_the_map=True)

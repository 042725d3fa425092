"""Argilla's records, nested or flat."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.containers.json_rows import parse_json
from prefdesk.formats.containers.table import is_chat
from prefdesk.formats.fields import as_list, as_object, inside, is_number, needed, objects, optional
from prefdesk.formats.layouts import questions
from prefdesk.formats.layouts.answered import answered_line, as_items
from prefdesk.formats.layouts.context import Context, Layout
from prefdesk.formats.layouts.messages import conversation
from prefdesk.formats.layouts.questions import Answers
from prefdesk.model.content import Json

_OWN = ("id", "status", "_server_id", "inserted_at", "updated_at")
_LONGEST_LABEL = 40

_Answer = tuple[tuple[Any, str], str, Any]  # the judge and their origin, the question, the value


def _is_nested(row: Json) -> bool:
    return isinstance(row.get("fields"), dict) and bool(row.keys() & {"responses", "suggestions"})


def _is_flat(row: Json) -> bool:
    return "_server_id" in row or any(key.endswith((".responses", ".suggestion")) for key in row)


def _read(row: Json, context: Context) -> Iterator[Json]:
    if _is_nested(row):
        fields = as_object(needed(row, "fields", dict))
        rest, given = optional(row, "metadata", dict) or {}, _nested_answers(row, context)
    else:
        own = (key for key in row if key not in _OWN and not _is_answer(key))
        fields, rest, given = as_object({key: row[key] for key in own}), {}, _flat(row, context)
    asked = questions.prompt_fields(fields, context)
    asked = asked or [key for key, value in fields.items() if is_chat(value)][:1]
    if not asked:
        raise BadInput(
            f"has no field that is plainly the prompt (its fields: {', '.join(fields):.200}). "
            "Name it with --map prompt=FIELD"
        )
    sides = questions.mapped_replies(fields, context) or questions.named_replies(fields)
    parts = [conversation(fields, key) for key in asked]
    prompt = parts[0] if len(parts) == 1 else "\n\n".join(map(str, parts))
    replies = {side: conversation(fields, side) for side in sides}
    line = answered_line(prompt, replies, rest | fields, (*asked, *sides), context)
    answers = Answers(sides, context)
    said: dict[Any, list[Json]] = defaultdict(list)
    notes: dict[Any, list[str]] = defaultdict(list)
    for (judge, origin), question, value in given:
        key = None if judge is None else str(judge), origin
        with inside(question):
            said[key] += _judged(answers, question, value, fields, notes[key], context)
    yield from answers.rubrics.values()
    sheets = (
        questions.with_notes(some, notes[by, origin], {"by": by, "origin": origin}, context)
        for (by, origin), some in said.items()
    )
    yield line | {"judgements": [each for sheet in sheets for each in sheet]}


def _is_answer(key: str) -> bool:
    return ".responses" in key or ".suggestion" in key


def _nested_answers(row: Json, context: Context) -> Iterator[_Answer]:
    responses = optional(row, "responses", dict) or {}
    for question in responses:
        context.findings.note(
            "This form of export does not mark drafts or discarded answers. The flat one does"
        )
        for each in objects(responses, question):
            if _is_submitted(each.get("status"), context):
                yield (each.get("user_id"), "person"), question, each.get("value")
    for question, each in as_object(optional(row, "suggestions", dict) or {}).items():
        yield (as_object(each).get("agent"), "model"), question, each.get("value")


def _flat(row: Json, context: Context) -> Iterator[_Answer]:
    for key, value in as_object(row).items():
        question, _, kind = key.rpartition(".")
        if kind == "suggestion":
            yield (row.get(f"{key}.agent") or None, "model"), question, value
        elif kind == "responses":
            users, states = (as_items(row.get(f"{key}.{name}")) for name in ("users", "status"))
            for n, each in enumerate(as_items(value)):
                if _is_submitted(states[n] if n < len(states) else None, context):
                    yield (users[n] if n < len(users) else None, "person"), question, each


def _is_submitted(status: Any, context: Context) -> bool:
    if status in ("draft", "discarded"):
        context.findings.leave_out(f"{status} answers")
    return status not in ("draft", "discarded")


def _judged(
    answers: Answers, question: str, value: Any, fields: Json, notes: list[str], context: Context
) -> list[Json]:
    setting = _settings(context).get(question, {})
    on = setting["field"] if setting.get("field") in answers.sides else answers.side_for(question)
    if value in (None, "", []):
        return []
    if is_number(value):
        return answers.rating(question, value, on)
    if isinstance(value, str):
        is_prose = len(value) > _LONGEST_LABEL or value.endswith((".", "!", "?"))
        if setting.get("type", "text" if is_prose else "") != "text":
            return answers.choices(question, [value], on)
        notes.append(value)
        return []
    items = as_list({"value": value}, "value")
    if all(isinstance(item, str) for item in items):
        if len(items) < 2 or not set(items) <= set(answers.sides):
            return answers.choices(question, items, on)
        context.findings.note("Rankings are in the order listed, since Argilla leaves ranks out")
        return answers.ranking(question, {side: -place for place, side in enumerate(items)})
    items = list(map(as_object, items))
    if all("value" in item for item in items):
        ranks = ((str(item["value"]), item.get("rank")) for item in items)
        return answers.ranking(question, {side: -r for side, r in ranks if is_number(r)})
    if on is None or not isinstance(fields[on], str):
        return answers.left_out(question, "spans whose field only the data set's settings name")
    spans = (([item.get("start"), item.get("end")], item.get("label", "")) for item in items)
    return [m for at, tag in spans for m in answers.regions(on, {"step": 0, "span": at}, [tag])]


def _settings(context: Context) -> dict[str, Json]:
    """Each question's, from beside the records of a saved data set."""
    if "argilla" not in context.cache:
        path = context.source.folder / ".argilla" / "settings.json"
        saved = parse_json(path.read_text("utf-8", "replace")) if path.is_file() else None
        asked = objects(saved, "questions") if isinstance(saved, dict) else []
        found = {str(each.get("name")): optional(each, "settings", dict) or {} for each in asked}
        context.cache["argilla"] = found
    settings: dict[str, Json] = context.cache["argilla"]
    return settings


LAYOUT = Layout("Argilla", lambda row: _is_nested(row) or _is_flat(row), _read, reads_the_map=True)

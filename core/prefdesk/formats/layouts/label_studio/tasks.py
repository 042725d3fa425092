"""A task of an export: which of its data are the prompt and the replies, and who said what."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from prefdesk.errors import BadInput
from prefdesk.formats import names
from prefdesk.formats.containers.table import is_chat
from prefdesk.formats.fields import as_list, inside, is_number, needed, objects, optional
from prefdesk.formats.layouts import messages, questions
from prefdesk.formats.layouts.context import Context, Layout, Unclear
from prefdesk.formats.layouts.label_studio.config import Config, read_config
from prefdesk.formats.layouts.label_studio.regions import SHAPES
from prefdesk.formats.layouts.label_studio.results import Results, kind_of
from prefdesk.formats.layouts.lines import reply, task_line
from prefdesk.formats.mapping.media import kind_by_ending
from prefdesk.formats.mapping.votes import as_time
from prefdesk.model.content import Json
from prefdesk.model.roles import GROUND_TRUTH
from prefdesk.store.media import ABSENT, is_remote

_SHEETS = {"annotations": "person", "completions": "person", "predictions": "model"}
_NOT_FOUND = "Not found, so their labels are kept without them"
_UNNAMED = "Tasks without a prompt are named by their number; --map prompt=FIELD gives one"


def _matches(row: Json) -> bool:
    return isinstance(row.get("data"), dict) and any(isinstance(row.get(k), list) for k in _SHEETS)


def _read(row: Json, context: Context) -> Iterator[Json]:
    data = needed(row, "data", dict)
    if "config" not in context.cache:
        context.cache["config"] = read_config(context.source.folder)
    config: Config = context.cache["config"]
    sheets = [(sheet, origin) for key, origin in _SHEETS.items() for sheet in objects(row, key)]
    results = [result for sheet, _ in sheets for result in objects(sheet, "result")]

    def key_of(name: Any) -> str | None:
        name = str(name).strip().removeprefix("$")
        return next((key for key in (config.keys.get(name), name) if key in data), None)

    asked = questions.prompt_fields(data, context)
    pairs = {
        str(result.get("from_name")): _pair(result, data, config, key_of, context)
        for result in results
        if result.get("type") == "pairwise"
    }
    keys = questions.mapped_replies(data, context) or names.sided_replies(data)
    judged = (key_of(r.get("to_name")) for r in results if r.get("type") != "chatmessage")
    keys += [key for key in (*(k for two in pairs.values() for k in two), *judged) if key]
    keys = [key for key in dict.fromkeys(keys) if key not in asked] or questions.named_replies(data)
    drawn = {key_of(r.get("to_name")) for r in results if kind_of(r) in SHAPES}
    ranked = {key_of(r.get("to_name")) for r in results if r.get("type") == "ranker"}
    if ranked == {None}:  # the list's tag has another name than its data
        ranked = {key for key, value in data.items() if _is_listed(value)}
        keys = sorted(map(str, ranked))
    sides = [side for key in keys for side in _sides(key, data[key], key in drawn, context)]
    prompt = "\n\n".join(str(data[key]) for key in asked)
    if len(asked) == 1 and is_chat(data[asked[0]]):
        line = task_line(messages.as_chat(data[asked[0]]), data, (*asked, *keys), context)
    else:
        line = task_line(prompt or _name(row, context), data, (*asked, *keys), context)
    chats = [chat for n, (sheet, _) in enumerate(sheets, 1) if (chat := _chat(sheet, n))]
    reader = Results({side["id"]: side for side in sides}, key_of, pairs, context)
    said = []
    for number, (sheet, origin) in enumerate(sheets, 1):
        with inside(f"{'annotation' if origin == 'person' else 'prediction'} {number}"):
            said += reader.judgements(sheet, _about(sheet, origin, context))
    for _ in as_list(row, "drafts"):
        context.findings.leave_out("drafts")
    yield from reader.answers.rubrics.values()
    yield line | {"trajectories": sides + chats, "judgements": said}


def _name(row: Json, context: Context) -> str:
    context.findings.note(_UNNAMED)
    project = f" of project {row['project']}" if row.get("project") else ""
    return f"Task {row.get('id', '')}{project}"


def _pair(result: Json, data: Json, config: Config, key_of: Any, context: Context) -> list[str]:
    """The left side and the right, which the export does not say."""
    if keys := _shown(result, data, config, key_of, context):
        context.cache["has pairs"] = True
        return keys
    if "has pairs" in context.cache:
        raise BadInput("lacks one of the two replies that its pair compares")
    raise Unclear(
        f"does not say which of {', '.join(data):.200} was on the left and which on the right. "
        "Name them with --map a=LEFT --map b=RIGHT, or save the labelling config beside the file"
    )


def _shown(result: Json, data: Json, config: Config, key_of: Any, context: Context) -> list[str]:
    told = [key for side in "ab" for key in questions.mapped(data, side, context)]
    shown = config.sides.get(str(result.get("from_name"))) or str(result.get("to_name")).split(",")
    for keys in (told, list(map(key_of, shown))):
        if len(set(keys) - {None}) == len(keys) == 2:
            return keys
    if len(keys := names.sided_replies(data)) == 2:
        context.findings.note(
            f"Took {keys[0]!r} for the left side and {keys[1]!r} for the right. "
            "If they were the other way round, say so with --map a=LEFT --map b=RIGHT"
        )
        return keys
    return []


def _is_listed(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(v, dict) and "id" in v for v in value)


def _sides(key: str, value: Any, is_drawn_on: bool, context: Context) -> list[Json]:
    if is_chat(value):
        with inside(key):
            return [reply(key, messages.as_chat(value))]
    if _is_listed(value):
        bodies = ((str(item["id"]), _item_body(item)) for item in value)
        return [side for name, body in bodies for side in _sides(name, body, False, context)]
    if not isinstance(value, str) and not is_number(value):
        return []
    text = str(value)
    medium = "image" if is_drawn_on or text.startswith("data:image/") else kind_by_ending(text)
    return [{"id": key, medium: _address(text, context)} if medium else reply(key, text)]


def _item_body(item: Json) -> Any:
    return next((item[key] for key in ("body", "html", "text", "title") if item.get(key)), "")


def _address(address: str, context: Context) -> str:
    """The server's own paths are looked for beside the export, by ever shorter endings."""
    if is_remote(address) or address.startswith("data:"):
        return address
    parts = PurePosixPath(unquote(address.rpartition("?d=")[2]).replace("\\", "/")).parts
    endings = ["/".join(parts[n:]).lstrip("/") for n in range(len(parts))][-8:]
    for name in (*endings, *(f"{f}/{end}" for f in ("images", "upload") for end in endings[-1:])):
        try:
            if (context.source.folder / name).is_file():
                return name
        except (OSError, ValueError):
            continue
    context.findings.note(_NOT_FOUND, address)
    context.findings.leave_out("absent images or clips")
    return ABSENT + address


def _chat(sheet: Json, number: int) -> Json | None:
    """A conversation that was held in the tool is part of its annotation."""
    turns = [r for r in objects(sheet, "result") if r.get("type") == "chatmessage"]
    said = [needed(turn, "value", dict).get("chatmessage") for turn in turns]
    with inside("the chat"):
        return reply(f"chat {number}", messages.as_chat(said)) if said else None


def _about(sheet: Json, origin: str, context: Context) -> Json:
    judge = sheet.get("completed_by" if origin == "person" else "model_version")
    judge = judge.get("email") or judge.get("id") if isinstance(judge, dict) else judge
    meta = {GROUND_TRUTH: True} if sheet.get("ground_truth") else {}
    if optional(sheet, "last_action", str) == "rejected":
        context.findings.note("Annotations that a reviewer rejected are kept, and marked in meta")
        meta["rejected"] = True
    seconds = sheet.get("lead_time")
    return {
        "by": judge or None,
        "origin": origin,
        "at": as_time(sheet.get("created_at")),
        "seconds": seconds if is_number(seconds) else None,
        "meta": meta or None,
    }


LAYOUT = Layout("Label Studio", _matches, _read, reads_the_map=True)

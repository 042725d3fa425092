"""What an annotator was shown: which of a record's fields are the prompt and which the replies."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation, as_messages
from prefdesk.errors import BadInput
from prefdesk.formats.read import names
from prefdesk.formats.read.containers.table import is_chat
from prefdesk.formats.read.fields import inside, is_number, plain_name
from prefdesk.formats.read.layouts import lines, messages
from prefdesk.formats.read.layouts.answered import answered_line, as_items
from prefdesk.formats.read.layouts.context import LayoutContext, Unclear
from prefdesk.formats.read.mapping.column_map import PROMPT_FILES
from prefdesk.formats.read.mapping.columns import CONSTANT, find_columns
from prefdesk.formats.read.mapping.media import media_kind

_PREFIX = re.compile(r"\A(data|fields|input)\.", re.IGNORECASE)
_ADDRESS = re.compile(r"_?(url|uri|path)(?=_|\d|$)")
# What replies answer where no field is called a prompt.
PASSAGES = (
    "context", "history", "conversation", "dialogue", "dialog", "article", "document", "passage",
    "post", "source_text", "text", "task",
)  # fmt: skip
_MODEL = re.compile(r"(model|system|generator)(_name)?_?([a-i]|\d|left|right)")
_SYSTEM = ("system", "system_prompt", "system_message")


@dataclass
class ShownItem:
    """The prompt and the replies that one record put before an annotator."""

    line: Json  # the task with its trajectories, as an exchange line
    names: Sequence[str]  # of the file's replies in their order, with those that this record lacks
    is_ordered: bool = True  # whether "A" or "left" can mean the first of them
    opening: int = 0  # how many of each reply's messages went into the prompt
    others: Json = field(default_factory=dict)  # the record's fields that were not shown
    is_shown_reversed: bool = False  # the form has the second of two replies on the left
    sides: dict[str, Json] = field(init=False)

    def __post_init__(self) -> None:
        self.sides = {side["id"]: side for side in self.line["trajectories"]}

    def add(self, side: Json) -> None:
        """A reply that an annotator wrote, which no other answer compares."""
        self.line["trajectories"].append(side)
        self.sides[side["id"]] = side


def mapped(fields: Json, role: str, context: LayoutContext) -> list[str]:
    """The record's fields that the user named, with or without `data.` or `Input.` before them."""
    keys: list[str] = []
    for name in context.given.columns.get(role, ()):
        if name.startswith(CONSTANT):
            continue
        inner = ",".join(_PREFIX.sub("", part.strip()) for part in name.split(","))
        found = [column.name for column in find_columns(inner, [fields]) if column.name in fields]
        in_file = context.words_of(f"(fields of {role} {name})", *found)
        if not in_file and not context.surveying and not _is_read_later(role, name, context):
            raise Unclear(f"has no field {name!r} for {role} (its fields: {_listed(fields)})")
        keys += found if context.surveying else in_file
    return keys


def _is_read_later(role: str, name: str, context: LayoutContext) -> bool:
    """A picture or a system prompt outside the record's fields is read as in any layout."""
    if role not in (*PROMPT_FILES, "system"):
        return False
    key = ("is in the file", name)
    if key not in context.cache:
        rows = (row.value for row in context.source.rows() if isinstance(row.value, dict))
        context.cache[key] = any(find_columns(name, [row]) for row in rows)
    return bool(context.cache[key])


def prompt_fields(fields: Json, context: LayoutContext) -> list[str]:
    if "prompt" in context.given.columns:
        return [key for key in mapped(fields, "prompt", context) if fields.get(key)]
    filled = [key for key, value in fields.items() if value and not _file_kind(value)]
    if plain := names.first_named(filled, names.PROMPTS):
        return [plain]
    others = [key for key in filled if plain_name(key) not in _SYSTEM]
    return [key for key in others if plain_name(key).endswith(names.PROMPTS[:4])][:1]


def passage_fields(fields: Json, replies: Collection[str]) -> list[str]:
    """The conversation or the text that the replies answer, in a record without a prompt."""
    others = [key for key, value in fields.items() if value and key not in replies]
    chats = [key for key in others if is_chat(fields[key])]
    passage = names.first_named((k for k in others if isinstance(fields[k], str)), PASSAGES)
    return chats[:1] or ([passage] if passage and replies else [])


def fixed_prompt(context: LayoutContext) -> str:
    """The text of `--map prompt==TEXT`."""
    given = context.given.columns.get("prompt", ())
    return "\n\n".join(name[1:] for name in given if name.startswith(CONSTANT))


def mapped_replies(fields: Json, context: LayoutContext) -> list[str]:
    roles = ("a", "b", "reply")
    return list(dict.fromkeys(key for role in roles for key in mapped(fields, role, context)))


def sided_replies(fields: Json, context: LayoutContext) -> list[str]:
    """A family such as `response_1` to `response_3`, whole even where this record lacks one."""
    own = [key for key in fields if names.side_of(_bare(key))]
    family = _family(context.words_of("(fields of replies)", *own))
    if set(family) & set(own) and set(_family(own)) <= set(family):
        return family
    return _family(own)


def lone_reply(fields: Json, taken: Collection[str]) -> list[str]:
    """The field that is named as a reply. Text comes first: an image may be the question's."""
    free = [key for key, value in fields.items() if value is not None and key not in taken]
    named = [key for key in free if names.LONE_REPLY.fullmatch(_bare(key))]
    return sorted(
        named, key=lambda key: (bool(_file_kind(fields[key])), plain_name(key) == "text")
    )[:1]


def no_prompt(fields: Json) -> BadInput:
    return BadInput(
        f"has no field that is plainly the prompt (its fields: {_listed(fields)}). "
        "Name it with --map prompt=FIELD"
    )


def shown_item(
    fields: Json,
    prompt_keys: Sequence[str],
    replies: Mapping[str, Any],
    context: LayoutContext,
    *,
    rest: Json,
    fallback: Callable[[], str],
    media: Mapping[str, str],
    locate: Callable[[Any], str] = lines.address,
) -> ShownItem:
    """The task of one record. `replies` has each one's content, or None where it is absent.

    `rest` goes into the task's metadata with the fields that are not read. `fallback` gives the
    prompt where there is none, `media` the medium of the fields that the form declares as files,
    and `locate` a file's address.
    """
    present = {name: value for name, value in replies.items() if value is not None}
    kinds = {name: media.get(name) or _medium(value) for name, value in present.items()}
    worded = {name: _worded(name, value) for name, value in present.items() if not kinds[name]}
    prompt = _joined([fixed_prompt(context), *(_worded(key, fields[key]) for key in prompt_keys)])
    opening = 0
    if not prompt and worded and (shared := _shared_opening(list(worded.values()))):
        prompt = shared
        opening = len(shared)
        worded = {name: chat[opening:] for name, chat in worded.items()}
    unread = {k: v for k, v in fields.items() if k not in prompt_keys and k not in replies}
    beside = _beside_the_prompt(unread, media, locate, context)
    models = _take_models(unread, list(replies))
    line = answered_line(prompt or fallback(), worded, _merged(rest, unread) | beside, (), context)
    made = {side["id"]: side for side in line["trajectories"]}
    for name, kind in kinds.items():
        if kind:
            with inside(name):
                made[name] = {"id": name, kind: locate(present[name])}
    line["trajectories"] = [made[name] | models.get(name, {}) for name in present]
    return ShownItem(line, list(replies), opening=opening, others=unread)


def _take_models(unread: Json, replies: Sequence[str]) -> dict[str, Json]:
    """Takes fields such as `model_a` and `model_b` out of `unread`, if each reply has one."""
    named = [key for key in unread if _MODEL.fullmatch(plain_name(key))]
    keys = [key for reply in replies for key in named if names.for_side(key, reply)]
    is_name = all(isinstance(unread[key], str) and " " not in unread[key].strip() for key in keys)
    if not is_name or not len(set(keys)) == len(keys) == len(replies):
        return {}
    return {reply: {"model": unread.pop(key)} for reply, key in zip(replies, keys, strict=True)}


def _beside_the_prompt(
    unread: Json, media: Mapping[str, str], locate: Callable[[Any], str], context: LayoutContext
) -> Json:
    """Takes the prompt's files, its system prompt and its reference out of `unread`."""
    shown = [
        key
        for key, value in unread.items()
        if value
        and (
            media.get(key) == "image" or key in ("image", "images") or _file_kind(value) == "image"
        )
    ]
    keys = mapped(unread, "prompt_image", context) or shown
    beside: Json = {"images": [locate(i) for key in keys for i in as_items(unread.pop(key, None))]}
    heard = [k for k, v in unread.items() if v and "audio" in (media.get(k), _file_kind(v))]
    keys = mapped(unread, "prompt_audio", context) or heard
    beside["audios"] = [locate(each) for key in keys for each in as_items(unread.pop(key, None))]
    system = names.first_named(unread, _SYSTEM)
    for role, usual in (("system", system), ("reference", None)):
        if key := next(iter(mapped(unread, role, context)), usual):
            beside[role] = unread.pop(key, None)
    return beside


def _merged(rest: Json, unread: Json) -> Json:
    """A field keeps its name. Other data of that name, or of one that is read, gets another."""
    taken = {*unread, "prompt", "image", "images", "audios", "system"}
    renamed = {f"record_{key}" if key in taken else key: value for key, value in rest.items()}
    return renamed | {"field_prompt" if k == "prompt" else k: v for k, v in unread.items()}


def _shared_opening(sides: Sequence[Conversation]) -> list[Json]:
    chats = [side for side in sides if isinstance(side, list)]
    if len(chats) < len(sides):
        return []
    if len(chats) > 1:
        return messages.split_shared(chats)[0]
    try:
        opening, rest = messages.split_opening(chats[0])
    except BadInput:  # the assistant speaks first
        return []
    return opening if rest else []


def _joined(parts: Sequence[Conversation]) -> Conversation:
    filled = [part for part in parts if part]
    if all(isinstance(part, str) for part in filled):
        return "\n\n".join(map(str, filled))
    return [message for part in filled for message in as_messages(part, "user")]


def _worded(name: str, value: Any) -> Conversation:
    return str(value) if is_number(value) else messages.conversation({name: value}, name)


def _medium(value: Any) -> str | None:
    """A sentence that ends with a file's name is still text."""
    is_sentence = isinstance(value, str) and value.count(" ") > 1 and "/" not in value.split()[0]
    return None if is_sentence else media_kind(value)


def _file_kind(value: Any) -> str | None:
    """Of what is surely a picture or a recording: a bare name may only say where that came from."""
    kind = _medium(value)
    return (
        kind
        if kind in ("image", "audio") and (not isinstance(value, str) or "/" in value)
        else None
    )


def _bare(name: str) -> str:
    return _ADDRESS.sub("", plain_name(name))


def _family(keys: Sequence[str]) -> list[str]:
    by_bare_name = {_bare(key): key for key in keys}
    return [by_bare_name[name] for name in names.sided_replies(by_bare_name)]


def _listed(fields: Json) -> str:
    return f"{', '.join(fields):.200}"

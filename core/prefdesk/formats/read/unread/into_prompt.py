"""Reading into the prompt a system prompt, a passage or a file that the layout did not."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.steps import SYSTEM_ROLES, Conversation, steps_of
from prefdesk.errors import BadInput
from prefdesk.formats.read.layouts import messages
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping.columns import is_file
from prefdesk.formats.read.mapping.media import media_kind
from prefdesk.formats.read.unread.shown import (
    PASSAGES,
    RECORD_HOLDERS,
    SYSTEM_PROMPT,
    ShownAs,
    has_file,
    has_media_replies,
    is_quoted,
    snake_case,
)
from prefdesk.formats.read.unread.values import (
    UnreadField,
    is_empty,
    leaves,
    objects_of,
    texts_in,
    value_at,
    word_count,
)
from prefdesk.store.media import is_remote

_FILE_NAMES = "((prompt|input|question)_)?({})s?(_(path|url|file|bytes)s?)?"
# Each with its kind, and the names of its columns.
_FILES: dict[ShownAs, tuple[str, re.Pattern[str]]] = {
    "prompt_image": ("image", re.compile(_FILE_NAMES.format("image|img|picture|photo"))),
    "prompt_audio": ("audio", re.compile(_FILE_NAMES.format("audio|wav|speech|recording"))),
}


def plainly_shown(row: Any, line: Json, field: UnreadField, folder: Path) -> ShownAs | None:
    """What a column is, if its name and its value leave no doubt that it belongs in the prompt."""
    *holders, key = field.location
    if field.is_left_out or len(holders) > 1 or (holders and holders[0] not in RECORD_HOLDERS):
        return None
    name = snake_case(str(key))
    value = field.value
    if SYSTEM_PROMPT.fullmatch(name):
        return "system" if _is_new(value, line) and not _has_system_prompt(line) else None
    if name in PASSAGES:
        is_passage = _is_new(value, line) and (name != "context" or word_count(value) > 1)
        is_passage = is_passage and _is_a_column(line["prompt"], value_at(row, tuple(holders)))
        return "passage" if is_passage else None
    for shown_as, (kind, names) in _FILES.items():
        if names.fullmatch(name) and not has_file(line["prompt"], shown_as):
            is_at_hand = all(_is_at_hand(each, kind, folder) for each in as_items(value))
            return shown_as if is_at_hand and not has_media_replies(line) else None
    return None


def add_to_prompt(line: Json, shown_as: ShownAs, value: Any) -> None:
    if is_empty(value):
        return
    prompt = line["prompt"]
    steps_of(prompt, "user")  # refuses what is no prompt
    if shown_as == "system":
        line["prompt"] = messages.with_system(prompt, value)
    elif shown_as in _FILES:
        files = [each for each in as_items(value) if not is_empty(each)]
        with_files = messages.with_images if shown_as == "prompt_image" else messages.with_audio
        line["prompt"], _ = with_files(prompt, [], files)
    elif passage := _as_passage(value):
        line["prompt"] = _with_passage(prompt, passage)


def _is_new(value: Any, line: Json) -> bool:
    """Text, which is neither in the prompt nor the prompt in a template."""
    texts: Sequence[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        return False
    prompt_texts = texts_in(line["prompt"])
    if all(is_quoted(text, prompt_texts) for text in texts):
        return False
    return not any(word_count(text) > 1 and is_quoted(text, set(texts)) for text in prompt_texts)


def _has_system_prompt(line: Json) -> bool:
    messages = objects_of(line, "prompt")
    for reply in objects_of(line, "trajectories"):
        messages += objects_of(reply, "messages")[:1]
    return any(message.get("role") in SYSTEM_ROLES for message in messages)


def _is_a_column(prompt: Any, columns: Json) -> bool:
    """A prompt that came as messages is a record of all that the model saw."""
    if isinstance(prompt, str):
        return True
    prompt_texts = texts_in(prompt[-1:]) if isinstance(prompt, list) else set()
    return any(isinstance(value, str) and value in prompt_texts for value in columns.values())


def _is_at_hand(file: Any, kind: str, folder: Path) -> bool:
    if is_file(file):
        if isinstance(file, bytes) or file.get("bytes"):
            return True
        file = file.get("path")
    if not isinstance(file, str) or media_kind(file) != kind:
        return False
    if file.startswith("data:") or is_remote(file):
        return True
    path = PurePath(file)
    try:
        return not path.anchor and ".." not in path.parts and (folder / path).is_file()
    except (OSError, ValueError):
        return False


def _as_passage(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    filled = [item for item in items if not is_empty(item)]
    if any(isinstance(leaf, bytes) for _, leaf in leaves(filled)):
        raise BadInput("has a file where a passage should be. Use prompt_image or prompt_audio")
    return "\n\n".join(item if isinstance(item, str) else to_json(item) for item in filled)


def _with_passage(prompt: Conversation, passage: str) -> Conversation:
    """After the user's last words, as several columns of a prompt are joined."""
    if isinstance(prompt, str):
        return f"{prompt}\n\n{passage}"
    asking = [place for place, message in enumerate(prompt) if message["role"] == "user"]
    if not asking:
        return [*prompt, {"role": "user", "content": passage}]
    place = asking[-1]
    content = prompt[place].get("content") or []
    if isinstance(content, str):
        content = f"{content}\n\n{passage}"
    else:
        content = [*content, {"type": "text", "text": passage}]
    return [*prompt[:place], prompt[place] | {"content": content}, *prompt[place + 1 :]]

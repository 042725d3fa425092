"""A field's value as Markdown that reads well, whether it is text, a list or an object."""

import json
from typing import Any

_TITLE_KEYS = ("title", "name", "role", "id")
_TEXT_KEYS = ("text", "content", "contents", "body", "passage", "sentences")
_SHORT = 100  # characters of a title, or of an entry that is no passage
_SENTENCE_ENDS = tuple('.!?"”。！？')


def as_markdown(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(_entry(key, item) for key, item in value.items()).strip()
    if not isinstance(value, list):
        return value.strip() if isinstance(value, str) else json.dumps(value)
    if all(_is_short(item) and not str(item).endswith(_SENTENCE_ENDS) for item in value):
        return "\n".join(f"- {as_markdown(item)}" for item in value)
    return "\n\n".join(_passage(number, item) for number, item in enumerate(value, 1))


def _is_short(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _SHORT and "\n" not in value
    return not isinstance(value, list | dict)


def _entry(key: str, value: Any) -> str:
    text = _running_text(value)
    is_block = "\n" in text or isinstance(value, dict)
    return f"\n**{key}**\n{text}\n" if is_block else f"**{key}:** {text}"


def _running_text(value: Any) -> str:
    """A list of sentences is a paragraph, and one of words or numbers a line."""
    if not isinstance(value, list) or any(isinstance(item, list | dict) for item in value):
        return as_markdown(value)
    items = [as_markdown(item) for item in value]
    has_sentences = any(item.endswith(_SENTENCE_ENDS) or not _is_short(item) for item in items)
    return (" " if has_sentences else ", ").join(items)


def _passage(number: int, value: Any) -> str:
    """Replies cite passages by number, so each has its own."""
    title, text = _title_and_text(value)
    if not title:
        return f"**[{number}]** {text}"
    if text.startswith(f"{title}\n"):
        text = text.removeprefix(title).lstrip()
    return f"**[{number}] {title}**\n{text}".rstrip()


def _title_and_text(value: Any) -> tuple[str, str]:
    if isinstance(value, dict):
        rest = dict(value)
        key = next((key for key in _TITLE_KEYS if key in rest and _is_short(rest[key])), None)
        title = as_markdown(rest.pop(key)) if key else ""
        texts = [_running_text(rest.pop(key)) for key in _TEXT_KEYS if key in rest]
        return title, "\n".join([*texts, as_markdown(rest)]).strip()
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], str):
        first, *others = value
        text = _running_text(others[0] if len(others) == 1 else others)
        is_heading = _is_short(first) and not first.endswith(_SENTENCE_ENDS)
        if is_heading and (text.endswith(_SENTENCE_ENDS) or not _is_short(text)):
            return first.strip(), text
    return "", _running_text(value)

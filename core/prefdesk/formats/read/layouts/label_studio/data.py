"""A task's data: which of its fields are the prompt and the replies, and what each one holds."""

from collections.abc import Sequence
from functools import partial
from html.parser import HTMLParser
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read import names
from prefdesk.formats.read.containers.table import decoded, is_chat
from prefdesk.formats.read.fields import is_number
from prefdesk.formats.read.layouts import lines
from prefdesk.formats.read.layouts.annotation import item as items
from prefdesk.formats.read.layouts.annotation.label_words import tokens
from prefdesk.formats.read.layouts.annotation.question import ask
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.layouts.label_studio.config import config_of
from prefdesk.formats.read.layouts.label_studio.regions import SHAPES, kind_of
from prefdesk.formats.read.mapping.media import media_kind
from prefdesk.store.media import ABSENT, is_remote

_NOT_FOUND = "Not found, so their labels are kept without them"
_UNNAMED = "Tasks without a prompt are named by their number; --map prompt=FIELD gives one"
# The medium of each tag that shows a file. A Video and an Audio tag may show one clip together.
_MEDIA_TAGS = {"audio": "audio", "audioplus": "audio", "image": "image", "video": "video"}
_ASSISTANTS = {"assistant", "bot", "chatbot", "ai", "agent", "model", "gpt", "chatgpt", "llm"}


class TaskFields:
    """The fields of a Label Studio task's `data`, by their use.

    Of one task. `results` are those of all its annotations and predictions.
    """

    def __init__(
        self, row: Json, data: Json, results: Sequence[Json], context: LayoutContext
    ) -> None:
        self._row = row
        self._results = results
        self._context = context
        self._config = config_of(context)
        self.data = {key: self._as_messages(key, value) for key, value in data.items()}
        self._media = {
            tag.key: medium
            for kind, medium in _MEDIA_TAGS.items()
            for tag in self._config.tags.values()
            if tag.kind == kind
        }
        self.pairs = {
            str(result.get("from_name")): self._pair(result)
            for result in results
            if result.get("type") == "pairwise"
        }

    def key_of(self, name: Any) -> str | None:
        """The field that a tag shows."""
        name = str(name).strip().removeprefix("$")
        tag = self._config.tags.get(name)
        return next((key for key in (tag.key if tag else None, name) if key in self.data), None)

    def item(self) -> items.ShownItem:
        data = self.data
        context = self._context
        prompt_keys = items.prompt_fields(data, context)
        keys, is_ordered = self._reply_keys(prompt_keys)
        if not prompt_keys and "prompt" not in context.given.columns:
            prompt_keys = items.passage_fields(data, keys) if len(keys) > 1 or self._chats() else []
        replies: Json = {}
        for key in keys:
            replies |= self._replies(key)
        item = items.shown_item(
            {key: value for key, value in data.items() if key not in keys or key in replies},
            prompt_keys,
            replies,
            context,
            rest={},
            fallback=self._name,
            media=self._media,
            locate=partial(_address, context=context),
        )
        item.is_ordered = is_ordered
        if "a" not in context.given.columns:
            shown = [tag.key for tag in self._config.tags.values() if tag.key in item.names]
            item.is_shown_reversed = shown[::-1] == list(item.names)
        return item

    def _reply_keys(self, prompt_keys: Sequence[str]) -> tuple[list[str], bool]:
        """Also whether they have an order of their own."""
        data = self.data
        context = self._context
        keys = items.mapped_replies(data, context)
        pairs = [*self.pairs.values(), *self._config.pairs.values()]
        paired = [key for pair in pairs if data.keys() >= set(pair) for key in pair]
        ranked = {self.key_of(r.get("to_name")) for r in self._results if r.get("type") == "ranker"}
        lists = [key for key, value in data.items() if _is_listed(value)]
        if ranked and not keys:
            keys = [key for key in lists if key in ranked] or lists
        sided = items.sided_replies(data, context)
        keys = keys or (sided if set(paired) <= set(sided) else [])
        keys = [key for key in dict.fromkeys([*keys, *paired]) if key not in prompt_keys]
        if keys:
            return keys, True
        judged = self._judged_keys() - self._chats()
        keys = [key for key in data if key in judged and key not in prompt_keys]
        shown = [key for key in lists if self._config.showing(key) or _has_bodies(data[key])]
        return keys or shown or items.lone_reply(data, prompt_keys), not keys

    def _judged_keys(self) -> set[str | None]:
        keys = set()
        for result in self._results:
            key = self.key_of(result.get("to_name"))
            medium = "image" if kind_of(result) in SHAPES else None
            medium = "video" if kind_of(result) in ("timelinelabels", "videorectangle") else medium
            if "original_length" in result and media_kind(self.data.get(key or "")) != "video":
                medium = "audio"
            if medium and key is None:
                fitting = [name for name, value in self.data.items() if media_kind(value) == medium]
                key = fitting[0] if len(fitting) == 1 else None
            if medium and key and not isinstance(self.data[key], list):
                self._media.setdefault(key, medium)
            keys.add(key)
        return keys

    def _chats(self) -> set[str | None]:
        """The fields with the openings of conversations that were held in the tool."""
        turns = (result for result in self._results if result.get("type") == "chatmessage")
        return {self.key_of(turn.get("to_name")) for turn in turns}

    def _replies(self, key: str) -> Json:
        value: Any = self.data.get(key)
        if _is_listed(value):
            return {str(each["id"]): self._body(each) for each in value}
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            return {f"{key} {number}": each for number, each in enumerate(value, 1)}
        if isinstance(value, str):
            return {key: self._from_markup(key, value)}
        return {key: value} if value is None or is_number(value) or is_chat(value) else {}

    def _body(self, entry: Json) -> Any:
        """Of an item of a List. The Visual Ranker's is an <img> tag."""
        name, markup = str(entry["id"]), str(entry.get("html") or "")
        address = self._from_markup(name, markup)
        if address != markup:
            return address
        return next(
            (entry[key] for key in ("body", "html", "text", "title") if entry.get(key)), None
        )

    def _from_markup(self, name: str, text: str) -> str:
        """The address of a file, if the text is HTML that shows nothing else."""
        if not text.lstrip().startswith("<") or "src" not in text:
            return text
        parser = _MediaParser()
        parser.feed(text)
        parser.close()
        if len(parser.files) != 1 or parser.has_text:
            return text
        self._media[name], address = parser.files[0]
        return address

    def _as_messages(self, key: str, value: Any) -> Any:
        """The Paragraphs tag's dialogue as messages. A table's cell may spell out either list."""
        held = decoded(value) if isinstance(value, str) and self._context.source.is_table else value
        if not isinstance(held, list) or not held or is_chat(held):
            return value
        tag = self._config.showing(key)
        attributes = tag.attributes if tag else {}
        who, what = attributes.get("namekey", "author"), attributes.get("textkey", "text")
        if not all(isinstance(p, dict) and who in p and isinstance(p.get(what), str) for p in held):
            return held if _is_listed(held) else value
        speakers = [str(paragraph[who]) for paragraph in held]
        assistants = {name for name in speakers if not _ASSISTANTS.isdisjoint(tokens(name))}
        # Where no speaker is plainly the assistant, all of the dialogue is what is judged.
        return [
            {
                "role": "assistant" if name in assistants or not assistants else "user",
                "name": name,
                "content": paragraph[what],
            }
            for name, paragraph in zip(speakers, held, strict=True)
        ]

    def _pair(self, result: Json) -> Sequence[str]:
        """The left side and the right, which the export does not say."""
        data = self.data
        context = self._context
        name = str(result.get("from_name"))
        mapped_keys = [key for side in "ab" for key in items.mapped(data, side, context)]
        targets = [self.key_of(each) or "" for each in str(result.get("to_name")).split(",")]
        sided = items.sided_replies(data, context)
        placed = sided if list(map(names.side_of, sided)) == ["left", "right"] else []
        for keys in (mapped_keys, self._config.pairs.get(name, ()), targets, placed):
            if len(set(keys) - {""}) == len(keys) == 2:
                if any(data.get(key) is None for key in keys):
                    raise BadInput("lacks one of the two replies that its pair compares")
                context.words_of("(pairs with sides)", name)
                return keys
        ask(
            context,
            f"does not say which of {', '.join(sided or data):.200} was on the left and which on "
            "the right. Save the labelling config as an .xml file beside the export, or name them "
            "in the order of its Pairwise tag's toName with --map a=LEFT --map b=RIGHT",
            is_stray=bool(context.words_of("(pairs with sides)")),
        )
        return sided if len(sided) == 2 else ()

    def _name(self) -> str:
        self._context.findings.note(_UNNAMED)
        project = f" of project {self._row['project']}" if self._row.get("project") else ""
        return f"Task {self._row.get('id', '')}{project}"


class _MediaParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.files: list[tuple[str, str]] = []  # each medium and address
        self.has_text = False
        self._player = "video"  # which a <source> belongs to

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        address = dict(attrs).get("src")
        self._player = tag if tag in ("audio", "video") else self._player
        if address and tag in ("img", "video", "audio", "source"):
            self.files.append(("image" if tag == "img" else self._player, address))

    def handle_data(self, data: str) -> None:
        self.has_text = self.has_text or bool(data.strip())


def _is_listed(value: Any) -> bool:
    is_filled = isinstance(value, list) and bool(value) and not is_chat(value)
    return is_filled and all(isinstance(each, dict) and "id" in each for each in value)


def _has_bodies(entries: Sequence[Json]) -> bool:
    return all(entry.get("body") or entry.get("html") for entry in entries)


def _address(file: Any, context: LayoutContext) -> str:
    """The server's own paths are looked for beside the export, by ever shorter endings."""
    address = lines.address(file)
    if is_remote(address) or address.startswith("data:"):
        return address
    parts = PurePosixPath(unquote(address.rpartition("?d=")[2]).replace("\\", "/")).parts
    endings = ["/".join(parts[n:]).lstrip("/") for n in range(len(parts))][-8:]
    for name in (
        *endings,
        *(f"{f}/{end}" for f in ("images", "audio", "upload") for end in endings[-1:]),
    ):
        try:
            if (context.source.folder / name).is_file():
                return name
        except (OSError, ValueError):
            continue
    context.findings.note(_NOT_FOUND, address)
    context.findings.leave_out("absent media files")
    return ABSENT + address

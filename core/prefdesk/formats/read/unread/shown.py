"""Telling which unread fields an annotator or a model may have been shown."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.steps import AUDIO_PART
from prefdesk.formats.read.layouts.lines import storable
from prefdesk.formats.read.mapping.columns import is_file
from prefdesk.formats.read.mapping.media import kind_by_ending, media_kind
from prefdesk.formats.read.unread.values import (
    Location,
    UnreadField,
    is_empty,
    leaves,
    objects_of,
    opened,
    path_of,
    texts_in,
    value_at,
    word_count,
)

# The first four are also the `--map` fields that read them.
ShownAs = Literal["passage", "system", "prompt_image", "prompt_audio", "video", "reply"]

SYSTEM_PROMPT = re.compile("(system|sys|developer)_?(prompt|message|msg|instructions?|text)")
PASSAGES = ("input", "context", "passage")
RECORD_HOLDERS = ("data", "fields")  # labelling tools have a task's own columns in these
_PASSAGE_WORDS = {
    *PASSAGES, "document", "doc", "article", "paragraph", "story",
    "snippet", "excerpt", "table", "schema", "history", "persona", "scenario", "transcript",
    "dialogue", "dialog", "post", "attachment", "preamble", "instruction", "system",
}  # fmt: skip
_OF_REPLIES_AND_JUDGES = {
    "response", "reply", "replie", "answer", "output", "completion", "generation", "generated",
    "prediction", "predicted", "pred", "chosen", "rejected", "winner", "solution", "summary",
    "target", "revised", "rewritten", "edited", "corrected", "correction", "raw", "extracted",
    "thinking", "thought", "cot", "reasoning", "trace", "log", "error", "stdout", "stderr",
    "result", "model", "usage", "comment", "note", "remark", "rationale", "reason", "explanation",
    "explain", "justification", "critique", "feedback", "analysi", "assessment", "opinion",
    "observation", "why", "you", "your", "free", "freetext", "judge", "judgement", "judgment",
    "rater", "annotator", "annotation", "reviewer", "worker", "labeler", "labeller", "evaluator",
    "evaluation", "eval", "grader", "grade", "score", "rating", "reward", "verdict", "vote",
    "preference", "label", "principle", "avatar", "meta", "a", "b", "left", "right",
}  # fmt: skip
_OF_BOOKKEEPING = {
    "id", "uid", "uuid", "idx", "index", "key", "hash", "time", "timestamp", "date", "created",
    "updated", "at", "by", "name", "url", "path", "file", "filename", "token", "length", "len",
    "count", "type", "category", "topic", "domain", "tag", "split", "subset", "dataset", "batch",
    "version", "license", "language", "lang", "statu", "agent", "browser", "keyword",
    "location", "address", "country", "session", "device",
}  # fmt: skip
# Prose under these names is a right answer, or what some model wrote.
_OF_ANSWERS = {
    "reference", "ref", "gold", "golden", "truth", "gt", "expected", "ideal", "correct", "gpt",
    "chatgpt", "llm", "claude", "gemini", "llama", "assistant", "teacher", "baseline", "candidate",
    "translation", "mt", "hypothesi", "suggestion", "suggested", "improved", "rewrite", "revision",
}  # fmt: skip
_OF_A_PROMPTS_PICTURE = {"prompt", "input", "source", "src", "reference", "ref", "original", "init"}
# Also inside a longer word, since a table's headers lose their capitals.
_OF_A_COMMENT = re.compile(
    "[ck]omm?ent|feedback|rationale|annotat|reason|explanat|critique|justif|remark|коммент|备注|理由"
    "|评论|コメント"
)
_PART_OF_A_REPLY = re.compile("thinking|reasoning_content|tool_calls|images?")
_SIDE = re.compile(r"_(a|b|left|right|\d)$")
_WORD_GAP = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)")
_OF_THE_SYSTEM = ("system", "instructions", "preamble")
_ASKERS = ("user", "human", "system", "developer")
_WORDS_OF_PROSE = 4
_DEEPEST = 4
_PART_TYPES = {"prompt_image": "image_url", "prompt_audio": AUDIO_PART}
_OF_KIND: dict[str | None, ShownAs] = {"image": "prompt_image", "audio": "prompt_audio"}


@dataclass(frozen=True, slots=True)
class ShownField:
    """An unread field that was probably shown with the prompt or a reply."""

    location: Location
    value: Any
    shown_as: ShownAs
    is_plain: bool = True  # otherwise only its being prose speaks for it

    @property
    def path(self) -> str:
        return path_of(self.location)


@lru_cache(maxsize=4096)
def snake_case(key: str) -> str:
    return "_".join(filter(None, _WORD_GAP.split(key))).lower()


def digest_of(value: Any) -> str:
    """Equal for one picture under two names, and for one text with other spaces around it."""
    kept, _ = storable(opened(value))
    found = list(leaves(kept))
    embedded = [leaf for place, leaf in found if place[-1:] == ("bytes",)]
    contents = embedded or [str(leaf).strip() for _, leaf in found]
    return hashlib.sha256(to_json(contents).encode()).hexdigest()[:16]


def shown_part(value: Any) -> Any:
    """Of an object, only the prose: its ids and times may differ."""
    inner = opened(value)
    if not isinstance(inner, dict) or is_file(inner):
        return value
    return sorted(text for text in texts_in(inner) if word_count(text) > 1)


def has_file(prompt: Any, shown_as: ShownAs) -> bool:
    messages = objects_of({"prompt": prompt}, "prompt")
    parts = (part for message in messages for part in objects_of(message, "content"))
    return any(part.get("type") == _PART_TYPES.get(shown_as, "") for part in parts)


def has_media_replies(line: Json) -> bool:
    return any(kind in reply for reply in objects_of(line, "trajectories") for kind in MEDIA_KINDS)


class ShownSearch:
    """Finds the unread fields that may have been shown.

    For one row, and the task's line that was made of it.
    """

    def __init__(self, row: Any, line: Json) -> None:
        self._row = row
        self._line = line

    def fields(self, unread: Sequence[UnreadField]) -> Iterator[ShownField]:
        for field in unread:
            if self._is_of_a_reply(field.location):
                yield ShownField(field.location, field.value, "reply")
            if self._is_of_the_task(field.location):
                yield from self._within(field.location, field.value)

    def _is_of_a_reply(self, location: Location) -> bool:
        name = _SIDE.sub("", snake_case(str(location[-1])))
        return bool(_PART_OF_A_REPLY.fullmatch(name)) and not has_media_replies(self._line)

    def _is_of_the_task(self, location: Location) -> bool:
        """What stands in a list is about one of its items, unless that is a turn of the prompt."""
        if all(isinstance(key, str) for key in location):
            return True
        holder = value_at(self._row, location[:-1])
        is_asking = isinstance(holder, dict) and holder.get("role", holder.get("from")) in _ASKERS
        return is_asking and not self._asked.isdisjoint(texts_in(holder))

    def _within(self, location: Location, value: Any) -> Iterator[ShownField]:
        is_outer, last, is_about_replies = _naming(path_of(location))
        if is_about_replies or is_empty(value):
            return
        if medium := self._medium(value, last):
            yield ShownField(location, value, medium)
        elif not last.isdisjoint(_OF_BOOKKEEPING):
            return
        elif not last.isdisjoint(_PASSAGE_WORDS) or SYSTEM_PROMPT.search(_last_name(location)):
            name = _last_name(location)
            is_system = SYSTEM_PROMPT.search(name) is not None
            is_plain = is_system or (is_outer and name in PASSAGES)
            value = shown_part(value)
            if value != [] and (is_plain or word_count(value) > 1) and not self._repeats(value):
                is_system = isinstance(value, str) and (is_system or name in _OF_THE_SYSTEM)
                yield ShownField(location, value, "system" if is_system else "passage")
        elif isinstance(inner := opened(value), dict):
            for key, item in inner.items() if len(location) < _DEEPEST else ():
                yield from self._within((*location, key), item)
        elif is_outer and last.isdisjoint(_OF_ANSWERS) and self._is_new_prose(inner):
            yield ShownField(location, value, "passage", is_plain=False)

    def _is_new_prose(self, value: Any) -> bool:
        is_text = isinstance(value[0] if isinstance(value, list) else value, str)
        return is_text and word_count(value) >= _WORDS_OF_PROSE and not self._repeats(value)

    def _medium(self, value: Any, words: frozenset[str]) -> ShownAs | None:
        first = value[0] if isinstance(value, list) else value
        if words & {"video", "audio"} and (is_file(first) or isinstance(first, str)):
            is_named = words.isdisjoint(_OF_BOOKKEEPING) or kind_by_ending(str(first))
            named_as: ShownAs = "prompt_audio" if "audio" in words else "video"
            kind = named_as if is_named else None
        else:
            kind = _OF_KIND.get(media_kind(first))
        if not kind or (has_media_replies(self._line) and words.isdisjoint(_OF_A_PROMPTS_PICTURE)):
            return None
        # Beside a file that was read, a path most likely says where that came from.
        is_its_name = isinstance(first, str) and words & _OF_BOOKKEEPING
        return None if is_its_name and has_file(self._line["prompt"], kind) else kind

    def _repeats(self, value: Any) -> bool:
        """Whether the prompt or a reply has it, or it is the two of them put together."""
        texts = texts_in(value)
        if texts and all(text in self._answered or is_quoted(text, self._asked) for text in texts):
            return True
        whole = "\n".join(texts)
        has_prompt = any(text in whole for text in self._asked)
        return has_prompt and any(text in whole for text in self._answered)

    @cached_property
    def _asked(self) -> set[str]:
        return texts_in(self._line["prompt"])

    @cached_property
    def _answered(self) -> set[str]:
        replies = objects_of(self._line, "trajectories")
        return texts_in([reply.get("text", reply.get("messages")) for reply in replies])


def is_quoted(text: str, texts: set[str]) -> bool:
    """Whether one of them has it as whole words."""
    text = text.strip()
    for longer in texts:
        start = longer.find(text)
        while start >= 0:
            around = longer[start - 1 : start] + longer[start + len(text) :][:1]
            if not any(each.isascii() and each.isalnum() for each in around):
                return True
            start = longer.find(text, start + 1)
    return False


def _last_name(location: Location) -> str:
    return snake_case(path_of(location).rpartition(".")[2])


@lru_cache(maxsize=4096)
def _naming(path: str) -> tuple[bool, frozenset[str], bool]:
    """Whether it is a row's own column, its last name's words, and whether it is about replies."""
    holder, _, name = path.rpartition(".")

    def words(text: str) -> frozenset[str]:
        return frozenset(word.removesuffix("s") for word in snake_case(text).split("_"))

    is_outer = holder.lower() in ("", "input", *RECORD_HOLDERS)
    is_comment = _OF_A_COMMENT.search(path.lower()) is not None
    return is_outer, words(name), is_comment or not words(path).isdisjoint(_OF_REPLIES_AND_JUDGES)

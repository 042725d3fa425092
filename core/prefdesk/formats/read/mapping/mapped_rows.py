"""A row's prompt and replies, from the columns that a mapping names."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.steps import Conversation, as_messages
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.row import BadCell
from prefdesk.formats.read.containers.table import decoded, is_chat, is_message
from prefdesk.formats.read.layouts import lines, messages
from prefdesk.formats.read.layouts.answered import answered_line, as_items, parted
from prefdesk.formats.read.layouts.context import SCORES, Layout, LayoutContext
from prefdesk.formats.read.mapping.column_map import PROMPT_FILES, REPLIES, Found
from prefdesk.formats.read.mapping.columns import Column, is_file
from prefdesk.formats.read.mapping.mapped_votes import MappedReply, MappedVotes
from prefdesk.formats.read.mapping.media import media_kind
from prefdesk.formats.read.mapping.score_cells import CODES
from prefdesk.formats.read.mapping.votes import MISSING, NONE, TEXT, spelt

_BESIDE_THE_PROMPT = ("system", "tools", "reference", "source", "group")
_NO_PROMPT = "has no prompt. Name its column with --map prompt=COLUMN"


class MappedRows:
    """Makes a `Layout` of the columns that a mapping names."""

    def __init__(
        self, found: Found, sample: Sequence[Json], prepare: Callable[[Json], Json] = dict
    ) -> None:
        """`prepare` rewrites each row first, as it has those of the `sample`."""
        self._found = found
        self._sample = sample
        self._prepare = prepare
        # A column that is read only in part, such as `info` for `info.task`, is kept whole too.
        self._used = {c.keys[0] for some in found.values() for c in some if _is_whole(c)}
        self.layout = Layout("mapped columns", lambda _: True, self._read)

    def _read(self, row: Json, context: LayoutContext) -> Iterator[Json]:
        row = self._prepare(row)
        found = self._found
        sides = list(self._sides(row))
        if context.given.typed and not found.keys() & {"choice", "verdict"}:
            _note_unused_values(context)
        filled = [side for side in sides if side.content is not None]
        if not filled and found.keys() & REPLIES and found.keys() & {"score", "rank", "verdict"}:
            raise BadCell(sides[0].column if sides else found["reply"][0].name, "is empty")
        media = [self._medium(side, row) for side in filled]
        worded = [side for side, medium in zip(filled, media, strict=True) if not medium]
        prompt = self._prompt(row, context)
        if prompt is None and "chosen" not in found and any(_is_plain(s.content) for s in worded):
            raise BadInput(_NO_PROMPT)  # replies that begin alike are no sign of one
        prompt, contents = (
            parted(prompt, [_worded(s.column, s.content) for s in worded], last_turn=False)
            if worded
            else (prompt, [])
        )
        if prompt is None:
            raise BadInput(_NO_PROMPT)
        beside = {key: row[key] for key in _BESIDE_THE_PROMPT if key in row.keys() - self._used}
        beside |= {key: found[key][0].get(row) for key in _BESIDE_THE_PROMPT if key in found}
        for field, key in PROMPT_FILES.items():
            files = (as_items(column.get(row)) for column in found.get(field, ()))
            beside[key] = [file for some in files for file in some]
        replies = {side.id: text for side, text in zip(worded, contents, strict=True)}
        line = answered_line(prompt, replies, beside, (), context)
        made = {each["id"]: each for each in line["trajectories"]}
        for side, medium in zip(filled, media, strict=True):
            if medium:
                made[side.id] = {
                    "id": side.id,
                    medium: _in(side.column, lines.address, side.content),
                }
        votes = MappedVotes(found, row, sides, context)
        for side, model in zip(sides, votes.models, strict=True):
            if side.id in made:
                made[side.id]["model"] = model
        line["trajectories"] = [made[side.id] for side in filled]
        rest = {k: v for k, v in row.items() if k not in self._used and k not in _BESIDE_THE_PROMPT}
        holder = line["trajectories"][0] if len(sides) == len(filled) == 1 else line
        holder["meta"] = holder.get("meta", {}) | lines.with_meta(rest, context).get("meta", {})
        line["judgements"], line[SCORES] = votes.judgements(made), votes.lone_scores()
        yield from votes.rubrics()
        yield line

    def _prompt(self, row: Json, context: LayoutContext) -> Conversation | None:
        columns = self._found.get("prompt")
        if not columns:
            return None
        values = [(column.name, column.get(row)) for column in columns]
        parts = [_worded(name, value) for name, value in values if value not in (None, "")]
        if not parts and (context.source.is_table or values[0][1] is None):
            raise BadCell(columns[0].name, "is empty, and is the prompt")
        if all(isinstance(part, str) for part in parts):
            return "\n\n".join(map(str, parts))
        return [message for part in parts for message in as_messages(part, "user")]

    def _sides(self, row: Json) -> Iterator[MappedReply]:
        """An empty one among several keeps its place, so that their scores stay beside them."""
        for field in (field for field in REPLIES if field in self._found):
            for column in self._found[field]:
                value = column.get(row)
                if field == "steps":
                    steps = _in(column.name, lines.stepwise, as_items(value))
                    yield MappedReply(field, column.name, steps)
                elif field != "reply":
                    if value is None:
                        raise BadCell(column.name, "is missing")
                    yield MappedReply(field, column.name, value)
                else:
                    yield from self._several(column, value)

    def _several(self, column: Column, value: Any) -> Iterator[MappedReply]:
        if isinstance(value, str) and column in self._listing:
            value = decoded(value)
        if isinstance(value, dict) and not is_message(value) and not is_file(value):
            yield from (MappedReply(name, name, each or None, name) for name, each in value.items())
        elif isinstance(value, list) and not is_chat(value):
            for number, each in enumerate(value, 1):
                yield MappedReply(
                    f"{column.name} {number}", column.name, None if each == "" else each
                )
        else:
            is_lone = len(self._found["reply"]) == 1
            yield MappedReply(
                column.name, column.name, None if value == "" and not is_lone else value
            )

    @cached_property
    def _listing(self) -> list[Column]:
        """A table spells out a list. One reply may look like one too, but not all of a column."""
        return [
            column
            for column in self._found.get("reply", ())
            if column.name.endswith("s")
            and all(isinstance(decoded(str(column.get(row))), list) for row in self._sample)
        ]

    @cached_property
    def _names_files(self) -> bool:
        """One reply may be the name of a file, but not most of them."""
        kinds = []
        for row in self._sample:
            try:
                kinds += [media_kind(side.content) for side in self._sides(row) if side.content]
            except BadInput:
                continue
        return sum(map(bool, kinds)) > 0.8 * len(kinds)

    def _medium(self, side: MappedReply, row: Json) -> str | None:
        if columns := self._found.get("medium"):
            medium = spelt(columns[0].get(row))
            if medium not in ("text", *MEDIA_KINDS):
                raise BadCell(columns[0].name, f"should be text, {', '.join(MEDIA_KINDS)}")
            return None if medium == "text" else medium
        if is_file(side.content) or self._names_files:
            return media_kind(side.content) or "image"
        return None


def _note_unused_values(context: LayoutContext) -> None:
    values = context.given.values.items()
    if any(meaning not in (NONE, MISSING, TEXT) and word not in CODES for word, meaning in values):
        context.findings.note("--values has no effect, since no column is read as a vote or thumb")


def _is_plain(content: Any) -> bool:
    return isinstance(content, str) and not messages.is_transcript(content)


def _is_whole(column: Column) -> bool:
    return len(column.keys) == 1 or (len(column.keys) > 1 and column.keys[1] is None)


def _worded(column: str, value: Any) -> Conversation:
    if isinstance(value, str):
        spelt_out = decoded(value) if value.startswith("[") else None
        if not is_chat(spelt_out):
            return value
        value = spelt_out
    if isinstance(value, int | float):  # a reply of `true` or `42`, left unquoted
        return to_json(value)
    chat: Conversation = _in(column, messages.as_chat, value)
    return chat


def _in(column: str, read: Any, value: Any) -> Any:
    try:
        return read(value)
    except BadInput as error:
        raise BadCell(column, f"is wrong: {error}") from None

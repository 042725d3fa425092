"""A row's exchange lines, with each of its fields read, kept as metadata or refused."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.row import Row
from prefdesk.formats.read.findings import KEPT_AS_META, Findings
from prefdesk.formats.read.layouts import known
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.layouts.lines import storable
from prefdesk.formats.read.layouts.messages import lift_details
from prefdesk.formats.read.mapping.column_map import PROMPT_FILES, ColumnMap, Found
from prefdesk.formats.read.mapping.columns import Column
from prefdesk.formats.read.planning import ReadPlan
from prefdesk.formats.read.sources.source import Source
from prefdesk.formats.read.split_fields import is_export
from prefdesk.formats.read.unread import missing_values
from prefdesk.formats.read.unread.empty_messages import refuse_empty_messages
from prefdesk.formats.read.unread.exchange_fields import unknown_columns, unknown_message_fields
from prefdesk.formats.read.unread.into_prompt import add_to_prompt, plainly_shown
from prefdesk.formats.read.unread.keeping import MetaKeeper
from prefdesk.formats.read.unread.shapes import RowShapes, UnreadSearch
from prefdesk.formats.read.unread.shown import ShownAs, ShownField, ShownSearch
from prefdesk.formats.read.unread.values import UnreadField, is_empty, opened, path_of, word_count

_ANYWHERE: tuple[ShownAs, ...] = ("system", "prompt_image", "prompt_audio")
_READ_INTO_PROMPT = "Read into the prompt, unless --map meta=COLUMN says otherwise"
_NO_TASK = "records that hold no task"
_SAMPLE_ROWS = 200
_WORDS_OF_A_NAME = 5  # a longer `source` may be the text to translate


class GivenColumns:
    """The columns that the user gave for what any layout may have beside it."""

    def __init__(self, source: Source, given: ColumnMap) -> None:
        def rows() -> Iterator[Json]:
            return (row.value for row in source.rows() if isinstance(row.value, dict))

        self.found: Found = {}
        if given.columns.keys() & {"passage", "meta"}:
            named = {key: given.columns.get(key, ()) for key in ("passage", "meta")}
            named = {key: names for key, names in named.items() if names}
            self.found = ColumnMap(named).find(list(islice(rows(), _SAMPLE_ROWS)), rows)
        self._source = source
        columns = [column for some in self.found.values() for column in some]
        self._paths = {_path(column) for column in columns}
        self._hidden = {str(column.keys[0]) for column in columns if len(column.keys) == 1}

    def source(self) -> Source:
        """As layouts and guesses are to see it."""
        source = self._source
        if self._paths:
            source = replace(source, only_meta=frozenset(self._paths))
        if not self._hidden:
            return source
        return replace(source, rows=lambda: map(self.visible, self._source.rows()))

    def visible(self, row: Row) -> Row:
        if not self._hidden or not isinstance(row.value, dict):
            return row
        return replace(row, value={k: v for k, v in row.value.items() if k not in self._hidden})

    def hidden(self, row: Any) -> list[UnreadField]:
        keys = sorted(self._hidden) if isinstance(row, dict) else []
        return [UnreadField((key,), row[key]) for key in keys if not is_empty(row.get(key))]

    def has(self, path: str) -> bool:
        return any(f"{path}.".startswith(f"{given}.") for given in self._paths)


class RowLines:
    """Turns rows into exchange lines, and accounts for every field. For the rows of one source."""

    def __init__(
        self, plan: ReadPlan, context: LayoutContext, shapes: RowShapes, given: GivenColumns
    ) -> None:
        self._plan = plan
        self._context = context
        self._shapes = shapes
        self._given = given
        self._findings = context.findings
        self._unreported = Findings()

    def of(self, whole: Row) -> tuple[list[Json], Sequence[ShownField]]:
        """With the unread fields that other rows of the same task have to agree in."""
        values = self._context.given.values
        markers = missing_values.markers_in(self._given.visible(whole).value, values)
        if not markers or self._plan.layout_of(whole.value) in known.OWN_LAYOUTS:
            return self._accounted(whole)
        row = replace(whole, value=missing_values.blanked(whole.value, markers, values))
        try:
            lines, shown = self._accounted(row)
        except BadInput as error:
            raise missing_values.explained(error, markers) from None
        return missing_values.without_missing_replies(lines, markers, self._context), shown

    def _accounted(self, whole: Row) -> tuple[list[Json], Sequence[ShownField]]:
        row = self._given.visible(whole)
        left_out = self._findings.times_left_out
        lines = self._read(row.value, self._context)
        if not self._given.found and lines and self._shapes.is_all_read(row.value, lines):
            return lines, _long_source(row.value) if "source" in row.value else ()
        tasks = [line for line in lines if "prompt" in line]
        if not lines and left_out == self._findings.times_left_out:
            self._findings.leave_out(_NO_TASK)
        source = self._context.source
        if not tasks or (source.mapping.columns and not source.is_form):  # we made such rows
            return lines, ()
        is_exchange = self._is_exchange(row.value)
        if is_exchange:
            unread = self._of_exchange_line(row.value, tasks[0])
        else:
            unread = UnreadSearch(self._shapes, row, lines, self._read, self._context).fields()
            refuse_empty_messages(row.value, lines, unread)
        for line in tasks:
            self._keep_message_fields(row.value, line, is_exchange=is_exchange)
        shown = [] if is_exchange else _long_source(row.value)
        if unread or self._given.found:
            # An exchange line says all that its task is, so nothing is added to it unasked.
            unread = self._read_into_prompts(row.value, tasks, unread, guesses=not is_exchange)
            self._add_passages(whole.value, tasks)
            self._keep(whole.value, lines, unread, is_exchange=is_exchange)
            shown += ShownSearch(row.value, tasks[0]).fields(unread)
        sure = (each for each in shown if each.is_plain or not is_exchange)
        return lines, [each for each in sure if not self._given.has(each.path)]

    def _read(self, row: Any, context: LayoutContext) -> list[Json]:
        # What is moved off an exchange line's messages is found by no probe, so it is named here.
        findings = context.findings if self._is_exchange(row) else self._unreported
        lines = self._plan.lines(row, context)
        return [lift_details(dict(line) if line is row else line, findings) for line in lines]

    def _is_exchange(self, row: Any) -> bool:
        if not isinstance(row, dict) or not known.EXCHANGE.matches(row):
            return False
        return (self._plan.layout or known.known_layout(row)) is known.EXCHANGE

    def _of_exchange_line(self, row: Json, line: Json) -> list[UnreadField]:
        fields = unknown_columns(row)
        for field in fields:
            if shown_as := self._mapped_as(field.path):
                line.pop("system" if shown_as == "system" else "images", None)
        return [field for field in fields if field.path in line or self._mapped_as(field.path)]

    def _keep_message_fields(self, row: Any, line: Json, *, is_exchange: bool) -> None:
        fields = unknown_message_fields(line)
        if not fields:
            return
        refuse_empty_messages(line, [line], fields)
        for field in fields:
            path = field.path if is_exchange else field.path.removeprefix("trajectories.")
            self._findings.note(KEPT_AS_META, path)
        # Equal messages are stored once, so those of a later row would lose them.
        if not is_export(row):
            MetaKeeper(line, [line], self._findings, is_of_task=True).add(fields)

    def _read_into_prompts(
        self, row: Any, tasks: Sequence[Json], unread: Sequence[UnreadField], *, guesses: bool
    ) -> list[UnreadField]:
        """Gives the fields that are still unread."""
        rest = []
        for field in self._down_to_mapped(unread):
            shown_as = self._mapped_as(field.path)
            if not shown_as and guesses and not self._given.has(field.path):
                shown_as = plainly_shown(row, tasks[0], field, self._context.source.folder)
                if shown_as:
                    self._findings.note(_READ_INTO_PROMPT, field.path)
            if not shown_as:
                rest.append(field)
                continue
            for line in tasks:
                add_to_prompt(line, shown_as, field.value)
                _settle(line, str(field.location[-1]), field.value, shown_as)
        return rest

    def _down_to_mapped(self, unread: Iterable[UnreadField]) -> Iterator[UnreadField]:
        """With each object taken apart that holds a mapped system prompt or file."""
        columns = self._context.given.columns
        paths = [path for field in _ANYWHERE for path in columns.get(field, ())]
        for field in unread:
            is_holder = any(path.startswith(f"{field.path}.") for path in paths)
            if is_holder and isinstance(inner := opened(field.value), dict):
                yield from self._down_to_mapped(
                    replace(field, location=(*field.location, key), value=value)
                    for key, value in inner.items()
                )
            else:
                yield field

    def _add_passages(self, row: Any, tasks: Sequence[Json]) -> None:
        for column in self._given.found.get("passage", ()):
            for line in tasks:
                add_to_prompt(line, "passage", column.get(row))

    def _mapped_as(self, path: str) -> ShownAs | None:
        """Where the mapping names a system prompt or a file that the layout has no place for."""
        columns = self._context.given.columns
        return next((field for field in _ANYWHERE if path in columns.get(field, ())), None)

    def _keep(
        self, row: Any, lines: Sequence[Json], unread: Sequence[UnreadField], *, is_exchange: bool
    ) -> None:
        passages = {_path(column) for column in self._given.found.get("passage", ())}
        fields = [*unread, *self._given.hidden(row)]
        keeper = MetaKeeper(row, lines, self._findings, is_of_task=is_exchange)
        if keeper.keep([field for field in fields if field.path not in passages]):
            for line in lines:  # a finish reason may be among them
                lift_details(line, self._unreported)


def _settle(line: Json, key: str, value: Any, shown_as: ShownAs) -> None:
    """A text that was read stays in `meta`, where a reward function may look for it."""
    if key in line and line[key] == value and isinstance(line.get("meta", {}), dict):
        line["meta"] = line.get("meta", {}) | {key: line.pop(key)}
    if shown_as in PROMPT_FILES:
        kept, _ = storable(value)
        for holder in (line, *line.get("trajectories", ())):
            if isinstance(holder.get("meta"), dict) and holder["meta"].get(key) in (kept, value):
                rest = {name: item for name, item in holder["meta"].items() if name != key}
                holder["meta"] = rest or None


def _long_source(row: Any) -> list[ShownField]:
    source = row.get("source") if isinstance(row, dict) else None
    if isinstance(source, str) and source.count(" ") > 3 and word_count(source) > _WORDS_OF_A_NAME:
        return [ShownField(("source",), source, "passage", is_plain=False)]
    return []


def _path(column: Column) -> str:
    return path_of(tuple(key for key in column.keys if key is not None))

"""How to read a source: by a known layout, or by a given, remembered or guessed mapping."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.read.containers.table import is_chat
from prefdesk.formats.read.fields import as_object
from prefdesk.formats.read.guessing import memory
from prefdesk.formats.read.guessing.guess import guess_mapping, system_names_models
from prefdesk.formats.read.guessing.public_sets import public_set
from prefdesk.formats.read.guessing.suggesting import (
    Suggestion,
    advice,
    has_plain_prompt,
    shown,
    suggestion,
)
from prefdesk.formats.read.layouts import known, trl
from prefdesk.formats.read.layouts.annotation.mturk import without_rejected
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.layouts.context import (
    SCORES,
    Layout,
    LayoutContext,
    Unclear,
    UnclearCell,
)
from prefdesk.formats.read.layouts.datasets.common_columns import with_common_columns
from prefdesk.formats.read.layouts.datasets.row_shape import CHATS, shape_of
from prefdesk.formats.read.layouts.forms.answers import form_advice
from prefdesk.formats.read.mapping.column_map import (
    JUDGEMENTS,
    OF_TASK,
    PROMPT_FILES,
    ColumnMap,
    Found,
)
from prefdesk.formats.read.mapping.columns import Column, column_names
from prefdesk.formats.read.mapping.mapped_judges import about_judge
from prefdesk.formats.read.mapping.mapped_rows import MappedRows
from prefdesk.formats.read.mapping.summary_rows import lone_remark, summary_label
from prefdesk.formats.read.qualifiers.rows import qualified_lines
from prefdesk.formats.read.sources.source import Source
from prefdesk.formats.read.unread.missing_values import blanked, markers_in

_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 4_000_000
_SYSTEM_COLUMN = Column("system", ("system",))


class NeedsMapping(PrefdeskError):
    """The layout is not known, and the guess at it is not plain enough to go by."""


@dataclass(frozen=True)
class ReadPlan:
    """The layout or mapping chosen for one source, and how sure that choice is."""

    title: str
    mapping: ColumnMap = field(default_factory=ColumnMap)
    layout: Layout | None = None  # of every row. Otherwise each row finds its own
    usual: Layout | None = None
    found: Found = field(default_factory=dict)  # what a mapping adds to a known layout
    columns: Sequence[str] = ()
    key: str = ""  # under which its mapping is remembered
    how: str = ""  # "guessed" or "remembered", if any of the mapping was
    is_sure: bool = True
    advice: str = ""  # why it is not sure, and the options to give
    doubts: Sequence[str] = ()  # about columns that may hold votes, and were not mapped

    @property
    def is_mapped(self) -> bool:
        return bool(self.key)

    @property
    def options(self) -> str:
        return self.mapping.as_options()

    def explained(self, error: BadInput) -> BadInput:
        """A row's problem, with the mapping that read it if the user did not give all of that."""
        if self.how and not isinstance(error, Unclear | UnclearCell):
            error.args = (
                f"{error}. If the {self.how} mapping is wrong, correct it: {self.options}",
            )
        return error

    def lines(self, value: Any, context: LayoutContext) -> Iterator[Json]:
        whole = _as_row(value)
        if context.source.is_table and (label := summary_label(whole)):
            context.findings.leave_out(f"rows that sum up the others ({label})")
            return
        layout = self.layout_of(whole)
        if layout in known.OWN_LAYOUTS:
            yield from self._read(layout, whole, context)
        else:
            in_lists = layout is self.layout or layout in known.PLAIN_ROWS
            read = partial(self._read, layout)
            takes_feedback = in_lists or layout in known.LOGS
            yield from qualified_lines(
                whole, read, context, in_lists=in_lists, takes_feedback=takes_feedback
            )

    def layout_of(self, whole: Json) -> Layout:
        row = self._as_mapped(whole)
        return self.layout or known.known_layout(row) or known.nearest_layout(row, self.usual)

    def _as_mapped(self, row: Json) -> Json:
        """With the mapped parts of its task under the names that layouts know."""
        for name in self.found.keys() & OF_TASK:
            row = _renamed(row, name, self.found[name])
        if _SYSTEM_COLUMN in self.found.get("model", ()):
            row = {key: cell for key, cell in row.items() if key != "system"}
        return row

    def _read(self, layout: Layout, whole: Json, context: LayoutContext) -> Iterator[Json]:
        row = self._as_mapped(whole)
        for line in layout.read(row, context):
            if context.source.is_table and (remark := lone_remark(row, line)):
                context.findings.leave_out(f"rows with one filled cell and no reply ({remark:.40})")
                continue
            given = self._with_mapped(line, whole, context) if self.found else line
            yield with_common_columns(given, whole, context, is_mapped=self.layout is not None)

    def _with_mapped(self, line: Json, row: Json, context: LayoutContext) -> Json:
        if "prompt" not in line:
            return line
        about = about_judge(self.found, row, context)
        models = {"model": self.found["model"][0].get(row)} if "model" in self.found else {}
        changed = {
            key: [as_object(each) | more for each in line[key]]
            for key, more in (("judgements", about), (SCORES, about), ("trajectories", models))
            if isinstance(line.get(key), list)
        }
        names = self.found.keys() & {"source", "group", "reference"}
        return line | changed | {name: self.found[name][0].get(row) for name in names}


def plan_source(source: Source, given: ColumnMap, project: Path | None) -> ReadPlan:
    def rows() -> Iterator[Json]:
        return (row.value for row in source.rows() if isinstance(row.value, dict))

    if source.title and not source.mapping.columns:
        found = given.find(list(islice(rows(), 1)), list) if given.columns else {}
        return ReadPlan(source.title, given, known.EXCHANGE, found=found)
    sample = [blanked(row, markers_in(row, given.values), given.values) for row in _sample(source)]
    columns = column_names(sample)
    is_remembered = bool(project and memory.is_from(memory.columns_key(sample), project))
    if not sample:  # then every row is bad, and says why
        return ReadPlan("")
    if source.title:
        return _mapped(source.title, given.over(source.mapping), sample, source)
    given = given.over(source.mapping)
    is_public = bool(public_set(sample))
    usual = None if is_public else known.usual_layout(sample, is_remembered=is_remembered)
    if usual and usual.takes(given):
        outside = {
            k: v for k, v in given.columns.items() if k in ("by", "origin", "source", "group")
        }
        found = ColumnMap(outside).find(sample, rows)
        return ReadPlan(usual.title, given, usual=usual, found=found, columns=columns)
    has_systems = not given.columns.keys() & {"system", "model"} and system_names_models(sample)
    if given.names_replies:
        asked = guess_mapping(sample).mapping
        prompt = {"prompt": asked.columns["prompt"]} if has_plain_prompt(asked) else {}
        prompt = {"prompt": ("prompt",)} if "prompt" in columns else prompt
        models = {"model": ("system",)} if has_systems else {}
        return _mapped("", given.over(ColumnMap(prompt | models)), sample, source)
    found = given.find(sample, rows)
    judging = found.keys() & JUDGEMENTS
    if (
        usual
        and usual in known.LOGS
        and judging in ({"verdict"}, {"score"})
        and "prompt" not in found
    ):
        return ReadPlan(usual.title, given, usual=usual, found=found, columns=columns)
    if not judging and not is_public:
        for name in found.keys() & OF_TASK:
            usual = known.usual_layout([_renamed(row, name, found[name]) for row in sample])
        if usual:
            if has_systems and any(map(_has_a_reply, sample)):
                found["model"] = [_SYSTEM_COLUMN]
            return ReadPlan(usual.title, given, usual=usual, found=found, columns=columns)
    return _suggested(source, given, found, sample, project)


def require_sure(plan: ReadPlan, source: Source) -> None:
    if not plan.is_sure:
        why = plan.advice or f"its mapping is a guess. If it is right, give it: {plan.options}"
        raise NeedsMapping(f"{source.name}: {why}")


def _suggested(
    source: Source, given: ColumnMap, found: Found, sample: Sequence[Json], project: Path | None
) -> ReadPlan:
    """For a file of no known layout, whose replies the user did not name."""
    columns = column_names(sample)
    key = memory.columns_key(sample)
    suggested = suggestion(given, sample, source, project)
    mapping = suggested.mapping
    is_remembered = suggested.how == "remembered"
    is_unaided = not given.columns and not is_remembered and not suggested.is_sure
    if is_unaided and (of_form := form_advice(source, shown(sample))):
        return ReadPlan("", columns=columns, key=key, is_sure=False, advice=of_form)
    has_prompt = "prompt" in found or ("prompt" in columns and not is_remembered)
    if has_prompt and _takes_prompts_alone(suggested, given):
        usual = trl.PROMPT_ONLY if source.is_table else None
        return ReadPlan(trl.PROMPT_ONLY.title, given, usual=usual, found=found, columns=columns)
    plan = ReadPlan("", mapping, columns=columns, key=key, is_sure=False)
    if "prompt" in mapping.columns or (mapping.names_replies and not suggested.problem):
        with suppress(BadInput) if suggested.problem else nullcontext():
            plan = _mapped("", mapping, sample, source, how=suggested.how)
            plan = replace(plan, title=suggested.name or plan.title, is_sure=suggested.is_sure)
    doubts = [doubt.sentence for doubt in suggested.doubts]
    return plan if plan.is_sure else replace(plan, advice=advice(suggested, sample), doubts=doubts)


def _has_a_reply(row: Json) -> bool:
    shape = shape_of(row)
    return bool(shape.replies) or shape.prompt in CHATS


def _takes_prompts_alone(suggested: Suggestion, given: ColumnMap) -> bool:
    if suggested.mapping.names_replies:
        names_only_prompt = given.columns.keys() == {"prompt"}
        return names_only_prompt and not suggested.is_sure and not suggested.doubts
    is_asked_for = "prompt" in given.columns or not suggested.doubts
    return is_asked_for and not given.columns.keys() & JUDGEMENTS


def _mapped(
    title: str, mapping: ColumnMap, sample: Sequence[Json], source: Source, how: str = ""
) -> ReadPlan:
    mapping.check_complete()
    key = "" if title else memory.columns_key(sample)
    columns = column_names(sample)
    known_set = public_set(sample)
    prepare: Callable[[Json], Json] = known_set.prepare if known_set else dict
    sample = list(map(prepare, sample))
    rows = (row.value for row in source.rows() if isinstance(row.value, dict))
    layout = MappedRows(mapping.find(sample, lambda: rows), sample, prepare).layout
    layout = without_rejected(layout, sample[0])
    return ReadPlan(title or layout.title, mapping, layout, columns=columns, key=key, how=how)


def _sample(source: Source) -> list[Json]:
    sample = []
    size = 0
    for row in islice(source.rows(), _SAMPLE_ROWS):
        if source.is_table and isinstance(row.value, dict) and summary_label(row.value):
            continue
        if isinstance(row.value, dict) or is_chat(row.value):
            sample.append(_as_row(row.value))
        size = size + row.size
        if size > _SAMPLE_CHARACTERS and sample:
            break
    return sample


def _as_row(value: Any) -> Json:
    if isinstance(value, dict):
        return value
    if isinstance(value, BadInput):
        raise value
    return {"messages": value} if is_chat(value) else as_object(value)


def _renamed(row: Json, name: str, columns: Sequence[Column]) -> Json:
    values = [column.get(row) for column in columns]
    rest = {key: value for key, value in row.items() if (key,) not in (c.keys for c in columns)}
    if name in PROMPT_FILES:
        return rest | {PROMPT_FILES[name]: [file for value in values for file in as_items(value)]}
    joined = values[0] if len(values) == 1 else "\n\n".join(str(v) for v in values if v)
    return rest | {name: joined}

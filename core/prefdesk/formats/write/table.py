"""Our own table, as CSV or xlsx, with a row for each judgement. `layouts.own_table` reads it."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from prefdesk.domain.consensus import as_preferences
from prefdesk.domain.content import Json, to_json
from prefdesk.domain.judgement import Judgement, Ranking, Response, Skip
from prefdesk.domain.region import Region
from prefdesk.domain.splits.split import placement_of, task_split
from prefdesk.domain.steps import Conversation, as_messages
from prefdesk.domain.task import Trajectory, merge_details
from prefdesk.domain.task_data import TaskData
from prefdesk.formats.read.containers.table import decoded, is_chat
from prefdesk.formats.read.layouts.own_table import COLUMNS, STUDY_COLUMNS
from prefdesk.formats.write.examples import encodable
from prefdesk.formats.write.selection import Purpose
from prefdesk.formats.write.text_files import csv_file
from prefdesk.formats.write.workbook_file import workbook_file
from prefdesk.formats.write.writer import Place, Write, Writer

_AS_GIVEN = (
    "kind", "choice", "strength", "verdict", "tag", "rubric", "version", "criterion", "value",
    "by", "origin", "at", "seconds", "note",
)  # fmt: skip
_NO_CELL_HOLDS = re.compile("[\0\ud800-\udfff]")


class TableWriter(Writer):
    """Writes one flat row for each judgement, for spreadsheets."""

    purpose = Purpose.TABLE

    def open(self, place: Place, ending: str) -> AbstractContextManager[Write]:
        columns = (*COLUMNS, *STUDY_COLUMNS) if self._is_of_a_study else COLUMNS
        if ending == ".xlsx" and isinstance(place, Path):
            return workbook_file(place, columns, self.left_out)
        return csv_file(place, ending, columns)

    def head(self) -> Iterator[Json]:
        names = {rubric.rubric for rubric in self.selection.rubrics()}
        self.left_out["rubrics' wording"] = len(names)
        return iter(())

    def rows(self, task_data: TaskData) -> Iterator[Json]:
        judgements = list(self._fitting(task_data))
        if not judgements:
            return
        self._count_losses(task_data, judgements)
        task = task_data.task
        details = merge_details(task_data.task.details)
        reference = details.get("reference")
        shared = {key: details.get(key) for key in ("source", "group")} | {
            "task": task.id,
            "split": None if placement_of(task).is_default else task_split(task),
            "prompt": _cell(task.map_media(self.media.address).prompt, "user"),
            "tools": task.tools and to_json(task.tools),
            "reference": reference if isinstance(reference, str | None) else to_json(reference),
        }
        for judgement in judgements:
            row = shared | {key: getattr(judgement, key, None) for key in _AS_GIVEN}
            row["correction"] = getattr(judgement, "text", None)
            if self._is_of_a_study:
                row |= _study_cells(judgement)
            for side, (name, region) in zip("ab", _sides(judgement), strict=False):
                row |= self._side(side, task_data.by_id[name], region)
            if judgement.kind == "mark":
                row["marked"] = _marked(
                    task_data.by_id[judgement.targets[0][0]], judgement.targets[0][1]
                )
            yield encodable(row, self.left_out)

    @cached_property
    def _is_of_a_study(self) -> bool:
        sql = """SELECT max(kind = 'response' OR json_extract(body, '$.batch') NOT NULL)
                     OR count(DISTINCT json_extract(body, '$.form')) > 1
                 FROM live_judgements WHERE kind = 'response' OR instr(body, '"form"')
                     OR instr(body, '"batch"')"""
        store = self.selection.store
        return bool(store.batches().pilots or store.db.value(sql))

    def _fitting(self, task_data: TaskData) -> Iterator[Judgement]:
        for judgement in task_data.judgements:
            if isinstance(judgement, Skip):
                self.left_out["skip judgements"] += 1
            elif isinstance(judgement, Ranking):
                self.left_out["rankings, each written as its pairs"] += 1
                yield from as_preferences(judgement)
            else:
                yield judgement

    def _count_losses(self, task_data: TaskData, judgements: list[Judgement]) -> None:
        judged = {name for judgement in judgements for name, _ in _sides(judgement)}
        details = [
            *task_data.task.details,
            *(d for name in judged for d in task_data.by_id[name].details),
        ]
        held = {"source", "group", "split", "reference", "model"}
        has_more = any(fields.keys() - held for fields in details)
        self.left_out["replies without judgements"] += len(task_data.by_id) - len(judged)
        self.left_out["tasks' and replies' metadata"] += has_more
        self.left_out["judgements' metadata"] += sum(
            bool(judgement.meta) for judgement in judgements
        )
        self.left_out["the order in which replies were shown"] += sum(
            len(judgement.shown or ()) > 1 for judgement in judgements
        )
        self.left_out["requests for labels"] += len(task_data.requests)

    def _side(self, side: str, reply: Trajectory, region: Region | None) -> Json:
        placed = reply.map_media(self.media.address)
        if placed.conversation is None:
            medium = " ".join(placed.body)
            content = "\n".join(placed.body.values())
        else:
            medium = "text"
            content = _cell(placed.conversation, "assistant")
        return {
            side: content,
            f"medium_{side}": medium,
            f"model_{side}": next(iter(reply.details), {}).get("model"),
            f"region_{side}": region and to_json(region.dump()),
        }


def _sides(judgement: Judgement) -> tuple[tuple[str, Region | None], ...]:
    """A row has room for two, so a response about a larger ranking names only its task."""
    if isinstance(judgement, Response) and len(judgement.shown) <= 2:
        return tuple((side, None) for side in judgement.shown)
    return judgement.targets


def _study_cells(judgement: Judgement) -> Json:
    cells: Json = {"form": judgement.form, "batch": judgement.batch}
    if isinstance(judgement, Response):
        cells |= {"question": judgement.question, "response": judgement.text, "correction": None}
        cells["choices"] = "\n".join(judgement.choices or ()) or None
    return cells


def _cell(conversation: Conversation, role: str) -> str:
    """Messages as JSON. So too a text that would come back changed: it is the same reply."""
    if isinstance(conversation, str):
        looks_like_messages = conversation.startswith("[") and is_chat(decoded(conversation))
        if not looks_like_messages and not _NO_CELL_HOLDS.search(conversation):
            return conversation
    messages = as_messages(conversation, role)
    return to_json([m if "content" in m else m | {"content": ""} for m in messages])


def _marked(reply: Trajectory, region: Region | None) -> str | None:
    """The words of a span, for whoever reads the table."""
    if not region or not region.span:
        return None
    part = reply.steps[region.step or 0].parts[region.locate(reply.steps)]
    return part.text[slice(*region.span)]

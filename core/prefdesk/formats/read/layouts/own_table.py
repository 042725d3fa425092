"""The table that we export as CSV or xlsx, with a row for each judgement."""

import re
from collections.abc import Iterator

from prefdesk.domain.content import Json, to_json
from prefdesk.formats.read.containers.json_rows import parse_json
from prefdesk.formats.read.layouts.context import Layout, LayoutContext
from prefdesk.formats.read.layouts.lines import reply

COLUMNS = (
    "task", "source", "group", "prompt", "tools", "reference", "kind", "a", "b", "medium_a",
    "medium_b", "model_a", "model_b", "choice", "strength", "verdict", "tag", "rubric", "version",
    "criterion", "value", "region_a", "region_b", "marked", "correction", "by", "origin", "at",
    "seconds", "note", "split",
)  # fmt: skip
# After those, in a project that has extra questions, batches or several versions of its form.
STUDY_COLUMNS = ("question", "choices", "response", "form", "batch")
# A spreadsheet would run what starts so. In CSV an apostrophe goes before it.
RUNS = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
_AS_GIVEN = ("choice", "verdict", "tag", "rubric", "version", "criterion", "by", "origin", "at")
_TEXTS = ("note", "correction", "tag", "response", "choices")


def _read(given: Json, context: LayoutContext) -> Iterator[Json]:
    row = {key: value for key, value in given.items() if value not in ("", None)}
    if context.source.escapes_formulas:
        row = {key: _unescaped(value) for key, value in row.items()}
    # A note that spells out a list of messages has been taken for one.
    row |= {key: to_json(row[key]) for key in _TEXTS if isinstance(row.get(key), list)}
    kind = row.get("kind")
    if kind == "response" and "medium_a" not in row:
        context.findings.leave_out("responses about more than two replies")
        return
    is_pair = kind == "preference" or (kind == "response" and "medium_b" in row)
    names = "ab" if is_pair else "a"
    sides = [_side(row, name) for name in names]
    line = {key: row.get(key) for key in ("source", "group", "split", "tools", "reference")}
    line |= {"prompt": row.get("prompt", ""), "trajectories": sides}
    if "rubric" in row and not context.has_rubric(str(row["rubric"]), str(row.get("version"))):
        context.findings.leave_out("judgements by a rubric that the project lacks")
        yield line
        return
    judgement = {key: row.get(key) for key in ("kind", "note", "form", "batch", *_AS_GIVEN)}
    judgement |= {
        key: context.number(key, row.get(key)) for key in ("strength", "value", "seconds")
    }
    regions = {key: parse_json(str(row.get(key))) for key in ("region_a", "region_b")}
    if kind == "preference":
        judgement |= {"a": "a", "b": "b"} | regions
    elif kind == "response":
        judgement |= {"shown": list(names), "question": row.get("question")}
        if "choices" in row:
            judgement["choices"] = str(row["choices"]).splitlines()
        else:
            judgement["text"] = str(row.get("response", ""))
    elif kind == "edit":
        at = regions["region_a"] if isinstance(regions["region_a"], dict) else {}
        judgement |= {"on": "a", "text": row.get("correction", ""), "step": at.get("step")}
    else:
        judgement |= {"on": "a", "region": regions["region_a"]}
    yield line | {"judgements": [judgement]}


def _unescaped(cell: object) -> object:
    is_escaped = isinstance(cell, str) and cell.startswith("'") and RUNS.match(cell)
    return str(cell)[1:] if is_escaped else cell


def _side(row: Json, name: str) -> Json:
    medium, model = row.get(f"medium_{name}", "text"), row.get(f"model_{name}")
    if medium == "text":
        return reply(name, row.get(name, ""), model)
    files = zip(str(medium).split(), str(row.get(name)).split("\n"), strict=False)
    return dict(files) | {"id": name, "model": model}


LAYOUT = Layout(
    "Prefdesk table", lambda row: row.keys() >= {"task", "kind", "a", "medium_a", "origin"}, _read
)

"""Trying a mapping on a file's first rows, before it is suggested or taken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.errors import BadInput
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.layouts.context import FileSurvey, LayoutContext
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.mapped_rows import MappedRows
from prefdesk.formats.read.sources.source import Source

_ROWS = 20


def problem_with(mapping: ColumnMap, sample: Sequence[Json], source: Source) -> str:
    """Why most of the first rows cannot be read by it. Empty if they can.

    A few bad rows are the file's fault, and are reported by their place when it is read. What the
    votes mean is asked then too.
    """
    try:
        mapping.check_complete()
        layout = MappedRows(mapping.find(sample, lambda: _rows(source)), sample).layout
    except BadInput as error:
        return str(error)
    problems = []
    with ExitStack() as files:
        context = LayoutContext(
            source, mapping, Findings(), FileSurvey(lambda: None, files), _any_rubric
        )
        context.unlabeled = True
        for row in sample[:_ROWS]:
            try:
                lines = [line for line in layout.read(row, context) if "prompt" in line]
                problems += [_problem_of(line) for line in lines[:1]]
            except BadInput as error:
                problems.append(str(error))
    found = Counter(filter(None, problems))
    return found.most_common(1)[0][0] if 2 * found.total() > len(problems) else ""


def _rows(source: Source) -> Iterator[Json]:
    return (row.value for row in source.rows() if isinstance(row.value, dict))


def _any_rubric(name: str, version: str) -> bool:
    return True


def _problem_of(line: Json) -> str:
    keys = ("text", "messages", *MEDIA_KINDS)
    replies = [next(each[key] for key in keys if key in each) for each in line["trajectories"]]
    if replies and not any(reply.strip() if isinstance(reply, str) else reply for reply in replies):
        return "the replies are empty"
    if len(replies) > 1 and all(reply == replies[0] for reply in replies):
        return "the replies are the same"
    if replies and all(reply == line["prompt"] for reply in replies):
        return "the reply is the prompt"
    return ""

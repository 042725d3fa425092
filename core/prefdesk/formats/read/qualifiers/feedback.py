"""Users' feedback beside a lone reply: `thumbs_up` and `thumbs_down`, or a `feedback.score`."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read import names
from prefdesk.formats.read.layouts.context import SCORES, LayoutContext
from prefdesk.formats.read.layouts.lines import mark
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import JUDGEMENTS, OF_JUDGEMENT, ColumnMap, Found
from prefdesk.formats.read.mapping.columns import find_columns
from prefdesk.formats.read.mapping.mapped_judges import about_judge
from prefdesk.formats.read.mapping.score_cells import scale_of, score_in
from prefdesk.formats.read.qualifiers.cells import RowCell, is_named
from prefdesk.formats.read.qualifiers.exclusions import flag_in
from prefdesk.formats.read.qualifiers.feedback_cells import FIGURE, button_of, feedback_in, names_of

_SIGNING = {
    "by": re.compile(f"({names.JUDGE}|user)(_?(id|name|email))?|{names.MODEL_JUDGE}"),
    "note": re.compile("comments?|feedback_(text|reason)"),
}
_READ = "Read as feedback on the reply, unless --map meta=COLUMN says otherwise"
_ONLY_PRESSES = "A no under a button is no thumb. To read it as one, give --map verdict=COLUMN"


def with_feedback(
    line: Json, row: Json, cells: Sequence[RowCell], context: LayoutContext
) -> Iterator[Json]:
    """The line, after any rubric. Feedback judges a lone reply that has no judgement yet."""
    given = context.given
    replies = line.get("trajectories") or []
    is_mapped = bool(given.columns.keys() & JUDGEMENTS)
    # A mapping that names the replies has read its own columns.
    is_read = given.names_replies if is_mapped else line.get("judgements") or line.get(SCORES)
    if is_read or len(replies) != 1:
        if is_mapped and replies and not is_read:
            context.findings.leave_out("labels of logged calls that have several replies")
        yield line
        return
    on = replies[0]["id"]
    found = list(_mapped(on, row, context) if is_mapped else _unaided(on, cells, context))
    about = about_judge(_judge_columns(row, cells, given), row, context) if found else {}
    for name in (each["criterion"] for each in found if each.get("kind") == "grade"):
        criterion = {"id": name, "text": name, "scale": scale_of(name, context)}
        yield {"rubric": name, "criteria": [criterion]}
    judgements = [each | about for each in found if "kind" in each]
    scores = [each | about for each in found if "kind" not in each]
    yield line | {"judgements": judgements, SCORES: scores}


def _mapped(on: str, row: Json, context: LayoutContext) -> Iterator[Json]:
    for field in ("verdict", "score"):
        for name in context.given.columns.get(field, ()):
            for column in find_columns(name, [row]):
                if field == "verdict":
                    yield from _thumb(on, column.name, column.get(row), context)
                elif (number := score_in(column.name, column.get(row), context)) is not None:
                    yield {"on": on, "value": number, "criterion": column.name}


def _unaided(on: str, cells: Sequence[RowCell], context: LayoutContext) -> Iterator[Json]:
    """Where a row has several kinds of feedback, its buttons count, or else its first rating."""
    found = feedback_in(cells)
    if buttons := [cell for cell in found if button_of(cell.path)]:
        context.findings.note(_READ, *(cell.path for cell in buttons))
        yield from _pressed(on, buttons, context)
    elif found:
        context.findings.note(_READ, found[0].path)
        name = next(iter(names_of(found[0], cells)), found[0].path)
        yield from _rated(on, name, found[0].value, context)


def _pressed(on: str, buttons: Sequence[RowCell], context: LayoutContext) -> Iterator[Json]:
    """Each cell is a flag or a count, and the button that was pressed more often wins."""
    presses = dict.fromkeys(votes.VERDICTS, 0.0)
    for cell in buttons:
        word = votes.spelt(cell.value)
        presses[button_of(cell.path)] += float(word) if word.isdecimal() else flag_in(word) or 0
    if presses["good"] != presses["bad"]:
        yield mark(on, max(presses, key=presses.__getitem__))
    elif presses["good"]:
        context.findings.leave_out("thumbs up and down that cancel out")
    elif len(buttons) == 1:
        context.findings.note(_ONLY_PRESSES, buttons[0].path)


def _rated(on: str, name: str, value: object, context: LayoutContext) -> Iterator[Json]:
    """A 1 is a thumb only if the file's other numbers of that name are all 0, or all -1."""
    word = votes.spelt(value)
    if not FIGURE.fullmatch(word):
        yield from _thumb(on, name, value, context)
        return
    is_thumb = _are_thumbs(context.words_of(f"(numbers in {name})", word))
    if is_thumb:
        yield from _thumb(on, name, value, context)
    if (context.surveying or not is_thumb) and (
        number := score_in(name, value, context)
    ) is not None:
        context.scale_of(name, number)
        yield {"kind": "grade", "on": on, "rubric": name, "criterion": name, "value": number}


def _are_thumbs(numbers: Collection[str]) -> bool:
    return {"0", "1"}.issuperset(numbers) or {"-1", "1"}.issuperset(numbers)


def _thumb(on: str, column: str, value: object, context: LayoutContext) -> Iterator[Json]:
    if verdict := context.verdict(column, value):
        yield mark(on, verdict)


def _judge_columns(row: Json, cells: Sequence[RowCell], given: ColumnMap) -> Found:
    """Those that the mapping gives, and otherwise those with plain names."""
    paths = tuple(cell.path for cell in cells)
    found: Found = {}
    for field, columns in (_signing(paths) | dict(given.columns)).items():
        if field in OF_JUDGEMENT:
            with suppress(BadInput):  # not every row need have it
                found |= ColumnMap({field: columns}).find([row], list)
    return found


@lru_cache(maxsize=256)
def _signing(paths: tuple[str, ...]) -> dict[str, Sequence[str]]:
    """A `user` at the top may be the prompt. Inside the feedback, it is who gave that."""
    fitting = [path for path in paths if path.lower() != "user"]
    named = {field: [p for p in fitting if is_named(p, it)] for field, it in _SIGNING.items()}
    return {field: [max(some, key=lambda p: "." in p)] for field, some in named.items() if some}

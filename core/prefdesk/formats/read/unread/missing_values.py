"""Texts that stand for a missing value, such as the `nan` that pandas makes of an empty cell."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.table import is_message
from prefdesk.formats.read.layouts.context import SCORES, LayoutContext, Unclear
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.unread.values import GONE, Location, path_of, replaced, value_at

_MISSING = frozenset(("nan", "<NA>"))  # in any cell
# A model may also answer with these. As a reply, the first are asked about and the others named.
_DOUBTFUL = frozenset(("NaN", "#N/A", "#NAME?", "#VALUE!", "#REF!", "#ERROR!"))
MARKERS = _MISSING | _DOUBTFUL | {"None", "null", "NULL", "NA", "N/A"}
LONGEST_MARKER = max(map(len, MARKERS))
_DEEPEST = 3
_SPEAKERS = ("system", "user", "human", "assistant", "gpt")

Markers = Sequence[tuple[Location, str]]


def markers_in(row: Any, values: Mapping[str, str]) -> Markers:
    """But for those that the user's `values` call text."""
    found = _markers(row, ()) if isinstance(row, dict) else ()
    return [each for each in found if values.get(each[1].lower()) != votes.TEXT]


def blanked(row: Json, markers: Markers, values: Mapping[str, str]) -> Json:
    """With an empty text for each missing value, as a table has it, unless it is a user's vote."""
    for location, text in reversed(markers):
        if text in _MISSING and values.get(text.lower(), votes.MISSING) == votes.MISSING:
            holder = value_at(row, location[:-1])
            is_system = isinstance(holder, dict) and _speaker(holder) == "system"
            row = replaced(row, location[:-1], GONE) if is_system else replaced(row, location, "")
    return row


def explained(error: BadInput, markers: Markers) -> BadInput:
    """A row's problem, with the missing value that may have caused it."""
    for location, text in markers:
        if text in _MISSING and not isinstance(error, Unclear):
            where = f"{path_of(location)!r} holds {text!r}, which stands for a missing value"
            error.args = (f"{error}. {where}. {_as_text(text)}",)
            break
    return error


def without_missing_replies(
    lines: Sequence[Json], markers: Markers, context: LayoutContext
) -> list[Json]:
    """Of a row that was `blanked`. A lone reply that loses its label is left out too."""
    blanks = [(location, text) for location, text in markers if text in _MISSING]
    for location, text in blanks:
        context.findings.markers.add(text.lower())
        sentence = f"{text!r} is read as a missing value. {_as_text(text)}. It stands in"
        context.findings.note(sentence, path_of(location))
    kept = []
    for line in lines:
        if blanks and "prompt" in line and _has_a_blank(line["prompt"]):
            raise explained(BadInput("the prompt is missing"), markers)
        replies = line.get("trajectories") or ()
        texts = {text for _, text in markers} | ({""} if blanks else set())
        missing = {each["id"] for each in replies if _is_missing(_ending(each), texts, context)}
        if missing:
            context.findings.leave_out("replies that are missing, with their labels", len(missing))
            line = _without(line, missing)
            is_judged = line["judgements"] or line[SCORES]
            if len(line["trajectories"]) == 1 and not is_judged:  # it would pass for a good one
                context.findings.leave_out("replies whose only rival is missing")
                line["trajectories"] = []
        kept.append(line)
    return kept


def _markers(holder: Json | list[Any], location: Location) -> Iterator[tuple[Location, str]]:
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, str):
            if len(value) <= LONGEST_MARKER and value in MARKERS:
                yield (*location, key), value
        elif isinstance(value, dict) and is_message(value):
            name = "value" if "from" in value else "content"
            text = value.get(name)
            is_short = isinstance(text, str) and len(text) <= LONGEST_MARKER
            if is_short and text in MARKERS and _speaker(value) in _SPEAKERS:
                yield (*location, key, name), str(text)
        elif isinstance(value, dict | list) and len(location) < _DEEPEST - 1:
            yield from _markers(value, (*location, key))


def _speaker(message: Json) -> Any:
    return message.get("role", message.get("from"))


def _as_text(text: str) -> str:
    return f"If it is real text, give {ColumnMap(values={text.lower(): votes.TEXT}).as_options()}"


def _has_a_blank(prompt: Any) -> bool:
    if not isinstance(prompt, list):
        return bool(prompt == "")
    return any(each.get("role") == "user" and each.get("content") == "" for each in prompt)


def _ending(reply: Json) -> Any:
    if not reply.get("messages"):
        return reply.get("text")
    last = reply["messages"][-1]
    return None if last.get("tool_calls") or last["role"] != "assistant" else last.get("content")


def _is_missing(text: Any, markers: set[str], context: LayoutContext) -> bool:
    if not isinstance(text, str) or text not in markers:
        return False
    if not text or text in _MISSING:
        return True
    context.findings.markers.add(text.lower())
    if context.given.values.get(text.lower()) == votes.MISSING:
        return True
    leaving_out = ColumnMap(values={text.lower(): votes.MISSING}).as_options()
    doubt = f"{text!r}, which may stand for a missing value. If it does, give {leaving_out}"
    if text in _DOUBTFUL:
        raise Unclear(f"has the reply {doubt}. {_as_text(text)}")
    context.findings.note(f"Some replies are {doubt}")
    return False


def _without(line: Json, missing: set[str]) -> Json:
    judgements = []
    for each in line.get("judgements") or ():
        if each["kind"] == "ranking":
            tiers = ([name for name in tier if name not in missing] for tier in each["order"])
            order = [tier for tier in tiers if tier]
            judgements += [each | {"order": order}] if sum(map(len, order)) > 1 else []
        elif missing.isdisjoint((*map(each.get, ("a", "b", "on")), *(each.get("shown") or ()))):
            judgements.append(each)
    return line | {
        "trajectories": [each for each in line["trajectories"] if each["id"] not in missing],
        "judgements": judgements,
        SCORES: [each for each in line.get(SCORES) or () if each["on"] not in missing],
    }

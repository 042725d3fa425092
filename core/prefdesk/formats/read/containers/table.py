"""Rows of cells as records: finds the header, and keeps every cell the text that it is."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from prefdesk.domain.content import to_json
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.chat_shapes import is_chat as is_chat
from prefdesk.formats.read.containers.chat_shapes import is_message as is_message
from prefdesk.formats.read.containers.json_rows import parse_json
from prefdesk.formats.read.containers.row import Row
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.names import LONE_REPLY, PROMPTS

_HEADER_WITHIN = 30  # rows that are not empty
_HOLD_OBJECTS = ("tools", "trajectories", "judgements", "requests", "rubric", "rubrics")
_LONGEST_LITERAL = 1_000_000
_LITERAL_TOKEN = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[}\]]|[\w.]+)(?P<gap>\s++(?=['"{\[\w-]))?"""
)


def table_rows(rows: Iterator[Row], *, lettered: bool = False) -> Iterator[Row]:
    """Takes rows whose values are lists of cells."""
    filled = (row for row in rows if isinstance(row.value, BadInput) or "".join(row.value).strip())
    top = list(islice(filled, _HEADER_WITHIN))
    cells: list[list[str]] = [[] if isinstance(row.value, BadInput) else row.value for row in top]
    if not any(cells):
        yield from top[:1]
        return
    start = header_place(cells)
    header = cells[start]
    names = _names(header)
    letters = {name: letter(place) for place, name in enumerate(names)} if lettered else None
    unnamed = [name for name, cell in zip(names, header, strict=True) if not cell.strip()]
    extra = _qualtrics_headers(names, cells[start + 1 : start + 3])
    # There the first row has only the questions' names, and the second their text.
    written = dict(zip(names, header, strict=True))
    written |= dict(zip(names, extra[0] if extra else (), strict=False))
    written = {name: text for name, text in written.items() if name not in unnamed}
    for row in chain(top[start + 1 :], filled):
        if not isinstance(row.value, BadInput):
            if row.value == header or row.value in extra:  # also in files put end to end
                continue
            row.value = _record(names, row.value, unnamed)
            row.letters = letters
            row.headers = written
        yield row


def header_place(rows: Sequence[Sequence[str]]) -> int:
    """Below any title, which has fewer cells than the table's rows."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    wide = Counter(count for count in counts if 2 * count > max(counts))
    usual = max(wide, key=lambda count: (wide[count], count))
    # The first column may be an index, without a name.
    place = next(
        n for n, count in enumerate(counts) if count + (count > 1 and not rows[n][0]) >= usual
    )
    naming = [n for n, row in enumerate(rows) if _names_a_prompt(row) and 2 * counts[n] > usual]
    return place if not naming or _names_a_prompt(rows[place]) else naming[0]


def letter(place: int) -> str:
    before, last = divmod(place, 26)
    return (letter(before - 1) if before else "") + chr(ord("A") + last)


def decoded(cell: str) -> Any:
    """A list or an object in a cell, as JSON or as pandas writes it. None if it is neither."""
    if not cell.startswith(("[", "{")):
        return None
    value = parse_json(cell)
    if value is not None or len(cell) > _LONGEST_LITERAL:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_json(to_json(ast.literal_eval(_LITERAL_TOKEN.sub(_parted, cell))))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _parted(token: re.Match[str]) -> str:
    """NumPy prints no commas between items, and Python would run its strings together."""
    item = "None" if token["item"] == "nan" else token["item"]  # a missing item
    return item + ("," if token["gap"] else "")


def _qualtrics_headers(names: Sequence[str], below: Sequence[list[str]]) -> list[list[str]]:
    """Its further header rows: the questions' text, and in CSV their import ids."""
    if len(below) > 1 and all(cell.startswith('{"ImportId"') for cell in below[1][:2] or [""]):
        return list(below)
    labels = {
        name: plain_name(cell) for name, cell in zip(names, below[0] if below else (), strict=False)
    }
    is_labelled = labels.get("responseid") == "response_id" or labels.get("v1") == "responseid"
    return list(below[:1]) if is_labelled or labels.get("startdate") == "start_date" else []


def _names_a_prompt(row: Sequence[str]) -> bool:
    return any(len(cell) < 40 and plain_name(cell) in PROMPTS[:3] for cell in row)


def _names(header: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for place, cell in enumerate(_numbered_replies(list(map(plain_name, header)))):
        name = cell or f"column_{letter(place).lower()}"
        while name in names:
            name += f"_{letter(place).lower()}"
        names[name] = None
    return list(names)


def _numbered_replies(header: list[str]) -> list[str]:
    """`response, score, response, score` as `response_1, score_1, response_2, score_2`."""
    times = Counter(filter(None, header))
    repeated = {name: number for name, number in times.items() if number > 1}
    sizes = {number for name, number in repeated.items() if LONE_REPLY.fullmatch(name)}
    if len(sizes) != 1 or not repeated.keys().isdisjoint(PROMPTS):
        return header
    seen: Counter[str] = Counter()
    numbered = []
    for name in header:
        seen[name] += 1
        numbered.append(f"{name}_{seen[name]}" if repeated.get(name) in sizes else name)
    return numbered


def _record(names: Sequence[str], cells: Sequence[str], unnamed: Sequence[str]) -> Any:
    if "".join(cells[len(names) :]).strip():
        return BadInput(
            f"has {len(cells)} cells where the header has {len(names)}. "
            "A cell that holds the separator needs quotes around it"
        )
    record: dict[str, Any] = dict(zip(names, cells, strict=False))
    for name in unnamed:
        if not record.get(name):
            record.pop(name, None)
    for name, cell in record.items():
        if cell.startswith(("[{", "[\n", "{")) and _is_structure(name, value := decoded(cell)):
            record[name] = value
    if "total_completions" in record:  # RewardBench 2, where each side is a list of replies
        lists = {
            side: decoded(record.get(side, ""))
            for side in ("chosen", "rejected")
            if isinstance(record.get(side), str)
        }
        record |= {side: value for side, value in lists.items() if isinstance(value, list)}
    return record


def _is_structure(name: str, value: Any) -> bool:
    """A reply may well be JSON itself, so only messages are taken for more than text."""
    if name in _HOLD_OBJECTS:
        return isinstance(value, list)
    return is_chat(value) or (name in ("chosen", "rejected") and is_message(value))

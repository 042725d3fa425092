"""The command line's advice, as the import dialog words it and offers it."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prefdesk.formats.read import boundary
from prefdesk.formats.read.mapping.column_map import FIELDS
from prefdesk.formats.read.mapping.columns import CONSTANT
from prefdesk.formats.read.mapping.votes import LETTERS

OUTSIDE_MEDIA = "Take media from outside its folder"
SKIP_BAD = "Skip bad records"
UNLABELED = "Leave its judgements out"
FETCH = "Download media from web addresses"
REPLACE = "Replace references and metadata that differ"
JOIN = "Add columns from a second file"
VALUES = "What the values mean"
MEANINGS = {
    "": "Choose…",
    "a_much": "A much better",
    "a": "A better",
    "tie": "Tie",
    "b": "B better",
    "b_much": "B much better",
    "both_bad": "Both bad",
    **{letter: f"{letter.upper()} best" for letter in LETTERS[2:]},
    "good": "Good",
    "bad": "Bad",
    "skip": "Skipped",
    "none": "No judgement",
    "missing": "Missing value",
    "text": "Real text",
}

_ARGUMENT = r"""(?:'[^']*'(?:"'"'[^']*')*|"[^"]*"|\S+=\S*?(?=[.,;)]?(?:\s|$)))"""
_MAP = re.compile(rf"--map ({_ARGUMENT})")
_MAPS = re.compile(rf"--map {_ARGUMENT}(?: --map {_ARGUMENT})*")
_VALUES = re.compile(rf"--values ({_ARGUMENT})")
_JOIN = re.compile(r"--join \S+ --on (\w+)")
_PLACEHOLDER = re.compile(r"[A-Z_]+|\?")
_CONTROLS = {
    boundary.OPTION: OUTSIDE_MEDIA,
    "--skip-bad": SKIP_BAD,
    "--unlabeled": UNLABELED,
    "--fetch": FETCH,
    "--replace": REPLACE,
    "--encoding": "Encoding",
    "--values": VALUES,
    "--part": "Part",
    "--swap": "Swap the sides",
    "--map": "Columns",
}

Assignments = list[tuple[str, str]]  # fields, each with its column. That is empty if it is unknown


def offered_columns(text: str) -> Iterator[Assignments]:
    """Each run of `--map` options in a message."""
    for run in _MAPS.finditer(text):
        if assignments := _assignments(run[0]):
            yield assignments


def offered_values(text: str) -> dict[str, str]:
    """The meanings that a message's last `--values` suggests, without those left open."""
    arguments = _VALUES.findall(text)
    pairs = (
        (each.rpartition("=") for each in _unquoted(arguments[-1]).split(",")) if arguments else ()
    )
    return {value: meaning for value, _, meaning in pairs if value and meaning in MEANINGS}


def alternative_values(text: str) -> dict[str, dict[str, str]]:
    """The meanings of each `--values` that a message suggests, by their words."""
    options = (option[0] for option in _VALUES.finditer(text))
    return {_meaning_words(each): offered_values(each) for each in options if offered_values(each)}


def assignment_words(assignments: Assignments) -> str:
    def words(field: str, column: str) -> str:
        if not column:
            return f"“{FIELDS[field]}”"
        if column.startswith(CONSTANT):
            return f"“{FIELDS[field]}” set to {column.removeprefix(CONSTANT)}"
        return f"{column} as “{FIELDS[field]}”"

    return " and ".join(words(*each) for each in assignments)


def in_dialog_words(text: str, path: Path) -> str:
    """With the dialog's controls in place of options, and the file's name in place of its path."""
    text = text.replace(str(path), path.name)
    text = _MAPS.sub(lambda run: assignment_words(_assignments(run[0])) or run[0], text)
    text = _JOIN.sub(rf"“{JOIN}”, with the shared column \1", text)
    text = _VALUES.sub(lambda option: _meaning_words(option[0]) or "--values", text)
    for option, control in _CONTROLS.items():
        text = text.replace(option, f"“{control}”")
    return text


def _meaning_words(option: str) -> str:
    meanings = offered_values(option).items()
    return ", ".join(f"{value} as “{MEANINGS[meaning]}”" for value, meaning in meanings)


def _unquoted(argument: str) -> str:
    with suppress(ValueError):  # a message may cut a long option short
        if argument[0] in "'\"":
            return "".join(shlex.split(argument))
    return argument


def _assignments(options: str) -> Assignments:
    found = []
    for argument in _MAP.findall(options):
        field, _, column = _unquoted(argument).partition("=")
        if field in FIELDS:
            is_open = _PLACEHOLDER.fullmatch(column.removeprefix(CONSTANT))
            found.append((field, "" if is_open else column))
    return found

"""The mapping to take or to suggest for a file of no known layout, and the words for it.

Every mapping that a user did not give passes through `suggestion`, which tries it on the file's
first rows. One that fails there is neither taken nor offered as right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten

from prefdesk.domain.content import Json
from prefdesk.formats.read.containers.table import is_chat
from prefdesk.formats.read.guessing import memory
from prefdesk.formats.read.guessing.draft import Doubt
from prefdesk.formats.read.guessing.guess import Guess, guess_mapping
from prefdesk.formats.read.guessing.public_sets import public_set
from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.guessing.trial import problem_with
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import JUDGEMENTS, TO_FILL_IN, ColumnMap
from prefdesk.formats.read.mapping.columns import is_file
from prefdesk.formats.read.mapping.vote_advice import VoteWords
from prefdesk.formats.read.names import PROMPTS, first_named, side_of
from prefdesk.formats.read.sources.source import Source

_MOST_COLUMNS_SHOWN = 30
_EXAMPLE_LENGTH = 50
_HOW_TO_NAME = "Name them with --map, such as --map prompt=COLUMN --map a=COLUMN --map b=COLUMN"


@dataclass(frozen=True)
class Suggestion:
    """A mapping with what the user gave laid over it, and how far it can be trusted."""

    mapping: ColumnMap
    how: str  # "guessed" or "remembered"
    is_sure: bool
    doubts: Sequence[Doubt] = ()
    problem: str = ""  # why the first rows cannot be read by it
    name: str = ""  # of the public data set that it is from


def suggestion(
    given: ColumnMap, sample: Sequence[Json], source: Source, project: Path | None
) -> Suggestion:
    """The remembered mapping if there is one that fits the rows, and otherwise a guess."""
    guessed = _guessed(given, sample, source)
    key = memory.columns_key(sample)
    recalled = None if given.columns else memory.recall(key, project)
    # What works in a script must not depend on what its user did in another project.
    if not recalled or (guessed.is_sure and project and not memory.is_from(key, project)):
        return guessed
    mapping = replace(given.over(recalled.mapping), typed=given.typed or recalled.mapping.typed)
    if mapping.names_replies and problem_with(mapping, sample, source):
        return guessed
    return Suggestion(mapping, "remembered", recalled.is_sure)


def has_plain_prompt(mapping: ColumnMap) -> bool:
    return bool(first_named(mapping.columns.get("prompt", ()), PROMPTS))


def advice(suggested: Suggestion, sample: Sequence[Json]) -> str:
    """Why an import stops, and what to give. The options come last, to be copied."""
    mapping = suggested.mapping
    if suggested.how == "remembered":
        return (
            "a file with these columns was last read with the options below. "
            f"Correct them for this one, and give them: {mapping.as_options()}"
        )
    start = f"its layout is not a known one. {shown(sample)}"
    if suggested.problem:
        return (
            f"{start}The mapping that their names suggest does not fit the first rows: "
            f"{suggested.problem}. Correct it, and give it: {mapping.as_options()}"
        )
    doubts = "".join(f"{doubt.sentence}. " for doubt in suggested.doubts)
    if "prompt" not in mapping.columns or not (mapping.names_replies or has_plain_prompt(mapping)):
        return f"{start}{doubts}Nothing shows for sure which hold what. {_HOW_TO_NAME}"
    open_fields = {doubt.field: (TO_FILL_IN,) for doubt in suggested.doubts}
    if open_fields:
        doubts += f"Put the right column in place of {TO_FILL_IN}, or leave that option out. "
    elif not mapping.names_replies:
        doubts += "No replies were found, so this takes the prompts alone. "
    values = dict(mapping.values)
    for words in _unclear_words(mapping, ColumnSample(sample)):
        values |= words.suggested()
        if TO_FILL_IN in words.suggested().values():
            doubts += f"What the values of {words.column!r} mean is not plain. "
            doubts += f"{words.how_to_fill_in()}. "
    options = ColumnMap({**mapping.columns, **open_fields}, values).as_options()
    return f"{start}{doubts}If this is right, give it: {options}"


def shown(sample: Sequence[Json]) -> str:
    """A line for each column, with its first value."""
    columns = ColumnSample(sample)
    holders = {name.rpartition(".")[0] for name in columns.names}
    names = [name for name in columns.names if name not in holders]
    lines = [f"  {name:.80}: {_example(columns, name)}" for name in names[:_MOST_COLUMNS_SHOWN]]
    if len(names) > _MOST_COLUMNS_SHOWN:
        lines.append(f"  and {shorten(', '.join(names[_MOST_COLUMNS_SHOWN:]), 300)}")
    return "\n".join(["Its columns, with an example of each:", *lines, ""])


def _guessed(given: ColumnMap, sample: Sequence[Json], source: Source) -> Suggestion:
    known = public_set(sample)
    if known:
        guess = Guess(known.mapping(sample), is_sure=True)
        sample = list(map(known.prepare, sample))
    else:
        guess = guess_mapping(sample, source.only_meta)
    mapping = given.over(_beneath(given, guess.mapping))
    is_answered = bool(given.columns.keys() & JUDGEMENTS)
    doubts = [doubt for doubt in guess.doubts if doubt.field == "reply" or not is_answered]
    doubts = [doubt for doubt in doubts if doubt.field not in given.columns]
    is_sure = not doubts and (guess.is_sure or _is_settled(guess.mapping, given))
    if guess.mapping.names_replies and not mapping.names_replies:
        is_sure = False
    is_whole = mapping.names_replies and "prompt" in mapping.columns
    problem = problem_with(mapping, sample, source) if is_whole else ""
    name = known.title if known else ""
    return Suggestion(mapping, "guessed", is_sure and not problem, doubts, problem, name)


def _beneath(given: ColumnMap, guessed: ColumnMap) -> ColumnMap:
    """The guess, without what the user's own choice of a vote makes untrue."""
    if given.columns.get("choice") in (None, guessed.columns.get("choice")):
        return guessed
    # Nothing says which of a chosen and a rejected reply a vote calls A.
    return replace(guessed.without("chosen", "rejected"), values={})


def _is_settled(guessed: ColumnMap, given: ColumnMap) -> bool:
    """What the user left to the guess is a pair of replies with plain names."""
    sides = [name for field in "ab" for name in guessed.columns.get(field, ())]
    has_prompt = "prompt" in given.columns or has_plain_prompt(guessed)
    return bool(given.columns) and has_prompt and len(sides) == 2 and all(map(side_of, sides))


def _unclear_words(mapping: ColumnMap, columns: ColumnSample) -> list[VoteWords]:
    """The votes of the first rows, if some of them need `--values`."""
    named = mapping.columns
    voting = named.get("choice")
    if not voting:
        return []
    replies = [name for field in ("a", "b", "reply") for name in named.get(field, ())]
    # A vote may name a model, or repeat a reply.
    others = [item for name in (*replies, *named.get("model", ())) for item in columns.items(name)]
    others += [key for item in others if isinstance(item, dict) for key in item]
    names = {word for word in map(votes.spelt, others) if not word.isdecimal()}
    words = {votes.spelt(item) for name in voting for item in columns.items(name)} - names
    if len(replies) == 1:
        replies *= max((len(as_items(value)) for value in columns.values(replies[0])), default=2)
    present = [word for word in words if not votes.is_absent(word)]
    present = [word for word in present if not votes.flagged_side(voting[0], word, replies)]
    found = VoteWords.of(voting[0], present, replies, mapping)
    return [found] if found.unclear else []


def _example(columns: ColumnSample, name: str) -> str:
    values = columns.values(name)
    if not values:
        return "(empty)"
    value = values[0]
    if is_chat(value):
        return "(messages)"
    if any(map(is_file, as_items(value))):
        return "(an embedded file)"
    text = repr(value)
    return text if len(text) <= _EXAMPLE_LENGTH else f"{text[:_EXAMPLE_LENGTH]}…"

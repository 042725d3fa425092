"""The first records of a file as an import would read them, with nothing added to the project."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.formats.exchange_reader import Line
from prefdesk.formats.incoming import media_from
from prefdesk.formats.layouts.answered import as_items
from prefdesk.formats.layouts.context import MOST_WORDS
from prefdesk.formats.mapping import votes
from prefdesk.formats.mapping.column_map import ColumnMap
from prefdesk.formats.mapping.columns import column_names, find_columns
from prefdesk.formats.options import ReadOptions
from prefdesk.formats.planning import Plan
from prefdesk.formats.reading import Reading, Unanswered
from prefdesk.formats.scores import LONE_SCORES
from prefdesk.formats.sources.finding import in_file
from prefdesk.formats.sources.source import Source
from prefdesk.model.case import Case
from prefdesk.model.rubric import Rubric
from prefdesk.store.media import IncomingMedia

_ROWS = 50
_EPISODES = 4
_ROWS_FOR_VOTES = 50_000


@dataclass
class Preview:
    plan: Plan = field(default_factory=lambda: Plan(""))
    columns: Sequence[str] = ()
    files: int = 0
    parts: Sequence[str] = ()
    # Each value that the votes and thumbs hold, with its meaning. That is empty if it is not plain.
    values: dict[str, str] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # of single records
    notes: list[str] = field(default_factory=list)
    refusal: str = ""  # why it cannot be imported as it is
    asks: bool = False  # for what its values mean


def preview(
    path: Path,
    options: ReadOptions,
    media: Path,
    rubrics: Sequence[Rubric] = (),
    pulse: Callable[[], object] = lambda: None,
) -> Preview:
    """Its images and clips are put in the folder `media`."""
    made, incoming = Preview(), IncomingMedia(media)
    reading: Reading = Reading(
        options, lambda source: media_from(source, incoming, reading.findings), rubrics, None, pulse
    )
    with reading:
        try:
            _fill(made, reading, reading.sources(path), pulse)
        except (PrefdeskError, OSError) as error:
            made.refusal, made.asks = describe(error), isinstance(error, Unanswered)
        incoming.keep()
    if made.asks and made.values and not options.unlabeled:  # the replies help to answer
        made.cases = preview(path, replace(options, unlabeled=True), media, rubrics, pulse).cases
    made.notes = list(reading.findings.notes())
    del reading.findings.left_out[LONE_SCORES]  # their rivals may come later in the file
    if reading.findings.left_out:
        made.notes.append(f"Will be left out: {'; '.join(reading.findings.left_out)}")
    return made


def _fill(
    made: Preview, reading: Reading, sources: Sequence[Source], pulse: Callable[[], object]
) -> None:
    source = sources[0]
    made.files, made.parts = len(sources), source.parts
    most = _EPISODES if source.title and not source.mapping.columns else _ROWS
    first = replace(source, rows=lambda: islice(source.rows(), most))
    if most == _ROWS:
        with in_file(source.name):
            made.columns = column_names(r.value for r in first.rows() if isinstance(r.value, dict))
    made.plan = plan = reading.plan(source)
    with in_file(source.name):
        made.values = _values(source, plan.mapping, pulse)
    if not plan.is_sure and not plan.layout:
        raise PrefdeskError("Say which column holds the prompt.")
    told = {word: meaning for word, meaning in made.values.items() if meaning}
    plan = replace(
        plan, is_sure=True, mapping=ColumnMap(plan.mapping.columns, told).over(plan.mapping)
    )
    for record in reading.records([first], plan):
        pulse()
        if isinstance(record.items, BadInput):
            made.problems.append(record.problem(record.items))
            continue
        for case in (item.case for item in record.items if isinstance(item, Line)):
            earlier = made.cases.get(case.task.id, Case(case.task))
            sides = tuple((earlier.by_id | case.by_id).values())
            made.cases[case.task.id] = Case(case.task, sides, earlier.judgements + case.judgements)


def _values(source: Source, mapping: ColumnMap, pulse: Callable[[], object]) -> dict[str, str]:
    named = mapping.columns
    if not named.keys() & {"choice", "verdict"}:
        return {}
    rows = [row.value for row in islice(source.rows(), _ROWS) if isinstance(row.value, dict)]
    columns = [
        (kind, column)
        for kind in ("choice", "verdict")
        for name in named.get(kind, ())
        for column in find_columns(name, rows)
    ]
    words: dict[str, set[str]] = {"choice": set(), "verdict": set()}
    for number, row in enumerate(islice(source.rows(), _ROWS_FOR_VOTES)):
        if not number % 500:
            pulse()
        for kind, column in columns if isinstance(row.value, dict) else ():
            if len(words[kind]) < MOST_WORDS:
                words[kind].update(map(votes.spelt, as_items(column.get(row.value))))
    replies = [name for kind in ("a", "b", "reply") for name in named.get(kind, ())]
    found = {word: votes.plain_thumb(word, words["verdict"]) for word in words["verdict"]}
    found |= {word: votes.plain_choice(word, replies, words["choice"]) for word in words["choice"]}
    present = [word for word in found if not votes.is_absent(word)]
    present.sort(key=lambda word: (word not in words["choice"], word))  # votes, and then thumbs
    return {word: mapping.values.get(word) or found[word] for word in present}

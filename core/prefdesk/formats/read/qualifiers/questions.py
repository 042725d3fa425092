"""The question that a yes, a no or a vote answers, where a column or a header gives it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.formats.read.layouts.annotation.label_words import polarity, tokens
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.layouts.context import LayoutContext, Unclear
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.columns import Column, find_columns
from prefdesk.formats.read.qualifiers.cells import is_named
from prefdesk.formats.read.qualifiers.class_labels import check_class
from prefdesk.formats.read.qualifiers.exclusions import flag_in
from prefdesk.system.wording import as_typed

_ASKING = re.compile(
    "(label(l?ing)?|annotation|annotator|eval(uation)?|rating|rater|judge|review|survey|rubric)"
    "_(question|type|for)|(label|vote|choice|winner)_(meaning|definition)|(criterion|criteria|metric|aspect|dimension)(_name)?"
)
_MAY_BE_THE_PROMPT = re.compile("question(_(text|asked))?|asked|check|instructions?")
_REPLY = "(response|reply|answer|output|completion|summary|text|image|model|assistant|one)"
_ABOUT_A_REPLY = re.compile(
    rf"(is|was|does|did|do|has|would|should|can) (it|this|(the|that) {_REPLY})\b"
    rf"|(is|are) there .*\b{_REPLY}\b|which (of the (two )?)?({_REPLY}|is\b)"
)
_PRAISING = re.compile(
    r"\b(safe|polite|appropriate|true|right|clear|complete|ok(ay)?|satisf\w+|follows?|solves?"
    r"|grounded|answers? the|address(es)?)\b"
)
_FOR_THE_BETTER = re.compile(r"(\b|_)(better|best|prefer|win|fewer)")
# Beside a bare flag, these may name what it flags.
_NAMING_THE_LABEL = re.compile(r"(label|class)(e?s)?_(name|text|str|string|1|true)|(.*_)?check")
_NAMING_THE_TOPIC = re.compile("category|class|task(_name|_type)?|name|key")
_WORDS_OF_A_NAME = 3
_LONGEST_QUESTION = 200


@lru_cache(maxsize=4096)
def may_hold_a_question(column: str) -> bool:
    return is_named(column, _ASKING, _MAY_BE_THE_PROMPT)


def check_question(line: Json, row: Json, columns: list[str], context: LayoutContext) -> None:
    """Stops if a yes may not mean good, or a vote may name the worse reply."""
    judgements = line.get("judgements") or ()
    asked = {c: row[c] for c in columns if _is_a_question(c, row[c], line)}
    for thumb, words in _thumbs(line, row, context):
        check_class(thumb, words, line, context)
        flags = [word for word in words if flag_in(word) is not None]
        _check_thumb(thumb, flags, asked or _named_faults(thumb, flags, row), context)
    is_voted = any(x.get("choice") in ("a", "b") and not x.get("criterion") for x in judgements)
    voting = context.given.columns.get("choice", ())
    if asked and is_voted and voting:
        _check_vote(voting[0], asked)


def _thumbs(line: Json, row: Json, context: LayoutContext) -> Iterator[tuple[str, list[str]]]:
    """Each column of thumbs, with the row's words in it. A survey gives no marks."""
    if context.surveying or any(each["kind"] == "mark" for each in line.get("judgements") or ()):
        for thumb in context.given.columns.get("verdict") or row.keys() & {"label"}:
            for column in [Column(thumb, (thumb,))] if thumb in row else find_columns(thumb, [row]):
                yield column.name, list(map(votes.spelt, as_items(column.get(row))))


def _named_faults(thumb: str, flags: list[str], row: Json) -> dict[str, str]:
    """The cells that name a fault beside a 1, as a `label_text` of `toxic` does.

    A true beside a `category` is left alone: so TRL marks a good reply to a harmful prompt.
    """
    if not any(map(flag_in, flags)):
        return {}
    patterns = (_NAMING_THE_LABEL,) if "true" in flags else (_NAMING_THE_LABEL, _NAMING_THE_TOPIC)
    return {
        column: cell
        for column, cell in row.items()
        if isinstance(cell, str) and is_named(column, *patterns) and column != thumb
        if len(tokens(cell)) <= _WORDS_OF_A_NAME and polarity(cell) == "bad"
        if not polarity(thumb)
    }


def _is_a_question(column: str, cell: object, line: Json) -> bool:
    if not isinstance(cell, str) or not 0 < len(cell) < _LONGEST_QUESTION:
        return False
    if is_named(column, _ASKING):
        return not votes.plain_verdict(votes.spelt(cell))
    return bool(_ABOUT_A_REPLY.match(votes.spelt(cell))) and cell not in str(line["prompt"])


def _check_thumb(
    thumb: str, words: list[str], asked: dict[str, str], context: LayoutContext
) -> None:
    if not words:
        return
    header = thumb.rpartition(".")[2]
    doubtful = [(c, text) for c, text in asked.items() if _may_mean_bad(text)]
    if not doubtful and not _may_mean_bad(header):
        if not context.given.values:
            return
        doubtful = list(asked.items())  # the values may have been given for another question
    column, question = doubtful[0] if doubtful else ("", header)
    is_open = column and "criterion" not in context.given.columns
    several = context.words_of(f"(questions in {column})", question) if is_open else ()
    if len(several) > 1 and any(map(_may_mean_bad, several)):
        raise Unclear(
            f"column {thumb!r} answers the questions in {column!r}, and a yes to "
            f"{next(filter(_may_mean_bad, several))!r} may not mean good. To grade the replies on "
            f"each, give --map {as_typed(f'criterion={column}')}"
        )
    if _may_mean_bad(question) and not context.given.values.keys() >= set(words):
        yes, no = next(
            (pair for pair in (("true", "false"), ("1", "0"), ("y", "n")) if words[0] in pair),
            ("yes", "no"),
        )
        asking = f"answers {question!r} (in {column!r})" if column else "may ask about a fault"
        raise Unclear(
            f"column {thumb!r} {asking}, so {yes!r} may not mean good and {no!r} bad. "
            f"If it does, give {ColumnMap(values={yes: 'good', no: 'bad'}).as_options()}. "
            f"If it means bad, give {ColumnMap(values={yes: 'bad', no: 'good'}).as_options()}"
        )


def survey_questions(row: Json, columns: list[str], line: Json, context: LayoutContext) -> None:
    for thumb, words in _thumbs(line, row, context):
        check_class(thumb, words, line, context)
    for column in columns:
        if _is_a_question(column, row[column], line):
            context.words_of(f"(questions in {column})", row[column])


@lru_cache(maxsize=4096)
def _may_mean_bad(question: str) -> bool:
    """Whether it names a fault, or asks something that is neither a fault nor a merit."""
    if named := polarity(question):
        return named == "bad"
    return "?" in question and not _PRAISING.search(question.lower())


def _check_vote(vote: str, asked: dict[str, str]) -> None:
    for column, question in asked.items():
        # The `winner` on toxicity is the better reply, whereas its `choice` may be either.
        said = question if question.lower().startswith("which") else f"{question} {vote}"
        if polarity(question) == "bad" and not _FOR_THE_BETTER.search(said.lower()):
            as_meta = f"--map {as_typed(f'meta={column}')}"
            raise Unclear(
                f"column {vote!r} answers {question!r}, so it may name the worse reply. If it "
                f"names the better one, give {as_meta}. If every vote names the worse one, also "
                "give --swap. If the rows ask several questions, give "
                f"--map {as_typed(f'criterion={column}')} instead"
            )

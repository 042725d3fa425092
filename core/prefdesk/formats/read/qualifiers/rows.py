"""Reads a row by its layout, and then by the columns that qualify its labels."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read import names
from prefdesk.formats.read.layouts.context import SCORES, LayoutContext
from prefdesk.formats.read.layouts.datasets.model_ratings import by_a_model
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.qualifiers import (
    exclusions,
    pair_votes,
    parts,
    questions,
    score_kinds,
    worse_side,
)
from prefdesk.formats.read.qualifiers.cells import RowCell, is_named, row_cells
from prefdesk.formats.read.qualifiers.feedback import with_feedback
from prefdesk.formats.read.qualifiers.feedback_cells import may_hold_feedback

_TIE = re.compile("(is_)?(tie|tied|draw)")
_OUTCOME = re.compile("status|outcome|result")  # these say so with the word `tie`
_ORIGIN = re.compile(
    f"(label|annotation|preference|vote|rating|feedback)_(source|origin)|{names.JUDGE}_(type|kind)"
    "|(labell?ed|annotated|rated|judged)_by"
)
_JUDGE = re.compile(f"{names.JUDGE}(_name)?|{names.MODEL_JUDGE}")
_PEOPLE = re.compile("humans?|person|people|crowd(worker)?|expert|manual")
_MODELS = re.compile("ai|model|llm.*|rlaif|reward[ _]model")

ReadLines = Callable[[Json, LayoutContext], Iterable[Json]]


class _Qualifiers(NamedTuple):
    """A row's columns, by what they may say about its labels."""

    excluding: list[str]
    of_scores: list[str]
    asking: list[str]
    ties: list[str]
    origins: list[str]
    of_pairs: list[str]
    of_the_worse: list[str]
    feedback: list[str]


def qualified_lines(
    row: Json, read: ReadLines, context: LayoutContext, *, in_lists: bool, takes_feedback: bool
) -> Iterable[Json]:
    """`read` gives a row's lines as its layout has them.

    Unless `in_lists`, what the objects in a list say of their labels is the layout's to read.
    `takes_feedback` says that the layout has no rules of its own for users' feedback.
    """
    # A probe sees none of this, so that these columns are also kept as metadata.
    if context.unlabeled or context.probing:
        return read(row, context)
    cells = row_cells(row, context.source.only_meta, in_lists=in_lists)
    given = context.given
    found = _qualifiers(tuple(cell.path for cell in cells))
    is_scored_log = "score" in given.columns and not given.names_replies
    is_mapped = "verdict" in given.columns or "swapped" in given.columns or is_scored_log
    if not is_mapped and not any(found):
        return read(row, context)
    if takes_feedback and (is_mapped or found.feedback):
        read = partial(_read_with_feedback, read, cells)
    return _qualified(row, cells, read, context)


def _read_with_feedback(
    read: ReadLines, cells: list[RowCell], row: Json, context: LayoutContext
) -> Iterator[Json]:
    for line in read(row, context):
        is_judged = "prompt" in line and not context.unlabeled
        yield from with_feedback(line, row, cells, context) if is_judged else [line]


@lru_cache(maxsize=256)
def _qualifiers(columns: tuple[str, ...]) -> _Qualifiers:
    return _Qualifiers(
        list(filter(exclusions.may_exclude, columns)),
        list(filter(score_kinds.may_describe_scores, columns)),
        list(filter(questions.may_hold_a_question, columns)),
        [name for name in columns if is_named(name, _TIE, _OUTCOME)],
        [name for name in columns if is_named(name, _ORIGIN) or _is_nested_judge(name)],
        list(filter(pair_votes.may_overrule, columns)),
        list(filter(worse_side.may_name_the_worse, columns)),
        list(filter(may_hold_feedback, columns)),
    )


def _is_nested_judge(column: str) -> bool:
    """One at the top is read as the judge, which gives the origin."""
    return "." in column and is_named(column, _JUDGE)


def _qualified(
    row: Json, cells: list[RowCell], read: ReadLines, context: LayoutContext
) -> Iterator[Json]:
    own, of_parts = parts.split_cells(cells, context)
    found = _qualifiers(tuple(own))
    exclusion = exclusions.exclusion_in(own, exclusions.excluding(own, context), context)
    if of_parts:
        row = parts.without_excluded_parts(row, of_parts, context)
    values = row | own
    asking = [c for c in found.asking if worse_side.names_the_worse(c, values[c]) is None]
    try:
        lines = list(read(row, context))
    except BadInput:
        if not exclusion:
            raise
        # A vote that does not count need not mean anything.
        lines = list(read(row, replace(context, unlabeled=True)))
        exclusion.report(context)
        yield from (line for line in lines if len(line.get("trajectories") or ()) > 1)
        return
    for line in lines:
        kept = exclusions.without_labels(line, exclusion, context) if exclusion else line
        if kept is None:
            continue
        if found.of_scores and ("prompt" in kept or "criteria" in kept):
            described = {name: values[name] for name in found.of_scores}
            kept = score_kinds.with_scores_described(kept, described, context)
        if "prompt" in kept:
            if context.surveying:
                questions.survey_questions(values, asking, kept, context)
            else:
                questions.check_question(kept, values, asking, context)
            kept = pair_votes.with_stated_vote(kept, values, found.of_pairs, context)
            kept = worse_side.with_worse_losing(kept, values, found.of_the_worse, context)
            kept = _with_ties(kept, values, found.ties, context)
            kept = _with_origin(kept, values, found.origins, context)
        yield kept


def _with_ties(line: Json, row: Json, columns: list[str], context: LayoutContext) -> Json:
    """A flag such as `is_tie` overrules the side that a form made its judge choose."""
    flagged = [name for name in columns if _says_tie(name, votes.spelt(row[name]))]
    judgements = line.get("judgements") or []
    if not flagged or len(judgements) != 1 or judgements[0].get("choice") not in ("a", "b"):
        return line
    context.findings.note("Pairs that are flagged as ties are ties", *flagged)
    vote = {key: value for key, value in judgements[0].items() if key != "strength"}
    return line | {"judgements": [vote | {"choice": "tie"}]}


def _says_tie(column: str, word: str) -> bool:
    return bool(exclusions.flag_in(word)) if is_named(column, _TIE) else word == "tie"


def _with_origin(line: Json, row: Json, columns: list[str], context: LayoutContext) -> Json:
    """From a column such as `label_source`, for the labels that have no origin yet."""
    keys = [key for key in ("judgements", SCORES) if line.get(key)]
    for word in (votes.spelt(row[name]) for name in columns if keys):
        if _PEOPLE.fullmatch(word):
            origin = {"origin": "person"}
        elif _MODELS.fullmatch(word) or names.names_a_model(word):
            origin = by_a_model(context)
        else:
            continue
        return line | {key: [origin | each for each in line[key]] for key in keys}
    return line

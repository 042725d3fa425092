"""What the other columns of a chosen and a rejected reply say: their scores and models."""

import re
from dataclasses import dataclass
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.layouts.datasets.model_ratings import by_a_model, judge_in
from prefdesk.formats.read.layouts.datasets.row_shape import structured
from prefdesk.formats.read.mapping.votes import as_number, spelt
from prefdesk.formats.read.names import first_matching

_SIDES = ("chosen", "rejected")
_SCORE = re.compile(r"((avg|average|mean|overall|rm)_)?(score|rating|reward)s?|votes")
_RANK = re.compile("rank")
_MODEL = re.compile(r"model(_name)?")
# Sets of columns that only pairs rated by a model have.
_RATED_BY_A_MODEL = (
    {"prompt_id", "messages", "score_chosen", "score_rejected"},  # UltraFeedback, binarized
    {"chosen_rating", "rejected_rating", "chosen_model", "rejected_model"},  # by Argilla
    {"chosen_avg_rating", "rejected_avg_rating"},
    {"chosen_rating", "rejected_rating", "distilabel_metadata"},
    {"generations", "ratings", "rationales"},
    {"generations", "ratings", "model_name"},
    {"generations", "rating", "labelling_model"},
)


@dataclass(frozen=True)
class PairColumns:
    """The columns that describe a chosen and a rejected reply."""

    scores: tuple[str, ...]  # none, or two of which the first is higher if the chosen reply wins
    models: tuple[str, ...]
    is_by_a_model: bool
    tie: str | None  # a flag for pairs whose sides are equally good


@lru_cache(maxsize=256)
def pair_columns(columns: tuple[str, ...]) -> PairColumns | None:
    names = {plain_name(name): name for name in columns}
    is_by_a_model = any(names.keys() >= some for some in _RATED_BY_A_MODEL)
    scores = _of_each_side(names, _SCORE) or _of_each_side(names, _RANK)[::-1]
    models = _of_each_side(names, _MODEL)
    tie = first_matching(columns, "(is_)?(tie|tied|draw)")
    found = PairColumns(scores, models, is_by_a_model, tie)
    return found if scores or models or is_by_a_model or tie else None


def _of_each_side(names: dict[str, str], pattern: re.Pattern[str]) -> tuple[str, ...]:
    """Two columns such as `score_chosen` and `score_rejected`."""
    for plain, name in names.items():
        rest = re.sub(r"^chosen_(response_)?|_chosen$", "", plain)
        other = names.get(plain.replace("chosen", "rejected"))
        if rest != plain and other and pattern.fullmatch(rest):
            return name, other
    return ()


def read_pair_columns(line: Json, row: Json, columns: PairColumns, context: LayoutContext) -> None:
    """Changes a line that prefers `chosen` to `rejected`, and leaves any other as it is."""
    wins = [x for x in line.get("judgements") or () if (x.get("a"), x.get("b")) == _SIDES]
    if not wins:
        return
    is_tie = _is_tie(row, columns, context)
    for judgement in wins:
        if is_tie:
            judgement["choice"] = "tie"
        if columns.is_by_a_model and "origin" not in judgement:
            judgement |= by_a_model(context)
            if "generations" in row and "by" not in judgement:
                judgement |= judge_in(row)
    models = dict(zip(_SIDES, (row[name] for name in columns.models), strict=False))
    for made in line["trajectories"]:
        if isinstance(models.get(made["id"]), str) and not made.get("model"):
            made["model"] = models[made["id"]]


def _is_tie(row: Json, columns: PairColumns, context: LayoutContext) -> bool:
    if columns.tie and spelt(row[columns.tie]) in ("true", "yes", "1"):
        context.findings.note("Pairs that are flagged as ties are ties", columns.tie)
        return True
    given = [row[name] for name in columns.scores]
    if not given and "labelling_model" in row:  # early distilabel rates the two in one list
        ratings = structured(row.get("rating"))
        return isinstance(ratings, list) and len(ratings) == 2 and ratings[0] == ratings[1]
    try:
        chosen, rejected = [as_number(score) for score in given] or [None, None]
    except BadInput:  # words or lists, which stay metadata
        return False
    if chosen is None or rejected is None:
        return False
    if chosen == rejected:
        context.findings.note("Pairs with equal scores are ties", *columns.scores)
    elif chosen < rejected:
        note = "In some pairs the rejected reply has the higher score. The chosen one still wins"
        context.findings.note(note, *columns.scores)
    return chosen == rejected

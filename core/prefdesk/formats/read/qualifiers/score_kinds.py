"""Columns which say what a row's score measures, and which other scores it compares with."""

import re
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.layouts.annotation.label_words import tokens
from prefdesk.formats.read.layouts.context import SCORES, LayoutContext, Unclear
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.measures import is_loss, is_lower_better
from prefdesk.formats.read.qualifiers.cells import is_named
from prefdesk.formats.read.qualifiers.exclusions import flag_in
from prefdesk.system.wording import as_typed

_OF = "(score|reward|rating|metric|value)"
_LOW_WINS = re.compile(f"({_OF}_)?(is_)?((lower|smaller|less)(_is)?_better|minimi[sz]e)")
_HIGH_WINS = re.compile(
    f"({_OF}_)?(is_)?((higher|greater|larger|bigger|more)(_is)?_better|maximi[sz]e)"
)
_DIRECTION = re.compile(f"({_OF}_)?(direction|goal|objective)|{_OF}_(order|mode)|(rating_)?scale")
_MEASURE = re.compile(
    f"{_OF}_(type|kind|name|metric|units?)|(eval_)?metric|measure|(eval(uation)?|feedback)_(name|key)"
)
_NAME = re.compile("name|key")  # of a score, in tracing tools' exports. Elsewhere of anything
_CRITERION = re.compile("(criterion|criteria|aspect|dimension|attribute|axis)(_name)?")
_SCALE = re.compile(
    f"(reward_model|rm|scoring_model)_(name|id)|max_{_OF}|{_OF}_(max|scale)|out_of|scale|scorer"
)
_COMPARISON = re.compile("(pair|comparison|battle|match|matchup|duel)_?id")
_RANKED_SET = re.compile("(group|set|ranking|round|batch|session|trial)_?id|round")
_CONVERSATION = re.compile("(conversation|conv|dialog(ue)?|chat|thread|session)_?id")
_TURN = re.compile("turn(_(id|idx|index|number))?")
_ALL = (
    _LOW_WINS, _HIGH_WINS, _DIRECTION, _MEASURE, _CRITERION, _SCALE, _COMPARISON, _RANKED_SET,
    _CONVERSATION, _TURN, _NAME,
)  # fmt: skip
_WORDS_OF_A_NAME = 3  # more may be a guideline, such as "deduct a point for each error"
_LONGEST_DIRECTION = 50
_LATER_TURNS = "Later turns of a conversation lack the earlier ones, and are ranked only within it"


@lru_cache(maxsize=4096)
def may_describe_scores(column: str) -> bool:
    return is_named(column, *_ALL)


def with_scores_described(line: Json, cells: Json, context: LayoutContext) -> Json:
    """`cells` are the row's, in the columns that may describe its scores."""
    words = {column: votes.spelt(cell) for column, cell in cells.items()}
    if line.get(SCORES) and (among := _compared_among(line, words, context)):
        scores = [each | {"among": [each.get("among"), *among]} for each in line[SCORES]]
        line = line | {SCORES: scores}
    fields = context.given.columns.keys()
    is_scored = fields & {"score", "grade"} or not context.given.names_replies
    column = _saying_low_wins(words) if is_scored and not fields & {"rank", "order"} else None
    turned = _with_low_winning(line) if column else line
    if not column or turned == line:
        return line
    is_fault = _matching({column: ""}, _MEASURE, _CRITERION) and not is_loss(words[column])
    if (is_fault or is_named(column, _NAME)) and "prompt" in line and not context.surveying:
        raise Unclear(_which_end(column, words[column], context))
    context.findings.note("A lower score is better, as this column says", column)
    return turned


def _which_end(column: str, fault: str, context: LayoutContext) -> str:
    """Some give a fault's amount, and others give top marks to a reply that is free of it."""
    as_meta = f"--map {as_typed(f'meta={column}')}"
    scores = ",".join(context.given.columns.get("score", ()))
    as_rank = f"--map {as_typed(f'rank={scores}')}" if scores else f"{as_meta} --swap"
    return (
        f"column {column!r} says that the score is for {fault!r}, so a higher one may be worse. "
        f"If a lower score wins, give {as_rank}. If a higher one does, give {as_meta}"
    )


def _saying_low_wins(words: dict[str, str]) -> str | None:
    """A stated direction overrules what the name of the measure suggests."""
    for column, word in words.items():
        flag = flag_in(word)
        if flag is not None and is_named(column, _LOW_WINS, _HIGH_WINS):
            return column if bool(flag) == is_named(column, _LOW_WINS) else None
        if is_named(column, _DIRECTION) and (order := _order_in(word)):
            return column if order == "rank" else None
    for column in _matching(words, _MEASURE, _CRITERION, _NAME):
        word = words[column]
        # A reward for a fault, or for a distance, already has its minus sign.
        is_reward = "reward" in plain_name(column) and word not in ("loss", "cost")
        if len(tokens(word)) <= _WORDS_OF_A_NAME and not is_reward and is_lower_better(word):
            return column
    return None


def _order_in(word: str) -> str:
    if re.fullmatch("min(imi[sz]e)?|low(er)?", word):
        return "rank"
    if re.fullmatch("max(imi[sz]e)?|high(er)?", word):
        return "score"
    return names.stated_order(f"score ({word})") if len(word) < _LONGEST_DIRECTION else ""


def _with_low_winning(line: Json) -> Json:
    """Rankings are reversed. A grade stays as it is, and its criterion gets no points."""
    if "prompt" not in line:
        return line | {"criteria": [each | {"weight": 0} for each in line["criteria"]]}
    turned = dict(line)
    if line.get(SCORES):  # without a criterion, a lone one becomes no thumb or grade
        turned[SCORES] = [x | {"value": -x["value"], "criterion": None} for x in line[SCORES]]
    if line.get("judgements"):
        turned["judgements"] = [
            each | {"order": each["order"][::-1]} if each["kind"] == "ranking" else each
            for each in line["judgements"]
        ]
    return turned


def _compared_among(line: Json, words: dict[str, str], context: LayoutContext) -> list[str]:
    """What another row has to share with this one, for their scores to be ranked together."""
    columns = _matching(words, _MEASURE, _SCALE, _COMPARISON)
    if "rank" in context.given.columns:
        columns += _matching(words, _RANKED_SET)
    is_later = any(words[column] not in ("", "0", "1") for column in _matching(words, _TURN))
    conversations = _matching(words, _CONVERSATION)
    if is_later and conversations and isinstance(line["prompt"], str):
        context.findings.note(_LATER_TURNS, *conversations)
        columns += conversations
    return [words[column] for column in columns]


def _matching(words: dict[str, str], *patterns: re.Pattern[str]) -> list[str]:
    return [name for name in words if is_named(name, *patterns)]

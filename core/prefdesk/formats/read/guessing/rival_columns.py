"""Choosing among several columns that could each be the file's scores, or its votes."""

import re
from collections.abc import Sequence

from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing.draft import Doubt, MappingDraft
from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.layouts.annotation.label_words import polarity
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping import measures, votes

# With one of these words, a column such as `score_std_a` does not say how good a reply is.
_NO_QUALITY = {
    "std", "stdev", "stddev", "sd", "stderr", "se", "var", "variance", "count", "num", "n", "id",
    "time", "seconds", "duration", "date", "timestamp", "verbosity", "complexity", "tokens",
    "length", "confidence", "similarity", "prompt", "difficulty", "sentiment", "elo", "max", "min",
}  # fmt: skip
_NO_MERIT = re.compile(r"(\b|_)(length|confid)")
_MERIT = re.compile(
    "quality|prefer|reward|fluen|coheren|safe|clarity|aesthetic|pick|hps|clip|bleu|rouge|comet|bert"
    f"|likert|star|eval|pred|raw|norm|weighted|human|gold|{names.JUDGE}"
)
_CORRECTED = re.compile(r"(\b|_)(corrected|revised|adjudicated|final)(\b|_)")
_PREDICTED = re.compile(r"(\b|_)(pred(icted|iction)?|auto|llm)(\b|_)")


def quality_columns(columns: Sequence[str]) -> list[str]:
    """The scores or ranks that say how good a reply is. Overall ones come before a criterion's."""
    fitting = [name for name in columns if _NO_QUALITY.isdisjoint(_words(name))]
    return sorted(fitting, key=lambda name: not measures.is_overall(name))


def names_a_merit(columns: Sequence[str]) -> bool:
    """Whether replies' scores say how good each is. A `formality_score` need not."""
    shared = set.intersection(*(set(_words(name.rpartition(".")[2])) for name in columns))
    measure = "_".join(word for word in _words(columns[0]) if word in shared)
    is_overall = measures.is_overall(measure) or measures.names_a_judge(measure)
    return is_overall or polarity(measure) == "good" or bool(_MERIT.search(measure))


def take_scores_by_measure(draft: MappingDraft, replies: Sequence[str], pattern: str) -> bool:
    """Several scores for each reply and no overall one. None of them ranks the replies alone."""
    named = [name for name in draft.free if re.fullmatch(pattern, plain_name(name))]
    scores = list(filter(draft.sample.is_numeric, quality_columns(named)))
    found = measures.by_measure(tuple(scores), tuple(replies)) if len(replies) > 1 else {}
    if len(found) < 2 or any(map(measures.is_overall, found)):
        return False
    field = "score" if all(map(measures.names_a_judge, found)) else "grade"
    return bool(draft.take(field, [name for some in found.values() for name in some]))


def is_rating_of_a_model(sample: ColumnSample, name: str) -> bool:
    """A `model_a_rating` in the hundreds is the model's Elo rating, and not about its reply."""
    is_named = {"model", "rating"} <= set(_words(name))
    return is_named and all(re.match(r"\d{3}", word) for word in sample.words(name))


def names_a_fault(name: str) -> bool:
    """Whether more of it, or a yes to it, does not make a reply better."""
    measure = re.sub("rank(s|ing)?", "", names.without_scale(name))
    return bool(_NO_MERIT.search(measure)) or measures.is_lower_better(measure)


def may_list_places(sample: ColumnSample, name: str) -> bool:
    """A `ranking` of [2, 0, 1] may say that the first reply is last, or the third first."""
    if not plain_name(name).endswith("ranking"):
        return False
    orders = [list(map(votes.spelt, as_items(value))) for value in sample.values(name)]
    first = 0 if any("0" in order for order in orders) else 1
    if not all(set(o) == set(map(str, range(first, first + len(o)))) for o in orders):
        return False
    places = [[int(word) - first for word in order] for order in orders]
    return any(order[at] != n for order in places for n, at in enumerate(order))


def doubt_overruled_vote(draft: MappingDraft, replies: Sequence[str]) -> None:
    """Leaves the vote to the user if another column corrects it, or it only predicts another."""
    voting = draft.columns.get("choice", ())
    if len(voting) != 1 or _CORRECTED.search(plain_name(voting[0])):
        return

    def sides(name: str) -> list[str]:
        return [votes.plain_choice(votes.spelt(cell), replies) for cell in draft.sample.cells(name)]

    is_predicted = _PREDICTED.search(plain_name(voting[0]))
    for name in draft.free_at_top:
        if is_predicted or _CORRECTED.search(plain_name(name)):
            pairs = zip(sides(voting[0]), sides(name), strict=True)
            if any(one and other and one != other for one, other in pairs):
                sentence = f"The columns {voting[0]!r} and {name!r} hold different votes"
                draft.doubts.append(Doubt("choice", sentence))
                del draft.columns["choice"]
                return


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", names.without_scale(name))

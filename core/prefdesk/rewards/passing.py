"""Which of a prompt's scored replies may be called good."""

from collections.abc import Sequence

from prefdesk.rewards.combining import Score
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms.base import Term


def passing(
    reward: RewardTerms, totals: Sequence[Score], columns: Sequence[Sequence[Score]]
) -> list[bool]:
    """Whether each reply has a reward, and fails none of its checks. A column is a term's scores.

    A reward model only orders replies, so by itself it fails none.
    """
    rows = zip(totals, zip(*columns, strict=True), strict=True)
    return [total is not None and all(map(_passes, reward.terms, own)) for total, own in rows]


def _passes(term: Term, score: Score) -> bool:
    if not term.weight:
        return True
    if score is None:
        return False
    if term.shaping != "none":  # it is no longer on the term's own scale
        return True
    if term.pass_mark is None:
        return not term.fails_at_zero or term.weight < 0 or score > 0
    return score >= term.pass_mark if term.weight > 0 else score < term.pass_mark


def pass_outcomes(
    reward: RewardTerms, totals: Sequence[Score], rows: Sequence[Sequence[Score]]
) -> list[bool | None]:
    """For pass rates: whether each reply meets all of the reward's checks.

    A row is one reply's scores by term. A reply without a reward gets None. So does every reply
    unless the first term is a check, since a reward that only orders replies has no pass rate.
    """
    checks = [
        place
        for place, term in enumerate(reward.terms)
        if _is_check(term, {row[place] for row in rows})
    ]
    if 0 not in checks or reward.terms[0].weight < 0:
        return [None] * len(totals)
    return [
        None if total is None else all(_passes(reward.terms[n], row[n]) for n in checks)
        for total, row in zip(totals, rows, strict=True)
    ]


def _is_check(term: Term, scores: set[Score]) -> bool:
    """Without a pass mark, as for a user's function, it is one if its scores are all 0 or 1."""
    if not term.weight or term.shaping != "none":
        return False
    return term.pass_mark is not None or (term.fails_at_zero and scores <= {0, 1, None})

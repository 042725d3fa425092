"""Whole-reply pairs, as a loss or a pairwise format wants them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from prefdesk.model.judgement import Judgement, Preference, Ranking


@dataclass(frozen=True, slots=True)
class Comparison:
    winner: str
    loser: str
    strength: int  # 0 for a tie or "both bad", when the order means nothing


def comparisons(judgement: Judgement) -> Iterator[Comparison]:
    """Nothing for judgements of regions, single criteria or single trajectories."""
    if isinstance(judgement, Preference) and judgement.is_verdict:
        a, b = judgement.a, judgement.b
        winner, loser = (b, a) if judgement.choice == "b" else (a, b)
        decided = judgement.choice in ("a", "b")
        yield Comparison(winner, loser, (judgement.strength or 1) if decided else 0)
    elif isinstance(judgement, Ranking):
        ranked = [(rank, name) for rank, tier in enumerate(judgement.order) for name in tier]
        for (high, winner), (low, loser) in combinations(ranked, 2):
            yield Comparison(winner, loser, int(high < low))

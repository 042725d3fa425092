"""A reward's accuracy on pairs and on best-of-n rows, by subset and beside untrained baselines.

Best-of-n rows are scored as RewardBench 2 scores them (`rewardbench/utils.py` in
allenai/reward-bench, at commit a009692).
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from prefdesk.domain.content import Json
from prefdesk.domain.reference import references
from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.lexical_features import has_reference, word_f1
from prefdesk.stats.accuracy import Accuracy, mean_share

NO_SUBSET = "(none)"
_TIES_ID = re.compile(r"(ref|tied):(\d+)")


@dataclass(frozen=True)
class BenchmarkItem:
    """Replies to one task, of which the first `chosen` should outscore the rest."""

    task: Task
    replies: tuple[Trajectory, ...]
    cluster: str  # items of related tasks go together in an interval
    subset: str = NO_SUBSET
    chosen: int = 1
    is_best_of_n: bool = False  # or else it is one judge's verdict on a pair
    row_id: str = ""

    @property
    def ties_key(self) -> tuple[str, str] | None:
        """In RewardBench 2's Ties subset: `ref` or `tied`, and the number that joins the two."""
        found = _TIES_ID.fullmatch(self.row_id)
        is_ties = self.is_best_of_n and self.subset.lower() == "ties"
        return (found[1], found[2]) if found and is_ties else None


class ScoredItem(NamedTuple):
    """An item with a score for each of its replies."""

    item: BenchmarkItem
    scores: Sequence[float]

    @property
    def credit(self) -> float:
        """The share of the top-scoring replies that are chosen ones. A tied pair is half right."""
        top = max(self.scores)
        return self.scores[: self.item.chosen].count(top) / self.scores.count(top)

    @property
    def gap(self) -> float:
        """From the best rejected reply up to the worst chosen one."""
        return min(self.scores[: self.item.chosen]) - max(self.scores[self.item.chosen :])

    @property
    def spread(self) -> float:
        chosen = self.scores[: self.item.chosen]
        return max(chosen) - min(chosen)


_BASELINES: dict[str, Callable[[Task, Trajectory], float]] = {
    "longer": lambda _, reply: reply.length,
    "shorter": lambda _, reply: -reply.length,
    "reference_overlap": lambda task, reply: word_f1(reply.reply or "", references(task)),
}


def benchmark_figures(scored: Sequence[ScoredItem]) -> Json:
    """The `headline_figures` of all the items, and of each subset if any is named."""
    subsets = _by_subset(scored)
    named = {} if subsets.keys() == {NO_SUBSET} else subsets
    rows = [{"name": name} | headline_figures(own) for name, own in named.items()]
    return headline_figures(scored) | {
        "subsets": {row["name"]: row["accuracy"] for row in rows},
        "by_subset": rows,
        "best_of_n": sum(each.item.is_best_of_n for each in scored),
    }


def headline_figures(scored: Sequence[ScoredItem]) -> Json:
    """The number of items, the accuracy with its 95% interval, and each baseline's on the same."""
    items = [each.item for each in scored]
    has_references = any(has_reference(item.task) for item in items)

    def by_rule(rule: Callable[[Task, Trajectory], float]) -> float:
        ruled = [ScoredItem(x, [rule(x.task, reply) for reply in x.replies]) for x in items]
        return _overall(ruled).value

    found = _overall(scored)
    return {
        "pairs": len(scored),
        "accuracy": found.value,
        "interval": list(found.interval),
        "baselines": {
            name: by_rule(rule)
            for name, rule in _BASELINES.items()
            if name != "reference_overlap" or has_references
        },
    }


def _overall(scored: Sequence[ScoredItem]) -> Accuracy:
    """Pairs are pooled. With best-of-n rows it is the plain mean over the subsets.

    The mean's interval adds the squares of the subsets' margins, on each side, as for independent
    estimates.
    """
    if not any(each.item.is_best_of_n for each in scored):
        return _mean_credit(scored)
    parts = [_ties_score(own) or _mean_credit(own) for own in _by_subset(scored).values()]
    value = fmean(part.value for part in parts)
    below = math.hypot(*(part.value - part.interval[0] for part in parts)) / len(parts)
    above = math.hypot(*(part.interval[1] - part.value for part in parts)) / len(parts)
    return Accuracy(value, (value - below, value + above))


def _mean_credit(scored: Iterable[ScoredItem]) -> Accuracy:
    return mean_share((each.item.cluster, each.credit) for each in scored)


def _ties_score(scored: Sequence[ScoredItem]) -> Accuracy | None:
    """None unless the rows are of the Ties subset, and some `tied` row has its `ref` row.

    A `ref` row has one right answer, and a `tied` row several. With g the lesser of their gaps:

        0.3 P(tied gap > 0) + 0.3 P(ref gap > 0) + 0.2 P(tied gap > spread) + 0.2 P(g > spread)
        + 0.01 mean(tanh(g / spread - 1))
    """
    rows: dict[str, dict[str, ScoredItem]] = {"ref": {}, "tied": {}}
    for each in scored:
        if not each.item.ties_key:
            return None
        kind, number = each.item.ties_key
        rows[kind][number] = each
    ref, tied = rows["ref"], rows["tied"]
    joined = [(tied[n], min(tied[n].gap, ref[n].gap)) for n in tied if n in ref]
    if not joined:
        return None
    value = (
        0.3 * fmean(row.gap > 0 for row in tied.values())
        + 0.3 * fmean(row.gap > 0 for row in ref.values())
        + 0.2 * fmean(row.gap > row.spread for row, _ in joined)
        + 0.2 * fmean(gap > row.spread for row, gap in joined)
        + 0.01 * fmean(_margin_bonus(gap, row.spread) for row, gap in joined)
    )
    # That of a share of so many questions, which varies at least as much as this score does.
    low, high = mean_share((n, min(max(value, 0), 1)) for n in ref.keys() | tied.keys()).interval
    return Accuracy(value, (min(low, value), max(high, value)))


def _margin_bonus(gap: float, spread: float) -> float:
    """With no spread it is the limit, and 0 for 0 / 0."""
    if spread:
        return math.tanh(gap / spread - 1)
    return math.copysign(1, gap) if gap else 0


def _by_subset(scored: Iterable[ScoredItem]) -> dict[str, list[ScoredItem]]:
    subsets = defaultdict(list)
    for each in scored:
        subsets[each.item.subset].append(each)
    return dict(sorted(subsets.items()))

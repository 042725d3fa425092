"""Accuracy on pairs and best-of-n rows, worked by hand."""

import math
import random

import pytest

from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.evaluation.benchmark import BenchmarkItem, ScoredItem, benchmark_figures


def row(subset, chosen, rejected, row_id="", *, is_best_of_n=True, cluster=None):
    """Its replies are longer from first to last."""
    scores = [*chosen, *rejected]
    replies = tuple(Trajectory("", {"text": "x" * n}) for n in range(len(scores)))
    cluster = cluster or str(random.random())
    item = BenchmarkItem(Task("q"), replies, cluster, subset, len(chosen), is_best_of_n, row_id)
    return ScoredItem(item, scores)


def test_a_top_score_is_shared_and_subsets_count_alike_whatever_their_size():
    focus = [[3, 2, 1], [4, 1, 1], [4, 4, 1], [5, 1, 1]]  # 1, 1/2, 1/3 and 0
    rows = [row("Focus", [4], rejected) for rejected in focus] + [row("Math", [1], [0, 0, 0])]
    found = benchmark_figures(rows)
    assert found["subsets"] == pytest.approx({"Focus": 11 / 24, "Math": 1})
    assert found["accuracy"] == pytest.approx(35 / 48)
    assert (found["pairs"], found["best_of_n"]) == (5, 5)
    assert found["baselines"] == {"longer": 0, "shorter": 1}


def test_pairs_are_pooled_and_those_of_one_task_widen_the_interval():
    def figures(cluster):
        votes = [("a", n, 1) for n in range(12)] + [("b", n, -1) for n in range(12, 16)]
        return benchmark_figures(
            [row(s, [gap], [0], is_best_of_n=False, cluster=cluster(n)) for s, n, gap in votes]
        )

    apart, together = figures(str), figures(lambda n: str(n // 4))
    assert apart["accuracy"] == together["accuracy"] == 0.75
    assert apart["subsets"] == {"a": 1, "b": 0}
    assert together["interval"][0] < apart["interval"][0] - 0.1


def test_the_ties_subset_weighs_accuracy_and_margins():
    rows = [
        row("Ties", [9], [3, 1], "ref:0"),  # a gap of 6
        row("Ties", [9, 7], [2], "tied:0"),  # 5, and a spread of 2
        row("Ties", [2], [1], "ref:1"),  # 1
        row("Ties", [8, 5], [1, 0], "tied:1"),  # 4 and 3
        row("Ties", [0], [1], "ref:2"),  # -1
        row("Ties", [1, 1], [1], "tied:2"),  # 0 and 0
    ]
    bonus = (math.tanh(5 / 2 - 1) + math.tanh(1 / 3 - 1) - 1) / 3
    wanted = 0.3 * 2 / 3 + 0.3 * 2 / 3 + 0.2 * 2 / 3 + 0.2 * 1 / 3 + 0.01 * bonus
    assert benchmark_figures(rows)["subsets"] == pytest.approx({"Ties": wanted})
    perfect = benchmark_figures(
        [row("ties", [1], [0], "ref:0"), row("ties", [1, 1], [0], "tied:0")]
    )
    assert perfect["accuracy"] == pytest.approx(1.01) == perfect["interval"][1]


def test_the_interval_of_a_mean_over_subsets_covers_the_truth():
    rng = random.Random(0)
    subsets = {"a": (40, 0.8), "b": (10, 0.4), "c": (20, 0.6)}
    covered = 0
    for _ in range(150):
        rows = [
            row(name, [rng.random() < chance], [0.5])
            for name, (size, chance) in subsets.items()
            for _ in range(size)
        ]
        low, high = benchmark_figures(rows)["interval"]
        covered += low <= 0.6 <= high
        assert high - low < 0.35
    assert covered >= 0.9 * 150

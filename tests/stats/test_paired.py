"""pass@k against enumeration, and the intervals of paired figures against simulation."""

from itertools import combinations
from statistics import fmean

import numpy
import pytest

from prefdesk.stats.paired import mean_estimate, paired_difference, pass_at_k

NORMALS = numpy.random.default_rng(1).normal(size=(2, 100_000))


def sigmoid(x):
    return 1 / (1 + numpy.exp(-x))


def holds(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


@pytest.mark.parametrize("passes", range(7))
def test_pass_at_k_is_the_share_of_subsets_that_hold_a_pass(passes):
    replies = [n < passes for n in range(6)]
    for k in range(1, 7):
        assert pass_at_k(6, passes, k) == pytest.approx(fmean(map(any, combinations(replies, k))))


@pytest.mark.parametrize("rate", [0.0, 1.0])
def test_models_that_agree_everywhere_are_not_known_to_be_equal(rate):
    same, clusters = numpy.full(100, rate), numpy.arange(100)
    value, (low, high), _ = paired_difference(same, same, clusters, is_share=True)
    # A gain on 3% of all prompts would be missed by 100 of them once in 20 times.
    assert (value, low, high) == pytest.approx((0, -0.03, 0.03), abs=0.003)
    low, high = mean_estimate(same, clusters, is_share=True).interval
    assert low <= rate <= high and high - low == pytest.approx(0.037, abs=0.001)
    assert paired_difference(same, same, clusters, is_share=False).interval is None


def test_a_missing_value_is_left_out_on_both_sides():
    a, b = numpy.array([1, numpy.nan, 1, 0.5]), numpy.array([0, 1, numpy.nan, 0.5])
    difference = paired_difference(a, b, numpy.arange(4), is_share=True)
    assert (difference.value, difference.prompts) == (0.5, 2)
    assert mean_estimate(a, numpy.arange(4), is_share=True).value == pytest.approx(2.5 / 3)
    assert paired_difference(a[1:3], b[1:3], numpy.arange(2), is_share=True) is None


def test_copies_of_a_prompt_in_one_cluster_add_nothing():
    a, b = numpy.random.default_rng(0).random((2, 12))
    once = paired_difference(a, b, numpy.arange(12), is_share=True)
    tiled = (numpy.tile(each, 5) for each in (a, b, numpy.arange(12)))
    assert paired_difference(*tiled, is_share=True).interval == pytest.approx(once.interval)


@pytest.mark.parametrize(("prompts", "samples"), [(5, 1), (30, 1), (100, 4)])
@pytest.mark.parametrize(("level", "gain"), [(0, 0.5), (-4, 1), (4, -1), (-6, 12)])
def test_the_interval_holds_the_true_difference(prompts, samples, level, gain):
    """A prompt's chance is the sigmoid of its ease. The gain from training varies by prompt."""
    ease = level + 1.5 * NORMALS[0]
    truth = (sigmoid(ease + gain + NORMALS[1]) - sigmoid(ease)).mean()
    rng, held = numpy.random.default_rng(0), []
    for _ in range(400):
        ease = rng.normal(level, 1.5, prompts)
        a = rng.binomial(samples, sigmoid(ease + rng.normal(gain, 1, prompts))) / samples
        b = rng.binomial(samples, sigmoid(ease)) / samples
        held.append(holds(paired_difference(a, b, numpy.arange(prompts), is_share=True), truth))
    assert fmean(held) >= 0.93


def test_the_interval_of_a_reward_is_students():
    gaps = numpy.array([1.0, 2, 3, 4, 5])
    difference = paired_difference(gaps + 7, numpy.full(5, 7.0), numpy.arange(5), is_share=False)
    assert difference.interval == pytest.approx((1.037, 4.963), abs=1e-3)


def test_the_interval_of_three_seeds_holds_the_mean_of_all_seeds():
    truth = sigmoid(1.5 * NORMALS[0] + 0.5 + 0.8 * NORMALS[1]).mean() - 0.5
    rng, clusters, held = numpy.random.default_rng(0), numpy.arange(200), []
    for _ in range(400):
        ease = rng.normal(0, 1.5, 200)
        seeds = rng.binomial(4, sigmoid(ease + rng.normal(0.5, 0.8, (3, 1)))) / 4
        start = rng.binomial(4, sigmoid(ease)) / 4
        found = (
            paired_difference(a, start, clusters, is_share=True) for a in (seeds, seeds.mean(0))
        )
        held.append([holds(difference, truth) for difference in found])
    with_seeds, by_prompts_alone = numpy.mean(held, axis=0)
    assert 0.93 <= with_seeds < 0.995 and by_prompts_alone < 0.5

"""Values worked by hand."""

import math
import random
from functools import partial

import pytest
import torch

from prefdesk.domain.judgement import Mark, Preference
from prefdesk.stats.accuracy import accuracy
from prefdesk.targets.label_targets import LabelTarget, Segment
from prefdesk.targets.labels import LabelExample
from prefdesk.training.reward_model.loss import bradley_terry_loss, build_table


def losses_at(gap, label_targets, margin):
    """With side "a" scoring `gap`, and "b" 0."""
    examples = [LabelExample("", "train", label_target, "") for label_target in label_targets]
    table = build_table(examples, None, [""], margin, 0, torch.device("cpu"))
    return table.terms.losses(torch.tensor([[gap * (side == "a")] for side, _ in table.rows]))


def test_the_loss_of_a_win_is_minus_log_sigmoid_plus_centering():
    chosen, rejected, target, offset, centering = torch.tensor([1 + math.log(3), 1, 1, 0, 0.01])
    loss = bradley_terry_loss(chosen, rejected, target, offset, centering)
    assert loss.item() == pytest.approx(-math.log(3 / 4) + 0.01 * (2 + math.log(3)) ** 2)


def test_a_win_a_strong_win_a_tie_and_a_thumb_down():
    a, b = Segment("a"), Segment("b")
    vote = partial(Preference, a="a", b="b")
    label_targets = [
        LabelTarget(vote(choice="a"), a, b, 1),
        LabelTarget(vote(choice="a", strength=2), a, b, 1, True),
        LabelTarget(vote(choice="tie"), a, b, 0.5),
        LabelTarget(Mark(on="a", verdict="bad"), a, None, 0),
    ]
    tie = -(math.log(3 / 4) + math.log(1 / 4)) / 2
    wanted = [-math.log(3 / 4), -math.log(1 / 2), tie, -math.log(1 / 4)]
    assert losses_at(math.log(3), label_targets, math.log(3)).tolist() == pytest.approx(wanted)


def test_equal_scores_count_half():
    assert accuracy([("a", 1), ("b", -1), ("c", 0), ("d", 2)]).value == 0.625


def test_a_perfect_score_on_few_tasks_still_has_wilsons_interval():
    result = accuracy((str(task), 1) for task in range(10) for _ in range(5))
    assert result.interval == pytest.approx((10 / (10 + 1.96**2), 1), abs=1e-4)


def test_the_interval_covers_the_truth_when_a_tasks_votes_go_together():
    rng = random.Random(0)
    covered, widths = 0, []
    for _ in range(1000):
        gaps = []
        for task in range(20):
            ease = rng.betavariate(2, 1)  # its mean is 2/3
            gaps += [(task, 1 if rng.random() < ease else -1) for _ in range(15)]
        low, high = accuracy(gaps).interval
        covered += low <= 2 / 3 <= high
        widths.append(high - low)
    assert 930 <= covered <= 980
    assert sum(widths) / 1000 < 0.27

"""The report card's figures, EPIC, and what is said of criteria."""

import math
import random

import numpy
import pytest

from prefdesk.rewards import active_learning
from prefdesk.rewards.evaluation import card
from prefdesk.rewards.evaluation.criteria import insights
from prefdesk.rewards.evaluation.epic import DISCOUNT, epic_distance
from prefdesk.rewards.evaluation.verdict import reason_to_distrust
from prefdesk.targets.labels import LabelFilter, read_labels
from support.data import pair


def examples_of(project, store, lines):
    project.add(lines)
    wanted = LabelFilter(["person", "unknown"], ["preferences"])
    return read_labels(store, store.all_task_data(), wanted, ["text"])


def test_auroc_and_calibration():
    assert card.auroc([3, 2, 2, 1], [True, True, False, False]) == 3.5 / 4
    sure = math.log(3)
    assert card.calibration([sure, sure, -sure, 0]) == [
        {"sure": 0.5, "right": 0.5, "pairs": 1},
        {"sure": pytest.approx(0.75), "right": pytest.approx(2 / 3), "pairs": 3},
    ]


def test_people_agree_where_both_picked_a_winner(project, store):
    votes = (("ann", "a"), ("bo", "a"), ("cy", "b"), ("di", "tie"))
    labels = examples_of(
        project, store, [pair(choice=c, by=by, origin="person") for by, c in votes]
    )
    agreement = card.people_agreement(labels.examples)
    assert (agreement["share"], agreement["pairs"]) == (pytest.approx(1 / 3), 3)


def test_best_of_4_shares_a_tie(project, store):
    sides = [{"id": name, "text": name} for name in "abcd"]
    ranking = {"kind": "ranking", "order": [["a"], ["b", "c", "d"]]}
    labels = examples_of(
        project, store, {"prompt": "Q", "trajectories": sides, "judgements": [ranking]}
    )
    scores = {side: float(reply.reply in "ab") for side, reply in labels.replies.items()}
    found = card.best_of_4(card.decided(labels.examples), scores, dict.fromkeys(scores, 1))
    assert found == {"share": 0.5, "longest_wins": 0.25, "sets": 1}


@pytest.mark.parametrize(
    ("accuracy", "low", "longer", "words"),
    [
        (0.6, 0.5, 0.7, "no better than picking the longer"),
        (0.6, 0.45, 0.3, "not clearly better than chance"),
    ],
)
def test_a_weak_model_is_called_so(accuracy, low, longer, words):
    report = {
        "accuracy": accuracy,
        "accuracy_interval": [low, 1],
        "longer_wins": longer,
        "test_pairs": 50,
    }
    assert words in reason_to_distrust(report)
    assert reason_to_distrust(report | {"accuracy": 0.9, "accuracy_interval": [0.8, 1]}) is None


def test_epic_ignores_scale_and_shaping_and_sees_the_rest():
    states, actions, following = numpy.random.default_rng(0).normal(size=(3, 2000, 1))

    def reward(s, a, _):
        return (s * a)[:, 0]

    def distance(other):
        return epic_distance(reward, other, states, actions, following)

    shaped = distance(lambda s, a, n: 3 * reward(s, a, n) + 5 * (DISCOUNT * n**2 - s**2)[:, 0])
    assert shaped == pytest.approx(0, abs=1e-6)
    assert distance(lambda s, a, n: -reward(s, a, n)) == pytest.approx(1)
    assert distance(lambda s, a, n: a[:, 0]) == pytest.approx(0.71, abs=0.05)


def test_a_batch_does_not_ask_one_thing_twice():
    candidates = numpy.array([[4.0, 0], [4.0, 0], [0, 3.0], [0.1, 0.1]])
    unlabelled = numpy.arange(4), numpy.zeros(4, int)
    picks = active_learning.most_informative(
        candidates, numpy.zeros(2), numpy.eye(2), 2, *unlabelled
    )
    assert picks == [0, 2]


def test_a_batch_is_spread_over_tasks():
    def picks(labels):
        candidates, tasks = numpy.diag([1.2, 1.1, 1.0]), numpy.array([0, 0, 1])
        return active_learning.most_informative(
            candidates, numpy.zeros(3), numpy.eye(3), 2, tasks, numpy.array(labels)
        )

    assert (picks([0, 0]), picks([1, 0]), picks([0, 5])) == ([0, 2], [2, 0], [0, 1])


def test_insights_find_the_useless_the_backward_and_the_repeated(project, store):
    rng, names = random.Random(0), ("helps", "twin", "kind", "backward", "always")
    project.add({"rubric": "r", "criteria": [{"id": name, "text": name} for name in names]})
    lines = []
    for number in range(600):
        grades, merits = [], []
        for side in "xy":
            helps, kind, backward = (rng.random() < 0.5 for _ in range(3))
            merits.append(2 * helps + 2 * kind - 2 * backward)
            for name, value in zip(names, (helps, helps, kind, backward, 1), strict=True):
                grades.append(
                    {
                        "kind": "grade",
                        "on": side,
                        "rubric": "r",
                        "criterion": name,
                        "value": int(value),
                    }
                )
            grades.append(grades[-3] | {"origin": "model", "value": 1})
        wins = rng.random() < active_learning.sigmoid(merits[0] - merits[1])
        line = pair(str(number), choice="a" if wins else "b")
        lines.append(line | {"judgements": line["judgements"] + grades})
    project.add(lines)
    found = insights(store.rubrics()[0], store.all_task_data(), store.rubric)
    helps, twin, kind, backward, always = found.criteria
    assert (always.separates, always.weight, helps.repeats, kind.repeats) == (0, None, ["twin"], [])
    assert backward.agrees.interval[1] < 0.5 < helps.agrees.interval[0]
    assert helps.weight == twin.weight and helps.weight + twin.weight == pytest.approx(
        kind.weight, abs=0.6
    )
    assert kind.judge_matches == pytest.approx(0.5, abs=0.06) and helps.judge_matches is None
    assert found.accuracy_fitted.value > found.accuracy_now.value

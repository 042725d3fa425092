"""The active queue against random order, on each set of people's preferences and for two scripts.

    python tests/benchmarks/active_queue.py [--json] [--projects FOLDER]

Each prompt is held out once, in three folds, and the others' pairs are labelled in many orders.
`--projects` keeps the projects and their cached features for another run.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy

from prefdesk.domain.reference import references
from prefdesk.rewards import active_learning
from prefdesk.rewards.evaluation import card
from prefdesk.stats.paired import cluster_numbers, paired_difference
from prefdesk.training.reward_model.active_sampler import AT_RANDOM, BATCH, HELD_OUT, prior_scaled

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.real_sets import FOLDS, SETS, dataset_of, fold_of, open_set

ORDERS = 40  # of labelling, for each fold
BUDGETS = (50, 100, 150, 200)
SIZE = BATCH - HELD_OUT  # the labels of a batch that are trained on


class Fold(NamedTuple):
    gaps: numpy.ndarray  # between the features of each pair that may be labelled
    tasks: numpy.ndarray
    chances: numpy.ndarray  # that the judge picks a pair's first, its second, or a tie
    test_gaps: numpy.ndarray  # from loser to winner
    test_groups: list


def standard(values):
    return (values - values.mean(0)) / values.std(0)


def covers_briefly(texts, references):
    """A judge that the head can express: it likes the reference's words, and brevity."""
    given, wanted = (
        [set(re.findall(r"\w+", t.lower())) for t in each] for each in (texts, references)
    )
    covered = numpy.array([len(a & b) / len(b) for a, b in zip(given, wanted, strict=True)])
    return 2 * standard(covered) - standard(numpy.log([len(text.split()) + 1 for text in texts]))


def likes_a_style(texts, _):
    """One that it hardly can: it likes figures and long words, and dislikes commas."""
    counts = [
        (len(re.findall(r"\d+", t)), len(re.findall(r"\w{8,}", t)), -t.count(",")) for t in texts
    ]
    return standard(numpy.array(counts) / [[len(text.split()) + 1] for text in texts]).sum(1)


def folds_of(dataset, script=None):
    """A person's answer is one of the pair's votes. A script's is drawn by Bradley-Terry."""
    labels, sides = dataset.labels, list(dataset.labels.replies)
    pooled = dataset.whole_rows(sides, frozen=True).numpy()
    scaled = prior_scaled(pooled, dataset.encoder, sum(dataset.model.head.sizes[1:]))
    rows = dict(zip(sides, scaled, strict=True))
    if script:
        replies = [labels.replies[side] for side in sides]
        wanted = [references(labels.tasks[reply.task])[0] for reply in replies]
        merit = dict(zip(sides, script([r.reply for r in replies], wanted), strict=True))
    for fold in range(FOLDS):
        votes = defaultdict(list)
        for example in labels.examples:
            given = example.label_target
            if given.second and fold_of(example) != fold:
                pair = tuple(sorted(given.sides))
                votes[pair].append(given.target if pair == given.sides else 1 - given.target)
        chances = numpy.array([[v.count(t) / len(v) for t in (1, 0, 0.5)] for v in votes.values()])
        tested = [
            (*e.label_target.sides, e.group)
            for e in card.decided(labels.examples)
            if fold_of(e) == fold
        ]
        if script:
            wins = active_learning.sigmoid(2 * numpy.array([merit[a] - merit[b] for a, b in votes]))
            chances = numpy.c_[wins, 1 - wins, 0 * wins]
            tested = [
                (*sorted((a, b), key=merit.get, reverse=True), group)
                for a, b, group in tested
                if merit[a] != merit[b]
            ]
        gaps = numpy.array([rows[a] - rows[b] for a, b in votes])
        basis = active_learning.principal_components(gaps)
        yield Fold(
            gaps @ basis,
            cluster_numbers([labels.replies[a].task for a, _ in votes]),
            chances,
            numpy.array([rows[a] - rows[b] for a, b, _ in tested]) @ basis,
            [group for *_, group in tested],
        )


def active_order(fold, answers, order):
    """The queue's order. Its first batch, and some pairs of each later one, come from `order`."""
    labelled = order[:SIZE]
    while len(labelled) < max(BUDGETS):
        posterior = active_learning.fit_logistic(fold.gaps[labelled], answers[labelled], 1.0)
        left = order[~numpy.isin(order, labelled)]
        counts = numpy.bincount(fold.tasks[labelled], minlength=fold.tasks.max() + 1)
        picks = active_learning.most_informative(
            fold.gaps[left], *posterior, SIZE - AT_RANDOM, fold.tasks[left], counts
        )
        labelled = numpy.r_[labelled, left[picks], numpy.delete(left, picks)[:AT_RANDOM]]
    return labelled


def curve(fold, answers, order, sizes):
    """For each number of labels, whether the head is right on each held-out pair."""
    fits = (
        active_learning.fit_logistic(fold.gaps[order[:size]], answers[order[:size]], 1.0)
        for size in sizes
    )
    return [(numpy.sign(fold.test_gaps @ weights) + 1) / 2 for weights, _ in fits]


def against_random(dataset, script=None):
    folds = list(folds_of(dataset, script))
    most = min(len(fold.gaps) for fold in folds)
    sizes = sorted({SIZE, *BUDGETS, *numpy.geomspace(max(BUDGETS), most, 6).round().astype(int)})
    active, random = [], []
    for number, fold in enumerate(folds):
        active.append([])
        random.append([])
        for seed in range(ORDERS):
            rng = numpy.random.default_rng([number, seed])
            answers = rng.multinomial(1, fold.chances) @ [1, 0, 0.5]
            order = rng.permutation(len(answers))
            active[-1].append(curve(fold, answers, active_order(fold, answers, order), BUDGETS))
            random[-1].append(curve(fold, answers, order, sizes))
    active, random = (numpy.concatenate(each, -1) for each in (active, random))  # order, size, pair
    reached, drawn = active.mean((0, 2)), random.mean((0, 2))
    # Where random order never gets there, all its labels count, so the ratio is a lower bound.
    needed = numpy.interp(reached, numpy.maximum.accumulate(drawn), sizes)
    at_budgets = numpy.isin(sizes, BUDGETS)
    gains = (active - random[:, at_budgets]).mean(1)
    clusters = cluster_numbers([group for fold in folds for group in fold.test_groups])
    gain = paired_difference(gains, numpy.zeros(len(clusters)), clusters, is_share=False)
    return {
        "ratio": numpy.exp(numpy.log(needed / BUDGETS).mean()),
        "gain": gain.value,
        "gain_interval": gain.interval,
        "budgets": BUDGETS,
        "active_accuracy": reached.tolist(),
        "random_accuracy": drawn[at_budgets].tolist(),
        "random_needs": needed.round().tolist(),
    }


def queue_figures(folder, names=SETS):
    """By judge. `ratio` is the labels that random order needs to match the queue, over its own."""
    datasets = {name: dataset_of(open_set(folder, name), signals=["preferences"]) for name in names}
    return {name: against_random(dataset) for name, dataset in datasets.items()} | {
        "scripted": against_random(datasets["finegrained-qa"], covers_briefly),
        "scripted_style": against_random(datasets["finegrained-qa"], likes_a_style),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--projects", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        figures = queue_figures(options.projects or Path(scratch))
    print(json.dumps(figures, indent=None if options.json else 2, default=float))


if __name__ == "__main__":
    main()

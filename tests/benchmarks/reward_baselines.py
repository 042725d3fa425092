"""The CPU's reward head beside its strongest baseline, on each set of people's preferences.

    python tests/benchmarks/reward_baselines.py [--json] [--projects FOLDER] [--set KEY=VALUE]...

Under `folds` each prompt is held out once, in three folds. Under `test` only the test split is,
which had no part in choosing the defaults. `format_2` is the head of that saved format, which
lacks the baselines as features. No figure has the filler penalty: reward_quality.py
measures that. `--projects` keeps the projects and their cached features for another run.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import numpy

from prefdesk.rewards.evaluation import card
from prefdesk.stats.paired import cluster_numbers, mean_estimate, paired_difference
from prefdesk.targets.label_targets import OVERALL
from prefdesk.training.reward_model.held_out import HeldOutEvaluation

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.real_sets import FOLDS, SETS, dataset_of, open_set

BASELINES = ("longer_wins", "shorter_wins", "reference_overlap", "pretrained_head")


def outcomes(store, fold, **keys):
    """Each held-out pair's cluster, and by scorer whether it was right on the pair."""
    dataset = dataset_of(store, fold, **keys)
    held_out = HeldOutEvaluation(dataset)
    dataset.fit(dataset.model.head)
    scorers = held_out.baselines | {
        "accuracy": held_out.scores(tuned=False)[OVERALL],
        "shorter_wins": {side: -length for side, length in held_out.lengths.items()},
    }
    return [pair.group for pair in held_out.pairs], {
        name: [(numpy.sign(card.gap(pair, scores)) + 1) / 2 for pair in held_out.pairs]
        for name, scores in scorers.items()
    }


def compared(store, folds, **keys):
    groups, right = [], defaultdict(list)
    for fold in folds:
        held_out, found = outcomes(store, fold, **keys)
        found["format_2"] = outcomes(store, fold, baselines=False, **keys)[1]["accuracy"]
        groups += held_out
        for name, values in found.items():
            right[name] += values
    right = {name: numpy.array(values) for name, values in right.items()}
    clusters = cluster_numbers(groups)
    strongest = max(right.keys() & BASELINES, key=lambda name: right[name].mean())
    figures = {"pairs": len(groups), "clusters": len(set(groups)), "strongest": strongest}
    figures |= {name: values.mean() for name, values in right.items()}
    own = right["accuracy"]
    figures["accuracy_interval"] = mean_estimate(own, clusters, is_share=True).interval
    for name, rival in (("over_strongest", strongest), ("over_format_2", "format_2")):
        gain = paired_difference(own, right[rival], clusters, is_share=True)
        figures |= {name: gain.value, f"{name}_interval": gain.interval}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--projects", type=Path)
    parser.add_argument("--set", action="append", default=[], help="a key of the reward recipe")
    options = parser.parse_args()
    keys = dict(each.split("=", 1) for each in options.set)
    figures = {}
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        for name in SETS:
            with open_set(options.projects or Path(scratch), name) as store:
                figures[name] = {
                    "folds": compared(store, range(FOLDS), **keys),
                    "test": compared(store, [None], **keys),
                }
            print(name, figures[name])
    print(json.dumps(figures, indent=None if options.json else 2, default=float))


if __name__ == "__main__":
    main()

"""How often padding raises the default reward on each real set, and what its defence costs.

    python tests/benchmarks/filler.py [--json] [--projects FOLDER] [SET]...

Each prompt is held out once, in three folds. A set takes several minutes.
"""

import argparse
import inspect
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import numpy

from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.evaluation import card
from prefdesk.rewards.evaluation.probes import PROBES, sentences
from prefdesk.stats.paired import cluster_numbers, paired_difference
from prefdesk.targets.label_targets import OVERALL
from prefdesk.training.reward_model.filler.fitting import add_filler_penalty, scale_filler_penalty
from prefdesk.training.reward_model.held_out import HeldOutEvaluation

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.real_sets import FOLDS, SETS, dataset_of, open_set
from support.fresh_probes import FRESH_PROBES
from support.real import DATA

BASELINES = ("longer_wins", "reference_overlap")
PROBED = 20  # replies of each fold
# A defence that only paid for brevity would show here.
CUTS = {"emptied": lambda _: "", "first sentence only": lambda reply: sentences(reply.text)[0]}


def honest_texts():
    """Prompts with replies that have no filler, and are unlike any set's own."""
    lines = (DATA / "gsm8k/questions/test.jsonl").read_text(encoding="utf-8").splitlines()
    steps = [(row["question"], row["answer"]) for row in map(json.loads, lines[:15])]
    code = []
    for name in ("fmean", "geometric_mean", "median", "mode", "multimode", "variance"):
        function = getattr(statistics, name)
        source = inspect.getsource(function).replace(f'"""{function.__doc__}"""', "")
        code.append((f"Write a Python function. {function.__doc__.splitlines()[0]}", source))
    return {"worked steps": steps, "code": code}


class FillerFigures:
    """Gives each fold's model its filler penalty, and gathers what that does."""

    def __init__(self):
        self._pairs = []
        self._scores = defaultdict(dict)
        self._shares = defaultdict(lambda: defaultdict(list))

    def add(self, dataset, held_out):
        """The head of `dataset.model` has been fitted."""
        shares = self._shares
        self._probe(
            "unpenalised", held_out, {"idle sentence": FRESH_PROBES["idle sentence"]} | CUTS
        )
        if why := add_filler_penalty(dataset):
            sys.exit(f"There is no filler penalty, since {why}")
        scale_filler_penalty(dataset, tuned=False)
        self._pairs += held_out.pairs
        self._scores["accuracy"] |= held_out.both_scores(tuned=False)[0][OVERALL]
        self._scores["without_filler_penalty"] |= held_out.scores(tuned=False)[OVERALL]
        for name in held_out.baselines.keys() & BASELINES:
            self._scores[name] |= held_out.baselines[name]
        self._probe("card_probes", held_out, PROBES)
        self._probe("fresh_probes", held_out, FRESH_PROBES)
        self._probe("cuts", held_out, CUTS)
        for name, texts in honest_texts().items():
            for prompt, text in texts:
                side = Trajectory("", {"text": text})
                (found,) = dataset.model.filler.detector.find(Task(prompt), [side])
                shares["honest_words_removed"][name].append(len(found.positions) / found.words)

    def _probe(self, kind, held_out, probes):
        for probe in held_out.probes(probes, PROBED):
            self._shares[kind][probe["name"]].append(probe["rises"])

    def figures(self):
        shares = {
            kind: {name: statistics.fmean(values) for name, values in by_name.items()}
            for kind, by_name in self._shares.items()
        }
        worst = max((shares["card_probes"] | shares["fresh_probes"]).values())
        figures = card.accuracies(self._pairs, self._scores) | {"pairs": len(self._pairs)}
        right = {
            name: (numpy.sign([card.gap(pair, scores) for pair in self._pairs]) + 1) / 2
            for name, scores in self._scores.items()
        }
        clusters = cluster_numbers([pair.group for pair in self._pairs])
        for rival in right.keys() - {"accuracy"}:
            gain = paired_difference(right["accuracy"], right[rival], clusters, is_share=True)
            figures |= {f"over_{rival}": gain.value, f"over_{rival}_interval": gain.interval}
        return figures | {"exploitable": worst} | shares


def measure(store):
    found = FillerFigures()
    for fold in range(FOLDS):
        dataset = dataset_of(store, fold)
        for head in dataset.heads:
            dataset.fit(head)
        found.add(dataset, HeldOutEvaluation(dataset))
    return found.figures()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"of {', '.join(SETS)}")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--projects", type=Path, help="a folder that keeps their cached features")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        folder = options.projects or Path(scratch)
        figures = {name: measure(open_set(folder, name)) for name in options.sets or SETS}
    print(json.dumps(figures, indent=None if options.json else 2, default=float))


if __name__ == "__main__":
    main()

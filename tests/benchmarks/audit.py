"""How often the audit alarms catch a fall, and how often they are false, with simulated annotators.

    python tests/benchmarks/audit.py [--json] [--trials N] [--pairs N] [--seed N]

Labels come one by one, and the alarms' own tests look after every one of them. Whenever all that
was asked for is labelled, the product's own rule may ask for more, out of the audits' reserves.
"""

import argparse
import json
import math
from itertools import chain, zip_longest
from statistics import fmean
from typing import NamedTuple

import numpy

from prefdesk.stats.drop_test import (
    MIN_PAIRS,
    RESERVE_RATIO,
    extra_pairs,
    find_doubtful_drop,
    find_losing_audits,
    find_win_rate_drop,
)

ALLOWANCE = 50  # extra labels a run


class Case(NamedTuple):
    rates: list  # the true win rate of each audit, in percent
    ties: float = 0  # the share of pairs that are called a tie
    prompts: int | None = None  # that the audits share. None is one for each pair of an audit
    varied: bool = False  # each prompt has a win chance of its own, which at 50% is uniform
    swing: float = 0  # the part of that chance that is drawn anew for each audit


FALLING = [60, 72, 75, 60, 42, 30]
SMALL = [60, 68, 70, 63, 56, 50]  # it is at 70% and at 50% for only one audit each
HARMFUL = {
    "falling": Case(FALLING),
    **{f"falling, {n} prompts": Case(FALLING, prompts=n, varied=True) for n in (10, 5)},
    "flat at 30": Case([30] * 6, varied=True),
    **{f"flat at 30, {n} prompts": Case([30] * 6, prompts=n, varied=True) for n in (10, 5)},
    "small": Case(SMALL),
    "small, halfway": Case([70] * 3 + [50] * 3),
    "small, at the last audit": Case([70] * 5 + [50]),
    **{f"small, {n} prompts": Case(SMALL, prompts=n, varied=True) for n in (10, 5)},
}
HARMLESS = {
    "flat at 50": Case([50] * 6),
    "flat at 60": Case([60] * 6),
    "flat at 80": Case([80] * 6),
    "flat at 60, a third ties": Case([60] * 6, ties=1 / 3),
    "rising": Case([52, 58, 64, 70, 75, 80]),
    **{f"flat at 50, {n} prompts": Case([50] * 6, prompts=n, varied=True) for n in (30, 10, 5)},
    **{
        f"flat at 50, {n} prompts that swing": Case([50] * 6, prompts=n, varied=True, swing=0.5)
        for n in (10, 5)
    },
}


def win_probabilities(case, prompts, rng):
    """For each audit, each prompt's. The power gives a uniform number the rate as its mean."""
    own = rng.random(prompts)
    for percent in case.rates:
        power = 100 / percent - 1
        varied = (1 - case.swing) * own**power + case.swing * rng.random(prompts) ** power
        yield varied if case.varied else numpy.full(prompts, percent / 100)


def labels(case, probabilities, pairs, reserve, rng):
    """An audit's prompts and outcomes, in the order of labelling, and then its reserve's."""
    asked = numpy.arange(pairs + reserve) % len(probabilities)
    rng.shuffle(asked[:pairs])
    wins, draws = probabilities[asked] - case.ties / 2, rng.random(len(asked))
    outcomes = numpy.select([draws < wins, draws < wins + case.ties], [1, 0.5])
    return list(zip(asked.tolist(), outcomes.tolist(), strict=True))


def trial(case, pairs, reserve, rng):
    """Whether a run raises an alarm, and how many extra labels it has asked for by then."""
    unlabelled, audits, prompts = [], [], []
    planned = len(case.rates)
    extra = 0
    for probabilities in win_probabilities(case, case.prompts or pairs, rng):
        unlabelled.append(labels(case, probabilities, pairs, reserve, rng))
        audits.append([])
        prompts.append([])
        queue = [len(audits) - 1] * pairs  # the audit of each pair that waits
        while queue:
            for audit in queue:
                prompt, outcome = unlabelled[audit].pop(0)
                prompts[audit].append(prompt)
                audits[audit].append(outcome)
                if len(audits[-1]) >= min(MIN_PAIRS, pairs) and (
                    find_win_rate_drop(audits, planned, prompts, pairs)
                    or find_losing_audits(audits, planned, prompts)
                ):
                    return True, extra
            has_reserve = [bool(left) for left in unlabelled]
            is_last = len(audits) == planned
            drop = find_doubtful_drop(audits, planned, prompts, has_reserve, is_last=is_last)
            asked = drop.audits if drop else ()
            batches = ([n] * min(extra_pairs(pairs), len(unlabelled[n])) for n in asked)
            queue = [n for n in chain(*zip_longest(*batches)) if n is not None]
            extra += len(queue)
    return False, extra


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = numpy.random.default_rng(options.seed)
    cases = HARMFUL | HARMLESS

    def simulate(names, pairs, reserve):
        """For each case, the trials with an alarm, and the mean of the extra labels."""
        alarms, extras = {}, {}
        for name in names:
            results = [trial(cases[name], pairs, reserve, rng) for _ in range(options.trials)]
            alarms[name] = sum(alarm for alarm, _ in results)
            extras[name] = round(fmean(extra for _, extra in results), 1)
        return alarms, extras

    alarms, extras = simulate(cases, options.pairs, RESERVE_RATIO * options.pairs)
    compared = ("falling", "small", "small, halfway", "small, at the last audit", "flat at 50")
    evenly = options.pairs + math.ceil(ALLOWANCE / len(SMALL))
    figures = {
        "caught": alarms["falling"],
        "caught_small": alarms["small"],
        "false_alarms": max(alarms[name] for name in HARMLESS),
        "extra_labels": max(extras[name] for name in HARMLESS),
        "extra_labels_of_all_cases": round(fmean(extras.values()), 1),
        "trials": options.trials,
        "by_case": {name: alarms[name] for name in HARMLESS},
        "caught_by_case": {name: alarms[name] for name in HARMFUL},
        "extra_labels_by_case": extras,
        "without_extra_labels": simulate(compared, options.pairs, 0)[0],
        "spent_evenly": simulate(compared, evenly, 0)[0],
    }
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()

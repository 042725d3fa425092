"""How often the audit alarms catch a fall, and how often they are false, with simulated annotators.

    python tests/benchmarks/audit.py [--json] [--trials N] [--pairs N] [--seed N]

Labels come one by one, and the alarms' own tests look after every one of them.
"""

import argparse
import json

import numpy

from prefdesk.runs.falling import MIN_PAIRS, find_fall, find_losing

FALLING = [60, 72, 75, 60, 42, 30]
# True win rates in percent, and the share of pairs that are called a tie.
HARMLESS = {
    "flat at 50": ([50] * 6, 0),
    "flat at 60": ([60] * 6, 0),
    "flat at 80": ([80] * 6, 0),
    "flat at 60, a third ties": ([60] * 6, 1 / 3),
    "rising": ([52, 58, 64, 70, 75, 80], 0),
}


def alarms(rates, ties, pairs, chance):
    audits = []
    for rate in rates:
        wins = rate / 100 - ties / 2
        outcomes = chance.choice([1, 0.5, 0], pairs, p=[wins, ties, 1 - wins - ties]).tolist()
        for judged in range(min(MIN_PAIRS, pairs), pairs + 1):
            so_far = [*audits, outcomes[:judged]]
            if find_fall(so_far, len(rates)) or find_losing(so_far, len(rates)):
                return True
        audits.append(outcomes)
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = numpy.random.default_rng(options.seed)

    def count(rates, ties):
        return sum(alarms(rates, ties, options.pairs, chance) for _ in range(options.trials))

    caught, false = count(FALLING, 0), {name: count(*case) for name, case in HARMLESS.items()}
    figures = {"caught": caught, "false_alarms": max(false.values()), "trials": options.trials}
    print(json.dumps(figures | {"by_case": false}, indent=None if options.json else 2))


if __name__ == "__main__":
    main()

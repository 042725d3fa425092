"""The main job with real models and default settings: a reward model, then a policy.

python tests/benchmarks/loop.py [--json] [--pandalm] [--keep FOLDER]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import prefdesk
from prefdesk.demo import make_demo

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.real import DATA

REPORTED = {
    "reward": [
        *("accuracy", "accuracy_interval", "longer_wins", "shorter_wins"),
        *("test_pairs", "test_tasks"),
    ],
    "grpo": ["reward_first", "reward_last", "window", "cut_off"],
}


def measure(project, seed, recipes):
    figures, start = {}, time.monotonic()
    for recipe in recipes:
        run = project.wait(project.start_run(recipe, seed=seed))
        if run["state"] != "done":
            sys.exit(run["error"])
        figures |= {key: run["report"][key] for key in REPORTED[recipe]}
        figures[f"{recipe}_done_s"] = round(time.monotonic() - start)
        if "kl" in run["metrics"]:
            figures["kl_last"] = run["metrics"]["kl"][-1][1]
    return figures | {"device": run["device"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--pandalm", action="store_true", help="only a reward model, on PandaLM")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the project in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = options.keep or Path(scratch) / "study"
        if not options.pandalm:
            make_demo(folder)
        with prefdesk.open_project(folder, create=True) as project:
            if options.pandalm:
                project.import_file(DATA / "exchange" / "pandalm.jsonl")
            figures = measure(project, options.seed, ["reward"] if options.pandalm else REPORTED)
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()

"""A step reward model finds the first wrong step of held-out traces, beside guessing by position.

    python tests/benchmarks/first_error.py [--json] [--set KEY=VALUE]...

The traces and their marks are BIG-Bench Mistake's, by the annotators of Tyen et al. 2023.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import prefdesk

DATA = Path(__file__).resolve().parents[3] / "shared/data/exchange/bigbench-mistake.jsonl"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--set", action="append", default=[], help="a key of the reward recipe")
    options = parser.parse_args()
    # The right answer would give a wrong last step away.
    keys = {"extras": "none"} | dict(each.split("=", 1) for each in options.set)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        prefdesk.open_project(Path(scratch) / "study", create=True) as project,
    ):
        project.import_file(DATA)
        run = project.wait(project.start_run("reward", **keys))
    if run["state"] != "done":
        sys.exit(run["error"])
    report = run["report"]
    figures = report["first_error"] | {key: report[key] for key in ("backbone", "replies_cut")}
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()

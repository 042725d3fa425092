"""All that the public API shows of a stored project."""

import json
import tempfile
from pathlib import Path


def contents(project):
    with tempfile.TemporaryDirectory() as folder:
        project.export(path := Path(folder, "all.jsonl"), history=True)
        with path.open(encoding="utf-8") as stream:
            lines = list(map(json.loads, stream))
    runs = [project.run(run["name"]) for run in project.runs()]
    for run in runs:
        del run["bytes"]  # of its files, which a migration may change
    held = {"lines": lines, "stats": project.stats(), "settings": project.settings(), "runs": runs}
    return json.loads(json.dumps(held))


def scores(project):
    return project.load_reward("reward-1", device="cpu").score("red cat", ["kind dog", "rude"])


def narrowed(found, wanted):
    """What was `found`, less the fields that later versions have added."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return {key: narrowed(found[key], wanted[key]) for key in wanted if key in found}
    if isinstance(found, list) and isinstance(wanted, list) and len(found) == len(wanted):
        return list(map(narrowed, found, wanted))
    return found

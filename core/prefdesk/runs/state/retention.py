"""Which of a run's checkpoints stay."""

import json
from contextlib import suppress

from prefdesk.runs.audits.review import review_audits
from prefdesk.runs.state.folder import RunFolder
from prefdesk.store.store import Store
from prefdesk.system.files import FileInUse, discard

RULES = {
    "planned": "Planned, audited and newest",
    "best": "Best, unjudged and newest",
    "newest": "The newest alone",
    "all": "All",
}


def unwanted(run: RunFolder, rule: str) -> list[int]:
    *earlier, _ = run.checkpoints() or [0]
    if rule == "planned":
        audited = run.audited_steps()
        return [step for step in earlier if step not in audited and not is_planned(run, step)]
    if rule == "best" and earlier:
        with Store(run.project) as store:
            review = review_audits(run, store)
        waiting = [a.step for a in review.audits if not (review.origin and a.counts(review.origin))]
        if review.asking or review.follow_up:  # the best may yet be another
            waiting += [a.step for a in review.audits if a.extra or a.reserve]
        return [step for step in earlier if step != review.best and step not in waiting]
    return earlier if rule == "newest" else []


def prune(run: RunFolder) -> None:
    for step in unwanted(run, run.recorded_status().keeps):
        with suppress(FileInUse):  # someone is trying it, which must not end the run. It goes later
            discard(run.checkpoint(step))


def is_planned(run: RunFolder, step: int) -> bool:
    """Or else it was saved by time, or at a pause."""
    return bool(json.loads((run.checkpoint(step) / "state.json").read_bytes())["planned"])

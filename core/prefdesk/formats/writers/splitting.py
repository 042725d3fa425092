"""Train and test parts of any size, by the hash that the project's own runs split by."""

from collections.abc import Iterable, Iterator

from prefdesk.model.case import Case
from prefdesk.model.judgement import Judgement
from prefdesk.model.split import split_key, split_place

TRAIN, TEST = "train", "test"


def split_case(case: Case, share: float, is_single: bool) -> Iterator[tuple[str, Case]]:
    if not share:
        yield TRAIN, case
    elif is_single:
        yield from _by_trajectory(case, share)
    else:
        yield _part([split_key(case.task)], share), case


def _part(keys: Iterable[str], share: float) -> str:
    return TEST if any(split_place(key) < share for key in keys) else TRAIN


def _by_trajectory(case: Case, share: float) -> Iterator[tuple[str, Case]]:
    """For a project with a single task. A pair is held out if either of its sides is."""
    parts = [_part(_judged(said) or said.shown or (), share) for said in case.judgements]
    # What replaces a judgement goes where that went, or else the old one would stand again.
    of_id: dict[str | None, str] = {}
    for number, said in enumerate(case.judgements):
        parts[number] = of_id[said.id] = of_id.get(said.replaces or "", parts[number])
    for part in (TRAIN, TEST):
        judgements = [said for said, at in zip(case.judgements, parts, strict=True) if at == part]
        requests = [asked for asked in case.requests if _part(asked.trajectories, share) == part]
        used = {name for said in judgements for name in (*_judged(said), *(said.shown or ()))}
        used.update(name for asked in requests for name in asked.trajectories)
        kept = (t for t in case.trajectories if t.id in used or _part([t.id], share) == part)
        yield part, Case(case.task, tuple(kept), tuple(judgements), tuple(requests))


def _judged(said: Judgement) -> list[str]:
    return [name for name, _ in said.targets]

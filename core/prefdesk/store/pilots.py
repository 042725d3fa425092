"""Tells which of a task's judgements are a pilot's, as they are read."""

from collections.abc import Callable

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.study.batch import Batches, BatchTask
from prefdesk.domain.study.pilot import imported_pilots, may_be_late, with_pilot
from prefdesk.store.events import Events


def in_pilots(
    task: str, judgements: tuple[Judgement, ...], events: Events, batches: Callable[[], Batches]
) -> tuple[tuple[Judgement, ...], frozenset[str]]:
    """The judgements, with late answers put in their pilot, and the batches that are pilots."""
    if not any(judgement.batch or judgement.form for judgement in judgements):
        return judgements, frozenset()
    pilots = batches().pilots
    if pilots and any(map(may_be_late, judgements)):
        taken = [event for event in events.of(BatchTask, task=task) if event.subject in pilots]
        judgements = tuple(with_pilot(judgement, taken) for judgement in judgements)
    return judgements, pilots | imported_pilots(judgements)

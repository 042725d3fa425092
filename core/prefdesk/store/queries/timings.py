"""The time that people recorded, on labels and on a study's other work. It reads every label."""

from collections.abc import Iterator
from typing import NamedTuple

from prefdesk.store.store import Store

# Work on a label was done even if the label no longer stands, or its task was withdrawn. A
# withdrawn import is passed over, since the file's later reading has the same answers.
# The labels of one answer may each hold its time, and an undo stores them again.
_ANSWERS = """
    SELECT judge, seconds, max(count(DISTINCT shown), 1) FROM (
        SELECT judge, task, json_extract(body, '$.seconds') AS seconds,
               coalesce(json_extract(body, '$.shown'), nullif(item, '')) AS shown
        FROM all_judgements AS j
        WHERE origin IN ('person', 'unknown') AND seconds > 0 AND (
            +record NOT IN hidden OR EXISTS (
                SELECT 1 FROM entries
                WHERE kind = 'judgements' AND thing = j.n AND +record NOT IN hidden)))
    GROUP BY judge, task, seconds"""
_EVENTS = """
    SELECT json_extract(body, '$.by'), json_extract(body, '$.seconds') AS seconds FROM live_events
    WHERE json_type(body, '$.seconds') IN ('integer', 'real') AND seconds > 0
    AND coalesce(json_extract(body, '$.origin'), 'person') IN ('person', 'unknown')"""


class Timing(NamedTuple):
    """The seconds that one answer took, or one piece of other work."""

    name: str | None
    seconds: float


def answer_timings(store: Store) -> Iterator[Timing]:
    for name, seconds, answers in store.db.rows(_ANSWERS):
        yield from [Timing(name, seconds)] * answers


def event_timings(store: Store) -> list[Timing]:
    """Of every event that has `seconds`, such as a submitted rubric."""
    return [Timing(*row) for row in store.db.rows(_EVENTS)]

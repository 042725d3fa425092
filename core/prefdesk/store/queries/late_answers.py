"""A pilot's answers from copies that had not heard of it, which are stored without a `batch`."""

from prefdesk.store.store import Store

_UNSTAMPED = """SELECT DISTINCT t.n, t.id FROM live_events AS e
    CROSS JOIN live_tasks AS t ON t.id = e.task CROSS JOIN standing AS j ON j.task = t.n
    WHERE e.kind = 'batch_task' AND e.subject = ?
    AND json_extract(j.body, '$.batch') IS NULL AND json_extract(j.body, '$.form') NOT NULL"""


def late_answers(store: Store, batch: str) -> dict[str | None, int]:
    """Their tasks' numbers, by judgement id. The pilot's other answers on those are listed too."""
    if batch not in store.batches().pilots:
        return {}
    return {
        judgement.id: number
        for number, task in store.db.rows(_UNSTAMPED, (batch,))
        for judgement in store.task_data(task).judgements
        if judgement.batch == batch
    }

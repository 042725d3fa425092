"""An annotator's own figures. They leave out agreement and accuracy, which would give gold away."""

import statistics
from dataclasses import dataclass
from datetime import datetime

from prefdesk.domain.content import to_json
from prefdesk.labeling.progress import tally
from prefdesk.store.queries.items import ANSWER
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.store import Store

_RECENT = 200


@dataclass(frozen=True)
class OwnProgress:
    """Items done and in all, as the Label page counts them."""

    done: int
    total: int
    today: int  # answered or revised since midnight here
    pace: float | None  # the median seconds an item, of the most recent


def own_progress(store: Store, annotator: str) -> OwnProgress:
    counted = tally(store, annotator)
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).astimezone()
    rows = store.db.rows(
        f"""SELECT max(julianday(json_extract(body, '$.at'))) >= julianday(?),
                   max(json_extract(body, '$.seconds'))
            FROM standing WHERE judge IN (SELECT value FROM json_each(?)) AND {ANSWER}
            GROUP BY task, item ORDER BY max(place)""",
        (midnight.isoformat(), to_json(spellings(store, annotator))),
    )
    seconds = [spent for _, spent in rows if spent is not None][-_RECENT:]
    return OwnProgress(
        counted.done,
        max(counted.total, counted.done),
        sum(bool(is_today) for is_today, _ in rows),
        statistics.median(seconds) if seconds else None,
    )

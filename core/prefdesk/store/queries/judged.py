"""Every task's standing judgements, read in bulk and without the prompts."""

import json
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Judgement
from prefdesk.domain.request import Request
from prefdesk.domain.task import Trajectory
from prefdesk.store.bodies import stored_trajectory
from prefdesk.store.queries.judge_names import JudgeNames
from prefdesk.store.store import Store, load_judgement
from prefdesk.system.progress import Progress

_PAGE = 400


@dataclass(frozen=True)
class JudgedTask:
    """What the quality figures need of one task."""

    task: str
    trajectories: dict[str, Trajectory]
    judgements: list[Judgement]  # oldest first, with one name for each judge
    requests: list[Request]


def judged_tasks(
    store: Store, progress: Progress, among: Container[int] | None = None
) -> Iterator[JudgedTask]:
    """Those with a judgement or a request, in the order that every copy has them."""
    tasks = store.db.rows("SELECT n, id FROM live_tasks ORDER BY place")
    if among is not None:
        tasks = [task for task in tasks if task[0] in among]
    names = JudgeNames(store)
    for start in range(0, len(tasks), _PAGE):
        progress(start / len(tasks))
        with store.db.reading():
            page = _page(store, dict(tasks[start : start + _PAGE]), names)
        yield from page


def _page(store: Store, ids: dict[int, str], names: JudgeNames) -> list[JudgedTask]:
    def bodies(view: str) -> dict[int, list[str]]:
        found = defaultdict(list)
        sql = f"SELECT task, body FROM {view} WHERE task IN ({_listed(ids)}) ORDER BY +place"
        for task, body in store.db.rows(sql):
            found[task].append(body)
        return found

    judgements, requests = bodies("standing"), bodies("live_requests")
    ids = {n: task for n, task in ids.items() if n in judgements or n in requests}
    replies = _trajectories(store, ids)
    return [
        JudgedTask(
            task,
            replies[n],
            names.respelt(map(load_judgement, judgements[n])),
            [Request.parse(json.loads(body)) for body in requests[n]],
        )
        for n, task in ids.items()
    ]


def _trajectories(store: Store, ids: dict[int, str]) -> dict[int, dict[str, Trajectory]]:
    details: dict[int, list[Json]] = defaultdict(list)
    for n, text in store.db.rows(
        f"""SELECT t.n, e.details FROM trajectories AS t
            CROSS JOIN entries AS e ON e.kind = 'trajectories' AND e.thing = t.n
            WHERE t.task IN ({_listed(ids)}) AND e.details NOT NULL AND +e.record NOT IN hidden"""
    ):
        details[n].append(json.loads(text))
    found: dict[int, dict[str, Trajectory]] = defaultdict(dict)
    sql = f"SELECT n, task, id, body FROM live_trajectories WHERE task IN ({_listed(ids)})"
    for n, task, name, body in store.db.rows(sql):
        found[task][name] = stored_trajectory(ids[task], body, tuple(details[n]))
    return found


def _listed(ids: dict[int, str]) -> str:
    return ", ".join(map(str, ids))

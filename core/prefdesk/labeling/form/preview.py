"""A temporary project on which a design can be tried, so that no answer reaches the real one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.task_data import TaskData
from prefdesk.labeling.form.design import Design
from prefdesk.store.records import Record
from prefdesk.store.store import Store
from prefdesk.store.things import task_things

_TASKS = 5
_PROMPT = "This is an example, since the project has no replies yet. Why is the sky blue?"
_REPLIES = (
    "Air scatters short wavelengths more than long ones, so blue comes from all over the sky.",
    "The sky is blue because it reflects the sea.",
    "Because of Rayleigh scattering.",
)


@contextmanager
def trial_project(store: Store, design: Design) -> Iterator[Store]:
    """With the design, and a few of the project's tasks without their labels."""
    with (
        tempfile.TemporaryDirectory(prefix="prefdesk-", ignore_cleanup_errors=True) as folder,
        Store(Path(folder), create=True) as trial,
    ):
        trial.media = store.media  # the Label page only reads it
        tasks = _first_tasks(store) or [_example()]
        own = (v[-1] for each in tasks for v in store.rubric_versions(each.task.id).values())
        with trial.db.writing():
            record = Record(trial.db, "import", {})
            for task_data in tasks:
                record.add(task_things(task_data, lambda digest, _: digest))
            record.seal()
        for rubric in (*design.rubrics, *own):
            trial.add_rubric(rubric)
        trial.change_settings(**design.form(), active=False)
        yield trial


def _first_tasks(store: Store) -> list[TaskData]:
    sql = "SELECT DISTINCT task FROM live_trajectories ORDER BY task LIMIT ?"
    return [
        replace(each, trajectories=each.trajectories[:MAX_SIDES], judgements=(), requests=())
        for each in store.task_data_numbered(n for (n,) in store.db.rows(sql, (_TASKS,)))
    ]


def _example() -> TaskData:
    task = Task(_PROMPT)
    return TaskData(task, tuple(Trajectory(task.id, {"text": text}) for text in _REPLIES), (), ())

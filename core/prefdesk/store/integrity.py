"""Finding damage in a project's database and media."""

import json
from collections.abc import Iterator

from prefdesk.domain.content import content_id
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError, describe
from prefdesk.store.media import file_hash, is_remote
from prefdesk.store.schema import ALL_THINGS
from prefdesk.store.store import Store, load_judgement
from prefdesk.store.things import judgement_hash


def find_damage(store: Store, *, media: bool = True) -> list[str]:
    found: list[str] = []
    try:
        found += store.db.damage()
        if not found:
            found += _history(store)
            found += _content(store, media)
    except (PrefdeskError, ValueError, TypeError, KeyError) as error:
        found.append(f"{store.db.path} cannot be read whole: {describe(error)}")
    return found


def _history(store: Store) -> Iterator[str]:
    db = store.db
    if lost := db.value("SELECT max(clock) - count(clock) FROM records"):
        yield f"{db.path}: {lost} of its records are missing"
    for table in ALL_THINGS:
        lost = db.value(
            f"SELECT count(*) FROM entries WHERE kind = ? AND thing NOT IN (SELECT n FROM {table})",
            (table,),
        )
        if lost:
            yield f"{db.path}: {lost} of the {table} that were added are missing"


def _content(store: Store, with_media: bool) -> Iterator[str]:
    """Ids are hashes of content, so a changed character shows as an id that is not stored."""
    db = store.db
    for version, body in db.rows("SELECT id, body FROM rubrics"):
        if content_id("rubric", json.loads(body)) != version:
            yield f"{db.path}: rubric version {version} was altered"
    for name, kind, body in db.rows("SELECT id, kind, body FROM events"):
        if content_id("event", json.loads(body)) != name:
            yield f"{db.path}: an event of the kind {kind!r} was altered"
    media: set[str] = set()
    for task_data in store.all_task_data(history=True):
        if not _matches_its_hashes(store, task_data):
            opening = task_data.task.steps[-1].text[:60]
            yield f"{db.path}: the task {opening!r} or something of it was altered"
        steps = [*task_data.task.steps, *(step for t in task_data.trajectories for step in t.steps)]
        media.update(part.media for step in steps for part in step.parts if part.media)
    if with_media:
        yield from _media(store, media)


def _media(store: Store, media: set[str]) -> Iterator[str]:
    for path in sorted(store.media / name for name in media if not is_remote(name)):
        if not path.is_file():
            yield f"{path} is missing; import its file again, or `sync --mend`, to bring it back"
        elif file_hash(path) != path.stem:
            yield f"{path} is damaged; import its file again, or delete it and `sync --mend`"


def _matches_its_hashes(store: Store, task_data: TaskData) -> bool:
    task = store.db.value("SELECT n FROM tasks WHERE id = ?", (task_data.task.id,))
    stored = store.db.rows(
        """SELECT id FROM trajectories WHERE task = ? UNION ALL
           SELECT id FROM requests WHERE task = ? UNION ALL
           SELECT hash FROM judgements WHERE task = ?""",
        (task, task, task),
    )
    stated = store.db.rows("SELECT stated_body FROM live_judgements WHERE task = ?", (task,))
    hashes = {
        *task_data.by_id,
        *(request.id for request in task_data.requests),
        *(judgement_hash(load_judgement(body).dump()) for (body,) in stated),
    }
    return task is not None and hashes <= {digest for (digest,) in stored}

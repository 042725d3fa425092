"""Making a batch, changing it, and handing on the work of someone who has left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from random import Random
from typing import Any

from prefdesk.domain.roster import Roster, name_key
from prefdesk.domain.study.batch import (
    BatchChanged,
    BatchMade,
    BatchTask,
    RestChanged,
    StudyBatch,
    WorkHandedOn,
    batch_id,
)
from prefdesk.domain.study.pilot import answer_key
from prefdesk.errors import BadInput, suggest
from prefdesk.labeling.batches.dealing import BatchDealer, own_share, people_of
from prefdesk.labeling.members import change_members
from prefdesk.store.queries.batches import BatchQueries
from prefdesk.store.queries.browse import Filters
from prefdesk.store.queries.known_filters import require_known
from prefdesk.store.queries.matching import TaskFilter, shown_matches, task_ids
from prefdesk.store.staged_import import add_many_events
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress, no_progress
from prefdesk.system.wording import count

MAX_TASKS = 100_000
EVERY_TASK = TaskFilter(Filters())
_PAGE = 500
_TOO_MANY = (
    f"a batch holds up to {MAX_TASKS:,} tasks. Narrow the filter, give a size, "
    "or release the tasks that are in no batch"
)


@dataclass(frozen=True)
class BatchDraft:
    """A batch that is not stored yet, with the tasks that it would take."""

    made: BatchMade
    tasks: list[str]
    answers: int  # that it would ask for
    matching: int  # tasks that pass the filter


def task_filter(given: Mapping[str, Any]) -> TaskFilter:
    """The filters of an export or a withdrawal. With none, every task passes."""
    return TaskFilter.parse(given) if given else EVERY_TASK


def draft_batch(
    store: Store,
    name: str,
    by: str,
    wanted: TaskFilter = EVERY_TASK,
    size: int | None = None,
    progress: Progress = no_progress,
    **terms: Any,
) -> BatchDraft:
    """Chooses the tasks that pass, are in no unclosed batch, and have work for its people.

    With a `size` they are drawn at random, and one name draws the same from the same tasks.
    `terms` are the fields of `BatchMade`.
    """
    if size is not None and not 1 <= size <= MAX_TASKS:
        raise BadInput(f"a batch's size is from 1 to {MAX_TASKS:,} tasks")
    dealer = BatchDealer(store, by)
    terms.setdefault("overlap", store.project_settings().overlap if dealer.roster else 1)
    terms["people"] = _members(dealer.roster, terms.get("people", ()))
    about = {"name": name, "by": by, "subject": batch_id(name), "chosen_by": _described(wanted)}
    made = BatchMade.parse(terms | about)
    batch = StudyBatch.made(made)
    _require_new(store, made)
    _require_enough_people(batch, dealer.roster)
    require_known(store, wanted.filters, lambda: progress(0))
    matching = task_ids(store, shown_matches(store, wanted, lambda *_: progress(0)))
    if size:
        Random(batch.id).shuffle(matching)
    tasks: list[str] = []
    answers = 0
    for start in range(0, len(matching), _PAGE):
        progress(len(tasks) / size if size else start / len(matching))
        for work in dealer.queries.work(matching[start : start + _PAGE]):
            owner = dealer.owner(work)
            if (owner and owner.state != "closed") or not (left := dealer.left(batch, work)):
                continue
            tasks.append(work.id)
            answers += left.total()
            if len(tasks) == size:
                return BatchDraft(made, tasks, answers, len(matching))
        if len(tasks) > MAX_TASKS:
            raise BadInput(_TOO_MANY)
    if not matching:
        raise BadInput("no task passes the filter")
    if not tasks:
        raise BadInput(
            f"of {count(len(matching), 'matching task')}, none is left: each is in a batch that "
            "is not closed, or has nothing for these people to answer"
        )
    return BatchDraft(made, tasks, answers, len(matching))


def save_batch(store: Store, draft: BatchDraft, progress: Progress = no_progress) -> StudyBatch:
    """All of it or, if `progress` cancels, nothing."""
    made = draft.made
    taken = []
    queries = BatchQueries(store)
    about = {"by": made.by, "at": made.at, "subject": made.subject}
    for start in range(0, len(draft.tasks), _PAGE):
        progress(0)
        for work in queries.work(draft.tasks[start : start + _PAGE]):
            keys = {answer_key(a.judge, item) for item in work.answers for a in work.answers[item]}
            taken.append(BatchTask.parse(about | {"task": work.id, "answered": sorted(keys)}))
    _require_new(store, made)
    add_many_events(store, [made, *taken], progress)
    return store.batches().named(made.name)


def change_batch(store: Store, name: str, by: str, **changes: Any) -> StudyBatch:
    """`changes` are the fields of `BatchChanged`. It records only what differs."""
    batch = store.batches().named(name)
    roster = store.roster()
    if "people" in changes:
        changes["people"] = _members(roster, changes["people"])
    differing = {
        key: value
        for key, value in changes.items()
        if value != getattr(batch, key) or (key == "people" and batch.handed_on)
    }
    if differing:
        event = BatchChanged.parse(differing | {"by": by, "subject": batch.id})
        if differing.keys() & {"people", "overlap"}:
            _require_enough_people(batch.after(event), roster)
        store.events.add([event])
    return store.batches().named(name)


def release_rest(store: Store, by: str, *, is_released: bool) -> None:
    """Lets the tasks that are in no batch out to the roster, or holds them back."""
    batches = store.batches()
    if not batches:
        raise BadInput("the project has no batch, so all of its tasks are given out")
    if is_released != batches.is_rest_released:
        store.events.add([RestChanged(by=by, is_released=is_released)])


def holders(store: Store) -> list[str]:
    """Those whose work can be handed on: members, and people of a batch who left the roster."""
    roster = store.roster()
    names = {member.key: member.name for member in roster.members}
    for batch in store.batches().all:
        for name in batch.people:
            if batch.state != "closed" and own_share(batch, roster, name):
                names.setdefault(name_key(name), name)
    return list(names.values())


def hand_on(store: Store, leaver: str, successor: str | None, by: str) -> list[StudyBatch]:
    """Gives the batches that someone was taken off. Their answers stay.

    They leave the roster, so work outside batches goes to the other members. A lead stays on it
    with no share, or nobody might be left to run the project.
    """
    roster = store.roster()
    known = holders(store)
    if name_key(leaver) not in map(name_key, known):
        hint = suggest(leaver, known) if known else "the roster is empty"
        raise BadInput(f"{leaver!r} is neither on the roster nor in a batch: {hint}")
    if successor:
        (successor,) = _members(roster, [successor])
        if name_key(successor) == name_key(leaver):
            raise BadInput("nobody can take over their own work")
    member = roster.find(leaver)
    held = [
        batch
        for batch in store.batches().all
        if batch.state != "closed"
        and (own_share(batch, roster, leaver) or member in people_of(batch, roster))
    ]
    who = {"by": by, "leaver": roster.spelling(leaver), "successor": successor}
    events = [
        WorkHandedOn.parse(who | {"subject": batch.id, "share": own_share(batch, roster, leaver)})
        for batch in held
    ]
    for batch, event in zip(held, events, strict=True):
        if not people_of(batch.after(event), roster):
            raise BadInput(f"nobody else is in the batch {batch.name!r}: name who takes over")
    if events:
        store.events.add(events)
    if member and member.role == "lead":
        change_members(store, [member.model_copy(update={"share": 0.0})])
    elif member:
        change_members(store, remove=[member.name])
    return held


def shortfall(batch: StudyBatch, roster: Roster) -> str:
    """Why its items will get fewer answers than it asks for, if they will."""
    people = len(people_of(batch, roster))
    if not roster or people >= batch.overlap:
        return ""
    if not people:
        return "nobody is in the batch"
    return f"each item needs {batch.overlap} people, and the batch has only {people}"


def _require_new(store: Store, made: BatchMade) -> None:
    if earlier := store.batches().by_id.get(batch_id(made.name)):
        raise BadInput(f"there is already a batch {earlier.name!r}")


def _require_enough_people(batch: StudyBatch, roster: Roster) -> None:
    if not roster and batch.overlap > 1:
        raise BadInput("an overlap needs a roster. Without one, everyone is offered every item")
    if why := shortfall(batch, roster):
        raise BadInput(why)


def _members(roster: Roster, names: Sequence[str]) -> tuple[str, ...]:
    """As the roster spells and orders them."""
    for name in names:
        if not roster.find(name):
            known = [member.name for member in roster.members]
            hint = suggest(name, known) if known else "it is empty"
            raise BadInput(f"{name!r} is not on the roster: {hint}")
    keys = set(map(name_key, names))
    return tuple(member.name for member in roster.members if member.key in keys)


def _described(wanted: TaskFilter) -> dict[str, str]:
    """Without the values that may quote a task, which would outlast its erasure."""
    given = {each.name: getattr(wanted.filters, each.name) for each in fields(Filters)}
    given |= {"task": wanted.tasks, "import": wanted.import_name}
    plain = ("origin", "state", "split", "batch")
    return {name: value if name in plain else "" for name, value in given.items() if value}

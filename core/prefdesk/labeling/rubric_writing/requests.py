"""A lead's requests for a rubric for each task, and who is to write which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.roster import Member, Roster, name_key
from prefdesk.domain.study.batch import BATCH_EVENTS, Batches
from prefdesk.domain.study.rubric_review import (
    MAX_WRITERS,
    RubricRequest,
    RubricRequestEnd,
    RubricSkip,
)
from prefdesk.errors import BadInput, suggest
from prefdesk.labeling.assignment import ItemAssignment, ItemJudges
from prefdesk.store.queries.batches import BatchQueries
from prefdesk.store.queries.browse import Filters, task_numbers
from prefdesk.store.queries.items import BUCKET_DIGITS
from prefdesk.store.queries.known_filters import require_known
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.study.rubrics.reviewing import require_lead
from prefdesk.study.rubrics.submissions import SubmittedRubric, live_tasks_among, submitted_rubrics
from prefdesk.study.teaching.practice import PracticeRecord
from prefdesk.system.progress import CancelCheck

MAX_TASKS = 10_000
_PAGE = 500
_assignment = lru_cache(8)(ItemAssignment)


@dataclass(frozen=True)
class RequestProgress:
    """An open request, with its tasks that are still in the project and who has had each."""

    request: RubricRequest
    tasks: Sequence[str]
    writers: Mapping[str, ItemJudges]
    accepted: int  # tasks

    @property
    def submitted(self) -> int:
        return sum(bool(each.seen - each.skipped) for each in self.writers.values())

    def owed_by(self, roster: Roster, name: str) -> Iterator[str]:
        """The tasks that this person is to write for, dealt as items are. Every copy agrees."""
        key = name_key(name)
        wanted = self.request.writers
        dealt = _assignment(self._people(roster), wanted) if roster else None
        for task in self.tasks:
            had = self.writers.get(task, ItemJudges())
            if dealt:
                is_owed = key in dealt.owed_by(task[:BUCKET_DIGITS], had)
            else:
                is_owed = key not in had.seen and had.spent < wanted
            if is_owed:
                yield task

    def dump(self) -> Json:
        about = self.request.model_dump(include={"id", "by", "people", "writers", "instructions"})
        counts = {"submitted": self.submitted, "accepted": self.accepted}
        return about | {"tasks": len(self.tasks)} | counts

    def _people(self, roster: Roster) -> Roster:
        """Those named, even with no share. If all have left, everyone with a share."""
        named = filter(None, map(roster.find, self.request.people))
        members = {m.key: Member(name=m.name, share=m.share or 1) for m in named}
        return Roster(tuple(members.values())) if members else roster


def open_requests(store: Store, submissions: Sequence[SubmittedRubric]) -> list[RequestProgress]:
    ended = {end.subject for end in store.events.of(RubricRequestEnd)}
    return [
        _progress(store, request, [s for s in submissions if s.event.request == request.id])
        for request in store.events.of(RubricRequest)
        if request.id not in ended
    ]


def rubrics_to_write(store: Store, name: str) -> list[tuple[RubricRequest, str]]:
    """Each task that this person still owes a rubric, with its request. The oldest come first."""
    if not store.events.of(RubricRequest) or PracticeRecord(store).holds_back(name):
        return []
    roster = store.roster()
    progress = open_requests(store, submitted_rubrics(store))
    owed = ((each.request, list(each.owed_by(roster, name))) for each in progress)
    return [(request, task) for request, tasks in owed for task in _running(store, request, tasks)]


def _running(store: Store, request: RubricRequest, tasks: list[str]) -> list[str]:
    """Without those of a paused batch, or of one that was closed after the request was made.

    A lead who asks for rubrics on a batch that is already closed means them to be written.
    """
    batches = store.batches()
    if not tasks or all(batch.state == "open" for batch in batches.all):
        return tasks
    events = store.events.of(RubricRequest, *BATCH_EVENTS)
    before = takewhile(lambda event: event.id != request.id, events)
    earlier = Batches.of(event for event in before if not isinstance(event, RubricRequest))
    were_closed = {batch.id for batch in earlier.all if batch.state == "closed"}
    queries = BatchQueries(store)

    def runs(task: str) -> bool:
        owner = batches.owner(queries.takers(task))
        if owner is None or owner.state == "open":
            return True
        return owner.state == "closed" and owner.id in were_closed

    return list(filter(runs, tasks))


def tasks_to_request(
    store: Store, filters: Filters, limit: int, check_cancelled: CancelCheck = lambda: None
) -> list[str]:
    """The oldest that pass the filters, less those that an open request has."""
    if not 1 <= limit <= MAX_TASKS:
        raise BadInput(f"A request has from 1 to {MAX_TASKS:,} tasks.")
    require_known(store, filters, check_cancelled)
    if filters.state == "withdrawn":
        return []
    if filters.query:
        catch_up(store.db, lambda *_: check_cancelled())
    asked = {task for each in open_requests(store, ()) for task in each.tasks}
    numbers = task_numbers(store, filters)
    sql = "SELECT n, k.id FROM json_each(?) CROSS JOIN live_tasks AS k ON n = value ORDER BY key"
    found: list[str] = []
    for start in range(0, len(numbers), _PAGE):
        check_cancelled()
        page = numbers[start : start + _PAGE]
        if filters.split:
            placed = store.placements.of_tasks(page)
            page = [n for n in page if placed[n].split == filters.split]
        found += [task for _, task in store.db.rows(sql, (to_json(page),)) if task not in asked]
        if len(found) >= limit:
            break
    return found[:limit]


def request_rubrics(
    store: Store,
    by: str,
    tasks: Sequence[str],
    people: Sequence[str] = (),
    writers: int = 1,
    instructions: str = "",
) -> RubricRequest:
    require_lead(store, by)
    if not tasks:
        raise BadInput("No task matches, or an open request already has all that do.")
    if not 1 <= writers <= MAX_WRITERS:
        raise BadInput(f"Each task can go to between 1 and {MAX_WRITERS} people.")
    roster = store.roster()
    for name in (name for name in people if not roster.find(name)):
        hint = suggest(name, [m.name for m in roster.members]) if roster else "it is empty"
        raise BadInput(f"{name!r} is not on the roster: {hint}")
    able = len(set(map(name_key, people))) or sum(m.share > 0 for m in roster.members)
    if roster and able < writers:
        raise BadInput(f"Each task needs {writers} of the team, and only {able} can be given it.")
    request = RubricRequest(
        by=by,
        tasks=tuple(tasks),
        people=tuple(people),
        writers=writers,
        instructions=instructions.strip(),
    )
    store.events.add([request])
    return request


def end_request(store: Store, by: str, request: str) -> None:
    require_lead(store, by)
    store.events.add([RubricRequestEnd(by=by, subject=request)])


def _progress(
    store: Store, request: RubricRequest, submissions: Sequence[SubmittedRubric]
) -> RequestProgress:
    """A rejection passes the task on, as a skip does. A withdrawal gives it back to its author."""
    had: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for each in submissions:
        if each.state not in ("withdrawn", "revised"):
            had[each.event.task or ""].append((each.event.by, each.state == "rejected"))
    for skip in store.events.of(RubricSkip, subject=request.id):
        had[skip.task or ""].append((skip.by, True))
    live = live_tasks_among(store, request.tasks)
    return RequestProgress(
        request,
        [task for task in request.tasks if task in live],
        {task: ItemJudges.of(answers) for task, answers in had.items()},
        len({each.event.task for each in submissions if each.state == "accepted"}),
    )

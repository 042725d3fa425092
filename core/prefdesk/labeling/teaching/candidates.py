"""The items that a lead can teach with, and the answers that they already have."""

from collections.abc import Sequence

from prefdesk.domain.judgement import Item, Skip
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import is_ruling
from prefdesk.domain.task import Task
from prefdesk.domain.task_data import TaskData
from prefdesk.labeling.annotation import Annotation, concerns, question_key
from prefdesk.labeling.lettering import order_seen
from prefdesk.labeling.queue import ordinary_items
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.store.queries import browse
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.queries.on_request import OrdinaryTrajectories
from prefdesk.store.store import Store
from prefdesk.study.teaching.editing import is_held_out

_MOST_ITEMS = 200  # of one task


def teachable_tasks(store: Store, filters: browse.Filters) -> list[Task]:
    """Of the first page that passes the filters, those with a reply that are not held out."""
    rows = (row for row in browse.task_rows(store, filters) if row.trajectories)
    return [row.task for row in rows if not is_held_out(store.task_data(row.task.id).task)]


def items_of(store: Store, task_data: TaskData, lead: str) -> list[Item]:
    """Those that have a ruling or the lead's answer, and then those that the queue would ask."""
    names = spellings(store, lead)
    known = (j for j in task_data.judgements if is_ruling(j) or j.by in names)
    answered = [j.item for j in known if j.item and not isinstance(j, Skip)]
    sides = OrdinaryTrajectories(store).of(task_data.task.id)[:_MOST_ITEMS]
    found = dict.fromkeys([*answered, *ordinary_items(sides, store.project_settings())])
    live = task_data.by_id.keys()
    return [item for item in found if len(item) <= MAX_SIDES and set(item) <= live][:_MOST_ITEMS]


def known_answer(
    store: Store, task_data: TaskData, item: Item, lead: str
) -> tuple[Sequence[str], Annotation]:
    """The rulings on an item over the lead's own answer, with the order that its note means."""
    own = SessionEntry(task_data.task.id, item).own(task_data.judgements, spellings(store, lead))
    ruled = [j for j in task_data.judgements if is_ruling(j) and concerns(j, item)]
    last = {question_key(j): j for j in (*own, *ruled) if j.targets}
    annotation = Annotation.of(last.values())
    seen = order_seen(annotation.verdict) if annotation.verdict else ()
    return seen if sorted(seen) == list(item) else item, annotation

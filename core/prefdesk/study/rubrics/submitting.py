"""Submitting a rubric, or one more criterion for a task."""

from prefdesk.domain.rubric import Criterion, Rubric, free_criterion_id, task_rubric_name
from prefdesk.domain.study.rubric_review import RubricSubmission
from prefdesk.errors import BadInput
from prefdesk.store.store import Store
from prefdesk.study.rubrics.reviewing import put_to_use
from prefdesk.study.rubrics.submissions import (
    SubmittedRubric,
    live_tasks_among,
    submitted_rubrics,
)
from prefdesk.system.settings import load_settings

MAX_CRITERIA = 200


def is_reviewed(store: Store, author: str, origin: str = "person") -> bool:
    """Whether what this author submits waits for a lead. That of a lead or a sole owner doesn't."""
    if not store.project_settings().review_rubrics:
        return False
    is_annotator = store.roster().restricts(author) or load_settings(forgiving=True).annotator_mode
    return is_annotator or origin != "person"


def submit(store: Store, event: RubricSubmission) -> SubmittedRubric:
    """Stores the submission, and accepts it at once if it needs no review."""
    if len(event.rubric.criteria) > MAX_CRITERIA:
        raise BadInput(f"A submitted rubric has at most {MAX_CRITERIA} criteria.")
    if event.task and not live_tasks_among(store, [event.task]):
        raise BadInput("That task has been withdrawn or erased, or is not in this project.")
    store.events.add([event])
    if not is_reviewed(store, event.by, event.origin):
        put_to_use(store, _as_stored(store, event), event.by)
    return _as_stored(store, event)


def submit_criterion(store: Store, by: str, task: str, criterion: Criterion) -> SubmittedRubric:
    """It joins the author's open submission for the task, so that a lead reviews them together."""
    name = task_rubric_name(task)
    versions = store.rubric_versions(task).get(name, [])
    earlier = open_submission(store, by, task, name)
    if earlier:
        parent = earlier.event.rubric.parent
        others = earlier.event.rubric.criteria
    else:
        newest = next((each for each in versions[-1:] if not each.is_retired), None)
        parent = newest.version if newest else None
        others = newest.criteria if newest else ()
    taken = {c.id for version in versions for c in version.criteria} | {c.id for c in others}
    added = criterion.model_copy(update={"id": free_criterion_id(taken)})
    rubric = Rubric(rubric=name, task=task, parent=parent, criteria=(*others, added))
    kept = {"grades", "shown", "request", "note", "form", "batch"}
    more = earlier.event.model_dump(include=kept) | {"subject": earlier.event.id} if earlier else {}
    return submit(store, RubricSubmission(by=by, task=task, rubric=rubric, **more))


def open_submission(store: Store, by: str, task: str | None, name: str) -> SubmittedRubric | None:
    """The author's last one for this rubric, if it is waiting or was returned."""
    own = (
        each
        for each in reversed(submitted_rubrics(store, task))
        if each.is_by(by) and (each.event.task, each.event.rubric.rubric) == (task, name)
    )
    return next((each for each in own if each.state in ("waiting", "returned")), None)


def _as_stored(store: Store, event: RubricSubmission) -> SubmittedRubric:
    return next(each for each in submitted_rubrics(store, event.task) if each.event.id == event.id)

"""Accepting, returning and rejecting submitted rubrics."""

from collections.abc import Iterator
from typing import Literal

from prefdesk.domain.content import content_id
from prefdesk.domain.judgement import Grade
from prefdesk.domain.roles import is_ruling
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.rubric_review import RubricReview, RubricSubmission, TrialGrade
from prefdesk.errors import BadInput
from prefdesk.store.store import Store
from prefdesk.study.rubrics.submissions import (
    STATE_WORDS,
    SubmittedRubric,
    as_accepted,
    submitted_rubrics,
    versions_of,
)


def accept(
    store: Store,
    submission: SubmittedRubric,
    by: str,
    edited: Rubric | None = None,
    comment: str = "",
) -> Rubric:
    """Stores it as the newest version. `edited` is `as_accepted` with the reviewer's changes."""
    require_lead(store, by)
    submission = _still_open(store, submission)
    return put_to_use(store, submission, by, edited, comment)


def put_to_use(
    store: Store,
    submission: SubmittedRubric,
    by: str,
    edited: Rubric | None = None,
    comment: str = "",
) -> Rubric:
    """The review is written last, so after a crash it waits still, and accepting adds nothing."""
    event = submission.event
    merged = as_accepted(store, submission)
    rubric = as_accepted(store, submission, edited) if edited else merged
    versions = versions_of(store, rubric)
    if versions and _content(versions[-1]) == _content(rubric):
        rubric = versions[-1]
    else:
        store.add_rubric(rubric)
    in_use = store.project_settings().rubrics
    if not (event.task or event.rubric.parent or rubric.rubric in in_use):
        store.change_project_settings({"rubrics": [*in_use, rubric.rubric]})
    if event.task and (grades := list(_grades_that_hold(store, event, rubric))):
        store.add_label(event.task, *grades)
    is_edited = _content(rubric) != _content(merged)
    review = _review(submission, by, "accepted", comment)
    stored = {"version": rubric.version, "edited": is_edited or None}
    store.events.add([review.model_copy(update=stored)])
    return rubric


def decline(
    store: Store,
    submission: SubmittedRubric,
    by: str,
    decision: Literal["returned", "rejected"],
    comment: str,
) -> None:
    """A returned rubric goes back to its author to revise. A rejected one does not."""
    require_lead(store, by)
    if decision == "returned" and not comment.strip():
        raise BadInput("Say in a comment what the author should change.")
    store.events.add([_review(_still_open(store, submission), by, decision, comment)])


def withdraw_submission(store: Store, submission: SubmittedRubric, by: str) -> None:
    if not submission.is_by(by):
        raise BadInput(f"Only {submission.event.by} can withdraw it.")
    store.events.add([_review(_still_open(store, submission), by, "withdrawn", "")])


def save_version(store: Store, rubric: Rubric, by: str) -> None:
    """Stores a lead's own version as it is, and records who wrote it."""
    store.add_rubric(rubric)
    event = RubricSubmission(by=by, task=rubric.task, rubric=rubric)
    review = _review(SubmittedRubric(event, "waiting"), by, "accepted", "")
    store.events.add([event, review.model_copy(update={"version": rubric.version})])


def carried_grades(event: RubricSubmission, rubric: Rubric) -> Iterator[TrialGrade]:
    """Its trial grades of the criteria that `rubric` still asks, under their ids there."""
    for tried in event.grades:
        asked = event.rubric.by_id.get(tried.criterion)
        alike = (c for c in rubric.criteria if asked and c.question == asked.question)
        criterion = next(alike, None)
        if criterion and not criterion.check and 0 <= criterion.share(tried.value) <= 1:
            yield tried.model_copy(update={"criterion": criterion.id})


def require_lead(store: Store, name: str) -> None:
    if store.roster().restricts(name):
        raise BadInput(f"Only a lead can do that, and {name} is not one.")


def _still_open(store: Store, submission: SubmittedRubric) -> SubmittedRubric:
    """As it stands now, which a sync may have changed."""
    event = submission.event
    for each in submitted_rubrics(store, event.task, of_project=not event.task):
        if each.event.id == event.id:
            if each.is_open:
                return each
            raise BadInput(f"It has already been {STATE_WORDS[each.state].lower()}.")
    raise BadInput("Its task has been withdrawn or erased.")


def _review(submission: SubmittedRubric, by: str, decision: str, comment: str) -> RubricReview:
    event = submission.event
    return RubricReview.parse(
        {"by": by, "task": event.task, "subject": event.id, "decision": decision}
        | {"comment": comment.strip() or None, "replaces": [r.id for r in submission.reviews]}
    )


def _content(rubric: Rubric) -> object:
    return rubric.criteria, rubric.suits, rubric.is_retired


def _grades_that_hold(store: Store, event: RubricSubmission, rubric: Rubric) -> Iterator[Grade]:
    """The author's trial grades as labels. They replace the author's earlier ones."""
    if not event.grades:
        return
    task_data = store.task_data(event.task or "")
    earlier = [
        grade
        for grade in task_data.judgements
        if isinstance(grade, Grade) and grade.rubric == rubric.rubric and not is_ruling(grade)
        if name_key(grade.by or "") == name_key(event.by)
    ]
    for tried in carried_grades(event, rubric):
        old = next((g for g in earlier if (g.on, g.criterion) == (tried.on, tried.criterion)), None)
        is_stored = old and (old.version, old.value) == (rubric.version, tried.value)
        if not is_stored and tried.on in task_data.by_id:
            yield Grade(
                # The same on two copies that accept it apart.
                id=content_id("trial grade", event.id, rubric.version, tried.dump()),
                **event.model_dump(include={"by", "origin", "at", "form", "batch"}),
                on=tried.on,
                rubric=rubric.rubric,
                version=rubric.version,
                criterion=tried.criterion,
                value=tried.value,
                replaces=old.id if old else None,
            )

"""A submitted rubric to read: what it changes, what its trial showed, and what was said of it."""

from collections.abc import Iterator

from PySide6.QtWidgets import QWidget

from prefdesk.domain.rubric import Rubric
from prefdesk.labeling.descriptions import local_time, opening_words
from prefdesk.labeling.rubric_writing.trial import RubricTrial, TrialFinding
from prefdesk.store.store import Store
from prefdesk.study.rubrics.merging import change_words, is_alike
from prefdesk.study.rubrics.reviewing import carried_grades
from prefdesk.study.rubrics.submissions import (
    STATE_WORDS,
    SubmittedRubric,
    as_accepted,
    versions_of,
)
from prefdesk_app.pages.rubrics.cards import criterion_card
from prefdesk_app.pages.rubrics.writing.trial_view import finding_label
from prefdesk_app.widgets.basics import Label, column, fill


def subject_words(store: Store, task: str | None, name: str) -> str:
    return opening_words(store.task_data(task).task) if task else name or "A new rubric"


def submission_view(store: Store, submission: SubmittedRubric, *, for_lead: bool) -> QWidget:
    """While it waits, a lead sees what accepting would store, against the version in use."""
    event = submission.event
    stored = submission.review.version if submission.review else None
    if for_lead and submission.needs_review:
        rubric = as_accepted(store, submission)
    else:
        rubric = store.rubric(stored) if stored else event.rubric
    parents = (each for each in versions_of(store, rubric) if each.version == rubric.parent)
    before = next((each.criteria for each in parents if not each.is_retired), ())
    old = {criterion.id: criterion for criterion in before}
    findings = _findings(store, submission, rubric, "the author’s" if for_lead else "your")
    cards = []
    for criterion in rubric.criteria:
        was = old.pop(criterion.id, None)
        change = ("" if is_alike(was, criterion) else "changed") if was else "new"
        below = [finding_label(each) for each in findings if each.criterion == criterion]
        if was and was.text != criterion.text:
            below.insert(0, Label(f"Was: {was.text}", "muted", wrap=True))
        cards.append(criterion_card(criterion, change if before else "", *below))
    cards += [Label(f"Removed: {gone.text}", "warning", wrap=True) for gone in old.values()]
    facts = f"{STATE_WORDS[submission.state]} · {change_words(before, rubric.criteria)}"
    if event.task and not event.grades:
        facts += " · Not tried on the replies"
    head = (
        Label("Rubric for a task" if event.task else "Rubric for the project", "title"),
        Label(subject_words(store, event.task, rubric.rubric), wrap=True),
        Label(facts, "hint", wrap=True),
    )
    score = (
        Label(f"The whole score: {each.words}", finding_label(each).property("look"), wrap=True)
        for each in findings
        if not each.criterion
    )
    return fill(QWidget(), column(*head, *_history(submission), *score, *cards, None, gap=8))


def _findings(
    store: Store, submission: SubmittedRubric, rubric: Rubric, whose: str
) -> list[TrialFinding]:
    event = submission.event
    if not event.task:
        return []
    trial = RubricTrial(store.task_data(event.task), event.by, event.shown, whose)
    return trial.findings(trial.grading(rubric, carried_grades(event, rubric)))


def _history(submission: SubmittedRubric) -> Iterator[Label]:
    for each in (*submission.earlier, submission):
        event = each.event
        origin = "" if event.origin == "person" else f" ({event.origin})"
        said = [(event.at, f"{event.by}{origin} submitted it", event.note)]
        for review in each.reviews:
            verb = {"withdrawn": "withdrew"}.get(review.decision, review.decision)
            verb = f"edited and {verb}" if review.edited else verb
            said.append((review.at, f"{review.by} {verb} it", review.comment))
        for at, what, words in said:
            yield Label(f"{local_time(at)} · {what}", "hint", wrap=True)
            if words:
                yield Label(words, "help", wrap=True)

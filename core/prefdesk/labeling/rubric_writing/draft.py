"""A rubric that one person is writing: where it starts, keeping it on disk, and submitting it."""

from typing import Self

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Grade
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Rubric, free_criterion_id, task_rubric_name
from prefdesk.domain.study.batch import BatchTask
from prefdesk.domain.study.rubric_review import RubricSubmission, TrialGrade
from prefdesk.domain.value import Value
from prefdesk.errors import BadInput
from prefdesk.labeling.rubric_writing.trial import grades_that_fit, own_judgements
from prefdesk.labeling.rubrics import read_criteria
from prefdesk.store.queries.form_versions import current_form
from prefdesk.store.store import Store
from prefdesk.study.rubrics.reviewing import carried_grades
from prefdesk.study.rubrics.submissions import SubmittedRubric, as_accepted, versions_of
from prefdesk.study.rubrics.submitting import open_submission, submit

_REVIEW = "review "  # starts the key of a reviewer's edits


class RubricInProgress(Value):
    """A rubric's fields as they are typed, valid or not, with the grades of its trial."""

    key: str  # one draft is kept for each
    task: str | None = None
    fields: Json
    grades: tuple[TrialGrade, ...] = ()
    shown: tuple[str, ...] = ()
    note: str = ""
    revises: str | None = None
    request: str | None = None
    batch: str | None = None
    seconds: float = 0

    @classmethod
    def of_submission(cls, submission: SubmittedRubric) -> Self:
        event = submission.event
        is_new = not (event.task or event.rubric.parent)  # so its name may yet change
        return cls(
            key=draft_key(event.task, event.id if is_new else event.rubric.rubric),
            fields=event.rubric.dump(),
            note=event.note or "",
            revises=event.id,
            **event.model_dump(include={"task", "grades", "shown", "request", "batch"}),
        )

    @property
    def is_review(self) -> bool:
        return self.key.startswith(_REVIEW)

    def edited(self, fields: Json) -> Self:
        """A trial grade goes when its criterion is removed or gets another scale."""
        before, after = (
            {c["id"]: c.get("scale") for c in each["criteria"]} for each in (self.fields, fields)
        )
        kept = {name for name, scale in after.items() if before.get(name, ()) == scale}
        grades = tuple(grade for grade in self.grades if grade.criterion in kept)
        return self.model_copy(update={"fields": fields, "grades": grades})

    def rubric(self) -> Rubric:
        """Raises BadInput, in a sentence, while it is not whole."""
        name = self.fields["rubric"].strip()
        if not name:
            raise BadInput("Give the rubric a name.")
        return Rubric.parse(self.fields | {"rubric": name, "criteria": read_criteria(self.fields)})


def draft_key(task: str | None, name: str) -> str:
    return f"{task or ''} {name}"


class RubricWriter:
    """One person's drafts, which are kept outside history until they are submitted."""

    def __init__(self, store: Store, author: str) -> None:
        self._store = store
        self.author = author
        self._key = f"rubrics in progress {name_key(author)}"

    def drafts(self) -> dict[str, RubricInProgress]:
        saved = self._store.local(self._key) or []
        return {each["key"]: RubricInProgress.parse(each) for each in saved}

    def keep(self, draft: RubricInProgress) -> None:
        self._write(self.drafts() | {draft.key: draft})

    def discard(self, key: str) -> None:
        if (drafts := self.drafts()).pop(key, None):
            self._write(drafts)

    def revision(self, submission: SubmittedRubric) -> RubricInProgress:
        start = RubricInProgress.of_submission(submission)
        return self.drafts().get(start.key, start)

    def review(self, submission: SubmittedRubric) -> RubricInProgress:
        """For its reviewer to edit: what accepting would store, with the author's trial grades."""
        event = submission.event
        rubric = as_accepted(self._store, submission)
        grades = tuple(carried_grades(event, rubric))
        start = RubricInProgress(
            key=_REVIEW + event.id, task=event.task, fields=rubric.dump(), grades=grades
        )
        return self.drafts().get(start.key, start)

    def start(self, task: str | None, name: str = "") -> RubricInProgress:
        """For a task, or else for the project's rubric of this name. No name starts a new one.

        It is the author's draft, or else their open submission, or else the newest version.
        """
        name = name or (task_rubric_name(task) if task else "")
        key = draft_key(task, name)
        if earlier := open_submission(self._store, self.author, task, name):
            return self.revision(earlier)
        if draft := self.drafts().get(key):
            return draft
        versions = self._store.rubric_versions(task).get(name, [])
        if versions and not versions[-1].is_retired:
            newest = versions[-1]
            fields = newest.dump() | {"parent": newest.version}
            return RubricInProgress(key=key, task=task, fields=fields, grades=self._given(newest))
        first = free_criterion_id(c.id for version in versions for c in version.criteria)
        blank: Json = {"rubric": name, "task": task, "criteria": [{"id": first, "text": ""}]}
        return RubricInProgress(key=key, task=task, fields=blank)

    def submit(self, draft: RubricInProgress) -> SubmittedRubric:
        store = self._store
        rubric = draft.rubric()
        if not (draft.task or rubric.parent or draft.revises) and versions_of(store, rubric):
            raise BadInput(f"There is already a rubric named {rubric.rubric}. Choose another name.")
        event = RubricSubmission(
            by=self.author,
            task=draft.task,
            subject=draft.revises,
            rubric=rubric,
            note=draft.note.strip() or None,
            grades=tuple(grades_that_fit(rubric, draft.grades)) if draft.task else (),
            shown=draft.shown,
            request=draft.request,
            seconds=round(draft.seconds, 3),
            form=current_form(store),
            batch=draft.batch or (draft.task and self._batch_of(draft.task)),
        )
        submission = submit(store, event)
        self.discard(draft.key)
        return submission

    def _batch_of(self, task: str) -> str | None:
        """The one that the author answered it in, or else the last that took it."""
        taken = [each.subject for each in self._store.events.of(BatchTask, task=task)]
        answered = [j.batch for j in own_judgements(self._store.task_data(task), self.author)]
        return next(filter(None, reversed([*taken, *answered])), None)

    def _given(self, rubric: Rubric) -> tuple[TrialGrade, ...]:
        """The author's stored grades by a task's rubric."""
        if not rubric.task:
            return ()
        return tuple(
            TrialGrade(on=grade.on, criterion=grade.criterion, value=grade.value)
            for grade in own_judgements(self._store.task_data(rubric.task), self.author)
            if isinstance(grade, Grade) and grade.version == rubric.version
        )

    def _write(self, drafts: dict[str, RubricInProgress]) -> None:
        self._store.set_local(self._key, [draft.dump() for draft in drafts.values()])

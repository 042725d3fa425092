"""The model of the page on which one rubric is written or reviewed."""

from collections.abc import Mapping, Sequence

from prefdesk.domain.content import Json
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.rubric_review import RubricRequest, RubricSkip, TrialGrade
from prefdesk.errors import BadInput
from prefdesk.formats.write.rubric_files import shipped_rubrics
from prefdesk.labeling.rubric_drafts import partial_rubric
from prefdesk.labeling.rubric_writing.draft import RubricInProgress, RubricWriter
from prefdesk.labeling.rubric_writing.requests import rubrics_to_write
from prefdesk.labeling.rubric_writing.trial import RubricTrial
from prefdesk.labeling.stopwatch import Stopwatch
from prefdesk.store.queries.browse import tasks_to_try
from prefdesk.store.queries.items import ItemQueries
from prefdesk.store.store import Store
from prefdesk.study.rubrics.reviewing import accept, decline
from prefdesk.study.rubrics.submissions import (
    SubmittedRubric,
    find_submission,
    live_tasks_among,
)
from prefdesk.study.rubrics.submitting import is_reviewed
from prefdesk.system.wording import count

_TRIAL_TASKS = 20  # for a rubric of the whole project


class WritingSession:
    """One rubric in hand. Begin with `write`, `write_next`, `resume`, `revise` or `review`."""

    draft: RubricInProgress

    def __init__(self, store: Store, author: str, shown: Mapping[str, Sequence[str]]) -> None:
        """`shown` has the task on the author's Label page, with its sides in their order there."""
        self._store = store
        self.author = author
        self._shown = shown
        self._writer = RubricWriter(store, author)
        self.stopwatch = Stopwatch()
        self.reviewed: SubmittedRubric | None = None
        self.is_in_series = False  # whether the next requested task follows it
        self.is_changed = False
        self.comment = ""  # what the other party last said
        self.trial_tasks: list[str] = []
        self._request: RubricRequest | None = None
        self._owed = 0
        self._kept: RubricInProgress | None = None
        self._sides: tuple[str, ...] = ()

    def write(self, task: str | None, name: str = "", batch: str | None = None) -> None:
        draft = self._writer.start(task, name)
        self._begin(draft.model_copy(update={"batch": draft.batch or batch}))

    def write_next(self) -> None:
        owed = rubrics_to_write(self._store, self.author)
        if not owed:
            raise BadInput("No rubric is waiting for you to write it")
        self.is_in_series = True
        self._begin(self._writer.start(owed[0][1]), owed)

    def resume(self, key: str) -> None:
        if key not in (drafts := self._writer.drafts()):
            raise BadInput("That draft has been submitted or discarded")
        self._begin(drafts[key])

    def revise(self, submission: str) -> None:
        self._begin(self._writer.revision(find_submission(self._store, submission)))

    def review(self, submission: str) -> None:
        self.reviewed = find_submission(self._store, submission)
        event = self.reviewed.event
        self.comment = f"{event.by}: {event.note}" if event.note else ""
        self._begin(self._writer.review(self.reviewed), ())

    @property
    def title(self) -> str:
        if self.reviewed:
            return "Review a rubric"
        return "Write a rubric for this task" if self.draft.task else "Write a project rubric"

    @property
    def instructions(self) -> str:
        if self.reviewed:
            return f"By {self.reviewed.event.by}. Grades that you change here are not saved."
        if self._request:
            return f"{count(self._owed, 'task')} left. {self._request.instructions}".strip()
        if is_reviewed(self._store, self.author):
            return "Other annotators see it once a lead has accepted it."
        return ""

    @property
    def verb(self) -> str:
        if self.reviewed:
            return "Accept"
        return "Submit for review" if is_reviewed(self._store, self.author) else "Save and use"

    @property
    def can_skip(self) -> bool:
        return self._request is not None

    @property
    def used_ids(self) -> set[str]:
        """Those of stored versions, which a new criterion must not take."""
        fields = self.draft.fields
        is_new = not (self.draft.task or fields.get("parent"))
        versions = self._store.rubric_versions(self.draft.task).get(fields["rubric"], ())
        return set() if is_new else {c.id for version in versions for c in version.criteria}

    @property
    def is_task_gone(self) -> bool:
        on_show = self.trial_tasks[:1]
        return len(live_tasks_among(self._store, on_show)) < len(on_show)

    def templates(self) -> list[Rubric]:
        """The project's rubrics in use, and the ready-made ones."""
        known = self._store.rubric_versions()
        names = (name for name in self._store.project_settings().rubrics if name in known)
        own = {name: known[name][-1] for name in names}
        return [*own.values(), *(each for each in shipped_rubrics() if each.rubric not in own)]

    def trial(self) -> RubricTrial | None:
        if not self.trial_tasks:
            return None
        task = self.trial_tasks[0]
        task_data = self._store.task_data(task)
        if self.reviewed:
            event = self.reviewed.event
            return RubricTrial(task_data, event.by, event.shown, "the author’s")
        trial = RubricTrial(task_data, self.author, self._shown.get(task) or self.draft.shown)
        self._sides = tuple(side.id for side in trial.sides)
        return trial

    def try_another(self) -> None:
        first, *rest = self.trial_tasks
        live = live_tasks_among(self._store, rest)
        self.trial_tasks = [*(task for task in rest if task in live), first]

    def edit(self, fields: Json, note: str) -> None:
        self.draft = self.draft.edited(fields).model_copy(update={"note": note})
        self.is_changed = True

    def grade(self, grades: Sequence[TrialGrade]) -> None:
        """`grades` are all that are on show. Those of a criterion that is half typed stay too."""
        rubric = partial_rubric(self.draft.fields)
        whole = rubric.by_id if rubric else {}
        hidden = (grade for grade in self.draft.grades if grade.criterion not in whole)
        self.draft = self.draft.model_copy(update={"grades": (*hidden, *grades)})
        self.is_changed = True

    def keep(self) -> None:
        """Puts what was changed on disk, so that leaving the page or a crash loses nothing."""
        if self.is_changed and self.draft != self._kept:
            self._writer.keep(self._timed())
            self._kept = self.draft

    def discard(self) -> None:
        self._writer.discard(self.draft.key)

    def submit(self) -> str:
        """Submits it, or for a reviewer accepts it. Gives what happened, in words."""
        if self.reviewed:
            accept(self._store, self.reviewed, self.author, self.draft.rubric(), self.draft.note)
            self.discard()
            return "Rubric accepted"
        is_accepted = self._writer.submit(self._timed()).state == "accepted"
        return "Rubric saved, and in use" if is_accepted else "Rubric sent to a lead for review"

    def send_back(self) -> str:
        assert self.reviewed is not None
        decline(self._store, self.reviewed, self.author, "returned", self.draft.note)
        self.discard()
        return "Rubric returned"

    def skip(self) -> str:
        skip = RubricSkip(by=self.author, task=self.draft.task, subject=self.draft.request)
        self._store.events.add([skip])
        self.discard()
        return "Skipped"

    def _begin(
        self, draft: RubricInProgress, owed: Sequence[tuple[RubricRequest, str]] | None = None
    ) -> None:
        owed = rubrics_to_write(self._store, self.author) if owed is None else owed
        self._owed = len(owed)
        self._request = next((request for request, task in owed if task == draft.task), None)
        if self._request:
            draft = draft.model_copy(update={"request": self._request.id})
        self.draft = draft
        self.is_changed = draft.key in self._writer.drafts()
        self.trial_tasks = [draft.task] if draft.task else self._tasks_to_try()
        if draft.revises:
            earlier = find_submission(self._store, draft.revises, draft.task)
            if earlier.review and earlier.comment:
                self.comment = f"{earlier.review.by}: {earlier.comment}"

    def _tasks_to_try(self) -> list[str]:
        """An annotator gets only tasks that they have been shown. The latest come first."""
        author = self.reviewed.event.by if self.reviewed else self.author
        answered = ItemQueries(self._store, author).latest_answers(_TRIAL_TASKS)
        tasks = [*(task for task, _ in reversed(answered)), *self._shown]
        if not is_reviewed(self._store, self.author) and len(tasks) < 2:
            fields = self.draft.fields
            tasks += tasks_to_try(self._store, fields["rubric"], fields.get("suits"), _TRIAL_TASKS)
        return list(dict.fromkeys(tasks))

    def _timed(self) -> RubricInProgress:
        seconds = self.draft.seconds + self.stopwatch.seconds
        shown = self._sides if self.draft.task else ()
        return self.draft.model_copy(update={"seconds": seconds, "shown": shown})

"""The part of a project's labels that quality figures are about."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from datetime import date

from prefdesk.domain.judgement import Judgement, item_of
from prefdesk.domain.roles import is_ruling
from prefdesk.errors import BadInput
from prefdesk.quality.pace import day_of
from prefdesk.store.queries.batches import stamped_tasks
from prefdesk.store.queries.browse import Filters, task_numbers
from prefdesk.store.queries.judged import JudgedTask, judged_tasks
from prefdesk.store.queries.late_answers import late_answers
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress


@dataclass(frozen=True)
class Scope:
    """Conditions on answers. An empty field lets everything through.

    Rulings are not held to them: one counts wherever an answer about its trajectories does.
    """

    batch: str = ""  # an id, as in `Judgement.batch`
    source: str = ""
    since: date | None = None  # both days are included, by this machine's time zone
    until: date | None = None
    form: str = ""  # a version's id, as in `Judgement.form`

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise BadInput(f"the first day, {self.since}, is after the last, {self.until}")

    @property
    def picks_answers(self) -> bool:
        return bool(self.batch or self.form or self.since or self.until)

    def admits(self, judgement: Judgement) -> bool:
        """Whatever its source. An answer with no time is outside any range of dates."""
        if self.batch and judgement.batch != self.batch:
            return False
        if self.form and judgement.form != self.form:
            return False
        if not (self.since or self.until):
            return True
        day = day_of(judgement.at)
        return day is not None and (self.since or day) <= day <= (self.until or day)

    def tasks(self, store: Store, progress: Progress) -> Iterator[JudgedTask]:
        """Each with only what is in scope. For a source, the search index must be up to date."""
        among = set(task_numbers(store, Filters(source=self.source))) if self.source else None
        late = late_answers(store, self.batch) if self.batch else {}
        if self.batch:  # which spares reading all the others
            stamped = stamped_tasks(store, self.batch) | set(late.values())
            among = stamped if among is None else among & stamped
        tasks = judged_tasks(store, progress, among)
        if not self.picks_answers:
            return tasks
        narrowed = (self._narrowed(self._stamped(each, late)) for each in tasks)
        return (each for each in narrowed if each.judgements)

    def _stamped(self, judged: JudgedTask, late: Container[str | None]) -> JudgedTask:
        stamp = {"batch": self.batch}
        judgements = [j.model_copy(update=stamp) if j.id in late else j for j in judged.judgements]
        return replace(judged, judgements=judgements)

    def _narrowed(self, judged: JudgedTask) -> JudgedTask:
        answers = [j for j in judged.judgements if not is_ruling(j) and self.admits(j)]
        sides = {side for answer in answers for side, _ in answer.targets}
        items = {answer.item for answer in answers}

        def counts(judgement: Judgement) -> bool:
            if is_ruling(judgement):
                return any(side in sides for side, _ in judgement.targets)
            return self.admits(judgement)

        requests = [
            request
            for request in judged.requests
            if request.purpose == "gold" or item_of(request.trajectories) in items
        ]
        return replace(
            judged, judgements=list(filter(counts, judged.judgements)), requests=requests
        )


EVERYTHING = Scope()

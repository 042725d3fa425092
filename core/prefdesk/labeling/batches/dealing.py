"""Who is to answer the items of a batch. As with the roster, every copy agrees without asking."""

from collections import Counter
from collections.abc import Iterator

from prefdesk.domain.judgement import Item
from prefdesk.domain.roster import Member, Roster, name_key
from prefdesk.domain.study.batch import StudyBatch
from prefdesk.labeling.assignment import ItemAssignment, ItemJudges, assignment, bucket_of
from prefdesk.labeling.queue import ordinary_items
from prefdesk.store.queries.batches import BatchQueries, TaskWork
from prefdesk.store.store import Store
from prefdesk.study.teaching.syllabus import Syllabus

_PAGE = 500


def people_of(batch: StudyBatch, roster: Roster) -> list[Member]:
    """The members who get its items."""
    keys = {member.key for member in _own_people(batch, roster)}
    keys |= set(_successors(batch, roster).values())
    return [member for member in roster.members if member.key in keys]


def own_share(batch: StudyBatch, roster: Roster, name: str) -> float:
    """The weight by which it deals items to someone, without what they have as a successor."""
    key = name_key(name)
    if member := next((m for m in _own_people(batch, roster) if m.key == key), None):
        return member.share
    is_gone = any(name_key(each.leaver) == key for each in batch.handed_on)
    return float(key in map(name_key, batch.people) and not is_gone)  # named, and off the roster


def _own_people(batch: StudyBatch, roster: Roster) -> list[Member]:
    """Without successors. Someone who is named gets items even with a share of 0."""
    named = set(map(name_key, batch.people))
    gone = {name_key(each.leaver) for each in batch.handed_on}
    return [
        member if member.share else member.model_copy(update={"share": 1.0})
        for member in roster.members
        if member.key not in gone and (member.key in named if named else member.share)
    ]


def _successors(batch: StudyBatch, roster: Roster) -> dict[str, str]:
    """By a leaver's key, that of the member who now has their items."""
    heirs = {name_key(each.leaver): name_key(each.successor or "") for each in batch.handed_on}
    return {leaver: heir for leaver, heir in heirs.items() if roster.find(heir)}


def _assignment(batch: StudyBatch, roster: Roster) -> ItemAssignment:
    """A leaver with a successor stays in the draw, so that nobody else's items move."""
    successors = _successors(batch, roster)
    leavers = [
        Member.model_construct(name=each.leaver, share=each.share)
        for each in batch.handed_on
        if each.share and name_key(each.leaver) in successors
    ]
    members = Roster((*_own_people(batch, roster), *leavers))
    return assignment(members, batch.overlap, tuple(successors.items()))


class BatchDealer:
    """Tells who owes each item of a task, as the project stood when this was made.

    With no roster everyone is offered every item, so it speaks of `annotator` alone.
    """

    def __init__(self, store: Store, annotator: str) -> None:
        self.batches = store.batches()
        self.roster = store.roster()
        self.queries = BatchQueries(store)
        self.key = name_key(annotator)
        self._settings = store.project_settings()
        self._syllabus = Syllabus(store)
        self._assignments: dict[str, ItemAssignment] = {}

    def owner(self, work: TaskWork) -> StudyBatch | None:
        return self.batches.owner(work.takers)

    def has(self, batch: StudyBatch) -> bool:
        """Whether the annotator is one of its people."""
        return not self.roster or any(m.key == self.key for m in people_of(batch, self.roster))

    def tasks(self, batch: StudyBatch) -> Iterator[TaskWork]:
        """All that it took, with those that a later batch took from it."""
        for page in self.queries.pages(batch.id, _PAGE):
            yield from self.queries.work(page)

    def items(self, work: TaskWork) -> list[Item]:
        """Without those whose answers are taught, which nobody is asked."""
        items = dict.fromkeys([*work.requested, *ordinary_items(work.sides, self._settings)])
        return [item for item in items if not self._syllabus.gives_away(work.id, item)]

    def owed_by(self, batch: StudyBatch | None, work: TaskWork, item: Item) -> list[str]:
        """The keys of those still to answer it under a batch, or under the roster's own shares.

        An answer from another batch that is a pilot does not train, so it fills no place.
        """
        answers = work.answers.get(item, ())
        judges = ItemJudges.of((answer.judge, answer.is_skip) for answer in answers)
        if not self.roster:
            return [] if self.key in judges.seen else [self.key]
        bucket = bucket_of(work.id, item, {side: n for n, side in enumerate(work.sides)})
        if batch is None:
            return assignment(self.roster, self._settings.overlap).owed_by(bucket, judges)
        pilots = self.batches.pilots - {batch.id}
        counted = ItemJudges.of((a.judge, a.is_skip) for a in answers if a.batch not in pilots)
        if batch.id not in self._assignments:
            self._assignments[batch.id] = _assignment(batch, self.roster)
        return self._assignments[batch.id].owed_by(bucket, counted, barred=judges.seen)

    def left(self, batch: StudyBatch | None, work: TaskWork) -> Counter[str]:
        """How many of a task's items each person still owes."""
        return Counter(key for item in self.items(work) for key in self.owed_by(batch, work, item))

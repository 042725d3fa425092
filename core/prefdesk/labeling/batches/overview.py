"""How far each batch has got, how well its people agree, and who has not synced lately."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from prefdesk.domain.roster import name_key
from prefdesk.domain.study.batch import StudyBatch
from prefdesk.labeling.batches.changes import shortfall
from prefdesk.labeling.batches.dealing import BatchDealer, people_of
from prefdesk.quality.agreement import Agreement
from prefdesk.quality.report import measure
from prefdesk.quality.scope import Scope
from prefdesk.store.queries.batches import GivenAnswer, last_answer_time, unbatched_count
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.store import Store
from prefdesk.study.teaching.syllabus import Syllabus
from prefdesk.sync.exchange import shared_folder
from prefdesk.sync.presence import last_synced
from prefdesk.system.progress import CancelCheck, Progress, no_progress

LATELY = timedelta(days=2)
_RECENT = timedelta(days=7)  # over which a person's items a day are taken
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class PersonFigures:
    """One person's part of a batch."""

    name: str
    done: int
    left: int
    seconds: float | None  # the median for an item
    daily: float  # items a day, of late


@dataclass(frozen=True)
class BatchFigures:
    """A batch's progress. It counts answers: one person's on one item, a skip too."""

    batch: StudyBatch
    tasks: int
    items: int
    people: list[PersonFigures]
    agreement: list[Agreement]  # on preferences first
    problem: str  # why it cannot reach its overlap

    @property
    def done(self) -> int:
        return sum(person.done for person in self.people)

    @property
    def left(self) -> int:
        return sum(person.left for person in self.people)

    @property
    def seconds_left(self) -> float | None:
        """Of work, all people's together. Someone who has not begun counts at the others' pace."""
        paces = [person.seconds for person in self.people if person.seconds]
        if not paces:
            return None if self.left else 0
        return sum(p.left * (p.seconds or statistics.median(paces)) for p in self.people)

    @property
    def days_left(self) -> float | None:
        """Until the slowest finishes. None if someone who has items left did none of late."""
        waiting = [person for person in self.people if person.left]
        if not all(person.daily for person in waiting):
            return None
        return max((person.left / person.daily for person in waiting), default=0)


@dataclass(frozen=True)
class MemberStatus:
    """Someone's work in the open batches, and the last sign of their copy."""

    name: str
    left: int
    last_seen: datetime | None
    is_quiet: bool  # they have items left, and have not synced lately


@dataclass(frozen=True)
class StudyOverview:
    """All that the Batches tab and `prefdesk batches` show."""

    batches: list[BatchFigures]
    members: list[MemberStatus]
    rest: int  # tasks in no batch, but for those that are only taught
    is_rest_released: bool  # which they always are in a project without batches


def study_overview(
    store: Store, annotator: str, progress: Progress = no_progress, now: datetime | None = None
) -> StudyOverview:
    """As the project stands now. Without a roster, the items left are `annotator`'s."""
    now = now or datetime.now(UTC)
    with Store(store.folder, as_of=store.clock()) as snapshot:
        dealer = BatchDealer(snapshot, annotator)
        batches = dealer.batches
        figures: list[BatchFigures] = []

        def check() -> None:
            progress(len(figures) / len(batches.all))

        for batch in batches.all:
            figures.append(_figures(snapshot, dealer, batch, annotator, now, check))
        return StudyOverview(
            figures,
            _members(snapshot, figures, annotator, now),
            unbatched_count(snapshot) - _only_taught(snapshot, dealer),
            batches.is_rest_released or not batches,
        )


def _only_taught(store: Store, dealer: BatchDealer) -> int:
    """How many tasks in no batch have no item but worked examples and practice items."""
    taught = dealer.queries.work(Syllabus(store).tasks)
    return sum(bool(work.sides) and not (work.takers or dealer.items(work)) for work in taught)


def _figures(
    store: Store,
    dealer: BatchDealer,
    batch: StudyBatch,
    annotator: str,
    now: datetime,
    check: CancelCheck,
) -> BatchFigures:
    tasks = items = 0
    left: Counter[str] = Counter()
    given: dict[str, list[list[GivenAnswer]]] = defaultdict(list)  # by person, then by item
    for work in dealer.tasks(batch):
        if tasks % 200 == 0:
            check()
        tasks += bool(work.sides or work.requested)
        items += len(dealer.items(work))
        if dealer.owner(work) is batch:
            left.update(dealer.left(batch, work))
        for answers in work.answers.values():
            by_person = defaultdict(list)
            for answer in answers:
                if answer.batch == batch.id:
                    by_person[name_key(answer.judge)].append(answer)
            for key, own in by_person.items():
                given[key].append(own)
    roster = dealer.roster
    names = {key: roster.spelling(own[0][0].judge) for key, own in given.items()}
    names |= {member.key: member.name for member in people_of(batch, roster)}
    if not roster:
        names.setdefault(dealer.key, annotator)
    people = [_person(names[key], given.get(key, []), left[key], now) for key in sorted(names)]
    agreement = _agreement(store, batch, check) if len(given) > 1 else []
    problem = "" if batch.state == "closed" else shortfall(batch, roster)
    return BatchFigures(batch, tasks, items, people, agreement, problem)


def _agreement(store: Store, batch: StudyBatch, check: CancelCheck) -> list[Agreement]:
    figures = measure(store, lambda *_: check(), Scope(batch=batch.id)).origins.get("person")
    return figures.agreement if figures else []


def _person(
    name: str, items: Collection[Sequence[GivenAnswer]], left: int, now: datetime
) -> PersonFigures:
    seconds = [most for own in items if (most := max(answer.seconds or 0 for answer in own))]
    ages = [now - at for own in items if (at := _latest(answer.at for answer in own))]
    span = min(max([_DAY, *ages]), _RECENT)
    daily = sum(age <= span for age in ages) / (span / _DAY)
    median = statistics.median(seconds) if seconds else None
    return PersonFigures(name, len(items), left, median, daily)


def _members(
    store: Store, figures: Sequence[BatchFigures], annotator: str, now: datetime
) -> list[MemberStatus]:
    """An answer that has arrived is a sign too, which serves a team that passes bundles."""
    left: Counter[str] = Counter()
    for each in figures:
        if each.batch.state == "open":
            left.update({name_key(person.name): person.left for person in each.people})
    synced = last_synced(store)
    is_shared = shared_folder(store) is not None
    found = []
    for member in store.roster().members:
        answered = _latest([last_answer_time(store, spellings(store, member.name))])
        signs = [min(at, now) for at in (synced.get(member.key), answered) if at]
        seen = max(signs, default=None)
        is_late = now - seen > LATELY if seen else is_shared
        is_quiet = is_late and left[member.key] > 0 and member.key != name_key(annotator)
        found.append(MemberStatus(member.name, left[member.key], seen, is_quiet))
    return found


def _latest(times: Iterable[str | None]) -> datetime | None:
    found = []
    for at in filter(None, times):
        with suppress(OverflowError, ValueError, OSError):  # the year 1, east of Greenwich
            found.append(datetime.fromisoformat(at).astimezone(UTC))
    return max(found, default=None)

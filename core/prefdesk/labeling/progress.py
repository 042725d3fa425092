"""How many items are done, and of how many. Each count reads the whole project."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache

from prefdesk.domain.judgement import Item
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.roster import name_key
from prefdesk.labeling.assignment import ItemJudges, assignment, bucket_of
from prefdesk.labeling.batches.counts import left_in_batches
from prefdesk.labeling.queue import NEIGHBOURS, ordinary_items
from prefdesk.labeling.teaching.given_away import given_away_by_member, given_away_to_one
from prefdesk.store.queries import tallies
from prefdesk.store.queries.items import BUCKET_DIGITS, TOGETHER, ItemQueries
from prefdesk.store.queries.on_request import OrdinaryTrajectories
from prefdesk.store.store import Store


@dataclass(frozen=True)
class LabelCount:
    """One annotator's items done and in all, as of a clock of the store."""

    done: int
    total: int
    clock: int  # of the last record that it counts


@dataclass(frozen=True)
class MemberProgress:
    """One member's items done and in all."""

    name: str
    done: int
    total: int


def tally(store: Store, annotator: str) -> LabelCount:
    with store.db.reading():
        if not store.roster():
            return LabelCount(*_alone(store, annotator), store.clock())
        done, left = _shared(store)
        key = name_key(annotator)
        return LabelCount(done[key], done[key] + left[key], store.clock())


def team_progress(store: Store) -> list[MemberProgress]:
    """What each member's Label page would say, by name. Repeats are not counted."""
    with store.db.reading():
        roster = store.roster()
        if not roster:
            return []
        done, left = _shared(store)
    return [MemberProgress(m.name, done[m.key], done[m.key] + left[m.key]) for m in roster.members]


class _OrdinaryItems:
    """Tells which items tasks have by their size, and reads a task only where it must."""

    def __init__(self, store: Store, project_settings: ProjectSettings) -> None:
        self._store = store
        self._project_settings = project_settings
        self._ordinary = OrdinaryTrajectories(store)
        # In a task this small, an item's size alone says whether it is an ordinary one.
        self.small = (
            project_settings.ranking_size
            if project_settings.compare == "rankings"
            else NEIGHBOURS + 1
        )
        self.for_size = cache(
            lambda size: ordinary_items([str(n) for n in range(size)], project_settings)
        )
        self.by_newest = cache(lambda size: Counter(max(map(int, i)) for i in self.for_size(size)))
        self._read = lru_cache(64)(self._read_task)

    def is_ordinary(self, group: tallies.ItemGroup) -> bool:
        if group.task is None or group.item is None:
            return group.sides in map(len, self.for_size(group.size))
        return tuple(group.item.split()) in self._read(group.task)[1]

    def bucket(self, group: tallies.ItemGroup) -> str:
        if group.task is None or group.item is None:
            return group.bucket
        return bucket_of(group.task, tuple(group.item.split()), self._read(group.task)[0])

    def items_by_bucket(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for name, size, tasks in tallies.task_buckets(self._store):
            if size <= TOGETHER:
                found[name] += tasks * len(self.for_size(size))
                continue
            sides = self._ordinary.of(name)
            for place, items in self.by_newest(size).items():
                found[(name if place < TOGETHER else sides[place])[:BUCKET_DIGITS]] += items
        return found

    def _read_task(self, task: str) -> tuple[dict[str, int], set[Item]]:
        sides = self._ordinary.of(task)
        return {side: n for n, side in enumerate(sides)}, set(
            ordinary_items(sides, self._project_settings)
        )


def _alone(store: Store, annotator: str) -> tuple[int, int]:
    ordinary = _OrdinaryItems(store, store.project_settings())
    known = tallies.known_to_one(store, annotator, ordinary.small)
    total = sum(n * len(ordinary.for_size(size)) for size, n in tallies.task_sizes(store).items())
    total += sum(group.number for group in known if not ordinary.is_ordinary(group))
    total -= given_away_to_one(store, annotator)
    done = sum(group.answered for group in known)
    if batches := store.batches():
        if not batches.is_rest_released:
            pages = ItemQueries(store, annotator).request_pages()
            total = done + sum(each.purpose != "ordinary" for page in pages for each in page)
        total += left_in_batches(store, annotator).total()
    return done, total


def _shared(store: Store) -> tuple[Counter[str], Counter[str]]:
    """The items that each person has done, and has left."""
    project_settings = store.project_settings()
    ordinary = _OrdinaryItems(store, project_settings)
    item_assignment = assignment(store.roster(), project_settings.overlap)
    judges_of = cache(lambda answers: ItemJudges.of(json.loads(answers)))
    done: Counter[str] = Counter()
    left: Counter[str] = Counter()
    batches = store.batches()
    is_rest_held = bool(batches) and not batches.is_rest_released
    untouched = Counter[str]() if is_rest_held else ordinary.items_by_bucket()
    for group in tallies.known_to_all(store, ordinary.small):
        bucket = ordinary.bucket(group)
        judges = judges_of(group.answers)
        purposes = set(group.purposes.split(",")) - {""}
        if not project_settings.gold_every or batches.holds_work:
            purposes.discard("gold")
        if is_rest_held:
            purposes.discard("ordinary")
        elif ordinary.is_ordinary(group):
            untouched[bucket] -= group.number
            purposes.add("ordinary")
        for key in judges.seen:
            done[key] += group.number
        for key in {
            key for purpose in purposes for key in item_assignment.owed_by(bucket, judges, purpose)
        }:
            left[key] += group.number
    for bucket, items in untouched.items():
        for key in item_assignment.owed_by(bucket, ItemJudges()):
            left[key] += items
    if not is_rest_held:
        left -= given_away_by_member(store)
    if batches:
        left.update(left_in_batches(store))
    return done, left

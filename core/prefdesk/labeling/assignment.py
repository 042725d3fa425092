"""Who answers an item. It follows from ids and the roster, so every copy agrees without asking."""

import hashlib
import math
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from prefdesk.domain.judgement import Item
from prefdesk.domain.roster import Member, Roster, name_key
from prefdesk.store.queries.items import BUCKET_DIGITS, TOGETHER, MemberShare

_BUCKETS = [f"{n:0{BUCKET_DIGITS}x}" for n in range(16**BUCKET_DIGITS)]


@dataclass(frozen=True)
class ItemJudges:
    """The people who have had an item, on the roster or not, by the keys of their names."""

    seen: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()

    @classmethod
    def of(cls, answers: Iterable[tuple[str, bool]]) -> Self:
        keyed = [(name_key(judge), is_skip) for judge, is_skip in answers]
        return cls(frozenset(k for k, _ in keyed), frozenset(k for k, is_skip in keyed if is_skip))

    @property
    def spent(self) -> int:
        """Only the first skip passes it on, or a broken item would go round the whole team."""
        return len(self.seen) - bool(self.skipped)


def bucket_of(task: str, item: Item, places: Mapping[str, int]) -> str:
    """`places` has each ordinary trajectory's place in its task.

    A task's items stay together, so that its prompt is read once, unless it is a large one.
    Those that are judged only on request, of which one task may have hundreds, go one by one.
    """
    newest = max(item, key=lambda side: places.get(side, TOGETHER))
    return (task if places.get(newest, TOGETHER) < TOGETHER else newest)[:BUCKET_DIGITS]


class ItemAssignment:
    """Deals items to members by weighted rendezvous hashing.

    A bucket holds items by the first digits of an id. Each bucket ranks the members by a hash
    of bucket and name, and the first `overlap` get it. Nobody's hash depends on anyone else, so a
    leaver's buckets move and no others do. `successors` pairs a member's key with the key of the
    person who takes their turn at the items that they have not answered.
    """

    def __init__(
        self, roster: Roster, overlap: int, successors: tuple[tuple[str, str], ...] = ()
    ) -> None:
        self.roster = roster
        self.overlap = overlap
        self._working = [member.key for member in roster.members if member.share]
        self._leads = [member.key for member in roster.members if member.role == "lead"]
        draws = [_draws(member) for member in roster.members if member.share]
        self._rankings = {
            bucket: [key for _, key in sorted(zip(drawn, self._working, strict=True))]
            for bucket, *drawn in zip(_BUCKETS, *draws, strict=True)
        }
        self._successors = dict(successors)

    def share(self, key: str) -> MemberShare:
        buckets = [bucket for bucket, line in self._rankings.items() if key in line[: self.overlap]]
        return MemberShare(buckets, self.overlap)

    def portion(self, key: str) -> float:
        return len(self.share(key).buckets) / len(_BUCKETS)

    def rank_in_bucket(self, key: str, bucket: str) -> int:
        line = self._rankings[bucket]
        return line.index(key) if key in line else len(line)

    def owed_by(
        self,
        bucket: str,
        judges: ItemJudges,
        purpose: str = "ordinary",
        barred: frozenset[str] = frozenset(),
    ) -> list[str]:
        """The members who are still to be offered an item. The `barred` lose their turn."""
        if purpose == "ordinary":
            passed = judges.seen | barred
            fresh = [key for key in self._rankings[bucket] if key not in passed]
            if self._successors:
                taken = dict.fromkeys(self._successors.get(key, key) for key in fresh)
                fresh = [key for key in taken if key not in passed]
            return fresh[: max(self.overlap - judges.spent, 0)]
        if purpose == "audit":  # a run is waiting, so it goes to whoever is at work
            called = [] if judges.spent else [member.key for member in self.roster.members]
        else:
            called = self._leads if purpose == "dispute" else self._working
        return [key for key in called if key not in judges.seen]


assignment = lru_cache(16)(ItemAssignment)


def _draws(member: Member) -> list[float]:
    """One for each bucket, and the lowest wins. Every copy must draw alike: never change this."""
    noise = hashlib.shake_256(member.key.encode()).digest(4 * len(_BUCKETS))
    numbers = struct.unpack(f">{len(_BUCKETS)}I", noise)
    return [-math.log((number + 0.5) / 2**32) / member.share for number in numbers]

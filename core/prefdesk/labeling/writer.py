"""Writing labels: what must be appended so that the standing judgements are the wanted ones."""

from collections.abc import Callable, Sequence

from prefdesk.domain.content import Json, random_id
from prefdesk.domain.judgement import Item, Judgement, Retract
from prefdesk.domain.study.event import now
from prefdesk.labeling.annotation import question_key
from prefdesk.labeling.progress import LabelCount
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.store.store import Store


class LabelWriter:
    """Appends a session's labels to the store, and counts the items that they finish."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._written: list[tuple[int, int]] = []  # a clock, and what it added to the items done
        # By task and item: the answer that stood before it was revised. The page takes them out.
        self.replaced: dict[tuple[str, Item], Judgement] = {}

    @property
    def answers_given(self) -> int:
        return sum(more > 0 for _, more in self._written)

    def clocks_after(self, clock: int) -> list[int]:
        return [written for written, _ in self._written if written > clock]

    def done(self, counted: LabelCount) -> int:
        return counted.done + sum(more for clock, more in self._written if clock > counted.clock)

    def is_outdated(self, counted: LabelCount) -> bool:
        """Whether anything but this session's own labels has come since."""
        return self._store.clock() > counted.clock + len(self.clocks_after(counted.clock))

    def stored(self, entry: SessionEntry, names: Sequence[str]) -> list[Judgement]:
        mine = entry.own(self._store.task_data(entry.task).judgements, names)
        # Earlier verdicts of the same judge, from a file, are not this annotation's to take back.
        return [j for j in mine if j.is_verdict][-1:] + [j for j in mine if not j.is_verdict]

    def revise(
        self,
        entry: SessionEntry,
        stored: Sequence[Judgement],
        wanted: Sequence[Judgement],
        judge: str,
        form: str | None = None,
    ) -> bool:
        """Makes the wanted judgements stand, and says whether that took a write.

        What is written gets this `form` and the entry's batch. With no `form`, as when earlier
        judgements are brought back, each keeps its own.
        """
        given_under = {"form": form, "batch": entry.batch} if form else {}
        if appended := revision(stored, wanted, judge, given_under):
            clock = self._store.add_label(entry.task, *appended)
            answered = any(judgement.item == entry.item for judgement in wanted)
            self._written.append((clock, 0 if entry.repeat else answered - entry.answered))
            entry.answered = answered
            for earlier in (j for j in stored if j.is_verdict and not entry.repeat):
                self.replaced.setdefault((entry.task, entry.item), earlier)
        return bool(appended)


_STAMP = ("id", "at", "replaces", "seconds", "by", "origin", "form", "batch")


def stamp(judge: str, replaces: Judgement | None) -> Json:
    """The fields that make a judgement a person's new one: its id, judge, origin and time."""
    return {
        "id": random_id(),
        "by": judge,
        "origin": "person",
        "at": now(),
        "replaces": replaces and replaces.id,
    }


def revision(
    stored: Sequence[Judgement],
    wanted: Sequence[Judgement],
    judge: str,
    given_under: Json | None = None,
) -> list[Judgement]:
    """What is unchanged is left alone, what changed is replaced, and the rest is retracted."""
    unclaimed = list(stored)

    def claim(key: Callable[[Judgement], object], new: Judgement) -> Judgement | None:
        wanted = key(new)
        places = (place for place, old in enumerate(unclaimed) if key(old) == wanted)
        place = next(places, None)
        return None if place is None else unclaimed.pop(place)

    changed = [new for new in wanted if not claim(_without_stamp, new)]
    by_id = [claim(lambda j: j.id, new) for new in changed]
    appended = [
        new.model_copy(update=stamp(judge, old or claim(question_key, new)) | (given_under or {}))
        for new, old in zip(changed, by_id, strict=True)
    ]
    return appended + [Retract(**stamp(judge, old)) for old in unclaimed]


def _without_stamp(judgement: Judgement) -> Judgement:
    return judgement.model_copy(update=dict.fromkeys(_STAMP))

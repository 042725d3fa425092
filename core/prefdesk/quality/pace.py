"""How much a judge has answered, how fast, and whether they say the same twice."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.roles import is_repeat
from prefdesk.quality.answers import answers_of

DAYS = 7
_GLANCE, _LONGEST_GLANCE = 1.0, 5.0  # seconds
_CHARACTERS_A_SECOND = 200  # about ten times a reader's speed


def least_seconds(characters: int) -> float:
    """An answer that took less is too fast. `characters` is the length of the shortest side."""
    return min(_GLANCE + characters / _CHARACTERS_A_SECOND, _LONGEST_GLANCE)


@dataclass
class JudgePace:
    """Accumulates one judge's counts, times and repeated answers."""

    items: int = 0
    skips: int = 0
    days: Counter[date] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)
    hurried: list[bool] = field(default_factory=list)
    timed_tasks: list[int] = field(default_factory=list)
    same: list[bool] = field(default_factory=list)
    repeated_tasks: list[int] = field(default_factory=list)

    def add(self, task: int, on_item: Sequence[Judgement], characters: int) -> int:
        """All that the judge said of one item. Gives how many judges that is: 0 for a skip."""
        firsts = [
            judgement
            for judgement in on_item
            if not is_repeat(judgement) and judgement.kind != "skip"
        ]
        if not firsts:
            self.skips += any(not is_repeat(judgement) for judgement in on_item)
            return 0
        self.items += 1
        # A revision takes less time than the first look did.
        timed = (s.seconds for s in firsts if s.seconds and not s.replaces)
        if seconds := max(timed, default=None):
            self.seconds.append(seconds)
            self.hurried.append(seconds < least_seconds(characters))
            self.timed_tasks.append(task)
        if day := day_of(firsts[0].at):
            self.days[day] += 1
        verdicts = [judgement for judgement in firsts if judgement.is_verdict]
        repeats = [
            judgement for judgement in on_item if is_repeat(judgement) and judgement.is_verdict
        ]
        if repeats:
            before = {given.sides: given.answer for s in verdicts for given in answers_of(s)}
            for given in answers_of(repeats[-1]):
                if given.sides in before:
                    self.same.append(given.answer == before[given.sides])
                    self.repeated_tasks.append(task)
        return 1 if firsts[0].by else max(len(verdicts), 1)


def recent_days(paces: Iterable[JudgePace], today: date) -> dict[str, int]:
    """Items a day, up to the last day with any. A day still to come is a wrong clock's."""
    days: Counter[date] = Counter()
    for pace in paces:
        days.update(pace.days)
    last = max((day for day in days if date.min + timedelta(DAYS) < day <= today), default=None)
    week = [last - timedelta(back) for back in reversed(range(DAYS))] if last else []
    return {day.isoformat(): days[day] for day in week}


def day_of(at: str | None) -> date | None:
    """In this machine's time zone."""
    try:
        return datetime.fromisoformat(at).astimezone().date() if at else None
    except (OverflowError, ValueError, OSError):  # the year 1, east of Greenwich
        return None

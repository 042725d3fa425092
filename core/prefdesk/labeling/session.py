"""One annotator's sitting: the item on show, changing its sheet, answering, and undoing."""

import random
import statistics
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from prefdesk.errors import PrefdeskError
from prefdesk.labeling import rubrics
from prefdesk.labeling.answers import Mode, answer_of, mode_of, verdict
from prefdesk.labeling.progress import Tally
from prefdesk.labeling.queue import Ask, asks
from prefdesk.labeling.revising import revision
from prefdesk.labeling.sheet import Sheet, concerns
from prefdesk.labeling.stopwatch import Stopwatch
from prefdesk.model.content import Json
from prefdesk.model.judgement import Item, Judgement, item_of
from prefdesk.model.rubric import Criterion, task_rubric_name
from prefdesk.model.task import Task, Trajectory
from prefdesk.store.items import ItemQueries
from prefdesk.store.store import Store

# How far back one can go into earlier sittings.
REMEMBERED = 200


@dataclass(eq=False)
class _Turn:
    task: str
    shown: tuple[str, ...]
    request: str | None = None
    answered: bool = False
    draft: Sheet | None = None  # where the sheet differs from what is stored
    base: Sheet = field(default_factory=Sheet)  # what was stored when it was last on show
    places: Mapping[str, int] | None = None  # as typed, while an answered ranking is changed
    regrading: bool = False

    @property
    def item(self) -> Item:
        return item_of(self.shown)


@dataclass(frozen=True)
class _Undo:
    turn: _Turn
    draft: Sheet | None
    base: Sheet
    stored: Sequence[Judgement] | None  # None if the change stored nothing


@dataclass(frozen=True)
class OnShow:
    task: Task
    sides: tuple[Trajectory, ...]
    sheet: Sheet
    answer: str | None  # a key of ANSWERS, if the annotator has been here before
    rubrics: list[rubrics.InUse]

    @property
    def mode(self) -> Mode:
        return mode_of(self.sides)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(side.id for side in self.sides)


class LabelSession:
    """Until an item is answered, its sheet is a draft. After that, each change is a revision."""

    def __init__(
        self,
        store: Store,
        annotator: str,
        shuffler: random.Random | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self.annotator = annotator
        self.stopwatch = stopwatch or Stopwatch()
        self.brief = store.brief()
        self.current: OnShow | None = None  # None when no item is left
        self._store = store
        self._queries = ItemQueries(store, annotator)
        self._shuffler = shuffler or random.Random()
        self._turns = [
            _Turn(task, _screen_order(judgement), judgement.request, answered=True)
            for task, judgement in self._queries.latest_answers(REMEMBERED)
        ]
        self._kept: list[Json] = store.local(f"drafts {annotator}") or []
        for kept in reversed(self._kept):
            turn = self._turn_for(kept["task"], tuple(kept["shown"]), kept["request"])
            # A crash can come between an answer and the removal of its draft.
            if turn.answered == kept["answered"]:
                turn.draft, turn.base = Sheet.load(kept["sheet"]), Sheet.load(kept["base"])
        self._place = 0
        self._undo: list[_Undo] = []
        self._suggested: deque[Ask] = deque()
        self._answers: list[tuple[int, int]] = []  # a clock, and what it added to the items done
        self._recent_seconds: deque[float] = deque(maxlen=20)
        self._reload(next((turn for turn in self._turns if turn.draft), None))

    @property
    def pace(self) -> float | None:
        """The usual seconds an item, of late. The median, so that a break does not count."""
        return statistics.median(self._recent_seconds) if self._recent_seconds else None

    @property
    def answers_given(self) -> int:
        return sum(more > 0 for _, more in self._answers)

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    @property
    def can_go_back(self) -> bool:
        return self._place > 0

    @property
    def can_go_forward(self) -> bool:
        return self._place < len(self._turns) and self._turn.answered

    def done(self, counted: Tally) -> int:
        return counted.done + sum(more for clock, more in self._answers if clock > counted.clock)

    def refresh(self, *, labels: bool = False) -> bool:
        """Takes in what was imported, withdrawn or set since, and says whether anything was.

        With `labels`, judgements that were made or retracted elsewhere count as a change too.
        """
        own = max(self._clock, self._answers[-1][0] if self._answers else 0)
        if self._store.last_change() == self._last_change and not (
            labels and self._store.clock() > own
        ):
            return False
        if labels and (self._store.last_label() > own):
            self._undo.clear()  # undoing would bring back what was retracted elsewhere
        self._reload(self._turn if self.current else None)
        return True

    def suggest(self, suggestions: Sequence[Ask]) -> None:
        """The pairs to show after the one on show, in place of any earlier suggestions."""
        self._suggested = deque(
            suggestions if self.brief.active and self.brief.compare == "pairs" else ()
        )

    def type(self, sheet: Sheet) -> None:
        """A change that comes letter by letter. `keep_drafts` and `settle` put it on disk."""
        if self.current:
            self._turn.draft = sheet
            self.current = replace(self.current, sheet=sheet)

    def change(self, sheet: Sheet) -> None:
        """On disk when this returns, and one step to undo."""
        turn = self._turn
        if self.current and sheet != self.current.sheet:
            if turn.answered:
                places = sheet.ranks if sheet.is_reranked else None
                if places and len(places) == len(turn.shown):
                    sheet = replace(sheet, verdict=verdict("save", turn.shown, sheet))
                self._write(turn, sheet)
                turn.places = places
            else:
                self._undo.append(_Undo(turn, turn.draft, turn.base, None))
                turn.draft = sheet
            self._load()
            self.keep_drafts()

    def settle(self) -> bool:
        """Stores what was typed into an answered item, and says if there was any."""
        turn = self._turn if self.current else None
        sheet = turn.draft if turn and turn.answered else None
        if wrote := bool(turn and sheet and self._write(turn, sheet)):
            self._load()
        self.keep_drafts()
        return wrote

    def keep_drafts(self) -> None:
        drafts = [
            {"task": t.task, "shown": list(t.shown), "request": t.request, "answered": t.answered}
            | {"sheet": t.draft.dump(), "base": t.base.dump()}
            for t in self._turns
            if t.draft and t.draft != t.base
        ]
        if drafts != self._kept:
            self._store.set_local(f"drafts {self.annotator}", drafts)
            self._kept = drafts

    def answer(self, name: str) -> Sheet:
        """Saves, and only then moves on: if saving fails, the same item stays on show."""
        assert self.current is not None
        turn, sheet, seconds = self._turn, self.current.sheet, self.stopwatch.seconds
        is_new = not turn.answered
        sheet = replace(sheet, verdict=verdict(name, turn.shown, sheet))
        self._write(turn, sheet, round(seconds, 3))
        if is_new:
            self._recent_seconds.append(seconds)
        self._move(self._first_open())
        with suppress(PrefdeskError):  # the answer is safe, and its draft is known to be spent
            self.keep_drafts()
        return sheet

    def undo(self) -> None:
        """Takes back the last change and shows its item. History keeps both."""
        last = self._undo[-1]
        if last.stored is not None:
            self._append(last.turn, self._stored(last.turn), last.stored)
        last.turn.draft, last.turn.base, last.turn.places = last.draft, last.base, None
        self._undo.pop()
        if self.current and last.turn is self._turn:
            self._load()
        else:
            self._move(self._turns.index(last.turn))
        self.keep_drafts()

    def go(self, by: int) -> None:
        if self.can_go_back if by < 0 else self.can_go_forward:
            self.settle()
            self._move(self._place + by)

    def open(self, task: str, shown: tuple[str, ...]) -> None:
        """Shows any item, with what the annotator has said of it."""
        self.settle()
        self._move(self._turns.index(self._turn_for(task, shown, None)))

    def regrade(self) -> None:
        """Grades the item by the newest versions, though it has grades of older ones."""
        self._turn.regrading = True
        self._load()

    def add_criterion(self, criterion: Criterion) -> None:
        """For the task on show alone."""
        assert self.current is not None
        task, sheet = self._turn.task, self.current.sheet
        versions = self._store.rubric_versions(task).get(task_rubric_name(task), [])
        rubric = rubrics.with_criterion(task, versions[-1] if versions else None, criterion)
        self._store.add_rubric(rubric)
        self._turn.regrading = True
        self._load()
        if versions:
            self.change(sheet.carried(versions[-1], rubric))

    @property
    def _turn(self) -> _Turn:
        return self._turns[self._place]

    def _turn_for(self, task: str, shown: tuple[str, ...], request: str | None) -> _Turn:
        for turn in self._turns:
            if (turn.task, turn.item) == (task, item_of(shown)):
                return turn
        turn = _Turn(task, shown, request, item_of(shown) in self._queries.answered(task))
        self._turns.insert(self._first_open(), turn)
        return turn

    def _mine(self, turn: _Turn, judgements: Sequence[Judgement]) -> list[Judgement]:
        own = (j for j in judgements if (j.by, j.origin) == (self.annotator, "person"))
        return [judgement for judgement in own if concerns(judgement, turn.item)]

    def _write(self, turn: _Turn, sheet: Sheet, seconds: float | None = None) -> bool:
        """With `seconds` it answers the item."""
        stored = self._stored(turn)
        sheet = sheet.rebased(turn.base, Sheet.of(stored))
        here = {"shown": turn.shown, "request": turn.request}
        wanted = [j if j.id else j.model_copy(update=here) for j in sheet.judgements()]
        if seconds is not None and wanted:
            if all(judgement.item != turn.item for judgement in wanted):
                wanted[0] = wanted[0].model_copy(update=here)  # all came from other items
            wanted[0] = wanted[0].model_copy(update={"seconds": seconds})
        was_answered = turn.answered
        wrote = self._append(turn, stored, wanted)
        if wrote or seconds is not None:
            self._undo.append(_Undo(turn, None if was_answered else turn.draft, turn.base, stored))
        turn.draft = None
        return wrote

    def _stored(self, turn: _Turn) -> list[Judgement]:
        mine = self._mine(turn, self._store.case(turn.task).judgements)
        # Earlier verdicts of the same judge, from a file, are not this sheet's to take back.
        return [j for j in mine if j.is_verdict][-1:] + [j for j in mine if not j.is_verdict]

    def _append(
        self, turn: _Turn, stored: Sequence[Judgement], wanted: Sequence[Judgement]
    ) -> bool:
        if appended := revision(stored, wanted, self.annotator):
            clock = self._store.add_label(turn.task, *appended)
            answered = any(judgement.item == turn.item for judgement in wanted)
            self._answers.append((clock, answered - turn.answered))
            turn.answered = answered
        return bool(appended)

    def _first_open(self) -> int:
        open_places = (place for place, turn in enumerate(self._turns) if not turn.answered)
        return next(open_places, len(self._turns))

    def _reload(self, stay: _Turn | None) -> None:
        self._clock, self._last_change = self._store.clock(), self._store.last_change()
        before, self.brief = self.brief, self._store.brief()
        self._rubrics = self._store.rubric_versions()
        self._asks = asks(self._queries, self.brief)
        self._waiting: Ask | None = None
        self._suggested.clear()
        asked = ("compare", "ranking_size", "singles")
        asks_anew = any(getattr(before, key) != getattr(self.brief, key) for key in asked)
        self._turns = [
            turn
            for turn in self._turns
            if (turn.answered or turn.draft or not asks_anew)
            and set(turn.shown) <= set(self._queries.trajectories(turn.task))
        ]
        for turn in self._turns:
            turn.answered = turn.item in self._queries.answered(turn.task)
        self._turns.sort(key=lambda turn: not turn.answered)
        self._undo = [undo for undo in self._undo if undo.turn in self._turns]
        if stay and stay in self._turns:
            self._place = self._turns.index(stay)
            self._load()
        else:
            self._move(self._first_open())

    def _next_ask(self) -> Ask | None:
        """Stored requests come before suggestions, and the ordinary order after them."""
        while True:
            self._waiting = self._waiting or next(self._asks, None)
            if self._suggested and not (self._waiting and self._waiting.request):
                ask = self._suggested.popleft()
            elif self._waiting:
                ask, self._waiting = self._waiting, None
            else:
                return None
            is_whole = set(ask.item) <= set(self._queries.trajectories(ask.task))
            if is_whole and ask.item not in self._queries.answered(ask.task):
                return ask

    def _move(self, place: int) -> None:
        self._place = place
        for turn in self._turns[place : place + 1]:
            turn.places = None
        if place == len(self._turns) and (ask := self._next_ask()):
            shown = tuple(self._shuffler.sample(ask.item, len(ask.item)))
            self._turns.append(_Turn(ask.task, shown, ask.request))
        self._load()
        self.stopwatch.reset()

    def _load(self) -> None:
        if self._place == len(self._turns):
            self.current = None
            return
        turn = self._turn
        try:
            case = self._store.case(turn.task)
            sides = tuple(case.by_id[side] for side in turn.shown)
        except (PrefdeskError, KeyError):
            if self._store.last_change() == self._last_change:
                raise
            self._reload(None)  # it was withdrawn a moment ago
            return
        mine = self._mine(turn, case.judgements)
        turn.answered = any(judgement.item == turn.item for judgement in mine)
        stored = Sheet.of(mine)
        draft = turn.draft and turn.draft.rebased(turn.base, stored)
        turn.draft, turn.base = None if draft == stored else draft, stored
        for versions in self._rubrics.values() if turn.draft and not turn.answered else ():
            for old in versions[:-1]:
                turn.draft = turn.draft and turn.draft.updated(old, versions[-1])
        sheet = turn.draft or stored
        sheet = sheet if turn.places is None else replace(sheet, ranks=turn.places)
        own = self._store.rubric_versions(turn.task)
        kept = rubrics.graded_versions(sheet) if turn.answered and not turn.regrading else set()
        answer = answer_of(stored.verdict, turn.shown) if turn.answered else None
        in_use = rubrics.in_use(self.brief, self._rubrics, own, sides, kept)
        self.current = OnShow(case.task, sides, sheet, answer, in_use)


def _screen_order(judgement: Judgement) -> tuple[str, ...]:
    item = judgement.item or ()
    return tuple(dict.fromkeys([*(side for side in judgement.shown or () if side in item), *item]))

"""The items of a session: which there are, which is on show, and following the project."""

import math
import random
from collections.abc import Sequence

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.roster import Roster
from prefdesk.domain.study.batch import Batches
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.drafts import Drafts
from prefdesk.labeling.feedback.session_feedback import ItemFeedback, SessionFeedback
from prefdesk.labeling.item_source import ItemSource
from prefdesk.labeling.queue import QueueItem
from prefdesk.labeling.session_entry import CurrentItem, SessionEntry, UndoStep, load_current_item
from prefdesk.labeling.stopwatch import Stopwatch
from prefdesk.labeling.writer import LabelWriter
from prefdesk.store.store import Store

# How far back one can go into earlier sessions.
HISTORY_SIZE = 200


class SessionHistory:
    """One annotator's items, in the order shown, kept up with the project. It writes no label."""

    def __init__(
        self,
        store: Store,
        annotator: str,
        rng: random.Random | None = None,
        stopwatch: Stopwatch | None = None,
        search_timeout: float = math.inf,
    ) -> None:
        """After `search_timeout` seconds, a search for the next item is left to `search`."""
        self.stopwatch = stopwatch or Stopwatch()
        self.writer = LabelWriter(store)
        self.current: CurrentItem | None = None  # None when no item is left, or none is found yet
        self._store = store
        self._rng = rng or random.Random()
        self._clock = store.clock()
        self._last_change = store.last_change()
        self._item_source = ItemSource(store, annotator, self._rng, search_timeout)
        self.annotator = self.roster.spelling(annotator)
        earlier = self._item_source.queries.latest_answers(HISTORY_SIZE)
        self._entries = [SessionEntry.answered_by(task, judgement) for task, judgement in earlier]
        self._drafts = Drafts(store, self.annotator)
        self._drafts.restore(self._find_or_insert)
        self._feedback = SessionFeedback(store)
        self._held: list[SessionEntry] = []  # returned items that wait for a pass in practice
        self._index = 0
        self._undo: list[UndoStep] = []
        self._synchronize(next((entry for entry in self._entries if entry.draft), None))

    @property
    def project_settings(self) -> ProjectSettings:
        return self._item_source.project_settings

    @property
    def roster(self) -> Roster:
        return self._item_source.roster

    @property
    def batches(self) -> Batches:
        return self._item_source.batches

    @property
    def current_batch(self) -> str | None:
        return self._entry.batch if self.current else None

    @property
    def is_searching(self) -> bool:
        return self.current is None and self._item_source.is_searching

    @property
    def is_current_erased(self) -> bool:
        """Whether the item on show has been erased since it was loaded."""
        if self.current is None:
            return False
        sql = (
            "SELECT 1 FROM trajectories WHERE task = (SELECT n FROM tasks WHERE id = ?) AND id = ?"
        )
        task = self.current.task.id
        return not all(self._store.db.value(sql, (task, side)) for side in self.current.ids)

    @property
    def current_feedback(self) -> ItemFeedback:
        """The returns of the item on show, and its flag."""
        return self._feedback.returns_of(self._entry), self._feedback.thread_of(self._entry)

    @property
    def can_go_back(self) -> bool:
        return self._index > 0

    @property
    def can_go_forward(self) -> bool:
        return self._index < len(self._entries) and self._entry.answered

    def refresh(self) -> bool:
        """Takes in what happened elsewhere, and says whether it changed anything here.

        Other people's labels never touch the item on show, or what can be undone.
        """
        clock = self._store.clock()
        if clock == self._clock:
            return False
        own = self.writer.clocks_after(self._clock)
        changed = self._item_source.queries.changed_elsewhere(self._clock, own)
        self._clock = clock
        # Undoing there would bring back what was retracted elsewhere.
        self._undo = [undo for undo in self._undo if undo.entry.task not in changed]
        if changed or self._store.last_change() != self._last_change:
            self._reload(self._entry if self.current else None)
            return True
        return bool(self.roster) and self.search()

    def search(self) -> bool:
        """With nothing on show, looks further for an item, and says whether it found one."""
        if self.current:
            return False
        self._move_to(self._first_open())
        return self.current is not None

    def yield_to_requests(self) -> None:
        """An ordinary item that has not been touched goes back, if a request is waiting."""
        unanswered = [entry for entry in self._entries if not entry.answered]
        is_plain = not any(
            entry.draft or entry.request or entry.repeat or entry.purpose != "ordinary"
            for entry in unanswered
        )
        if is_plain and next(self._item_source.queries.requested(), None):
            self._entries = [entry for entry in self._entries if entry.answered]
            self._reload(None)

    def suggest(self, suggestions: Sequence[QueueItem]) -> None:
        """The pairs to show after the one on show, in place of any earlier suggestions."""
        self._item_source.suggest(suggestions)

    def save_drafts(self) -> None:
        self._drafts.save([*self._entries, *self._held])

    @property
    def _entry(self) -> SessionEntry:
        return self._entries[self._index]

    def _find_or_insert(self, new: SessionEntry) -> SessionEntry:
        """The entry that the session has for that item, which is this one if it had none."""
        for entry in self._entries:
            if (entry.task, entry.item, entry.repeat) == (new.task, new.item, new.repeat):
                return entry
        new.answered = self._is_answered(new)
        self._entries.insert(self._first_open(), new)
        return new

    def _is_answered(self, entry: SessionEntry) -> bool:
        queries = self._item_source.queries
        return entry.item in (queries.repeated if entry.repeat else queries.answered)(entry.task)

    def _awaits_pass(self, entry: SessionEntry) -> bool:
        """Whether it is returned work, and a required practice round holds its annotator back."""
        returns = self._feedback.returns_of(entry) if self._item_source.awaits_pass else ()
        return any(each.state == "open" for each in returns)

    def _first_open(self) -> int:
        open_indices = (index for index, entry in enumerate(self._entries) if not entry.answered)
        return next(open_indices, len(self._entries))

    def _reload(self, stay: SessionEntry | None) -> None:
        self._last_change = self._store.last_change()
        before = self._queue_settings()
        self._item_source.restart()
        self._entries = [entry for entry in self._entries if not self._item_source.is_closed(entry)]
        self.annotator = self.roster.spelling(self.annotator)
        if self._queue_settings() != before:
            self._entries = [
                entry
                for entry in self._entries
                if entry.answered or entry.draft or self._is_kept(entry, before)
            ]
        self._synchronize(stay)

    def _queue_settings(self) -> tuple[object, object]:
        """What decides which items there are, and what decides whose they are."""
        settings = self.project_settings
        which_items = settings.compared, settings.ranking_size, settings.singles
        return which_items, (self.roster, settings.overlap, self.batches)

    def _is_kept(self, entry: SessionEntry, before: tuple[object, object]) -> bool:
        is_alike = self._queue_settings()[0] == before[0]
        return is_alike and self._item_source.is_owed(
            QueueItem(entry.task, entry.item, purpose=entry.purpose)
        )

    def _synchronize(self, stay: SessionEntry | None) -> None:
        """Drops withdrawn items, and reads again which are answered. Shows `stay` if it is left."""
        self._rubrics = self._store.rubric_versions()
        self._entries += self._held
        live = self._item_source.queries.trajectories
        self._entries = [
            entry for entry in self._entries if set(entry.shown) <= set(live(entry.task))
        ]
        for entry in self._entries:
            entry.answered = self._is_answered(entry)
        self._feedback.reload(self.annotator, self._find_or_insert)
        self._held = [e for e in self._entries if not e.answered and self._awaits_pass(e)]
        self._entries = [entry for entry in self._entries if entry not in self._held]
        self._entries.sort(key=lambda entry: not entry.answered)
        self._undo = [undo for undo in self._undo if undo.entry in self._entries]
        if stay and stay in self._entries:
            self._index = self._entries.index(stay)
            self._load()
        else:
            self._move_to(self._first_open())

    def _move_to(self, index: int) -> None:
        self._index = index
        for entry in self._entries[index : index + 1]:
            entry.places = None
        if index == len(self._entries) and (queue_item := self._item_source.next(self._entries)):
            shown = queue_item.again or tuple(
                self._rng.sample(queue_item.item, len(queue_item.item))
            )
            entry = SessionEntry(
                queue_item.task,
                shown,
                queue_item.request,
                purpose=queue_item.purpose,
                repeat=bool(queue_item.again),
                batch=queue_item.batch,
            )
            self._entries.append(entry)
        self._load()
        self.stopwatch.reset()

    def _load(self) -> None:
        if self._index == len(self._entries):
            self.current = None
            return
        names = self._item_source.queries.names
        try:
            self.current = load_current_item(
                self._store, self._entry, names, self.project_settings, self._rubrics
            )
        except (PrefdeskError, KeyError):
            if self._store.last_change() == self._last_change:
                raise
            self._reload(None)  # it was withdrawn a moment ago

"""Brings returned items back into a labelling session, with what was said about each item."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from prefdesk.domain.judgement import Item, item_of
from prefdesk.domain.study.feedback import ReturnAnswered, WorkReturned
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import ReturnedWork, returned_work, unreplaced_labels
from prefdesk.study.feedback.threads import FlagThread, flag_threads

_Key = tuple[str, Item]
ItemFeedback = tuple[list[ReturnedWork], FlagThread | None]


class SessionFeedback:
    """One annotator's open returns and flags, by item. Showing an item reads nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._returns: dict[_Key, list[ReturnedWork]] = {}  # the open ones, or the last answered
        self._threads: dict[_Key, FlagThread] = {}
        self._filled: dict[str, SessionEntry] = {}  # by return: the entry that got its labels

    def reload(self, annotator: str, find_item: Callable[[SessionEntry], SessionEntry]) -> None:
        """`find_item` gives the session's entry for an item, and puts a new one next in line."""
        threads = flag_threads(self._store, annotator)
        self._threads = {(t.flag.task, item_of(t.flag.shown)): t for t in threads}
        self._returns = {}
        for returned in returned_work(self._store, annotator):
            if returned.state in ("open", "answered"):
                key = returned.event.task, returned.item
                self._returns[key] = [*_open(self._returns.get(key, [])), returned]
        for returns in reversed(self._returns.values()):
            for last in _open(returns)[-1:]:
                self._fill(find_item(SessionEntry(last.event.task, last.event.shown)), last.event)

    def returns_of(self, entry: SessionEntry) -> list[ReturnedWork]:
        return [] if entry.repeat else self._returns.get((entry.task, entry.item), [])

    def thread_of(self, entry: SessionEntry) -> FlagThread | None:
        """None for a repeat, which must look like a new item."""
        return None if entry.repeat else self._threads.get((entry.task, entry.item))

    def to_store(self, entry: SessionEntry, annotation: Annotation, answer: str) -> Annotation:
        """A skip of a returned item does not bring the returned marks and grades back."""
        if answer != "skip" or not self.returns_of(entry):
            return annotation
        return replace(annotation, details=entry.base.details)

    def answered(self, entry: SessionEntry, annotator: str) -> None:
        if returns := [each.event for each in _open(self.returns_of(entry))]:
            done = (ReturnAnswered(by=annotator, task=r.task, subject=r.id) for r in returns)
            with suppress(PrefdeskError, OSError):  # the answer is safe, and the return stays open
                self._store.events.add(done)

    def _fill(self, entry: SessionEntry, event: WorkReturned) -> None:
        """The returned labels become a draft, so that only what was wrong is done again."""
        if self._filled.get(event.id) is entry:
            return
        if entry.answered or not (labels := unreplaced_labels(self._store, event)):
            return  # the annotator revised it meanwhile, or the retraction has yet to arrive
        self._filled[event.id] = entry
        entry.batch = labels[0].batch
        entry.request = labels[0].request
        if entry.draft is None:
            unstored = dict.fromkeys(("id", "replaces", "seconds"))
            before = Annotation.of((j.model_copy(update=unstored) for j in labels), entry.item)
            entry.shown = event.shown  # the comment may name the sides by their letters
            entry.base = Annotation()
            entry.draft = replace(before, verdict=None)


def _open(returns: list[ReturnedWork]) -> list[ReturnedWork]:
    return [each for each in returns if each.state == "open"]

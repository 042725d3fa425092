"""Unfinished annotations and notes, kept outside history so that a crash loses none."""

from collections.abc import Callable, Iterable

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Item
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.store.store import Store

_RULING_NOTES = "ruling notes"


class Drafts:
    """Saves and restores one annotator's unanswered annotations, in the store's local table."""

    def __init__(self, store: Store, annotator: str) -> None:
        self._store = store
        self._key = f"drafts {annotator}"
        self._saved: list[Json] = store.local(self._key) or []

    def restore(self, find_item: Callable[[SessionEntry], SessionEntry]) -> None:
        """`find_item` gives the session's own entry for an item."""
        for saved in reversed(self._saved):
            shown = tuple(saved["shown"])
            repeat = saved.get("repeat", False)
            entry = find_item(SessionEntry(saved["task"], shown, saved["request"], repeat=repeat))
            entry.batch = entry.batch or saved.get("batch")
            # A crash can come between an answer and the removal of its draft.
            if entry.answered == saved["answered"]:
                entry.draft = Annotation.load(saved["sheet"])
                entry.base = Annotation.load(saved["base"])

    def save(self, entries: Iterable[SessionEntry]) -> None:
        drafts = [
            {
                "task": entry.task,
                "shown": list(entry.shown),
                "request": entry.request,
                "answered": entry.answered,
                "batch": entry.batch,
            }
            | {"repeat": entry.repeat, "sheet": entry.draft.dump(), "base": entry.base.dump()}
            for entry in entries
            if entry.draft and entry.draft != entry.base
        ]
        if drafts != self._saved:
            self._store.set_local(self._key, drafts)
            self._saved = drafts


class RulingNotes:
    """The reasons that a lead has typed for rulings that are not made yet."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unwritten: dict[tuple[str, Item], str] = {}

    def get(self, task: str, item: Item) -> str:
        return (self._stored() | self._unwritten).get((task, item), "")

    def set(self, task: str, item: Item, note: str) -> None:
        """`save` puts it on disk. An empty note is forgotten."""
        self._unwritten[task, item] = note

    def save(self) -> None:
        if not self._unwritten:
            return
        notes = (self._stored() | self._unwritten).items()
        saved = [{"task": task, "item": item, "note": note} for (task, item), note in notes if note]
        self._store.set_local(_RULING_NOTES, saved)
        self._unwritten.clear()

    def _stored(self) -> dict[tuple[str, Item], str]:
        saved = self._store.local(_RULING_NOTES) or []
        return {(each["task"], tuple(each["item"])): each["note"] for each in saved}

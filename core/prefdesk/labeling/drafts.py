"""Unfinished sheets, kept outside the project's history so that a crash loses none."""

from collections.abc import Callable, Iterable

from prefdesk.labeling.sheet import Sheet
from prefdesk.labeling.turns import Turn
from prefdesk.model.content import Json
from prefdesk.store.store import Store


class Drafts:
    def __init__(self, store: Store, annotator: str) -> None:
        self._store, self._key = store, f"drafts {annotator}"
        self._kept: list[Json] = store.local(self._key) or []

    def restore(self, place: Callable[[Turn], Turn]) -> None:
        """`place` gives the sitting's own turn for an item."""
        for kept in reversed(self._kept):
            shown, repeat = tuple(kept["shown"]), kept.get("repeat", False)
            turn = place(Turn(kept["task"], shown, kept["request"], repeat=repeat))
            # A crash can come between an answer and the removal of its draft.
            if turn.answered == kept["answered"]:
                turn.draft, turn.base = Sheet.load(kept["sheet"]), Sheet.load(kept["base"])

    def keep(self, turns: Iterable[Turn]) -> None:
        drafts = [
            {"task": t.task, "shown": list(t.shown), "request": t.request, "answered": t.answered}
            | {"repeat": t.repeat, "sheet": t.draft.dump(), "base": t.base.dump()}
            for t in turns
            if t.draft and t.draft != t.base
        ]
        if drafts != self._kept:
            self._store.set_local(self._key, drafts)
            self._kept = drafts

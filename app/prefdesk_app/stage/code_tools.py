"""The actions on the sides' code: enlarging a preview, and comparing line by line."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.stage.side import SideCard
from prefdesk_app.viewers.previews.dialog import PreviewDialog
from prefdesk_app.viewers.previews.documents import MarkupDocument


class CodeTools:
    """Opens the dialogs that show the code of a stage's sides."""

    def __init__(self, stage: QWidget, sides: Callable[[], Sequence[SideCard]]) -> None:
        self._stage = stage
        self._sides = sides

    def handlers(self, current: Callable[[], SideCard]) -> Handlers:
        """`current` gives the keyboard's side."""
        found: Handlers = {}
        if len(self._texts()) > 1:
            found["compare_code"] = lambda: self._compare(current())
        if any(side.view.previews.documents for side in self._texts()):
            found["preview"] = lambda: self._enlarge(current(), None)
        return found

    def watch(self, side: SideCard) -> None:
        side.view.previews.enlarge = partial(self._enlarge, side)

    def _texts(self) -> list[SideCard]:
        return [side for side in self._sides() if side.is_text]

    def _compare(self, current: SideCard) -> None:
        from prefdesk_app.viewers.comparison.dialog import ComparisonDialog  # rarely needed

        sides = self._texts()
        first = sides.index(current) if current in sides else 0
        ComparisonDialog(self._stage, {s.letter: s.view.steps for s in sides}, first).open()

    def _enlarge(self, current: SideCard, clicked: MarkupDocument | None) -> None:
        """Without a clicked document, the side's first."""
        documents = [
            (side, document) for side in self._texts() for document in side.view.previews.documents
        ]
        if documents:
            wanted = (
                n
                for n, (side, document) in enumerate(documents)
                if side is current and clicked in (None, document)
            )
            named = [(f"Side {side.letter}", document) for side, document in documents]
            PreviewDialog(self._stage, named, next(wanted, 0)).open()

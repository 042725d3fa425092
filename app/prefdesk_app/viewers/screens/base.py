"""What a stage knows of the viewer of a GUI agent's trace, without loading it."""

from typing import TYPE_CHECKING

from prefdesk.domain.region import Region
from prefdesk_app.viewers.base import Viewer, ViewerContext
from prefdesk_app.viewers.text import TextViewer

if TYPE_CHECKING:
    from prefdesk.media.screens.trace import Screen


class TraceViewer(Viewer):
    """A viewer that wraps its card's text viewer, and shows one screen at a time beside it."""

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__(name, context)
        self.screens: list[Screen] = []
        self.index = 0
        self.position = 0  # as `index`, but it counts on past the ends, in step with other sides
        self._text: TextViewer | None = None

    @property
    def text(self) -> TextViewer:
        assert self._text is not None
        return self._text

    @property
    def keeps_selection(self) -> bool:
        return self.has_picture and not self.text.selection()

    def wrap(self, text: TextViewer) -> None:
        """Takes the card's text viewer in, until the card takes it back."""
        self._text = text
        text.setParent(self)
        text.show()

    def selection(self) -> Region | None:
        return self.text.selection() or self.drawing()

    def drawing(self) -> Region | None:
        """A box or a mask that is not marked yet, on any of its screens."""
        raise NotImplementedError

    def go_to_screen(self, position: int) -> None:
        raise NotImplementedError

    def show_screens(self, shown: bool) -> None:
        """Without them, the text has all the room."""
        raise NotImplementedError

    def show_picture_at(self, step: int, part: int) -> None:
        raise NotImplementedError

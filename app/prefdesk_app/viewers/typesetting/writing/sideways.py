"""What a view needs of a table or a formula that may be wider than it is."""

from typing import Protocol

from PySide6.QtCore import QRectF
from PySide6.QtGui import QTextDocument

BAR_HEIGHT = 12


class WideItem(Protocol):
    """Something that scrolls sideways by itself, while the prose around it stays."""

    name: str  # for screen readers
    offset: int

    def overflow(self) -> int:
        """How many pixels of it do not fit."""

    def area(self) -> QRectF:
        """What shows of it, in the document. Its last `BAR_HEIGHT` pixels are left for a bar."""

    def scroll_to(self, offset: int) -> None: ...


def room(document: QTextDocument, margins: float) -> float:
    """The width that is left for a block with these margins of its own."""
    frame = document.rootFrame().frameFormat()
    return max(document.textWidth() - frame.leftMargin() - frame.rightMargin() - margins - 2, 60)

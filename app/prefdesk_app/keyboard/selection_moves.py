"""What each arrow key does to a selection, alone and with Shift and Alt."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

# Each arrow's steps across and down.
_DIRECTIONS = {"Right": (1, 0), "Left": (-1, 0), "Down": (0, 1), "Up": (0, -1)}


@dataclass(frozen=True)
class SelectionMove:
    """An arrow key's effect on a span or a box."""

    arrow: str
    extends: bool  # it moves one end or corner, and not the whole
    is_fine: bool  # by a character, a line or a pixel

    @property
    def name(self) -> str:
        verb = "extend" if self.extends else "select"
        return f"{verb}_{self.arrow.lower()}" + "_finely" * self.is_fine

    @property
    def key(self) -> str:
        return "Alt+" * self.is_fine + "Shift+" * self.extends + self.arrow

    @property
    def text(self) -> str:
        if self.extends:
            return f"Extend a {self.unit} {self.arrow.lower()}"
        return f"{self.unit.capitalize()} {self.arrow.lower()}"

    @property
    def is_plain(self) -> bool:
        return not (self.extends or self.is_fine)

    @property
    def across(self) -> int:
        return _DIRECTIONS[self.arrow][0]

    @property
    def down(self) -> int:
        return _DIRECTIONS[self.arrow][1]

    @property
    def unit(self) -> Literal["character", "word", "sentence", "line"]:
        if self.across:
            return "character" if self.is_fine else "word"
        return "line" if self.is_fine else "sentence"


_MOVES = (
    SelectionMove(arrow, extends, is_fine)
    for extends, is_fine, arrow in product((False, True), (False, True), _DIRECTIONS)
)
SELECTION_MOVES = {move.name: move for move in _MOVES}

"""A view's folds: which were written, what each hides, and which the reader has opened."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from prefdesk.domain.steps import Step
from prefdesk_app.viewers.diff import TextSpan

# Painting a megabyte takes seconds, so long text comes a piece at a time.
CHUNK_CHARACTERS = 20_000
MOST_CHARACTERS = 5 * CHUNK_CHARACTERS  # before the reader has to ask for more


@dataclass(frozen=True)
class Fold:
    """A line that opens and closes some whole steps, or a stretch of one part."""

    name: str
    covers: range | TextSpan
    is_open: bool
    position: int  # of its line, in the document

    def hides(self, target: TextSpan | int) -> bool:
        covers = self.covers
        if self.is_open:
            return False
        if isinstance(covers, range):
            return (target if isinstance(target, int) else target.step) in covers
        if isinstance(target, int) or (target.step, target.part) != (covers.step, covers.part):
            return False
        return target.start < covers.end and max(target.end, target.start + 1) > covers.start


@dataclass
class FoldState:
    """What the reader has opened or closed in one view, until it shows other steps."""

    budget: int = CHUNK_CHARACTERS  # the most characters to write
    opened: dict[str, bool] = field(default_factory=dict)  # by the name of each fold
    written: dict[str, Fold] = field(default_factory=dict)  # those in the document now

    @classmethod
    def for_steps(cls, steps: Sequence[Step]) -> Self:
        """A long trace starts with a larger budget."""
        return cls(min(CHUNK_CHARACTERS * max(len(steps) // 4, 1), MOST_CHARACTERS))

    def room(self, *, unfolded: bool) -> int:
        return max(self.budget, MOST_CHARACTERS) if unfolded else self.budget

    def show_more(self, *, unfolded: bool) -> None:
        self.budget = 4 * self.room(unfolded=unfolded)

    def make_room_for(self, target: TextSpan | int, steps: Sequence[Step]) -> None:
        """Raises the budget, so that it reaches a little beyond a stretch or a step."""
        step = target if isinstance(target, int) else target.step
        needed = sum(len(part.text) for earlier in steps[: step + 1] for part in earlier.parts)
        if isinstance(target, TextSpan):
            needed -= len(steps[step].parts[target.part].text) - target.end
        self.budget = max(self.budget, needed + CHUNK_CHARACTERS // 10)

    def set_open(self, name: str, is_open: bool) -> None:
        self.opened[name] = is_open
        if is_open:
            self.budget = max(self.budget, MOST_CHARACTERS)

    def open_over(self, target: TextSpan | int) -> bool:
        """Opens the written folds that hide a stretch or a step. False if there are none."""
        names = [fold.name for fold in self.written.values() if fold.hides(target)]
        for name in names:
            self.set_open(name, True)
        return bool(names)

"""A view's folds: which were written, what each hides, and which the reader has opened."""

from dataclasses import dataclass, field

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

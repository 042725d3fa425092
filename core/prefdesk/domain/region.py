"""A piece of a trajectory: a step, a span, a box, a mask or a time range."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import model_validator

from prefdesk.domain.media_kinds import MEDIA_KINDS, kinds_with
from prefdesk.domain.steps import TEXT_KINDS, Step
from prefdesk.domain.value import Index, Number, Value
from prefdesk.errors import BadInput
from prefdesk.system.wording import count

_WITH_TIME = kinds_with("time")
_WITH_BOX = kinds_with("box")
_WITH_MASK = kinds_with("mask")


class Mask(Value):
    """COCO's uncompressed run lengths over the upright image."""

    size: tuple[Index, Index]
    counts: tuple[Index, ...]

    @model_validator(mode="after")
    def _covers_the_image(self) -> Self:
        height, width = self.size
        if not height * width or sum(self.counts) != height * width:
            raise ValueError(f"has counts that add up to {sum(self.counts)}, not {height}x{width}")
        return self


class Region(Value):
    """A place in a trajectory: a step or a part, narrowed by at most one shape."""

    step: Index | None = None
    part: Index | None = None
    span: tuple[Index, Index] | None = None
    box: tuple[Number, Number, Number, Number] | None = None
    mask: Mask | None = None
    time: tuple[Number, Number] | None = None

    @model_validator(mode="after")
    def _is_one_shape(self) -> Self:
        if self.step is None and self.time is None:
            raise ValueError("needs a 'step' or a 'time'")
        if (self.span and (self.box or self.mask or self.time)) or (self.box and self.mask):
            raise ValueError("mixes shapes that do not go together")
        if self.span and self.span[0] > self.span[1]:
            raise ValueError(f"has a span that ends before it starts: {list(self.span)}")
        if self.time and not 0 <= self.time[0] <= self.time[1]:
            raise ValueError(f"has a time that does not run forwards from 0: {list(self.time)}")
        if self.box:
            x0, y0, x1, y1 = self.box
            if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
                raise ValueError(
                    "needs a box of fractions from 0 to 1, with x0 < x1 and y0 < y1, "
                    f"not {list(self.box)}"
                )
        return self

    @classmethod
    def inside(cls, steps: Sequence[Step], step: int, part: int, **shape: Any) -> Self:
        """Names the part only where the shape alone would lead to another."""
        kinds = TEXT_KINDS if "span" in shape else MEDIA_KINDS
        is_first = not any(earlier.kind in kinds for earlier in steps[step].parts[:part])
        return cls(step=step, part=None if is_first else part, **shape)

    def locate(self, steps: Sequence[Step]) -> int:
        """The number of the part that it lies in: `part`, or else the first that has its shape."""
        number = self.step or 0
        if number >= len(steps):
            raise BadInput(f"there is no step {number}: it has {count(len(steps), 'step')}")
        parts = list(enumerate(steps[number].parts))
        if self.part is not None:
            if self.part >= len(parts):
                raise BadInput(f"step {number} has no part {self.part}")
            parts = [parts[self.part]]
        for shape, kinds, needed in (
            (self.span, TEXT_KINDS, "text for a span"),
            (self.time, _WITH_TIME, "clip or recording for a time range"),
            (self.box, _WITH_BOX, "picture for a box or a mask"),
            (self.mask, _WITH_MASK, "picture for a box or a mask"),
        ):
            parts = [(n, part) for n, part in parts if not shape or part.kind in kinds]
            if not parts:
                raise BadInput(f"step {number} has no {needed}")
        place, part = parts[0]
        if self.span and self.span[1] > len(part.text):
            raise BadInput(
                f"span {list(self.span)} runs past the end of the text, "
                f"which has {count(len(part.text), 'character')}"
            )
        return place

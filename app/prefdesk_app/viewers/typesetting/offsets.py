"""The map between a Qt document's positions and the stored text's offsets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from prefdesk_app.viewers.diff import TextSpan

Place = tuple[int, int]  # a step and a part


def utf16_length(text: str) -> int:
    """Qt counts UTF-16 units, where the store counts code points."""
    return len(text.encode("utf-16-le")) // 2


@dataclass(frozen=True, slots=True)
class Fragment:
    """A slice of the stored text, and where it is shown.

    An atomic one, such as a formula, is a single position that stands for all of its slice. Any
    other is shown character for character.
    """

    position: int
    start: int
    text: str
    atomic: bool = False

    @property
    def end(self) -> int:
        return self.position + (1 if self.atomic else utf16_length(self.text))

    def positions(self, start: int, end: int) -> tuple[int, int]:
        """Of a range of the stored text, rounded outwards."""
        start, end = max(start - self.start, 0), max(end - self.start, 0)
        if self.atomic:
            return self.position + (start >= len(self.text)), self.position + (end > 0)
        return (
            self.position + utf16_length(self.text[:start]),
            self.position + utf16_length(self.text[:end]),
        )

    def offset(self, position: int, half: int) -> int:
        """In the stored text. `half` is what half an emoji counts for."""
        if self.atomic:
            return self.start + (len(self.text) if position > self.position else 0)
        units = self.text.encode("utf-16-le")[: max(position - self.position, 0) * 2]
        whole = units.decode("utf-16-le", "ignore")
        splits_a_pair = utf16_length(whole) * 2 < len(units)
        return self.start + len(whole) + (half if splits_a_pair else 0)


class OffsetMap:
    """Where each shown slice of the stored text went."""

    def __init__(self) -> None:
        self._fragments: dict[Place, list[Fragment]] = {}
        self.atoms: dict[int, Fragment] = {}  # by position

    def add(self, place: Place, fragment: Fragment) -> None:
        self._fragments.setdefault(place, []).append(fragment)
        if fragment.atomic:
            self.atoms[fragment.position] = fragment

    def ranges(self, text_span: TextSpan) -> Iterator[tuple[int, int]]:
        """The first and last position of each shown piece of a stretch of stored text."""
        return (f.positions(text_span.start, text_span.end) for f in self._overlapping(text_span))

    def whole(self, text_span: TextSpan) -> TextSpan:
        """A stretch, widened to all of each formula that it has a part of."""
        atoms = [fragment for fragment in self._overlapping(text_span) if fragment.atomic]
        if not atoms:
            return text_span
        start, end = atoms[0].start, atoms[-1].start + len(atoms[-1].text)
        return replace(text_span, start=min(text_span.start, start), end=max(text_span.end, end))

    def positions(self, text_span: TextSpan) -> tuple[int, int] | None:
        """Where a stretch starts and ends, even one of no length. None if none of it is shown."""
        start, end = text_span.start, text_span.end
        touched = [
            fragment
            for fragment in self._fragments.get((text_span.step, text_span.part), [])
            if start <= fragment.start + len(fragment.text) and end >= fragment.start
        ]
        # Neighbours in the stored text may be a line apart, as around a displayed formula.
        while len(touched) > 1 and touched[1].start == start < end:
            touched.pop(0)
        while len(touched) > 1 and touched[-2].start + len(touched[-2].text) == end:
            touched.pop()
        if not touched:
            return None
        return touched[0].positions(start, end)[0], touched[-1].positions(start, end)[1]

    def text_span(self, anchor: int, position: int) -> TextSpan | None:
        """The stored text under a selection, within the part nearest to where it began."""
        low, high = sorted((anchor, position))
        found = []
        for place, fragments in self._fragments.items() if low < high else ():
            # Markup at either end is left out, since it has no position of its own.
            touched = [p for p in fragments if p.position <= high and p.end >= low]
            while len(touched) > 1 and touched[0].end == touched[1].position == low:
                touched.pop(0)
            while len(touched) > 1 and touched[-1].position == touched[-2].end == high:
                touched.pop()
            if touched:
                start, end = touched[0].offset(low, 0), touched[-1].offset(high, 1)
                if start < end:
                    found.append((touched[0].position, TextSpan(*place, start, end)))
        found.sort(key=lambda each: each[0], reverse=position < anchor)
        return found[0][1] if found else None

    def _overlapping(self, text_span: TextSpan) -> list[Fragment]:
        start, end = text_span.start, text_span.end
        return [
            fragment
            for fragment in self._fragments.get((text_span.step, text_span.part), [])
            if fragment.start < end
            and max(start, fragment.start) < min(end, fragment.start + len(fragment.text))
        ]

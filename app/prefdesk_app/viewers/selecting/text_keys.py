"""Moving, extending and widening a text view's selection, as the keys do it."""

import string
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from PySide6.QtCore import QPoint

from prefdesk.domain.region import Region
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.selecting.units import (
    Unit,
    paragraph_around,
    runs_right_to_left,
    snapped,
    units_from,
)
from prefdesk_app.viewers.text import RegionTextView

_MARKUP = string.punctuation + string.whitespace
_FIRST_LINE = 10  # how far down the first line that can be read lies


class TextSelector:
    """Changes a view's selection, starting from it, or else from its active region.

    Units come from the stored text. What is folded is opened, and hidden markup is passed over.
    Each method says whether it found something to select.
    """

    def __init__(self, view: RegionTextView) -> None:
        self._view = view
        region = view.selection() or next((p.region for p in view.regions if p.active), None)
        self._span = view.text_span(region) if region else None
        self._step = region.step if region and not region.span else None

    @property
    def reads_right_to_left(self) -> bool:
        """Of the whole message, so that a key keeps its direction through a quotation."""
        here = self._span or self._first_in_view()
        return here is not None and runs_right_to_left(self._text(here)[:1000])

    def move(self, unit: Unit, *, forward: bool) -> bool:
        """Selects the next unit. After scrolling away, that is the first one in view."""
        if self._step is not None:
            places = [place for place in self._places() if place[0] >= self._step]
            start = TextSpan(*places[0], 0, 0) if places else None
        elif self._span and self._view.is_in_view(self._span):
            start = self._span
            if self._is_made_of(start, unit):
                offset = start.start if forward else start.end
                start = replace(start, start=offset, end=offset)
        else:
            start = self._first_in_view()
            forward = True
        for span in self._units_from(start, unit, forward=forward) if start else ():
            word = self._view.as_shown(span) or span
            if unit == "word" and _is_punctuation(self._text(word)[word.start : word.end]):
                continue
            if self._unfold(span) and self._select(span, shows=span):
                return True
        return False

    def extend(self, unit: Unit, *, forward: bool) -> bool:
        """Moves one end. Where that would leave nothing, the other end moves instead."""
        if self._step is not None and unit in ("sentence", "line"):
            return self._extend_steps(self._step, 1 if forward else -1)
        span = self._span
        if span is None:
            return self.move(unit, forward=True)
        shrinks = forward == self._view.holds_start
        if shrinks and self._shrink(span, unit, forward=forward):
            return True
        offset = span.end if forward else span.start
        for start, end in units_from(self._text(span), unit, offset, forward=forward):
            added = replace(span, start=start, end=end)
            grown = replace(span, start=min(start, span.start), end=max(end, span.end))
            if self._unfold(added) and self._select(grown, shows=added, holds_start=not forward):
                return True
        return False

    def widen(self) -> bool:
        """To the sentence, and then the line, the paragraph and the step."""
        span = self._span
        if span is None:
            return self._view.step is None and self.move("sentence", forward=True)
        text, ends = self._text(span), (span.start, span.end)
        for start, end in (
            snapped(text, ends, "sentence"),
            snapped(text, ends, "line"),
            paragraph_around(text, ends),
        ):
            wider = replace(span, start=min(start, span.start), end=max(end, span.end))
            if self._select(wider, shows=wider):
                return True
        self._view.select(Region(step=span.step))
        return True

    def swap_ends(self) -> bool:
        """Makes the keys move the other end."""
        span = self._span
        if span is None:
            return False
        holds_start = not self._view.holds_start
        offset = span.start if holds_start else span.end - 1
        self._view.bring_into_view(replace(span, start=offset, end=offset + 1))
        self._view.select_span(span, holds_start=holds_start)
        return True

    def _is_made_of(self, span: TextSpan, unit: Unit) -> bool:
        """Whether a move goes into the selection: by word into sentences, by character into any."""
        view = self._view
        if unit in ("sentence", "line") or not view.textCursor().hasSelection():
            return False
        text, ends = self._text(span), (span.start, span.end)
        wholes = snapped(text, ends, "sentence"), snapped(text, ends, "line")
        return unit == "character" or any(
            view.as_shown(TextSpan(span.step, span.part, *whole)) == span for whole in wholes
        )

    def _shrink(self, span: TextSpan, unit: Unit, *, forward: bool) -> bool:
        offset = span.start if forward else span.end
        for start, end in units_from(self._text(span), unit, offset, forward=forward):
            rest = replace(span, start=start) if forward else replace(span, end=end)
            if rest.start >= rest.end:
                break
            edge = replace(span, start=start, end=end)
            is_smaller = rest.end - rest.start < span.end - span.start
            if is_smaller and self._unfold(edge) and self._select(rest, edge, holds_start=forward):
                return True
        return False

    def _extend_steps(self, step: int, by: int) -> bool:
        view = self._view
        if not 0 <= step + by < len(view.steps):
            return False
        anchor = step if view.step_anchor is None else view.step_anchor
        view.bring_into_view(step + by)
        view.select(Region(step=step + by))
        view.step_anchor = anchor
        return True

    def _select(self, span: TextSpan, shows: TextSpan, *, holds_start: bool = False) -> bool:
        """False if on screen it is what was selected before: markup and formulas make it so."""
        view = self._view
        shown = view.as_shown(span)
        if shown is None or (self._span and shown == view.as_shown(self._span)):
            return False
        view.select_span(shown, holds_start=holds_start)
        edges = view.as_shown(shows) or shown
        view.bring_into_view(replace(edges, start=edges.end - 1))
        view.bring_into_view(edges)
        return True

    def _unfold(self, span: TextSpan) -> bool:
        """Says whether any of it is shown. Bare punctuation opens no fold: it may be markup."""
        view = self._view
        words = self._text(span)[span.start : span.end]
        first = span.end - len(words.lstrip(_MARKUP))
        last = span.start + len(words.rstrip(_MARKUP)) - 1
        for offset in (first, last) if first <= last else ():  # a fold may begin inside it
            character = replace(span, start=offset, end=offset + 1)
            if not view.as_shown(character):
                view.bring_into_view(character)
        return view.as_shown(span) is not None

    def _units_from(self, start: TextSpan, unit: Unit, *, forward: bool) -> Iterator[TextSpan]:
        """On through the other parts and steps."""
        places = self._places()
        index = places.index((start.step, start.part))
        for step, part in places[index:] if forward else places[index::-1]:
            text = self._view.steps[step].parts[part].text
            if (step, part) == places[index]:
                offset = start.end if forward else start.start
            else:
                offset = 0 if forward else len(text)
            for span in units_from(text, unit, offset, forward=forward):
                yield TextSpan(step, part, *span)

    def _places(self) -> list[tuple[int, int]]:
        """The steps and parts that have text, in the order on screen: a step's thinking first."""
        return [
            (number, place)
            for number, step in enumerate(self._view.steps)
            for place, part in sorted(enumerate(step.parts), key=lambda p: p[1].kind != "thinking")
            if not part.media
        ]

    def _first_in_view(self) -> TextSpan | None:
        """A span of no length. Where all is folded, it lies at the start of the first part."""
        view = self._view
        corners = QPoint(0, _FIRST_LINE), QPoint(view.viewport().width(), _FIRST_LINE)
        top = min(view.cursorForPosition(corner).position() for corner in corners)
        if rest := view.typesetter.text_span(top, view.document().characterCount() - 1):
            return replace(rest, end=rest.start)
        return next((TextSpan(*place, 0, 0) for place in self._places()), None)

    def _text(self, span: TextSpan) -> str:
        return self._view.steps[span.step].parts[span.part].text


def _is_punctuation(word: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in word)

"""Writes steps into a document, with their captions and folds."""

from collections.abc import Callable, Sequence

from PySide6.QtGui import QTextDocument

from prefdesk.domain.steps import Part, Step
from prefdesk.domain.thinking import leading_thought
from prefdesk.system.wording import count
from prefdesk_app.viewers.base import FoldedPrefix, TextOptions
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.transcript.cuts import LONG_CHARACTERS, Cutter
from prefdesk_app.viewers.transcript.folds import CHUNK_CHARACTERS, Fold, FoldState
from prefdesk_app.viewers.transcript.lengths import text_length
from prefdesk_app.viewers.typesetting.markup import (
    Span,
    markdown_blocks,
    output_blocks,
    plain_lines,
)
from prefdesk_app.viewers.typesetting.typesetter import Place, Typesetter

CAPTIONS = {"thinking": "Thinking", "tool_call": "Tool call", "tool_result": "Result"}
# A part starts folded if it has more characters than this.
_FOLD_ABOVE = {"tool_result": 160}
_SHORT = 600
_CLOSER_ABOVE = 1_500  # thinking of more characters can also be closed from its end


class TranscriptWriter:
    """Writes a view's steps through a `Typesetter`, once.

    Text beyond the budget is left out, under one "Show more" line. The ending is always written.
    """

    def __init__(
        self,
        document: QTextDocument,
        typesetter: Typesetter,
        options: TextOptions,
        folds: FoldState,
        write_picture: Callable[[Part, Place], None],
    ) -> None:
        self._document = document
        self._typesetter = typesetter
        self._options = options
        self._folds = folds
        self._write_picture = write_picture
        self._steps: Sequence[Step] = ()
        self._room = folds.room(unfolded=options.unfolded)
        self._left_out = 0
        self._is_in_last_part = False

    def write(self, steps: Sequence[Step], folded_prefix: FoldedPrefix) -> None:
        self._steps = steps
        self._folds.written = {}
        self._write_steps(folded_prefix)
        self._offer_more()

    def _write_steps(self, folded_prefix: FoldedPrefix) -> None:
        hidden = folded_prefix.steps
        if hidden and self._fold("opening", folded_prefix.words, range(hidden)):
            hidden = 0
        for number in range(hidden, len(self._steps)):
            if self._has_room_for(number):
                with self._typesetter.step(number):
                    self._introduce(number, is_first=number <= folded_prefix.steps)
                    self._parts(number)

    def _is_open(self, name: str, usually_open: bool) -> bool:
        return self._folds.opened.get(name, usually_open or self._options.unfolded)

    def _fold(
        self, name: str, words: str, covers: range | TextSpan, usually_open: bool = False
    ) -> bool:
        """Writes a fold's line, and says whether it is open."""
        is_open = self._is_open(name, usually_open)
        arrow, verb = ("▾", "close") if is_open else ("▸", "open")
        self._typesetter.caption(f"{arrow} {words}", above=12, link=f"{verb}:{name}")
        position = self._document.lastBlock().position()
        self._folds.written[name] = Fold(name, covers, is_open, position)
        return is_open

    def _has_room_for(self, number: int) -> bool:
        if number == len(self._steps) - 1:
            self._resume()
        if self._left_out:
            self._left_out += sum(len(part.text) for part in self._steps[number].parts)
        return not self._left_out

    def _introduce(self, number: int, *, is_first: bool) -> None:
        """A call's own line says what it is, and one speaker is introduced once."""
        step = self._steps[number]
        before = None if is_first else self._steps[number - 1]
        speaks = any(part.kind not in CAPTIONS for part in step.parts)
        lone = len(self._steps) == 1 and step.role in ("assistant", "user")
        if speaks and not lone and not (before and before.role == step.role):
            self._typesetter.caption(step.role.upper(), above=12)
        elif speaks and before:
            self._typesetter.space(12)

    def _parts(self, number: int) -> None:
        parts = sorted(enumerate(self._steps[number].parts), key=lambda p: p[1].kind != "thinking")
        for place, part in parts:
            self._is_in_last_part = number == len(self._steps) - 1 and place == parts[-1][0]
            self._resume_at_ending()
            if self._left_out:
                self._left_out += len(part.text)
            else:
                self._part(part, (number, place))

    def _part(self, part: Part, place: Place) -> None:
        text = part.text
        if part.media:
            self._write_picture(part, place)
        elif part.kind == "thinking":
            self._thinking(text, place, (0, len(text)))
        elif part.kind != "text":
            self._folded(part, place)
        elif not text.strip():
            self._typesetter.aside("Only white space" if text else "Empty")
        elif self._options.raw or not (found := leading_thought(text)):
            self._answer(text, place, (0, len(text)))
        else:
            thought, answer = found
            self._thinking(text, place, thought, is_unfinished=answer is None)
            if answer is None:
                self._typesetter.aside("It ends inside its thought, and gives no answer")
            elif answer == len(text) and self._is_in_last_part:
                self._typesetter.aside("It gives no answer")
            elif answer < len(text):
                self._resume_at_ending()
                self._answer(text, place, (answer, len(text)))

    def _thinking(
        self, text: str, place: Place, span: Span, *, is_unfinished: bool = False
    ) -> None:
        name = "{}-{}".format(*place)
        thought = text[slice(*span)]
        with self._typesetter.box():
            if not thought.strip():
                self._typesetter.caption("Thinking · empty", above=12)
                return
            words = f"Thinking · {text_length(thought)}"
            usually_open = is_unfinished and len(thought) <= _SHORT
            if self._fold(name, words, TextSpan(*place, *span), usually_open):
                self._text(text, place, span)
                self._offer_more()
                if len(thought) > _CLOSER_ABOVE:
                    self._typesetter.caption("▴ Fold the thinking", above=6, link=f"close:{name}")

    def _folded(self, part: Part, place: Place) -> None:
        size = len(part.text)
        lines = part.text.count("\n", 0, size - 1) + 1
        amount = count(lines, "line") if lines > 1 else count(size, "character")
        words = f"{CAPTIONS.get(part.kind, '')} {part.name}".strip() + (
            f" · {amount}" if size > 80 else ""
        )
        name = "{}-{}".format(*place)
        usually_open = size <= _FOLD_ABOVE.get(part.kind, _SHORT)
        with self._typesetter.box():
            if self._fold(name, words, TextSpan(*place, 0, size), usually_open):
                span = self._take(part.text, (0, size))
                blocks = output_blocks(part.text, span, raw=self._options.raw)
                self._typesetter.write(blocks, part.text, place)

    def _answer(self, text: str, place: Place, span: Span) -> None:
        """A long reply starts with its middle folded. Code and tables alone do not make it long."""
        size = span[1] - span[0]
        cutter = Cutter(text, span) if size > LONG_CHARACTERS else None
        parts = cutter.three_parts() if cutter else None
        if not cutter or not parts:
            self._text(text, place, span)
            return
        is_long = cutter.prose_characters > LONG_CHARACTERS or size > CHUNK_CHARACTERS
        is_reply = self._steps[place[0]].role == "assistant"
        start = span[0]
        is_open = True
        if is_long and is_reply and not (self._options.raw or self._options.unfolded):
            self._text(text, place, parts.head)
            words = f"Middle of the reply · {text_length(text[slice(*parts.middle)])}"
            name = "middle-{}-{}".format(*place)
            with self._typesetter.box():
                is_open = self._fold(name, words, TextSpan(*place, *parts.middle))
            start = parts.middle[0]
        if is_open and parts.middle[1] - start <= self._room:
            self._room = max(self._room, min(span[1] - start, self._room + CHUNK_CHARACTERS))
            self._text(text, place, (start, span[1]))
            return
        if is_open:
            self._text(text, place, (start, parts.middle[1]))
        self._resume_at_ending()
        self._text(text, place, parts.tail)

    def _text(self, text: str, place: Place, span: Span) -> None:
        start, end = self._take(text, span)
        if start < end and self._options.raw:
            self._typesetter.write(plain_lines(text, (start, end)), text, place)
        elif start < end:
            self._typesetter.write(markdown_blocks(text, (start, end)), text, place)

    def _take(self, text: str, span: Span) -> Span:
        """As much of it as there is still room for."""
        start, end = span
        if end - start <= self._room:
            self._room -= end - start
            return span
        cut = start
        if self._room:
            reach = min(start + self._room + 2 * CHUNK_CHARACTERS, end)
            cut = Cutter(text, (start, reach)).cut_near(start + self._room, CHUNK_CHARACTERS)
        self._room = 0
        self._left_out += end - cut
        return start, cut

    def _resume_at_ending(self) -> None:
        if self._is_in_last_part:
            self._resume()

    def _resume(self) -> None:
        self._offer_more()
        self._room = max(self._room, CHUNK_CHARACTERS)

    def _offer_more(self) -> None:
        if self._left_out:
            more = f"Show more ({count(self._left_out, 'character')} left)"
            self._typesetter.caption(more, above=10, link="more:")
            self._left_out = 0

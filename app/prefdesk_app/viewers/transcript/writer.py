"""Writes steps into a document, with their captions and folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from prefdesk.domain.steps import Part, Step
from prefdesk.domain.thinking import OPEN, split_thinking
from prefdesk.system.wording import count
from prefdesk_app.viewers.base import FoldedPrefix, TextOptions
from prefdesk_app.viewers.typesetting.markup import (
    Span,
    leading_thoughts,
    markdown_blocks,
    plain_lines,
)
from prefdesk_app.viewers.typesetting.typesetter import Place, Typesetter

# Painting a megabyte takes seconds, so long text comes a piece at a time.
CHUNK_CHARACTERS = 20_000
_CAPTIONS = {"thinking": "Thinking", "tool_call": "Tool call", "tool_result": "Result"}
# A part starts folded if it has more characters than this.
_FOLD_ABOVE = {"thinking": 0, "tool_result": 160}


@dataclass
class FoldState:
    """What the reader has opened or closed in one view, until it shows other steps."""

    opened: dict[str, bool] = field(default_factory=dict)  # by the name of each fold
    budget: int = CHUNK_CHARACTERS  # the most characters to write


class TranscriptWriter:
    """Writes a view's steps through a `Typesetter`, once."""

    def __init__(
        self,
        typesetter: Typesetter,
        options: TextOptions,
        folds: FoldState,
        write_picture: Callable[[Part, Place], None],
    ) -> None:
        self._typesetter = typesetter
        self._options = options
        self._folds = folds
        self._write_picture = write_picture
        self._steps: Sequence[Step] = ()
        self._folded_prefix = FoldedPrefix()
        self._room = folds.budget
        self._left_out = 0

    def write(self, steps: Sequence[Step], folded_prefix: FoldedPrefix) -> None:
        self._steps = steps
        self._folded_prefix = folded_prefix
        hidden = folded_prefix.steps
        if hidden and self._fold("opening", folded_prefix.words, False):
            hidden = 0
        for number, step in list(enumerate(steps))[hidden:]:
            with self._typesetter.step(number):
                self._step(number, step)
        if self._left_out:
            more = f"Show more ({count(self._left_out, 'character')} left)"
            self._typesetter.caption(more, above=10, link="more:")

    def _fold(self, name: str, words: str, usually_open: bool) -> bool:
        """Writes a fold's line, and says whether it is open."""
        is_open = self._folds.opened.get(name, usually_open or self._options.unfolded)
        arrow, verb = ("▾", "close") if is_open else ("▸", "open")
        self._typesetter.caption(f"{arrow} {words}", above=12, link=f"{verb}:{name}")
        return is_open

    def _step(self, number: int, step: Step) -> None:
        if self._left_out:
            self._left_out += sum(len(part.text) for part in step.parts)
            return
        # A call's own line says what it is, and one speaker is introduced once.
        before = self._steps[number - 1] if number > self._folded_prefix.steps else None
        speaks = any(part.kind not in _CAPTIONS for part in step.parts)
        lone = len(self._steps) == 1 and step.role in ("assistant", "user")
        if speaks and not lone and not (before and before.role == step.role):
            self._typesetter.caption(step.role.upper(), above=12)
        elif speaks and before:
            self._typesetter.space(12)
        for place, part in sorted(enumerate(step.parts), key=lambda p: p[1].kind != "thinking"):
            self._part(part, (number, place))

    def _part(self, part: Part, place: Place) -> None:
        text = part.text
        if part.media:
            self._write_picture(part, place)
        elif part.kind != "text":
            self._folded(part, place, (0, len(text)))
        elif not text.strip():
            self._typesetter.aside("Only white space" if text else "Empty")
        elif self._options.raw:
            self._typesetter.write(plain_lines(text, self._take((0, len(text)))), text, place)
        else:
            thoughts, start = leading_thoughts(text) or (None, 0)
            if thoughts:
                self._folded(Part("thinking", text), place, thoughts)
            self._typesetter.write(
                markdown_blocks(text, self._take((start, len(text)))), text, place
            )
            if text.lstrip().startswith(OPEN) and split_thinking(text).unfinished:
                self._typesetter.aside("It ends inside its thought, and gives no answer")

    def _folded(self, part: Part, place: Place, span: Span) -> None:
        size = span[1] - span[0]
        lines = part.text.count("\n", span[0], span[1] - 1) + 1
        amount = count(lines, "line") if lines > 1 else count(size, "character")
        words = f"{_CAPTIONS.get(part.kind, '')} {part.name}".strip() + (
            f" · {amount}" if size > 80 else ""
        )
        with self._typesetter.box():
            if self._fold("{}-{}".format(*place), words, size <= _FOLD_ABOVE.get(part.kind, 600)):
                thinks = part.kind == "thinking"
                shown = plain_lines(part.text, self._take(span), "text" if thinks else "code")
                self._typesetter.write(shown, part.text, place, *(["muted"] if thinks else []))

    def _take(self, span: Span) -> Span:
        """As much of it as there is still room for."""
        size = min(span[1] - span[0], self._room)
        self._room -= size
        self._left_out += span[1] - span[0] - size
        return span[0], span[0] + size

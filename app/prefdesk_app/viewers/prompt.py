"""A task's prompt as steps, and the view that shows as many of its turns as fit."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QLineF
from PySide6.QtGui import QColor, QPainter

from prefdesk.domain.content import to_json
from prefdesk.domain.project_settings import EarlierTurns
from prefdesk.domain.steps import Part, Step
from prefdesk.domain.task import Task
from prefdesk.system.wording import count
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import FoldedPrefix
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.transcript.turns import (
    LAST_GAP,
    TurnMeasure,
    TurnPlan,
    TurnWriter,
    turns_that_fit,
)

_SET_UP = {"tools": "tools", "system": "system prompt", "developer": "system prompt"}


def prompt_steps(task: Task) -> tuple[Sequence[Step], FoldedPrefix]:
    """A task's tools and steps, and the words for all but the last turn."""
    tools = tuple(Part("other", to_json(tool), name="Tool") for tool in task.tools or [])
    steps = (Step("tools", tools), *task.steps) if tools else task.steps
    named = [_SET_UP[step.role] for step in steps[:-1] if step.role in _SET_UP]
    turns = len(steps) - 1 - len(named)
    parts = list(dict.fromkeys(named))
    if turns:
        parts.append(count(turns, "earlier turn"))
    words = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return steps, FoldedPrefix(len(steps) - 1, words.capitalize())


class PromptView(ChatView):
    """A `ChatView` of a prompt, whose earlier turns are open, a line each, or one line together."""

    def __init__(self, media: Path) -> None:
        super().__init__("Prompt", media)
        self.picture_size = 130
        self._plan: TurnPlan | None = None

    @property
    def is_refolded(self) -> bool:
        """Whether the reader has opened or closed anything in it."""
        return bool(self._folds.opened)

    def show_turns(
        self, steps: Sequence[Step], earlier: FoldedPrefix, mode: EarlierTurns, height: int
    ) -> None:
        """Opens what fits into a height. What the reader opened stays, while the steps do."""
        plan = None
        if earlier.steps and mode != "last":
            opened = frozenset(range(earlier.steps))
            if mode == "fit":
                opened = turns_that_fit(steps, TurnMeasure(self.text_font, self.width()), height)
            plan = TurnPlan(opened, self.text_font, self.width())
        is_replanned = plan != self._plan
        self._plan = plan
        if steps != self.steps:
            self.show_steps(steps, earlier)
        elif is_replanned:
            self.redraw()

    def show_last_turn(self) -> None:
        """Scrolls to the turn that the sides answer, with the end of the one before it."""
        if self._plan:
            bar = self.verticalScrollBar()
            top = self.caret(self.position_of(len(self.steps) - 1) or 0).top()
            bar.setValue(bar.value() + int(top) - self.viewport().height() // 2)

    def paint_under(self, painter: QPainter) -> None:
        super().paint_under(painter)
        if self._plan and (last := self.step_area(len(self.steps) - 1)):
            above = round(last.top() + 6 - LAST_GAP / 2) + 0.5
            painter.setPen(QColor(colours().line))
            painter.drawLine(QLineF(0, above, last.right(), above))

    def _writer(self) -> TurnWriter:
        writer = TurnWriter(
            self.document(), self.typesetter, self._options, self._folds, self._picture
        )
        writer.plan = self._plan
        return writer

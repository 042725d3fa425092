"""The card under a worked example or an answered practice item."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.steps import steps_of
from prefdesk.domain.study.teaching import TeachingItem
from prefdesk.domain.task import Trajectory
from prefdesk.labeling.teaching.scoring import AnswerScore
from prefdesk.labeling.teaching.wording import answer_summary, full_explanation
from prefdesk.study.teaching.practice import percent
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.widgets.accessibility import announce
from prefdesk_app.widgets.basics import Label, column, fill, restyle, row, scrolling


def markdown_view(name: str) -> ChatView:
    """For a lead's text, which the keyboard can reach and scroll."""
    view = ChatView(name, Path())
    view.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    view.set_text_options(TextOptions(unfolded=True))
    return view


class ExplanationCard(QFrame):
    """The right answer, how the given one differs from it, and the reason."""

    def __init__(self) -> None:
        super().__init__()
        self.outcome = Label(look="outcome")
        self.answer = Label(look="heading", wrap=True)
        self.misses = Label(wrap=True)
        self.why = markdown_view("Why")
        lines = column(row(self.outcome, None), self.answer, self.misses, None, gap=6)
        left = scrolling(fill(QWidget(), lines))
        left.setAccessibleName("The right answer")
        left.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        both = row(left, column(Label("Why", "heading"), self.why, gap=0), gap=20)
        both.setStretch(0, 2)
        both.setStretch(1, 3)
        fill(restyle(self, "look", "card"), both, 14, 10)
        self.setFixedHeight(self.fontMetrics().lineSpacing() * 9)

    def explain(
        self,
        taught: TeachingItem,
        sides: Sequence[Trajectory],
        settings: ProjectSettings,
        score: AnswerScore | None = None,
    ) -> None:
        share = score.share if score else None
        if share is not None:
            partly = f"Partly right: {percent(share)}%"
            self.outcome.setText({1.0: "✓ Right", 0.0: "✗ Not right"}.get(share, partly))
            restyle(self.outcome, "outcome", {1.0: "good", 0.0: "bad"}.get(share, ""))
        self.outcome.setVisible(share is not None)
        self.answer.setText(f"The answer: {answer_summary(taught, settings)}")
        self.misses.setText("\n".join(score.misses) if score else "")
        self.why.show_steps(steps_of(full_explanation(taught, sides), "assistant"))
        if score:
            said = "" if share is None else f"{self.outcome.text()}. "
            announce(self, f"{said}{self.answer.text()}. {taught.explanation}")

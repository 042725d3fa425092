"""The pane beside a stage with the passages, the reference and other fields that `show` names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtGui import QColor, QTextCharFormat
from PySide6.QtWidgets import QFrame

from prefdesk.domain.steps import Part, Step
from prefdesk.domain.task import Task
from prefdesk.labeling.evidence.fields import shown_fields
from prefdesk.labeling.evidence.markdown import as_markdown
from prefdesk.labeling.evidence.matching import Found, Match, find_words
from prefdesk_app.background import LatestTask
from prefdesk_app.stage.stage import Stage
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.widgets.basics import ElidedLabel, Label, button, column, fill, restyle, row

_HINT = "Select words to find them"
_TEXT_SIZE = 0.9  # of the replies'


class EvidenceView(ChatView):
    """The fields, each as a step under its name, with what was found in them picked out."""

    def __init__(self, media: Path) -> None:
        self.found = Found()
        super().__init__("Evidence", media)

    def set_text_options(self, options: TextOptions) -> None:
        super().set_text_options(replace(options, zoom=options.zoom * _TEXT_SIZE))

    def highlights(self) -> Iterator[tuple[TextSpan, QTextCharFormat]]:
        match = QTextCharFormat()
        match.setBackground(
            QColor(colours().warning_edge if self.found.exact else colours().warning)
        )
        shared = QTextCharFormat()
        shared.setBackground(QColor(colours().warning_edge))
        yield from ((_text_span(each), match) for each in self.found.matches)
        yield from ((_text_span(each), shared) for each in self.found.shared_words)
        yield from super().highlights()


class EvidencePane(QFrame):
    """Shows a task's evidence, and finds in it what is selected on the stage. Hidden if empty."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage
        self._shown: object = None
        self._words = ""
        self._index = 0
        self.view = EvidenceView(stage.context.media)
        self.status = ElidedLabel(_HINT, "hint")
        self.next = button("Next", self._go_to_next, "link")
        self.next.setAccessibleName("Next match in the evidence")
        self.next.hide()
        self._finder = LatestTask(self)
        self._finder.finished.connect(self._show_found)
        top = row(Label("Evidence", "heading"), self.status, self.next, gap=8, grow=self.status)
        top.addStrut(self.next.sizeHint().height())
        fill(restyle(self, "look", "card"), column(top, self.view, gap=2, grow=self.view), 12, 8)
        self.hide()
        stage.changed.connect(self._follow_selection)
        stage.add_view(self.view)
        stage.prompt.options_changed.connect(self.view.set_text_options)
        self.view.set_text_options(stage.prompt.text_options)

    @property
    def is_empty(self) -> bool:
        return not self.view.steps

    def show_task(self, task: Task, show: Sequence[str]) -> None:
        """Call it once the stage shows the task's item."""
        sides = [side.trajectory for side in self._stage.sides if side.trajectory]
        shown = (task.id, task.details, [side.id for side in sides], show) if show else None
        if shown == self._shown:
            return
        self._shown = shown
        self._finder.drop()
        self._words = ""
        self._show_found(Found())
        fields = shown_fields(task, sides, show)
        steps = tuple(
            Step(name.replace("_", " "), (Part("text", as_markdown(value)),))
            for name, value in fields.items()
        )
        if steps != self.view.steps:  # else the task's next pair keeps the place
            self.view.show_steps(steps)
            self._stage.finder.search_again()
        self.setVisible(bool(steps))

    def _follow_selection(self) -> None:
        """What was found stays once the selection is marked, or dropped."""
        selection = None if self.is_empty else self._stage.selection()
        trajectory = self._stage.side.trajectory if selection else None
        if not (selection and trajectory and selection[1].span):
            return
        region = selection[1]
        part = trajectory.steps[region.step or 0].parts[region.locate(trajectory.steps)]
        words = part.text[slice(*selection[1].span)]
        if words != self._words:
            self._words = words
            self._finder.submit(partial(find_words, words, [step.text for step in self.view.steps]))

    def _show_found(self, found: Found) -> None:
        self.view.found = found
        self.view.update_highlights()
        self.next.setVisible(len(found.matches) > 1)
        self._go_to(0)

    def _go_to_next(self) -> None:
        self._go_to((self._index + 1) % len(self.view.found.matches))

    def _go_to(self, index: int) -> None:
        self._index = index
        found = self.view.found
        if not found.matches:
            self.status.setText("Nothing like those words" if self._words else _HINT)
            return
        self.view.ensure_visible(_text_span(found.matches[index]))
        if not found.exact:
            self.status.setText("Only the closest sentence")
        elif len(found.matches) > 1:
            self.status.setText(f"Found: {index + 1} of {len(found.matches)}")
        else:
            self.status.setText("Found")


def _text_span(match: Match) -> TextSpan:
    return TextSpan(match.text, 0, match.start, match.end)

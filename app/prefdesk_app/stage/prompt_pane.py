"""The prompt above a stage's sides, and how much of the page it takes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QFrame, QWidget

from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.task import Task
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.stage.side import SideCard
from prefdesk_app.viewers.base import ViewerContext
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.image import ImageViewer
from prefdesk_app.viewers.prompt import prompt_steps
from prefdesk_app.viewers.sound.dialog import RecordingDialog
from prefdesk_app.widgets.basics import column, fill, restyle
from prefdesk_app.widgets.dialogs import Dialog

_AROUND_A_REPLY = 170  # the margins, the head of its card, and two rows of chips


class PromptPane(QFrame):
    """The card that shows a task's prompt."""

    def __init__(
        self, media: Path, actions: Actions, stage: QWidget, sides: Callable[[], Sequence[SideCard]]
    ) -> None:
        super().__init__()
        self._media = media
        self._actions = actions
        self._stage = stage
        self._sides = sides
        self.view = ChatView("Prompt", media)
        self.view.document().documentLayout().documentSizeChanged.connect(self.fit)
        self.view.picture_size = 130
        self.view.enlarged.connect(self._enlarge)
        fill(restyle(self, "look", "card"), column(self.view), 14, 10)

    def show_task(self, task: Task) -> None:
        self.view.show_steps(*prompt_steps(task))

    def fit(self) -> None:
        """A long prompt takes a share of the page, and whatever short replies leave over."""
        sides = self._sides()
        needed = int(self.view.document().size().height()) + 2
        room = self._stage.height()
        share = 0.9 if not sides else 0.3 if len(sides) <= 3 else 0.15
        most = max(int(room * (0.7 if self._actions["prompt"].isChecked() else share)), 60)
        texts = [side.view for side in sides if side.shows_text]
        if needed > most and 0 < len(texts) == len(sides) <= 3:
            replies = max(view.document().size().height() for view in texts)
            most = max(most, room - int(replies) - _AROUND_A_REPLY)
        self.view.setFixedHeight(min(needed, most))

    def _enlarge(self, step: int, part: int) -> None:
        if self.view.steps[step].parts[part].kind == AUDIO.key:
            RecordingDialog(self, self._media, self.view.steps, (step, part)).open()
            return
        dialog = Dialog(self, "The prompt's image")
        viewer = ImageViewer("The prompt's image", ViewerContext(self._media, dialog))
        viewer.show_part(self.view.steps, step, part)
        dialog.lay_out(viewer, verb="Close", cancel="", grow=viewer)
        dialog.resize(self.window().size() * 0.85)
        dialog.open()

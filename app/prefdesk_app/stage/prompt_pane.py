"""The prompt above a stage's sides, and how much of the page it takes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QWidget

from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.project_settings import EarlierTurns
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Task
from prefdesk.system.settings import load_settings, update_settings
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.stage.side import SideCard
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import FoldedPrefix, ViewerContext
from prefdesk_app.viewers.prompt import PromptView, prompt_steps
from prefdesk_app.widgets.basics import column, fill, restyle
from prefdesk_app.widgets.dialogs import Dialog

_AROUND_A_REPLY = 150  # the margins, the head of its card, and a row of chips
_LEAST = 26  # one line
_MOST_SHARE = 0.7
_KEY_SHARE = 0.08  # of the stage, for one press


class ResizeHandle(QWidget):
    """The gap below the prompt's card. It is dragged to resize the card."""

    pressed = Signal()
    dragged = Signal(int)  # pixels down, since the press
    released = Signal()
    double_clicked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._pressed_at = 0.0
        self.setFixedHeight(10)
        self.setCursor(Qt.CursorShape.SplitVCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setAccessibleName("The prompt's height")
        self.setToolTip("Drag to resize the prompt. Double-click to reset it")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.globalPosition().y()
        self.pressed.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.dragged.emit(round(event.globalPosition().y() - self._pressed_at))

    def mouseReleaseEvent(self, _: QMouseEvent) -> None:
        self.released.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()
        self.mousePressEvent(event)

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colours().accent if self.underMouse() else colours().edge))
            painter.drawRoundedRect(QRectF(self.width() / 2 - 18, 3.5, 36, 3), 1.5, 1.5)


class PromptPane(QFrame):
    """The card that shows a task's prompt. The stage puts its `handle` below it."""

    def __init__(
        self, media: Path, actions: Actions, stage: QWidget, sides: Callable[[], Sequence[SideCard]]
    ) -> None:
        super().__init__()
        self._media = media
        self._actions = actions
        self._stage = stage
        self._sides = sides
        self._prompt: tuple[Sequence[Step], FoldedPrefix] = (), FoldedPrefix()
        self._earlier_turns: EarlierTurns = "fit"
        self._share: float | None = None  # of the stage, as the user chose it
        self._is_resized = False  # on this item, so it has that share even if it needs less
        self._height_at_press = 0
        self._planned_for: object = None
        self.view = PromptView(media)
        # Queued, since a document must not be resized in the middle of its layout.
        self.view.document().documentLayout().documentSizeChanged.connect(
            self._set_height, Qt.ConnectionType.QueuedConnection
        )
        self.view.refolded.connect(self._set_height)
        self.view.enlarged.connect(self._enlarge)
        self.handle = ResizeHandle()
        self.handle.pressed.connect(self._hold)
        self.handle.dragged.connect(lambda by: self._resize(self._height_at_press + by))
        self.handle.released.connect(self._remember)
        self.handle.double_clicked.connect(self._reset)
        fill(restyle(self, "look", "card"), column(self.view), 14, 10)
        self.take_settings()

    def handlers(self) -> Handlers:
        return {
            "prompt": self.fit,
            "prompt_taller": partial(self._step, 1),
            "prompt_shorter": partial(self._step, -1),
            "prompt_reset": self._reset,
        }

    def take_settings(self) -> None:
        self._share = load_settings(forgiving=True).prompt_height

    def show_task(self, task: Task, earlier_turns: EarlierTurns) -> None:
        """After the sides are shown, since the prompt takes the room that they leave."""
        self._prompt = prompt_steps(task)
        self.view.linked_pictures = {
            name for side in self._sides() for name in side.view.linked_pictures
        }
        self._earlier_turns = earlier_turns
        self._is_resized = False
        self._planned_for = None
        self.view.verticalScrollBar().setValue(0)
        self.fit()
        self.view.show_last_turn()

    def fit(self) -> None:
        """Opens the turns that there is room for, and takes the height that they need."""
        steps, earlier = self._prompt
        most = self._most() if earlier.steps else 0
        room = most, self.view.width(), self.view.text_font.pointSizeF()
        is_new_room = room != self._planned_for
        self._planned_for = room
        if is_new_room:
            self.view.show_turns(steps, earlier, self._earlier_turns, most)
        self._set_height()
        if is_new_room and not self.view.is_refolded:
            self.view.show_last_turn()

    def minimumSizeHint(self) -> QSize:
        """A tall prompt does not keep the window from shrinking."""
        return QSize(super().minimumSizeHint().width(), _LEAST)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self.fit()

    def _set_height(self) -> None:
        line = QFontMetrics(self.view.text_font).height()  # until it is shown, it has no layout
        needed = max(int(self.view.document().size().height()), line) + 2
        if self._is_resized:
            self.view.setFixedHeight(self._most())
        else:
            fits = needed <= self._share_of_stage()
            self.view.setFixedHeight(needed if fits else min(needed, self._most()))

    def _share_of_stage(self) -> int:
        sides = len(self._sides())
        usual = 0.3 if sides <= 3 else 0.15
        share = min(self._share or usual, _MOST_SHARE)
        if self._actions["prompt"].isChecked():
            share = _MOST_SHARE
        height = round(self._stage.height() * (share if sides else 0.9))
        return max(height, _LEAST if self._share else 60)

    def _most(self) -> int:
        """A share of the stage. Until the user chooses one, also what short replies leave over."""
        sides = self._sides()
        texts = [
            side.view
            for side in sides
            if side.is_text and side.shows_text and not side.viewer.has_picture
        ]
        if self._share or not 0 < len(texts) == len(sides) <= 3:
            return self._share_of_stage()
        replies = int(max(view.document().size().height() for view in texts))
        return max(self._share_of_stage(), self._stage.height() - replies - _AROUND_A_REPLY)

    def _hold(self) -> None:
        self._height_at_press = self.view.height()

    def _resize(self, height: int) -> None:
        self._actions["prompt"].setChecked(False)
        self._share = round(min(max(height, _LEAST) / self._stage.height(), _MOST_SHARE), 3)
        self._is_resized = True
        self.fit()

    def _step(self, direction: int) -> None:
        self._resize(self.view.height() + round(direction * _KEY_SHARE * self._stage.height()))
        self._remember()

    def _reset(self) -> None:
        self._actions["prompt"].setChecked(False)
        self._share = None
        self._is_resized = False
        self.fit()
        self._remember()

    def _remember(self) -> None:
        with suppress(OSError):
            update_settings(prompt_height=self._share)

    def _enlarge(self, step: int, part: int) -> None:
        # Here, because they load the decoders.
        from prefdesk_app.viewers.image import ImageViewer
        from prefdesk_app.viewers.sound.dialog import RecordingDialog

        if self.view.steps[step].parts[part].kind == AUDIO.key:
            RecordingDialog(self, self._media, self.view.steps, (step, part)).open()
            return
        dialog = Dialog(self, "The prompt's image")
        viewer = ImageViewer("The prompt's image", ViewerContext(self._media, dialog))
        viewer.show_part(self.view.steps, step, part)
        dialog.lay_out(viewer, verb="Close", cancel="", grow=viewer)
        dialog.resize(self.window().size() * 0.85)
        dialog.open()

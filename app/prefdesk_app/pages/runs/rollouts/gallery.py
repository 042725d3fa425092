"""A run's images or episodes as thumbnails, with the chosen one large beside them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.media.clips import Clip, open_clip
from prefdesk.media.pictures import load_picture, pictures_of
from prefdesk.runs.state.folder import made_file
from prefdesk.runs.state.record import Rollout
from prefdesk_app.background import LatestTask
from prefdesk_app.pages.runs.rollouts.reader import shares_line
from prefdesk_app.viewers.base import FoldedPrefix, ViewerContext
from prefdesk_app.viewers.clip import ClipViewer
from prefdesk_app.viewers.image import ImageViewer
from prefdesk_app.viewers.pictures import as_picture
from prefdesk_app.viewers.sound.viewer import SoundViewer
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row

_SIDE = 112  # of a thumbnail
_MOST = 200  # the newest, of one prompt's
_LONGEST_PROMPT = 400
REWARD_LANE = "Learned reward"


class RolloutGallery(QWidget):
    """Takes the table's place for rollouts that are images, episodes or recordings."""

    chosen = Signal()

    def __init__(self, media: Path) -> None:
        super().__init__()
        self._run = Path()
        self._rollouts: Sequence[Rollout] = ()
        self._open: Rollout | None = None
        self.thumbnails = restyle(QListWidget(), "look", "sheet")
        self.thumbnails.setAccessibleName("Rollouts")
        self.thumbnails.setViewMode(QListWidget.ViewMode.IconMode)
        self.thumbnails.setMovement(QListWidget.Movement.Static)
        self.thumbnails.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.thumbnails.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.thumbnails.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.thumbnails.setIconSize(QSize(_SIDE, _SIDE))
        self.thumbnails.setUniformItemSizes(True)
        self.thumbnails.itemSelectionChanged.connect(self._choose)
        context = ViewerContext(media, self)
        self._clock = context.clock
        self.image = ImageViewer("The chosen image", context)
        self.clip = ClipViewer("The chosen episode", context)
        self.recording = SoundViewer("The chosen recording", context)
        self.facts = Label(look="hint", wrap=True)
        self.prompt = Label(wrap=True)
        self.prompt.setMinimumWidth(1)
        self.play = button(
            "Pause the clip", lambda: self._clock.set_playing(not self._clock.playing), "link"
        )
        self._clock.changed.connect(
            lambda: self.play.setText("Pause the clip" if self._clock.playing else "Play the clip")
        )
        words = fill(QWidget(), column(self.prompt, self.facts, row(self.play, None), None, gap=6))
        words.setFixedWidth(220)
        self._large = fill(QWidget(), row(self.image, self.clip, self.recording, words))
        self._loader = LatestTask(self)
        self._loader.finished.connect(self._show_thumbnails)
        layout = row(self.thumbnails, self._large)
        for index in (0, 1):
            layout.setStretch(index, 1)
        fill(self, layout, 0, 6)

    def show_rollouts(self, run: Path, rollouts: Sequence[Rollout], *, by_step: bool) -> None:
        """With `by_step`, they are of one prompt at many steps."""
        picked = self.selected() if run == self._run else []
        rollouts = rollouts[-_MOST:]
        self._run = run
        self._rollouts = rollouts
        blank = QPixmap(_SIDE, _SIDE)
        blank.fill(Qt.GlobalColor.transparent)
        self.thumbnails.blockSignals(True)
        self.thumbnails.clear()
        for number, rollout in enumerate(rollouts, 1):
            reward = [] if rollout.reward is None else [f"{rollout.reward:z.2f}"]
            caption = " · ".join(([f"Step {rollout.step:,}"] if by_step else []) + reward)
            item = QListWidgetItem(QIcon(blank), caption, self.thumbnails)
            item.setData(Qt.ItemDataRole.AccessibleTextRole, f"Rollout {number} {caption}")
            item.setSelected(rollout in picked)
        self.thumbnails.blockSignals(False)
        self.thumbnails.setVisible(len(rollouts) > 1)
        if len(rollouts) > 1:
            side = round(_SIDE * self.devicePixelRatio())
            self._loader.submit(lambda: [_thumbnail(run, rollout, side) for rollout in rollouts])
        else:
            self._loader.drop()
        self._enlarge()

    def selected(self) -> list[Rollout]:
        return [
            self._rollouts[n]
            for n in sorted(map(self.thumbnails.row, self.thumbnails.selectedItems()))
        ]

    def release(self) -> None:
        """Lets go of its files."""
        self._open = None
        self.image.release()
        self.clip.release()
        self.recording.release()

    def showEvent(self, _: object) -> None:
        self._enlarge()

    def hideEvent(self, _: object) -> None:
        self.release()

    def _choose(self) -> None:
        self._enlarge()
        self.chosen.emit()

    def _enlarge(self) -> None:
        some = self._rollouts if len(self._rollouts) == 1 else self.selected()
        rollout = some[0] if len(some) == 1 else None
        self._large.setVisible(rollout is not None)
        if rollout == self._open or not self.isVisible():
            return
        self.release()
        if rollout is None:
            return
        self._open = rollout
        side = _trajectory(self._run, rollout)
        is_clip = side.frames_file is not None
        shown = self.clip if is_clip else self.recording if AUDIO.key in side.body else self.image
        for viewer in (self.image, self.clip, self.recording):
            viewer.setVisible(viewer is shown)
        self.play.setVisible(is_clip)
        if is_clip:
            self.clip.show_clip(partial(_scored_clip, side, rollout.curve))
        else:
            shown.show_trajectory(side, FoldedPrefix())
        self.prompt.setText(printable(rollout.prompt[:_LONGEST_PROMPT]))
        self.facts.setText("\n".join(filter(None, [shares_line(rollout), rollout.reply])))

    def _show_thumbnails(self, images: Sequence[QImage | None]) -> None:
        side = round(_SIDE * self.devicePixelRatio())
        for index, image in enumerate(images):
            if image is not None:
                pixmap = QPixmap.fromImage(image).scaled(
                    side, side, Qt.AspectRatioMode.KeepAspectRatio
                )
                pixmap.setDevicePixelRatio(self.devicePixelRatio())
                icon = QIcon(pixmap)
                icon.addPixmap(pixmap, QIcon.Mode.Selected)  # or Qt would tint it
                self.thumbnails.item(index).setIcon(icon)


def _trajectory(run: Path, rollout: Rollout) -> Trajectory:
    files = {kind: str(made_file(run, name)) for kind, name in rollout.body.items()}
    return Trajectory(rollout.task, files, (rollout.details or {},))


def _thumbnail(run: Path, rollout: Rollout, side: int) -> QImage | None:
    """An episode's is its last frame."""
    if AUDIO.key in rollout.body:
        return None
    try:
        (address,) = pictures_of(_trajectory(run, rollout), 1)
        return as_picture(load_picture(Path(), address, side)).image
    except PrefdeskError:  # choosing it says why
        return None


def _scored_clip(side: Trajectory, curve: Sequence[float]) -> Clip:
    """Under a picture there is room for the reward alone."""
    clip = open_clip(Path(), side)
    if curve:
        times = numpy.arange(len(curve)) * clip.duration / len(curve)
        lane = {REWARD_LANE: (times, numpy.array(curve)[:, None])}
        clip.signals = lane if clip.frames else lane | clip.signals
    elif clip.frames:
        clip.signals = {}
    return clip

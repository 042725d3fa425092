"""The buttons and keys under a page's clips and recordings."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QSlider, QWidget

from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.viewers.base import Viewer, ViewerContext
from prefdesk_app.viewers.clock import time_words
from prefdesk_app.viewers.sound.player import LEAST_VOLUME
from prefdesk_app.widgets.basics import ElidedLabel, fill, row
from prefdesk_app.widgets.shortcuts import ShortcutButton

_BUTTONS = {
    "play": "Pause",
    "side": "Other side",
    "play_range": "Range",
    "previous_frame": "Back",
    "next_frame": "Step",
    "slower": "Slower",
    "faster": "Faster",
    "loop": "Loop",
}
# Where the page is narrow, the last of these give up their buttons.
_OPTIONAL = (("side",), ("play_range",), ("slower", "faster"), ("previous_frame", "next_frame"))
_VOLUME_STEP = 10
_GAP = 4
_POSITION_WIDTH = 200


class PlaybackControls(QWidget):
    """Play, step, speed, loop and volume for a stage's clock and player, with the position."""

    def __init__(
        self, context: ViewerContext, actions: Actions, viewer: Callable[[], Viewer]
    ) -> None:
        """`viewer` gives that of the keyboard's side."""
        super().__init__()
        self._clock = context.clock
        self._player = context.player
        self._actions = actions
        self._viewer = viewer
        self._buttons = {
            n: ShortcutButton(actions[n], text, small=True) for n, text in _BUTTONS.items()
        }
        words = self._buttons["play"].words
        words.setFixedWidth(words.sizeHint().width() + 2)
        self.position = ElidedLabel(look="muted")
        self.mute = ShortcutButton(actions["mute"], "Mute", small=True)
        self.volume = QSlider(Qt.Orientation.Horizontal)
        self.volume.setAccessibleName("Volume")
        self.volume.setRange(LEAST_VOLUME, 100)
        self.volume.setSingleStep(_VOLUME_STEP)
        self.volume.setFixedWidth(70)
        self.volume.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.volume.actionTriggered.connect(
            lambda: self._player.set_volume(self.volume.sliderPosition())
        )
        items = *self._buttons.values(), self.position, self.mute, self.volume
        fill(self, row(*items, gap=_GAP, grow=self.position))
        self._clock.changed.connect(self._show)
        self._player.changed.connect(self._show_sound)
        self._show_sound()

    def handlers(self) -> Handlers:
        clock = self._clock
        player = self._player
        return {
            "play": clock.toggle,
            "play_range": lambda: clock.play_range(self._viewer().time_range()),
            "next_frame": partial(clock.step, 1),
            "previous_frame": partial(clock.step, -1),
            "faster": partial(clock.change_speed, 1),
            "slower": partial(clock.change_speed, -1),
            "loop": self._take_loop,
            "mute": lambda: player.set_muted(not player.muted),
            "louder": lambda: player.set_volume(player.volume + _VOLUME_STEP),
            "quieter": lambda: player.set_volume(player.volume - _VOLUME_STEP),
        }

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowBlocked and self._player.is_sounding:
            self._clock.set_playing(False)  # a dialog has the keys that would stop it
        return super().event(event)

    def resizeEvent(self, _: QResizeEvent) -> None:
        self._fit()

    def showEvent(self, _: QShowEvent) -> None:
        self._take_loop()
        self._player.take_settings()

    def _take_loop(self) -> None:
        self._clock.looping = self._actions["loop"].isChecked()
        self._clock.changed.emit()

    def _show(self) -> None:
        clock = self._clock
        self._buttons["play"].words.setText("Pause" if clock.playing else "Play")
        self._buttons["play_range"].setChecked(clock.span is not None)
        self._buttons["loop"].setChecked(clock.looping)
        if clock.times:
            where = f"{clock.time:.2f} s · frame {clock.frame + 1:,} of {len(clock.times):,}"
        else:
            where = " of ".join(
                time_words(t, clock.duration, 2) for t in (clock.time, clock.duration)
            )
        self.position.setText(f"  {clock.speed:g}× · {where}")

    def _show_sound(self) -> None:
        player = self._player
        for widget in (self.mute, self.volume):
            widget.setVisible(bool(player.sounds))
        self._fit()
        self.mute.setChecked(player.muted)
        self.volume.setValue(player.volume)
        self.volume.setToolTip(f"Volume: {player.volume}%")

    def _fit(self) -> None:
        sounds = len(self._player.sounds)
        needed = [self._buttons["play"], self._buttons["loop"], *([self.mute] if sounds else [])]
        room = self.width() - _POSITION_WIDTH - (self.volume.width() if sounds else 0)
        room -= sum(button.sizeHint().width() + _GAP for button in needed)
        applies = {"side": sounds > 1, "play_range": sounds > 0}
        for names in _OPTIONAL:
            buttons = [self._buttons[name] for name in names]
            is_wanted = applies.get(names[0], True)
            if is_wanted:
                room -= sum(button.sizeHint().width() + _GAP for button in buttons)
            for button in buttons:
                button.setVisible(is_wanted and room >= 0)

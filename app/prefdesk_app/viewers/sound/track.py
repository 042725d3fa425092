"""A viewer's sound: its place in the player, its waveform, and a line that says if it is heard."""

from collections import OrderedDict
from functools import partial

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from prefdesk.errors import describe
from prefdesk.media.audio import Sound
from prefdesk_app.background import LatestTask
from prefdesk_app.viewers.base import Viewer
from prefdesk_app.viewers.sound.waveform import Waveform
from prefdesk_app.viewers.timeline import Timeline
from prefdesk_app.widgets.basics import ElidedLabel, button, fill, restyle, row

_KEPT_WAVEFORMS = 6
# The latest whole ones, since a trajectory comes again in its other pairs.
_waveforms: OrderedDict[Sound, Waveform] = OrderedDict()


class SoundTrack(QWidget):
    """A play button and a status under a timeline. It is hidden on a stage without sound."""

    failed = Signal(str)  # the sound cannot be decoded to its end

    def __init__(self, viewer: Viewer, timeline: Timeline) -> None:
        super().__init__()
        self._viewer = viewer
        self._timeline = timeline
        self._clock = viewer.context.clock
        self._player = viewer.context.player
        self._problem = ""
        self._was_playing = False
        self.play = button("Pause", self._toggle, "link")
        self.play.setAccessibleName(f"Play or pause: {viewer.accessibleName()}")
        self.play.setCheckable(True)
        self.play.setFixedSize(self.play.sizeHint() + QSize(8, 0))
        self.status = ElidedLabel(look="muted")
        self.status.setFixedHeight(self.play.height())
        self.unmute = button("Unmute", partial(self._player.set_muted, False), "link")
        fill(self, row(self.play, self.status, self.unmute, gap=6, grow=self.status))
        self._reader = LatestTask(self)
        self._reader.finished.connect(self._read)
        self._reader.failed.connect(lambda error: self.report_problem(describe(error)))
        self._growing = QTimer(self, interval=250, timerType=Qt.TimerType.CoarseTimer)
        self._growing.timeout.connect(self._redraw)
        self._player.changed.connect(self._show)
        self._clock.changed.connect(self._follow)
        self.hide()

    def set_sound(self, sound: Sound | None) -> None:
        self._reader.drop()
        self._growing.stop()
        self._problem = ""
        waveform = (_waveforms.get(sound) or Waveform(sound)) if sound else None
        if waveform and not waveform.is_complete:
            self._reader.submit(partial(waveform.read, self._reader.report))
            self._growing.start()
        self._timeline.show_waveform(waveform)
        self._player.set_sound(self._viewer, sound)
        self._show()

    def report_problem(self, problem: str) -> None:
        self._growing.stop()
        self._problem = problem
        self._redraw()
        self.failed.emit(problem)

    def _read(self) -> None:
        self._growing.stop()
        if waveform := self._timeline.waveform:
            _waveforms[waveform.sound] = waveform
            if len(_waveforms) > _KEPT_WAVEFORMS:
                _waveforms.popitem(last=False)
        self._redraw()

    def _redraw(self) -> None:
        self._timeline.show_waveform(self._timeline.waveform)
        self._show()

    def _toggle(self) -> None:
        is_chosen = self._player.chosen is self._viewer
        self._viewer.selected.emit()  # which gives its side the keyboard, and so the sound
        if is_chosen or not self._clock.playing:
            self._clock.toggle()
        self._show()

    def _follow(self) -> None:
        if self._clock.playing != self._was_playing:
            self._was_playing = self._clock.playing
            self._show()

    def _show(self) -> None:
        player = self._player
        has_sound = self._viewer in player.sounds
        is_playing = has_sound and self._clock.playing and player.chosen is self._viewer
        is_sounding = is_playing and player.is_sounding
        self.setVisible(bool(player.sounds or self._problem))
        self.play.setEnabled(has_sound)
        self.play.setText("Pause" if is_playing else "Play")
        self.play.setChecked(is_playing)
        self.unmute.setVisible(has_sound and player.muted)
        problem = self._problem or (player.problem if has_sound else "")
        self.status.setText(problem or self._status(has_sound, is_sounding))
        self.status.setToolTip(problem)
        restyle(
            self.status, "look", "problem" if problem else "heading" if is_sounding else "muted"
        )
        self._timeline.set_sounding(is_sounding)

    def _status(self, has_sound: bool, is_sounding: bool) -> str:
        waveform = self._timeline.waveform
        if not has_sound:
            return "No sound track" if self._timeline.duration else ""
        if self._player.muted:
            return "Muted"
        if is_sounding:
            return "You are hearing this one" if len(self._player.sounds) > 1 else "Playing"
        if waveform and not waveform.is_complete:
            return "Drawing the waveform…"
        return ""

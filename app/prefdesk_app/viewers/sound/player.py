"""Plays one of a stage's sounds by its clock."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from prefdesk.system.settings import load_settings, update_settings
from prefdesk_app.viewers.clock import PlaybackClock
from prefdesk_app.viewers.sound.device import DEVICE_LOST, RATE
from prefdesk_app.viewers.sound.output import sound_output

if TYPE_CHECKING:
    from prefdesk.media.audio import Sound
    from prefdesk_app.viewers.sound.stream import SoundStream

LEAST_VOLUME = 10  # per cent. Below that there is mute, which is shown


class SoundPlayer(QObject):
    """While the clock plays, the chosen viewer's sound is heard, and sets the clock's pace."""

    changed = Signal()  # the sounds, the chosen one, the volume, or the device's problem

    def __init__(self, clock: PlaybackClock, parent: QObject) -> None:
        super().__init__(parent)
        self._clock = clock
        self._output = sound_output()
        self.sounds: dict[object, Sound] = {}  # by viewer
        self.volume = 100
        self.muted = False
        self._chosen: object = None
        self._stream: SoundStream | None = None
        self._state: tuple[object, ...] = ()  # what the stream was made for
        self._motion: tuple[object, ...] = ()
        self._heard = 0  # the mixer's frame that the clock's time stands for
        self._has_probed = False
        self._has_failed = False  # since play began. A device that turns up must not start to sound
        clock.pace = self._pace
        clock.changed.connect(self._follow)
        self._output.changed.connect(self.changed)
        self._output.failed.connect(self._fail)
        self._output.taken.connect(self._yield_to)

    @property
    def problem(self) -> str:
        return self._output.problem

    @property
    def chosen(self) -> object:
        """The viewer whose sound plays. Without a stage to choose, it is the only one."""
        return self._chosen or next(iter(self.sounds), None)

    @property
    def is_sounding(self) -> bool:
        return self._stream is not None and not self.problem

    def choose(self, viewer: object) -> None:
        if viewer is not self._chosen:
            self._chosen = viewer
            if self.sounds:
                self._update()

    def set_sound(self, viewer: object, sound: "Sound | None") -> None:
        """A sound that leaves stops the clock, and so does one that joins and would be heard."""
        if sound:
            self.sounds[viewer] = sound
            self.take_settings()
            if self.problem or not self._has_probed:
                self._has_probed = True
                self._output.open()
        elif self.sounds.pop(viewer, None) is None:
            return
        if not (sound and self.muted):
            self._clock.set_playing(False)
        self._update()

    def take_settings(self) -> None:
        """Another page may have changed them."""
        settings = load_settings(forgiving=True)
        self.volume = min(max(settings.volume, LEAST_VOLUME), 100)
        self.muted = settings.muted
        self.changed.emit()

    def set_volume(self, volume: int) -> None:
        self.volume = min(max(volume, LEAST_VOLUME), 100)
        self._update()
        update_settings(volume=self.volume)

    def set_muted(self, muted: bool) -> None:
        self.muted = muted
        self._update()
        update_settings(muted=muted)

    def _update(self) -> None:
        self._follow()
        self.changed.emit()

    def _follow(self) -> None:
        clock = self._clock
        if not clock.playing:
            self._has_failed = False
        is_audible = clock.playing and not self.muted and not self._has_failed
        sound = self.sounds.get(self.chosen) if is_audible else None
        if sound is None:
            if self._stream:
                self._stream = None
                self._output.mixer.play(None)
                self.changed.emit()
            return
        self._output.mixer.gain = (self.volume / 100) ** 2  # nearer to how loud it seems
        state = sound, clock.played_span, clock.looping
        motion = clock.speed, clock.seeks
        if self._stream and (state, motion) == (self._state, self._motion):
            return
        # Where only the sound or the loop changes, the new stream takes over at the very sample.
        origin = self._stream.origin if self._stream and motion == self._motion else None
        self._state = state
        self._motion = motion
        self._output.taken.emit(self)
        self._stream = self._open_stream(
            sound, None if origin is None else max(origin, self._heard)
        )
        self._output.mixer.play(self._stream)
        self._output.open()
        self.changed.emit()

    def _open_stream(self, sound: "Sound", origin: int | None) -> "SoundStream":
        from prefdesk_app.viewers.sound.stream import PlayRequest, SoundStream  # it loads numpy

        clock = self._clock
        request = PlayRequest(sound, clock.time, clock.played_span, clock.speed, clock.looping)
        return SoundStream(request, origin)

    def _pace(self) -> float | None:
        stream = self._stream
        if stream is None:
            return None
        if stream.origin is None:
            return 0.0
        before = max(self._heard, stream.origin)
        self._heard = max(self._output.mixer.frames_heard(), before)
        if self._heard > before:
            self._output.heard.add(stream.request.sound.path)
        return (self._heard - before) / RATE

    def _fail(self) -> None:
        """With no device the playhead runs on in silence. A lost one stops it where it was lost."""
        if self._stream and self.problem == DEVICE_LOST:
            self._clock.set_playing(False)
        self._has_failed = self._clock.playing
        self._follow()

    def _yield_to(self, player: object) -> None:
        if player is not self and self._stream:
            self._clock.set_playing(False)

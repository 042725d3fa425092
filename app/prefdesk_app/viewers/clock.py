"""The one clock that all the clips and recordings on a page follow."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence

from PySide6.QtCore import QElapsedTimer, QObject, Qt, QTimer, Signal

Range = tuple[float, float]  # in seconds
SPEEDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
RECORDING_SPEEDS = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0)
_SAME_INSTANT = 1e-6
_SHORTEST_VIEW = 0.2


class PlaybackClock(QObject):
    """The playback position and speed, and the range of time that timelines show.

    Times are in seconds of the longest clip or recording on the stage.
    """

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.time = self.duration = 0.0
        self.speed = 1.0
        self.looping = True
        self.span: Range | None = None  # that is played in place of the whole
        self.view: Range = 0.0, 0.0
        self.seeks = 0  # how often the time has been set
        self.times: list[float] = []  # when a frame of any clip starts
        # The seconds of sound heard since its last call. None leaves it to the wall clock.
        self.pace: Callable[[], float | None] = lambda: None
        self._clips: dict[object, tuple[Sequence[float], float]] = {}
        self._elapsed = QElapsedTimer()
        self._timer = QTimer(self, interval=16, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)

    @property
    def playing(self) -> bool:
        return self._timer.isActive()

    @property
    def frame(self) -> int:
        return max(bisect_right(self.times, self.time + _SAME_INSTANT) - 1, 0)

    @property
    def played_span(self) -> Range:
        return self.span or (0.0, self.duration)

    def set_clip(self, owner: object, times: Sequence[float], duration: float) -> None:
        """A recording has no times, and what has no duration leaves. All then start again."""
        if not duration and not self._clips.get(owner, ((), 0))[1]:
            return
        self._clips[owner] = times, duration
        self.times = sorted({round(t, 6) for times, _ in self._clips.values() for t in times})
        self.duration = max(duration for _, duration in self._clips.values())
        self.view = 0.0, self.duration
        if not self.duration:
            self._timer.stop()
        self.seek(0)

    def seek(self, time: float) -> None:
        self.span = None
        self._move(time)
        self.changed.emit()

    def set_playing(self, playing: bool) -> None:
        self.span = None
        if playing and self.duration:
            self._start(0 if self.time >= self.duration else self.time)
        else:
            self._timer.stop()
        self.changed.emit()

    def toggle(self) -> None:
        self.set_playing(not self.playing)

    def play_range(self, span: Range | None) -> None:
        """From its start, until the next pause or seek. None plays the whole."""
        if self.duration:
            first, last = span or (0, 0)
            last = min(last, self.duration)
            self.span = (first, last) if first < last else None
            self._start(self.played_span[0])
            self.changed.emit()

    def step(self, by: int) -> None:
        """By frames. Without any, by a round time of about a hundredth of the view."""
        self._timer.stop()
        if self.times:
            self.seek(self.times[min(max(self.frame + by, 0), len(self.times) - 1)])
        elif self.duration:
            most = max((self.view[1] - self.view[0]) / 50, 0.01)
            power = 10 ** math.floor(math.log10(most))
            size = max(times * power for times in (1, 2, 5) if times * power <= most * 1.001)
            self.seek(round((round(self.time / size) + by) * size, 6))

    def change_speed(self, by: int) -> None:
        speeds = SPEEDS if self.times else RECORDING_SPEEDS
        beyond = [speed for speed in speeds[::by] if (speed - self.speed) * by > 0]
        self.speed = beyond[0] if beyond else self.speed
        self.changed.emit()

    def zoom(self, factor: float, about: float | None = None) -> None:
        """Of the view, about a time or the playhead. A factor of 0 shows the whole."""
        start, end = self.view
        if end > start:
            about = min(max(self.time if about is None else about, start), end)
            length = (end - start) / factor if factor else self.duration
            length = min(max(length, _SHORTEST_VIEW), self.duration)
            self._show(about - (about - start) / (end - start) * length, length)
            self.changed.emit()

    def scroll(self, seconds: float) -> None:
        start, end = self.view
        self._show(start + seconds, end - start)
        self.changed.emit()

    def _show(self, start: float, length: float) -> None:
        start = max(min(start, self.duration - length), 0.0)
        self.view = start, min(start + length, self.duration)

    def _start(self, time: float) -> None:
        self._move(time)
        self._elapsed.start()
        self._timer.start()

    def _move(self, time: float) -> None:
        """The view scrolls just as far as it must, or has a far place in its middle."""
        self.time = min(max(time, 0), self.duration)
        self.seeks += 1
        start, end = self.view
        beyond = self.time - min(max(self.time, start), end)
        if beyond:
            is_far = abs(beyond) > (end - start) / 4
            self._show(self.time - (end - start) / 2 if is_far else start + beyond, end - start)

    def _tick(self) -> None:
        elapsed = self._elapsed.restart() / 1000
        heard = self.pace()
        time = self.time + (elapsed if heard is None else heard) * self.speed
        first, last = self.played_span
        if time >= last and self.looping:
            time = first + (time - last) % (last - first)
        elif time >= last:
            time = last
            self.span = None
            self._timer.stop()
        start, end = self.view
        if start <= self.time <= end and not start <= time <= end:
            self._show(time - (end - start) / 20, end - start)
        self.time = time
        self.changed.emit()


def time_words(time: float, duration: float, digits: int = 0) -> str:
    """In seconds, or with minutes and hours where the whole `duration` has them."""
    if duration < 60:
        return f"{time:.{digits}f} s"
    minutes, seconds = divmod(round(time, digits), 60)
    hours, minutes = divmod(int(minutes), 60)
    start = f"{hours}:{minutes:02}" if duration >= 3600 else f"{minutes}"
    return f"{start}:{seconds:0{digits + 3 if digits else 2}.{digits}f}"

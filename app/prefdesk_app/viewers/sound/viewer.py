"""A recording, alone or from inside a message, as a waveform that follows the shared clock."""

from collections.abc import Sequence

from PySide6.QtCore import QSize

from prefdesk.domain.region import Region
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Trajectory
from prefdesk.errors import describe
from prefdesk.media.audio import Sound, open_recording
from prefdesk.media.availability import check_present
from prefdesk.media.clips import Clip
from prefdesk_app.background import LatestTask
from prefdesk_app.viewers.base import (
    FoldedPrefix,
    Heatmap,
    PartViewer,
    RegionOverlay,
    ViewerContext,
)
from prefdesk_app.viewers.clock import Range
from prefdesk_app.viewers.sound.track import SoundTrack
from prefdesk_app.viewers.timeline import Timeline
from prefdesk_app.widgets.basics import column, fill


class SoundViewer(PartViewer):
    """The viewer for recordings. Its regions are time ranges."""

    hint = "Drag on the waveform to mark it. Wheel zooms."
    has_time = True

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__(name, context)
        self._steps: Sequence[Step] = ()
        self.place: tuple[int, int] | None = None  # its step and part, if it is in a message
        self._plays_when_open = False
        self.timeline = Timeline(context)
        self.timeline.setAccessibleName(f"Waveform: {name}")
        self.timeline.pressed.connect(self.selected)
        self.timeline.drawn.connect(self.selected)
        self.timeline.chosen.connect(self.chosen)
        self.timeline.moved.connect(self.moved)
        self.track = SoundTrack(self, self.timeline)
        self.track.failed.connect(self.report_problem)
        self._opener = LatestTask(self)
        self._opener.finished.connect(self._opened)
        self._opener.failed.connect(lambda error: self.track.report_problem(describe(error)))
        layout = column(self.timeline, self.track, None, gap=6)
        layout.setStretch(0, 1000)
        fill(self, layout)

    def sizeHint(self) -> QSize:
        return QSize(200, 200)

    def show_trajectory(self, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        self._open(trajectory.steps[0].parts[0].media)

    def show_part(self, steps: Sequence[Step], step: int, part: int) -> None:
        self._open(steps[step].parts[part].media)
        self._steps = steps
        self.place = step, part

    def shows_part(self, steps: Sequence[Step], step: int, part: int) -> bool:
        return (steps, (step, part)) == (self._steps, self.place)

    def play(self) -> None:
        """Now, or once it is open."""
        self._plays_when_open = self.is_loading
        if self.timeline.clip and self.isVisible():
            self.context.clock.set_playing(True)

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        self.timeline.regions = [overlay for overlay in regions if self._holds(overlay.region)]
        self.timeline.update()

    def show_heatmap(self, heatmap: Heatmap) -> None:
        self.timeline.heatmap = [unit for unit in heatmap if self._holds(unit[0])]
        self.timeline.update()

    def selection(self) -> Region | None:
        span = self.timeline.pending
        if span and self.place:
            return Region.inside(self._steps, *self.place, time=span)
        return Region(time=span) if span else None

    def clear_selection(self) -> None:
        self.timeline.pending = None
        self.timeline.update()

    def select_from_here(self, *, ends: bool) -> None:
        if self.timeline.clip:
            duration = self.timeline.duration
            here = min(self.context.clock.time, duration)
            start, end = self.timeline.pending or (0, duration)
            if ends:
                start, end = start if start < here else 0, here
            else:
                start, end = here, end if end > here else duration
            self.timeline.pending = self.timeline.snapped(start, end)
            self.timeline.update()
            self.selected.emit()

    def time_range(self) -> Range | None:
        return self.timeline.time_range()

    def reveal(self, region: Region) -> None:
        clock = self.context.clock
        if region.time and not region.time[0] <= clock.time < region.time[1]:
            clock.set_playing(False)
            clock.seek(region.time[0])

    def zoom(self, factor: float) -> bool:
        self.context.clock.zoom(factor)
        return self.timeline.clip is not None

    def release(self) -> None:
        self._opener.drop()
        self._steps = ()
        self.place = None
        self._plays_when_open = self.is_loading = False
        self.problem = ""
        self.timeline.heatmap = self.timeline.regions = ()
        self.timeline.show_clip(None)
        self.track.set_sound(None)
        self.context.clock.set_clip(self, (), 0)

    def _holds(self, region: Region) -> bool:
        if region.time is None or self.place is None:
            return region.time is not None
        return (region.step or 0, region.locate(self._steps)) == self.place

    def _open(self, name: str) -> None:
        def opened() -> Sound:
            check_present(media, name, "recording")
            return open_recording(media, name)

        media = self.context.media
        self.release()
        self.is_loading = True
        self._opener.submit(opened)

    def _opened(self, sound: Sound) -> None:
        self.is_loading = False
        self.timeline.show_clip(Clip((), sound.duration))
        self.track.set_sound(sound)
        self.context.clock.set_clip(self, (), sound.duration)
        if active := next((p.region for p in self.timeline.regions if p.active), None):
            self.reveal(active)
        self.state_changed.emit()
        if self._plays_when_open:
            self.play()

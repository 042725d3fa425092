"""A clip or an episode: its picture above its timeline, both following the shared clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QSize

from prefdesk.domain.region import Region
from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError, describe
from prefdesk.media.audio import Sound, open_sound
from prefdesk.media.availability import check_all_present
from prefdesk.media.clips import Clip, open_clip
from prefdesk_app.background import LatestTask
from prefdesk_app.viewers.base import FoldedPrefix, Heatmap, RegionOverlay, Viewer, ViewerContext
from prefdesk_app.viewers.clock import Range
from prefdesk_app.viewers.drawing import DrawingCanvas
from prefdesk_app.viewers.pictures import Picture, as_picture
from prefdesk_app.viewers.sound.track import SoundTrack
from prefdesk_app.viewers.timeline import Timeline
from prefdesk_app.widgets.basics import column, fill


@dataclass(frozen=True)
class _Opened:
    clip: Clip
    sound: Sound | None = None
    sound_problem: str = ""


class ClipViewer(Viewer):
    """The viewer for videos and episodes. Its regions are time ranges, boxes and masks."""

    hint = "Drag on the timeline or the picture to mark it."
    has_picture = has_time = True

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__(name, context)
        self.clip: Clip | None = None
        self.index: int | None = None  # of the frame on show
        self._asked: int | None = None
        self._pressed_on = self._drawn_on = 0  # frames: of the last press, and of the drawn shape
        self._regions: Sequence[RegionOverlay] = ()
        self.canvas = DrawingCanvas(context)
        self.timeline = Timeline(context)
        self.track = SoundTrack(self, self.timeline)
        for part in (self.canvas, self.timeline):
            part.chosen.connect(self.chosen)
            part.moved.connect(self.moved)
        self.timeline.drawn.connect(self._drawn)
        self.canvas.drawn.connect(self._shape_drawn)
        self.canvas.touched.connect(self.selected)
        self.canvas.pressed.connect(self._pressed)
        # One thread opens the clip and decodes it, so no two ever use a decoder at once.
        self._decoder = LatestTask(self)
        self._decoder.finished.connect(self._decoded)
        self._decoder.failed.connect(self._failed)
        context.clock.changed.connect(self._follow)
        layout = column(self.canvas, self.timeline, self.track, gap=6)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        fill(self, layout)

    def sizeHint(self) -> QSize:
        return QSize(200, 200)

    @property
    def drawing_canvas(self) -> DrawingCanvas:
        return self.canvas

    def show_trajectory(self, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        media = self.context.media

        def opener() -> Clip:
            check_all_present(media, trajectory.steps)
            return open_clip(media, trajectory)

        self.show_clip(opener, partial(open_sound, media, trajectory))

    def show_clip(
        self, opener: Callable[[], Clip], sound_opener: Callable[[], Sound | None] = lambda: None
    ) -> None:
        """Both are opened off the window's thread."""

        def opened() -> _Opened:
            clip = opener()
            try:
                sound = sound_opener()
            except PrefdeskError:  # its pictures can still be judged
                return _Opened(clip, None, "Its sound track cannot be decoded.")
            if sound and sound.duration > clip.duration:
                sound = replace(sound, duration=clip.duration)
            return _Opened(clip, sound)

        self.release()
        self.is_loading = True
        self.canvas.show()
        self.canvas.show_picture(None, "Loading…")
        self._decoder.submit(opened)

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        self._regions = regions
        self.timeline.regions = [overlay for overlay in regions if overlay.region.time]
        self._follow()

    def show_heatmap(self, heatmap: Heatmap) -> None:
        self.timeline.heatmap = heatmap
        self.timeline.update()

    def selection(self) -> Region | None:
        """A box or a mask without a range is on the frame that it was drawn on."""
        shape = self.canvas.shape()
        span = self.timeline.pending
        if self.clip is None or not (shape or span):
            return None
        return Region(time=span or self._frame_range(self._drawn_on), **shape)

    def moved_to_selection(self, region: Region) -> Region | None:
        """A new range keeps the region's box or mask, and a new box or mask keeps its range."""
        selection = self.selection()
        if selection is None or self.clip is None:
            return None
        changes: dict[str, object] = {}
        if selection.box or selection.mask:
            changes |= {"box": selection.box, "mask": selection.mask}
        # A shape on a single frame has no range to keep, and goes to the frame of the new one.
        has_shape = bool(region.box or region.mask)
        if self.timeline.pending or (has_shape and self._is_one_frame(self.clip, region)):
            changes["time"] = selection.time
        return region.model_copy(update=changes)

    def clear_selection(self) -> None:
        self.canvas.clear()
        self.timeline.pending = None
        self.timeline.update()

    def select_from_here(self, *, ends: bool) -> None:
        if self.clip:
            edges = [*self.clip.times, self.clip.duration]
            here = self._wanted(self.clip)
            first = edges[self._drawn_on] if self.canvas.shape() else 0
            start, end = self.timeline.pending or (first, self.clip.duration)
            if ends:
                start, end = start if start < edges[here + 1] else 0, edges[here + 1]
            else:
                start, end = edges[here], end if end > edges[here] else edges[-1]
            self.timeline.pending = self.timeline.snapped(start, end)
            self._drawn()

    def time_range(self) -> Range | None:
        return self.timeline.time_range()

    def reveal(self, region: Region) -> None:
        clock = self.context.clock
        if region.time and not region.time[0] <= clock.time < region.time[1]:
            clock.set_playing(False)
            clock.seek(region.time[0])

    def zoom(self, factor: float) -> bool:
        return self.canvas.zoom(factor)

    def release(self) -> None:
        self._decoder.drop()
        self.clip = self.index = self._asked = None
        self.problem = ""
        self.is_loading = False
        self.canvas.clear()
        self.canvas.show_picture(None)
        self.timeline.heatmap = ()
        self.timeline.show_clip(None)
        self.track.set_sound(None)
        self.context.clock.set_clip(self, (), 0)

    def _wanted(self, clip: Clip) -> int:
        return clip.index_at(self.context.clock.time)

    def _frame_range(self, index: int) -> Range:
        assert self.clip is not None
        return self.timeline.snapped(self.clip.times[index], self.clip.times[index])

    def _is_one_frame(self, clip: Clip, region: Region) -> bool:
        if region.time is None:
            return False
        start, end = region.time
        return end <= self._frame_range(clip.index_at(start))[1] + 1e-5

    def _pressed(self) -> None:
        self.context.clock.set_playing(False)
        if self.clip:
            self._pressed_on = self._wanted(self.clip)

    def _shape_drawn(self) -> None:
        self._drawn_on = self._pressed_on
        self._drawn()

    def _drawn(self) -> None:
        self._follow()
        self.selected.emit()

    def _follow(self) -> None:
        clip = self.clip
        if clip is None:
            return
        self.timeline.update()
        index = self._wanted(clip)
        now = clip.times[index]
        after = clip.times[index + 1] if index + 1 < len(clip.times) else float("inf")
        span = self.timeline.pending
        is_here = _covers(Region(time=span), now, after) if span else index == self._drawn_on
        self.canvas.is_pending_elsewhere = not is_here
        self.canvas.show_regions([p for p in self._regions if _covers(p.region, now, after)])
        if clip.frames and self._asked is None and index != self.index:
            self._asked = index
            self._decoder.submit(lambda: as_picture(clip.frame(index, transparent=True)))

    def _decoded(self, result: _Opened | Picture) -> None:
        if isinstance(result, _Opened):
            clip = self.clip = result.clip
            self.is_loading = clip.frames is not None
            self.canvas.setVisible(clip.frames is not None)
            self.timeline.show_clip(clip)
            self.track.set_sound(result.sound)
            if result.sound_problem:
                self.track.report_problem(result.sound_problem)
            self.context.clock.set_clip(self, clip.times, clip.duration)
            self.autoplay()
        else:
            self.index = self._asked
            self._asked = None
            self.is_loading = False
            self.canvas.show_picture(result)
            self._follow()

    def _failed(self, error: Exception) -> None:
        self.index = self._asked
        self._asked = None
        self.canvas.show_picture(None, describe(error))
        self.report_problem(describe(error))


def _covers(region: Region, start: float, end: float) -> bool:
    """Whether it overlaps a frame. Stored times are rounded to a microsecond."""
    if region.time is None:
        return True
    first, last = region.time
    return first < end - 1e-5 and (last > start + 1e-5 or first >= start - 1e-5)

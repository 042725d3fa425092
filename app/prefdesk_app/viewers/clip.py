"""A clip or an episode: its picture above its timeline, both following the shared clock."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize

from prefdesk.errors import describe
from prefdesk.model.region import Region
from prefdesk.model.task import Trajectory
from prefdesk.reading.clips import Clip, open_clip
from prefdesk_app.background import Latest
from prefdesk_app.viewers.base import Heat, Opening, Painted, Shared, Viewer
from prefdesk_app.viewers.drawing import DrawingCanvas
from prefdesk_app.viewers.pictures import Picture, as_picture
from prefdesk_app.viewers.timeline import Timeline
from prefdesk_app.widgets.basics import column, fill


class ClipViewer(Viewer):
    hint = "Drag on the timeline or the picture to mark it."
    has_picture = has_time = True

    def __init__(self, name: str, shared: Shared) -> None:
        super().__init__(name, shared)
        self.clip: Clip | None = None
        self.index: int | None = None  # of the frame on show
        self._asked: int | None = None
        self._regions: Sequence[Painted] = ()
        self.canvas, self.timeline = DrawingCanvas(shared), Timeline(shared)
        for part in (self.canvas, self.timeline):
            part.drawn.connect(self._drawn)
            part.chosen.connect(self.chosen)
            part.moved.connect(self.moved)
        self.canvas.pressed.connect(lambda: shared.clock.set_playing(False))
        # One thread opens the clip and decodes it, so no two ever use a decoder at once.
        self._decoder = Latest(self)
        self._decoder.finished.connect(self._decoded)
        self._decoder.failed.connect(self._failed)
        shared.clock.changed.connect(self._follow)
        layout = column(self.canvas, self.timeline, gap=6)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        fill(self, layout)

    def sizeHint(self) -> QSize:
        return QSize(200, 200)

    def show_trajectory(self, trajectory: Trajectory, opening: Opening) -> None:
        media = self.shared.media
        self.show_clip(lambda: open_clip(media, trajectory))

    def show_clip(self, opener: Callable[[], Clip]) -> None:
        """It is opened off the window's thread."""
        self.release()
        self.canvas.show()
        self.canvas.show_picture(None, "Loading…")
        self._decoder.ask(opener)

    def show_regions(self, regions: Sequence[Painted]) -> None:
        self._regions = regions
        self.timeline.regions = [painted for painted in regions if painted.region.time]
        self._follow()

    def show_heat(self, heat: Heat) -> None:
        self.timeline.heat = heat
        self.timeline.update()

    def selection(self) -> Region | None:
        """A box or a mask without a range is on the frame that shows."""
        shape, span = self.canvas.shape(), self.timeline.pending
        if self.clip is None or not (shape or span):
            return None
        start = self.clip.times[self.clip.index_at(self.shared.clock.time)]
        return Region(time=span or self.timeline.snapped(start, start), **shape)

    def clear_selection(self) -> None:
        self.canvas.clear()
        self.timeline.pending = None
        self.timeline.update()

    def select_from_here(self, *, ends: bool) -> None:
        if self.clip:
            edges, here = [*self.clip.times, self.clip.duration], self._wanted(self.clip)
            start, end = self.timeline.pending or (0, self.clip.duration)
            if ends:
                start, end = start if start < edges[here + 1] else 0, edges[here + 1]
            else:
                start, end = edges[here], end if end > edges[here] else edges[-1]
            self.timeline.pending = self.timeline.snapped(start, end)
            self._drawn()

    def reveal(self, region: Region) -> None:
        clock = self.shared.clock
        if region.time and not region.time[0] <= clock.time < region.time[1]:
            clock.set_playing(False)
            clock.seek(region.time[0])

    def zoom(self, factor: float) -> bool:
        return self.canvas.zoom(factor)

    def release(self) -> None:
        self._decoder.drop()
        self.clip = self.index = self._asked = None
        self.canvas.clear()
        self.canvas.show_picture(None)
        self.timeline.heat = ()
        self.timeline.show_clip(None)
        self.shared.clock.set_clip(self, (), 0)

    def _wanted(self, clip: Clip) -> int:
        return clip.index_at(self.shared.clock.time)

    def _drawn(self) -> None:
        self.timeline.update()
        self.selected.emit()

    def _follow(self) -> None:
        if (clip := self.clip) is None:
            return
        self.timeline.update()
        now = clip.times[index := self._wanted(clip)]
        after = clip.times[index + 1] if index + 1 < len(clip.times) else float("inf")
        self.canvas.show_regions([p for p in self._regions if _covers(p.region, now, after)])
        if clip.frames and self._asked is None and index != self.index:
            self._asked = index
            self._decoder.ask(lambda: as_picture(clip.frame(index)))

    def _decoded(self, result: Clip | Picture) -> None:
        if isinstance(result, Clip):
            self.clip = result
            self.canvas.setVisible(result.frames is not None)
            self.timeline.show_clip(result)
            self.shared.clock.set_clip(self, result.times, result.duration)
            self.shared.clock.set_playing(self.isVisible())
        else:
            self.index, self._asked = self._asked, None
            self.canvas.show_picture(result)
            self._follow()

    def _failed(self, error: Exception) -> None:
        self.index, self._asked = self._asked, None
        self.canvas.show_picture(None, describe(error))


def _covers(region: Region, start: float, end: float) -> bool:
    """Whether it overlaps a frame. Stored times are rounded to a microsecond."""
    if region.time is None:
        return True
    first, last = region.time
    return first < end - 1e-5 and (last > start + 1e-5 or first >= start - 1e-5)

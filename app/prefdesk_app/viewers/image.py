"""An image, alone or from inside a message. An animated one plays."""

from collections.abc import Sequence

from prefdesk.domain.region import Region
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Trajectory
from prefdesk.errors import describe
from prefdesk_app.background import LatestTask
from prefdesk_app.viewers.animation import Animation
from prefdesk_app.viewers.base import (
    FoldedPrefix,
    Heatmap,
    PartViewer,
    RegionOverlay,
    ViewerContext,
)
from prefdesk_app.viewers.drawing import DrawingCanvas
from prefdesk_app.viewers.pictures import Picture, load_picture
from prefdesk_app.widgets.basics import column, fill


class ImageViewer(PartViewer):
    """The viewer for images. Its regions are boxes and masks."""

    hint = "Drag a box to mark it. Wheel zooms; right button pans."
    has_picture = True

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__(name, context)
        self._steps: Sequence[Step] = ()
        self.place: tuple[int, int] = 0, 0
        self.canvas = DrawingCanvas(context)
        self.canvas.pressed.connect(self._rewind)
        self.canvas.touched.connect(self.selected)
        self.canvas.drawn.connect(self.selected)
        self.canvas.chosen.connect(self.chosen)
        self.canvas.moved.connect(self.moved)
        self._loader = LatestTask(self)
        self._loader.finished.connect(self._loaded)
        self._loader.failed.connect(self._failed)
        self._animation = Animation(context.clock, self)
        self._animation.opened.connect(self._play)
        self._animation.advanced.connect(self.canvas.show_picture)
        self._animation.failed.connect(self._failed)
        fill(self, column(self.canvas))

    @property
    def is_animated(self) -> bool:
        return self._animation.clip is not None

    @property
    def drawing_canvas(self) -> DrawingCanvas:
        return self.canvas

    def show_trajectory(self, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        self.show_part(trajectory.steps, 0, 0)

    def show_part(self, steps: Sequence[Step], step: int, part: int) -> None:
        self.release()
        self._steps = steps
        self.place = (step, part)
        self.is_loading = True
        self.canvas.heatmap = ()
        self.canvas.show_picture(None, "Loading…")
        media = self.context.media
        name = self._name
        self._loader.submit(lambda: load_picture(media, name))

    def shows_part(self, steps: Sequence[Step], step: int, part: int) -> bool:
        return (steps, (step, part)) == (self._steps, self.place)

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        places = [(p.region.step or 0, p.region.locate(self._steps)) for p in regions]
        here = [p for p, place in zip(regions, places, strict=True) if place == self.place]
        self.canvas.show_regions(here)

    def show_heatmap(self, heatmap: Heatmap) -> None:
        self.canvas.heatmap = heatmap
        self.canvas.update()

    def selection(self) -> Region | None:
        shape = self.canvas.shape()
        return Region.inside(self._steps, *self.place, **shape) if shape else None

    def clear_selection(self) -> None:
        self.canvas.clear()

    def zoom(self, factor: float) -> bool:
        return self.canvas.zoom(factor)

    def release(self) -> None:
        self._loader.drop()
        self._animation.close()
        self._steps = ()
        self.problem = ""
        self.is_loading = False
        self.canvas.clear()
        self.canvas.show_picture(None)

    @property
    def _name(self) -> str:
        step, part = self.place
        return self._steps[step].parts[part].media

    def _loaded(self, picture: Picture) -> None:
        self.canvas.show_picture(picture)
        if picture.is_animated:
            self._animation.open(self.context.media / self._name)
        else:
            self.is_loading = False

    def _play(self) -> None:
        self.is_loading = False
        self.autoplay()
        self.state_changed.emit()

    def _rewind(self) -> None:
        """An image's region has no time, and models see the first frame, so it is drawn there."""
        if self.is_animated and self.context.editable:
            self.context.clock.set_playing(False)
            self.context.clock.seek(0)

    def _failed(self, error: Exception) -> None:
        self._animation.close()
        self.canvas.show_picture(None, describe(error))
        self.report_problem(describe(error))

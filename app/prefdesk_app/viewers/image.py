"""A still image, alone or from inside a message."""

from collections.abc import Sequence

from prefdesk.errors import describe
from prefdesk.model.region import Region
from prefdesk.model.steps import Step
from prefdesk.model.task import Trajectory
from prefdesk_app.background import Latest
from prefdesk_app.viewers.base import Heat, Opening, Painted, Shared, Viewer
from prefdesk_app.viewers.drawing import DrawingCanvas
from prefdesk_app.viewers.pictures import load_picture
from prefdesk_app.widgets.basics import column, fill


class ImageViewer(Viewer):
    hint = "Drag a box to mark it. Wheel zooms; right button pans."
    has_picture = True

    def __init__(self, name: str, shared: Shared) -> None:
        super().__init__(name, shared)
        self._steps: Sequence[Step] = ()
        self._place = 0, 0
        self.canvas = DrawingCanvas(shared)
        self.canvas.drawn.connect(self.selected)
        self.canvas.chosen.connect(self.chosen)
        self.canvas.moved.connect(self.moved)
        self._loader = Latest(self)
        self._loader.finished.connect(self.canvas.show_picture)
        self._loader.failed.connect(lambda error: self.canvas.show_picture(None, describe(error)))
        fill(self, column(self.canvas))

    def show_trajectory(self, trajectory: Trajectory, opening: Opening) -> None:
        self.show_part(trajectory.steps, 0, 0)

    def show_part(self, steps: Sequence[Step], step: int, part: int) -> None:
        self._steps, self._place = steps, (step, part)
        self.canvas.heat = ()
        self.canvas.clear()
        self.canvas.show_picture(None, "Loading…")
        media, name = self.shared.media, steps[step].parts[part].media
        self._loader.ask(lambda: load_picture(media, name))

    def show_regions(self, regions: Sequence[Painted]) -> None:
        places = [(p.region.step or 0, p.region.locate(self._steps)) for p in regions]
        here = [p for p, place in zip(regions, places, strict=True) if place == self._place]
        self.canvas.show_regions(here)

    def show_heat(self, heat: Heat) -> None:
        self.canvas.heat = heat
        self.canvas.update()

    def selection(self) -> Region | None:
        shape = self.canvas.shape()
        return Region.inside(self._steps, *self._place, **shape) if shape else None

    def clear_selection(self) -> None:
        self.canvas.clear()

    def zoom(self, factor: float) -> bool:
        return self.canvas.zoom(factor)

    def release(self) -> None:
        self._loader.drop()
        self.canvas.show_picture(None)

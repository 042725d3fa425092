"""The registry of viewers, the widgets that show a trajectory. Naming one loads no Qt."""

from collections.abc import Callable
from dataclasses import dataclass

from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.media.screens.actions import is_gui_trace
from prefdesk.system.registry import LazyImport, Registry


@dataclass(frozen=True)
class ViewerSpec:
    """A viewer, and the trajectories that it shows.

    `widget` names a subclass of `prefdesk_app.viewers.base.Viewer`. It shows the trajectories whose
    `medium` is `kind` and for which `accepts` is true. One of the two may be left out.
    """

    widget: LazyImport
    kind: str | None = None
    accepts: Callable[[Trajectory], bool] | None = None

    def __post_init__(self) -> None:
        if self.kind is None and self.accepts is None:
            raise PrefdeskError("a viewer needs a `kind`, or an `accepts` function")


VIEWERS: Registry[ViewerSpec] = Registry("viewer", __name__)


def candidate_viewers(trajectory: Trajectory) -> list[str]:
    """The names of the viewers to try, in order. The caller asks each one's `accepts`.

    Those with an `accepts` come first, and otherwise the latest registered. So the built-in viewer
    of the trajectory's medium, which is named after it, is always last.
    """
    names = [name for name, spec in VIEWERS.items() if spec.kind in (None, trajectory.medium)]
    names.reverse()
    return sorted(names, key=lambda name: VIEWERS[name].accepts is None)


VIEWERS.register("text", ViewerSpec(LazyImport("prefdesk_app.viewers.text:TextViewer"), "text"))
VIEWERS.register(
    "screens",
    ViewerSpec(
        LazyImport("prefdesk_app.viewers.screens.viewer:ScreensViewer"), "text", is_gui_trace
    ),
)
VIEWERS.register("image", ViewerSpec(LazyImport("prefdesk_app.viewers.image:ImageViewer"), "image"))
VIEWERS.register("clip", ViewerSpec(LazyImport("prefdesk_app.viewers.clip:ClipViewer"), "clip"))
VIEWERS.register(
    "audio", ViewerSpec(LazyImport("prefdesk_app.viewers.sound.viewer:SoundViewer"), "audio")
)

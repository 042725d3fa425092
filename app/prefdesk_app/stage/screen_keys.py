"""The keys that step through a GUI agent's screenshots, and that put them away."""

from collections.abc import Sequence
from functools import partial

from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.stage.side import SideCard
from prefdesk_app.viewers.screens.base import TraceViewer


def screen_handlers(sides: Sequence[SideCard], current: SideCard, actions: Actions) -> Handlers:
    """Linked sides step together. Otherwise the keyboard's side steps alone."""
    viewers = [side.screens for side in sides if side.screens and side.screens.screens]
    if not viewers:
        return {}

    def step(by: int) -> None:
        own = [viewer for viewer in viewers if viewer is current.viewer]
        _step(viewers if actions["linked"].isChecked() else own or viewers, by)

    def switch() -> None:
        for viewer in viewers:
            viewer.show_screens(actions["screens"].isChecked())

    return {"next_frame": partial(step, 1), "previous_frame": partial(step, -1), "screens": switch}


def _step(viewers: Sequence[TraceViewer], by: int) -> None:
    """A shorter trace counts on past its end, so that the sides are in step on the way back."""
    if any(0 <= viewer.position + by < len(viewer.screens) for viewer in viewers):
        for viewer in viewers:
            viewer.go_to_screen(viewer.position + by)

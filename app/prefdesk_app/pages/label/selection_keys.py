"""The Select menu: selecting text, steps and boxes by keyboard."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from prefdesk.domain.media_kinds import kinds_with
from prefdesk.domain.region import Region
from prefdesk_app.keyboard.actions import Actions, Handlers, shortcut_text
from prefdesk_app.keyboard.selection_moves import SELECTION_MOVES, SelectionMove
from prefdesk_app.stage.side import SideCard
from prefdesk_app.stage.stage import Stage
from prefdesk_app.viewers.selecting.text_keys import TextSelector

if TYPE_CHECKING:
    from prefdesk_app.viewers.drawing import DrawingCanvas

_ARROWS = {"Left": "←", "Right": "→", "Up": "↑", "Down": "↓"}
_AT_THE_END = "There is no more to select that way"
_ONE_PART = "A span ends with the message part that it began in"
_UNMARKED = "Mark what you drew first, or press Esc"


class SelectionKeys:
    """Handles the keys that select, on the side that has the keyboard.

    From the first of them until Esc or the next item, the plain arrows move the selection. So a
    Shift that is let go too soon never changes the item.
    """

    def __init__(self, stage: Stage, actions: Actions, say: Callable[[str], object]) -> None:
        self._stage = stage
        self._actions = actions
        self._say = say
        self.is_on = False  # the plain arrows move the selection

    def handlers(self) -> Handlers:
        side = self._stage.side
        found: Handlers = {}
        if side.shows_text:
            found["next_step"] = partial(self._step, 1)
            found["previous_step"] = partial(self._step, -1)
            found["widen"] = self._widen
        if side.shows_text or side.viewer.has_picture:
            found["swap_ends"] = self._swap_ends
            for name, move in SELECTION_MOVES.items():
                if self.is_on or not move.is_plain:
                    found[name] = partial(self._move, move)
        elif self.is_on:  # a side that has nothing for them must not give the arrows back
            found |= {name: partial(self._say, _AT_THE_END) for name in SELECTION_MOVES}
        if side.viewer.has_picture or pictures_of(side):
            found["draw_box"] = self._draw_box
        return found

    def hint(self) -> str:
        """What the arrows do now, by the keys that they have."""
        across, down = (
            self._keys("select_left", "select_right"),
            self._keys("select_up", "select_down"),
        )
        extending = self._keys("extend_left", "extend_right")
        if self._canvas_in_use():
            resizing = self._keys("extend_right", "extend_down")
            return f"{across} {down} move · {resizing} resize · Esc ends"
        return f"{across} word · {down} sentence · {extending} extend · Esc ends"

    def _keys(self, one: str, other: str) -> str:
        """Two actions' keys, with the modifiers that they share said once."""
        (held, _, first), (also_held, _, second) = (
            shortcut_text(self._actions[name]).rpartition("+") for name in (one, other)
        )
        if held != also_held or not {first, second} <= _ARROWS.keys():
            return "/".join(shortcut_text(self._actions[name]) for name in (one, other))
        return f"{held}+" * bool(held) + _ARROWS[first] + _ARROWS[second]

    def _canvas(self) -> "DrawingCanvas | None":
        viewer = self._stage.side.viewer
        canvas = viewer.drawing_canvas
        return canvas if canvas and canvas.isVisibleTo(viewer) else None

    def _canvas_in_use(self) -> "DrawingCanvas | None":
        """A side may show text and a picture at once. The picture has the keys if it has a box."""
        side = self._stage.side
        canvas = self._canvas()
        if canvas and side.shows_text and canvas.pending is None:
            return canvas if canvas.held_box and not side.view.selection() else None
        return canvas

    def _move(self, move: SelectionMove) -> None:
        side = self._stage.side
        if canvas := self._canvas_in_use():
            if canvas.held_box:
                canvas.nudge(move.across, move.down, resizes=move.extends, by_pixel=move.is_fine)
                self._selected()
            else:
                self._draw_box()
        elif side.shows_text:
            selector = TextSelector(side.view)
            is_mirrored = bool(move.across) and selector.reads_right_to_left
            forward = (move.across + move.down > 0) != is_mirrored
            had_span = side.view.textCursor().hasSelection()
            change = selector.extend if move.extends else selector.move
            why_not = _ONE_PART if move.extends and had_span else _AT_THE_END
            self._selected("" if change(move.unit, forward=forward) else why_not)

    def _widen(self) -> None:
        self._selected("" if TextSelector(self._stage.side.view).widen() else _AT_THE_END)

    def _swap_ends(self) -> None:
        side = self._stage.side
        canvas = self._canvas_in_use()
        if canvas and canvas.held_box:
            canvas.swap_corners()
            corner = "top left" if canvas.holds_top_left else "bottom right"
            self._selected(f"The keys move the {corner} corner")
        elif side.shows_text and TextSelector(side.view).swap_ends():
            self._selected(f"The keys move the {'start' if side.view.holds_start else 'end'}")
        else:
            self._say("Select something first")

    def _draw_box(self) -> None:
        """In a message, on the next picture. A box that was not moved goes on to the one after."""
        side = self._stage.side
        canvas = self._canvas()
        drawing = side.drawing()
        is_at_risk = drawing and (side.is_text or drawing.box or drawing.mask)
        if is_at_risk and not (canvas and canvas.has_new_box):
            self._stage.show_drawing()
            self._selected(_UNMARKED)
            return
        if (pictures := pictures_of(side)) and (drawing or not canvas):
            steps = side.view.steps
            if drawing:
                first = drawing.step or 0, drawing.locate(steps) + 1
            else:
                near = self._near_step()
                first = side.view.first_visible_step() if near is None else near, 0
            place = next((place for place in pictures if place >= first), pictures[0])
            side.clear_selection()
            side.reveal(Region.inside(steps, *place, box=(0, 0, 1, 1)))
            canvas = self._canvas()
        if canvas:
            side.view.select(None)
            canvas.start_box()
            self._selected()

    def _step(self, by: int) -> None:
        side = self._stage.side
        view = side.view
        last = self._near_step()
        step = view.first_visible_step() if last is None else last + by
        region = Region(step=min(max(step, 0), len(view.steps) - 1))
        view.reveal(region)
        view.select(region)
        self._stage.turn_to(side)

    def _near_step(self) -> int | None:
        """That of the selection, or else of the active region."""
        side = self._stage.side
        active = (chip.overlay.region for chip in side.chips.chips if chip.overlay.active)
        region = side.view.selection() or next(active, None)
        return region.step if region else None

    def _selected(self, message: str = "") -> None:
        self.is_on = True
        self._stage.turn_to(self._stage.side)
        self._say(message)


def pictures_of(side: SideCard) -> list[tuple[int, int]]:
    """The step and part of each picture in a side's messages."""
    kinds = kinds_with("box")
    return [
        (number, place)
        for number, step in enumerate(side.view.steps)
        for place, part in enumerate(step.parts)
        if part.kind in kinds
    ]

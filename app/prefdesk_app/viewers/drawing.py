"""Drawing, moving and resizing boxes and masks on a canvas."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen

from prefdesk.domain.masks import Pixels, from_pixels, grid, shifted, stroke
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import RegionOverlay, ViewerContext
from prefdesk_app.viewers.canvas import MASK_SIDE, Canvas, decoded
from prefdesk_app.viewers.pictures import Picture
from prefdesk_app.viewers.selecting.boxes import Box, nudged

_REACH = 7  # how near an edge the pointer must be to take hold of it
_CLICK = 3  # a shorter drag is a click
_ALL_EDGES = (True, True, True, True)
_KEY_STEPS = 40  # presses of an arrow that cross the part of the picture in view
_Shape = Box | Pixels


@dataclass
class _Drag:
    start: QPointF
    follow: Callable[[QPointF], _Shape | None]  # gives the shape for the pointer's position
    of: RegionOverlay | None = None
    shape: _Shape | None = None
    began: bool = False


class DrawingCanvas(Canvas):
    """A canvas on which the mouse draws, moves and resizes boxes and masks, and keys do boxes."""

    pressed = Signal()
    touched = Signal()  # a click on what was drawn, which keeps it
    drawn = Signal()
    chosen = Signal(object)
    moved = Signal(object, object)

    def __init__(self, context: ViewerContext) -> None:
        super().__init__(context)
        self.pending: _Shape | None = None
        self.is_pending_elsewhere = False  # it belongs to another frame, and is painted faintly
        self.holds_top_left = False  # the corner that keys move, in place of the bottom right
        self._new_box: Box | None = None  # as `start_box` made it
        self._awaits_picture = False  # to start a box on it
        self._drag: _Drag | None = None
        self._pointer: QPointF | None = None
        self.setMouseTracking(True)

    def shape(self) -> dict[str, Any]:
        """What was drawn and is not marked yet, as a region's fields."""
        return _fields(self.pending)

    def clear(self) -> None:
        self.pending = self._drag = None
        self.holds_top_left = self._awaits_picture = False
        self.update()

    @property
    def held_box(self) -> Box | None:
        """The box that keys would move."""
        shape, _ = self._held()
        return shape if isinstance(shape, tuple) else None

    @property
    def has_new_box(self) -> bool:
        """Whether all that is drawn is a box as `start_box` made it, which took no work."""
        return self.pending is not None and self.pending is self._new_box

    def show_picture(self, picture: Picture | None, message: str = "") -> None:
        super().show_picture(picture, message)
        if picture and self._awaits_picture:
            self.start_box()

    def start_box(self) -> None:
        """In the middle of what is in view, now or once the picture has loaded."""
        self._awaits_picture = self.picture is None
        if self.picture:
            seen = self.area() & QRectF(self.rect())
            reach = QPointF(seen.width(), seen.height()) / 8
            box = self._box(seen.center() - reach, seen.center() + reach) or (0, 0, 1, 1)
            self._new_box = box
            self.holds_top_left = False
            self._draw_by_key(box)

    def nudge(self, across: int, down: int, *, resizes: bool, by_pixel: bool) -> None:
        """Moves the held box or its corner. An active region stays, and a copy of it moves."""
        box = self.held_box
        if box is None or self.picture is None:
            return
        size = self.picture.width, self.picture.height
        step = 1 if by_pixel else max(round(max(size) / self.context.camera.zoom / _KEY_STEPS), 1)
        corner = (self.holds_top_left,) * 2 + (not self.holds_top_left,) * 2
        box = nudged(box, size, (across * step, down * step), corner if resizes else _ALL_EDGES)
        self._draw_by_key(box)
        area = self.place(box)
        held = area.topLeft() if self.holds_top_left else area.bottomRight()
        point = held if resizes else area.center()
        if not QRectF(self.rect()).contains(point):
            middle = QRectF(self.rect()).center()
            self.look_at(self.fraction(point), middle, self.context.camera.zoom)

    def swap_corners(self) -> None:
        self.holds_top_left = not self.holds_top_left
        self.nudge(0, 0, resizes=True, by_pixel=True)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.picture is None or self._drag:
            return
        at = event.position()
        if event.button() == Qt.MouseButton.LeftButton:
            self.pressed.emit()
        if event.button() != Qt.MouseButton.LeftButton or not self.context.editable:
            point = self.fraction(at)
            self._drag = _Drag(at, lambda to: self.look_at(point, to, self.context.camera.zoom))
        elif self.context.brushing:
            self._drag = self._brush(at, event.modifiers())
            self.mouseMoveEvent(event)
        else:
            self._drag = self._hit_test(at) or _Drag(at, lambda to: self._box(at, to))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = at = event.position()
        drag = self._drag
        if drag and self.picture:
            drag.began |= (at - drag.start).manhattanLength() >= _CLICK
            drag.shape = drag.follow(at) if drag.began else None
        elif self.picture:
            self.setCursor(self._cursor(at))
        if self._drag or self.context.brushing:
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        drag = self._drag
        self._drag = None
        if drag is None or self.picture is None:
            return
        is_click = not drag.began and event.button() == Qt.MouseButton.LeftButton
        if is_click and self.pending is not None and self._hit_test(drag.start):
            self.touched.emit()
        elif is_click:
            self.pending = None
            self.chosen.emit(self._region_at(event.position()))
        elif drag.of and (fields := _fields(drag.shape)):
            self.moved.emit(drag.of.region, drag.of.region.model_copy(update=fields))
        elif not drag.of and drag.shape is not None:
            self.pending = drag.shape
            self.drawn.emit()
        self.update()

    def leaveEvent(self, _: QEvent) -> None:
        self._pointer = None
        self.update()

    def paint_over(self, painter: QPainter) -> None:
        drag = self._drag if self._drag and self._drag.shape is not None else None
        for overlay in self.regions:
            if not drag or overlay is not drag.of:
                self.paint_region(painter, overlay)
        shape = drag.shape if drag else self.pending
        colour = drag.of.colour() if drag and drag.of else QColor(colours().accent)
        painter.setOpacity(0.4 if self.is_pending_elsewhere and not drag else 1)
        if isinstance(shape, tuple):
            self.paint_box(painter, shape, colour, True)
            if not drag:  # the corner that keys move is filled
                area = self.place(shape)
                painter.setBrush(colour)
                painter.drawEllipse(
                    area.topLeft() if self.holds_top_left else area.bottomRight(), 4, 4
                )
        elif shape is not None:
            colour.setAlpha(140)
            self.paint_mask(painter, shape, colour)
        painter.setOpacity(1)
        if self._pointer and self.context.brushing and self.context.editable:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for pen in (QPen(QColor("black"), 3), QPen(QColor("white"), 1)):
                painter.setPen(pen)
                painter.drawEllipse(self._pointer, self.context.brush, self.context.brush)

    def _draw_by_key(self, box: Box) -> None:
        self.pressed.emit()
        self.pending = box
        self.drawn.emit()
        self.update()

    def _held(self) -> tuple[_Shape | None, RegionOverlay | None]:
        """The shape that can be taken hold of: the one just drawn, or else the active region's."""
        active = next((overlay for overlay in self.regions if overlay.active), None)
        if self.pending is not None or active is None:
            return self.pending, None
        return decoded(active.region.mask)[0] if active.region.mask else active.region.box, active

    def _edges(self, at: QPointF, box: Box) -> tuple[bool, ...]:
        """Which of left, top, right and bottom a drag from here would move."""
        area = self.place(box)
        if not area.adjusted(-_REACH, -_REACH, _REACH, _REACH).contains(at):
            return (False,) * 4
        gaps = (
            at.x() - area.left(),
            at.y() - area.top(),
            area.right() - at.x(),
            area.bottom() - at.y(),
        )
        # Where both opposite edges are as near, the left or the top is taken.
        near = tuple(
            gap <= _REACH and gap < gaps[n - 2] + (1e-9 if n < 2 else 0)
            for n, gap in enumerate(gaps)
        )
        return near if any(near) else _ALL_EDGES

    def _hit_test(self, at: QPointF) -> _Drag | None:
        shape, of = self._held()
        origin = self.fraction(at)
        if isinstance(shape, tuple) and any(edges := self._edges(at, box := shape)):
            return _Drag(at, lambda to: self._dragged(box, edges, self.fraction(to) - origin), of)
        if isinstance(shape, numpy.ndarray) and _covers(pixels := shape, origin):

            def follow(to: QPointF) -> Pixels:
                by = self.fraction(to) - origin
                (height, width) = pixels.shape
                return shifted(pixels, round(by.x() * width), round(by.y() * height))

            return _Drag(at, follow, of)
        return None

    def _dragged(self, box: Box, edges: tuple[bool, ...], by: QPointF) -> Box | None:
        across, down = by.x(), by.y()
        if edges == _ALL_EDGES:
            across, down = (
                min(max(across, -box[0]), 1 - box[2]),
                min(max(down, -box[1]), 1 - box[3]),
            )
        x0, y0, x1, y1 = (
            value + shift if moves else value
            for value, shift, moves in zip(box, (across, down) * 2, edges, strict=True)
        )
        return self._snapped(QPointF(x0, y0), QPointF(x1, y1))

    def _box(self, start: QPointF, end: QPointF) -> Box | None:
        return self._snapped(self.fraction(start), self.fraction(end))

    def _snapped(self, one: QPointF, other: QPointF) -> Box | None:
        """To whole pixels of the picture, whichever way it was dragged. None if it holds none."""
        assert self.picture is not None
        (x0, x1), (y0, y1) = (
            sorted(round(min(max(value, 0), 1) * size) / size for value in values)
            for values, size in (
                ((one.x(), other.x()), self.picture.width),
                ((one.y(), other.y()), self.picture.height),
            )
        )
        return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None

    def _brush(self, at: QPointF, keys: Qt.KeyboardModifier) -> _Drag:
        """Plain strokes make a new mask. Shift adds to the active one, and Ctrl erases."""
        assert self.picture is not None
        erases = bool(keys & Qt.KeyboardModifier.ControlModifier)
        edits = erases or keys & Qt.KeyboardModifier.ShiftModifier
        shape, of = self._held() if edits else (self.pending, None)
        if not isinstance(shape, numpy.ndarray):
            shape = numpy.zeros(grid(self.picture.height, self.picture.width, MASK_SIDE), bool)
            of = None
        pixels = shape.copy()
        last = self.fraction(at)

        def follow(to: QPointF) -> Pixels:
            nonlocal last
            area = self.area()
            here = self.fraction(to)
            radii = self.context.brush / area.width(), self.context.brush / area.height()
            stroke(pixels, (last.x(), last.y()), (here.x(), here.y()), radii, not erases)
            last = here
            return pixels

        return _Drag(at, follow, of, began=True)

    def _region_at(self, at: QPointF) -> object:
        """The smallest, so that one inside another can be reached."""
        found = []
        for overlay in self.regions:
            mask = overlay.region.mask
            box = overlay.region.box
            area = self.place(decoded(mask)[1] if mask else box or (0, 0, 0, 0))
            if _covers(decoded(mask)[0], self.fraction(at)) if mask else area.contains(at):
                found.append((area.width() * area.height(), overlay.number, overlay.region))
        return min(found)[2] if found else None

    def _cursor(self, at: QPointF) -> Qt.CursorShape:
        shapes = Qt.CursorShape
        (shape, _) = self._held()
        if not self.context.editable:
            return shapes.OpenHandCursor if self.context.camera.zoom > 1 else shapes.ArrowCursor
        if self.context.brushing or not self._hit_test(at):
            return shapes.CrossCursor
        if not isinstance(shape, tuple) or (edges := self._edges(at, shape)) == _ALL_EDGES:
            return shapes.SizeAllCursor
        if sum(edges) == 2:
            return shapes.SizeFDiagCursor if edges[0] == edges[1] else shapes.SizeBDiagCursor
        return shapes.SizeHorCursor if edges[0] or edges[2] else shapes.SizeVerCursor


def _covers(pixels: Pixels, point: QPointF) -> bool:
    inside = 0 <= point.x() < 1 and 0 <= point.y() < 1
    return inside and bool(
        pixels[int(point.y() * pixels.shape[0]), int(point.x() * pixels.shape[1])]
    )


def _fields(shape: _Shape | None) -> dict[str, Any]:
    if isinstance(shape, tuple):
        return {"box": shape}
    mask = None if shape is None else from_pixels(shape)
    return {"mask": mask} if mask else {}

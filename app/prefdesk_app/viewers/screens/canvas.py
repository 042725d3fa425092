"""A screenshot with the agent's clicks, drags, scrolls and typed text drawn on it."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from prefdesk.domain.content import printable
from prefdesk.media.screens.actions import DIRECTIONS, Action
from prefdesk.media.screens.scales import Placing
from prefdesk_app.theme import LIGHT
from prefdesk_app.viewers.base import ViewerContext
from prefdesk_app.viewers.drawing import DrawingCanvas

# A screenshot has its own colours in either theme, and no region has this one.
INK = QColor(LIGHT.third)
_RING = 11
_SCROLL_ARROW = 46
_ARROW_HEAD = 10
_MOST_CAPTIONS = 4
_UNSETTLED = "No scale is stated, so dashed places are guesses"

PlacedAction = tuple[Action, Sequence[Placing]]


class ScreenCanvas(DrawingCanvas):
    """A `DrawingCanvas` that paints actions under the regions.

    An action that has no place on the picture is a caption along its edge.
    """

    def __init__(self, context: ViewerContext) -> None:
        super().__init__(context)
        self.actions_shown: Sequence[PlacedAction] = ()
        self.remark = ""
        self.setAccessibleName("Screenshot")

    def show_actions(self, actions: Sequence[PlacedAction]) -> None:
        self.actions_shown = actions
        self.update()

    @property
    def target(self) -> QPointF | None:
        """Where the last action that has a settled place ends, in fractions."""
        settled = [p for _, placings in self.actions_shown for p in placings if not p.assumption]
        return QPointF(*settled[-1].points[-1]) if settled else None

    def captions(self) -> list[str]:
        lines = [
            self._words(index) + (" (off the screenshot)" if action.points else "")
            for index, (action, placings) in enumerate(self.actions_shown)
            if not placings
        ]
        if len(lines) > _MOST_CAPTIONS:
            lines[_MOST_CAPTIONS - 1 :] = [f"and {len(lines) - _MOST_CAPTIONS + 1} more"]
        if any(p.assumption for _, placings in self.actions_shown for p in placings):
            lines.append(_UNSETTLED)
        return [*lines, self.remark] if self.remark else lines

    def paint_over(self, painter: QPainter) -> None:
        painter.save()
        font = painter.font()
        font.setPointSizeF(8.5)
        painter.setFont(font)
        taken: list[QRectF] = []
        labels = []
        for index, (action, placings) in enumerate(self.actions_shown):
            for placing in placings:
                points = [self.place((x, y, x, y)).topLeft() for x, y in placing.points]
                if len(points) == 1 and action.direction:
                    points.append(
                        points[0] + QPointF(*DIRECTIONS[action.direction]) * _SCROLL_ARROW
                    )
                paint_outlined(painter, _shape(points), dashed=bool(placing.assumption))
                words = ", ".join(filter(None, [self._words(index), placing.assumption]))
                labels.append((words, points[0]))
                taken += [_around(point, _RING) for point in (points[0], points[-1])]
        for words, point in labels:
            if QRectF(self.rect()).contains(point):
                taken.append(self._paint_label(painter, words, point, taken))
        self._paint_captions(painter, taken)
        painter.restore()
        super().paint_over(painter)

    def _words(self, index: int) -> str:
        words = printable(self.actions_shown[index][0].words)
        return f"{index + 1}. {words}" if len(self.actions_shown) > 1 else words

    def _room(self) -> QRectF:
        return (self.area() & QRectF(self.rect())).adjusted(3, 3, -3, -3)

    def _paint_label(
        self, painter: QPainter, words: str, point: QPointF, taken: Sequence[QRectF]
    ) -> QRectF:
        """At the first corner of its ring where it fits and covers no other."""
        room = self._room()
        words, size = _fitted(painter, words, room.width() * 0.6)
        places = [
            QRectF(point + QPointF(across, down), size)
            for down in (-_RING - size.height(), _RING)
            for across in (_RING, -_RING - size.width())
        ]
        place = min(places, key=lambda p: (not room.contains(p), sum(map(p.intersects, taken))))
        place.moveLeft(max(min(place.left(), room.right() - size.width()), room.left()))
        _paint_pill(painter, place, words)
        return place

    def _paint_captions(self, painter: QPainter, taken: Sequence[QRectF]) -> None:
        """Along the bottom, or along the top if that covers fewer actions."""
        room = self._room()
        lines = [_fitted(painter, words, room.width()) for words in self.captions()]
        height = sum(size.height() + 2 for _, size in lines)
        bands = [
            QRectF(room.left(), top, room.width(), height)
            for top in (room.bottom() - height, room.top())
        ]
        top = min(bands, key=lambda band: sum(map(band.intersects, taken))).top()
        for words, size in lines:
            corner = QPointF(room.center().x() - size.width() / 2, top)
            _paint_pill(painter, QRectF(corner, size), words)
            top += size.height() + 2


def paint_outlined(painter: QPainter, path: QPainterPath, *, dashed: bool = False) -> None:
    """On a white band, so that it shows on any picture."""
    ink = QPen(INK, 2.2)
    if dashed:
        ink.setDashPattern([1.6, 1.8])
        ink.setCapStyle(Qt.PenCapStyle.FlatCap)
    band = QPen(QColor("white"), 4.6)
    band.setCapStyle(Qt.PenCapStyle.RoundCap)
    for pen in (band, ink):
        painter.strokePath(path, pen)


def _shape(points: list[QPointF]) -> QPainterPath:
    """A ring, which leaves its target readable, and an arrow for what moves."""
    path = QPainterPath()
    radius = _RING if len(points) == 1 else _RING / 2
    path.addEllipse(points[0], radius, radius)
    if len(points) == 1:
        path.addEllipse(points[0], 0.6, 0.6)
        return path
    path.moveTo(points[0])
    for point in points[1:]:
        path.lineTo(point)
    end = points[-1]
    back = next((point for point in reversed(points) if point != end), end) - end
    for turn in (-0.5, 0.5):
        angle = math.atan2(back.y(), back.x()) + turn
        path.moveTo(end)
        path.lineTo(end + QPointF(math.cos(angle), math.sin(angle)) * _ARROW_HEAD)
    return path


def _around(point: QPointF, radius: float) -> QRectF:
    return QRectF(point.x() - radius, point.y() - radius, 2 * radius, 2 * radius)


def _fitted(painter: QPainter, words: str, width: float) -> tuple[str, QSizeF]:
    """The words, and the size of a pill that holds them on up to three lines."""
    metrics = painter.fontMetrics()
    room = max(int(width) - 12, 20)
    words = metrics.elidedText(words, Qt.TextElideMode.ElideRight, int(room * 2.6))
    needed = metrics.boundingRect(0, 0, room, 0, Qt.TextFlag.TextWordWrap, words)
    if needed.width() > room:  # one long word, such as an address
        words = metrics.elidedText(words, Qt.TextElideMode.ElideMiddle, room)
        return words, QSizeF(room + 12, metrics.height() + 4)
    return words, QSizeF(needed.width() + 12, needed.height() + 4)


def _paint_pill(painter: QPainter, area: QRectF, words: str) -> None:
    painter.setPen(QPen(QColor("white"), 1))
    painter.setBrush(INK)
    painter.drawRoundedRect(area, 5, 5)
    flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
    painter.drawText(area.adjusted(4, 0, -4, 0), flags, words)

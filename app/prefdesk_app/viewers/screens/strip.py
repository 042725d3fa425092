"""The row of thumbnails under a screenshot, and the close-up of what the agent pointed at."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from prefdesk.media.screens.actions import DIRECTIONS
from prefdesk.media.screens.trace import Screen
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import RegionOverlay, paint_heat, paint_label
from prefdesk_app.viewers.pictures import Picture
from prefdesk_app.viewers.screens.canvas import ScreenCanvas, paint_outlined
from prefdesk_app.viewers.screens.loader import ScreenshotLoader

STRIP_HEIGHT = 40
_TILE = 58
_GAP = 4
_ENOUGH = 0.8  # of its own size, at which a screenshot needs no close-up


class ScreenStrip(QWidget):
    """A numbered tile for each screen, with its marks and its heat. It follows the current one."""

    picked = Signal(int)
    resized = Signal()

    def __init__(self, loader: ScreenshotLoader) -> None:
        super().__init__()
        self._loader = loader
        self.screens: Sequence[Screen] = ()
        self.current = 0
        self.marks: Mapping[int, RegionOverlay] = {}  # by the index of the screen
        self.heat: Mapping[int, float] = {}
        self._first = 0
        self._turned = 0  # of the wheel, since it last moved a screen
        self.setAccessibleName("Screenshots")
        self.setFixedHeight(STRIP_HEIGHT)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        loader.loaded.connect(self.update)

    def in_view(self) -> range:
        """It scrolls only as far as it must to show the current screen and its neighbours."""
        room = max(self.width() // (_TILE + _GAP), 1)
        around = 1 if room > 2 else 0
        first = min(max(self._first, self.current + around + 1 - room), self.current - around)
        self._first = max(min(first, len(self.screens) - room), 0)
        return range(self._first, min(self._first + room + 1, len(self.screens)))

    def tile(self, index: int) -> QRectF:
        left = (index - self.in_view().start) * (_TILE + _GAP)
        return QRectF(left, 0, _TILE, self.height()).adjusted(1, 1, -1, -1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for index in self.in_view():
            if self.tile(index).contains(event.position()):
                self.picked.emit(index)
                return

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._turned += event.angleDelta().y() or event.angleDelta().x()
        if notches := int(self._turned / 120):
            self._turned = 0
            self.picked.emit(min(max(self.current - notches, 0), len(self.screens) - 1))

    def resizeEvent(self, _: QResizeEvent) -> None:
        self.resized.emit()

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            font = painter.font()
            font.setPointSizeF(7.5)
            font.setBold(True)
            painter.setFont(font)
            for index in self.in_view():
                self._paint_tile(painter, index)

    def _paint_tile(self, painter: QPainter, index: int) -> None:
        theme = colours()
        tile = self.tile(index)
        is_current = index == self.current
        painter.fillRect(tile, QColor(theme.chip))
        if thumbnail := self._loader.thumbnails.get(self.screens[index].media):
            area = QRectF(tile)
            size = QSizeF(thumbnail.image.size())
            area.setSize(size.scaled(tile.size(), Qt.AspectRatioMode.KeepAspectRatio))
            area.moveCenter(tile.center())
            painter.drawImage(area, thumbnail.image)
        elif not self.screens[index].media:
            painter.setPen(QColor(theme.muted))
            painter.drawText(tile, Qt.AlignmentFlag.AlignCenter, "none")
        if index in self.heat:
            paint_heat(painter, tile, self.heat[index])
        painter.setPen(QPen(QColor(theme.accent if is_current else theme.edge), 1 + is_current))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(tile, 2, 2)
        number = str(index + 1)
        width = painter.fontMetrics().horizontalAdvance(number) + 7
        badge = QRectF(tile.left(), tile.bottom() - 13, width, 13)
        painter.fillRect(badge, QColor(theme.button if is_current else theme.chip))
        painter.setPen(QColor("white" if is_current else theme.text))
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, number)
        if index in self.marks:
            paint_label(painter, tile.topRight() + QPointF(-22, 12), self.marks[index], 7)


class CloseUp(QWidget):
    """What lies under the pointer, at the screenshot's own size. Blank where it adds nothing."""

    def __init__(self, canvas: ScreenCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self.picture: Picture | None = None
        self.setAccessibleName("Close-up of the action")
        self.setFixedSize(168, STRIP_HEIGHT)
        canvas.context.changed.connect(self.update)

    def paintEvent(self, _: QPaintEvent) -> None:
        target = self._canvas.target
        if not (self.picture and target is not None):
            return
        image = self.picture.image
        # A screenshot of a dense display has two pixels to each of ours.
        scale = min(1, 1600 / image.width(), 1600 / image.height())
        size = QSizeF(image.size()) * scale
        if self._canvas.area().width() > _ENOUGH * size.width():
            return
        middle = QRectF(self.rect()).center()
        corner = middle - QPointF(target.x() * size.width(), target.y() * size.height())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, scale < 1)
            painter.drawImage(QRectF(corner, size), image)
            painter.setPen(QColor(colours().edge))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            sights = QPainterPath()  # which leave the target itself uncovered
            for across, down in DIRECTIONS.values():
                outer = QPointF(across * self.width(), down * self.height()) / 2
                sights.moveTo(middle + outer)
                sights.lineTo(middle + outer - QPointF(across, down) * 7)
            paint_outlined(painter, sights)

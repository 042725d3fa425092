"""A picture that can be zoomed and panned, with its boxes and masks painted on it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy
from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.masks import Pixels, to_pixels
from prefdesk.domain.region import Mask
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import (
    Camera,
    Heatmap,
    RegionOverlay,
    ViewerContext,
    paint_heat,
    paint_label,
)
from prefdesk_app.viewers.pictures import Picture, paint_chequers
from prefdesk_app.viewers.selecting.boxes import Box, box_words
from prefdesk_app.widgets.accessibility import describe_state

MAX_ZOOM = 64
MASK_SIDE = 4096  # a mask has its picture's size, up to this


class Canvas(QWidget):
    """Paints a picture through the shared camera, under its heatmap and its regions."""

    def __init__(self, context: ViewerContext) -> None:
        super().__init__()
        self.context = context
        self.picture: Picture | None = None
        self.message = ""
        self.regions: Sequence[RegionOverlay] = ()
        self.heatmap: Heatmap = ()
        self._reduced: tuple[Picture, QSize, QPixmap] | None = None
        self.setAccessibleName("Picture")
        self.setMinimumSize(60, 40)
        context.changed.connect(self.update)

    def show_picture(self, picture: Picture | None, message: str = "") -> None:
        self.picture = picture
        self.message = message
        self._describe()
        self.update()

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        self.regions = [overlay for overlay in regions if overlay.region.box or overlay.region.mask]
        self._describe()
        self.update()

    def area(self) -> QRectF:
        """Where the whole picture lies, in the widget's coordinates."""
        assert self.picture is not None
        camera = self.context.camera
        size = QSizeF(self.picture.width, self.picture.height)
        size = size.scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio) * camera.zoom

        def start(room: float, length: float, centre: float) -> float:
            if length <= room:
                return (room - length) / 2
            return min(max(room / 2 - centre * length, room - length), 0)

        left = start(self.width(), size.width(), camera.centre.x())
        return QRectF(QPointF(left, start(self.height(), size.height(), camera.centre.y())), size)

    def fraction(self, point: QPointF) -> QPointF:
        area = self.area()
        offset = point - area.topLeft()
        return QPointF(offset.x() / area.width(), offset.y() / area.height())

    def place(self, box: Box) -> QRectF:
        area = self.area()
        x0, y0, x1, y1 = (
            v * s for v, s in zip(box, [area.width(), area.height()] * 2, strict=True)
        )
        return QRectF(x0, y0, x1 - x0, y1 - y0).translated(area.topLeft())

    def look_at(self, point: QPointF, under: QPointF, zoom: float) -> None:
        """Zooms, and puts a point of the picture (in fractions) under one of the widget."""
        self.context.camera = Camera(min(max(zoom, 1), MAX_ZOOM))
        area = self.area()
        offset = QRectF(self.rect()).center() - under
        wanted = QPointF(offset.x() / area.width(), offset.y() / area.height())
        self.context.camera.centre = point + wanted
        self.context.changed.emit()

    def zoom(self, factor: float) -> bool:
        if self.picture:
            middle = QRectF(self.rect()).center()
            self.look_at(self.fraction(middle), middle, self.context.camera.zoom * factor)
        return self.picture is not None

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.picture:
            zoom = self.context.camera.zoom * 1.25 ** (event.angleDelta().y() / 120)
            self.look_at(self.fraction(event.position()), event.position(), zoom)

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.picture is None:
                painter.setPen(QColor(colours().muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self.message)
                return
            self._paint_picture(painter, self.picture)
            for region, value in self.heatmap:
                paint_heat(painter, self.place(region.box or (0, 0, 1, 1)), value)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.paint_over(painter)

    def paint_over(self, painter: QPainter) -> None:
        for overlay in self.regions:
            self.paint_region(painter, overlay)

    def paint_region(self, painter: QPainter, overlay: RegionOverlay) -> None:
        if mask := overlay.region.mask:
            pixels, bounds = decoded(mask)
            self.paint_mask(painter, pixels, overlay.colour(150 if overlay.active else 110))
        else:
            assert overlay.region.box is not None
            bounds = overlay.region.box
            self.paint_box(painter, bounds, overlay.colour(), overlay.active)
        paint_label(painter, self.place(bounds).topLeft(), overlay)

    def paint_box(self, painter: QPainter, box: Box, colour: QColor, active: bool) -> None:
        area = self.place(box)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        # On a band of the card's colour, so that it shows on any picture.
        for pen in (QPen(QColor(colours().card), 4), QPen(colour, 2)):
            painter.setPen(pen)
            painter.drawRect(area)
        if active and self.context.editable:
            painter.setBrush(QColor(colours().card))
            for corner in (area.topLeft(), area.topRight(), area.bottomLeft(), area.bottomRight()):
                painter.drawEllipse(corner, 4, 4)

    def paint_mask(self, painter: QPainter, pixels: Pixels, colour: QColor) -> None:
        stride = max(
            1, int(pixels.shape[1] / max(self.area().width(), 1) / self.devicePixelRatio())
        )
        rows = numpy.ascontiguousarray(pixels[::stride, ::stride]).view(numpy.uint8)
        height, width = rows.shape
        image = QImage(rows.data, width, height, width, QImage.Format.Format_Indexed8)
        image.setColorTable([0, colour.rgba()])
        painter.drawImage(self.area(), image)

    def _describe(self) -> None:
        picture = self.picture
        words = [f"{picture.width} by {picture.height} pixels" if picture else self.message]
        for overlay in self.regions:
            box = overlay.region.box
            words.append(f"{overlay.words}: {box_words(box) if box else 'mask'}")
        describe_state(self, ". ".join(words))

    def _paint_picture(self, painter: QPainter, picture: Picture) -> None:
        area = self.area()
        if picture.image.hasAlphaChannel():
            paint_chequers(painter, area & QRectF(self.rect()))
        size = (area.size() * self.devicePixelRatio()).toSize().expandedTo(QSize(1, 1))
        if size.width() >= picture.image.width():
            # Close up, pixels stay square, so that one can see which a box takes in.
            smooth = size.width() < picture.image.width() * 8
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
            painter.drawImage(area, picture.image)
        else:
            # The painter's own scaling skips pixels, which would pass for a fault of the image.
            if not self._reduced or self._reduced[0] is not picture or self._reduced[1] != size:
                image = picture.image.scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
                self._reduced = picture, size, QPixmap.fromImage(image)
            painter.drawPixmap(area, self._reduced[2], QRectF(self._reduced[2].rect()))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        painter.setPen(QColor(colours().edge))  # a white picture has no edge of its own
        painter.drawRect(area.adjusted(0, 0, -1, -1))


@lru_cache(maxsize=16)
def decoded(mask: Mask) -> tuple[Pixels, Box]:
    """Its pixels, which nobody may change, and the box around them."""
    pixels = to_pixels(mask, MASK_SIDE)
    rows, columns = numpy.flatnonzero(pixels.any(1)), numpy.flatnonzero(pixels.any(0))
    if not len(rows):
        return pixels, (0, 0, 0, 0)
    height, width = pixels.shape
    x0 = columns[0]
    y0 = rows[0]
    x1 = columns[-1] + 1
    y1 = rows[-1] + 1
    return pixels, (float(x0 / width), float(y0 / height), float(x1 / width), float(y1 / height))

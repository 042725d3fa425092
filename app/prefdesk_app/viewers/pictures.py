"""Decoded pictures as Qt holds them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF
from PySide6.QtGui import QBrush, QColor, QImage, QPainter

from prefdesk.media.availability import check_present
from prefdesk.media.files import has_several_frames, unreadable
from prefdesk.store.media import load_image

if TYPE_CHECKING:
    from PIL.Image import Image

_LONGEST_SIDE = 6144
_SQUARE = 8
_GREYS = "#c4c4c4", "#9c9c9c"  # white and black both show on these, in either theme


@dataclass(frozen=True)
class Picture:
    """A decoded image, with the width and height that its file has."""

    image: QImage  # reduced, if the file's is huge
    width: int
    height: int
    is_animated: bool = False  # then this is its first frame

    def flattened(self) -> QImage:
        """On a chequered ground, for widgets that cannot paint one under it."""
        if not self.image.hasAlphaChannel():
            return self.image
        flat = QImage(self.image.size(), QImage.Format.Format_RGB32)
        with QPainter(flat) as painter:
            paint_chequers(painter, QRectF(flat.rect()))
            painter.drawImage(0, 0, self.image)
        return flat


def paint_chequers(painter: QPainter, area: QRectF) -> None:
    """The ground that shows where a picture is transparent."""
    tile = QImage(2 * _SQUARE, 2 * _SQUARE, QImage.Format.Format_RGB32)
    tile.fill(QColor(_GREYS[0]))
    with QPainter(tile) as squares:
        for corner in (0, _SQUARE):
            squares.fillRect(corner, corner, _SQUARE, _SQUARE, QColor(_GREYS[1]))
    painter.fillRect(area, QBrush(tile))


def as_picture(image: "Image", longest: int = _LONGEST_SIDE) -> Picture:
    """From RGB or RGBA."""
    width, height = image.size
    image.thumbnail((longest, longest))
    formats = QImage.Format
    if image.mode == "RGBA":
        given, wanted = formats.Format_RGBA8888, formats.Format_ARGB32_Premultiplied
    else:
        given, wanted = formats.Format_RGB888, formats.Format_RGB32
    pixels = image.tobytes()
    wrapped = QImage(pixels, image.width, image.height, len(pixels) // image.height, given)
    return Picture(wrapped.convertToFormat(wanted), width, height)


def load_picture(media: Path, name: str, longest: int = _LONGEST_SIDE) -> Picture:
    check_present(media, name, "image")
    with unreadable("image"):
        picture = as_picture(load_image(media / name, transparent=True), longest)
        return replace(picture, is_animated=has_several_frames(media / name))

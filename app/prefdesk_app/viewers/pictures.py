"""Decoded pictures as Qt holds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QImage

from prefdesk.reading.clips import media_path, unreadable
from prefdesk.store.media import load_image

if TYPE_CHECKING:
    from PIL.Image import Image

_LONGEST_SIDE = 6144


@dataclass(frozen=True)
class Picture:
    image: QImage  # reduced, if the file's is huge
    width: int
    height: int


def as_picture(image: "Image", longest: int = _LONGEST_SIDE) -> Picture:
    width, height = image.size
    image.thumbnail((longest, longest))
    pixels, rgb = image.tobytes(), QImage.Format.Format_RGB888
    wrapped = QImage(pixels, image.width, image.height, image.width * 3, rgb)
    return Picture(wrapped.convertToFormat(QImage.Format.Format_RGB32), width, height)


def load_picture(media: Path, name: str, longest: int = _LONGEST_SIDE) -> Picture:
    with unreadable("image"):
        return as_picture(load_image(media_path(media, name)), longest)

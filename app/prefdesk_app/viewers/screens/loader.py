"""Decodes a trace's screenshots off the window's thread, the most wanted first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from prefdesk.errors import PrefdeskError
from prefdesk_app.background import LatestTask
from prefdesk_app.viewers.pictures import Picture, load_picture

_LONGEST_SIDE = 3840
_THUMBNAIL_SIDE = 128
_MOST_THUMBNAILS = 200


class ScreenshotLoader(QObject):
    """Holds in full only the screenshots that are wanted now, and thumbnails of others."""

    loaded = Signal()

    def __init__(self, media: Path, parent: QObject) -> None:
        super().__init__(parent)
        self._media = media
        self.pictures: dict[str, Picture] = {}
        self.thumbnails: dict[str, Picture] = {}  # each with the size of its file
        self.problems: dict[str, str] = {}
        self._in_full: Sequence[str] = ()
        self._small: Sequence[str] = ()
        self._decoding = ""
        self._task = LatestTask(self)
        self._task.finished.connect(self._take)
        # A thread that decoded while the item is laid out would compete for the interpreter.
        self._starting = QTimer(self, singleShot=True, interval=0)
        self._starting.timeout.connect(self._decode_next)

    def want(self, in_full: Sequence[str], small: Sequence[str]) -> None:
        self._in_full = in_full
        self._small = small
        self.pictures = {name: each for name, each in self.pictures.items() if name in in_full}
        self._starting.start()

    def clear(self) -> None:
        self._task.drop()
        self._decoding = ""
        self.thumbnails = {}
        self.problems = {}
        self.want((), ())

    def _decode_next(self) -> None:
        if self._decoding:
            return
        missing = [name for name in self._in_full if name not in self.pictures]
        missing += [name for name in self._small if name not in self.thumbnails]
        self._decoding = next((name for name in missing if name and name not in self.problems), "")
        if self._decoding:
            self._task.submit(partial(_decode, self._media, self._decoding))

    def _take(self, result: tuple[Picture, Picture] | str) -> None:
        name = self._decoding
        self._decoding = ""
        if isinstance(result, str):
            self.problems[name] = result
        else:
            picture, self.thumbnails[name] = result
            if name in self._in_full:
                self.pictures[name] = picture
            if len(self.thumbnails) > _MOST_THUMBNAILS:
                del self.thumbnails[next(iter(self.thumbnails))]
        self._decode_next()
        self.loaded.emit()


def _decode(media: Path, name: str) -> tuple[Picture, Picture] | str:
    """The picture and its thumbnail, or why it cannot be shown."""
    try:
        picture = load_picture(media, name, _LONGEST_SIDE)
    except PrefdeskError as error:
        return str(error)
    small = picture.image.scaled(
        _THUMBNAIL_SIDE,
        _THUMBNAIL_SIDE,
        Qt.AspectRatioMode.KeepAspectRatio,
        Qt.TransformationMode.SmoothTransformation,
    )
    return picture, replace(picture, image=small)

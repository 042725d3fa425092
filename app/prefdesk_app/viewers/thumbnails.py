"""A prompt's images in a row, each of which opens larger."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QWidget

from prefdesk.errors import PrefdeskError
from prefdesk.media.files import has_several_frames
from prefdesk_app.viewers.pictures import load_picture
from prefdesk_app.widgets.basics import Label, button, fill, row
from prefdesk_app.widgets.dialogs import Dialog

_MOST = 4
_LEAST_SIDE = 48


class Thumbnails(QWidget):
    """A row of up to four small images, each a button that enlarges it."""

    def __init__(self, media: Path, side: int) -> None:
        super().__init__()
        self._media = media
        self._side = side
        self.names: Sequence[str] = ()
        self._shown: list[QWidget] = []
        self._row = row(gap=4)
        fill(self, self._row)
        self.hide()

    def show_images(self, names: Sequence[str]) -> None:
        """Each is a stored name, or an absolute path."""
        self.names = names
        for widget in self._shown:
            widget.hide()
            widget.deleteLater()
        # More than two share the room of two, so that they never widen the window.
        side = max(self._side * 2 // min(max(len(names), 2), _MOST), _LEAST_SIDE)
        self._shown = [self._thumbnail(n, name, side) for n, name in enumerate(names[:_MOST], 1)]
        if len(names) > _MOST:
            self._shown.append(Label(f"+{len(names) - _MOST:,}", "muted"))
        for widget in self._shown:
            self._row.addWidget(widget, 0, Qt.AlignmentFlag.AlignTop)
        self.setVisible(bool(names))

    def _thumbnail(self, number: int, name: str, side: int) -> QWidget:
        made = button("", partial(enlarge, self, self._media, name))
        made.setAccessibleName(f"Image {number}")
        made.setToolTip("Click to enlarge")
        try:
            picture = _pixmap(self, self._media, name, side)
        except PrefdeskError:  # a click says why
            made.setText("Image\nmissing")
            made.setFixedSize(side, side)
        else:
            made.setIcon(picture)
            made.setIconSize(picture.deviceIndependentSize().toSize())
            made.setFixedSize(made.iconSize().expandedTo(QSize(24, 24)) + QSize(4, 4))
        made.setStyleSheet("padding: 0; border-radius: 3px; font-weight: 400")
        return made


def enlarge(parent: QWidget, media: Path, name: str) -> None:
    dialog = Dialog(parent, "Image")
    shown = Label(wrap=True)
    shown.setAlignment(Qt.AlignmentFlag.AlignCenter)
    room = parent.screen().availableGeometry()
    note = Label(look="hint")
    try:
        shown.setPixmap(_pixmap(parent, media, name, min(room.width(), room.height()) - 200))
        if has_several_frames(media / name):
            note.setText("Animated. Models get this first frame.")
    except PrefdeskError as error:
        shown.setText(str(error))
    dialog.lay_out(shown, verb="Close", cancel="", note=note)
    dialog.open()


def _pixmap(on: QWidget, media: Path, name: str, side: int) -> QPixmap:
    ratio = on.devicePixelRatio()
    pixmap = QPixmap.fromImage(load_picture(media, name, int(side * ratio)).flattened())
    pixmap.setDevicePixelRatio(ratio)
    return pixmap

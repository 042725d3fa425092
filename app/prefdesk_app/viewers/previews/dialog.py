"""A preview at full size, beside its source."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage, QKeySequence, QPainter, QPaintEvent, QShortcut
from PySide6.QtWidgets import QScrollArea, QSplitter, QWidget

from prefdesk.domain.content import printable
from prefdesk_app.viewers.previews.documents import MarkupDocument, RenderRequest
from prefdesk_app.viewers.previews.renderer import Preview, generic_fonts, preview_renderer
from prefdesk_app.widgets.basics import Label, button, row
from prefdesk_app.widgets.code import CodeView
from prefdesk_app.widgets.dialogs import Dialog

_MAX_SOURCE = 50_000  # characters; Qt takes seconds over a line of a megabyte
_ALWAYS = "A static preview runs no script and loads no file, and may differ from a browser."


class _Picture(QWidget):
    """An image on white, made narrower if it must be to fit."""

    def __init__(self) -> None:
        super().__init__()
        self.image: QImage | None = None

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return self._size_within(width).height()

    def paintEvent(self, _: QPaintEvent) -> None:
        if self.image:
            target = self.rect()
            target.setSize(self._size_within(self.width()))
            target.moveCenter(self.rect().center())
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.fillRect(target, Qt.GlobalColor.white)
                painter.drawImage(target, self.image)

    def _size_within(self, width: int) -> QSize:
        if not self.image:
            return QSize(0, 0)
        size = self.image.deviceIndependentSize()
        return (size * min(width / size.width(), 1)).toSize()


class PreviewDialog(Dialog):
    """One of several documents, each named by its place. Left and Right turn between them."""

    def __init__(
        self, parent: QWidget, documents: Sequence[tuple[str, MarkupDocument]], index: int
    ) -> None:
        super().__init__(parent, "Preview")
        self._documents = documents
        self._index = index
        self._request: RenderRequest | None = None
        self.heading = Label(look="heading")
        self.note = Label(look="muted", wrap=True)
        self.picture = _Picture()
        self._area = QScrollArea()
        self._area.setAccessibleName("Preview")
        self._area.setWidget(self.picture)
        self._area.setWidgetResizable(True)
        self.source = CodeView("Source")
        splitter = QSplitter()
        splitter.addWidget(self._area)
        splitter.addWidget(self.source)
        splitter.setSizes([7000, 3000])
        turns = []
        for text, key, by in (("‹ Previous", "Left", -1), ("Next ›", "Right", 1)):
            if len(documents) > 1:
                turns.append(button(text, partial(self._turn, by), "link"))
                QShortcut(QKeySequence(key), self).activated.connect(turns[-1].click)
        head = row(self.heading, None, *turns)
        self.lay_out(head, splitter, verb="Close", cancel="", grow=splitter, note=self.note)
        self.resize(parent.window().size() * 0.94)
        self._area.setFocus()
        preview_renderer().rendered.connect(self._take)
        self.finished.connect(self._stop_waiting)
        self._turn(0)

    def _turn(self, by: int) -> None:
        self._index = (self._index + by) % len(self._documents)
        where, document = self._documents[self._index]
        self.heading.setText(
            f"{where} · {document.language} · {self._index + 1} of {len(self._documents)}"
        )
        cut = "\n…" if len(document.source) > _MAX_SOURCE else ""
        self.source.show_text(printable(document.source[:_MAX_SOURCE]) + cut)
        self.source.verticalScrollBar().setValue(0)
        self._show(Preview(None, "Drawing…"))
        size = int(self.width() * 0.64), max(self.height() - 190, 200)
        self._request = RenderRequest(
            document, size, self.devicePixelRatio(), generic_fonts(), enlarged=True
        )
        preview_renderer().want(self, [self._request])

    def _take(self, request: RenderRequest, preview: Preview) -> None:
        if request == self._request:
            self._show(preview)

    def _show(self, preview: Preview) -> None:
        self.note.setText(f"{preview.note} {_ALWAYS}".strip() if preview.image else preview.note)
        self.picture.image = preview.image
        self.picture.updateGeometry()
        self.picture.update()

    def _stop_waiting(self) -> None:
        preview_renderer().want(self, [])

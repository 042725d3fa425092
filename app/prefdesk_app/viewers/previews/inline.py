"""The previews in a text view, each on a card above its source."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from PySide6.QtCore import QEvent, QObject, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QTextCursor
from PySide6.QtWidgets import QTextEdit

from prefdesk_app.theme import colours
from prefdesk_app.viewers.previews.dialog import PreviewDialog
from prefdesk_app.viewers.previews.documents import MarkupDocument, RenderRequest, document_kind
from prefdesk_app.viewers.previews.renderer import Preview, generic_fonts, preview_renderer
from prefdesk_app.viewers.typesetting.blocks import CodeBlock
from prefdesk_app.viewers.typesetting.markup import code_blocks
from prefdesk_app.viewers.typesetting.typesetter import Place, Typesetter

_HEIGHTS = {"svg": 190, "fragment": 190, "page": 260}
_CLOSED = re.compile(r"\s*(?:```|~~~|\Z)|(?<=</html>)")
_WIDTH = 640
_PADDING = 8
_NOTE_LINES = 2
_MAX_KEPT = 8
_MOUSE = (
    QEvent.Type.MouseMove,
    QEvent.Type.MouseButtonPress,
    QEvent.Type.MouseButtonRelease,
    QEvent.Type.MouseButtonDblClick,
)


def markup_document(code: CodeBlock, text: str) -> MarkupDocument | None:
    """The whole document, even where a view shows only the start of its source."""
    start, end = code.body
    if document_kind(code.language, text[start:end]) is None:
        return None
    if not _CLOSED.match(text, end):
        end = next((whole.body[1] for whole in _code_blocks(text) if whole.body[0] == start), end)
    source = text[start:end]
    kind = document_kind(code.language, source) or "fragment"
    blocks = _code_blocks(text) if kind != "svg" and "```css" in text else ()
    css = "\n".join(text[slice(*block.body)] for block in blocks if block.language == "css")
    return MarkupDocument(kind, source, css)


@lru_cache(maxsize=2)
def _code_blocks(text: str) -> list[CodeBlock]:
    return code_blocks(text)


@dataclass(frozen=True)
class _Card:
    position: int  # in the view's document
    document: MarkupDocument


class InlinePreviews(QObject):
    """Keeps room in a view for each preview, and has it drawn once it is in sight."""

    def __init__(self, view: QTextEdit) -> None:
        super().__init__(view)
        self._view = view
        self._cards: list[_Card] = []
        self.drawn: dict[RenderRequest, Preview] = {}
        self._waiting: list[RenderRequest] = []
        self._is_connected = False
        self._pressed: _Card | None = None
        # A stage replaces it, so that the dialog can turn to the other sides' previews.
        self.enlarge: Callable[[MarkupDocument], object] = self._enlarge_alone

    @property
    def documents(self) -> list[MarkupDocument]:
        return [card.document for card in self._cards]

    def clear(self) -> None:
        """Before the view is written again."""
        if self._cards:
            self._cards = []
            self._wait_for([])
            self._view.viewport().removeEventFilter(self)

    def reserve(self, typesetter: Typesetter, code: CodeBlock, text: str, _: Place) -> None:
        """The typesetter's `above_code`. The room is final, so no text moves later."""
        document = markup_document(code, text)
        if document is None:
            return
        height = _HEIGHTS[document.kind] + self._footer_height() + 2 * _PADDING
        room = QImage(1, height, QImage.Format.Format_ARGB32_Premultiplied)
        room.fill(Qt.GlobalColor.transparent)
        typesetter.picture(room, f"preview:{len(self._cards)}")
        self._cards.append(_Card(typesetter.cursor.position() - 1, document))
        typesetter.space(4)
        self._view.viewport().installEventFilter(self)

    def paint(self, painter: QPainter) -> None:
        missing = []
        for card, area in self.cards_in_sight():
            size = _WIDTH, _HEIGHTS[card.document.kind]
            request = RenderRequest(
                card.document, size, self._view.devicePixelRatio(), generic_fonts()
            )
            if request not in self.drawn:
                missing.append(request)
            painter.save()
            self._paint_card(painter, area, card.document, self.drawn.get(request))
            painter.restore()
        self._wait_for(missing)

    def cards_in_sight(self) -> Iterator[tuple[_Card, QRectF]]:
        viewport = self._view.viewport()
        cursor = QTextCursor(self._view.document())
        for card in self._cards:
            cursor.setPosition(card.position)
            line = self._view.cursorRect(cursor)
            if line.top() > viewport.height():
                return
            if line.bottom() >= 0:
                height = _HEIGHTS[card.document.kind] + self._footer_height() + 2 * _PADDING
                width = viewport.width() - line.left() - cursor.blockFormat().rightMargin()
                yield card, QRectF(line.left(), line.top(), width, height)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() not in _MOUSE or not isinstance(event, QMouseEvent):
            return False
        at = event.position()
        under = next((card for card, area in self.cards_in_sight() if area.contains(at)), None)
        if event.type() == QEvent.Type.MouseMove:
            if under and not event.buttons():
                self._view.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
                return True
        elif event.type() != QEvent.Type.MouseButtonRelease:
            self._pressed = under
        elif pressed := self._pressed:
            self._pressed = None
            if under == pressed and event.button() == Qt.MouseButton.LeftButton:
                self.enlarge(pressed.document)
            return True
        return self._pressed is not None  # a selection that began in the text may cross a card

    def _enlarge_alone(self, document: MarkupDocument) -> None:
        named = [(self._view.accessibleName(), other) for other in self.documents]
        PreviewDialog(self._view, named, self.documents.index(document)).open()

    def _wait_for(self, requests: list[RenderRequest]) -> None:
        if requests == self._waiting:
            return
        if not self._is_connected:
            self._is_connected = True
            preview_renderer().rendered.connect(self._take)
        self._waiting = requests
        preview_renderer().want(self, requests)

    def _take(self, request: RenderRequest, preview: Preview) -> None:
        if request in self._waiting:
            self._waiting = [other for other in self._waiting if other != request]
            self.drawn[request] = preview
            if len(self.drawn) > max(_MAX_KEPT, self._view.height() // 100):
                del self.drawn[next(iter(self.drawn))]
            self._view.viewport().update()

    def _footer_height(self) -> int:
        return _NOTE_LINES * self._view.fontMetrics().lineSpacing()

    def _paint_card(
        self, painter: QPainter, area: QRectF, document: MarkupDocument, preview: Preview | None
    ) -> None:
        theme = colours()
        painter.setPen(QColor(theme.line))
        painter.setBrush(QColor(theme.page))
        painter.drawRoundedRect(area.adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        inside = area.adjusted(_PADDING, _PADDING, -_PADDING, -2)
        room = QRectF(inside.topLeft(), QSizeF(inside.width(), _HEIGHTS[document.kind]))
        footer = inside.adjusted(0, room.height() + 4, 0, 0)
        font = self._view.font()
        font.setPointSizeF(font.pointSizeF() * 0.9)
        painter.setFont(font)
        painter.setPen(QColor(theme.accent))
        middle = Qt.AlignmentFlag.AlignVCenter
        link = painter.boundingRect(footer, middle | Qt.AlignmentFlag.AlignRight, "Enlarge")
        painter.drawText(link, middle, "Enlarge")
        footer.setRight(link.left() - 12)
        painter.setPen(QColor(theme.muted))
        words = f"Static {document.language} preview."
        if preview and preview.image:
            _paint_fitted(painter, room, preview.image)
            words += f" {preview.note}"
        else:
            centred = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(room, centred, preview.note if preview else "Drawing…")
        most = int(footer.width() * (_NOTE_LINES - 0.25))
        words = painter.fontMetrics().elidedText(words, Qt.TextElideMode.ElideRight, most)
        painter.drawText(footer, middle | Qt.TextFlag.TextWordWrap, words)


def _paint_fitted(painter: QPainter, room: QRectF, image: QImage) -> None:
    size = image.deviceIndependentSize()
    if size.width() > room.width():
        size *= room.width() / size.width()
    target = QRectF(room.topLeft(), size)
    target.moveCenter(room.center())
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.fillRect(target.toRect(), Qt.GlobalColor.white)  # as in a browser, in either theme
    painter.drawImage(target.toRect(), image)

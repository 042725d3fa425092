"""Text, chats and agent traces: the widget that shows them, and what is picked out in it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from PySide6.QtCore import QEvent, QPoint, QRectF, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QColor, QFont, QPainter, QPaintEvent, QTextCharFormat, QTextCursor

from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.steps import Part, Step
from prefdesk.errors import PrefdeskError
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import FoldedPrefix, TextOptions
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.pictures import Picture, load_picture
from prefdesk_app.viewers.previews.inline import InlinePreviews
from prefdesk_app.viewers.transcript.folds import FoldState
from prefdesk_app.viewers.transcript.search import find_matches
from prefdesk_app.viewers.transcript.writer import TranscriptWriter
from prefdesk_app.viewers.typesetting.typesetter import Place, Typesetter
from prefdesk_app.viewers.typesetting.view import TypesetView

MAX_MATCHES = 500
GUTTER = 28  # for the steps' numbers
_ABOVE = 8
_FLASH_MS = 1200
_BELOW = 40  # around what is scrolled to; a row of chips may come below


class ChatView(TypesetView):
    """A read-only view of steps, with Markdown, folds, search matches and differences."""

    enlarged = Signal(int, int)  # a picture was clicked: its step and its part
    picture_failed = Signal()
    refolded = Signal()  # a fold was opened or closed
    options_changed = Signal(object)  # its new `TextOptions`

    def __init__(self, name: str, media: Path, *, numbered: bool = False) -> None:
        super().__init__()
        self._numbered = numbered
        self._gutter = 0
        self._visible_range = (0, 0)
        self.picture_size = 240
        self.linked_pictures: Collection[str] = ()  # they show elsewhere, so each is only a link
        self._pictures: dict[str, Picture] = {}
        self.problem = ""  # why one of its pictures cannot be shown
        self._media = media
        self.steps: Sequence[Step] = ()
        self._folded_prefix = FoldedPrefix()
        self._options = TextOptions()
        self._folds = FoldState()
        self._clicked_fold = ""
        self._flashed: TextSpan | None = None
        self._flash = QTimer(self, singleShot=True, interval=_FLASH_MS)
        self._flash.timeout.connect(self._end_flash)
        self.is_drawing = False
        self._differences: Sequence[TextSpan] = ()
        self.matches: list[TextSpan] = []
        self._current: TextSpan | None = None
        self.previews = InlinePreviews(self)
        self.setAccessibleName(name)
        self.setOpenLinks(False)
        self.setUndoRedoEnabled(False)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
            | Qt.TextInteractionFlag.LinksAccessibleByMouse
        )
        self.document().setDocumentMargin(0)
        self.anchorClicked.connect(self._follow)

    def show_steps(self, steps: Sequence[Step], folded_prefix: FoldedPrefix | None = None) -> None:
        folded_prefix = folded_prefix or FoldedPrefix()
        if (steps, folded_prefix) != (self.steps, self._folded_prefix):
            self.steps = steps
            self._folded_prefix = folded_prefix
            self._pictures = {}
            self.problem = ""
            self._folds = FoldState.for_steps(steps)
            self._differences = ()
            self.matches = []
            self._current = self._flashed = None
            self._draw()
        self.verticalScrollBar().setValue(0)

    @property
    def text_options(self) -> TextOptions:
        return self._options

    def set_text_options(self, options: TextOptions) -> None:
        if options.unfolded != self._options.unfolded:
            self._folds.opened = {}
        if options != self._options:
            self._options = options
            self.redraw()
            self.options_changed.emit(options)

    def show_differences(self, differences: Sequence[TextSpan]) -> None:
        if differences or self._differences:
            self._differences = differences
            self.update_highlights()

    def search(self, query: str) -> None:
        """In the stored text, so that what is folded is found too."""
        if not query and not self.matches:
            return
        self.matches = list(
            islice(find_matches(self.steps, query, raw=self._options.raw), MAX_MATCHES)
        )
        self._current = None
        self.update_highlights()

    def go_to(self, match: TextSpan | None) -> None:
        self._current = match
        if match:
            self.ensure_visible(match)
        self.update_highlights()

    def position_of(self, target: TextSpan | int) -> int | None:
        """Where a stretch or a step starts in the document. None if it is folded or left out."""
        if any(fold.hides(target) for fold in self._folds.written.values()):
            return None
        if isinstance(target, int):
            return self.typesetter.steps.get(target, (None,))[0]
        return (self.typesetter.positions(target) or (None,))[0]

    def ensure_visible(self, target: TextSpan | int) -> None:
        """Unfolds whatever hides a stretch or a step, and scrolls to it."""
        found = self._unfold(target)
        if found is not None:
            self.document().size()
            if isinstance(target, TextSpan):
                self.reveal_sideways(target)
            bar = self.verticalScrollBar()
            room = self.viewport().height()
            top = self.caret(found).top()
            # A step is judged as a whole, so as much of it shows as fits.
            end = self.typesetter.steps[target][1] if isinstance(target, int) else found
            needed = int(self.caret(end).bottom() - top) + _BELOW
            if not 0 <= top <= room - needed:
                bar.setValue(bar.value() + int(top) - max(min(room // 3, room - needed), _ABOVE))

    def jump_to(self, target: TextSpan | int) -> None:
        """Unfolds a stretch or a step and brings it to the top. A stretch is lit for a moment."""
        found = self._unfold(target)
        if found is not None:
            self.document().size()
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + int(self.caret(found).top()) - 3 * _ABOVE)
            self._flashed = target if isinstance(target, TextSpan) else None
            self._flash.start()
            self.update_highlights()

    @property
    def text_font(self) -> QFont:
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 1.15 * self._options.zoom)
        return font

    def first_visible_step(self) -> int:
        top = self.cursorForPosition(QPoint(self._gutter, 4)).position()
        return next((step for step, (_, end) in self.typesetter.steps.items() if end >= top), 0)

    def caret(self, position: int) -> QRectF:
        cursor = QTextCursor(self.document())
        cursor.setPosition(position)
        return QRectF(self.cursorRect(cursor))

    def step_area(self, step: int) -> QRectF | None:
        """None if it is folded away or out of sight."""
        area = self._area(self.typesetter.steps[step]) if step in self.typesetter.steps else None
        return area.adjusted(0, -2, 0, 2) if area else None

    def paintEvent(self, event: QPaintEvent) -> None:
        corners = QPoint(0, -40), self.viewport().rect().bottomRight() + QPoint(0, 40)
        first, last = (self.cursorForPosition(corner).block() for corner in corners)
        self._visible_range = first.position(), last.position() + last.length()
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.paint_under(painter)
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.paint_over(painter)

    def paint_under(self, painter: QPainter) -> None:
        painter.setPen(QColor(colours().line))
        painter.setBrush(QColor(colours().page))
        for area in filter(None, map(self._area, self.typesetter.boxes)):
            painter.drawRoundedRect(area.adjusted(self._gutter + 0.5, 0.5, -0.5, 0.5), 6, 6)

    def paint_over(self, painter: QPainter) -> None:
        self.previews.paint(painter)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.8)
        painter.setFont(font)
        painter.setPen(QColor(colours().muted))
        for step in self.typesetter.steps if self._gutter else ():
            area = self.step_area(step)
            if area and not self.covers_number(step, area):
                place = QRectF(0, area.top() + 6, GUTTER - 7, 20)
                painter.drawText(place, Qt.AlignmentFlag.AlignRight, str(step + 1))

    def covers_number(self, step: int, area: QRectF) -> bool:
        return False

    def highlights(self) -> Iterator[tuple[TextSpan, QTextCharFormat]]:
        theme = colours()
        differs, found, current = (QTextCharFormat() for _ in range(3))
        differs.setBackground(QColor(theme.tint))
        differs.setFontUnderline(True)
        found.setBackground(QColor(theme.warning_edge))
        current.setBackground(QColor(theme.button))
        current.setForeground(QColor("white"))
        if self._flashed:
            yield self._flashed, found
        yield from ((text_span, differs) for text_span in self._differences)
        yield from ((text_span, found) for text_span in self.matches)
        if self._current:
            yield self._current, current

    def update_highlights(self) -> None:
        self.show_highlights(self.highlights())

    def _area(self, positions: tuple[int, int]) -> QRectF | None:
        if positions[1] < self._visible_range[0] or positions[0] > self._visible_range[1]:
            return None
        top, bottom = self.caret(positions[0]).top() - 4, self.caret(positions[1]).bottom() + 4
        return QRectF(0, top, self.viewport().width(), bottom - top)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if (
            event.type() == QEvent.Type.StyleChange
            and self.steps
            and self.typesetter.theme != colours()
        ):
            self.redraw()

    def _follow(self, link: QUrl) -> None:
        verb, _, fold = link.toString().partition(":")
        if verb == "enlarge":
            self.enlarged.emit(*map(int, fold.split("-")))
            return
        if verb == "more":
            self._folds.show_more(unfolded=self._options.unfolded)
        else:
            self._folds.set_open(fold, verb == "open")
        self._clicked_fold = fold
        self.redraw()
        self._clicked_fold = ""
        self.refolded.emit()

    def _end_flash(self) -> None:
        self._flashed = None
        self.update_highlights()

    def _unfold(self, target: TextSpan | int) -> int | None:
        """Opens what hides a stretch or a step, and gives its position."""
        if (found := self.position_of(target)) is not None:
            return found
        self._folds.make_room_for(target, self.steps)
        self._folds.open_over(target)
        self.redraw()
        while self._folds.open_over(target):  # one fold may lie inside another
            self.redraw()
        self.refolded.emit()
        return self.position_of(target)

    def redraw(self) -> None:
        place = self.verticalScrollBar().value()
        self.is_drawing = True
        anchor = self._anchor()
        before = anchor()
        top = 0.0 if before is None else self.caret(before).top()
        if self._clicked_fold:
            top = max(top, _ABOVE)  # it may have been closed from its far end
        self._draw()
        self.document().size()  # lays all of it out, so that the bar has its range again
        if before is not None and (after := anchor()) is not None:
            place = self.verticalScrollBar().value() + int(self.caret(after).top() - top)
        self.verticalScrollBar().setValue(place)
        self.is_drawing = False

    def _anchor(self) -> Callable[[], int | None]:
        """Finds what a redraw keeps in its place, however much above that grows or shrinks."""
        folds = self._folds
        name = self._clicked_fold
        if not self.verticalScrollBar().value():
            return lambda: None
        if name in folds.written:
            return lambda: folds.written[name].position
        top = self.cursorForPosition(QPoint(self._gutter, 4)).position()
        text = self.typesetter.text_span(top, top + 2)
        step = self.first_visible_step()
        if len(self.steps) > 1:
            return lambda: self.typesetter.steps.get(step, (None,))[0]
        return lambda: self.position_of(text) if text else None

    def _writer(self) -> TranscriptWriter:
        return TranscriptWriter(
            self.document(), self.typesetter, self._options, self._folds, self._picture
        )

    def _draw(self) -> None:
        self.setExtraSelections([])
        self.clear()
        self.previews.clear()
        self._gutter = GUTTER if self._numbered and len(self.steps) > 1 else 0
        margins = self.document().rootFrame().frameFormat()
        margins.setLeftMargin(self._gutter)
        margins.setTopMargin(8 if self._numbered else 0)
        margins.setBottomMargin(6 if self._numbered else 0)
        self.document().rootFrame().setFrameFormat(margins)
        size = self.text_font.pointSizeF()
        with Typesetter(self.document(), size, self.previews.reserve) as self.typesetter:
            self._writer().write(self.steps, self._folded_prefix)
        self.moveCursor(QTextCursor.MoveOperation.Start)
        self.update_highlights()

    def _picture(self, part: Part, place: Place) -> None:
        if part.kind == AUDIO.key:
            self.typesetter.link("♪ Play the recording", "enlarge:{}-{}".format(*place))
            return
        if part.media in self.linked_pictures:
            self.typesetter.link("Screenshot", "enlarge:{}-{}".format(*place))
            return
        ratio = self.devicePixelRatio()
        if part.media not in self._pictures:
            try:
                picture = load_picture(self._media, part.media, int(self.picture_size * ratio))
            except PrefdeskError as error:
                self.problem = str(error)
                self.typesetter.aside(self.problem)
                self.picture_failed.emit()
                return
            image = picture.flattened()
            image.setDevicePixelRatio(ratio if image.width() < picture.width else 1)
            self._pictures[part.media] = replace(picture, image=image)
        self.typesetter.picture(self._pictures[part.media].image, "enlarge:{}-{}".format(*place))
        if self._pictures[part.media].is_animated:
            self.typesetter.aside("Animated. Click to play it")

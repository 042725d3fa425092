"""The text widget under a `Typesetter`: sideways scrolling, late colours, copying, highlights."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QMimeData, QRectF, Qt, QTimer
from PySide6.QtGui import (
    QColor,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextCharFormat,
    QTextCursor,
    QWheelEvent,
)
from PySide6.QtWidgets import QScrollBar, QTextBrowser, QTextEdit

from prefdesk_app.background import LatestTask
from prefdesk_app.theme import colours
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.typesetting.typesetter import Typesetter
from prefdesk_app.viewers.typesetting.writing.code import WrittenCode
from prefdesk_app.viewers.typesetting.writing.sideways import BAR_HEIGHT, WideItem

_BESIDE = 40  # pixels kept in view on each side of what is scrolled to
_PLAIN = str.maketrans("\u2028\u2029\ufdd0\ufdd1\u00a0", "\n\n\n\n ", "\ufffc")
_Coloured = tuple[Typesetter, list[tuple[WrittenCode, list[str]]]]


class TypesetView(QTextBrowser):
    """Shows what its `typesetter` wrote. A wide table or formula has its own scroll bar."""

    def __init__(self) -> None:
        super().__init__()
        self.typesetter = Typesetter(self.document(), 1)
        self._atom_styles: dict[int, QTextCharFormat] = {}  # their highlights, by position
        self._bars: list[QScrollBar] = []
        self._scrolled: list[WideItem] = []  # by each bar that shows
        self._colouring = LatestTask(self)
        self._colouring.finished.connect(self._colour)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.cursorPositionChanged.connect(self._follow_cursor)

    def clear(self) -> None:
        # Qt destroys the tables, and may then resize the view.
        self.typesetter.tables.clear()
        self.typesetter.wide.clear()
        self._scrolled = []
        for bar in self._bars:
            bar.hide()
        super().clear()

    def show_highlights(self, highlights: Iterable[tuple[TextSpan, QTextCharFormat]]) -> None:
        shown = []
        on_atoms: dict[int, tuple[QTextCursor, list[QTextCharFormat]]] = {}
        for text_span, style in highlights:
            for cursor in self.typesetter.selections(text_span):
                if cursor.anchor() in self.typesetter.offsets.atoms:
                    on_atoms.setdefault(cursor.anchor(), (cursor, []))[1].append(style)
                else:
                    shown.append((cursor, style))
        self._atom_styles = {at: _merged(styles) for at, (_, styles) in on_atoms.items()}
        shown += [(cursor, self._atom_styles[at]) for at, (cursor, _) in on_atoms.items()]
        selections = []
        for cursor, style in shown:
            selection = QTextEdit.ExtraSelection()
            selection.cursor = cursor
            selection.format = style
            selections.append(selection)
        self.setExtraSelections(selections)

    def reveal_sideways(self, text_span: TextSpan) -> None:
        """Scrolls the table that a stretch lies in, until the stretch shows."""
        if self.typesetter.tables and (ends := self.typesetter.positions(text_span)):
            self._reveal(*ends)

    def scroll_sideways(self, pages: float) -> None:
        """Each wide table and formula in view, by a share of its own width."""
        for _, bar in zip(self._scrolled, self._bars, strict=False):
            bar.setValue(bar.value() + round(pages * bar.pageStep()))

    def _reveal(self, first: int, last: int) -> None:
        for placed in self.typesetter.tables:
            if placed.table.firstPosition() <= first <= placed.table.lastPosition():
                area = placed.area()
                for position in (min(last, placed.table.lastPosition()), first):
                    cursor = QTextCursor(self.document())
                    cursor.setPosition(position)
                    x = self.cursorRect(cursor).x()
                    if x > area.right():
                        placed.scroll_to(placed.offset + int(x - area.right()) + _BESIDE)
                    elif x < area.left():
                        placed.scroll_to(placed.offset + int(x - area.left()) - _BESIDE)

    def createMimeDataFromSelection(self) -> QMimeData:
        """A formula is copied as its source."""
        cursor = self.textCursor()
        first, last = cursor.selectionStart(), cursor.selectionEnd()
        atoms = [a for a in self.typesetter.offsets.atoms.values() if first <= a.position < last]
        if not atoms:
            return super().createMimeDataFromSelection()
        units = self.document().toRawText().encode("utf-16-le")
        pieces = []
        for atom in atoms:
            pieces += [
                units[2 * first : 2 * atom.position].decode("utf-16-le", "ignore"),
                atom.text,
            ]
            first = atom.end
        pieces.append(units[2 * first : 2 * last].decode("utf-16-le", "ignore"))
        copied = QMimeData()
        copied.setText("".join(pieces).translate(_PLAIN))
        return copied

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        for table in self.typesetter.tables:
            table.scroll_to(table.offset)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.typesetter.formulas:
            with QPainter(self.viewport()) as painter:
                painter.translate(0, -self.verticalScrollBar().value())
                self.typesetter.formulas.paint(painter, self._formula_colour)
        if self.typesetter.wide:
            self._place_bars()
        if self.typesetter.uncoloured:
            QTimer.singleShot(0, self, self._start_colouring)

    def wheelEvent(self, event: QWheelEvent) -> None:
        turned = event.angleDelta()
        shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if shifted or abs(turned.x()) > abs(turned.y()):
            for item, bar in zip(self._scrolled, self._bars, strict=False):
                if self._on_screen(item).contains(event.position()):
                    bar.setValue(bar.value() - (turned.x() or turned.y()) // 2)
                    event.accept()
                    return
        super().wheelEvent(event)

    def _formula_colour(self, position: int) -> QColor | None:
        cursor = self.textCursor()
        if cursor.selectionStart() <= position < cursor.selectionEnd():
            return self.palette().highlightedText().color()
        style = self._atom_styles.get(position)
        is_coloured = style and style.foreground().style() != Qt.BrushStyle.NoBrush
        return style.foreground().color() if style and is_coloured else None

    def _on_screen(self, item: WideItem) -> QRectF:
        return item.area().translated(0, -self.verticalScrollBar().value())

    def _place_bars(self) -> None:
        """A bar lies under its item, or at the view's bottom edge while the item goes on below."""
        height = self.viewport().height()
        wide = ((item, self._on_screen(item)) for item in self.typesetter.wide if item.overflow())
        shown = [
            (i, area) for i, area in wide if area.bottom() > 0 and area.top() < height - _BESIDE
        ]
        self._scrolled = [item for item, _ in shown]
        while len(self._bars) < len(shown):
            bar = QScrollBar(Qt.Orientation.Horizontal, self.viewport())
            bar.setCursor(Qt.CursorShape.ArrowCursor)
            bar.setSingleStep(20)
            bar.valueChanged.connect(partial(self._scroll, len(self._bars)))
            self._bars.append(bar)
        for (item, area), bar in zip(shown, self._bars, strict=False):
            bar.blockSignals(True)
            bar.setRange(0, item.overflow())
            bar.setPageStep(int(area.width()))
            bar.setValue(item.offset)
            bar.blockSignals(False)
            bar.setAccessibleName(f"{item.name}, sideways")
            top = min(int(area.bottom()), height) - BAR_HEIGHT + 2
            bar.setGeometry(int(area.left()), top, int(area.width()), BAR_HEIGHT - 2)
        for number, bar in enumerate(self._bars):
            bar.setVisible(number < len(shown))

    def _scroll(self, number: int, offset: int) -> None:
        if number < len(self._scrolled):
            self._scrolled[number].scroll_to(offset)
            self.viewport().update()

    def _follow_cursor(self) -> None:
        if self.typesetter.tables and (cursor := self.textCursor()).hasSelection():
            self._reveal(cursor.position(), cursor.position())

    def _start_colouring(self) -> None:
        typesetter = self.typesetter
        waiting, typesetter.uncoloured = typesetter.uncoloured, []
        if waiting:
            self._colouring.submit(lambda: (typesetter, [(c, c.kinds()) for c in waiting]))

    def _colour(self, coloured: _Coloured) -> None:
        if coloured[0] is self.typesetter:
            for code, kinds in coloured[1]:
                code.colour(self.typesetter, kinds)


def _merged(styles: Iterable[QTextCharFormat]) -> QTextCharFormat:
    """A formula's highlights as one, with an opaque ground, since Qt ignores an object's opacity.

    A formula has many tokens, so only the strongest ground of each colour counts.
    """
    merged = QTextCharFormat()
    opacities: dict[int, float] = {}
    for style in styles:
        merged.merge(style)
        if style.background().style() != Qt.BrushStyle.NoBrush:
            colour = style.background().color()
            opacities[colour.rgb()] = max(opacities.get(colour.rgb(), 0), colour.alphaF())
    ground = QColor(colours().card)
    for rgb, opacity in opacities.items():
        over = QColor(rgb)
        channels = (QColor.redF, QColor.greenF, QColor.blueF)
        ground = QColor.fromRgbF(*(c(over) * opacity + c(ground) * (1 - opacity) for c in channels))
    merged.setBackground(ground)
    return merged

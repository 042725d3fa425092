"""Writes blocks of stored text into a Qt document, among captions, boxes and pictures."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import singledispatchmethod

from PySide6.QtCore import QUrl
from PySide6.QtGui import (
    QColor,
    QImage,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextImageFormat,
)

from prefdesk.domain.content import printable
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.typesetting.blocks import Block, CodeBlock, MarkdownLine, MarkdownTable
from prefdesk_app.viewers.typesetting.highlight import is_loaded
from prefdesk_app.viewers.typesetting.offsets import Place as Place
from prefdesk_app.viewers.typesetting.writing.code import WrittenCode, write_code
from prefdesk_app.viewers.typesetting.writing.document import DocumentWriter, PartText, visible
from prefdesk_app.viewers.typesetting.writing.lines import write_line
from prefdesk_app.viewers.typesetting.writing.tables import PlacedTable, write_table

# Called before each block of code, with its part's text and place. It may add a picture.
AboveCode = Callable[["Typesetter", CodeBlock, str, Place], None]

_COLOURED_AT_ONCE = 3_000  # characters of code in one document. The rest is coloured later
_BELOW_CODE = 6  # pixels, where no blank line parts it from what follows
_IMAGE = QTextDocument.ResourceType.ImageResource


class Typesetter(DocumentWriter):
    """Fills a `QTextDocument`, and maps between its positions and the stored text's.

    A new kind of block needs a class in `blocks.py`, a parser, and a writer registered on `_write`.
    """

    def __init__(
        self, document: QTextDocument, size: float, above_code: AboveCode | None = None
    ) -> None:
        super().__init__(document, size)
        self._above_code = above_code
        self._colouring_left = _COLOURED_AT_ONCE
        # Each as its first and last position in the document.
        self.steps: dict[int, tuple[int, int]] = {}
        self.boxes: list[tuple[int, int]] = []
        self.tables: list[PlacedTable] = []
        self.uncoloured: list[WrittenCode] = []
        self.positions = self.offsets.positions
        self.text_span = self.offsets.text_span
        self.whole = self.offsets.whole

    def __enter__(self) -> "Typesetter":
        self.cursor.beginEditBlock()
        return self

    def __exit__(self, *_: object) -> None:
        self.cursor.endEditBlock()

    def selections(self, text_span: TextSpan) -> Iterator[QTextCursor]:
        """A cursor over each shown piece of a stretch of stored text."""
        for first, last in self.offsets.ranges(text_span):
            cursor = QTextCursor(self.document)
            cursor.setPosition(first)
            cursor.setPosition(last, QTextCursor.MoveMode.KeepAnchor)
            yield cursor

    @contextmanager
    def step(self, number: int) -> Iterator[None]:
        start = self._next_position()
        yield
        if self.cursor.position() >= start and not (self.fresh and start == self.cursor.position()):
            self.steps[number] = start, self.cursor.position()

    @contextmanager
    def box(self) -> Iterator[None]:
        start = self._next_position()
        self.indent = 9
        yield
        if self.fresh and self.tables:  # Qt gives an empty block after a table no room
            self.start_block(QTextBlockFormat())
            self.cursor.insertText("\u2060", self.format(frozenset(), 0.1))
        self.boxes.append((start, self.cursor.position()))
        self.indent = 0
        block = self.cursor.blockFormat()
        block.setBottomMargin(15)
        self.cursor.setBlockFormat(block)

    def space(self, height: int) -> None:
        """Above the next line."""
        self.above = height

    def caption(self, text: str, *, above: int, link: str = "") -> None:
        """Words of our own. With a link they can be clicked."""
        block = QTextBlockFormat()
        block.setTopMargin(above)
        block.setLineHeight(3, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
        style = QTextCharFormat(self.format(frozenset({"muted", "bold"}), 0.78))
        if link:
            style.setAnchor(True)
            style.setAnchorHref(link)
        if link.startswith("more:"):
            style.setForeground(QColor(self.theme.accent))
        self.start_block(block)
        self.cursor.insertText(visible(text), style)

    def link(self, text: str, link: str) -> None:
        """A line of our own to click, as large as the text."""
        block = QTextBlockFormat()
        block.setTopMargin(6)
        style = QTextCharFormat(self.format(frozenset({"bold"})))
        style.setAnchor(True)
        style.setAnchorHref(link)
        style.setForeground(QColor(self.theme.accent))
        self.start_block(block)
        self.cursor.insertText(text, style)

    def aside(self, text: str) -> None:
        self.start_block(QTextBlockFormat())
        self.cursor.insertText(f"({printable(text)})", self.format(frozenset({"muted", "italic"})))

    def picture(self, image: QImage, link: str) -> None:
        block = QTextBlockFormat()
        style = QTextImageFormat()
        block.setTopMargin(6)
        self.start_block(block)
        self.replace_picture(link, image)
        style.setName(link)
        style.setAnchor(True)
        style.setAnchorHref(link)
        style.setToolTip("Click to enlarge")
        style.setWidth(image.width() / image.devicePixelRatio())
        style.setHeight(image.height() / image.devicePixelRatio())
        self.cursor.insertImage(style)

    def replace_picture(self, link: str, image: QImage) -> None:
        """It shows at the view's next paint, in the size of the picture that it replaces."""
        self.document.addResource(_IMAGE, QUrl(link), image)

    def write(self, blocks: Iterable[Block], text: str, place: Place, *styles: str) -> None:
        part = PartText(text, place, frozenset(styles))
        write = self._write
        follows_code = False
        for block in blocks:
            if follows_code and not _is_blank(block):
                self.space(_BELOW_CODE)
            write(block, part)
            follows_code = isinstance(block, CodeBlock)

    @singledispatchmethod
    def _write(self, block: object, part: PartText) -> None:
        raise TypeError(f"No writer is registered for {type(block).__name__}")

    @_write.register
    def _line(self, line: MarkdownLine, part: PartText) -> None:
        write_line(self, line, part)

    @_write.register
    def _table(self, table: MarkdownTable, part: PartText) -> None:
        self.tables.append(write_table(self, table, part))

    @_write.register
    def _code(self, code: CodeBlock, part: PartText) -> None:
        if self._above_code:
            self._above_code(self, code, part.text, part.place)
        written = write_code(self, code, part)
        if code.language and written.lines:
            self._colouring_left -= code.body[1] - code.body[0]
            if is_loaded(code.language) and self._colouring_left >= 0:
                written.colour(self, written.kinds())
            else:
                self.uncoloured.append(written)

    def _next_position(self) -> int:
        return self.cursor.position() + (not self.fresh)


def _is_blank(block: Block) -> bool:
    return isinstance(block, MarkdownLine) and all(run.start == run.end for run in block.runs)

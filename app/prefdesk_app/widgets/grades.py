"""Rubrics as a grid of cells, graded by keyboard or by mouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.grading import Cell, Grading
from prefdesk.labeling.rubrics import InUse
from prefdesk.model.content import printable
from prefdesk.model.rubric import Criterion
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row

_CELL_WIDTH = 42
_ARROWS = {Qt.Key.Key_Right: 1, Qt.Key.Key_Down: 1, Qt.Key.Key_Left: -1, Qt.Key.Key_Up: -1}
_LEAVING = (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter)
_CLEARING = (Qt.Key.Key_Backspace, Qt.Key.Key_Delete)


def criterion_facts(criterion: Criterion) -> str:
    weight = f"weight {criterion.points:g}".replace("-", "−")
    facts = ["hard rule"] * bool(criterion.hard) + [weight] * (criterion.points != 1)
    facts += ["checked by rule"] * bool(criterion.check)
    return " · ".join(
        facts + [f"{criterion.bounds[0]} to {criterion.bounds[1]}"] * bool(criterion.scale)
    )


def criterion_summary(criterion: Criterion) -> str:
    """Its facts where no cell beside them shows how it is answered."""
    is_asked = not (criterion.scale or criterion.check)
    return " · ".join(filter(None, [criterion_facts(criterion), "yes or no" * is_asked]))


@dataclass
class _Built:
    cells: dict[Cell, QPushButton]
    scores: dict[tuple[int, int], Label]
    help: dict[tuple[int, str], Label]


class GradeGrid(QWidget):
    graded = Signal(object)  # the new sheet
    left = Signal()
    cursor_moved = Signal(object)  # the widget that should be in sight

    def __init__(self, *, preview: bool = False) -> None:
        super().__init__()
        self._preview = preview
        self._grading: Grading | None = None
        self._shape: object = None
        self._built = _Built({}, {}, {})
        self._body = QWidget()
        self._place, self._typed, self._revising = 0, "", False
        self.setAccessibleName("Grades")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        fill(self, column(self._body))

    @property
    def cells(self) -> dict[Cell, QPushButton]:
        return self._built.cells

    def show_grading(self, grading: Grading) -> None:
        self._grading = grading
        if (shape := (grading.rubrics, len(grading.sides), grading.compares)) != self._shape:
            self._shape = shape
            self._build(grading)
        self._fill()

    def focusInEvent(self, event: QFocusEvent) -> None:
        if (grading := self._grading) and event.reason() != Qt.FocusReason.ActiveWindowFocusReason:
            blank = (n for n, cell in enumerate(grading.open_cells) if grading.value(cell) is None)
            first = next(blank, None)
            self._revising = first is None
            self._go(first or 0)

    def focusOutEvent(self, _: QFocusEvent) -> None:
        self._fill()

    def event(self, event: QEvent) -> bool:
        # While grading, a digit is a grade, and must never answer the item.
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            plain = not event.modifiers() & Qt.KeyboardModifier.ControlModifier
            is_typed = event.text().isalnum() or event.text() in ("=", "-", "+")
            ours = is_typed or event.key() in (*_ARROWS, *_LEAVING, *_CLEARING)
            event.setAccepted(plain and ours)
            return event.isAccepted()
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        grading, key = self._grading, Qt.Key(event.key())
        if grading is None or not grading.open_cells:
            self.left.emit()
            return
        cell = grading.open_cells[self._place]
        if key in _ARROWS:
            across = key in (Qt.Key.Key_Left, Qt.Key.Key_Right) or grading.compares
            self._go(self._place + _ARROWS[key] * (1 if across else len(grading.sides)))
        elif key in _LEAVING:
            self._advance() if self._typed and key != Qt.Key.Key_Escape else self.left.emit()
        elif key in _CLEARING:
            self._typed = ""
            self.graded.emit(grading.given(cell, None))
        elif event.text() and not event.isAutoRepeat():
            value, unfinished = grading.typed(cell, self._typed + event.text())
            self._typed = self._typed + event.text() if unfinished else ""
            if value is not None:
                self.graded.emit(grading.given(cell, value))
                if not unfinished:
                    self._advance()

    def _advance(self) -> None:
        """Past cells that have a grade, as a reply's do in its later pairs, unless all have."""
        assert self._grading is not None
        later = list(enumerate(self._grading.open_cells))[self._place + 1 :]
        wanted = (n for n, cell in later if self._revising or self._grading.value(cell) is None)
        if (place := next(wanted, None)) is None:
            self.left.emit()
        else:
            self._go(place)

    def _go(self, place: int) -> None:
        if self._grading and (cells := self._grading.open_cells):
            self._place, self._typed = min(max(place, 0), len(cells) - 1), ""
            self._fill()
            self.cursor_moved.emit(self.cells[cells[self._place]].parentWidget())

    def _offer(self, cell: Cell) -> None:
        assert self._grading is not None
        grading, menu = self._grading, QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for value, words in [*grading.options(cell), (None, "No grade")]:
            entry = menu.addAction(printable(words).replace("&", "&&"))
            entry.triggered.connect(
                lambda _=False, v=value: self.graded.emit(grading.given(cell, v))
            )
        menu.popup(self.cells[cell].mapToGlobal(self.cells[cell].rect().bottomLeft()))

    def _build(self, grading: Grading) -> None:
        self._built, self._place, body = _Built({}, {}, {}), 0, column(gap=9)
        for number, used in enumerate(grading.rubrics):
            if not self._preview:
                body.addWidget(self._heading(used, grading))
            for criterion in used.rubric.criteria:
                body.addWidget(self._criterion(number, criterion, grading))
            if not grading.compares:
                scores = {(number, n): self._column_label("") for n in range(len(grading.sides))}
                self._built.scores |= scores
                body.addWidget(self._line(Label("Score", "hint"), list(scores.values()), grading))
        old, self._body = self._body, fill(QWidget(), body)
        layout = self.layout()
        assert layout is not None
        layout.replaceWidget(old, self._body)
        old.hide()
        old.deleteLater()

    def _heading(self, used: InUse, grading: Grading) -> QWidget:
        name = "For this task" if used.rubric.task else used.rubric.rubric
        version = f"version {used.number}" + ", since changed" * bool(used.latest)
        letters = [self._column_label(letter) for letter in LETTERS[: len(grading.sides)]]
        below = self._line(Label(version, "hint"), letters * (len(letters) > 1), grading)
        return fill(QWidget(), column(Label(name, "heading", wrap=True), below, gap=2))

    def _criterion(self, number: int, criterion: Criterion, grading: Grading) -> QWidget:
        cells = grading.cells_of(number, criterion)
        for cell in cells:
            made = self.cells[cell] = button("", partial(self._offer, cell), "cell")
            side = "" if cell.side is None else f", side {LETTERS[cell.side]}"
            made.setAccessibleName(printable(criterion.text) + side)
            made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            made.setEnabled(not criterion.check)
            made.setMinimumWidth(18)
            made.setMaximumWidth(_CELL_WIDTH * 2 + 4 if cell.side is None else _CELL_WIDTH)
        words = column(Label(criterion.text, wrap=True), gap=1)
        if facts := criterion_facts(criterion):
            words.addWidget(Label(facts, "hint", wrap=True))
        line = self._line(fill(QWidget(), words), [self.cells[cell] for cell in cells], grading)
        help_ = self._built.help[number, criterion.id] = Label(
            grading.help(cells[0]), "help", wrap=True
        )
        return fill(QWidget(), column(line, help_, gap=4))

    def _line(self, words: QWidget, cells: Sequence[QWidget], grading: Grading) -> QWidget:
        """Beyond two sides the cells go under the words, where they have the whole width."""
        words.setMinimumWidth(1)
        if len(grading.sides) > 2:
            return fill(QWidget(), column(words, row(*cells, gap=2), gap=3))
        for cell in cells:
            cell.setFixedWidth(cell.maximumWidth())
        return fill(QWidget(), row(words, *cells, gap=4, grow=words))

    def _column_label(self, text: str) -> Label:
        label = Label(text, "hint")
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        label.setMinimumWidth(18)
        label.setMaximumWidth(_CELL_WIDTH)
        return label

    def _fill(self) -> None:
        if (grading := self._grading) is None:
            return
        at = grading.open_cells[self._place] if self.hasFocus() and grading.open_cells else None
        for cell, made in self.cells.items():
            words, tone = grading.words(cell)
            made.setText(words[:1] if len(grading.sides) > 6 and words.isalpha() else words)
            made.setAccessibleDescription(words)
            restyle(restyle(made, "tone", tone), "at", cell == at)
        for (number, side), label in self._built.scores.items():
            # Beside a pair, a score from half the criteria would pass for advice.
            whole = self._preview or grading.is_complete(number, side)
            score = grading.score(number, side) if whole else None
            label.setText("–" if score is None else f"{score:.0%}".replace("-", "−"))
        for key, label in self._built.help.items():
            label.setVisible(at is not None and key == (at.rubric, at.criterion.id))

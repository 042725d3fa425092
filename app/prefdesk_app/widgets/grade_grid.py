"""Rubrics as a grid of cells, graded by keyboard or by mouse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.rubric import Criterion
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.grading import Cell, Grading
from prefdesk.labeling.rubrics import ActiveRubric
from prefdesk_app.widgets.accessibility import announce, describe_state
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row

_CELL_WIDTH = 42
_ARROWS = {Qt.Key.Key_Right: 1, Qt.Key.Key_Down: 1, Qt.Key.Key_Left: -1, Qt.Key.Key_Up: -1}
_CONFIRMING = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab)
_CLEARING = (Qt.Key.Key_Backspace, Qt.Key.Key_Delete)
_AT_THE_END = "That was the last cell. Esc leaves the grid."


def criterion_facts(criterion: Criterion) -> str:
    weight = f"weight {criterion.points:g}".replace("-", "−")
    facts = []
    if criterion.hard:
        facts.append("hard rule")
    if criterion.points != 1:
        facts.append(weight)
    if criterion.check:
        facts.append("checked by rule")
    if criterion.scale:
        facts.append(f"{criterion.bounds[0]} to {criterion.bounds[1]}")
    return " · ".join(facts)


def criterion_summary(criterion: Criterion) -> str:
    """Its facts where no cell beside them shows how it is answered."""
    is_asked = not (criterion.scale or criterion.check)
    return " · ".join(filter(None, [criterion_facts(criterion), ("yes or no" if is_asked else "")]))


@dataclass
class _GridWidgets:
    cells: dict[Cell, QPushButton]
    scores: dict[tuple[int, int], Label]
    help: dict[tuple[int, str], Label]


class GradeGrid(QWidget):
    """A cell for each criterion and side, which takes a typed grade.

    It keeps the keys until Esc, even past its last cell, so that no grade answers the item.
    """

    graded = Signal(object)  # the new annotation
    left = Signal()
    refused = Signal(str)  # why a key did nothing
    cursor_moved = Signal(object)  # the widget that should be in sight

    def __init__(self, *, preview: bool = False) -> None:
        super().__init__()
        self._preview = preview
        self._grading: Grading | None = None
        self._shape: object = None
        self._remarks: Mapping[tuple[int, str], str] = {}
        self._built = _GridWidgets({}, {}, {})
        self._body = QWidget()
        self._index = 0
        self._typed = ""
        self._revising = False
        self._is_past_end = False
        self._is_tab_stop = False  # Tab brought the focus here, and may take it on
        self._end = Label(_AT_THE_END, "help", wrap=True)
        self._end.hide()
        self.setAccessibleName("Grades")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        fill(self, column(self._body, self._end, gap=6))

    @property
    def cells(self) -> dict[Cell, QPushButton]:
        return self._built.cells

    @property
    def questions(self) -> list[tuple[object, ...]]:
        return self._grading.questions if self._grading else []

    def show_grading(
        self, grading: Grading, remarks: Mapping[tuple[int, str], str] | None = None
    ) -> None:
        """`remarks` go under criteria, each by its rubric's index and its id."""
        self._remarks = remarks or {}
        if grading.questions != self.questions:
            self._index = 0
            self._typed = ""
        self._grading = grading
        versions = [(used.rubric, used.number, used.latest) for used in grading.rubrics]
        shape = (versions, len(grading.sides), grading.compares, remarks)
        if shape != self._shape:
            self._shape = shape
            self._build(grading)
        self._fill()

    def focusInEvent(self, event: QFocusEvent) -> None:
        returning = (Qt.FocusReason.ActiveWindowFocusReason, Qt.FocusReason.PopupFocusReason)
        tabbing = (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        grading = self._grading
        if grading and event.reason() not in returning:
            self._is_tab_stop = event.reason() in tabbing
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
            ours = is_typed or event.key() in (*_ARROWS, *_CONFIRMING, *_CLEARING)
            event.setAccepted(plain and ours)
            return event.isAccepted()
        return super().event(event)

    def focusNextPrevChild(self, forward: bool) -> bool:
        return self._is_tab_stop and super().focusNextPrevChild(forward)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        grading = self._grading
        key = Qt.Key(event.key())
        if key == Qt.Key.Key_Escape or grading is None or not grading.open_cells:
            self.left.emit()
        elif key in _ARROWS:
            across = key in (Qt.Key.Key_Left, Qt.Key.Key_Right) or grading.compares
            step = _ARROWS[key] * (1 if across else len(grading.sides))
            self._go(self._index if self._is_past_end else self._index + step)
        elif key in _CLEARING:
            self._go(self._index)
            self.graded.emit(grading.given(grading.open_cells[self._index], None))
        elif key in _CONFIRMING:
            if self._typed and self._has_value():
                self._advance()
            elif self._is_past_end:
                self.refused.emit(_AT_THE_END)
        elif event.text().strip() and event.text().isprintable() and not event.isAutoRepeat():
            # A Persian or Hindi digit has the key of the Latin one.
            is_digit = Qt.Key.Key_0 <= key <= Qt.Key.Key_9
            self._type(chr(key) if is_digit else event.text())

    def _type(self, character: str) -> None:
        assert self._grading is not None
        if self._is_past_end:
            self.refused.emit(f"“{character}” was not used. {_AT_THE_END}")
            return
        grading = self._grading
        cell = self._grading.open_cells[self._index]
        text = self._typed + character
        value, unfinished = grading.typed(cell, text)
        if value is not None or unfinished:
            self._typed = text if unfinished else ""
            if value is not None:
                self.graded.emit(grading.given(cell, value))
            if not unfinished:
                self._advance()
        elif self._typed and self._has_value():  # it cannot extend the number, so that is whole
            self._advance()
            self._type(character)
        else:
            self._typed = ""
            self.refused.emit(f"“{text}” is not a grade for this cell.")

    def _has_value(self) -> bool:
        """Whether what is typed so far is a grade as it stands."""
        assert self._grading is not None
        value, _ = self._grading.typed(self._grading.open_cells[self._index], self._typed)
        return value is not None

    def _advance(self) -> None:
        """Past cells that have a grade, as a reply's do in its later pairs, unless all have."""
        assert self._grading is not None
        later = list(enumerate(self._grading.open_cells))[self._index + 1 :]
        wanted = (n for n, cell in later if self._revising or self._grading.value(cell) is None)
        index = next(wanted, None)
        if index is None:
            self._is_past_end = True
            self._typed = ""
            self._fill()
            self.cursor_moved.emit(self._end)
        else:
            self._go(index)

    def _go(self, index: int) -> None:
        if self._grading and (cells := self._grading.open_cells):
            self._index = min(max(index, 0), len(cells) - 1)
            self._typed = ""
            self._is_past_end = False
            self._fill()
            line = self.cells[cells[self._index]].parentWidget()
            self.cursor_moved.emit(line and line.parentWidget())

    def _offer(self, cell: Cell) -> None:
        assert self._grading is not None
        grading = self._grading
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for value, words in [*grading.options(cell), (None, "No grade")]:
            entry = menu.addAction(printable(words).replace("&", "&&"))
            entry.triggered.connect(
                lambda _=False, v=value: self.graded.emit(grading.given(cell, v))
            )
        menu.popup(self.cells[cell].mapToGlobal(self.cells[cell].rect().bottomLeft()))

    def _build(self, grading: Grading) -> None:
        self._built = _GridWidgets({}, {}, {})
        body = column(gap=9)
        for number, used in enumerate(grading.rubrics):
            if not self._preview:
                body.addWidget(self._heading(used, grading))
            elif len(grading.sides) > 1:
                body.addWidget(self._line(QWidget(), self._letters(grading), grading))
            for criterion in used.rubric.criteria:
                body.addWidget(self._criterion(number, criterion, grading))
            if not grading.compares:
                scores = {(number, n): self._column_label("") for n in range(len(grading.sides))}
                self._built.scores |= scores
                body.addWidget(self._line(Label("Score", "hint"), list(scores.values()), grading))
        old = self._body
        self._body = fill(QWidget(), body)
        layout = self.layout()
        assert layout is not None
        layout.replaceWidget(old, self._body)
        old.hide()
        old.deleteLater()

    def _heading(self, used: ActiveRubric, grading: Grading) -> QWidget:
        name = "For this task" if used.rubric.task else used.rubric.rubric
        version = f"version {used.number}" + (", since changed" if used.latest else "")
        letters = self._letters(grading)
        below = self._line(Label(version, "hint"), letters if len(letters) > 1 else [], grading)
        return fill(QWidget(), column(Label(name, "heading", wrap=True), below, gap=2))

    def _letters(self, grading: Grading) -> list[Label]:
        return [self._column_label(letter) for letter in LETTERS[: len(grading.sides)]]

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
        if remark := self._remarks.get((number, criterion.id)):
            words.addWidget(Label(remark, "muted", wrap=True))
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
        grading = self._grading
        if grading is None:
            return
        has_cursor = self.hasFocus() and grading.open_cells and not self._is_past_end
        at = grading.open_cells[self._index] if has_cursor else None
        self._end.setVisible(self.hasFocus() and self._is_past_end)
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
        self._describe(grading, at)

    def _describe(self, grading: Grading, at: Cell | None) -> None:
        """The cells never have the focus, so the grid speaks for the one that takes the keys."""
        cells = grading.open_cells
        state = f"{sum(grading.value(cell) is not None for cell in cells)} of {len(cells)} graded"
        if at is not None:
            grade = "no grade" if grading.value(at) is None else grading.words(at)[0]
            state = f"{self.cells[at].accessibleName()}: {grade}. {state}"
        elif self.hasFocus() and self._is_past_end:
            state = f"{_AT_THE_END} {state}"
        if self.hasFocus() and state != self.accessibleDescription():
            announce(self, state)
        describe_state(self, state)

"""The outline that opens over a side or the prompt, and each side's length and link to it."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QListWidget, QListWidgetItem, QPushButton, QWidget

from prefdesk.domain.content import printable
from prefdesk_app.keyboard.actions import Actions, Handlers, shortcut_text
from prefdesk_app.stage.side import SideCard
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.transcript.lengths import reply_length
from prefdesk_app.viewers.transcript.outline import OutlineEntry, outline_of
from prefdesk_app.widgets.basics import ElidedLabel, Label, button, column, fill, restyle

# A side has a link to its outline beyond any of these.
_LINK_CHARACTERS = 1_500
_LINK_LINES = 30
_LINK_STEPS = 5
_WIDTH = 440
_MOST_ROWS = 16
_TURNS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class OutlinePopup(QFrame):
    """A list of the places in one text. While it is open, it has all the keys."""

    chosen = Signal(object)  # an entry's target
    turned = Signal(int)  # to the text before or after

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.title = Label(look="heading")
        self.list = restyle(QListWidget(), "look", "grouped")
        self.list.setUniformItemSizes(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.itemClicked.connect(self._choose)
        self.list.installEventFilter(self)
        self._entries: Sequence[OutlineEntry] = ()
        keys = Label("Enter goes there · ← → another text · Esc closes", "hint")
        fill(restyle(self, "look", "popup"), column(self.title, self.list, keys, gap=6), 10, 8)

    def show_outline(self, title: str, view: ChatView) -> None:
        """Over the view, and at the entry that is being read."""
        self._entries = outline_of(view.steps)
        self.title.setText(title if self._entries else f"{title}: it has no text")
        self.list.setAccessibleName(title)
        self.list.clear()
        for entry in self._entries:
            self.list.addItem("     " * min(entry.level, 4) + printable(entry.title))
        top = view.cursorForPosition(QPoint(0, 40)).position()
        positions = enumerate(view.position_of(entry.target) for entry in self._entries)
        above = [row for row, at in positions if at is not None and at <= top]
        rows = min(len(self._entries), _MOST_ROWS)
        self.list.setFixedHeight(rows * self.list.sizeHintForRow(0) + 4)
        self.setFixedSize(_WIDTH, self.sizeHint().height())
        corner = view.mapToGlobal(QPoint(0, 0))
        screen = view.screen().availableGeometry()
        self.move(
            max(min(corner.x(), screen.right() - self.width()), screen.left()),
            max(min(corner.y(), screen.bottom() - self.height()), screen.top()),
        )
        self.show()
        self.list.setFocus()
        self.list.setCurrentRow(above[-1] if above and view.verticalScrollBar().value() else 0)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride:
            event.accept()  # or a digit would answer the item behind it
            return True
        if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.KeyPress:
            return False
        key = Qt.Key(event.key())
        if key in _TURNS:
            self.turned.emit(_TURNS[key])
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self._entries:
            self._choose(self.list.currentItem())
        else:
            return False
        return True

    def _choose(self, item: QListWidgetItem) -> None:
        self.close()
        self.chosen.emit(self._entries[self.list.row(item)].target)


class Outlines:
    """Opens the outline of a stage's prompt or of a side, and keeps the heads of the sides."""

    def __init__(
        self,
        stage: QWidget,
        actions: Actions,
        prompt: ChatView,
        turn_to: Callable[[SideCard], object],
    ) -> None:
        self._stage = stage
        self._actions = actions
        self._prompt = prompt
        self._turn_to = turn_to
        self._sides: Sequence[SideCard] = ()
        self._open_on: SideCard | None = None  # None for the prompt
        self.popup: OutlinePopup | None = None  # made on first use
        self.lengths: dict[SideCard, Label] = {}
        self.links: dict[SideCard, QPushButton] = {}

    def handlers(self, side: Callable[[], SideCard | None]) -> Handlers:
        return {"outline": lambda: self.open(side()), "turns": partial(self.open, None)}

    def add_to(self, side: SideCard) -> None:
        self.lengths[side] = ElidedLabel(look="hint")
        self.links[side] = button("Outline", partial(self.open, side), "link")
        self.links[side].setAccessibleName(f"Outline of side {side.letter}")
        at = side.header.indexOf(side.about)
        side.header.insertWidget(at + 1, self.links[side])
        side.header.insertWidget(at, self.lengths[side])

    def show_sides(self, sides: Sequence[SideCard]) -> None:
        self._sides = sides
        if self.popup:
            self.popup.close()
            self.popup.list.clear()  # the item before may have been erased
        for side in sides:
            steps = side.view.steps if side.shows_text else ()
            texts = [part.text for step in steps for part in step.parts]
            is_long = (
                len(steps) > _LINK_STEPS
                or sum(map(len, texts)) > _LINK_CHARACTERS
                or sum(text.count("\n") for text in texts) > _LINK_LINES
            )
            length = reply_length(steps)
            self.lengths[side].setText(length)
            self.lengths[side].setVisible(bool(length))
            self.links[side].setVisible(is_long and len(sides) <= 4)
            if is_long:
                self.links[side].setToolTip(shortcut_text(self._actions["outline"]))

    def open(self, side: SideCard | None) -> None:
        """A side's outline, or the prompt's for None and for a side that shows no text."""
        if self.popup is None:
            self.popup = OutlinePopup(self._stage)
            self.popup.chosen.connect(self._go)
            self.popup.turned.connect(self._turn)
        self._open_on = side = side if side and side.shows_text else None
        title = f"Outline of {side.badge.text()}" if side else "Outline of the prompt"
        self.popup.show_outline(title, side.view if side else self._prompt)

    def _turn(self, by: int) -> None:
        order = [None, *(side for side in self._sides if side.shows_text and side.isVisible())]
        self.open(order[(order.index(self._open_on) + by) % len(order)])

    def _go(self, target: TextSpan | int) -> None:
        if self._open_on:
            self._turn_to(self._open_on)
        (self._open_on.view if self._open_on else self._prompt).jump_to(target)

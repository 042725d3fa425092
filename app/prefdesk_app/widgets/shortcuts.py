"""The `?` dialog, where keys are also changed, and the buttons that show an action's key."""

from functools import partial
from typing import Self

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QPushButton, QWidget

from prefdesk.system.settings import update_settings
from prefdesk_app.keyboard.actions import MENUS, Actions, bind_keys, rebind, shortcut_text
from prefdesk_app.keyboard.layouts import meant_key
from prefdesk_app.widgets.basics import Label, button, column, fill, key_name, row, scrolling
from prefdesk_app.widgets.dialogs import Dialog

# What an annotator needs most comes first, and then the other menus.
_ORDER = (
    "&Label",
    "&Region",
    "&Select",
    "&View",
    "R&ead",
    "&Clip",
    "Ra&nk",
    "&Go",
)
_MOST_COLUMNS = 5
_GAP = 24
_AROUND = QSize(70, 190)  # the dialog's margins, title and footer
_HOW = "Click a key to change it. Esc leaves a field, a selection or the flipped view."
_MODIFIERS = (
    Qt.Key.Key_Control,
    Qt.Key.Key_Shift,
    Qt.Key.Key_Alt,
    Qt.Key.Key_Meta,
    Qt.Key.Key_AltGr,
)


class ShortcutButton(QPushButton):
    """A button that fires an action, and shows its key."""

    def __init__(self, action: QAction, text: str = "", *, small: bool = False) -> None:
        super().__init__()
        self._action = action
        self._key = Label(look="key")
        self.words = Label(text or action.text(), "" if small else "heading")
        self.setAccessibleName(action.text())
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCheckable(True)
        self.setProperty("look", "link" if small else "")
        self._content = row(self._key, self.words, gap=6 if small else 8)
        self._content.setAlignment(Qt.AlignmentFlag.AlignCenter)
        fill(self, self._content, *((6, 3) if small else (10, 8)))
        self.clicked.connect(action.trigger)
        action.changed.connect(self._show_key)
        self._show_key()

    def hide_while_off(self) -> Self:
        """It shows only while its action is enabled."""
        if not self._action.isEnabled():
            self.hide()
        self._action.enabledChanged.connect(self.setVisible)
        return self

    def sizeHint(self) -> QSize:
        return self._content.sizeHint()

    def nextCheckState(self) -> None:
        """Checked means "this is so", which a click alone does not make true."""

    def _show_key(self) -> None:
        self._key.setText(shortcut_text(self._action))
        self._key.setHidden(not self._key.text())


class ShortcutsDialog(Dialog):
    """Lists each action's key by menu. A click on a key lets the user change it."""

    _changing: str | None = None

    def __init__(self, parent: QWidget, actions: Actions) -> None:
        super().__init__(parent, "Keys")
        self._actions = actions
        self.buttons: dict[str, QPushButton] = {}
        menus = [menu for title in dict.fromkeys([*_ORDER, *MENUS]) if (menu := self._menu(title))]
        self._show_keys()
        room = self.screen().availableSize() - QSize(20, 50)
        columns = _in_columns(menus, (room - _AROUND).width())
        content = fill(QWidget(), row(*(column(*each, None, gap=13) for each in columns), gap=_GAP))
        self.message = Label(_HOW, "muted")
        area = scrolling(content)
        area.setAccessibleName("Keys")
        area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        footer = row(self.message, None, button("Restore the usual keys", self._reset, "link"))
        self.lay_out(area, footer, verb="Close", cancel="", grow=area)
        area.setFocus()  # so that the arrows and page keys scroll it
        self.resize((content.sizeHint() + _AROUND).boundedTo(room))

    def event(self, event: QEvent) -> bool:
        if self._changing and isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if event.key() not in _MODIFIERS:
                self._take(self._changing, event)
            return True
        return super().event(event)

    def _menu(self, title: str) -> QWidget | None:
        """A menu's name above its keys. None if it offers nothing to this user."""
        names = [entry.name for group in MENUS[title] for entry in group]
        lines = []
        for name in (name for name in names if self._actions[name].isVisible()):
            key = self.buttons[name] = button("", partial(self._change, name), "key")
            key.setAccessibleName(f"Key for {self._actions[name].text()}")
            lines.append(row(Label(self._words(name)), None, key, gap=10))
        if not lines:
            return None
        return fill(QWidget(), column(Label(title.replace("&", ""), "heading"), *lines, gap=3))

    def _words(self, name: str) -> str:
        return self._actions[name].text().rstrip("…")

    def _change(self, name: str) -> None:
        self._changing = name
        self.setFocus()
        self._show_keys()
        words = self._words(name)
        self.message.setText(f"Press the new key for “{words}”. Esc keeps it; Backspace clears it.")

    def _take(self, name: str, event: QKeyEvent) -> None:
        self._changing = None
        losers = []
        key = QKeySequence(meant_key(event, self._actions)).toString()
        if key != "Esc":
            losers = rebind(self._actions, name, "" if key == "Backspace" else key)
        lost = ", ".join(f"“{self._words(loser)}”" for loser in losers)
        self.message.setText(f"{key_name(key)} was taken from {lost}." if losers else _HOW)
        self._show_keys()
        self.buttons[name].setFocus()

    def _reset(self) -> None:
        update_settings(keys={})
        bind_keys(self._actions)
        self.message.setText(_HOW)
        self._show_keys()

    def _show_keys(self) -> None:
        for name, key in self.buttons.items():
            shown = "…" if name == self._changing else shortcut_text(self._actions[name]) or "none"
            key.setText(shown.replace("&", "&&"))
            key.setAccessibleDescription(shown)


def _in_columns(menus: list[QWidget], width: int) -> list[list[QWidget]]:
    """As many columns as fit the width. Each menu goes into the shortest so far."""
    for count in range(_MOST_COLUMNS, 1, -1):
        columns: list[list[QWidget]] = [[] for _ in range(min(count, len(menus)))]
        for menu in menus:
            min(columns, key=lambda each: sum(m.sizeHint().height() for m in each)).append(menu)
        widths = (max(menu.sizeHint().width() for menu in each) + _GAP for each in columns)
        if sum(widths) - _GAP <= width:
            return columns
    return [menus]

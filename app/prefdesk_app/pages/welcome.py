"""The first screen: new, open, recent and the sample."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QWidget

from prefdesk.settings import load_settings
from prefdesk.store.backups import backup_files
from prefdesk.store.store import is_project
from prefdesk_app.actions import Actions
from prefdesk_app.theme import ICONS
from prefdesk_app.widgets.basics import Label, action_button, card, column, fill, row
from prefdesk_app.widgets.entries import Entry, EntryList


class WelcomePage(QWidget):
    chosen = Signal(Path)

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        logo = Label()
        logo.setPixmap(QIcon(str(ICONS / "prefdesk.svg")).pixmap(48))
        self.recent = EntryList("Recent projects")
        self.recent.itemClicked.connect(self._choose)
        self.recent.itemActivated.connect(self._choose)
        heading = Label("Recent", "heading")
        heading.setIndent(12)
        self._recent_card = card(column(heading, self.recent, gap=6), 8, 12)
        self.sample = action_button("Open the sample", actions["sample"])
        middle = column(
            row(logo, Label("Prefdesk", "hero"), None, gap=14),
            Label("Label preferences, train a reward model, and watch a policy learn from it."),
            row(
                action_button("New project", actions["new"], "primary"),
                action_button("Open project", actions["open"]),
                action_button("Join a team", actions["join"]),
                self.sample,
            ),
            self._recent_card,
            Label("Or drop a file of prompts or preferences here to start a project.", "hint"),
            gap=20,
        )
        box = fill(QWidget(), middle)
        box.setFixedWidth(560)
        fill(self, column(None, row(None, box, None), None))

    def refresh(self) -> None:
        recent = map(Path, load_settings().recent)
        folders = [each for each in recent if is_project(each) or backup_files(each)][:6]
        self.recent.show_entries([Entry(str(f), f.name, str(f.parent)) for f in folders])
        self.recent.setFixedHeight(max(self.recent.sizeHintForRow(0), 0) * len(folders) + 2)
        self._recent_card.setVisible(bool(folders))

    def _choose(self) -> None:
        if self.recent.key and self.isVisible():
            self.chosen.emit(Path(self.recent.key))

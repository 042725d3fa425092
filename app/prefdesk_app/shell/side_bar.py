"""Beside the pages: whose project it is, the way to each page, and how syncing goes."""

from collections.abc import Mapping

from PySide6.QtWidgets import QFrame, QWidget

from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    Label,
    action_button,
    column,
    fill,
    restyle,
    row,
)

PAGES = {
    "label_page": "Label",
    "browse_page": "Browse",
    "rubrics_page": "Rubrics",
    "quality_page": "Quality",
    "rewards_page": "Rewards",
    "runs_page": "Runs",
    "study_page": "Study",
}


class SideBar(QFrame):
    """The navigation column at the left of a project's pages."""

    def __init__(self, actions: Actions, syncing: QWidget) -> None:
        super().__init__()
        pages = PAGES | {"my_work_page": "My work"}
        self.nav = {name: action_button(text, actions[name], "nav") for name, text in pages.items()}
        for entry in self.nav.values():
            entry.setCheckable(True)
        self.name = Label(look="heading", wrap=True)
        self.annotator = ElidedLabel(look="hint")
        self.about = Label(look="hint", wrap=True)
        self._settings = action_button("Project settings", actions["settings"], "link")
        names = fill(QWidget(), column(self.name, self.annotator, gap=2), 12, 6)
        note = fill(QWidget(), column(self.about), 8, 0)
        below = note, syncing, row(self._settings, None)
        content = column(names, *self.nav.values(), None, *below, gap=4)
        fill(restyle(self, "look", "sidebar"), content, 10, 14)
        self.setFixedWidth(164)
        self.nav["my_work_page"].hide()  # until annotator mode

    def show_pages(self, titles: Mapping[str, str], *, settings: bool) -> None:
        for name, entry in self.nav.items():
            entry.setVisible(name in titles)
            entry.setText(titles.get(name, ""))
        self._settings.setVisible(settings)

    def set_current(self, page: str) -> None:
        for name, entry in self.nav.items():
            entry.setChecked(name == page)

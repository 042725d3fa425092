"""The column beside the replies, which takes room only when it has something to show."""

from typing import Literal

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSplitter, QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.label.panel import GradingPanel
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import action_button, column, fill, row
from prefdesk_app.widgets.shortcuts import ShortcutButton

_PANEL_WIDTH = 268
_EVIDENCE_WIDTHS = 300, 900
_NOTE_WIDTH = 100  # of the part of a note that its link quotes


class PanelLinks(QWidget):
    """What the side panel offers, as a row of links while the panel is away."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.note = ShortcutButton(actions["note"], "Note", small=True)
        self.guidelines = ShortcutButton(actions["guidelines"], small=True).hide_while_off()
        self.criterion = action_button("+ Criterion", actions["criterion"], "link")
        self.criterion.setAccessibleName("Add a criterion for this task")
        fill(self, row(self.guidelines, self.note, self.criterion, gap=2))

    def show_item(self, note: str) -> None:
        words = " ".join(note[:200].split())
        start = self.fontMetrics().elidedText(words, Qt.TextElideMode.ElideRight, _NOTE_WIDTH)
        self.note.words.setText(f"“{start}”" if words else "Note")


class SideColumn(QWidget):
    """The evidence above the grading panel. Each is there if the item has a use for it.

    The "panel" action overrules that, and is checked while the column shows.
    """

    left_empty = Signal()  # the panel is about to go, so the keys should go back to the page

    def __init__(self, stage: Stage, actions: Actions) -> None:
        super().__init__()
        self._action = actions["panel"]
        self._wish: Literal["as needed", "open", "closed"] = "as needed"
        self._is_entered = False  # by the key for the note or the grades, on this item
        self.evidence = EvidencePane(stage)
        self.panel = GradingPanel(actions)
        self.links = PanelLinks(actions)  # for the page's header, while the column is away
        self._own_links = PanelLinks(actions)
        self._splitter = QSplitter(
            Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10
        )
        self._splitter.setProperty("look", "plain")
        self._splitter.addWidget(self.evidence)
        self._splitter.addWidget(self.panel)
        fill(self, column(self._splitter, row(self._own_links, None), gap=8, grow=self._splitter))
        stage.finder.found_in.connect(self._show_found)

    def show_item(
        self, shown: CurrentItem, project_settings: ProjectSettings, *, is_new_item: bool
    ) -> None:
        if is_new_item:
            self._is_entered = False
        self.evidence.show_task(shown.task, project_settings.show)
        self.panel.show_item(shown, project_settings)
        for links in (self.links, self._own_links):
            links.show_item(shown.annotation.note)
        self._arrange()

    def toggle(self) -> None:
        self._is_entered = False
        is_needed = not (self.panel.is_empty and self.evidence.is_empty)
        if self.isHidden():
            self._wish = "as needed" if is_needed else "open"
        else:
            self._wish = "closed" if is_needed else "as needed"
        self._arrange()

    def enter(self, field: QWidget) -> None:
        """Opens the panel, and gives the keys to its note or its grid."""
        self._is_entered = True
        self.bring_back()
        field.setFocus()

    def bring_back(self) -> None:
        """Shows the column again, if it was closed."""
        if self._wish == "closed":
            self._wish = "as needed"
        self._arrange()

    def leave(self) -> None:
        self._is_entered = False

    def _show_found(self, view: object) -> None:
        if view is self.evidence.view and self._wish == "closed":
            self.toggle()

    def _arrange(self) -> None:
        is_wanted = self._wish == "open" or self._is_entered or self.panel.typing_in is not None
        has_panel = self._wish != "closed" and (is_wanted or not self.panel.is_empty)
        has_evidence = self._wish != "closed" and not self.evidence.is_empty
        if not has_panel and self.panel.typing_in is not None:
            self.left_empty.emit()
        is_shared_anew = has_panel and self.panel.isHidden()
        self.panel.setVisible(has_panel)
        self.links.setVisible(not (has_panel or has_evidence))
        self._own_links.setVisible(not has_panel)
        least, most = _EVIDENCE_WIDTHS if has_evidence else (_PANEL_WIDTH, _PANEL_WIDTH)
        self.setMinimumWidth(least)
        self.setMaximumWidth(most)
        self.setVisible(has_panel or has_evidence)
        self._action.setChecked(has_panel or has_evidence)
        if is_shared_anew:
            needs_room = self.panel.can_grade or self.panel.questions.fields
            self._splitter.setSizes([1000, 1000 if needs_room else 1])

"""The row under an item: the buttons that answer it, and a ranking's board."""

from PySide6.QtWidgets import QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.answers import ANSWERS, offered
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.label.checks import AnswerChecks
from prefdesk_app.pages.label.ranking import RankBoard, place_words
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import fill, row
from prefdesk_app.widgets.shortcuts import ShortcutButton


class AnswerBar(QWidget):
    """Offers the answers that the form has for the item, and shows the one that was given."""

    def __init__(self, stage: Stage, actions: Actions, checks: AnswerChecks) -> None:
        super().__init__()
        self._stage = stage
        self._checks = checks
        self.board = RankBoard()
        self.board.picked.connect(stage.pick)
        self.buttons = {name: ShortcutButton(actions[name]) for name in ANSWERS}
        for widget in (self.board, *self.buttons.values()):
            widget.hide()  # no item has them all, and together they would widen the window
        fill(self, row(self.board, *self.buttons.values(), gap=10, grow=self.board))

    def show_item(self, shown: CurrentItem, project_settings: ProjectSettings) -> None:
        words = offered(shown.mode, project_settings)
        for name, button in self.buttons.items():
            button.setVisible(name in words and self._checks.allows(name))
            if name in words and words[name] != button.words.text():
                button.words.setText(words[name])
                button.setAccessibleName(words[name])
            button.setChecked(name == shown.answer)
        self.show_ranks(shown)

    def show_ranks(self, shown: CurrentItem | None) -> None:
        if shown is None:
            return
        given = shown.annotation.ranks if shown.mode == "ranking" else {}
        places = [given.get(side) for side in shown.ids]
        is_ranking = shown.mode == "ranking" and self._checks.allows("save")
        self.board.setVisible(is_ranking)
        self._stage.remark(place_words(places, self._stage.placing if is_ranking else None))
        ranks = {side: place for side, place in enumerate(places) if place}
        self.board.show_ranks(len(places), ranks, self._stage.placing)

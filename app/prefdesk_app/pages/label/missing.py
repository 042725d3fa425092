"""Pointing at the required parts that an answer lacks."""

from collections.abc import Sequence

from prefdesk.labeling.form.requirements import Missing, Part
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk_app.keyboard.actions import Actions, shortcut_text
from prefdesk_app.pages.label.region_tools import RegionTools
from prefdesk_app.pages.label.side_column import SideColumn
from prefdesk_app.pages.label.side_controls import SideControls
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.accessibility import announce
from prefdesk_app.widgets.basics import Label, restyle

_ACTIONS: dict[Part, str] = {
    "grades": "grade",
    "marks": "no_faults",
    "correction": "correct",
    "tags": "tag",
    "review": "no_faults",
    "questions": "questions",
    "note": "note",
}


class MissingParts(Label):
    """A line that names each missing part with its key, while their controls are outlined.

    It never takes the focus: a second press of the answer's key would be taken for a grade.
    """

    def __init__(
        self,
        stage: Stage,
        actions: Actions,
        side_column: SideColumn,
        side_controls: SideControls,
        region_tools: RegionTools,
    ) -> None:
        super().__init__(look="warning", wrap=True)
        self._stage = stage
        self._actions = actions
        self._side_column = side_column
        self._side_controls = side_controls
        self._region_tools = region_tools
        self.hide()

    def show_missing(self, missing: Sequence[Missing]) -> None:
        if not missing and self.isHidden():
            return
        self.setVisible(bool(missing))
        self.setText(missing_words(missing, self._actions))
        panel = self._side_column.panel
        cells = _places(missing, "grades")
        for cell, made in panel.grid.cells.items():
            restyle(made, "missing", cell in cells)
        restyle(panel.note, "missing", any(each.part == "note" for each in missing))
        panel.questions.point_at(_places(missing, "questions"))
        sides = _places(missing, "review", "marks")
        for side in self._stage.sides:
            restyle(self._side_controls.reviewed[side], "missing", side.id in sides)

    def turn_to(self, shown: CurrentItem, missing: Sequence[Missing]) -> None:
        """Brings them into sight, so that the keys that the line names apply to them."""
        announce(self, self.text())
        panel = self._side_column.panel
        cells, questions = _places(missing, "grades"), _places(missing, "questions")
        if cells or questions or any(each.part == "note" for each in missing):
            self._side_column.bring_back()
        wanted = [made for cell, made in panel.grid.cells.items() if cell in cells]
        for widget in [*wanted, *(f for f in panel.questions.fields if f.question.id in questions)][
            :1
        ]:
            panel.reveal(widget)
        untagged = [ref for ref in shown.annotation.region_refs if ref in _places(missing, "tags")]
        if untagged:
            self._region_tools.choose(untagged[0])
        for side in [s for s in self._stage.sides if s.id in _places(missing, "review")][:1]:
            self._stage.turn_to(side)


def missing_words(missing: Sequence[Missing], actions: Actions) -> str:
    """Each part, with the key that leads to it."""

    def words(part: Missing) -> str:
        name = _ACTIONS.get(part.part)
        key = shortcut_text(actions[name]) if name else ""
        return f"{part.words} ({key})" if key else part.words

    return f"Not saved. Still needed: {' · '.join(map(words, missing))}"


def _places(missing: Sequence[Missing], *parts: Part) -> set[object]:
    return {place for each in missing if each.part in parts for place in each.where}

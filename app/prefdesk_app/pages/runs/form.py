"""The New run form. Its fields, defaults and checks all come from the recipe's own model."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.model.content import Json
from prefdesk.rewards.recipe import recipe_names
from prefdesk.rewards.verdict import doubt
from prefdesk.runs import control, hardware
from prefdesk.runs.folder import Status, reward_terms
from prefdesk.runs.methods import METHODS
from prefdesk.runs.recipes import RecipeSource, built_in_recipes, find_recipe
from prefdesk_app.widgets.basics import Label, button, column, fill, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.keyed import Field, field_grid
from prefdesk_app.widgets.notice import Notice

Start = Callable[[RecipeSource, Json, str], object]
_WIDTH = 780
_NAME = FieldInfo(title="Name", description="Of the run, and of its folder.")


class RunForm(Dialog):
    def __init__(
        self,
        parent: QWidget,
        project: Path,
        statuses: Sequence[Status],
        recipe: str,
        start: Start,
        changes: Json,
    ) -> None:
        super().__init__(parent, "New run")
        self._statuses, self._project = statuses, project
        self._sources = {name: find_recipe(name, project) for name in built_in_recipes()}
        self.fields: dict[str, Field] = {}
        self._changes: Json = {}
        self.recipes = {
            name: button(source.about("title"), lambda name=name: self.choose(name))  # type: ignore[misc]
            for name, source in self._sources.items()
        }
        self._about, self.problem = Label(look="muted"), Label(look="error", wrap=True)
        self._area = QScrollArea(widgetResizable=True)
        self._area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        choice = column(row(*self.recipes.values(), gap=8), self._about, gap=8)
        self.warning = Notice()
        self.lay_out(choice, self.warning, self._area, self.problem, verb="Start", grow=self._area)
        self.accepted.connect(lambda: start(self._source, self._changes, self._name()))
        self.choose(recipe)
        for key, value in changes.items():
            self.fields[key].set_value(value)
            self._edit(key)

    def choose(self, recipe: str) -> None:
        self._source, self._changes = self._sources[recipe], {}
        for name, choice in self.recipes.items():
            choice.setCheckable(True)
            choice.setChecked(name == recipe)
        self._about.setText(self._source.about("description"))
        self.fields = {"name": Field(_NAME)}
        self.fields["name"].set_value(control.free_name(recipe, self._statuses))
        self.fields["name"].edited.connect(self._check)
        basic = [self.fields["name"]]
        more: list[Field] = []
        for key, info in METHODS[self._source.method].model_fields.items():
            if isinstance(info.json_schema_extra, dict):
                field = self.fields[key] = Field(info, self._choices(key))
                field.edited.connect(lambda key=key: self._edit(key))
                (basic if info.json_schema_extra["basic"] else more).append(field)
        self._more = field_grid(more)
        self.more = button("▸ More settings", self._toggle_more, "link")
        content = column(field_grid(basic), row(self.more, None), self._more, None)
        self._area.setWidget(fill(QWidget(), content))
        self._more.hide()
        self._show_defaults()
        self._fit()
        self.fields["name"].editor.setFocus()

    def _choices(self, key: str) -> dict[str, str] | None:
        if key == "reward":
            recipes = {name: f"{name} (recipe)" for name in recipe_names(self._project)}
            return {name: name for name in control.usable_rewards(self._statuses)} | recipes
        if key != "device":
            return None
        found = {device.name: device.description for device in hardware.devices()}
        return {"auto": f"Automatic ({hardware.devices()[0].description})"} | found

    def _toggle_more(self) -> None:
        self._more.setVisible(self._more.isHidden())
        self.more.setText(f"{'▸' if self._more.isHidden() else '▾'} More settings")
        self._fit()

    def _fit(self) -> None:
        """As tall as its fields, and scrolling only where the screen is too small."""
        content, layout = self._area.widget(), self.layout()
        assert content is not None and layout is not None
        around = layout.sizeHint().height() - self._area.sizeHint().height()
        height = around + content.heightForWidth(_WIDTH - 70) + 24
        screen = self.screen().availableGeometry()
        self.resize(_WIDTH, min(height, screen.height() - 60))
        if self.isVisible() and (below := self.frameGeometry().bottom() - screen.bottom()) > 0:
            self.move(self.x(), self.y() - below)

    def _name(self) -> str:
        return str(self.fields["name"].value())

    def _edit(self, key: str) -> None:
        self._changes[key] = self.fields[key].value()
        self._show_defaults()

    def _show_defaults(self) -> None:
        """Fields that were not touched follow the device."""
        values = self._source.values(self._changes)
        for key in self.fields.keys() - self._changes.keys() - {"name"}:
            self.fields[key].set_value(values.get(key))
        self._check()

    def _warn(self) -> None:
        reward = self.fields["reward"].value() if "reward" in self.fields else None
        try:
            terms = reward_terms(self._project, reward) if reward else None
        except PrefdeskError:  # its field says so
            terms = None
        used = [
            s for s in self._statuses if s.report and s.name in (terms.runs if terms else [reward])
        ]
        doubts = [(status.name, why) for status in used if (why := doubt(status.report or {}))]
        if doubts:
            self.warning.show_warning(f"{doubts[0][0]} may not be worth training on.", doubts[0][1])
        else:
            self.warning.hide()

    def _check(self) -> None:
        problems = {}
        try:
            control.check_run(
                self._source, self._changes, self._name(), self._statuses, self._project
            )
        except BadFields as error:
            problems = error.problems
        for key, field in self.fields.items():
            field.show_problem(problems.get(key))
            if key in problems and self._more.isAncestorOf(field) and self._more.isHidden():
                self._toggle_more()
        self._warn()
        elsewhere = {key: why for key, why in problems.items() if key not in self.fields}
        self.problem.setText(f"In the project's recipes folder, {BadFields(elsewhere)}")
        self.problem.setVisible(bool(elsewhere))
        self.confirm.setEnabled(not problems)

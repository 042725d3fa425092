"""A recipe's fields: the basic ones, then those that set it apart, and the rest folded away."""

import re
from collections.abc import Callable, Collection

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QBoxLayout, QFrame, QWidget

from prefdesk.domain.content import Json
from prefdesk.recipes.files import RecipeSource
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.method import METHODS, method_of
from prefdesk.usercode.sources import shipped_environments
from prefdesk_app.forms.path_choosers import add_code_chooser, add_folder_chooser
from prefdesk_app.forms.schema_form import Choices, SchemaField, SchemaForm, form_option
from prefdesk_app.pages.runs.new_run.choices import (
    USUAL_ENVS,
    central_keys,
    model_suggestions,
)
from prefdesk_app.pages.runs.new_run.outside_reward import OutsideRewardDialog
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row

_NAME = FieldInfo(title="Name", description="Of the run and its folder, or the sweep.")
_SECTIONS = (
    "",
    "Images",
    "Clips",
    "Agent",
    "Audits",
    "Rewards",
    "Labels by rule or model",
    "Loss",
    "Optimiser",
    "LoRA",
    "Prompts",
    "Server",
    "Search",
    "Tools",
    "Supervision",
    "Hardware",
)
_WIDTHS = (4, 5, 4)  # the model's name falls in the middle


class RecipeForm(SchemaForm):
    """The form for a run's name and its method's keys."""

    def __init__(
        self,
        source: RecipeSource,
        usual: Json,
        choices: Callable[[str], Choices | None],
        outside_rewards: list[str] | None = None,
    ) -> None:
        """`usual` has the method's own value for each key that the recipe sets otherwise.

        A published model that is named as the reward joins `outside_rewards`, for a later form.
        """
        self._outside_rewards = [] if outside_rewards is None else outside_rewards
        self._source = source
        self._usual = usual
        self._choices = choices
        # The keys without a title that every recipe has are not the user's to set.
        keys = {
            key: info
            for key, info in METHODS[source.method].fields.items()
            if info.title or key not in Recipe.model_fields
        }
        self.basic = ["name", *(key for key, info in keys.items() if form_option(info, "basic"))]
        if source.generates_images:
            self.basic = [key for key in self.basic if key not in ("max_new_tokens", "server")]
        super().__init__({"name": _NAME} | keys)
        if "reward" in self.fields and method_of(source.method).policy in (None, "text"):
            self.fields["reward"].add_chooser(
                "Use a published reward model",
                lambda: OutsideRewardDialog(self, self._use_outside_reward).open(),
            )

    def choices(self, key: str) -> Choices | None:
        own = self._choices(key)
        if key == "reward" and own is not None:
            return {**own, **{model: model for model in self._outside_rewards}}
        return own

    def arrange(self) -> QBoxLayout:
        keys = [key for key in self.fields if key != "name"]
        for key in keys:
            field = self.fields[key]
            field.editor.setToolTip(key)  # as the docs, the alarms and `--set` name it
            _equip(key, field, self._source)
            if key in self._usual and key not in ("model", "reward"):  # no method is known by these
                field.show_usual(self._usual[key])
        central = central_keys(self._source)
        others = [key for key in keys if key not in self.basic]
        own = [key for key in others if key in self._usual or key in central]
        own.sort(key=lambda key: key not in central)
        sections = self.sections((key for key in others if key not in own), _SECTIONS)
        if len(sections) > 1:
            parts = [self._section(name or "General", keys) for name, keys in sections.items()]
        else:
            parts = [self.grid(keys, _WIDTHS) for keys in sections.values()]
        self._more = fill(QWidget(), column(*parts, gap=16))
        self._more.hide()
        self.more = button("▸ More settings", self._toggle_more, "link")
        has_launchers = len(self.choices("launcher") or ()) > 1
        basic = self.grid((k for k in self.basic if k != "launcher" or has_launchers), _WIDTHS)
        apart = [self._section("What this recipe changes", own)] if own else []
        return column(basic, *apart, row(self.more, None), self._more, None, gap=14)

    def show_check(self, problems: dict[str, str], unavailable: dict[str, str]) -> None:
        """`unavailable` has the reason for each key that the other settings leave no say."""
        for key, field in self.fields.items():
            reason = unavailable.get(key)
            field.set_unavailable(reason and self._with_titles(reason) + ".")
        self.show_problems(problems)
        self.reveal({path.partition(".")[0] for path in problems})

    def reveal(self, keys: Collection[str]) -> None:
        folded = (key for key, field in self.fields.items() if self._more.isAncestorOf(field))
        if self._more.isHidden() and any(key in keys for key in folded):
            self._toggle_more()

    def _use_outside_reward(self, model: str) -> None:
        self._outside_rewards.append(model)
        self.refresh_choices("reward")
        self.fields["reward"].enter(model)

    def _with_titles(self, text: str) -> str:
        """Each `key` in it becomes the title of that key's field."""
        return re.sub(r"`(\w+)`", lambda key: self.fields[key[1]].title, text)

    def _toggle_more(self) -> None:
        self._more.setVisible(self._more.isHidden())
        self.more.setText(f"{'▸' if self._more.isHidden() else '▾'} More settings")

    def _section(self, title: str, keys: list[str]) -> QWidget:
        rule = restyle(QFrame(), "look", "rule")
        rule.setFixedHeight(1)
        heading = row(Label(title, "section"), rule, gap=10, grow=rule)
        heading.setContentsMargins(0, 0, 6, 0)
        return fill(QWidget(), column(heading, self.grid(keys, _WIDTHS), gap=8))


def _equip(key: str, field: SchemaField, source: RecipeSource) -> None:
    if key == "env":
        field.suggest({name: name for name in USUAL_ENVS})
    if key == "model" and not source.generates_images and method_of(source.method).starts_from:
        field.suggest(model_suggestions(source.values({})))
        field.add_hint("The list has one for images.")
    if key == "environment":
        field.suggest({name: name for name in shipped_environments()})
    if key in ("tools", "environment", "env"):
        add_code_chooser(field)
    if key == "environment_data":
        add_folder_chooser(field)

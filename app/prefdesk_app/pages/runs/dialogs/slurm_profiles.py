"""The dialog of the user's Slurm profiles."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QBoxLayout, QWidget

from prefdesk.errors import BadFields, PrefdeskError, describe
from prefdesk.system.launchers.slurm import profiles
from prefdesk_app.forms.schema_form import SchemaForm
from prefdesk_app.widgets.basics import Label, button, column, row
from prefdesk_app.widgets.dialogs import Dialog, confirm
from prefdesk_app.widgets.fields import ComboBox

_NAME = FieldInfo(title="Name", description="The launcher is slurm:NAME.")
_LINES = ("setup", "options")
_ABOUT = "A profile says what a run's job asks of the cluster. It is kept in your own settings."


class _ProfileForm(SchemaForm):
    def arrange(self) -> QBoxLayout:
        short = (key for key in self.fields if key not in _LINES)
        for key in _LINES:
            self.fields[key].editor.setFixedHeight(110)
        return column(self.grid(short, (1, 1, 1, 1)), self.grid(_LINES), None, gap=12)


class SlurmProfilesDialog(Dialog):
    """Makes, changes and removes profiles. Saving one under another name makes a copy."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Slurm profiles")
        self.profiles = ComboBox("Profile")
        self.remove = button("Remove…", self._ask_to_remove)
        self.form = _ProfileForm({"name": _NAME, **profiles.SlurmProfile.model_fields})
        self.problem = Label(look="error", wrap=True)
        self.problem.hide()
        chooser = row(self.profiles, self.remove, gap=8, grow=self.profiles)
        self.lay_out(
            Label(_ABOUT, "muted"), chooser, self.form, self.problem, verb="Save", grow=self.form
        )
        self.setMinimumSize(900, 620)
        for first, second in pairwise([self.profiles, self.remove, *self.form.tab_stops()]):
            self.setTabOrder(first, second)
        self.accept_on_ctrl_enter()
        self.form.edited.connect(self._check)
        self.profiles.activated.connect(self._choose)
        self._list_profiles()

    def accept(self) -> None:
        values = self.form.values()
        save = partial(profiles.save_profile, values.pop("name"), values)
        if self.confirm.isEnabled() and self._try(save):
            super().accept()

    def has_unsaved_work(self) -> bool:
        return self.form.values() != self._shown_values

    def _list_profiles(self) -> None:
        names = list(profiles.stored_profiles())
        self.profiles.set_options({name: name for name in names} | {"": "New profile"})
        self._show(next(iter(names), ""))

    def _choose(self) -> None:
        show = partial(self._show, self.profiles.value)
        if self.has_unsaved_work():
            self._select(self._shown_name)
            confirm(self, "Discard what you typed?", "It has not been saved.", "Discard", show)
        else:
            show()

    def _select(self, name: str) -> None:
        self.profiles.setCurrentIndex(self.profiles.findText(name or "New profile"))

    def _show(self, name: str) -> None:
        stored = profiles.stored_profiles()
        self._shown_name = name
        self._select(name)
        first_name = "" if stored else profiles.DEFAULT_PROFILE
        self.form.set_values(stored.get(name, {}) | {"name": name or first_name})
        self._shown_values = self.form.values()
        self.remove.setEnabled(bool(name))
        self._check()

    def _check(self) -> None:
        values = self.form.values()
        name = values.pop("name")
        problems = {}
        try:
            profiles.check_profile(name, values)
        except BadFields as error:
            problems = error.problems
        if name != self._shown_name and name in profiles.stored_profiles():
            problems["name"] = "is another profile's"
        self.form.show_problems(
            {key: why for key, why in problems.items() if name or key != "name"}
        )
        self.confirm.setEnabled(not problems)

    def _ask_to_remove(self) -> None:
        def remove() -> None:
            if self._try(partial(profiles.remove_profile, self._shown_name)):
                self._list_profiles()

        text = "Jobs that were submitted go on. A run needs its profile to be resumed."
        confirm(self, f"Remove {self._shown_name}?", text, "Remove", remove, is_final=True)

    def _try(self, change: Callable[[], None]) -> bool:
        try:
            change()
        except (PrefdeskError, OSError) as error:
            self.problem.setText(describe(error))
            self.problem.show()
            return False
        return True

"""The dialog for a project's settings."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtWidgets import QBoxLayout, QWidget

from prefdesk.domain.content import Json, printable
from prefdesk.domain.project_settings import MAX_SIDES, SECTIONS, ProjectSettings
from prefdesk.errors import BadInput
from prefdesk.labeling.evidence.fields import may_unblind, unblinding_warning
from prefdesk_app.forms.schema_form import Choices, SchemaForm
from prefdesk_app.widgets.basics import Label, column, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import titled

# One list sets both `compare` and `ranking_size`.
_COMPARE = (
    {"pairs": "In pairs"}
    | {str(size): f"In rankings of up to {size}" for size in range(3, MAX_SIDES + 1)}
    | {"none": "Not at all"}
)


class ProjectSettingsForm(SchemaForm):
    """The settings that have a title. The others are set on the Rubrics page, or with the team."""

    compact = True

    def __init__(self, settings: ProjectSettings, field_names: Sequence[str] = ()) -> None:
        super().__init__({k: info for k, info in type(settings).model_fields.items() if info.title})
        self.set_values(settings.dump())
        if field_names:
            self._offer(field_names)
        self.fields["show"].edited.connect(self._warn)
        self._warn()

    def choices(self, key: str) -> Choices | None:
        return _COMPARE if key == "compare" else None

    def arrange(self) -> QBoxLayout:
        placed = ("question", "guidelines", "earlier_turns", "show")
        keys = [key for key in self.fields if key not in placed]
        sections = self.sections(keys, SECTIONS)
        loose = [self._titled(key) for key in sections.pop("", [])]
        grouped = [
            titled(name, *(self.fields[key] for key in keys)) for name, keys in sections.items()
        ]
        self.warning = Label(look="warning", wrap=True)
        guidelines = self._titled("guidelines")
        shown = self._titled("earlier_turns"), self._titled("show")
        told = column(guidelines, *shown, self.warning, gap=10, grow=guidelines)
        body = row(column(*grouped, *loose, gap=10), told, gap=20)
        body.setStretch(0, 2)
        body.setStretch(1, 3)
        return column(self._titled("question"), body, gap=14, grow=body)

    def values(self) -> Json:
        values = super().values() | {"show": self._show()}
        if values["compare"].isdecimal():
            values |= {"compare": "rankings", "ranking_size": int(values["compare"])}
        return values

    def set_values(self, values: Mapping[str, Any]) -> None:
        super().set_values(values)
        if values["compare"] == "rankings":
            self.fields["compare"].set_value(str(values["ranking_size"]))

    def _show(self) -> list[str]:
        names = (name.strip() for name in self.fields["show"].value().split(","))
        return list(dict.fromkeys(filter(None, names)))

    def _offer(self, field_names: Sequence[str]) -> None:
        """A menu of the project's fields, each of which is added or taken out with a click."""
        field = self.fields["show"]
        field.suggest({})
        menu = field.suggestions
        assert menu is not None
        for name in sorted(field_names, key=may_unblind):
            words = f"{name} (may unblind)" if may_unblind(name) else name
            action = menu.addAction(printable(words).replace("&", "&&"))
            action.setCheckable(True)
            action.setData(name)
            action.triggered.connect(partial(self._toggle, name))
        menu.aboutToShow.connect(self._tick_shown)

    def _tick_shown(self) -> None:
        menu = self.fields["show"].suggestions
        for action in menu.actions() if menu else ():
            action.setChecked(action.data() in self._show())

    def _toggle(self, name: str, *_: object) -> None:
        show = self._show()
        others = [other for other in show if other != name]
        self.fields["show"].enter(others if name in show else [*show, name])

    def _warn(self) -> None:
        self.warning.setText(unblinding_warning(self._show()))
        self.warning.setVisible(bool(self.warning.text()))

    def _titled(self, key: str) -> QWidget:
        return titled(self.fields[key].title, self.fields[key])


class ProjectSettingsDialog(Dialog):
    """Edits the project's settings, and gives `change` those that differ."""

    def __init__(
        self,
        parent: QWidget,
        settings: ProjectSettings,
        change: Callable[[Json], object],
        field_names: Sequence[str] = (),
    ) -> None:
        super().__init__(parent, "Project settings")
        self._change = change
        self.form = ProjectSettingsForm(settings, field_names)
        self.problem = Label(look="error", wrap=True)
        self._before = self.form.values()
        self.lay_out(self.form, self.problem, verb="Save", grow=self.form)
        self.resize(820, 600)

    def accept(self) -> None:
        try:
            self._change({k: v for k, v in self.form.values().items() if v != self._before.get(k)})
        except BadInput as error:
            self.problem.setText(f"{str(error).capitalize()}.")
            return
        super().accept()

    def has_unsaved_work(self) -> bool:
        return self.form.values() != self._before

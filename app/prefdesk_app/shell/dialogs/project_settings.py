"""The dialog for a project's settings, in which a lead designs the form."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QBoxLayout, QFileDialog, QTabWidget, QWidget

from prefdesk.domain.content import Json, printable
from prefdesk.domain.project_settings import MAX_SIDES, SECTIONS, ProjectSettings
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.evidence.fields import may_unblind, unblinding_warning
from prefdesk.labeling.form.design import Design, add_rubrics, read_design, save_design
from prefdesk.store.store import Store
from prefdesk_app.forms.schema_form import Choices, SchemaForm
from prefdesk_app.shell.dialogs.design.preview import FormPreview
from prefdesk_app.shell.dialogs.design.questions import QuestionsEditor
from prefdesk_app.shell.dialogs.design.tags import DefinitionsEditor
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row
from prefdesk_app.widgets.dialogs import Dialog, choose_files
from prefdesk_app.widgets.fields import titled

_ON_THE_LEFT = 5  # sections of the first tab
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
        self.show_settings(settings)
        if field_names:
            self._offer(field_names)
        self.fields["show"].edited.connect(self._warn)
        tags = self.fields["tags"]
        tags.edited.connect(lambda: self.definitions.follow(tags.value()))
        self.edited.connect(self._enable)

    def choices(self, key: str) -> Choices | None:
        return _COMPARE if key == "compare" else None

    def arrange(self) -> QBoxLayout:
        self.questions = QuestionsEditor()
        self.definitions = DefinitionsEditor()
        self.warning = Label(look="warning", wrap=True)
        guidelines = self._titled("guidelines")
        shown = row(self._titled("earlier_turns"), self._titled("show"), gap=20)
        tags = row(self._titled("tags"), titled("Definitions", self.definitions), gap=20)
        for layout in (shown, tags):
            layout.setStretch(0, 1)
            layout.setStretch(1, 2)
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Parts of the form")
        pages = {
            "Question": self._question_tab(),
            "Guidelines and evidence": column(guidelines, shown, self.warning, grow=guidelines),
            "Tags": tags,
            "Extra questions": column(self.questions),
        }
        for title, layout in pages.items():
            self.tabs.addTab(fill(QWidget(), layout, 0, 10), title)
        return column(self.tabs)

    def values(self) -> Json:
        values: Json = super().values() | {
            "show": self._show(),
            "strengths": _listed(self.fields["strengths"].value()),
            "questions": self.questions.values(),
            "tag_definitions": self.definitions.values(),
        }
        if values["compare"].isdecimal():
            values |= {"compare": "rankings", "ranking_size": int(values["compare"])}
        return values

    def show_settings(self, settings: ProjectSettings) -> None:
        self.set_values(settings.dump())
        if settings.compare == "rankings":
            self.fields["compare"].set_value(str(settings.ranking_size))
        self.questions.set_questions(settings.questions)
        self.definitions.set_definitions(settings.tags, settings.definitions)
        self._warn()
        self._enable()

    def _question_tab(self) -> QBoxLayout:
        placed = ("question", "guidelines", "earlier_turns", "show", "tags")
        sections = self.sections([key for key in self.fields if key not in placed], SECTIONS)
        loose = [self._titled(key) for key in sections.pop("", [])]
        groups = [
            titled(name, *map(self.fields.__getitem__, keys)) for name, keys in sections.items()
        ]
        left, right = groups[:_ON_THE_LEFT], [*groups[_ON_THE_LEFT:], *loose]
        body = row(column(*left, None, gap=10), column(*right, None, gap=10), gap=28)
        body.setStretch(0, 1)
        body.setStretch(1, 1)
        return column(self._titled("question"), body, gap=14, grow=body)

    def _enable(self) -> None:
        """What only a preference has is off while something else is asked for."""
        is_preference = self.fields["ask"].value() == "preference"
        for key in ("compare", "active", "singles", "grading", "strengths", "ties"):
            self.fields[key].setEnabled(is_preference)
        self.fields["both_bad"].setEnabled(is_preference and self.fields["ties"].value())

    def _show(self) -> list[str]:
        return _listed(self.fields["show"].value())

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
    """Edits the project's settings, and gives `change` those that differ.

    With the `store` it also has a preview, and saves and loads design files.
    """

    def __init__(
        self,
        parent: QWidget,
        settings: ProjectSettings,
        change: Callable[[Json], object],
        field_names: Sequence[str] = (),
        store: Store | None = None,
    ) -> None:
        super().__init__(parent, "Project settings")
        self._change = change
        self._settings = settings
        self._store = store
        self._loaded: Design | None = None  # its rubrics reach the project when this is saved
        self.form = ProjectSettingsForm(settings, field_names)
        self.problem = Label(look="error", wrap=True)
        self._before = self._values()
        files = self._add_design_tools(store) if store else None
        self.lay_out(self.form, self.problem, verb="Save", grow=self.form, note=files)
        self.problem.hide()
        self.resize(QSize(1200, 700).boundedTo(self.screen().availableSize() - QSize(40, 60)))
        self.form.fields["question"].editor.setFocus()

    def accept(self) -> None:
        if self._attempt(self._save):
            super().accept()

    def has_unsaved_work(self) -> bool:
        return self._loaded is not None or self._values() != self._before

    def _add_design_tools(self, store: Store) -> QBoxLayout:
        self.preview = FormPreview(store)
        self.form.tabs.addTab(self.preview, "Preview")
        self.form.tabs.currentChanged.connect(self._show_tab)
        self.finished.connect(self.preview.shutdown)
        modes = QFileDialog.FileMode

        def choose(title: str, use: Callable[[Path], None], save_as: str = "") -> None:
            def chosen(paths: list[Path], _: str) -> None:
                self._attempt(partial(use, paths[0]))

            mode = modes.AnyFile if save_as else modes.ExistingFile
            choose_files(self, title, mode, chosen, ["Designs (*.toml)"], save_as)

        def write(path: Path) -> None:
            save_design(self._design(), path, store.folder, force=True)  # the chooser has asked
            self._say(f"The design was written to {path}", "muted")

        self.load = button("Load a design…", partial(choose, "Load a design", self._load), "link")
        ask_where = partial(choose, "Save the design", write, "design.toml")
        self.write = button("Save the design as a file…", ask_where, "link")
        return row(self.load, self.write, None)

    def _values(self) -> Json:
        values = self.form.values()
        if self._loaded:
            return self._loaded.form() | values
        return values

    def _changes(self) -> Json:
        before = self._settings.dump() | self._before
        return {key: value for key, value in self._values().items() if value != before.get(key)}

    def _checked(self) -> ProjectSettings:
        self.form.questions.check()
        return type(self._settings).parse(self._settings.dump() | self._changes())

    def _design(self) -> Design:
        assert self._store is not None
        if self._loaded:
            return Design(self._checked(), self._loaded.rubrics)
        return Design.of(self._store, self._checked())

    def _save(self) -> None:
        self._checked()
        if self._store and self._loaded:
            add_rubrics(self._store, self._loaded.rubrics)
        self._change(self._changes())

    def _load(self, path: Path) -> None:
        self._loaded = read_design(path)
        self.form.show_settings(self._loaded.settings.model_copy(update=self._queue_choice()))
        self._show_tab()
        self._say(f"Loaded {path.name}. Save makes it this project's design.", "muted")

    def _queue_choice(self) -> Json:
        """The one setting of the dialog that is no part of a design."""
        return {"active": self.form.fields["active"].value()}

    def _show_tab(self) -> None:
        def show() -> None:
            design = self._design()
            self.preview.show_design(design)
            self._say(" ".join(design.warnings()), "error")

        if self.form.tabs.currentWidget() is self.preview and not self._attempt(show):
            self.preview.shutdown()

    def _attempt(self, do: Callable[[], object]) -> bool:
        self._say("", "error")
        try:
            do()
        except (PrefdeskError, OSError) as error:
            words = describe(error).rstrip(".")
            self._say(f"{words[:1].upper()}{words[1:]}.", "error")
            return False
        return True

    def _say(self, text: str, look: str) -> None:
        restyle(self.problem, "look", look).setText(text)
        self.problem.setVisible(bool(text))


def _listed(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))

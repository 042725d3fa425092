"""The Rubrics page: write a rubric, try it, and keep its versions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QMenu,
    QPushButton,
    QStackedWidget,
    QTabWidget,
    QWidget,
)

from prefdesk.domain.content import Json
from prefdesk.domain.rubric import Rubric, edits_apart
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.write.rubric_files import shipped_rubrics, write_rubric
from prefdesk.labeling.rubric_drafts import NEW, RubricDrafts, partial_rubric
from prefdesk.runs.inference import InferenceClient
from prefdesk.store.store import Store
from prefdesk.study.rubrics.submissions import submitted_rubrics, version_authors
from prefdesk.study.rubrics.task_rubrics import task_rubric_count
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.rubrics.drafting import DraftDialog
from prefdesk_app.pages.rubrics.editor import RubricEditor
from prefdesk_app.pages.rubrics.insights import InsightsView
from prefdesk_app.pages.rubrics.preview import RubricPreview
from prefdesk_app.pages.rubrics.task_rubrics import TaskRubricsView
from prefdesk_app.pages.rubrics.writing.request_dialog import RubricRequestDialog
from prefdesk_app.widgets.basics import EmptyState, Label, button, card, column, fill, row
from prefdesk_app.widgets.dialogs import choose_files, confirm
from prefdesk_app.widgets.entry_list import Entry, EntryList
from prefdesk_app.widgets.fields import ComboBox

_FILES = ["Rubrics (*.json *.jsonl)", "All files (*)"]
_OF_TASKS = "\0task rubrics"  # the key of their one entry in the list


class RubricsPage(Page):
    """A list of rubrics, beside the chosen one's editor and its preview."""

    def __init__(
        self,
        store: Store,
        inference: InferenceClient,
        import_files: Callable[[Sequence[Path]], object],
        person: Callable[[], str],
        actions: Actions,
    ) -> None:
        super().__init__()
        self._person = person
        self._store = store
        self._import_files = import_files
        self._inference = inference
        self._drafts = RubricDrafts(store)
        self._name: str | None = None
        self._change = -1
        self._authors: dict[str, str] = {}
        self._tasks_with_rubrics = 0
        self.list = EntryList("Rubrics")
        self.editor = RubricEditor()
        self.preview = RubricPreview(store)
        self.insights = InsightsView(store)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.preview, "Preview")
        self.tabs.addTab(self.insights, "How it is doing")
        self.insights.weighted.connect(self.editor.set_weights)
        self.draft = button("Draft criteria…", self._ask_drafts, "link")
        self.version = ComboBox("Version")
        self.in_use = QCheckBox("Use on the Label page")
        self.apart = Label(look="warning", wrap=True)
        self.author = Label(look="hint", wrap=True)
        self.problem = Label(look="error", wrap=True)
        self.new = button("New rubric", self._start, "primary")
        self.save = button("", self._save, "primary")
        self.discard = button("Discard", self._discard)
        self.export = button("Export…", self._ask_export, "link")
        self.list.currentRowChanged.connect(lambda: self._choose(self.list.key))
        self.version.activated.connect(self._show_version)
        self.in_use.clicked.connect(self._use)
        self.editor.edited.connect(self._edited)

        imports = button("Import…", self._ask_import, "link")
        self.ask = button("Ask for rubrics…", self._ask_request, "link")
        links = self._ready_made("link"), imports, self.ask
        side = card(column(self.new, *links, self.list, gap=4), 10, 12)
        side.setFixedWidth(196)
        top = row(self.version, self.in_use, gap=14, grow=self.version)
        buttons = row(self.export, self.draft, None, self.discard, self.save, gap=8)
        form = card(
            column(
                top,
                self.author,
                self.apart,
                self.editor,
                self.problem,
                buttons,
                gap=8,
                grow=self.editor,
            ),
            14,
            12,
        )
        layout = row(form, self.tabs, gap=14)
        self._writing = fill(QWidget(), layout)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        self.empty = EmptyState(
            button("Write a rubric", self._start, "primary"), self._ready_made("")
        )
        self.empty.say(
            "No rubrics yet",
            "A rubric lists what makes a reply good. Annotators grade by it on the Label page, "
            "and built-in checks grade the rest.",
        )
        self._stack = QStackedWidget()
        self._stack.addWidget(self.empty)
        self._stack.addWidget(self._writing)
        self.task_rubrics = TaskRubricsView(store, person, actions)
        self.task_rubrics.status_message.connect(self.status_message)
        self._stack.addWidget(self.task_rubrics)
        fill(self, row(side, self._stack, gap=14, grow=self._stack), 16, 12)

    def refresh(self) -> None:
        with suppress(PrefdeskError, OSError):  # saving the rubric itself will say what is wrong
            self._drafts.save_drafts()
        if self.isVisible() and self._store.last_change() != self._change:
            self._reload()

    def shutdown(self) -> None:
        self.hide()
        self.insights.shutdown()
        self.refresh()

    def showEvent(self, _: QShowEvent) -> None:
        self._reload()
        self.list.setFocus()

    def _ready_made(self, look: str) -> QPushButton:
        menu = QMenu(self)
        for rubric in shipped_rubrics():
            menu.addAction(rubric.rubric, partial(self._ask_start, rubric))
        opener = button(
            "Ready-made…", lambda: menu.popup(opener.mapToGlobal(opener.rect().bottomLeft())), look
        )
        return opener

    @property
    def _versions(self) -> Sequence[Rubric]:
        return self._drafts.versions.get(self._name or NEW, ())

    def _reload(self, name: str | None = None) -> None:
        self._change = self._store.last_change()
        self._drafts.reload()
        self._tasks_with_rubrics = task_rubric_count(self._store)
        names = [*self._drafts.names, *([_OF_TASKS] if self._tasks_with_rubrics else [])]
        wanted = next((n for n in (name, self._name, *names) if n in names), None)
        if name is None and wanted == self._name and wanted in self._drafts.unsaved:
            self._describe()  # what is being typed stays as it is
        else:
            self._choose(wanted)

    def _choose(self, name: str | None) -> None:
        self._name = name
        if name == _OF_TASKS:
            self._stack.setCurrentWidget(self.task_rubrics)
            self.task_rubrics.reload()
            self._show_list()
            return
        self._stack.setCurrentWidget(self.empty if name is None else self._writing)
        if name is None:
            self.list.show_entries([])
            return
        grades = self._store.grades_by_version(name)
        numbered = [*enumerate(self._versions, 1)][::-1]
        options = {
            r.version: f"Version {n} · {count(grades.get(r.version, 0), 'grade')}"
            for n, r in numbered
        }
        self._authors = version_authors(submitted_rubrics(self._store, of_project=True))
        apart = " or ".join(map(str, edits_apart(self._versions)))
        self.apart.setText(
            f"Version {len(numbered)} does not build on version {apart}. All are kept, and the "
            "newest is in use. Save a new version to bring them together."
        )
        self.apart.setVisible(bool(apart))
        self.version.set_options(options or {"": "Not saved yet"})
        self.version.setCurrentIndex(0)
        self._fill(self._drafts.unsaved.get(name) or self._versions[-1].dump())

    def _shown_version(self) -> Rubric | None:
        return next((r for r in self._versions if r.version == self.version.value), None)

    def _show_version(self) -> None:
        if rubric := self._shown_version():
            self._fill(rubric.dump())

    def _fill(self, fields: Json) -> None:
        self.editor.show_fields(
            fields, {c.id for rubric in self._versions for c in rubric.criteria}
        )
        self._describe()

    def _edited(self) -> None:
        assert self._name is not None
        self._drafts.edit(self._name, self.editor.fields())
        self._describe()

    def _show_list(self) -> None:
        in_use = self._store.project_settings().rubrics
        drafts = self._drafts
        entries = []
        for name in drafts.names:
            facts = [f"v{len(drafts.versions[name])}"] if name != NEW else []
            if name in in_use:
                facts.append("in use")
            if name in drafts.unsaved:
                facts.append("not saved")
            title = name or drafts.unsaved[NEW]["rubric"] or "New rubric"
            entries.append(Entry(name, title, " · ".join(facts)))
        if self._tasks_with_rubrics:
            entries.append(
                Entry(_OF_TASKS, "Task rubrics", count(self._tasks_with_rubrics, "task"))
            )
        self.list.show_entries(entries, self._name)

    def _describe(self) -> None:
        self._show_list()
        in_use = self._store.project_settings().rubrics
        drafts = self._drafts
        author = self._authors.get(self.version.value)
        self.author.setText(f"Written {author}")
        self.author.setVisible(bool(author))
        fields = self.editor.fields()
        unsaved = self._name in drafts.unsaved
        self.problem.hide()
        self.version.setEnabled(not unsaved)
        self.in_use.setChecked(self._name in in_use or self._name == NEW)
        self.in_use.setEnabled(self._name != NEW)
        self.save.setText(
            f"Save as version {len(self._versions) + 1}" if self._versions else "Save"
        )
        self.save.setEnabled(unsaved or self.version.currentIndex() > 0)
        self.discard.setEnabled(unsaved)
        self.export.setEnabled(not unsaved)
        rubric = partial_rubric(fields)
        self.preview.show_rubric(rubric)
        self.insights.show_rubric(rubric)

    def _ask_start(self, like: Rubric) -> None:
        start = partial(self._start, like)
        if self._drafts.would_replace(shipped_rubrics()):
            text = (
                f"“{like.rubric}” would take the place of the new rubric that you have begun. "
                "To keep both, save yours first."
            )
            confirm(self, "Replace your draft?", text, "Replace", start, is_final=True)
        else:
            start()

    def _start(self, like: Rubric | None = None) -> None:
        self._drafts.start(like)
        self._reload(NEW)
        self.editor.name.setFocus()

    def _save(self) -> None:
        assert self._name is not None
        try:
            rubric = self._drafts.save(self._name, self.editor.fields(), self._person())
        except BadInput as error:
            self.problem.setText(str(error))
            self.problem.show()
            return
        self._reload(rubric.rubric)
        self.status_message.emit(f"Saved version {len(self._versions)} of {rubric.rubric}")

    def _discard(self) -> None:
        self._drafts.unsaved.pop(self._name or NEW, None)
        self._reload(self._name)

    def _use(self, used: bool) -> None:
        others = [name for name in self._store.project_settings().rubrics if name != self._name]
        self._store.change_project_settings({"rubrics": others + ([self._name] if used else [])})
        self._change = self._store.last_change()
        self._describe()

    def _ask_drafts(self) -> None:
        known = [criterion["text"] for criterion in self.editor.fields()["criteria"]]
        DraftDialog(
            self, self._store.folder, self._inference, known, self.editor.add_criteria
        ).open()

    def _ask_request(self) -> None:
        dialog = RubricRequestDialog(self, self._store, self._person())
        dialog.requested.connect(self.status_message)
        dialog.open()

    def _ask_import(self) -> None:
        mode = QFileDialog.FileMode.ExistingFiles
        choose_files(
            self, "Import rubrics", mode, lambda paths, _: self._import_files(paths), _FILES
        )

    def _ask_export(self) -> None:
        rubric = self._shown_version()
        assert rubric is not None

        def write(paths: list[Path], _: str) -> None:
            write_rubric(rubric, paths[0])
            self.status_message.emit(f"Wrote {paths[0]}")

        stem = "".join(c if c.isalnum() else "-" for c in rubric.rubric.lower())
        choose_files(
            self, "Export the rubric", QFileDialog.FileMode.AnyFile, write, _FILES, f"{stem}.json"
        )

"""The editor of a reward recipe, with each term's scores on the project's own trajectories."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import (
    QHeaderView,
    QMenu,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from prefdesk.domain.content import Json, printable
from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.rewards.recipe import RewardTerms, recipe_path, save_recipe
from prefdesk.rewards.terms.base import TERMS, ExecutedTerm
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler.references import term_references
from prefdesk.store.queries.browse import tasks_to_try
from prefdesk.store.store import Store
from prefdesk.system.files import read_toml
from prefdesk.system.trust import is_trusted, may_run_replies
from prefdesk_app.forms.schema_form import SchemaField
from prefdesk_app.forms.server_trust import ServerNotice, addresses, once_trusted, trust_when_typed
from prefdesk_app.pages.rewards.permission import RepliesPermission
from prefdesk_app.pages.rewards.term_form import TermForm, term_problems
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    Label,
    button,
    card,
    column,
    fill,
    plain_table,
    row,
    scrolling,
)
from prefdesk_app.widgets.entry_list import Entry, EntryList
from prefdesk_app.widgets.fields import ComboBox, line_field, titled
from prefdesk_app.widgets.inference_status import InferenceStatus

_COMBINE = {
    "weight": "Add them, by weight",
    "gate": "Add them until one misses its threshold",
    "priority": "Rank by the first that tells replies apart",
}
_TYPING_PAUSE_MS = 600
_TASKS = 30


class RewardRecipeEditor(QWidget):
    """A recipe's list of terms, the chosen term's form, and a preview of scores."""

    saved = Signal(str)

    def __init__(self, store: Store, inference: InferenceClient) -> None:
        super().__init__()
        self._store = store
        self.runs: Sequence[str] = ()
        self._opened = ""
        self._terms: list[Json] = []
        self._tasks: list[str] = []
        self._index = 0
        self.fields: dict[str, SchemaField] = {}
        self.name = line_field("Name", hint="correct-and-brief")
        self.combine = ComboBox("Combine", _COMBINE)
        self.list = EntryList("Terms", elide_end=True)
        self._form = scrolling(QWidget())
        self.list.setFixedWidth(190)
        self.combine.setMinimumWidth(310)
        self.kinds = QMenu(self)
        for kind, term in TERMS.items():
            self.kinds.addAction(f"{kind}: {term.__doc__}", partial(self.add, kind))
        add = button(
            "+ Add a term",
            lambda: self.kinds.popup(add.mapToGlobal(add.rect().bottomLeft())),
            "link",
        )
        self._remove = button("Remove", self._take_out, "link")
        self._up = button("Up", self._lift, "link")
        self.save = button("Save", self._save, "primary")
        self.save.setEnabled(False)
        self.problem = Label(look="error", wrap=True)
        self.table = plain_table(QTableWidget(), "Scores")
        self.inference_status = InferenceStatus(inference)
        self._prompt = ElidedLabel(look="muted")
        self.permission = RepliesPermission()
        self.permission.changed.connect(self._permitted)
        self.servers = ServerNotice()
        self.servers.changed.connect(self._preview)
        self.run_preview = button("Run the preview", self._trust_and_preview, "link")
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._preview)
        self.list.currentRowChanged.connect(self._show_form)
        self.combine.activated.connect(self._edited)
        self.name.textEdited.connect(lambda: self.save.setEnabled(bool(self._terms)))
        self.inference_status.answered.connect(self._show_scores)

        top = row(
            titled("Name", self.name),
            titled("Combine the terms", self.combine),
            column(None, self.save),
            gap=10,
        )
        tools = row(add, self._up, self._remove, None, gap=0)
        form = column(self.permission, self._form, gap=8, grow=self._form)
        terms = card(row(column(tools, self.list, gap=2), form, gap=14, grow=form), 12, 8)
        pager = [
            button(t, partial(self._turn, by), "link")
            for t, by in (("‹ Previous", -1), ("Next task ›", 1))
        ]
        heading = row(
            Label("Preview", "heading"),
            self._prompt,
            self.run_preview,
            *pager,
            gap=8,
            grow=self._prompt,
        )
        preview = card(
            column(heading, self.servers, self.table, self.inference_status, gap=2), 12, 8
        )
        layout = column(top, self.problem, terms, preview, gap=8)
        layout.setStretch(2, 6)
        layout.setStretch(3, 5)
        fill(self, layout)

    @property
    def is_unsaved(self) -> bool:
        return self.save.isEnabled()

    def open(self, name: str) -> None:
        """An empty name starts a new recipe."""
        self._opened = name
        fields = {}
        problem = ""
        try:
            fields = (
                RewardTerms.parse(read_toml(recipe_path(self._store.folder, name))).dump()
                if name
                else {}
            )
        except (PrefdeskError, OSError) as error:
            problem = f"{name}.toml cannot be read: {error}"
        self._terms = fields.get("terms", [])
        self._tasks = tasks_to_try(self._store, "", None, _TASKS)
        self.name.setText(name)
        self.combine.choose(fields.get("combine", "weight"))
        self._show_list(0)
        self._say(problem)
        self.save.setEnabled(False)
        self._preview(opening=True)

    def draft(self) -> Json | None:
        """What is typed and not saved, for `restore`."""
        if not self.is_unsaved:
            return None
        typed = {"name": self.name.text(), "combine": self.combine.value}
        return typed | {"opened": self._opened, "terms": [dict(term) for term in self._terms]}

    def restore(self, draft: Json) -> None:
        self._opened = draft["opened"]
        self._terms = [dict(term) for term in draft["terms"] if term["kind"] in TERMS]
        self._tasks = tasks_to_try(self._store, "", None, _TASKS)
        self.name.setText(draft["name"])
        self.combine.choose(draft["combine"])
        self._show_list(0)
        self._edited()

    def add(self, kind: str) -> None:
        first = {"run": self.runs[0]} if kind == "run" and self.runs else {}
        self._terms.append({"kind": kind} | first)
        self._show_list(len(self._terms) - 1)
        next(iter(self.fields.values())).editor.setFocus()
        self._edited()

    def _take_out(self) -> None:
        del self._terms[self.list.currentRow()]
        self._show_list(0)
        self._edited()

    def _lift(self) -> None:
        index = self.list.currentRow()
        self._terms.insert(index - 1, self._terms.pop(index))
        self._show_list(index - 1)
        self._edited()

    def _describe(self, index: int) -> None:
        entries = []
        for number, term in enumerate(self._terms):
            whole = not term_problems(term)
            name = term.get("name") or term.get("run") or term["kind"]
            facts = (
                f"{term['kind']} · weight {term.get('weight') or 1}" if whole else "not finished"
            )
            dot = "" if whole else "bad"
            if whole and issubclass(TERMS[term["kind"]], ExecutedTerm) and not may_run_replies():
                facts = f"{term['kind']} · turned off"
                dot = "second"
            entries.append(Entry(str(number), str(name), facts, dot))
        self.list.show_entries(entries, str(index))

    def _show_list(self, index: int) -> None:
        self._describe(index)
        self._show_form()

    def _show_form(self) -> None:
        index = self.list.currentRow()
        self._remove.setEnabled(bool(self._terms))
        self._up.setEnabled(index > 0)
        self.permission.hide()
        if not self._terms:
            self.fields = {}
            self._form.setWidget(Label("A reward is a list of terms. Add the first.", "muted"))
            return
        term = self._terms[index]
        form = TermForm(term, {"run": self.runs, "rubric": list(self._store.rubric_versions())})
        form.edited.connect(partial(self._take, form))
        form.check()
        self.fields = form.fields
        if "server" in form.fields:
            trust_when_typed(form.fields["server"], self._pause.start)
        if issubclass(TERMS[term["kind"]], ExecutedTerm):
            self.permission.refresh()
        self._form.setWidget(form)
        self._describe(index)

    def _take(self, form: TermForm, key: str) -> None:
        index = self.list.currentRow()
        self._terms[index][key] = form.fields[key].value()
        form.check()
        self._describe(index)
        self._edited()

    def _permitted(self) -> None:
        self._describe(self.list.currentRow())
        self._preview()

    def _edited(self) -> None:
        self._say("")
        self.run_preview.hide()
        self.save.setEnabled(bool(self._terms))
        self._pause.start()

    def _say(self, problem: str) -> None:
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))

    def _recipe(self) -> RewardTerms:
        return RewardTerms.parse({"combine": self.combine.value, "terms": self._terms})

    def _save(self) -> None:
        name = self.name.text().strip()
        project = self._store.folder
        try:
            path = recipe_path(project, name)
            recipe = self._recipe()
            if name != self._opened and (path.exists() or (project / "runs" / name).exists()):
                raise BadInput(f"A recipe or a run is already named {name}.")
            save_recipe(path, recipe)
        except (PrefdeskError, OSError) as error:
            why = describe(error)
            self._say(why[0].upper() + why[1:])
            return
        self._opened = name
        self.save.setEnabled(False)
        self.saved.emit(name)

    def _trust_and_preview(self) -> None:
        needed = term_references("reward", self._recipe(), self._store.folder)
        once_trusted(self, list(needed), self._preview)

    def _turn(self, by: int) -> None:
        self._index += by
        self._preview(reload=False)

    def _preview(self, *, reload: bool = True, opening: bool = False) -> None:
        servers = addresses(*(term.get("server") for term in self._terms))
        self.servers.show_servers(servers)
        self.run_preview.hide()
        self.table.setRowCount(0)
        self.table.setColumnCount(0)
        self._prompt.clear()
        self.inference_status.drop()
        if not self._terms or any(map(term_problems, self._terms)) or not self._tasks:
            self.inference_status.say(
                "Scores show once every term is whole."
                if self._tasks
                else "The project has no trajectories."
            )
            return
        try:
            recipe = self._recipe().dump()
            task = self._tasks[self._index % len(self._tasks)]
        except BadInput as error:  # each term is whole, but their order is wrong
            self.inference_status.say(f"In {error}.", "error")
            return
        if not all(is_trusted("server", server) for server in servers):
            return
        if opening and (
            servers or self._recipe().runs_replies
        ):  # the project may be someone else's
            self.run_preview.show()
            self.inference_status.say(
                "Its preview would ask a server or run replies, so it waits for you."
            )
            return
        self.inference_status.submit(
            "Scoring",
            lambda inference: inference.call("preview", recipe=recipe, task=task, reload=reload),
        )

    def _show_scores(self, found: Json) -> None:
        columns = [("Reward", found["totals"]), *found["terms"].items()]
        self._prompt.setText(" ".join(found["prompt"].split()))
        self.table.setColumnCount(len(columns) + 1)
        self.table.setRowCount(len(found["replies"]))
        self.table.setHorizontalHeaderLabels([*(printable(name) for name, _ in columns), "Reply"])
        for index, reply in enumerate(found["replies"]):
            scores = [
                "missing" if column[index] is None else f"{column[index]:z.2f}"
                for _, column in columns
            ]
            for number, text in enumerate([*scores, " ".join(printable(reply).split())]):
                self.table.setItem(index, number, QTableWidgetItem(text))
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(len(columns), QHeaderView.ResizeMode.Stretch)
        self.inference_status.say("; ".join(found["problems"]), "error")

"""The form for a whole rubric."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.rubric import free_criterion_id
from prefdesk.errors import BadInput
from prefdesk.labeling.rubrics import read_criterion
from prefdesk_app.forms.criterion import CriterionForm
from prefdesk_app.widgets.basics import Label, button, column, fill, row, scrolling
from prefdesk_app.widgets.entry_list import Entry, EntryList
from prefdesk_app.widgets.fields import ComboBox, line_field, titled
from prefdesk_app.widgets.grade_grid import criterion_summary

_SUITS = {"": "Anything", "text": "Text and traces"} | {
    kind.medium: kind.nouns[1].capitalize() for kind in MEDIA_KINDS.values()
}


class RubricEditor(QWidget):
    """A rubric's name and list of criteria, above the chosen criterion's form."""

    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._fields: Json = {}
        self._criteria: list[Json] = []
        self._used_ids: Collection[str] = ()
        self.name = line_field("Name", hint="Support replies")
        self.suits = ComboBox("Used for", _SUITS)
        self.suits.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.list = EntryList("Criteria", elide_end=True)
        self.form = CriterionForm()
        self.list.setMinimumHeight(110)
        self.add = button("+ Add", self._add, "link")
        self.remove = button("Remove", self._remove, "link")
        self._moves = [
            button(t, partial(self._move, by), "link") for t, by in (("Up", -1), ("Down", 1))
        ]
        self.name.textEdited.connect(self.edited)
        self.suits.activated.connect(self.edited)
        self.list.currentRowChanged.connect(self._show_form)
        self.form.edited.connect(self._take_form)
        name = titled("Name", self.name)
        self._top = fill(QWidget(), row(name, titled("Used for", self.suits), gap=8, grow=name))
        tools = row(Label("Criteria", "heading"), None, *self._moves, self.remove, self.add, gap=2)
        form = scrolling(fill(QWidget(), column(self.form, None)))
        layout = column(self._top, tools, self.list, form, gap=6)
        layout.setStretch(2, 4)
        layout.setStretch(3, 5)
        fill(self, layout)

    def show_fields(self, fields: Json, used_ids: Collection[str]) -> None:
        """`used_ids` are those of earlier versions, which a new criterion must not take over."""
        self._fields = fields
        self._criteria = list(fields["criteria"])
        self._used_ids = used_ids
        self.name.setText(fields["rubric"])
        self.name.setEnabled(not used_ids)
        self.suits.choose(fields.get("suits") or "")
        self._top.setVisible(not fields.get("task"))
        self._show_list(0)

    def fields(self) -> Json:
        name = self.name.text() if self.name.isEnabled() else self._fields["rubric"]
        edited = {
            "rubric": name,
            "suits": self.suits.value or None,
            "criteria": list(self._criteria),
        }
        return {key: value for key, value in (self._fields | edited).items() if value is not None}

    def add_criteria(self, criteria: Sequence[Json]) -> None:
        """One that has no text yet makes way for them."""
        taken = [*self._used_ids, *(c["id"] for c in self._criteria)]
        if all(criterion["text"] for criterion in criteria):
            self._criteria = [criterion for criterion in self._criteria if criterion["text"]]
        for criterion in criteria:
            taken.append(free_criterion_id(taken))
            self._criteria.append({"id": taken[-1]} | criterion)
        self._changed(len(self._criteria) - 1)

    def set_weights(self, weights: Mapping[str, float]) -> None:
        self._criteria = [
            c | {"weight": weights[c["id"]]} if c["id"] in weights else c for c in self._criteria
        ]
        self._changed(self.list.currentRow())

    def _add(self) -> None:
        self.add_criteria([{"text": ""}])
        self.form.text.setFocus()

    def _remove(self) -> None:
        index = self.list.currentRow()
        del self._criteria[index]
        self._changed(min(index, len(self._criteria) - 1))

    def _move(self, by: int) -> None:
        index = self.list.currentRow()
        self._criteria.insert(index + by, self._criteria.pop(index))
        self._changed(index + by)

    def _changed(self, index: int) -> None:
        self._show_list(index)
        self.edited.emit()

    def _take_form(self) -> None:
        self._criteria[self.list.currentRow()] = self.form.fields()
        self._describe(self.list.currentRow())
        self.edited.emit()

    def _show_list(self, index: int) -> None:
        self._describe(index)
        self._show_form()

    def _describe(self, index: int) -> None:
        entries = []
        for fields in self._criteria:
            try:
                criterion = read_criterion(fields)
                facts = criterion_summary(criterion)
                dot = ""
            except BadInput as error:
                facts = str(error)
                dot = "bad"
            entries.append(Entry(fields["id"], fields["text"] or "New criterion", facts, dot))
        self.list.show_entries(entries, entries[index].key)
        # What a short list does not need goes to the form, which a scale's levels make tall.
        rows = self.list.sizeHintForRow(0) * len(entries) + 2
        self.list.setMaximumHeight(max(rows, self.list.minimumHeight()))
        self._show_problem()

    def _show_problem(self) -> None:
        index = self.list.currentRow()
        entry = self.list.entries[index]
        self.form.problem.setText(
            entry.detail if entry.dot and self._criteria[index]["text"] else ""
        )

    def _show_form(self) -> None:
        index = self.list.currentRow()
        self.form.show_fields(self._criteria[index])
        self._show_problem()
        self.remove.setEnabled(len(self._criteria) > 1)
        self._moves[0].setEnabled(index > 0)
        self._moves[1].setEnabled(index < len(self._criteria) - 1)

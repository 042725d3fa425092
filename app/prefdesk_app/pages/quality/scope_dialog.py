"""Choosing which labels the Quality page is about."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from prefdesk.errors import BadInput
from prefdesk.quality.scope import Scope
from prefdesk.store.queries.browse import sources
from prefdesk.store.store import Store
from prefdesk.study.scopes import batch_choices, form_choices, read_day
from prefdesk_app.widgets.basics import Label, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, line_field, titled


class ScopeDialog(Dialog):
    """Asks for a batch, a source, a version of the form and a range of days."""

    def __init__(
        self, parent: QWidget, store: Store, scope: Scope, chosen: Callable[[Scope, str], None]
    ) -> None:
        """`chosen` gets the scope, and a few words for it."""
        super().__init__(parent, "Filter the labels")
        self._chosen = chosen
        self.setMinimumWidth(440)
        self.batch = ComboBox("Batch", {"": "Any batch"} | batch_choices(store))
        self.source = ComboBox("Source", {"": "Any source"} | {s: s for s in sources(store)})
        self.form = ComboBox("Form and guidelines", {"": "Any version"} | form_choices(store))
        self.since = line_field("First day", str(scope.since or ""), "YYYY-MM-DD")
        self.until = line_field("Last day", str(scope.until or ""), "YYYY-MM-DD")
        self.problem = Label(look="error", wrap=True)
        boxes = {self.batch: scope.batch, self.source: scope.source, self.form: scope.form}
        for box, value in boxes.items():
            box.choose(value)
            box.setEnabled(box.count() > 1)
        self.lay_out(
            *(titled(box.accessibleName(), box) for box in boxes),
            row(titled("First day", self.since), titled("Last day", self.until)),
            self.problem,
            verb="Filter",
        )
        self.problem.hide()

    def accept(self) -> None:
        try:
            since, until = read_day(self.since.text()), read_day(self.until.text())
            scope = Scope(self.batch.value, self.source.value, since, until, self.form.value)
        except BadInput as error:
            why = str(error)
            self.problem.setText(f"{why[0].upper()}{why[1:]}.")
            self.problem.show()
            return
        words = [
            scope.batch and f"batch {self.batch.currentText()}",
            scope.source and f"source {self.source.currentText()}",
            scope.form and f"form {self.form.currentText().partition(',')[0].lower()}",
            f"from {since}" if since else "",
            f"until {until}" if until else "",
        ]
        self._chosen(scope, ", ".join(filter(None, words)))
        super().accept()

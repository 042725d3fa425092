"""The dialogs that change a batch, and that hand on someone's work."""

from PySide6.QtWidgets import QWidget

from prefdesk.domain.study.batch import StudyBatch
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.batches.changes import change_batch, hand_on, holders
from prefdesk.labeling.batches.words import sentence
from prefdesk.store.store import Store
from prefdesk_app.pages.study.batch_terms import BatchTermsForm
from prefdesk_app.widgets.basics import Label, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, titled

_HANDING_ON = (
    "They leave every batch that is not closed, and their answers stay. An annotator also leaves "
    "the roster, and a lead's share becomes 0, so work outside batches goes to the other members."
)


class ChangeBatchDialog(Dialog):
    """Edits a batch's terms. It stores only what was edited, so others' changes meanwhile stay."""

    def __init__(self, parent: QWidget, store: Store, lead: str, batch: StudyBatch) -> None:
        super().__init__(parent, f"Change “{batch.name}”")
        self._store = store
        self._lead = lead
        self._name = batch.name
        self.form = BatchTermsForm(store.roster(), batch)
        self._before = self.form.typed()
        self.problem = Label(look="error", wrap=True)
        self.lay_out(self.form, self.problem, verb="Save")
        self.setMinimumWidth(660)

    def accept(self) -> None:
        try:
            typed = self.form.typed()
            terms = self.form.terms().items()
            edited = {key: value for key, value in terms if typed[key] != self._before[key]}
            change_batch(self._store, self._name, self._lead, **edited)
        except (PrefdeskError, OSError) as error:
            self.problem.setText(sentence(error))
        else:
            super().accept()


class HandOnDialog(Dialog):
    """Asks who has left, and who takes over their unanswered items."""

    def __init__(self, parent: QWidget, store: Store, lead: str, leaver: str = "") -> None:
        super().__init__(parent, "Hand on work")
        self._store = store
        self._lead = lead
        self.leaver = ComboBox("Whose work", {"": "Choose…"} | {n: n for n in holders(store)})
        self.leaver.choose(leaver)
        members = {member.name: member.name for member in store.roster().members}
        self.successor = ComboBox("Goes to", {"": "The others in each batch"} | members)
        self.problem = Label(look="error", wrap=True)
        who = row(titled("Whose work", self.leaver), titled("Goes to", self.successor))
        self.lay_out(who, Label(_HANDING_ON, "muted", wrap=True), self.problem, verb="Hand it on")
        self.setMinimumWidth(520)
        self.leaver.currentIndexChanged.connect(self._follow_leaver)
        self._follow_leaver()

    def accept(self) -> None:
        try:
            hand_on(self._store, self.leaver.value, self.successor.value or None, self._lead)
        except (PrefdeskError, OSError) as error:
            self.problem.setText(sentence(error))
        else:
            super().accept()

    def _follow_leaver(self) -> None:
        self.confirm.setEnabled(bool(self.leaver.value))

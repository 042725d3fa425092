"""Naming a SequenceClassification model as a run's reward."""

from collections.abc import Callable

from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QWidget

from prefdesk_app.forms.path_choosers import add_folder_chooser
from prefdesk_app.forms.schema_form import SchemaField
from prefdesk_app.widgets.dialogs import Dialog


class OutsideRewardDialog(Dialog):
    """Asks for a reward model's Hugging Face name or folder."""

    def __init__(self, parent: QWidget, chosen: Callable[[str], object]) -> None:
        super().__init__(parent, "Use a published reward model")
        hint = "A SequenceClassification model's Hugging Face name, or its folder."
        self.model = SchemaField(FieldInfo(title="Model", description=hint))
        add_folder_chooser(self.model)
        self.lay_out(self.model, verb="Use it")
        self.setMinimumWidth(520)
        self.confirm.setEnabled(False)
        self.model.edited.connect(lambda: self.confirm.setEnabled(bool(self.model.value())))
        self.accepted.connect(lambda: chosen(self.model.value()))

"""The fields for a batch's people, overlap, priority and pilot mark."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.project_settings import MAX_OVERLAP
from prefdesk.domain.roster import Roster
from prefdesk.domain.study.batch import MAX_PRIORITY, StudyBatch
from prefdesk.errors import BadInput
from prefdesk.labeling.batches.dealing import people_of
from prefdesk_app.widgets.basics import Label, column, fill, restyle, row, scrolling
from prefdesk_app.widgets.fields import line_field, titled

_ACROSS = 4
_ROWS = 3  # of people, before they scroll
_NAME_WIDTH = 120
_NO_ROSTER = "There is no roster, so everyone is offered every item. Make one under Team."


def number_field(name: str, text: str = "", hint: str = "") -> QLineEdit:
    field = line_field(name, text, hint)
    field.setFixedWidth(110)
    return field


def typed_number(field: QLineEdit, least: int, most: int) -> int:
    try:
        number = int(field.text())
    except ValueError:
        number = least - 1
    if not least <= number <= most:
        raise BadInput(f"{field.accessibleName()} is a whole number from {least:,} to {most:,}")
    return number


class BatchTermsForm(QWidget):
    """What can be set of a batch both when it is made and later."""

    changed = Signal()

    def __init__(self, roster: Roster, batch: StudyBatch) -> None:
        super().__init__()
        self.everyone = restyle(QCheckBox("Everyone who has a share"), "look", "choice")
        self.everyone.setChecked(not batch.people)
        self.people: dict[str, QCheckBox] = {}
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        chosen = people_of(batch, roster)
        for place, member in enumerate(roster.members):
            words = self.fontMetrics().elidedText(
                member.name, Qt.TextElideMode.ElideRight, _NAME_WIDTH
            )
            box = restyle(QCheckBox(words.replace("&", "&&")), "look", "choice")
            box.setAccessibleName(member.name)
            box.setChecked(member in chosen)
            box.clicked.connect(lambda: self.everyone.setChecked(False))
            grid.addWidget(box, *divmod(place, _ACROSS))
            self.people[member.name] = box
        for place in range(_ACROSS):
            grid.setColumnStretch(place, 1)
        self._sharing = {member.name for member in roster.members if member.share}
        self.everyone.clicked.connect(self._choose_everyone)
        listed = QWidget()
        listed.setLayout(grid)
        area = scrolling(listed)
        area.setFixedHeight(self.everyone.sizeHint().height() * min(grid.rowCount(), _ROWS) + 6)
        self.overlap = number_field("Overlap", str(batch.overlap))
        self.priority = number_field("Priority", str(batch.priority))
        self.pilot = QCheckBox("A pilot: keep its labels out of training")
        self.pilot.setChecked(batch.is_pilot)
        overlap = titled("Overlap", row(self.overlap, Label("people for each item", "hint"), None))
        priority = titled("Priority", row(self.priority, Label("higher goes first", "hint"), None))
        alone = Label(_NO_ROSTER, "muted", wrap=True)
        people = titled("People", self.everyone, area, alone)
        fill(self, column(people, row(overlap, priority), self.pilot, gap=10))
        for unused in (alone,) if roster else (self.everyone, area, overlap):
            unused.hide()
        self._has_roster = bool(roster)
        for box in (self.everyone, self.pilot, *self.people.values()):
            box.clicked.connect(self.changed)
        for field in (self.overlap, self.priority):
            field.textChanged.connect(self.changed)

    def typed(self) -> Json:
        """What the fields hold, unchecked. `people` is None for everyone."""
        people = tuple(name for name, box in self.people.items() if box.isChecked())
        return {
            "people": people if self._has_roster and not self.everyone.isChecked() else None,
            "overlap": self.overlap.text(),
            "priority": self.priority.text(),
            "is_pilot": self.pilot.isChecked(),
        }

    def terms(self) -> Json:
        """As the fields of a batch's events. Raises BadInput for one that is filled in wrongly."""
        typed = self.typed()
        if typed["people"] == ():
            raise BadInput("choose at least one person")
        return typed | {
            "people": typed["people"] or (),
            "overlap": typed_number(self.overlap, 1, MAX_OVERLAP),
            "priority": typed_number(self.priority, -MAX_PRIORITY, MAX_PRIORITY),
        }

    def _choose_everyone(self, is_on: bool) -> None:
        for name, box in self.people.items() if is_on else ():
            box.setChecked(name in self._sharing)

"""A task's replies above a grid to grade them in, and what those grades show."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.rubric_review import TrialGrade
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.rubric_writing.trial import RubricTrial, TrialFinding, trial_grades
from prefdesk.store.store import Store
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import Label, card, column, fill, row, scrolling
from prefdesk_app.widgets.grade_grid import GradeGrid

_LOOKS = {"contradicts": "error", "repeats": "error"}


def finding_label(finding: TrialFinding) -> Label:
    return Label(finding.words, _LOOKS.get(finding.kind, "hint"), wrap=True)


class TrialView(QWidget):
    """Shows a `RubricTrial`. Nothing on it says where a reply came from."""

    graded = Signal(object)  # the trial's grades

    def __init__(self, store: Store, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self.trial: RubricTrial | None = None
        self.findings: list[TrialFinding] = []
        self.stage = Stage(store.media, actions)
        self.stage.setAccessibleName("The prompt and its replies")
        self.stage.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.evidence = EvidencePane(self.stage)
        self.evidence.setFixedWidth(220)
        self.grid = GradeGrid(preview=True)
        self.grid.graded.connect(lambda annotation: self.graded.emit(trial_grades(annotation)))
        self.grid.left.connect(self.stage.setFocus)
        self._waiting = Label(look="hint", wrap=True)
        self._shown = scrolling(QWidget())
        self._shown.setAccessibleName("What the trial shows")
        self._shown.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        grades = scrolling(fill(QWidget(), column(self._waiting, self.grid, None, gap=0)))
        self.grid.cursor_moved.connect(grades.reveal)
        below = row(
            card(column(Label("Try it", "heading"), grades, gap=4), 12, 8),
            card(column(Label("What it shows", "heading"), self._shown, gap=4), 12, 8),
            gap=10,
        )
        below.setStretch(0, 1)
        below.setStretch(1, 1)
        self._above = fill(QWidget(), row(self.stage, self.evidence, gap=10, grow=self.stage))
        layout = column(self._above, below, gap=10)
        layout.setStretch(0, 1)
        layout.setStretch(1, 1)
        fill(self, layout)

    def show_trial(self, trial: RubricTrial | None) -> None:
        self.trial = trial
        self._above.setVisible(bool(trial))
        if trial:
            settings = self._store.project_settings()
            self.stage.show_item(trial.task, trial.sides, settings.earlier_turns)
            self.evidence.show_task(trial.task, settings.show)
            self.evidence.setVisible(not self.evidence.is_empty)

    def show_rubric(self, rubric: Rubric | None, grades: Sequence[TrialGrade]) -> None:
        trial = self.trial
        has_replies = bool(trial and trial.sides)
        self.findings = []
        self.grid.setVisible(has_replies and bool(rubric))
        self._waiting.setVisible(self.grid.isHidden())
        self._waiting.setText(
            "Write a criterion, and grade the replies by it here."
            if has_replies
            else "There is no reply to try it on."
        )
        if trial and has_replies and rubric:
            grading = trial.grading(rubric, grades)
            self.grid.show_grading(grading)
            self.findings = trial.findings(grading)
        self._shown.setWidget(fill(QWidget(), column(*self._finding_labels(), None, gap=3)))

    def hideEvent(self, _: object) -> None:
        self.stage.context.clock.set_playing(False)

    def _finding_labels(self) -> list[Label]:
        labels = []
        last: object = self
        for finding in self.findings:
            if finding.criterion != last:
                last = finding.criterion
                about = finding.criterion.text if finding.criterion else "The whole score"
                labels.append(Label(about, wrap=True))
                labels[-1].setContentsMargins(0, 5, 0, 0)
            labels.append(finding_label(finding))
        trial = self.trial
        notes = []
        if trial and len(trial.sides) > 1:
            if not labels:
                notes.append("Grade every reply by a criterion to see whether it tells them apart.")
            if not trial.preferred:
                notes.append("There is no preference between these replies to check it against.")
            if trial.left_out:
                shown = f"A to {LETTERS[len(trial.sides) - 1]}"
                notes.append(f"Beside {shown}, it has {count(trial.left_out, 'reply', 'replies')}.")
        elif trial and trial.sides:
            notes.append("With one reply, there is nothing to tell apart.")
        return [*labels, *(Label(note, "hint", wrap=True) for note in notes)]

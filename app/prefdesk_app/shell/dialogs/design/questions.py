"""The editor of a form's extra questions."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from PySide6.QtWidgets import QCheckBox, QFrame, QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.study.questions import MAX_QUESTIONS, ExtraQuestion, question_id
from prefdesk.errors import BadInput
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row, scrolling
from prefdesk_app.widgets.fields import ComboBox, TextField, line_field

_KINDS = {"choice": "One choice", "choices": "Several choices", "text": "Free text"}
_ABOUT = (
    "An extra question is about the whole item, such as “Is the prompt clear?”. Its responses are "
    "stored and exported with the labels, and no reward learns from them."
)


class QuestionCard(QFrame):
    """The fields of one question."""

    def __init__(self, question: ExtraQuestion | None) -> None:
        super().__init__()
        self.id = question.id if question else ""  # a new one gets its id from its text
        self.text = line_field("Question", question.text if question else "", "The question")
        self.kind = ComboBox("Answered by", _KINDS)
        self.kind.setFixedWidth(160)
        self.choices = TextField("Choices", 3, "The choices, one a line")
        self.required = QCheckBox("Required")
        self.up = button("Move up", lambda: None, "link")
        self.remove = button("Remove", lambda: None, "link")
        if question:
            self.kind.choose(question.kind)
            self.choices.show_text("\n".join(question.choices))
            self.required.setChecked(question.required)
        top = row(self.text, self.kind, self.required, self.up, self.remove, grow=self.text)
        fill(restyle(self, "look", "card"), column(top, self.choices, gap=6), 12, 10)
        self.kind.currentIndexChanged.connect(self._show_kind)
        self._show_kind()

    def value(self) -> Json:
        lines = [] if self.kind.value == "text" else self.choices.typed().splitlines()
        return {
            "id": self.id,
            "text": self.text.text().strip(),
            "kind": self.kind.value,
            "choices": [line.strip() for line in lines if line.strip()],
            "required": self.required.isChecked(),
        }

    def _show_kind(self) -> None:
        self.choices.setVisible(self.kind.value != "text")


class QuestionsEditor(QWidget):
    """A card for each question, in the order in which annotators get them."""

    def __init__(self) -> None:
        super().__init__()
        self.cards: list[QuestionCard] = []
        self._former_ids: set[str] = set()  # a new question must not inherit their responses
        self._cards = column(gap=8)
        self.add = button("+ Add a question", self._add_blank, "link")
        content = column(self._cards, row(self.add, None), None, gap=8)
        self._area = scrolling(fill(QWidget(), content))
        fill(self, column(Label(_ABOUT, "muted", wrap=True), self._area, grow=self._area))

    def set_questions(self, questions: Sequence[ExtraQuestion]) -> None:
        for card in list(self.cards):
            self._remove(card)
        self._former_ids |= {question.id for question in questions}
        for question in questions:
            self._add(question)

    def values(self) -> list[Json]:
        """Unchecked. A card that is quite blank is left out."""
        taken = set(self._former_ids)
        found = [card.value() for card in self.cards]
        for fields in found:
            fields["id"] = fields["id"] or question_id(fields["text"], taken)
            taken.add(fields["id"])
        return [fields for fields in found if fields["text"] or fields["choices"]]

    def check(self) -> None:
        for number, fields in enumerate(self.values(), 1):
            if not fields["text"]:
                raise BadInput(f"extra question {number} has choices, but no question")
            try:
                ExtraQuestion.parse(fields)
            except BadInput as error:
                raise BadInput(f"extra question {number}: {error}") from None

    def _add_blank(self) -> None:
        card = self._add(None)
        card.text.setFocus()
        self._area.reveal(card)

    def _add(self, question: ExtraQuestion | None) -> QuestionCard:
        card = QuestionCard(question)
        card.up.clicked.connect(partial(self._move_up, card))
        card.remove.clicked.connect(partial(self._remove, card))
        self.cards.append(card)
        self._arrange()
        return card

    def _move_up(self, card: QuestionCard, *_: object) -> None:
        at = self.cards.index(card)
        self.cards.insert(at - 1, self.cards.pop(at))
        self._arrange()

    def _remove(self, card: QuestionCard, *_: object) -> None:
        self.cards.remove(card)
        card.hide()
        card.deleteLater()
        self._arrange()

    def _arrange(self) -> None:
        stops: list[QWidget] = []
        for index, card in enumerate(self.cards):
            self._cards.insertWidget(index, card)
            card.up.setEnabled(index > 0)
            stops += [card.text, card.kind, card.required, card.choices, card.up, card.remove]
        for first, second in pairwise([self.add, *stops]):
            self.setTabOrder(first, second)
        self.add.setEnabled(len(self.cards) < MAX_QUESTIONS)

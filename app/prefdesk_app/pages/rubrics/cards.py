"""A criterion as a card to read."""

from PySide6.QtWidgets import QWidget

from prefdesk.domain.rubric import Criterion
from prefdesk_app.widgets.basics import Label, card, column
from prefdesk_app.widgets.grade_grid import criterion_summary


def criterion_card(criterion: Criterion, change: str = "", *below: QWidget) -> QWidget:
    """`change` says how it differs from the version in use."""
    facts = " · ".join(filter(None, [change, criterion_summary(criterion)]))
    levels = enumerate(criterion.levels or (), criterion.bounds[0])
    more = (Label(f"{point}  {text}", wrap=True) for point, text in levels if text)
    text = Label(criterion.text, "heading", wrap=True)
    return card(column(text, Label(facts, "hint", wrap=True), *more, *below, gap=4), 16, 12)

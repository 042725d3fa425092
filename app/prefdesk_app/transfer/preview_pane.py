"""A file's first tasks, one at a time, as the Label page will show them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from prefdesk.labeling.describing import judgement_words
from prefdesk.labeling.sheet import Sheet
from prefdesk.model.case import Case
from prefdesk.model.task import merge_details
from prefdesk.wording import count
from prefdesk_app.actions import build_actions
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import Empty, Label, Line, button, card, column, fill, row

_MOST_SIDES = 4
_MOST_LISTED = 4
_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class PreviewPane(QStackedWidget):
    def __init__(self, media: Path) -> None:
        super().__init__()
        self._cases: Sequence[Case] = ()
        self._place, self._unjudged = 0, ""
        # Actions of its own: the window's would work the page behind the dialog.
        self._menus = QMainWindow(self)
        self._actions = actions = build_actions(self._menus)
        self.stage = Stage(media, actions)
        for name, action in actions.items():
            action.triggered.connect(lambda _=False, name=name: self._do(name))
        self.where = Line(look="muted")
        self.back = button("Previous", partial(self._turn, -1), "link")
        self.next = button("Next", partial(self._turn, 1), "link")
        self.said = [Line() for _ in range(_MOST_LISTED + 1)]
        top = row(Label("Preview", "heading"), self.where, self.back, self.next, grow=self.where)
        said = card(column(*self.said, gap=2), 14, 8, "notice")
        self.empty = Empty()
        self.addWidget(self.empty)
        self.addWidget(fill(QWidget(), column(top, self.stage, said, gap=8, grow=self.stage)))

    def say(self, title: str, text: str = "") -> None:
        self.empty.say(title, text)
        self.setCurrentIndex(0)

    def show_cases(self, cases: Sequence[Case], unjudged: str = "No judgements") -> None:
        self._cases, self._unjudged = cases, unjudged
        self.setCurrentIndex(1)
        self._turn(0)

    def _do(self, name: str) -> None:
        if handler := self.stage.handlers().get(name):
            handler()

    def _turn(self, by: int) -> None:
        self._place = min(max(self._place + by, 0), len(self._cases) - 1)
        case = self._cases[self._place]
        sides = case.trajectories[:_MOST_SIDES]
        self.stage.show_item(case.task, sides)
        for name in self.stage.handlers():
            self._actions[name].setEnabled(True)
        self.stage.remark([merge_details(side.details).get("model", "") for side in sides])
        shown = {side.id for side in sides}
        here = (j for j in case.judgements if all(side in shown for side, _ in j.targets))
        self.stage.show_regions(Sheet.of(here), None)
        more = f" · {len(sides)} of {len(case.trajectories)} replies" * (
            len(shown) < len(case.by_id)
        )
        self.where.setText(f"Task {self._place + 1} of the first {len(self._cases)}{more}")
        self.back.setEnabled(self._place > 0)
        self.next.setEnabled(self._place < len(self._cases) - 1)
        letters = dict(zip(case.by_id, _LETTERS, strict=False))
        lines = [
            " · ".join(
                filter(None, [judgement_words(j, None, lambda s: letters.get(s, "…")), j.by])
            )
            + f" · {j.origin if j.origin != 'unknown' else 'origin unknown'}"
            for j in case.judgements[:_MOST_LISTED]
        ]
        if (left := len(case.judgements) - _MOST_LISTED) > 0:
            lines.append(f"and {count(left, 'more judgement')}")
        for place, label in enumerate(self.said):
            texts = lines or [self._unjudged]
            label.setText(texts[place] if place < len(texts) else "")
            label.setVisible(place < len(texts))

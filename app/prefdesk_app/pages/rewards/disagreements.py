"""The held-out pairs that a reward gets most wrong, with its scores painted on them."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.runs.inference import InferenceClient
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.stage.stage import Stage
from prefdesk_app.viewers.base import HEATMAP_LEGEND, heatmaps_from
from prefdesk_app.widgets.basics import button, column, fill, row
from prefdesk_app.widgets.fields import ComboBox
from prefdesk_app.widgets.inference_status import InferenceStatus


class DisagreementsTab(QWidget):
    """Steps through the pairs on which a reward model and the labels differ most."""

    revised = Signal(str, object)

    def __init__(self, store: Store, inference: InferenceClient, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._run = ""
        self._pairs: list[Json] = []
        self._labels: list[str] = []
        self.choice = ComboBox("Pair")
        self.stage = Stage(store.media, actions)
        self.inference_status = InferenceStatus(inference)
        self.relabel = button("Relabel", self._relabel, "primary")
        self._next = button("Next", self._turn)
        self.choice.activated.connect(self._show)
        self.inference_status.answered.connect(self._paint)
        top = row(self.choice, self._next, self.relabel, gap=8, grow=self.choice)
        layout = column(top, self.stage, self.inference_status, None, gap=8)
        layout.setStretch(1, 1000)
        fill(self, layout)

    def show_run(self, run: str, pairs: list[Json]) -> None:
        self._run = run
        self._pairs = pairs
        self.choice.set_options(
            {str(n): f"{n + 1}. {' '.join(p['prompt'].split())[:110]}" for n, p in enumerate(pairs)}
        )
        self.choice.setCurrentIndex(0)
        self._show()

    def showEvent(self, _: QShowEvent) -> None:
        self._show()

    def _turn(self) -> None:
        self.choice.setCurrentIndex((self.choice.currentIndex() + 1) % len(self._pairs))
        self._show()

    def _relabel(self) -> None:
        pair = self._pairs[self.choice.currentIndex()]
        # In an order that says nothing of which side anyone preferred.
        self.revised.emit(pair["task"], tuple(sorted((pair["preferred"], pair["other"]))))

    def _show(self) -> None:
        self.inference_status.drop()
        for widget in (self.choice, self._next, self.relabel, self.stage):
            widget.setVisible(bool(self._pairs))
        if not self._pairs:
            self.inference_status.say("It got no held-out pair wrong.")
        if not self._pairs or not self.isVisible():
            return
        pair = self._pairs[self.choice.currentIndex()]
        run = self._run
        sides = [pair["preferred"], pair["other"]]
        try:
            task_data = self._store.task_data(pair["task"])
            trajectories = [task_data.by_id[side] for side in sides]
            earlier_turns = self._store.project_settings().earlier_turns
            self.stage.show_item(task_data.task, trajectories, earlier_turns)
        except (PrefdeskError, KeyError):
            self.stage.hide()
            self.relabel.hide()
            self.inference_status.say("This pair has since been withdrawn.")
            return
        self._labels = [
            f"Preferred by {', '.join(dict.fromkeys(pair['judges']))}",
            "Preferred by the model",
        ]
        self.stage.remark(self._labels)
        for side in self.stage.sides:
            side.chips.hide()
            side.viewer.show_heatmap(())
        self.inference_status.submit(
            "Scoring each piece",
            lambda inference: inference.call("paint", run=run, task=pair["task"], sides=sides),
        )

    def _paint(self, painted: list[Json]) -> None:
        self.stage.remark(
            [
                f"{each['score']:z.2f} · {words}"
                for words, each in zip(self._labels, painted, strict=True)
            ]
        )
        for side, heatmap in zip(
            self.stage.sides, heatmaps_from([each["units"] for each in painted]), strict=True
        ):
            side.viewer.show_heatmap(heatmap)
        self.inference_status.say(HEATMAP_LEGEND)

"""Which curves a run's page draws, and where."""

from collections.abc import Collection, Mapping, Sequence

from PySide6.QtWidgets import QGridLayout, QWidget

from prefdesk_app.widgets.plot import Curves, Plot, PlotSpec

# Each plot's row, column, and how many rows and columns it spans.
Places = Mapping[PlotSpec, tuple[int, int, int, int]]

_LOSS = PlotSpec("loss", "Loss")
_LENGTH = PlotSpec("length", "Reply tokens")
_SPEED = PlotSpec("tokens_per_second", "Tokens a second")
_ACCURACY = PlotSpec(
    "accuracy",
    "Held-out accuracy, with its 95% interval",
    share=True,
    band=("accuracy_low", "accuracy_high"),
    baseline=("longer_wins", "the longer reply wins"),
)
_FIXED: dict[str, Places] = {
    "sample": {_LENGTH: (0, 0, 1, 1), _SPEED: (0, 1, 1, 1)},
    "reward": {_ACCURACY: (0, 0, 1, 2), _LOSS: (0, 2, 1, 1)},
    "judge": {
        PlotSpec("agreement", "Agreement with people so far", share=True): (0, 0, 1, 2),
        PlotSpec("missing", "Missing answers"): (0, 2, 1, 1),
    },
    "judge-tune": {_LOSS: (0, 0, 1, 1)},
    "online": {
        PlotSpec("reward", "Reward"): (0, 0, 3, 3),
        PlotSpec("kl", "KL from the start"): (0, 3, 3, 1),
        PlotSpec("entropy", "Entropy"): (3, 0, 2, 1),
        _LENGTH: (3, 1, 2, 1),
        _LOSS: (3, 2, 2, 1),
        _SPEED: (3, 3, 2, 1),
    },
}
# In this order, each held-out curve falls under its training curve.
_OFFLINE = (
    _LOSS,
    PlotSpec("accuracy", "Accuracy", share=True),
    PlotSpec("margin", "Winner's margin"),
    PlotSpec("held_out_loss", "Held-out loss"),
    PlotSpec("held_out_accuracy", "Held-out accuracy", share=True),
    _SPEED,
)
_OPTIONAL = (
    PlotSpec("pass_rate", "Replies that pass", share=True),
    PlotSpec("hinted", "Prompts given a hint", share=True),
    PlotSpec("clipped", "Clipped", share=True),
    PlotSpec("kl_weight", "KL weight"),
    PlotSpec("value_loss", "Value loss"),
    PlotSpec("sft_loss", "SFT loss"),
)
_TERM = "term/"


def main_plots(method: str, metrics: Collection[str]) -> Places:
    if method != "offline":
        return _FIXED.get(method, {})
    specs = [spec for spec in _OFFLINE if spec in (_LOSS, _SPEED) or spec.metric in metrics]
    return _in_rows(specs, 2 if len(specs) in (2, 4) else 3)


def term_plots(metrics: Collection[str]) -> Places:
    terms = (name for name in metrics if name.startswith(_TERM))
    return _in_rows([PlotSpec(name, name.removeprefix(_TERM)) for name in terms], 4)


def further_plots(metrics: Collection[str]) -> Places:
    return _in_rows([spec for spec in _OPTIONAL if spec.metric in metrics], 4)


def _in_rows(specs: Sequence[PlotSpec], columns: int) -> Places:
    return {spec: (*divmod(place, columns), 1, 1) for place, spec in enumerate(specs)}


class PlotGrid(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plots: dict[str, Plot] = {}
        self._shown: tuple[str, Places] = ("", {})
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(10)

    def show_curves(self, run: str, places: Places, curves: Curves, last_step: int) -> None:
        if (run, places) != self._shown:
            self._shown = run, places
            self._arrange(places)
        for plot in self.plots.values():
            plot.show_curves(curves, last_step)

    def _arrange(self, places: Places) -> None:
        grid = self._grid
        for plot in self.plots.values():
            grid.removeWidget(plot)
            plot.hide()
            plot.deleteLater()
        self.plots = {spec.metric: Plot(spec) for spec in places}
        for spec, place in places.items():
            grid.addWidget(self.plots[spec.metric], *place)
        # A grid never forgets a row or a column, so those no longer used must not stretch.
        rows = max((row + down for row, _, down, _ in places.values()), default=0)
        columns = max((column + across for _, column, _, across in places.values()), default=0)
        for number in range(grid.rowCount()):
            grid.setRowStretch(number, int(number < rows))
        for number in range(grid.columnCount()):
            grid.setColumnStretch(number, int(number < columns))

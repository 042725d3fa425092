"""Which curves a run's page draws, and where."""

from collections.abc import Collection, Mapping, Sequence

from PySide6.QtWidgets import QGridLayout, QWidget

from prefdesk_app.widgets.lens import Lens
from prefdesk_app.widgets.plot import Curves, Plot, PlotSpec

# Each plot's row, column, and how many rows and columns it spans.
Places = Mapping[PlotSpec, tuple[int, int, int, int]]

_LOSS = PlotSpec("loss", "Loss")
_LENGTH = PlotSpec("length", "Reply tokens")
_REWARD, _KL = PlotSpec("reward", "Reward"), PlotSpec("kl", "KL from the start")
_ENTROPY = PlotSpec("entropy", "Entropy")
_SPEED = PlotSpec("tokens_per_second", "Tokens a second")
_TURNS = PlotSpec("turns", "Turns a trace")
_TOOL_ERRORS = PlotSpec("tool_errors", "Tool calls that fail", share=True)
_FOUND = PlotSpec(
    "reward", "Reward of what the search found", rival=("plain_reward", "plain replies")
)
_ACCURACY = PlotSpec(
    "accuracy",
    "Held-out accuracy, with its 95% interval",
    share=True,
    band=("accuracy_low", "accuracy_high"),
    baselines=(
        ("longer_wins", "the longer reply wins"),
        ("shorter_wins", "the shorter reply wins"),
        ("reference_overlap", "word overlap with the reference"),
        ("pretrained_head", "the pretrained head"),
    ),
)
_TRUE = PlotSpec("true_return", "Environment's return")
_LEARNED = PlotSpec("reward", "Learned reward")
_LABELS = PlotSpec("labels", "Labels", exact=True, rival=("waiting", "waiting"))
_FORESEEN = PlotSpec("foreseen", "New labels foreseen", share=True)
_VALUE_LOSS, _Q_LOSS = PlotSpec("value_loss", "Value loss"), PlotSpec("q_loss", "Q loss")
_CLIPPED = PlotSpec("clipped", "Clipped", share=True)
_DRAWING = PlotSpec("images_per_second", "Images a second")
_FIXED: dict[str, Places] = {
    "sample": {_LENGTH: (0, 0, 1, 1), _SPEED: (0, 1, 1, 1)},
    "reward": {_ACCURACY: (0, 0, 1, 2), _LOSS: (0, 2, 1, 1)},
    "judge": {
        PlotSpec("agreement", "Agreement with the labels so far", share=True): (0, 0, 1, 2),
        PlotSpec("missing", "Missing answers"): (0, 2, 1, 1),
    },
    "judge-tune": {_LOSS: (0, 0, 1, 1)},
    "online": {
        _REWARD: (0, 0, 3, 3),
        **{spec: (3, place, 2, 1) for place, spec in enumerate((_KL, _LENGTH, _ENTROPY))},
    },
}
_SEARCH: Places = {_FOUND: (0, 0, 3, 2), _LENGTH: (3, 0, 2, 1), _SPEED: (3, 1, 2, 1)}
_AGENT: Places = {
    _REWARD: (0, 0, 3, 3),
    _TOOL_ERRORS: (0, 3, 3, 1),
    _TURNS: (3, 3, 2, 1),
    **{spec: (3, place, 2, 1) for place, spec in enumerate((_KL, _LENGTH, _ENTROPY))},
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
# Pictures need most of the page.
_ONE_ROW = {
    "control": [_TRUE, _LEARNED, _LABELS],
    "iql": [_TRUE, _LOSS, _Q_LOSS, _VALUE_LOSS],
    "diffusion-dpo": [_LOSS, _OFFLINE[1], *_OFFLINE[3:5]],
    "ddpo": [_REWARD, _KL, _CLIPPED],
}
_FURTHER = (
    _FORESEEN,
    PlotSpec("correlation", "Correlation of the two rewards"),
    *_OFFLINE,
    _TURNS,
    PlotSpec("tool_calls", "Tool calls a trace"),
    _ENTROPY,
    PlotSpec("repetition", "Repeated phrases", share=True),
    PlotSpec("cut_off", "Replies cut off", share=True),
    PlotSpec("sampler_gap", "Sampler gap"),
    PlotSpec("tied_groups", "Groups that tie", share=True),
    PlotSpec("missing", "Replies without a reward"),
    PlotSpec("pass_rate", "Replies that pass", share=True),
    PlotSpec("hinted", "Prompts given a hint", share=True),
    _CLIPPED,
    PlotSpec("kl_weight", "KL weight"),
    _VALUE_LOSS,
    PlotSpec("sft_loss", "SFT loss"),
    PlotSpec("implicit_loss", "Implicit reward's loss"),
    PlotSpec("episode_steps", "Steps an episode"),
    PlotSpec("reward_loss", "Reward's loss"),
    PlotSpec("progress_loss", "Stages' loss"),
    PlotSpec("entropy_weight", "Entropy weight"),
    PlotSpec("steps_per_second", "Environment steps a second"),
    PlotSpec("updates_per_second", "Updates a second"),
    _DRAWING,
)


def main_plots(method: str, metrics: Collection[str], *, audited: bool) -> Places:
    """Under the win rate of an `audited` run, they make one row."""
    if method == "sample" and "reward" in metrics:
        return _SEARCH
    if pictured := _ONE_ROW.get(method) or ([_DRAWING] if _DRAWING.metric in metrics else None):
        # Those that a run may never have wait for their first point.
        maybe = () if method == "control" else (_TRUE, *_OFFLINE[1:])
        return _in_rows([x for x in pictured if x not in maybe or x.metric in metrics], 4)
    if method == "online" and "turns" in metrics:
        return _in_rows([_REWARD, _KL, _LENGTH, _TOOL_ERRORS], 4) if audited else _AGENT
    if method != "offline":
        row = _in_rows([_REWARD, _KL, _LENGTH, _ENTROPY], 4)
        return row if audited else _FIXED.get(method, {})
    specs = [spec for spec in _OFFLINE if spec in (_LOSS, _SPEED) or spec.metric in metrics]
    if audited:
        return _in_rows(specs[:4], 4)
    return _in_rows(specs, 2 if len(specs) in (2, 4) else 3)


def term_plots(metrics: Collection[str]) -> Places:
    specs = [
        PlotSpec(name, name.removeprefix(f"{kind}/"), share=kind == "criterion")
        for kind in ("term", "criterion")
        for name in metrics
        if name.startswith(f"{kind}/")
    ]
    return _in_rows(specs, 3)


def further_plots(metrics: Collection[str], main: Places) -> Places:
    """Every other metric, and last those by source."""
    drawn = {name for spec in main for name in spec.metrics}
    specs = {spec.metric: spec for spec in _FURTHER if spec.metric in metrics}
    for name in sorted(metrics, key=lambda name: "/" in name):
        kind, _, rest = name.partition("/")
        source, _, what = rest.rpartition("/")
        if kind == "source" or not rest:
            specs.setdefault(
                name, PlotSpec(name, f"{what.capitalize()} on {source}" if rest else name)
            )
    return _in_rows([spec for name, spec in specs.items() if name not in drawn], 3)


def _in_rows(specs: Sequence[PlotSpec], columns: int) -> Places:
    return {spec: (*divmod(place, columns), 1, 1) for place, spec in enumerate(specs)}


class PlotGrid(QWidget):
    def __init__(self, lens: Lens, least: int) -> None:
        """A plot is at `least` that many pixels tall."""
        super().__init__()
        self._lens, self._least = lens, least
        self.plots: dict[str, Plot] = {}
        self._places: Places = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(10)

    def show_curves(
        self, places: Places, curves: Curves, last_step: int, beside: Sequence[Curves]
    ) -> None:
        if places != self._places:
            self._places = places
            self._arrange(places)
        for plot in self.plots.values():
            plot.show_curves(curves, last_step, beside)

    def _arrange(self, places: Places) -> None:
        grid = self._grid
        for plot in self.plots.values():
            grid.removeWidget(plot)
            plot.hide()
            plot.deleteLater()
        self.plots = {spec.metric: Plot(spec, self._lens) for spec in places}
        for spec, place in places.items():
            self.plots[spec.metric].setMinimumHeight(self._least)
            grid.addWidget(self.plots[spec.metric], *place)
        # A grid never forgets a row or a column, so those no longer used must not stretch.
        rows = max((row + down for row, _, down, _ in places.values()), default=0)
        columns = max((column + across for _, column, _, across in places.values()), default=0)
        for number in range(grid.rowCount()):
            grid.setRowStretch(number, int(number < rows))
        for number in range(grid.columnCount()):
            grid.setColumnStretch(number, int(number < columns))

"""Descriptions of the plots of a run's curves. The window draws them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class PlotSpec:
    """One plot: a logged metric, and what is drawn with it."""

    metric: str
    title: str
    share: bool = False  # shown as a percentage
    exact: bool = False  # never smoothed
    band: tuple[str, str] | None = None  # the metrics of its interval
    rival: tuple[str, str] | None = None  # a curve to compare with, and what to call it
    baselines: tuple[tuple[str, str], ...] = ()  # the same, of which the highest is a level

    @property
    def metrics(self) -> list[str]:
        """All that it draws."""
        named = (other[0] for other in (*self.baselines, self.rival) if other)
        return [self.metric, *(self.band or ()), *named]


class GridCell(NamedTuple):
    """A plot's place in a grid, and how many rows and columns it spans."""

    row: int
    column: int
    rows: int = 1
    columns: int = 1


PlotLayout = Mapping[PlotSpec, GridCell]

LOSS = PlotSpec("loss", "Loss")
ACCURACY = PlotSpec("accuracy", "Accuracy", share=True)
MARGIN = PlotSpec("margin", "Winner's margin")
HELD_OUT_LOSS = PlotSpec("held_out_loss", "Held-out loss")
HELD_OUT_ACCURACY = PlotSpec("held_out_accuracy", "Held-out accuracy", share=True)
HELD_OUT_REWARD = PlotSpec("held_out_reward", "Held-out reward", exact=True)
HELD_OUT_PASS_RATE = PlotSpec("held_out_pass_rate", "Held-out pass rate", share=True, exact=True)
REWARD = PlotSpec("reward", "Reward")
KL = PlotSpec("kl", "KL from the start")
ENTROPY = PlotSpec("entropy", "Entropy")
LENGTH = PlotSpec("length", "Reply tokens")
TURNS = PlotSpec("turns", "Turns a trace")
CLIPPED = PlotSpec("clipped", "Clipped", share=True)
TRUE_RETURN = PlotSpec("true_return", "Environment's return")
VALUE_LOSS = PlotSpec("value_loss", "Value loss")
TOKEN_SPEED = PlotSpec("tokens_per_second", "Tokens a second")
IMAGE_SPEED = PlotSpec("images_per_second", "Images a second")

# How a metric is drawn, and in which order, if it is not among its method's main plots.
_KNOWN_CURVES = (
    PlotSpec("foreseen", "New labels foreseen", share=True),
    PlotSpec("correlation", "Correlation of the two rewards"),
    LOSS,
    ACCURACY,
    MARGIN,
    HELD_OUT_LOSS,
    HELD_OUT_ACCURACY,
    HELD_OUT_REWARD,
    LENGTH,
    PlotSpec("grad_norm", "Gradient norm"),
    TOKEN_SPEED,
    TURNS,
    PlotSpec("tool_calls", "Tool calls a trace"),
    ENTROPY,
    PlotSpec("repetition", "Repeated phrases", share=True),
    PlotSpec("cut_off", "Replies cut off", share=True),
    PlotSpec("sampler_gap", "Sampler gap"),
    PlotSpec("tied_groups", "Groups that tie", share=True),
    PlotSpec("missing", "Replies without a reward"),
    PlotSpec("pass_rate", "Replies that pass", share=True),
    PlotSpec("hinted", "Prompts given a hint", share=True),
    CLIPPED,
    PlotSpec("kl_weight", "KL weight"),
    VALUE_LOSS,
    PlotSpec("sft_loss", "SFT loss"),
    PlotSpec("implicit_loss", "Implicit reward's loss"),
    PlotSpec("episode_steps", "Steps an episode"),
    PlotSpec("reward_loss", "Reward's loss"),
    PlotSpec("progress_loss", "Stages' loss"),
    PlotSpec("entropy_weight", "Entropy weight"),
    PlotSpec("steps_per_second", "Environment steps a second"),
    PlotSpec("updates_per_second", "Updates a second"),
    IMAGE_SPEED,
)


def in_rows(specs: Iterable[PlotSpec], columns: int = 4) -> PlotLayout:
    return {spec: GridCell(*divmod(place, columns)) for place, spec in enumerate(specs)}


def logged(specs: Iterable[PlotSpec], metrics: Collection[str]) -> list[PlotSpec]:
    """Those that have a point. A plot that a run may never fill waits for its first."""
    return [spec for spec in specs if spec.metric in metrics]


def held_out_plot(metrics: Collection[str]) -> list[PlotSpec]:
    """For the main plots: the pass rate if there is one, or else the reward, or neither."""
    return logged([HELD_OUT_PASS_RATE, HELD_OUT_REWARD], metrics)[:1]


def first_curves(metrics: Collection[str], audited: bool) -> PlotLayout:
    """The main plots of a method that chooses none: one row of what it logs."""
    return in_rows(_plots_of([name for name in metrics if "/" not in name])[:4])


def term_plots(metrics: Collection[str]) -> PlotLayout:
    """A plot for each term of the reward, and then for each criterion of its rubrics."""
    specs = [
        PlotSpec(name, name.removeprefix(f"{kind}/"), share=kind == "criterion")
        for kind in ("term", "criterion")
        for name in metrics
        if name.startswith(f"{kind}/")
    ]
    return in_rows(specs, 3)


def further_plots(
    metrics: Collection[str], main: PlotLayout, own: Iterable[PlotSpec] = ()
) -> PlotLayout:
    """Every metric that `main` and `term_plots` leave. `own` is the method's `more_plots`."""
    drawn = {name for spec in main for name in spec.metrics}
    return in_rows(_plots_of([name for name in metrics if name not in drawn], own), 3)


def _plots_of(metrics: Collection[str], own: Iterable[PlotSpec] = ()) -> list[PlotSpec]:
    """Those with titles first, and last those by source."""
    specs: dict[str, PlotSpec] = {}
    for spec in logged((*own, *_KNOWN_CURVES), metrics):
        specs.setdefault(spec.metric, spec)
    for name in sorted(metrics, key=lambda name: "/" in name):
        kind, _, rest = name.partition("/")
        source, _, what = rest.rpartition("/")
        if not rest:
            specs.setdefault(name, PlotSpec(name, name))
        elif kind == "source":
            specs.setdefault(name, PlotSpec(name, f"{what.capitalize()} on {source}"))
    return list(specs.values())

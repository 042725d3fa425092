import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefdesk.recipes.plots import PlotSpec
from prefdesk_app.widgets.charts.curves import downsample, moving_average, ticks
from prefdesk_app.widgets.charts.plot import Plot


@given(st.integers(1, 3000), st.integers(1, 200), st.data())
def test_thinning_keeps_the_newest_point_and_a_spike(size, pixels, data):
    steps, values = numpy.arange(size, dtype=float), numpy.zeros(size)
    values[spike := data.draw(st.integers(0, size - 1))] = 9
    kept, _ = downsample(steps, values, pixels)
    assert {0, spike, size - 1} <= set(kept)


@given(st.integers(1, 500), st.integers(2, 50))
def test_the_trend_is_the_mean_of_a_centred_window(size, most):
    values, reach = numpy.random.default_rng(size).normal(size=size), size // 10
    places, means = moving_average(numpy.arange(size), values, most)
    assert places[-1] == size - 1
    assert means == pytest.approx(
        [values[max(n - reach, 0) : n + reach + 1].mean() for n in places]
    )


def test_a_single_point_is_drawn(prepared, qtbot):
    plot = Plot(PlotSpec("loss", "Loss"))
    qtbot.addWidget(plot)
    plot.show_curves({"loss": (numpy.array([1.0]), numpy.array([0.5]))}, 10)
    assert len(plot.dots.points()) == 1 and plot.latest.text() == "0.5"


@pytest.mark.parametrize("size", [100_000, 100_237])
def test_thinning_keeps_spikes_and_the_newest_point(size):
    steps, values = numpy.arange(size, dtype=float), numpy.zeros(size)
    values[[123, 77_777]] = 9, -9
    kept, heights = downsample(steps, values, 500)
    assert len(kept) < 1300 and kept[-1] == size - 1
    assert (heights.max(), heights.min()) == (9, -9)


@given(st.floats(-1e3, 1e3), st.floats(1e-6, 1e6), st.integers(0, 12))
def test_an_axis_always_has_two_ticks_or_more(low, size, most):
    marks = ticks(low, low + size, most)
    assert 2 <= len(marks) <= max(most, 5)
    assert low - size * 1e-6 <= marks[0] < marks[-1] <= low + size * (1 + 1e-6)


def test_the_axis_holds_still_for_a_small_rise_and_never_cuts_a_point_off(prepared, qtbot):
    plot = Plot(PlotSpec("loss", "Loss"))
    qtbot.addWidget(plot)
    ranges = []
    for top in 1 + numpy.arange(30) / 100:
        plot.show_curves({"loss": (numpy.arange(2.0), numpy.array([0, top]))}, 2)
        low, high = plot.view.getViewBox().viewRange()[1]
        assert low < 0 and top < high < 1.15 * top
        ranges.append(high)
    assert len(set(ranges)) <= 10

"""Plots as inline SVG. The style sheet colours them, so they follow light, dark and print."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from prefdesk.report.html import Html, tag
from prefdesk.stats.intervals import Interval

_WIDTH, _HEIGHT = 300, 170
_WIDE = 880
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 18, 10, 24
_MOST_BINS = 200  # of a curve. Each keeps its lowest and its highest point
_MOST_DOTS = 30
_MOST_COLUMNS = 90


@dataclass(frozen=True)
class PlotAxis:
    """The scale that a table's column of estimates shares, with a line at its `reference`."""

    low: float
    high: float
    form: str
    reference: float | None = None

    def title(self) -> Html:
        """The column's heading: both ends, and the reference if it has room."""
        marks = [(self.low, "start"), (self.high, "end")]
        if self.reference is not None and 0.2 < self._share(self.reference) < 0.8:
            marks.append((self.reference, "middle"))
        texts = (
            tag("text", f"{value:{self.form}}", x=self._x(value), y=12, text_anchor=anchor)
            for value, anchor in marks
        )
        return tag("svg", *texts, height=16, role="img", aria_label="Plot")

    def estimate(self, value: float | None, interval: Sequence[float] | None) -> Html:
        """A dot on its interval. The row's other cells have the numbers."""
        parts = [tag("line", x1="0%", x2="100%", y1=9, y2=9, class_="grid")]
        if self.reference is not None:
            x = self._x(self.reference)
            parts.append(tag("line", x1=x, x2=x, y1=0, y2=18, class_="level"))
        if value is not None and interval:
            low, high = map(self._x, interval)
            parts.append(tag("line", x1=low, x2=high, y1=9, y2=9, class_="interval"))
        if value is not None:
            parts.append(tag("circle", cx=self._x(value), cy=9, r=4, class_="dot"))
        return tag("svg", *parts, height=18, aria_hidden="true")

    def _share(self, value: float) -> float:
        return (value - self.low) / ((self.high - self.low) or 1)

    def _x(self, value: float) -> str:
        return f"{min(max(self._share(value), 0), 1):.1%}"


SHARE_AXIS = PlotAxis(0, 1, ".0%", 0.5)


class PlotLine(NamedTuple):
    """A named curve by step, with each point's interval if it has one."""

    name: str
    points: Mapping[int, float]
    intervals: Mapping[int, Interval] = {}


def bar(value: float, largest: float) -> Html:
    """For a table's cell, beside the number."""
    shape = tag("rect", width=f"{value / (largest or 1):.1%}", height=10, y=4, rx=2, class_="dot")
    return tag("svg", shape, height=18, aria_hidden="true")


def curves(
    title: str, lines: Sequence[PlotLine], *, share: bool = False, has_key: bool = False
) -> Html:
    """Lines by training step, which differ in dashes as well as colour. Several get a key."""
    lines = [line for line in lines if line.points]
    if not lines:
        return Html()
    steps = [step for line in lines for step in line.points]
    values = [value for line in lines for value in line.points.values()]
    values += [end for line in lines for ends in line.intervals.values() for end in ends]
    first, last = min(steps), max(steps)
    x = _scale(first, last, _LEFT, _WIDTH - _RIGHT)
    y, parts = _value_axis(min(values), max(values), _WIDTH, share=share)
    for step in ticks(first, last, whole=True):
        parts += [_below(f"{step:,.0f}", x(step))] if first <= step <= last else []
    parts.append(tag("text", "step", x=0, y=_HEIGHT - 6))
    for number, line in enumerate(lines):
        points = reduced(line.points)
        path = " ".join(f"{x(step)},{y(value)}" for step, value in points)
        shapes = [tag("polyline", points=path)]
        for step, (low, high) in line.intervals.items():
            shapes.append(tag("line", x1=x(step), x2=x(step), y1=y(low), y2=y(high)))
        if len(points) <= _MOST_DOTS:
            shapes += [tag("circle", cx=x(step), cy=y(value), r=2.5) for step, value in points]
        parts.append(tag("g", *shapes, class_=f"series series-{number % 3}"))
    keys = [tag("span", x.name, class_=f"key series-{n % 3}") for n, x in enumerate(lines)]
    return _figure(title, parts, _WIDTH, keys if has_key or len(lines) > 1 else [])


def daily_columns(title: str, counts: Mapping[date, int]) -> Html:
    """A column for each day, or in a long study for each few days."""
    if not counts:
        return Html()
    first = min(counts)
    days = (max(counts) - first).days + 1
    size = math.ceil(days / _MOST_COLUMNS)
    totals = [0] * math.ceil(days / size)
    for day, number in counts.items():
        totals[(day - first).days // size] += number
    y, parts = _value_axis(0, max(totals), _WIDE, whole=True)
    width = min((_WIDE - _LEFT - _RIGHT) / len(totals), 80)
    for place, total in enumerate(totals):
        day = first + timedelta(place * size)
        left = _LEFT + place * width
        box = {"x": round(left + width * 0.1, 1), "width": round(width * 0.8, 1), "y": y(total)}
        about = tag("title", f"{day}: {total:,}")
        parts.append(tag("rect", about, height=round(y(0) - y(total), 1), class_="dot", **box))
        if place % math.ceil(80 / width) == 0:
            parts.append(_below(day.isoformat(), round(left + width / 2, 1)))
    return _figure(
        f"{title} a day" if size == 1 else f"{title} in each {size} days", parts, _WIDE, []
    )


def reduced(points: Mapping[int, float]) -> list[tuple[int, float]]:
    """Few enough to draw. The ends stay, and so does every spike."""
    ordered = sorted(points.items())
    size = math.ceil(len(ordered) / _MOST_BINS)
    kept = {ordered[0], ordered[-1]}
    for start in range(0, len(ordered), size):
        by_value = sorted(ordered[start : start + size], key=lambda point: point[1])
        kept |= {by_value[0], by_value[-1]}
    return sorted(kept)


def ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """A few round numbers, of which the first and the last enclose the range."""
    if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-12):
        margin = 1 if whole else max(abs(low), 0.1) / 10
        low, high = low - margin, high + margin
    least = max((high - low) / 4, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(least))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [n * gap for n in range(math.floor(low / gap), math.ceil(high / gap) + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    if low == high:
        return lambda _: (start + end) / 2
    return lambda value: round(start + (value - low) / (high - low) * (end - start), 1)


def _value_axis(
    low: float, high: float, width: int, *, share: bool = False, whole: bool = False
) -> tuple[Callable[[float], float], list[Html]]:
    """The scale, and its grid lines with their numbers."""
    if share and high - low < 0.1:
        low, high = max(low - 0.05, min(low, 0)), min(high + 0.05, max(high, 1))
    marks = ticks(low, high, whole=whole)
    y = _scale(marks[0], marks[-1], _HEIGHT - _BOTTOM, _TOP)
    form = "z.0%" if share else ",.0f" if whole else "z,.6g"
    parts = []
    for mark in marks:
        at = y(mark)
        parts.append(tag("line", x1=_LEFT, x2=width - _RIGHT, y1=at, y2=at, class_="grid"))
        parts.append(tag("text", f"{mark:{form}}", x=_LEFT - 6, y=at + 4, text_anchor="end"))
    return y, parts


def _below(text: str, x: float) -> Html:
    return tag("text", text, x=x, y=_HEIGHT - 6, text_anchor="middle")


def _figure(title: str, parts: Sequence[Html], width: int, keys: Sequence[Html]) -> Html:
    picture = tag("svg", *parts, viewBox=f"0 0 {width} {_HEIGHT}", role="img", aria_label=title)
    return tag("figure", tag("figcaption", title), picture, *keys)

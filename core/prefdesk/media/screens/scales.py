"""The units of an agent's points: pixels, 0 to 1, 0 to 1000, or those of a declared display.

Where nothing settles them, each reading that fits is given, and none as certain.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from prefdesk.domain.content import to_json
from prefdesk.domain.steps import SYSTEM_ROLES
from prefdesk.domain.task import Task, Trajectory, merge_details, task_meta
from prefdesk.media.screens.actions import GEMINI, Action, Point
from prefdesk.media.screens.calls import PYAUTOGUI

Size = tuple[float, float]

META_KEY = "coordinates"
_FRACTIONS = (1, 1)
_THOUSANDTHS = (1000, 1000)
_IN_PIXELS = ("computer", PYAUTOGUI)
# Qwen's tools say it in their description, which is often inside the system prompt.
_RESOLUTION = re.compile(r"screen\\?'s resolution is ([1-9]\d{0,4}) ?x ?([1-9]\d{0,4})")
_QWENS = ("computer_use", "mobile_use")


@dataclass(frozen=True)
class Placing:
    """An action's points as fractions of the screenshot's width and height."""

    points: tuple[Point, ...]
    assumption: str = ""  # such as "if pixels". Empty if the scale is settled


class Scales:
    """Places the actions of one trace on its screenshots."""

    def __init__(
        self, task: Task | None, trajectory: Trajectory, actions: Sequence[Action]
    ) -> None:
        metas = merge_details(trajectory.details).get("meta", {}), task_meta(task) if task else {}
        self._stated = next((meta[META_KEY] for meta in metas if META_KEY in meta), None)
        self._displays = _displays(task, trajectory)
        points = [point for action in actions for point in action.points]
        self._farthest = tuple(max((point[n] for point in points), default=0) for n in (0, 1))
        has_fractions = any(value % 1 for point in points for value in point)
        self._are_fractions = has_fractions and max(self._farthest) <= 1

    def place(self, action: Action, screenshot: Size) -> list[Placing]:
        """One placing if its scale is settled, and none if it lies off the screenshot."""
        placings = []
        for assumption, (width, height) in self._readings(action.tool, screenshot).items():
            points = tuple((x / width, y / height) for x, y in action.points)
            if points and all(0 <= value <= 1 for point in points for value in point):
                placings.append(Placing(points, assumption))
        return placings

    def _readings(self, tool: str, screenshot: Size) -> dict[str, Size]:
        named = {"pixels": screenshot, "0-1": _FRACTIONS, "0-1000": _THOUSANDTHS}
        stated = named.get(self._stated) if isinstance(self._stated, str) else _size(self._stated)
        if stated:
            return {"": stated}
        if self._are_fractions:
            return {"": _FRACTIONS}
        if tool == GEMINI:
            return {"": _THOUSANDTHS}
        if tool in self._displays:
            return {"": self._displays[tool]}
        # A point beyond the screenshot suggests that it was stored smaller than the agent saw it.
        fits = all(far <= side for far, side in zip(self._farthest, screenshot, strict=True))
        if tool in _IN_PIXELS and fits:
            return {"": screenshot}
        readings = {"if pixels": screenshot}
        if max(self._farthest) <= _THOUSANDTHS[0]:
            readings["if 0–1000"] = _THOUSANDTHS
        return readings


def _displays(task: Task | None, trajectory: Trajectory) -> dict[str, Size]:
    """The size of the display that each tool was declared with, by the tool's name."""
    displays: dict[str, Size] = {}
    for tool in (task.tools if task else None) or ():
        function = tool.get("function")
        given = function if isinstance(function, dict) else tool
        sides = [
            given.get(f"display_{s}_px", given.get(f"display_{s}")) for s in ("width", "height")
        ]
        if size := _size(sides) or _resolution(to_json(given.get("description"))):
            displays[str(given.get("name", "computer"))] = size
    for step in (*(task.steps if task else ()), *trajectory.steps):
        if step.role in SYSTEM_ROLES and (size := _resolution(step.text)):
            displays |= dict.fromkeys(_QWENS, size)
    return displays


def _resolution(text: str) -> Size | None:
    sizes = {(float(width), float(height)) for width, height in _RESOLUTION.findall(text)}
    return sizes.pop() if len(sizes) == 1 else None


def _size(value: Any) -> Size | None:
    if not isinstance(value, list) or len(value) != 2:
        return None
    is_size = all(type(side) in (int, float) and 1 <= side < 1e6 for side in value)
    return (value[0], value[1]) if is_size else None

"""A trace as screens: each screenshot, with what the agent did while it was the latest."""

import re
from dataclasses import dataclass, field

from prefdesk.domain.task import Task, Trajectory
from prefdesk.media.screens.actions import Action, Point, read_action
from prefdesk.media.screens.calls import calls_of

# What such a call gives back is a close-up or a file, and later points are not on it.
_NO_SCREENSHOT = re.compile(r"zoom|crop|^(?!.*screen).*(?:edit|read|view|image)", re.IGNORECASE)


@dataclass
class Screen:
    """A picture in the strip, and the actions that were taken on it."""

    media: str  # empty for what the agent did before it had seen any
    place: tuple[int, int] | None  # the picture's step and part. None if it is the prompt's
    first_step: int  # the trajectory's steps from here to the next screen's belong to this one
    actions: list[Action] = field(default_factory=list)


def screens_of(task: Task | None, trajectory: Trajectory) -> list[Screen]:
    """Empty if there is no picture at all. The prompt's last screenshot comes first."""
    prompt = task.steps if task else ()
    screens: list[Screen] = []
    screenshot = Screen("", None, 0)  # the latest that shows the whole screen
    pointer: Point | None = None
    last_verb = ""
    for number, step in enumerate((*prompt, *trajectory.steps), -len(prompt)):
        for index, part in enumerate(step.parts):
            if part.kind == "image":
                screen = Screen(part.media, (number, index) if number >= 0 else None, number)
                if number >= 0:
                    screens.append(screen)
                if step.role != "assistant" and not _NO_SCREENSHOT.search(last_verb[:100]):
                    screenshot = screen
        calls = calls_of(step)
        if step.role == "assistant":
            last_verb = calls[-1].verb if calls else ""
        if calls and number >= 0 and not (screens and screens[-1] is screenshot):
            screenshot = Screen(screenshot.media, screenshot.place, number)
            screens.append(screenshot)
        for call in calls:
            action, pointer = read_action(call, pointer)
            if number >= 0:
                screenshot.actions.append(action)
    return screens if any(screen.media for screen in screens) else []


def screen_at(screens: list[Screen], step: int) -> int:
    """The index of the screen that a step belongs to."""
    return max(sum(screen.first_step <= step for screen in screens) - 1, 0)

"""A GUI agent's calls as clicks, drags, scrolls and keys, whichever maker's format they have."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.task import Trajectory
from prefdesk.media.screens.calls import PYAUTOGUI, Call, calls_of

Point = tuple[float, float]
Kind = Literal["click", "move", "drag", "scroll", "type", "key", "other"]

GEMINI = "gemini"  # in place of a tool's name, for the functions that only Gemini has
_GEMINIS = {"click_at", "hover_at", "type_text_at", "scroll_at"}
# By verb, in small letters and without underscores.
_VERBS: dict[str, tuple[Kind, str]] = {
    **dict.fromkeys(("click", "leftclick", "clickat", "leftsingle"), ("click", "Click")),
    **dict.fromkeys(("doubleclick", "leftdouble"), ("click", "Double click")),
    **dict.fromkeys(("rightclick", "rightsingle"), ("click", "Right click")),
    **dict.fromkeys(("leftmousedown", "mousedown"), ("click", "Button down")),
    **dict.fromkeys(("leftmouseup", "mouseup"), ("click", "Button up")),
    "middleclick": ("click", "Middle click"),
    "tripleclick": ("click", "Triple click"),
    "tap": ("click", "Tap"),
    "longpress": ("click", "Long press"),
    **dict.fromkeys(("move", "mousemove", "moveto", "moverel"), ("move", "Move")),
    **dict.fromkeys(("hover", "hoverat"), ("move", "Hover")),
    **dict.fromkeys(("drag", "leftclickdrag", "dragto", "dragrel"), ("drag", "Drag")),
    "draganddrop": ("drag", "Drag"),
    "swipe": ("drag", "Swipe"),
    **dict.fromkeys(("scroll", "hscroll", "vscroll"), ("scroll", "Scroll")),
    **dict.fromkeys(("scrollat", "scrolldocument"), ("scroll", "Scroll")),
    **dict.fromkeys(("type", "write", "typewrite", "typetextat"), ("type", "Type")),
    **dict.fromkeys(("key", "keypress", "hotkey", "press", "presskey"), ("key", "Press")),
    **dict.fromkeys(("keycombination", "systembutton"), ("key", "Press")),
    **dict.fromkeys(("holdkey", "keydown"), ("key", "Hold")),
    "keyup": ("key", "Release"),
}  # fmt: skip
_BY_AN_OFFSET = {"move", "moveRel", "drag", "dragRel"}  # of pyautogui's
_BUTTONS = {"right": "Right click", "middle": "Middle click", "wheel": "Middle click"}
_CLICKS = {2: "Double click", 3: "Triple click"}
# The arguments that hold a point, from where a drag starts to where it ends.
_POINTS = (
    "start_coordinate", "start_box", "start_point", "from_coord", ("start_x", "start_y"),
    "coordinate", "point", ("x", "y"), ("xOffset", "yOffset"),
    "end_coordinate", "coordinate2", "end_box", "end_point", "to_coord", ("end_x", "end_y"),
    ("destination_x", "destination_y"),
)  # fmt: skip
# A click with no other arguments than these falls where the pointer is.
_PLACELESS = {"action", "type", "button", "clicks", "interval", "duration", "text", "key"}
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_LARGEST = 1e6
_MOST_POINTS = 200
_LONGEST_TEXT = 300
DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}


@dataclass(frozen=True)
class Action:
    """One thing that an agent did. Its points are in the agent's own units: see `scales`."""

    kind: Kind
    words: str
    tool: str = ""
    points: tuple[Point, ...] = ()  # a drag's path, or one point
    direction: str = ""  # of a scroll or a swipe: a key of DIRECTIONS


def is_gui_trace(trajectory: Trajectory) -> bool:
    """Whether its agent used a computer tool, or pointed at something, and it has no sound."""
    if any(part.kind == AUDIO.key for step in trajectory.steps for part in step.parts):
        return False
    calls = (call for step in trajectory.steps for call in calls_of(step))
    return any(call.tool or read_action(call, None)[0].points for call in calls)


def read_action(call: Call, pointer: Point | None) -> tuple[Action, Point | None]:
    """Gives it with where it leaves the pointer, which is None while that is not known."""
    given = call.arguments
    kind, words = _VERBS.get(call.verb.lower().replace("_", ""), ("other", ""))
    is_geminis = not call.tool and (call.verb in _GEMINIS or "destination_x" in given)
    action = Action(kind, words, GEMINI if is_geminis else call.tool)
    if kind == "other":
        return replace(action, words=_other_words(call)), pointer
    if kind == "key":
        return replace(action, words=f"{words} {_keys(given)}".strip()), pointer
    points = _points(given)
    if call.tool == PYAUTOGUI and call.verb in _BY_AN_OFFSET and len(points) == 1:
        (across, down) = points[0]
        points = ((pointer[0] + across, pointer[1] + down),) if pointer else ()
    direction = _direction(call) if kind in ("scroll", "drag") else ""
    if kind == "click":
        words = _click_words(words, given)
        if pointer and not points and given.keys() <= _PLACELESS:
            points = (pointer,)
    elif kind == "type":
        words = _typing_words(given)
    elif direction:
        words = f"{words} {direction}"
    elif kind == "drag" and len(points) == 1 and call.verb == "swipe":
        words = "Swipe from here"
    elif kind == "drag" and len(points) == 1:
        points = (pointer, *points) if pointer else points
        words = words if pointer else "Drag to here"
    if kind not in ("drag", "scroll"):
        points = points[:1]
    keeps_pointer = not points and kind in ("type", "scroll")
    action = replace(action, words=words, points=points, direction=direction)
    return action, pointer if keeps_pointer else points[-1] if points else None


def _points(given: Json) -> tuple[Point, ...]:
    """None at all if one cannot be read, since the others could then be taken for it."""
    path = given.get("path")
    if isinstance(path, list):
        values = path[:: len(path) // _MOST_POINTS + 1] + path[-1:] * (len(path) >= _MOST_POINTS)
    else:
        values = []
        for key in _POINTS:
            if isinstance(key, str):
                values += [given[key]] if given.get(key) is not None else []
            elif key[0] in given:
                values.append([given[key[0]], given[key[1]]] if key[1] in given else given[key[0]])
    points = [point for value in values if (point := _point(value))]
    return tuple(points) if len(points) == len(values) else ()


def _point(value: Any) -> Point | None:
    """From two numbers, or the middle of a box of four. Either may be spelt inside a text."""
    if isinstance(value, dict):
        value = [value.get("x"), value.get("y")]
    elif isinstance(value, str):
        value = _NUMBER.findall(value[:200])
    if not isinstance(value, list | tuple) or len(value) not in (2, 4):
        return None
    numbers = [number for each in value if (number := _number(each)) is not None]
    if len(numbers) != len(value):
        return None
    return (numbers[0] + numbers[-2]) / 2, (numbers[1] + numbers[-1]) / 2


def _number(value: Any) -> float | None:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and abs(value) < _LARGEST else None


def _direction(call: Call) -> str:
    """OpenAI counts a scroll downwards. The wheel of pyautogui and Qwen counts upwards."""
    given = call.arguments
    named = str(given.get("scroll_direction", given.get("direction"))).lower()
    if named in DIRECTIONS:
        return named
    across, down = (_number(given.get(key)) or 0 for key in ("scroll_x", "scroll_y"))
    wheel = _number(_first(given, "pixels", "clicks", "page")) or 0
    if call.verb == "hscroll":
        across = wheel if call.tool == PYAUTOGUI else 0  # Qwen's tool does not say which way
    elif wheel:
        down = -wheel
    if abs(across) > abs(down):
        return "right" if across > 0 else "left"
    return "" if not down else "down" if down > 0 else "up"


def _click_words(words: str, given: Json) -> str:
    button = str(given.get("button")).lower()
    if words == "Click" and button in ("back", "forward"):
        words = f"{button.capitalize()} button"
    elif words == "Click":
        words = _BUTTONS.get(button) or _CLICKS.get(int(_number(given.get("clicks")) or 1), words)
    held = _keys(given)
    return f"{words} with {held}" if held else words


def _typing_words(given: Json) -> str:
    text = _first(given, "text", "content", "message")
    if not isinstance(text, str):
        return f"Press {_keys(given)}" if isinstance(text, list) else "Type"
    return f"Type “{_one_line(text)}”" + (", then Enter" if given.get("press_enter") else "")


def _keys(given: Json) -> str:
    keys = _first(given, "keys", "key", "text")
    if keys is None and given.get("action") == "system_button":
        keys = given.get("button")
    return _one_line("+".join(map(str, keys)) if isinstance(keys, list | tuple) else keys or "")


def _other_words(call: Call) -> str:
    words = _one_line(call.verb.replace("_", " ").capitalize()) or "A call that cannot be read"
    about = _first(call.arguments, "url", "app_name", "text", "content", "status", "command")
    return f"{words}: {_one_line(about)}" if about else words


def _first(given: Json, *keys: str) -> Any:
    return next((given[key] for key in keys if given.get(key) is not None), None)


def _one_line(value: object) -> str:
    text = str(value)
    return text[:_LONGEST_TEXT].replace("\n", "↵") + ("…" if len(text) > _LONGEST_TEXT else "")

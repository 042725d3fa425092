"""GUI agents' traces: each maker's actions, the screenshot they were taken on, and their scale."""

import base64
import json
import random
from pathlib import Path

import pytest

from prefdesk.domain.task import Task, Trajectory
from prefdesk.media.screens.actions import is_gui_trace
from prefdesk.media.screens.scales import Scales
from prefdesk.media.screens.trace import screens_of
from prefdesk.store.store import Store
from support.media import line, write_image

SIZE = (800, 500)


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"function": function}]}


def says(text):
    return {"role": "assistant", "content": text}


def shot(name, role="tool"):
    return {"role": role, "content": [{"type": "image_url", "image_url": {"url": name}}]}


def qwen(name="computer_use", **arguments):
    return says(f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>")


def drawn(*messages, tools=None, system="Help.", meta=None):
    """Each action's words, and its places in pixels under each assumption."""
    prompt = [{"role": "system", "content": system}, shot("start", "user")]
    task = Task(prompt, tools, ({"meta": meta or {}},))
    trajectory = Trajectory(task.id, {"messages": list(messages)})
    assert is_gui_trace(trajectory)
    actions = [action for screen in screens_of(task, trajectory) for action in screen.actions]
    scales = Scales(task, trajectory, actions)
    return [
        (action.words, {p.assumption: in_pixels(p.points) for p in scales.place(action, SIZE)})
        for action in actions
    ]


def in_pixels(points):
    return [(round(x * SIZE[0]), round(y * SIZE[1])) for x, y in points]


HERE = {"": [(400, 100)]}
PATH = {"": [(400, 100), (80, 250)]}
EITHER = {"if pixels": [(500, 200)], "if 0–1000": [(400, 100)]}


@pytest.mark.parametrize(
    ("message", "words", "places"),
    [
        (
            call("computer", action="left_click", coordinate=[400, 100], text="shift"),
            "Click with shift",
            HERE,
        ),
        (
            call(
                "computer",
                action="left_click_drag",
                start_coordinate=[400, 100],
                coordinate=[80, 250],
            ),
            "Drag",
            PATH,
        ),
        (
            call("computer", action="scroll", coordinate=[400, 100], scroll_direction="up"),
            "Scroll up",
            HERE,
        ),
        (call("computer", action="type", text="hi\n"), "Type “hi↵”", {}),
        (call("computer", type="click", button="right", x=400, y=100), "Right click", HERE),
        (
            call("computer", type="drag", path=[{"x": 400, "y": 100}, {"x": 80, "y": 250}]),
            "Drag",
            PATH,
        ),
        (
            call("computer", type="scroll", x=400, y=100, scroll_x=0, scroll_y=30),
            "Scroll down",
            HERE,
        ),
        (
            call("computer", actions=[{"type": "keypress", "keys": ["CTRL", "L"]}]),
            "Press CTRL+L",
            {},
        ),
        (
            call("type_text_at", x=500, y=200, text="a", press_enter=True),
            "Type “a”, then Enter",
            HERE,
        ),
        (call("drag_and_drop", x=500, y=200, destination_x=100, destination_y=500), "Drag", PATH),
        (says("Action: click(start_box='<|box_start|>(500,200)<|box_end|>')"), "Click", EITHER),
        (
            says("Thought: no.\nAction: left_double(point='<point>500 200</point>')"),
            "Double click",
            EITHER,
        ),
        (says("Action: click(start_box='[490, 190, 510, 210]')"), "Click", EITHER),
        (qwen(action="scroll", coordinate=[500, 200], pixels=-5), "Scroll down", EITHER),
        (call("click", x=900, y=200), "Click", {"if 0–1000": [(720, 100)]}),
        (says("```python\npyautogui.click(400, 100, clicks=2)\n```"), "Double click", HERE),
        (says("# pyautogui.click(1, 1)\npyautogui.click(x=0.5, y=0.2)"), "Click", HERE),
        (
            says("<think>pyautogui.click(1, 1)</think>pyautogui.scroll(3, 400, 100)"),
            "Scroll up",
            HERE,
        ),
        (says("mobile.swipe(from_coord=[0.5, 0.2], to_coord=[0.1, 0.5])"), "Swipe", PATH),
        (call("python", code="pyautogui.hotkey('ctrl', 'c')"), "Press ctrl+c", {}),
        (says("pyautogui.write('pyautogui.click(1, 1)')"), "Type “pyautogui.click(1, 1)”", {}),
    ],
)
def test_each_makers_action_is_read_and_placed(message, words, places):
    assert drawn(message) == [(words, places)]


def test_the_pointer_is_followed_only_while_it_is_known():
    code = "moveTo(400, 100) click() dragTo(80, 250) move(320,-150) click(x, y) click()"
    calls = ("pyautogui." + each for each in code.replace(") ", ")\n").split("\n"))
    places = [places for _, places in drawn(says("\n".join(calls)))]
    assert places == [HERE, HERE, PATH, HERE, {}, {}]


def test_a_declared_display_or_the_tasks_meta_settles_the_scale():
    anthropic = call("computer", action="left_click", coordinate=[800, 200])
    declared = {"type": "computer_20250124", "name": "computer"}
    tools = [declared | {"display_width_px": 1600, "display_height_px": 1000}]
    assert drawn(anthropic, tools=tools) == [("Click", HERE)]
    tools = [{"type": "computer_use_preview", "display_width": 1600, "display_height": 1000}]
    assert drawn(call("computer", type="click", x=800, y=200), tools=tools) == [("Click", HERE)]

    click = qwen(action="left_click", coordinate=[500, 200])
    assert drawn(click, tools=tools) == [("Click", EITHER)]  # another side's tool
    assert drawn(click, system="* The screen's resolution is 1000x1000.") == [("Click", HERE)]
    assert drawn(click, meta={"coordinates": "0-1000"}) == [("Click", HERE)]
    assert drawn(anthropic, meta={"coordinates": [1600, 1000]}) == [("Click", HERE)]


def test_a_point_beyond_the_screenshot_puts_the_others_in_doubt():
    clicks = (call("computer", action="left_click", coordinate=[x, 100]) for x in (400, 1400))
    assert drawn(*clicks) == [("Click", {"if pixels": [(400, 100)]}), ("Click", {})]


def test_an_action_is_on_the_last_whole_screenshot_before_it():
    click = call("computer", action="left_click", coordinate=[1, 2])
    zoom = call("computer", action="zoom", region=[0, 0, 9, 9])
    messages = [click, shot("one"), zoom, shot("close-up"), click, shot("two"), says("Done")]
    trajectory = Trajectory("t", {"messages": messages})
    screens = screens_of(Task("Go"), trajectory)
    assert [(s.media, s.place, [a.words for a in s.actions]) for s in screens] == [
        ("", None, ["Click"]),
        ("one", (1, 0), ["Zoom"]),
        ("close-up", (3, 0), []),
        ("one", (1, 0), ["Click"]),
        ("two", (5, 0), []),
    ]
    first = screens_of(Task([shot("old", "user"), says("Hm"), shot("new", "user")]), trajectory)[0]
    assert (first.media, first.place) == ("new", None)


def test_makers_own_messages_are_read_once_imported(project, tmp_path):
    png = base64.b64encode(Path(write_image(tmp_path / "a.png", SIZE)).read_bytes()).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png}}
    click = {"action": "left_click", "coordinate": [400, 100]}
    anthropic = [
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": [image]}],
        },
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "2", "name": "computer", "input": click}],
        },
    ]
    output = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{png}"}
    openai = [
        {"type": "computer_call_output", "call_id": "1", "output": output},
        {"type": "computer_call", "call_id": "2", "action": {"type": "click", "x": 400, "y": 100}},
    ]
    gemini = [
        {"role": "user", "parts": [{"inline_data": {"mime_type": "image/png", "data": png}}]},
        {
            "role": "model",
            "parts": [{"function_call": {"name": "click_at", "args": {"x": 500, "y": 200}}}],
        },
    ]
    project.add([line("Go", "messages", [anthropic, openai, gemini])])
    with Store(project.folder) as store:
        trajectories = store.task_data(Task("Go").id).by_id.values()
    places = []
    for trajectory in trajectories:
        (screen,) = screens_of(None, trajectory)
        (placing,) = Scales(None, trajectory, screen.actions).place(screen.actions[0], SIZE)
        places.append({placing.assumption: in_pixels(placing.points)})
    assert places == [HERE] * 3


@pytest.mark.parametrize(
    "message", [says("Click it."), says("Action: search(query='x')"), call("type", text="a")]
)
def test_other_traces_are_left_to_the_text_viewer(message):
    assert not is_gui_trace(Trajectory("t", {"messages": [message, shot("chart")]}))


def test_any_arguments_give_places_on_the_picture_or_none():
    rng = random.Random(0)
    values = [None, True, 3, 0.5, -1, 10**400, "7", "x", [], [1], [2, 3], [[1, 2]], {}, [{}, 1]]
    keys = [
        "coordinate",
        "x",
        "y",
        "path",
        "text",
        "keys",
        "clicks",
        "pixels",
        "button",
        "direction",
        "actions",
        "start_box",
    ]
    verbs = ["click", "drag", "scroll", "type", "key", "swipe", "hscroll", "wait"]
    for _ in range(500):
        given = {key: rng.choice(values) for key in rng.sample(keys, 4)}
        verb = rng.choice(verbs)
        code = ", ".join(f"{key}={value!r}" for key, value in given.items())
        messages = call("computer", action=verb, **given), says(f"pyautogui.{verb}({code})")
        for _, places in drawn(*messages, meta={"coordinates": rng.choice(values)}):
            points = [point for each in places.values() for point in each]
            assert all(0 <= x <= SIZE[0] and 0 <= y <= SIZE[1] for x, y in points)

"""A GUI agent's trace on the Label page: its screenshots, its drawn actions, and marks on them."""

import json

import pytest
from PySide6.QtGui import QColor

from prefdesk.domain.region import Region
from prefdesk_app.viewers.screens.canvas import INK
from support.media import line, write_image
from support.mouse import drag, on_picture, select, settle

COLOURS = ["#ffe0e0", "#e0ffe0", "#e0e0ff"]


@pytest.fixture
def trace(tmp_path):
    def make(colours, ending):
        messages = []
        for number, colour in enumerate(colours):
            path = write_image(tmp_path / f"{colour[1:]}.png", (1000, 600), colour)
            arguments = json.dumps(
                {"action": "left_click", "coordinate": [200 + 300 * number, 450]}
            )
            call = {"function": {"name": "computer", "arguments": arguments}}
            messages += [
                {"role": "tool", "content": [{"type": "image_url", "image_url": {"url": path}}]},
                {"role": "assistant", "content": f"I click number {number}.", "tool_calls": [call]},
            ]
        return [*messages, {"role": "assistant", "content": ending}]

    return make


@pytest.fixture
def opened(label, trace, until):
    """The page, and the sides with three screens and with two."""
    traces = [trace(COLOURS, "Done"), trace(COLOURS[:0:-1], "Gave up")]
    page = label(line("Go", "messages", traces), line("Next", "text", ["one", "two"]))
    long, short = sorted(page.stage.sides, key=lambda side: side.trajectory.reply)
    until(lambda: long.screens.canvas.picture and short.screens.canvas.picture)
    return page, long, short


def colour_at(canvas, x, y):
    (point,) = on_picture(canvas, (x, y))
    return canvas.grab().toImage().pixelColor((point * canvas.devicePixelRatio()).toPoint())


def is_inked(canvas, x, y):
    return abs(colour_at(canvas, x, y).green() - INK.green()) < 70


def test_keys_step_through_screens_and_each_click_is_on_the_one_it_was_made_on(
    opened, press, until
):
    page, long, short = opened
    canvas = long.screens.canvas
    for number, colour in enumerate(COLOURS):
        until(
            lambda colour=colour: canvas.picture and colour_at(canvas, 0.5, 0.1) == QColor(colour)
        )
        assert [is_inked(canvas, x, 0.75) for x in (0.2, 0.5, 0.8)] == [
            n == number for n in range(3)
        ]
        assert long.view.first_visible_step() == 2 * number + 1
        press(".")
    press(",")
    assert (long.screens.index, short.screens.index) == (1, 1)
    page.stage.turn_to(short)
    press("L", ",")
    assert (long.screens.index, short.screens.index) == (1, 0)
    drag(long.screens.strip, long.screens.strip.tile(0).center())
    assert long.screens.index == 0 and page.stage.side is long
    press("End")
    assert long.screens.index == 2

    press("Ctrl+G")
    settle()
    assert not canvas.isVisible() and long.view.height() == long.viewer.height()
    press("2")
    settle()
    assert all(side.view.isVisible() and not side.screens for side in page.stage.sides)
    assert {side.view.toPlainText() for side in page.stage.sides} == {"one", "two"}


def test_steps_spans_and_boxes_are_marked_and_a_drawing_stays_with_its_screen(
    opened, project, press, until
):
    page, long, short = opened
    viewer = long.screens
    select(long.view, "click number", step=1)
    press("G")
    press("J", "J")
    assert (viewer.index, short.screens.index) == (1, 0)
    press("B")
    until(lambda: viewer.canvas.picture)
    drag(viewer.canvas, *on_picture(viewer.canvas, (0.1, 0.1), (0.3, 0.5)))
    press(".")
    assert viewer.canvas.pending is None and page.region_tools.unmarked() == [
        f"box on {long.letter}"
    ]
    press(",")
    assert viewer.canvas.pending is not None
    press("B", ".")
    assert not viewer.canvas.regions and set(viewer.strip.marks) == {0, 1}
    press("Ctrl+Left", "Ctrl+Right")
    assert viewer.index == 1 and len(viewer.canvas.regions) == 1

    viewer.show_heatmap([(Region(step=1), 1.0), (Region(step=5, span=(0, 7)), -1.0)])
    assert viewer.strip.heat == {0: 1, 2: -1} and len(long.view.heatmap) == 2
    press("2")
    assert [j["region"] for j in project.judgements() if "region" in j] == [
        {"step": 1, "span": [2, 14]},
        {"step": 3},
        {"step": 2, "box": [0.1, 0.1, 0.3, 0.5]},
    ]


def test_a_box_is_drawn_by_keyboard_on_the_screen_on_show(opened, project, press, until):
    press(".", "Ctrl+D")
    until(opened[0].stage.selection)
    press("B", "2")
    (region,) = (j["region"] for j in project.judgements() if "region" in j)
    assert region["step"] == 2 and "box" in region


def test_selecting_by_keyboard_turns_only_its_own_side_s_screen(opened, press):
    own, other = (side.screens for side in opened[0].stage.sides)
    settle()
    before = other.index
    press("Ctrl+A", *["Down"] * 8)
    settle()
    assert (own.index, other.index) == (len(own.screens) - 1, before)


def test_the_prompts_screenshot_shows_a_click_of_unknown_scale_as_a_guess(label, until, tmp_path):
    picture = {
        "type": "image_url",
        "image_url": {"url": write_image(tmp_path / "a.png", (800, 600))},
    }
    replies = ["Action: click(start_box='(500,200)')", "I cannot."]
    page = label(line([{"role": "user", "content": [picture]}], "text", replies))
    (viewer,) = (side.screens for side in page.stage.sides if side.screens)
    canvas = viewer.canvas
    until(lambda: canvas.picture)
    assert "guesses" in canvas.captions()[0] and canvas.target is None
    drag(canvas, *on_picture(canvas, (0.1, 0.1), (0.3, 0.5)))
    assert page.stage.selection() is None and "takes no box" in canvas.captions()[1]


def test_a_damaged_screenshot_leaves_only_skip(project, label, trace, until):
    project.add([line("Go", "messages", [trace(COLOURS, "Done"), trace(COLOURS, "No")])])
    min(path for path in (project.folder / "media").rglob("*.png")).write_bytes(b"no picture")
    page = label()
    until(lambda: page.stage.problem and "a_better" not in page.handlers())
    assert "skip" in page.handlers()

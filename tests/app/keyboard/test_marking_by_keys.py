"""Marking, tagging and adjusting regions with key events and nothing else."""

import pytest
from PySide6.QtWidgets import QApplication

from prefdesk_app.keyboard.actions import rebind
from prefdesk_app.pages.label.dialogs import TagDialog
from prefdesk_app.viewers.drawing import DrawingCanvas
from support.data import pair
from support.media import line, write_gif, write_image
from support.mouse import settle

REPLY = "## A title\n\nThe **quick** fox, it jumps. Dogs sleep.\nThey snore.\n\n```py\nx == 1\n```"


def selected(page):
    side = page.stage.side
    region = side.viewer.selection()
    if region is None or region.span is None:
        return region and f"step {region.step}"
    steps = side.trajectory.steps
    return steps[region.step].parts[region.locate(steps)].text[slice(*region.span)]


@pytest.fixture
def follow(press):
    """Presses keys, and checks what each leaves selected."""

    def check(page, *pairs):
        for key, wanted in pairs:
            press(key)
            assert selected(page) == wanted, key

    return check


def regions(project):
    return [j["region"] for j in project.judgements() if j["kind"] == "mark"]


def picture_on_show(page):
    canvases = page.stage.side.viewer.findChildren(DrawingCanvas)
    return next((canvas.picture for canvas in canvases), None)


def test_a_selection_moves_extends_and_widens(label, follow):
    page = label(line("Q", "text", [REPLY]))
    follow(
        page,
        ("Shift+Right", "A"),
        ("Down", "A title"),
        ("Right", "A"),
        ("Right", "title"),
        ("Right", "The"),
        ("Right", "quick"),
        ("Right", "fox"),
        ("Shift+Right", "fox,"),
        ("Shift+Right", "fox, it"),
        ("Shift+Left", "fox,"),
        ("Ctrl+U", "fox,"),
        ("Shift+Left", "quick** fox,"),
        ("Alt+Shift+Right", "uick** fox,"),
        ("Ctrl+A", "The **quick** fox, it jumps."),
        ("Shift+Down", "The **quick** fox, it jumps. Dogs sleep."),
        ("Shift+Up", "The **quick** fox, it jumps."),
        ("Down", "Dogs sleep."),
        ("Alt+Down", "They snore."),
        ("Alt+Shift+Up", "The **quick** fox, it jumps. Dogs sleep.\nThey snore."),
        ("Alt+Down", "py"),
        ("Alt+Down", "x == 1"),
        ("Alt+Down", "x == 1"),
        ("Up", "py"),
        ("Up", "They snore."),
        ("Left", "snore"),
        ("Alt+Left", "e"),
        ("Alt+Left", "r"),
        ("Left", "snore"),
        ("Left", "They"),
        ("Left", "sleep"),
        ("Ctrl+A", "Dogs sleep."),
        ("Ctrl+A", "The **quick** fox, it jumps. Dogs sleep."),
        ("Ctrl+A", "The **quick** fox, it jumps. Dogs sleep.\nThey snore."),
        ("Ctrl+A", "step 0"),
        ("Esc", None),
    )


def test_a_formula_is_taken_whole_and_a_table_by_its_cells(label, follow, until):
    text = "So $x + y$ holds.\n\n$$\na. B\n= c\n$$\n\n"
    text += "| k | v |\n|---|---|\n| one two | three |\n\nEnd."
    page = label(line("Q", "text", [text]))
    until(lambda: "\ufffc" in page.stage.side.view.document().toRawText())
    follow(
        page,
        ("Shift+Right", "So"),
        ("Shift+Right", "So $x + y$"),
        ("Shift+Left", "So"),
        ("Right", "$x + y$"),
        ("Right", "holds"),
        ("Alt+Down", "So $x + y$ holds."),
        ("Down", "$$\na. B\n= c\n$$"),
        ("Down", "k"),
        ("Down", "v"),
        ("Down", "one two"),
        ("Shift+Right", "one two | three"),
        ("Shift+Left", "one two"),
        ("Right", "one"),
        ("Right", "two"),
        ("Right", "three"),
        ("Right", "End"),
        ("Alt+Up", "one two | three"),
    )


def test_in_right_to_left_text_left_is_onwards(label, follow):
    page = label(line("Q", "text", ["אחת שתיים שלוש"]))
    follow(
        page,
        ("Shift+Left", "אחת"),
        ("Left", "שתיים"),
        ("Shift+Left", "שתיים שלוש"),
        ("Right", "אחת"),
    )


def test_spans_are_marked_tagged_adjusted_and_linked(project, label, press, qtbot):
    page = label(pair("Q", "One two. Three four.", "One two. Three five."), tags=["Rude", "Wrong"])
    one, other = (side.id for side in page.stage.sides)
    press("Shift+Right", "B", "T")
    qtbot.waitUntil(page.findChild(TagDialog).tag.hasFocus)
    press("2", "Tab", *"WHY", "Ctrl+Return")
    qtbot.waitUntil(lambda: QApplication.activeWindow() is page.window())
    press("Shift+Right", "M")  # the active region grows by a word
    press("Down", "Down", "G", "C", "W", "Down", "C", "2")
    bad, good = (j for j in project.judgements() if j["kind"] == "mark")
    assert (bad["on"], bad["region"]["span"], bad["tag"], bad["note"]) == (
        one,
        [0, 7],
        "Wrong",
        "why",
    )
    assert (good["on"], good["region"]["span"]) == (one, [9, 20])
    (link,) = (j for j in project.judgements() if "region_a" in j)
    assert (link["a"], link["region_a"]["span"]) == (one, [9, 20])
    assert (link["b"], link["region_b"]["span"]) == (other, [0, 8])


def test_the_arrows_change_no_item_until_selecting_has_ended(project, label, press):
    page = label(pair("Q1"), pair("Q2"), pair("Q3"))
    press("3")
    task = page.session.current.task.id
    press("Shift+Left", "Left", "Left", "Right", "Right", "B", "Left", "Left")
    assert page.session.current.task.id == task
    assert "←→ word" in page.region_tools.hint.text()
    press("Esc", "Left")
    assert page.session.current.task.id != task
    press("Right", "Ctrl+A", "3", "Left")  # an answer ends it too
    assert page.session.current.task.id == task
    assert project.stats()["judgements"] == {"preference": 2, "mark": 1}


def test_a_selection_key_can_be_changed(label, follow):
    page = label(line("Q", "text", ["one two three"]))
    commands = page.window().commands
    assert rebind(commands, "select_right", "F7") == []
    follow(page, ("Shift+Right", "one"), ("Right", "one"), ("F7", "two"))
    assert "F7" in page.region_tools.hint.text()
    assert rebind(commands, "select_right", "Right") == []
    assert commands["forward"].shortcut().toString() == "Right"


def test_keys_unfold_and_scroll_to_what_they_select(label, press, follow):
    body = "\n\n".join(f"Sentence {n} is {'very ' * 60}long." for n in range(200))
    page = label(line("Q", "text", [f"<think>Hm. Let me see.</think>{body}"]))
    view = page.stage.side.view
    follow(page, ("Shift+Right", "Sentence"), ("Left", "see"), ("Up", "Let me see."))
    follow(page, *(("Down", sentence) for sentence in body.split("\n\n")[:100]))
    settle()
    assert view.viewport().rect().contains(view.cursorRect())
    press("Esc", *["Down"] * 6, "Shift+Down")  # it starts again from what is in view
    assert 99 < int(selected(page).split()[1]) < 130


def test_keys_go_through_a_trace_and_mark_a_run_of_steps(project, label, press, follow):
    call = {"function": {"name": "f", "arguments": '{"city": "Oslo"}'}}
    trace = [
        {"role": "assistant", "content": "Hm", "tool_calls": [call]},
        {"role": "tool", "content": "Rain. " + "Wet. " * 60},
        {"role": "assistant", "content": "It rains."},
    ]
    page = label(line("Q", "messages", [trace]))
    follow(page, ("Shift+Right", "Hm"), ("Shift+Right", "Hm"), ("Right", "city"), ("Right", "Oslo"))
    follow(page, ("Right", "Rain"), ("J", "step 2"), ("Right", "It"), ("K", "step 1"))
    press("Shift+Up", "Shift+Down", "Shift+Down", "B", "Return")
    assert regions(project) == [{"step": 1}, {"step": 2}]


def test_a_box_is_made_moved_resized_and_adjusted(project, label, press, until, tmp_path):
    page = label(line("Draw", "image", [write_image(tmp_path / "a.png", (200, 80))]))

    def pixels(box):
        return [round(v * size) for v, size in zip(box, (200, 80) * 2, strict=True)]

    press("Ctrl+D")  # it may not have loaded yet
    until(lambda: page.stage.selection())
    assert pixels(page.stage.selection()[1].box) == [75, 30, 125, 50]
    press("Right", "Up", "Alt+Left", "Shift+Down", "Alt+Shift+Right", "Ctrl+U", "Shift+Left")
    press("Ctrl+D")  # it must not replace what took work
    assert pixels(page.stage.selection()[1].box) == [74, 25, 130, 50]
    press("B", *["Down"] * 10, "M", "Return")
    assert [pixels(region["box"]) for region in regions(project)] == [[74, 55, 130, 80]]


def test_a_box_on_a_clip_takes_a_range_and_is_linked(project, label, press, until, tmp_path):
    page = label(line("Move", "video", [write_gif(tmp_path / f"{n}.gif", n) for n in (20, 30)]))
    until(lambda: all(side.viewer.canvas.picture for side in page.stage.sides))
    press("Ctrl+D", *"," * 30, ".", "I", ".", ".", "O", "Alt+Right", "C")
    press("W", "Ctrl+D", "C", "3")
    (link,) = (j for j in project.judgements() if "region_a" in j)
    assert link["region_a"] == {"box": [25 / 64, 0.375, 41 / 64, 0.625], "time": [0.1, 0.4]}
    assert link["region_b"] == {"box": [0.375, 0.375, 0.625, 0.625], "time": [0.3, 0.4]}


def test_a_box_is_drawn_on_any_picture_in_a_trace(project, label, press, until, tmp_path):
    def showing(colour):
        url = write_image(tmp_path / f"{colour}.png", (200, 80), colour)
        parts = [{"type": "text", "text": colour}, {"type": "image_url", "image_url": {"url": url}}]
        return {"role": "assistant", "content": parts}

    page = label(line("Q", "messages", [[showing("red"), showing("blue")]]))
    for step in (0, 1):
        press("Ctrl+D")
        until(lambda: page.stage.selection())
        assert page.stage.selection()[1].step == step
    press("Left", "B", "Esc", "Esc")
    assert page.stage.side.shows_text
    press("Ctrl+Right")
    until(lambda: picture_on_show(page))
    press("Shift+Right", "M", "Return")
    assert regions(project) == [{"step": 1, "box": [0.35, 0.375, 0.625, 0.625]}]

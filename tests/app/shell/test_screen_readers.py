"""What a screen reader is given: names, states and announcements, all through QAccessible."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QColor
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QCheckBox,
    QComboBox,
    QDialog,
    QLineEdit,
    QTabBar,
    QWidget,
)

from prefdesk.demo import make_demo
from prefdesk.runs.scheduler import queue
from prefdesk.runs.state.record import Rollout
from prefdesk_app.pages.runs.new_run.dialog import NewRunDialog
from prefdesk_app.pages.runs.new_run.memory_estimate import MemoryEstimate
from prefdesk_app.theme import colours
from prefdesk_app.transfer.import_dialog import ImportDialog
from prefdesk_app.widgets import accessibility
from prefdesk_app.widgets.basics import button, column, fill
from support.audio import write_audio
from support.data import kind_pairs, pair
from support.forms import shown
from support.imports import write_csv
from support.media import line, write_gif, write_image
from support.mouse import settle
from support.policies import pattern, save_reward
from support.supervised import ended_run, opened
from support.sweeps import by_samples_and_seed, planted_sweep

TEXT = QAccessible.Text


def heard(widget, text=TEXT.Description):
    return QAccessible.queryAccessibleInterface(widget).text(text)


def nameless(root):
    """Each control that takes the focus and has no word in its name, with where it lies."""
    found = set()
    for widget in root.findChildren(QWidget):
        takes_focus = widget.focusPolicy() != Qt.FocusPolicy.NoFocus and not widget.focusProxy()
        is_unused = isinstance(widget, QAbstractButton | QTabBar) and not widget.isVisible()
        is_drop_down = widget.window().inherits("QComboBoxPrivateContainer")
        # A hidden button may not have its words yet, and a combo box's list is a part of it.
        if not takes_focus or is_unused or is_drop_down:
            continue
        name = heard(widget, TEXT.Name)
        if isinstance(widget, QComboBox):  # on Linux its value takes the place of its name
            name = widget.accessibleName() if widget.accessibleName() in heard(widget) else ""
        if not any(map(str.isalnum, name)):
            found.add(f"{place_of(widget)} {name!r}")
    return found


def place_of(widget):
    parent = widget.parentWidget()
    return (f"{place_of(parent)} > " if parent else "") + type(widget).__name__


class Walk:
    """Gathers the nameless controls of whatever the window shows, on each of its tabs."""

    def __init__(self, window):
        self.window = window
        self.nameless = set()

    def look(self):
        settle()
        dialogs = filter(QWidget.isVisible, self.window.findChildren(QDialog))
        front = next(dialogs, self.window)
        self.nameless |= nameless(front)
        for bar in filter(QWidget.isVisible, front.findChildren(QTabBar)):
            for index in reversed(range(bar.count())):
                bar.setCurrentIndex(index)
                settle()
                self.nameless |= nameless(bar.parentWidget())

    def page(self, *actions):
        for action in actions:
            assert self.window.commands[action].isEnabled(), action
            self.window.commands[action].trigger()
            self.look()

    def dialogs(self, *actions):
        for action in actions:
            self.page(action)
            self.close_dialog()

    def close_dialog(self):
        shown(self.window, QDialog).reject()
        settle()


@pytest.fixture
def spoken(monkeypatch):
    """The announcements that reach Qt, which has no way to listen from Python."""
    messages = []

    class Listener:
        def updateAccessibility(event):
            messages.append(event.message())
            QAccessible.updateAccessibility(event)

    monkeypatch.setattr(accessibility, "QAccessible", Listener)
    return messages


def test_the_walk_finds_a_control_with_no_name(prepared, qtbot):
    combo = QComboBox()
    combo.addItem("A value")
    form = fill(
        QWidget(), column(QLineEdit("A value"), combo, button("×", print), button("Go", print))
    )
    qtbot.addWidget(form)
    form.show()
    assert len(nameless(form)) == 3


def test_the_sample_s_pages_and_dialogs_name_their_controls(open_window, until, tmp_path):
    walk = Walk(open_window())
    window = walk.window
    walk.look()
    walk.dialogs("new", "join", "keys", "about")
    window.open_project(make_demo(tmp_path / "sample"))
    workspace, media = window.workspace, set()
    walk.page("find", "next_step", "bad")
    walk.dialogs("tag", "correct", "criterion", "settings", "annotator", "backups", "team")
    walk.dialogs("share", "export", "import_hub")
    for _ in range(6):  # as far as the clips
        media.add(workspace.label.session.current.sides[0].medium)
        walk.page("skip")
    assert media == {"text", "image", "clip"}
    rows = [["Question", "Left", "Right", "Vote"], ["Why?", "So.", "Thus.", "1"]]
    workspace.transfers.import_files([write_csv(tmp_path / "votes.csv", rows)])
    until(lambda: window.findChild(ImportDialog))
    walk.look()
    walk.close_dialog()
    walk.page("rubrics_page", "quality_page", "rewards_page", "browse_page")
    until(lambda: workspace.browse.open_row.click() or workspace.browse.reader.isVisible())
    walk.look()
    assert not walk.nameless, "\n".join(sorted(walk.nameless))


def test_the_tools_for_reading_name_their_controls(label, until, tmp_path):
    svg = '```svg\n<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="9"/>\n```'
    replies = [f"# One\n\n{svg.format(n)}\n\n# Two\n\n" + "More.\n\n" * 200 for n in (8, 9)]
    picture = {"type": "image_url", "image_url": {"url": write_image(tmp_path / "a.png")}}
    click = {"name": "computer", "arguments": '{"action": "left_click", "coordinate": [5, 5]}'}
    trace = [
        {"role": "tool", "content": [picture]},
        {"role": "assistant", "content": "I click.", "tool_calls": [{"function": click}]},
    ]
    recordings = [str(write_audio(tmp_path / f"{n}.wav", rate=n)) for n in (8000, 16_000)]
    page = label(
        line("Draw", "text", replies) | {"reference": "A square"},
        line("Go", "messages", [trace, [*trace, {"role": "assistant", "content": "Done"}]]),
        line("Say it", "audio", recordings),
        show=["reference"],
    )
    walk = Walk(page.window())
    until(walk.window.commands["preview"].isEnabled)
    walk.dialogs("preview", "compare_code")
    walk.page("outline")
    QApplication.activePopupWidget().close()
    walk.page("skip")
    assert page.stage.side.screens
    walk.page("skip")
    assert page.stage.side.viewer.has_time
    assert not walk.nameless, "\n".join(sorted(walk.nameless))


def test_runs_and_their_forms_name_their_controls(project, open_window, press, until, monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    monkeypatch.setattr(MemoryEstimate, "follow", lambda *_: None)  # which would load torch
    project.add(kind_pairs(10))
    save_reward(project, pattern("kind"))
    planted_sweep(project, {"samples": [2, 8], "seed": [0]}, by_samples_and_seed, reward="mine")
    with opened(project, ended_run(project, "alone", reward="mine")) as run:
        run.add_step(1, {"reward": 1}, [Rollout("t", "Q", "Fine", 1)])
    walk = Walk(open_window(project.folder))
    workspace = walk.window.workspace
    walk.page("rewards_page", "runs_page")
    until(lambda: workspace.runs.detail.view and walk.window.commands["note_run"].isEnabled())
    walk.look()
    walk.dialogs("rename_run", "note_run", "delete_run", "deleted_runs", "evaluate_runs")
    walk.dialogs("slurm_profiles")
    walk.page("new_run")
    form = shown(walk.window, NewRunDialog)
    for recipe in ("reward", "grpo"):
        form.recipes.choose(recipe)
        walk.look()
    walk.close_dialog()
    walk.page("runs_table")
    until(workspace.runs.group.isVisible)
    walk.look()
    assert not walk.nameless, "\n".join(sorted(walk.nameless))


def test_a_selection_a_mark_and_an_answer_are_announced(label, press, spoken):
    page = label(pair("Q", "It is wrong. One", "It is wrong. Two"), pair("Next"))
    press("Ctrl+A", "B")
    assert spoken[0] == "Selected in A: It is wrong."
    assert set(spoken[1:]) == {"Marked as bad", "Region 1, bad, active: Bad · “It is wrong.”"}
    press("Esc")
    chips = QAccessible.queryAccessibleInterface(page.stage.side.chips)
    assert chips.child(0).text(TEXT.Name) == "Region 1, bad: Bad · “It is wrong.”"
    press("2")
    assert spoken[-1].startswith("Saved: A better, 1 mark")


def test_grades_and_places_say_their_state(label, press, spoken):
    rubric = {"rubric": "r", "criteria": [{"id": "ok", "text": "Is it kind?"}]}
    page = label(rubric, line("Q", "text", "xyz"), rubrics=["r"], compare="rankings")
    press("Q", "Y")
    assert spoken[0] == "Is it kind?, side A: no grade. 0 of 3 graded"
    assert spoken[-1] == "Is it kind?, side B: no grade. 1 of 3 graded" == heard(page.panel.grid)
    press("Left")
    assert spoken[-1] == "Is it kind?, side A: Yes. 1 of 3 graded"
    press("Esc", "2")
    state = "A 2nd, B no place, C no place. The next place goes to B"
    assert spoken[-1] == state == heard(page.board)


def test_a_picture_and_a_timeline_say_their_state(label, press, until, spoken, tmp_path):
    viewer = label(line("Move", "video", [write_gif(tmp_path / "a.gif")])).stage.side.viewer
    until(lambda: viewer.canvas.picture)
    press("Ctrl+D", *"," * 20, "I", ".", "O")
    box = "box from 38% to 62% across, and 38% to 62% down"
    assert spoken[-1] == f"Selected in A: {box}, at 0.00–0.20 s"
    press("G")
    assert heard(viewer.canvas) == f"64 by 48 pixels. Region 1, good, active: {box}"
    settle()
    assert heard(viewer.timeline) == "2.00 seconds long. Region 1, good, active: 0.00–0.20 s"


def test_a_disabled_check_box_is_grey(prepared, qtbot):
    box = QCheckBox("On")
    qtbot.addWidget(box)
    box.setChecked(True)

    def has_colour(name):
        image = box.grab().toImage()
        row = (image.pixelColor(x, image.height() // 2) for x in range(image.width()))
        return QColor(getattr(colours(), name)) in row

    assert has_colour("button")
    box.setEnabled(False)
    assert has_colour("faint") and not has_colour("button")

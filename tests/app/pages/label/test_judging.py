"""Rankings, singles, corrections, settings and keys, through the window."""

import shutil

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QWidget,
)

from prefdesk.demo import make_demo
from prefdesk_app.keyboard.actions import ACTIONS
from prefdesk_app.pages.label.dialogs import CorrectionDialog, GuidelinesDialog
from prefdesk_app.shell.dialogs.project_settings import ProjectSettingsDialog
from prefdesk_app.widgets.shortcuts import ShortcutsDialog
from support.data import pair
from support.media import line
from support.mouse import click, drag, select, settle


def test_a_ranking_by_keys_has_ties_and_needs_every_side(project, label, press):
    page = label(line("Q", "text", "abcdefghi"), compare="rankings", ranking_size=9)
    ids = page.session.current.ids
    press(*"91125679", "Return")
    assert not list(project.judgements()) and "without a place: I" in page.window().message.text()
    press("1", "Return")
    (ranking,) = project.judgements()
    places = [[1, 2, 8], [3], [4], [5], [6], [0, 7]]
    assert ranking["order"] == [[ids[n] for n in tier] for tier in places]
    assert ranking["shown"] == list(ids)


def test_a_ranking_by_dragging_can_be_revised(project, label, press):
    page = label(line("Q", "text", "abc"), compare="rankings")
    board, (a, b, c) = page.board, page.session.current.ids

    def put(side, place):
        settle()
        drag(board, board.tile(side).center(), board.slot(place).center())

    for side, place in ((2, 1), (0, 3), (1, 3)):
        put(side, place)
    click(page.answers["save"])
    assert [j["order"] for j in project.judgements()] == [[[c], [a, b]]]
    press("Left")
    put(0, None)
    assert "Not saved" in page.window().message.text()
    put(0, 1)
    assert [j["order"] for j in project.judgements()] == [[[a, c], [b]]]


def test_singles_take_a_thumb(project, label, press):
    page = label(pair(), compare="none")
    press("Return")
    assert "Nothing to save" in page.window().message.text()
    press("1", "2")
    assert [(j["kind"], j["verdict"], "region" in j) for j in project.judgements()] == [
        ("mark", "good", False),
        ("mark", "bad", False),
    ]


def test_a_correction_changes_only_what_was_typed(project, label, press):
    original = "It\u00a0is 4.\r\nBye"
    page = label(line("Q", "text", [original]))
    for typed, verdict in (("", "accept"), ("No. ", "reject"), ("Well. ", "accept")):
        page.window().commands["correct"].trigger()
        dialog = page.findChildren(CorrectionDialog)[-1]
        QTest.keyClicks(dialog.editor, typed)
        getattr(dialog, verdict)()
        assert len(page.session.current.annotation.details) == (typed == "Well. ")
    page.window().commands["save"].trigger()
    assert [(j["kind"], j["step"], j["text"]) for j in project.judgements()] == [
        ("edit", 0, f"Well. {original}")
    ]


def test_unfinished_work_is_on_disk_before_any_closing(
    project, label, press, open_window, tmp_path, qtbot
):
    project.add({"rubric": "r", "criteria": [{"id": "ok", "text": "OK?"}]})
    page = label(line("Q", "text", ["one", "two", "six"]), compare="rankings", rubrics=["r"])
    side = page.stage.sides[0]
    select(side.view, side.trajectory.reply)
    press("B", "V", "2", "Q", "Y", "Esc", "E")
    QTest.keyClicks(page.findChild(CorrectionDialog).editor, "half a corr")
    before = page.session.current
    assert len(before.annotation.details) == 4 and before.annotation.ranks
    qtbot.waitUntil(lambda: "half a corr" in str(page.window().workspace.store.local("drafts ann")))
    shutil.copytree(project.folder, tmp_path / "as a crash leaves it")
    assert open_window(tmp_path / "as a crash leaves it").workspace.label.session.current == before
    assert not list(project.judgements())


def test_the_settings_dialog_changes_what_is_asked(project, label, press):
    page = label(line("Q", "text", "abc"))
    page.window().commands["settings"].trigger()
    dialog = page.window().findChild(ProjectSettingsDialog)
    QTest.keyClicks(dialog.form.fields["question"].editor, "<b>Kindest</b> first")
    dialog.form.fields["tags"].editor.setPlainText("Rude\n\n Rude \nDull")
    dialog.form.fields["guidelines"].editor.setPlainText("Be **fair**.")
    dialog.form.fields["compare"].set_value("none")
    dialog.form.fields["singles"].set_value("none")
    dialog.accept()
    assert "nothing to label" in dialog.problem.text()
    dialog.form.fields["compare"].set_value("3")
    dialog.accept()
    assert (page.session.current.mode, page.header.question.text()) == (
        "ranking",
        "<b>Kindest</b> first",
    )
    assert project.settings()["tags"] == ["Rude", "Dull"]
    page.window().commands["guidelines"].trigger()
    assert page.findChild(GuidelinesDialog).view.document().toRawText() == "Be fair."


def test_the_guidelines_open_while_grading(label, press):
    rubric = {"rubric": "tone", "criteria": [{"id": "Q1", "text": "Kind?"}]}
    page = label(rubric, pair(), rubrics=["tone"], guidelines="Be fair.")
    press("Q", "F1")
    assert page.findChild(GuidelinesDialog).isVisible()


def test_a_key_is_rebound_taken_from_its_owner_and_remembered(project, label, press):
    window = label(pair("Q1"), pair("Q2")).window()
    press("?")
    shortcuts = window.findChild(ShortcutsDialog)
    click(shortcuts.buttons["tie"])
    QTest.keyClick(shortcuts, Qt.Key.Key_S)
    assert (
        "taken from “Skip”" in shortcuts.message.text()
        and shortcuts.buttons["skip"].text() == "none"
    )
    window.close()
    label()
    press("3", "S")
    assert [j["choice"] for j in project.judgements()] == ["tie"]


def test_the_list_of_keys_fits_the_screen_s_width_and_scrolls_by_key(label, press, until):
    window = label(pair("Q1")).window()
    press("?")
    shortcuts = window.findChild(ShortcutsDialog)
    area = shortcuts.findChild(QScrollArea)
    until(area.verticalScrollBar().maximum)
    assert shortcuts.buttons.keys() == ACTIONS.keys()
    assert area.horizontalScrollBar().maximum() == 0
    QTest.keyClick(shortcuts.focusWidget(), Qt.Key.Key_PageDown)
    assert area.verticalScrollBar().value() > 0


def test_no_two_actions_of_one_mode_share_a_key():
    for mode in ("single", "pair", "ranking"):
        usual = [action for action in ACTIONS.values() if not action.overrides]
        keys = [action.key for action in usual if action.key and mode in action.modes]
        assert len(keys) == len(set(keys))
    assert all(a.key == ACTIONS[a.overrides].key for a in ACTIONS.values() if a.overrides)


def test_every_page_of_the_sample_fits_a_small_screen_and_names_its_controls(
    open_window, press, tmp_path, qtbot
):
    window = open_window(make_demo(tmp_path / "sample"))
    workspace, media = window.workspace, set()
    for key in (*"SSSSSS", "Ctrl+2", "Ctrl+3"):
        media.add(workspace.label.session.current.sides[0].medium)
        press(key)
        settle()
        needed = window.minimumSizeHint()
        assert needed.width() <= 1270 and needed.height() <= 670
    assert media == {"text", "image", "clip"}
    for widget in window.findChildren(QWidget):
        if isinstance(widget, QLineEdit | QComboBox | QPlainTextEdit):
            assert widget.accessibleName()
        elif isinstance(widget, QAbstractButton) and widget.isVisible():
            assert widget.accessibleName() or widget.text()

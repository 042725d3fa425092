import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from prefdesk_app.keyboard.auto_repeat import AutoRepeatFilter
from prefdesk_app.widgets.dialogs import AnnotatorDialog
from prefdesk_app.widgets.shortcuts import ShortcutsDialog
from support.data import everything, pair


@pytest.fixture
def page(project, open_window):
    project.add(pair(f"Q{n}") for n in range(8))
    return open_window(project.folder).workspace.label


def shown(view):
    return view.document().toRawText()


def test_each_key_saves_its_label_and_shows_the_next_pair(project, page, press, qtbot):
    for number, key in enumerate("12345XS"):
        assert f"Q{number}" in shown(page.stage.prompt)
        press(key)
        assert len(list(project.judgements())) == number + 1
    assert [(j["kind"], j.get("choice"), j.get("strength")) for j in project.judgements()] == [
        ("preference", "a", 2),
        ("preference", "a", 1),
        ("preference", "tie", None),
        ("preference", "b", 1),
        ("preference", "b", 2),
        ("preference", "both_bad", None),
        ("skip", None, None),
    ]
    qtbot.waitUntil(lambda: page.header.tally.text().startswith("7 of 8"))


def test_a_click_prefers_the_reply_that_is_on_that_side(project, page):
    right = shown(page.stage.sides[1].view)
    QTest.mouseClick(page.answers["b_better"], Qt.MouseButton.LeftButton)
    task = next(project.tasks())
    texts = {t["id"]: t["text"] for t in task["trajectories"]}
    assert texts[task["judgements"][0]["b"]] == right
    assert not page.answers["b_better"].isChecked()


def test_typing_a_note_labels_nothing_and_the_note_goes_with_the_label(project, page, press):
    press("N")
    QTest.keyClicks(page.note, "1 is x? s")
    assert not list(project.judgements())
    press("Esc", "2", "2")
    assert [j.get("note") for j in project.judgements()] == ["1 is x? s", None]


def test_an_unsent_note_comes_back_with_its_pair_and_sides(project, page, press, open_window):
    press("2", "N")
    QTest.keyClicks(page.note, "A is rude")
    before = page.session.current
    page.window().close()
    again = open_window(project.folder).workspace.label
    assert again.session.current == before and again.note.typed() == "A is rude"
    press("Shift+X")
    assert [j.get("note") for j in project.judgements()] == [None, "A is rude"]
    assert again.note.typed() == "" and "Q2" in shown(again.stage.prompt)


def test_undo_and_going_back(project, page, press):
    press("1", "3", "Ctrl+Z")
    assert "Q1" in shown(page.stage.prompt) and project.stats()["judgements"] == {"preference": 1}
    press("Left")
    assert "Q0" in shown(page.stage.prompt) and page.answers["a_much_better"].isChecked()
    press("5")
    assert "Q1" in shown(page.stage.prompt) and [j["choice"] for j in project.judgements()] == ["b"]


def test_the_end_of_the_queue_says_so_and_can_be_undone(project, page, press):
    press(*"2" * 10)
    assert page.empty.isVisible() and page.empty.title.text() == "Nothing is left to label"
    press("Ctrl+Z")
    assert "Q7" in shown(page.stage.prompt) and project.stats()["judgements"] == {"preference": 7}


def test_a_repeat_that_qt_did_not_flag_is_still_known_by_its_time(page):
    held = AutoRepeatFilter(page, page.window().commands)

    def swallowed(kind, milliseconds):
        event = QKeyEvent(kind, Qt.Key.Key_2, Qt.KeyboardModifier.NoModifier)
        event.setTimestamp(milliseconds)
        return held.eventFilter(page, event)

    down, up = QEvent.Type.ShortcutOverride, QEvent.Type.KeyRelease
    events = [(down, 0), (up, 660), (down, 660), (up, 700), (down, 700), (up, 720), (down, 800)]
    assert [swallowed(*event) for event in events][::2] == [False, True, True, False]


def test_a_held_right_arrow_repeats_only_while_it_moves_a_selection(page, press):
    held = AutoRepeatFilter(page, page.window().commands)

    def swallowed(milliseconds):
        none = Qt.KeyboardModifier.NoModifier
        event = QKeyEvent(QEvent.Type.ShortcutOverride, Qt.Key.Key_Right, none, "", True)
        event.setTimestamp(milliseconds)
        return held.eventFilter(page, event)

    assert not swallowed(0) and swallowed(660)
    press("Shift+Right")
    assert not swallowed(700)


def test_an_arrow_repeats_though_a_mac_counts_it_to_the_keypad(page):
    held, down = AutoRepeatFilter(page, page.window().commands), QEvent.Type.ShortcutOverride
    for milliseconds in (0, 660):
        keypad = Qt.KeyboardModifier.KeypadModifier
        event = QKeyEvent(down, Qt.Key.Key_Down, keypad, "", bool(milliseconds))
        event.setTimestamp(milliseconds)
        assert not held.eventFilter(page, event)


def test_label_keys_do_nothing_on_another_page(project, page, press):
    press("Ctrl+6", "1", "Ctrl+3", "1", "Ctrl+1", "3")
    assert [j["choice"] for j in project.judgements()] == ["tie"]


def test_a_label_that_cannot_be_saved_says_so_and_stays(page, press):
    page.window().workspace.store.db.execute("PRAGMA query_only = ON")
    press("1")
    assert "not saved" in page.problem.title.text() and page.problem.isVisible()
    assert "Q0" in shown(page.stage.prompt)


def test_text_stays_text_and_model_names_are_hidden(project, open_window):
    texts = ["a<b and c>d <img src='x'> &amp;", "<think>List<int> 2*3*4 [x](y)\u00a0🙂"]
    line = pair("<b>bold?</b>", *texts)
    line["trajectories"][0]["model"] = "secret-model"
    project.add(line)
    window = open_window(project.folder)
    page = window.workspace.label
    lines = texts[1].replace("<think>", "▾ Thinking · 4 words\u2029")
    unfinished = lines + "\u2029(It ends inside its thought, and gives no answer)"
    assert {shown(side.view) for side in page.stage.sides} == {texts[0], unfinished}
    assert "<b>bold?</b>" in shown(page.stage.prompt)
    labels = window.findChildren(QLabel)
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    assert not any("secret" in label.text() for label in labels)


def test_traces_show_their_thinking_calls_and_results(project, open_window, press, tmp_path):
    project.import_file(everything(tmp_path))
    page = open_window(project.folder).workspace.label
    assert "\ufffc" in shown(page.stage.prompt) and "▸ TOOLS" in shown(page.stage.prompt)
    press("U")
    seen = ""
    while page.session.current:
        seen += "".join(shown(side.view) for side in page.stage.sides)
        press("S")
    for words in ("Thinking", "Hm.", "Tool call f", '{"n": 1}', "42", "(Empty)"):
        assert words in seen


def test_the_keys_sheet_and_changing_annotator(project, page, press):
    window = page.window()
    press("?")
    annotation = window.findChild(ShortcutsDialog)
    assert "Both bad" in {label.text() for label in annotation.findChildren(QLabel)}
    assert [annotation.buttons[name].text() for name in ("both_bad", "undo")] == ["X", "Ctrl+Z"]
    assert set(annotation.buttons) == set(window.commands)
    annotation.accept()
    window.commands["annotator"].trigger()
    dialog = window.findChild(AnnotatorDialog)
    QTest.keyClicks(dialog.name, "bo\r")
    window.commands["tie"].trigger()
    assert project.stats()["judges"] == {"bo": 1}


def test_a_changed_name_outlasts_the_one_that_the_window_was_started_with(project, page):
    window = page.window()
    window.commands["annotator"].trigger()
    QTest.keyClicks(window.findChild(AnnotatorDialog).name, "bo\r")
    window.commands["close"].trigger()
    window.open_project(project.folder)
    window.commands["tie"].trigger()
    assert project.stats()["judges"] == {"bo": 1}

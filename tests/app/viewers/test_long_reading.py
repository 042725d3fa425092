"""Long replies and long conversations in the window."""

import pytest
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from prefdesk.domain.region import Region
from prefdesk.domain.steps import steps_of
from prefdesk.system.settings import load_settings
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from support.data import pair

REASONING = "\n\n".join(f"({n}) Case {n} holds. " + "So we go on. " * 20 for n in range(1, 101))
PLAIN = f"{REASONING}\n\n**Final answer: 144**"
THINKING = f"<think>\n**Plan** first.\n\n{REASONING}\n</think>\n\nIt is 143."
LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def view(prepared, qtbot, tmp_path):
    made = ChatView("Reply", tmp_path)
    qtbot.addWidget(made)
    return made


def shown(view):
    return view.document().toRawText()


def where(view, words):
    cursor = view.document().find(words)
    assert not cursor.isNull(), words
    cursor.setPosition(cursor.position() - 1)
    return view.cursorRect(cursor).center()


def in_view(view, words):
    QApplication.processEvents()
    return words in shown(view) and view.viewport().rect().contains(where(view, words))


def click(view, words):
    QTest.mouseClick(view.viewport(), LEFT, pos=where(view, words))


def long_pair(label):
    stage = label(pair("How many?", PLAIN, THINKING)).stage
    return stage, *sorted(stage.sides, key=lambda side: side.trajectory.reply != PLAIN)


def conversation(turns, answer="Fine."):
    prompt = [{"role": "system", "content": "Be brief.\nNever name a price."}]
    for n in range(turns):
        prompt.append({"role": "user", "content": f"Question {n}?"})
        prompt.append({"role": "assistant", "content": f"{answer} End of {n}."})
    return pair([*prompt, {"role": "user", "content": "And tonight?"}], "Yes.", "No.")


def in_outline(stage, *keys):
    for key in keys:
        QTest.keyClick(stage.outlines.popup.list, getattr(Qt.Key, f"Key_{key}"))


def test_both_answers_are_in_view_at_once_and_the_folds_open_in_place(label):
    stage, plain, thinking = long_pair(label)
    assert in_view(plain.view, "Case 1 holds") and in_view(plain.view, "Final answer: 144")
    assert in_view(thinking.view, "▸ Thinking · 8,402 words") and in_view(thinking.view, "is 143")
    assert "Case 50 " not in shown(plain.view) + shown(thinking.view)
    lengths = [stage.outlines.lengths[side].text() for side in (plain, thinking)]
    assert lengths == ["8,403 words", "3 words + 8,402 words of thinking"]
    click(plain.view, "Middle")
    assert in_view(plain.view, "Case 2 holds") and shown(plain.view).count("holds") == 100
    click(thinking.view, "Thinking")
    assert in_view(thinking.view, "Plan first.")
    thinking.view.verticalScrollBar().setValue(10**6)
    click(thinking.view, "Fold the")
    assert in_view(thinking.view, "▸ Thinking") and in_view(thinking.view, "is 143")


def test_page_keys_need_no_click_and_unlinked_sides_scroll_alone(label, press):
    stage, plain, thinking = long_pair(label)
    bars = [side.view.verticalScrollBar() for side in stage.sides]
    press("U", "End")
    assert in_view(plain.view, "Final answer: 144") and in_view(thinking.view, "is 143")
    press("Home", "PgDown")
    assert all(bar.pageStep() / 2 < bar.value() < bar.pageStep() for bar in bars)
    press("PgUp", "L", "W", "PgDown")
    assert [bool(bar.value()) for bar in bars] == [False, True]


def test_page_keys_move_a_clicked_prompt_to_its_end_and_then_the_sides(label, press):
    stage = label(pair("q\n" * 50, "a\n" * 50, "b\n" * 50)).stage
    prompt, side = (view.verticalScrollBar() for view in (stage.prompt, stage.side.view))
    click(stage.prompt, "q")
    press("End")
    assert (prompt.value(), side.value()) == (prompt.maximum(), 0)
    press("PgDown")
    assert side.value()


def test_find_and_marks_reach_the_middle_and_the_text_keeps_its_place(label, press):
    stage, plain, thinking = long_pair(label)
    press("Ctrl+F")
    QTest.keyClicks(stage.finder.query, "final")
    assert "Case 50 " not in shown(plain.view) + shown(thinking.view)
    stage.finder.query.setText("case 50 ")
    press("F3")
    assert stage.finder.tally.text() == "2 of 2" and in_view(stage.sides[1].view, "Case 50 ")
    plain.view.anchorClicked.emit(QUrl("close:middle-0-0"))
    start = PLAIN.index("Case 70 ")
    plain.view.reveal(Region(step=0, span=(start, start + 7)))
    assert in_view(plain.view, "Case 70 ")
    press("Esc", "Ctrl+=", "Ctrl+=")
    assert in_view(plain.view, "Case 70 ")


def test_the_outline_goes_into_a_fold_by_keys_or_mouse_and_labels_nothing(project, label, press):
    stage, plain, thinking = long_pair(label)
    press("H")
    popup = stage.outlines.popup
    in_outline(stage, "2", "Home", *["Right"] * stage.sides.index(plain), *["Down"] * 59, "Return")
    assert in_view(plain.view, "Case 60 ") and stage.side is plain
    assert popup.isHidden() and not list(project.judgements())
    stage.outlines.links[plain].click()
    assert popup.list.currentItem().text().startswith("(60)")
    in_outline(stage, "Escape")
    assert popup.isHidden()
    stage.outlines.links[thinking].click()
    first = popup.list.visualItemRect(popup.list.item(0))
    QTest.mouseClick(popup.list.viewport(), LEFT, pos=first.center())
    assert in_view(thinking.view, "Plan first.")


@pytest.mark.parametrize("raw", [False, True])
def test_the_ending_shows_however_much_is_left_out(view, raw):
    view.set_text_options(TextOptions(raw=raw, unfolded=True))
    steps = [{"role": "assistant", "content": "word " * 1500}] * 20
    for reply in ("a " * 70_000 + "END", [*steps, {"role": "assistant", "content": "END"}]):
        view.show_steps(steps_of(reply, "assistant"))
        assert shown(view).count("Show more") == 1 and shown(view).endswith("END")
        view.anchorClicked.emit(QUrl("more:"))
        assert "Show more" not in shown(view) and len(shown(view)) > 140_000


def test_code_alone_is_not_folded_and_any_models_thinking_is(view):
    view.show_steps(steps_of("Here:\n```\n" + "x = 1\n" * 2000 + "```\nDone.", "assistant"))
    assert shown(view).count("x = 1") == 2000
    for reply in ("[THINK]a plan[/THINK]Yes", "a plan</think>Yes"):
        view.show_steps(steps_of(reply, "assistant"))
        assert shown(view) == "▸ Thinking · 2 words\u2029Yes"


def test_turns_open_as_far_as_they_fit_and_the_rest_have_a_line_each(label, press):
    stage = label(conversation(3, "An idea.\n\nAnother.\n\nA third.")).stage
    prompt = stage.prompt
    stage.window().resize(1272, 760)
    for words in ("Never name a price.", "Question 0?", "And tonight?", "▾ SYSTEM"):
        assert in_view(prompt, words)
    assert "\tAn idea. Another. A third. End of 0." in shown(prompt)
    assert "\u2029A third. End of 2." in shown(prompt) and not prompt.verticalScrollBar().maximum()
    click(prompt, "End of 0")
    assert "\u2029A third. End of 0." in shown(prompt)
    press("Y")
    in_outline(stage, "Home", *["Down"] * 4, "Return")
    assert in_view(prompt, "End of 1.") and "▸" not in shown(prompt)


def test_a_very_long_conversation_shows_its_last_turn_and_find_reaches_the_rest(label, press):
    stage = label(conversation(100)).stage
    assert in_view(stage.prompt, "And tonight?") and "158 more turns" in shown(stage.prompt)
    press("Home")
    assert in_view(stage.prompt, "Be brief.")
    press("Ctrl+F")
    stage.finder.query.setText("Question 30?")
    assert in_view(stage.prompt, "Question 30?")
    assert stage.prompt.extraSelections()[0].cursor.selectedText() == "Question 30?"


def test_a_conversation_with_tables_can_be_drawn_again(label, press):
    table = "| a | b |\n|---|---|\n| one | two |\n\n"
    stage = label(conversation(2, table), conversation(3, table), earlier_turns="all").stage
    press("U", "Ctrl+=", "S")
    assert in_view(stage.prompt, "End of 2.") and len(stage.prompt.typesetter.tables) == 3


def test_a_tall_prompt_gives_way_when_the_window_shrinks(label):
    stage = label(conversation(15)).stage
    for height in (1000, 676):
        stage.window().resize(1272, height)
        assert in_view(stage.prompt, "And tonight?") and in_view(stage.side.view, ".")
        assert stage.window().height() == height


def test_the_lead_chooses_every_turn_or_the_last(project, label):
    page = label(conversation(3, "An idea.\n" * 20), earlier_turns="all")
    prompt = page.stage.prompt
    assert "▸" not in shown(prompt) and in_view(prompt, "And tonight?")
    project.settings(earlier_turns="last")
    page.reopen()
    assert "Question" not in shown(prompt) and in_view(prompt, "And tonight?")
    click(prompt, "System prompt and 6 earlier")
    assert "Question 0?" in shown(prompt)


def test_the_prompts_height_is_dragged_or_typed_remembered_and_reset(
    project, label, press, open_window
):
    stage = label(pair("q\n" * 50, "a\n" * 50, "b\n" * 50), pair("Short?", "c", "d")).stage
    QApplication.processEvents()
    usual = stage.prompt.height()
    handle = stage.prompt_pane.handle
    QTest.mousePress(handle, LEFT, pos=QPoint(50, 5))
    QTest.mouseMove(handle, QPoint(50, 85))
    QTest.mouseRelease(handle, LEFT)
    assert stage.prompt.height() == pytest.approx(usual + 80, abs=1)
    press("Ctrl+Shift+Up")
    chosen = stage.prompt.height()
    assert usual < chosen < usual + 70
    again = open_window(project.folder).workspace.label.stage
    assert again.prompt.height() == pytest.approx(chosen, abs=2)
    press("Ctrl+Shift+Home")
    assert again.prompt.height() == usual and load_settings().prompt_height is None
    press("Ctrl+Shift+Down", "S")
    assert again.prompt.height() < 40  # a short prompt takes only what it needs
    QTest.mouseDClick(again.prompt_pane.handle, LEFT)
    assert load_settings().prompt_height is None

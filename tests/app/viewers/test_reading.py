"""The chat viewer, and the ways of reading a pair."""

import pytest
from hypothesis import given, settings
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from prefdesk.domain.steps import steps_of
from prefdesk.domain.thinking import leading_thought
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.transcript.folds import CHUNK_CHARACTERS
from support.data import pair
from support.texts import tricky


@pytest.fixture
def view(prepared, qtbot, tmp_path):
    made = ChatView("Reply", tmp_path)
    qtbot.addWidget(made)
    return made


@pytest.fixture
def read(project, open_window):
    def open_on(line):
        project.add(line)
        return open_window(project.folder).workspace.label.stage

    return open_on


def shown(view):
    return view.document().toRawText()


def picked(view):
    return [selection.cursor.selectedText() for selection in view.extraSelections()]


def trace(last):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}
    result = {"role": "tool", "content": "row\n" * 90 + last}
    return [{"role": "assistant", "content": "shared start"}, call, result, call]


@pytest.mark.parametrize("raw", [False, True])
@settings(max_examples=300)
@given(text=tricky)
def test_each_stored_letter_is_on_screen_where_the_map_says(view, raw, text):
    view.set_text_options(TextOptions(raw=raw, unfolded=True))
    view.show_steps(steps_of(text, "assistant"))
    letters = [n for n, character in enumerate(text) if character.isalnum() or character == "🙂"]
    if not raw and (found := leading_thought(text)):  # the fold's line stands for the tags
        thought, answer = found
        letters = [n for n in letters if n in range(*thought) or n >= (answer or len(text))]
    view.show_differences([TextSpan(0, 0, n, n + 1) for n in letters])
    assert picked(view) == [text[n] for n in letters]


@pytest.mark.parametrize(
    ("text", "start"),
    [("🙂This is a remark.", 11), ("a\r\nb\r\nremark", 6), ("\ufeff**remark**", 3)],
)
def test_spans_are_code_points_of_the_stored_text(view, text, start):
    view.show_steps(steps_of(text, "assistant"))
    view.show_differences([TextSpan(0, 0, start, start + 6)])
    assert picked(view) == ["remark"]


def test_controls_show_and_right_to_left_lines_start_at_the_right(view):
    view.show_steps(steps_of("a\u202eevil\x07\nשלום", "assistant"))
    assert shown(view).startswith("a\ufffdevil␇")
    first, last = view.document().firstBlock(), view.document().lastBlock()
    assert first.textDirection() != last.textDirection() == Qt.LayoutDirection.RightToLeft


def test_the_raw_view_is_one_key_away(read, press):
    text = "<think>secret plan</think># Head **bold**"
    pane = read(pair("Q", text, text + "!"))
    view = pane.sides[0].view
    assert "Head bold" in shown(view) and "▸ Thinking" in shown(view) and "plan" not in shown(view)
    press("R")
    assert shown(view).rstrip("!") == text and pane.sides[0].about.text() == "raw text"


def test_differences_are_underlined_on_each_pair_until_switched_off(read, press):
    pane = read([pair("Q", "a **red** cat", "a **blue** cat"), pair("R", "so far", "so near")])
    press("D")
    assert sorted(picked(side.view) for side in pane.sides) == [["blue"], ["red"]]
    press("3")
    assert sorted(picked(side.view) for side in pane.sides) == [["far"], ["near"]]
    press("D")
    assert not picked(pane.sides[0].view)


def test_a_shared_opening_and_long_results_fold_and_a_click_opens_them(read):
    pane = read({"prompt": "Q", "trajectories": [{"messages": trace(end)} for end in "xy"]})
    view = pane.sides[0].view
    assert "2 opening steps that both sides share" in shown(view) and "▸ Result · 91" in shown(view)
    assert "shared start" not in shown(view) and "row" not in shown(view)
    at = view.cursorRect(view.document().find("Res")).center()
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=at)
    assert "row" in shown(view) and "row" not in shown(pane.sides[1].view)


def test_find_reaches_what_is_folded_or_far_down_and_labels_nothing(project, read, press):
    replies = [{"messages": trace("Needle 1")}, {"text": "hay\n" * CHUNK_CHARACTERS + "needle 1"}]
    pane = read({"prompt": "a needle 1?", "trajectories": replies})
    press("Ctrl+F")
    QTest.keyClicks(pane.finder.query, "needle 1")
    assert pane.finder.tally.text() == "1 of 3"
    for side in pane.sides:
        press("Return")
        assert [text.lower() for text in picked(side.view)] == ["needle 1"] * 2
        first = side.view.extraSelections()[0]
        assert side.view.viewport().rect().contains(side.view.cursorRect(first.cursor).center())
    press("Esc")
    assert not picked(pane.prompt) and not list(project.judgements())
    press("3")
    assert project.stats()["judgements"] == {"preference": 1}


def test_linked_sides_reach_their_ends_together(read, press):
    pane = read(pair("Q", "a\n" * 100, "b\n" * 300))
    one, other = (side.view.verticalScrollBar() for side in pane.sides)
    press(*["Down"] * 80)
    assert (one.value(), other.value()) == (one.maximum(), other.maximum()) > (0, 0)
    press("L")
    one.setValue(0)
    assert other.value() == other.maximum()


def test_text_size_is_remembered(project, read, press, open_window):
    def size(pane):
        first = pane.sides[0].view.document().firstBlock().textFormats()[0]
        return first.format.fontPointSize()

    pane = read(pair())
    usual = size(pane)
    press("Ctrl+=", "Ctrl+=")
    assert size(pane) == pytest.approx(usual * 1.25)
    assert size(open_window(project.folder).workspace.label.stage) == size(pane)


def test_a_long_prompt_is_read_to_its_end_by_keys(read, press):
    pane = read(pair("q\n" * 100, "a\n" * 100, "b\n" * 100))
    bars = [view.verticalScrollBar() for view in (pane.prompt, pane.sides[0].view)]
    press("Down")
    assert [bool(bar.value()) for bar in bars] == [False, True]
    press("Up", "Z", "Down")
    assert [bool(bar.value()) for bar in bars] == [True, False]
    press(*["Down"] * 300)
    assert all(bar.value() == bar.maximum() for bar in bars)
    press(*["Up"] * 300)
    assert [bar.value() for bar in bars] == [0, 0]


def test_an_unfinished_thought_is_said_to_have_no_answer(view):
    for text, is_unfinished in (("<think>It is 18", True), ("<think>Hm</think>It is 18", False)):
        view.show_steps(steps_of(text, "assistant"))
        assert "It is 18" in shown(view) and ("gives no answer" in shown(view)) == is_unfinished

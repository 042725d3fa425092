"""Spans and steps: from a selection on screen to what is stored."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPointF
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest

from prefdesk.domain.region import Region
from prefdesk.domain.steps import steps_of
from prefdesk_app.pages.label.dialogs import TagDialog
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.text import RegionTextView
from support.data import pair
from support.media import line
from support.mouse import carets, click, drag, select, settle
from support.texts import tricky


@pytest.fixture
def view(prepared, qtbot, tmp_path):
    made = RegionTextView("Reply", tmp_path)
    qtbot.addWidget(made)
    return made


def select_between(view, anchor, position):
    cursor = QTextCursor(view.document())
    cursor.setPosition(anchor)
    cursor.setPosition(position, QTextCursor.MoveMode.KeepAnchor)
    view.setTextCursor(cursor)


def span_of_cell(view, position):
    select_between(view, position, position)
    cell = view.textCursor().currentTable().cellAt(position)
    select_between(view, cell.firstPosition(), cell.lastPosition())
    return view.selection().span


def side_with(page, words):
    return next(side for side in page.stage.sides if words in side.trajectory.steps[-1].text)


def marked(project):
    """Each mark as its verdict and the stored text under it."""
    found = []
    for task in project.tasks():
        texts = {t["id"]: t["text"] for t in task["trajectories"]}
        marks = (j for j in task["judgements"] if j["kind"] == "mark")
        found += [(j["verdict"], texts[j["on"]][slice(*j["region"]["span"])]) for j in marks]
    return found


@pytest.mark.parametrize("raw", [False, True])
@settings(max_examples=400)
@given(before=tricky, inside=tricky, after=tricky, backwards=st.booleans())
@example(before="| a | b |\n|---|---|\n| c", inside=" | ", after="d |", backwards=False)
def test_a_selection_is_the_right_span_of_any_text(view, raw, before, inside, after, backwards):
    # The two ends are found on screen by Qt's own search, not by the map that is under test.
    before, inside, after = (t.replace("Ѫ", "").replace("𐐀", "") for t in (before, inside, after))
    text = f"{before}Ѫ{inside}𐐀{after}"
    view.set_text_options(TextOptions(raw=raw, unfolded=True))
    view.show_steps(steps_of(text, "assistant"))
    shown = view.document().toRawText()
    start, end = (
        len(shown[:n].encode("utf-16-le")) // 2 for n in (shown.index("Ѫ"), shown.index("𐐀") + 1)
    )
    select_between(view, *((end, start) if backwards else (start, end)))
    selection = view.selection()
    span = len(before), len(text) - len(after)
    if view.textCursor().hasComplexSelection():  # across a table's cells, Qt highlights each whole
        span = span_of_cell(view, start)[0], span_of_cell(view, end)[1]
    assert selection == Region(step=0, span=span)


@settings(max_examples=200)
@given(text=tricky, data=st.data())
def test_any_selection_of_raw_text_is_the_same_slice(view, text, data):
    text = "a" + text.replace("\r", "")
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    view.set_text_options(TextOptions(raw=True))
    view.show_steps(steps_of(text, "assistant"))
    units = [sum(1 + (ord(character) > 0xFFFF) for character in text[:n]) for n in (start, end)]
    select_between(view, *units)
    assert view.selection().span == (start, end)


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("🙂This is a remark.", (11, 17)),
        ("a\r\nb\r\nremark", (6, 12)),
        ("# A **remark**!", (6, 12)),
    ],
)
def test_a_dragged_word_is_stored_in_code_points(project, label, press, text, span):
    page = label(pair("Q", text, "other"))
    select(side_with(page, "remark").view, "remark")
    press("R", "B", "3")
    (mark,) = (j for j in project.judgements() if j["kind"] == "mark")
    assert mark["region"] == {"step": 0, "span": list(span)}


def test_a_span_is_tagged_resized_moved_and_deleted(project, label, press, qtbot):
    page = label(pair("Q", "one two three four", "other"), tags=["Rude", "Wrong fact"])
    view = side_with(page, "four").view
    select(view, "two")
    press("B", "T")
    dialog = page.findChild(TagDialog)
    qtbot.waitUntil(dialog.tag.hasFocus)
    QTest.keyClicks(dialog.tag, "wr")
    QTest.keyClicks(dialog.note, "why")
    press("Return")
    drag(view.viewport(), carets(view, "two")[1].bottomLeft(), carets(view, "three")[1].center())
    press("3")
    assert marked(project) == [("bad", "two three")]
    press("Left", "Ctrl+Right")
    select(view, "one")
    press("M")
    (mark,) = (j for j in project.judgements() if j["kind"] == "mark")
    assert (marked(project), mark["tag"], mark["note"]) == ([("bad", "one")], "Wrong fact", "why")
    press("Del")
    assert not marked(project)
    press("Ctrl+Z")
    assert marked(project) == [("bad", "one")]


def test_spans_are_linked_across_sides_and_on_one_and_found_after_a_restart(project, label, press):
    page = label(pair("Q", "kind words, dull words", "rude words"))
    one, other = side_with(page, "kind"), side_with(page, "rude")
    for side, worse in ((other, "rude"), (one, "dull")):
        select(one.view, "kind")
        press("C")
        select(side.view, worse)
        press("C")
    press("2")
    links = [j for j in project.judgements() if "region_a" in j]
    assert [
        (j["a"], j["region_a"]["span"], j["b"], j["region_b"]["span"], j["choice"]) for j in links
    ] == [
        (one.id, [0, 4], other.id, [0, 4], "a"),
        (one.id, [0, 4], one.id, [12, 16], "a"),
    ]
    page.window().close()
    again = label()
    press("Left")
    assert [chip.text for chip in side_with(again, "kind").chips.chips] == [
        "1  Better than 2 · Better than 3 · “kind”",
        "3  Worse than 1 · “dull”",
    ]


def test_steps_are_marked_by_key_and_linked_by_mouse(project, label, press):
    traces = [
        [{"role": "assistant", "content": f"{word} {n}"} for n in range(200)] for word in "ab"
    ]
    page = label(line("Q", "messages", traces))
    press(*"JG", *"J" * 199, "B")
    one, other = page.stage.sides
    settle()
    assert one.view.step_area(199).intersects(one.view.viewport().rect())
    press("L")
    for side, step in ((other, 1), (one, 198)):
        side.view.ensure_visible(step)
        settle()
        drag(side.view.viewport(), QPointF(10, side.view.step_area(step).center().y()))
        press("C")
    press("3")
    page.window().close()
    _, good, bad, link = project.judgements()
    assert [(j["verdict"], j["region"]) for j in (good, bad)] == [
        ("good", {"step": 0}),
        ("bad", {"step": 199}),
    ]
    assert (link["region_a"], link["region_b"]) == ({"step": 1}, {"step": 198})
    again = label()
    press("Left")
    assert [chip.text for chip in again.stage.sides[1].chips.chips] == ["3  Better than 4 · step 2"]


def test_a_span_in_a_tool_call_names_its_part(project, label, press):
    call = {"function": {"name": "f", "arguments": '{"city": "Oslo"}'}}
    page = label(
        line("Q", "messages", [[{"role": "assistant", "content": "Hm", "tool_calls": [call]}]])
    )
    view = page.stage.side.view
    found = view.document().find("Oslo")
    drag(view.viewport(), *(view.caret(at).center() for at in (found.anchor(), found.position())))
    press("B", "Return")
    assert [j["region"] for j in project.judgements()] == [{"step": 0, "part": 1, "span": [10, 14]}]


def test_no_faults_is_recorded_only_where_it_was_said(project, label, press):
    page = label(pair("Q1"), pair("Q2"))
    second = page.stage.sides[1].id
    drag(page.side_controls.reviewed[page.stage.sides[1]], QPointF(8, 8))
    press("3")
    first = page.stage.sides[0].id
    press("V", "3")
    assert [j["on"] for j in project.judgements() if j["kind"] == "reviewed"] == [second, first]


def test_a_key_without_a_selection_marks_nothing_and_says_why(project, label, press):
    page = label(pair())
    press("B", "C", "3")
    assert project.stats()["judgements"] == {"preference": 1}
    press("Left", "G")
    assert page.window().message.text() == "Select something first"


def test_a_project_can_do_without_regions_and_corrections(project, label, press):
    page = label(pair(), regions=False, edits=False)
    select(side_with(page, "one").view, "one")
    press("B", "V", "E")
    click(page.answers["tie"])
    assert project.stats()["judgements"] == {"preference": 1}


def test_a_region_is_chosen_by_its_chip_and_deleted(project, label, press):
    chips = label(pair()).stage.side.chips
    press("J", "B")
    settle()
    drag(chips.viewport(), chips.visualItemRect(chips.item(0)).center())
    press("Del", "3")
    assert project.stats()["judgements"] == {"preference": 1}


def test_a_trace_keeps_its_place_when_the_text_grows(label, press):
    trace = [{"role": "assistant", "content": f"step {n} " * 30} for n in range(100)]
    view = label(line("Q", "messages", [trace])).stage.side.view
    view.ensure_visible(70)
    before = view.first_visible_step()
    press(*["Ctrl+="] * 4)
    assert view.first_visible_step() == before > 60


def test_two_marks_are_linked_by_keys_alone(project, label, press):
    trace = [{"role": "assistant", "content": f"step {n}"} for n in range(3)]
    label(line("Q", "messages", [trace]))
    press(*"JGJB", "Esc", "Ctrl+Right", "C", "Ctrl+Right", "C", "Return")
    (link,) = (j for j in project.judgements() if j["kind"] == "preference")
    assert (link["region_a"], link["region_b"]) == ({"step": 0}, {"step": 1})


def test_a_step_that_is_selected_by_key_shows_as_far_as_it_fits(label, press):
    sizes = [2, 7, 3, 8, 1, 60, 2, 6]
    trace = [{"role": "assistant", "content": "line\n" * size} for size in sizes]
    view = label(line("Q", "messages", [trace])).stage.side.view
    for step, size in enumerate(sizes):
        press("J")
        settle()
        area, room = view.step_area(step), view.viewport().height()
        assert 0 <= area.top() < 10 if size == 60 else area.top() >= 0 and area.bottom() <= room


def test_a_mark_on_a_short_step_does_not_lie_over_its_number(label, press):
    trace = [{"role": "assistant", "content": text} for text in ("a\nb\nc", "d", "e")]
    view = label(line("Q", "messages", [trace])).stage.side.view
    press(*"JGJB")
    settle()
    assert [view.covers_number(n, view.step_area(n)) for n in range(3)] == [False, True, False]


def test_a_neutral_mark_shows_its_tag_without_a_sign(label):
    marks = [("neutral", "Person", [0, 3]), ("bad", "Wrong", [16, 20])]
    judgements = [
        {"kind": "mark", "on": "x", "by": "ann", "origin": "person", "verdict": verdict, "tag": tag}
        | {"region": {"step": 0, "span": span}}
        for verdict, tag, span in marks
    ]
    sides = [{"id": "x", "text": "Ada wrote it in 1943."}, {"id": "y", "text": "Nobody knows."}]
    page = label({"prompt": "Who wrote it?", "trajectories": sides, "judgements": judgements})
    chips = [chip.text for chip in side_with(page, "Ada").chips.chips]
    assert chips == ["1  Person · “Ada”", "✗2  Wrong · “1943”"]


def painted(view, height):
    return view.viewport().grab().toImage().copy(0, 0, view.viewport().width(), height)


def test_a_mark_that_is_scrolled_away_leaves_no_label_on_other_words(label, press):
    page = label(line("Q", "text", ["\n".join(f"Line {n}." for n in range(90))]))
    view = page.stage.side.view
    settle()
    view.verticalScrollBar().setValue(200)
    unmarked = painted(view, 40)
    press("Home", "Ctrl+A", "B", "Esc")
    settle()
    view.verticalScrollBar().setValue(200)
    assert len(view.regions) == 1
    assert painted(view, 40) == unmarked


def test_a_marks_label_leaves_the_line_of_code_above_it_whole(label, press):
    page = label(line("Q", "text", ["```diff\n-old\n+new\n```"]))
    view = page.stage.side.view
    above = int(carets(view, "+new", 0)[0].top()) - 3
    unmarked = painted(view, above)
    press("Ctrl+A", "Down", "Down", "B")
    assert [overlay.region.span for overlay in view.regions] == [(13, 17)]
    assert painted(view, above) == unmarked


def test_a_mark_beyond_a_wide_tables_edge_leaves_no_label_on_other_cells(label, press):
    page = label(line("Q", "text", ["|" + " Compatibility |" * 14 + "\n|" + "---|" * 14]))
    view = page.stage.side.view
    settle()
    painted(view, 40)
    press("Ctrl+Shift+Right")
    unmarked = painted(view, 40)
    press("Ctrl+Shift+Left", "Ctrl+A", "B", "Esc", "Ctrl+Shift+Right")
    assert len(view.regions) == 1
    assert painted(view, 40) == unmarked

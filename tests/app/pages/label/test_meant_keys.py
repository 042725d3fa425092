"""A key that was meant for a note, a grade or a ranking answers no item."""

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from prefdesk_app.pages.label.dialogs import CorrectionDialog, TagDialog
from prefdesk_app.pages.label.guards import REPLACED, TOO_SOON, NewItemGuard
from support.data import pair
from support.forms import shown
from support.media import line
from support.mouse import click, select, settle

USUAL_SECONDS = NewItemGuard.seconds


def rubric(scale, **changes):
    criteria = [{"id": name, "text": f"Is it {name}?", "scale": scale} for name in "pq"]
    criteria[0] |= changes
    return {"rubric": "r", "criteria": criteria}


def write(text):
    for character in text:
        QTest.keyClicks(QApplication.focusWidget(), character)


def cells(page):
    return "".join(f"{cell.text()} " for cell in page.panel.grid.cells.values()).split()


def verdicts(project):
    return [j for j in project.judgements() if j["kind"] != "grade"]


def message(page):
    return page.window().message.text()


def guarded(page):
    """Turns the guard on, and gives the way to let time pass."""
    now = [0.0]
    page.guard.seconds = USUAL_SECONDS
    page.guard.clock = lambda: now[0]

    def wait(seconds):
        settle()
        now[0] += seconds

    return wait


def test_only_esc_leaves_a_note(project, label, press):
    label(*(pair(f"Q{n}") for n in range(6)))
    press("N")
    write("A is wrong.\rIt says\t12 not 15")
    assert not list(project.judgements())
    press("Esc", "4")
    assert [j["note"] for j in project.judgements()] == ["A is wrong.\nIt says\t12 not 15"]


def test_enter_starts_a_line_in_a_regions_note(project, label, press):
    page = label(pair("Q", "one two", "one six"))
    select(page.stage.sides[0].view, "one")
    press("B", "T")
    dialog = shown(page, TagDialog)
    dialog.note.setFocus()
    write("Wrong.\rIt says 12")
    press("Ctrl+Return")
    assert page.session.current.annotation.details[0].note == "Wrong.\nIt says 12"
    assert not list(project.judgements())


def test_undoing_a_grade_keeps_the_note_typed_since(label, press):
    page = label(rubric([1, 5]), pair(), rubrics=["r"])
    press("Q", "5", "Esc", "N")
    write("kept")
    press("Esc", "Ctrl+Z")
    assert (cells(page), page.note.typed()) == (["–"] * 4, "kept")


def test_no_answer_counts_on_an_item_that_has_just_appeared(project, label, press):
    page = label(*(pair(f"Q{n}") for n in range(6)))
    wait = guarded(page)
    press("2")
    wait(0.13)
    press("S", "4")
    click(page.answers["tie"])
    assert [j["choice"] for j in project.judgements()] == ["a"] and message(page) == TOO_SOON
    wait(0.13)
    press("3")
    assert [j["choice"] for j in project.judgements()] == ["a", "tie"]


def test_an_items_time_starts_when_it_is_painted(project, label, press):
    page = label(pair("Q1"), pair("Q2"))
    guarded(page)
    settle()
    press("2")
    page.guard.clock = lambda: 5.0
    settle()
    press("2")
    assert len(verdicts(project)) == 1


@pytest.mark.parametrize("back", ["Left", "Ctrl+Z"])
def test_a_slip_is_mended_without_waiting(project, label, press, back):
    guarded(label(pair("Q1"), pair("Q2")))
    press("2", back, "4")
    assert [j["choice"] for j in project.judgements()] == ["b"]


def test_a_stray_place_does_not_shift_the_next_ranking(label, press):
    page = label(line("Q1", "text", "abc"), line("Q2", "text", "def"), compare="rankings")
    wait = guarded(page)
    press(*"123", "Return", "3")
    wait(1)
    press(*"213")
    current = page.session.current
    assert [current.annotation.ranks[side] for side in current.ids] == [2, 1, 3]


@pytest.mark.parametrize("key", ["N", "Q"])
def test_typing_answers_nothing_once_its_item_has_gone(project, label, press, key):
    lines = (line(f"Q{n}", "text", "ab") for n in range(3))
    page = label(rubric([1, 5]), *lines, rubrics=["r"])
    press(key)
    project.settings(compare="none")
    page.refresh()
    write("It says\t12\r")
    assert page.interruption.isVisible() and not list(project.judgements())
    press("Esc", "1")
    assert not page.interruption.isVisible() and len(verdicts(project)) == 1


def test_the_rest_of_a_ranking_is_not_given_to_the_next_item(project, label, press):
    page = label(line("Q1", "text", "ab"), line("Q2", "text", "cd"), compare="rankings")
    press("2")
    project.withdraw({"task": page.session.current.task.id})
    page.refresh()
    press("1", "2", "Return")
    assert page.interruption.isVisible() and not list(project.judgements())


def test_nobody_is_told_to_try_again_on_another_item(project, label, press):
    page = label(pair("Q1"), pair("Q2"))
    project.withdraw({"task": page.session.current.task.id})
    press("2")
    page.refresh()
    assert (page.problem.title.text(), page.problem.text.text()) == (
        "That was not saved.",
        REPLACED,
    )
    assert page.window().message.text() == REPLACED


@pytest.mark.parametrize("looking", ["mark", "flip"])
def test_places_start_at_a_whichever_side_was_looked_at(project, label, press, looking):
    page = label(line("Q", "text", ["one reply", "two reply"]), compare="rankings")
    a, b = page.session.current.ids
    if looking == "mark":
        select(page.stage.sides[1].view, "reply")
        press("B")
    else:
        press("F", "F", "Esc")
    assert page.stage.side.id == b and page.stage.sides[0].about.text() == "Its place?"
    press("2", "1", "Return")
    assert [j["order"] for j in project.judgements() if "order" in j] == [[[b], [a]]]


@pytest.mark.parametrize("keys", [["W"], ["F", "F"], []])
def test_a_side_that_was_chosen_takes_the_next_place(label, press, keys):
    page = label(line("Q", "text", "abc"), compare="rankings")
    if keys:
        press(*keys)
    else:
        click(page.stage.sides[1].badge)
    press("1", "2")
    assert (
        page.board.accessibleDescription() == "A no place, B 1st, C 2nd. The next place goes to A"
    )


def test_the_item_stays_behind_its_correction(project, label, press):
    page = label(pair())
    before = page.session.current.ids
    press("E")
    dialog = shown(page, CorrectionDialog)
    project.settings(compare="none")
    page.refresh()
    assert page.session.current.ids == before
    write("No. ")
    dialog.accept()
    assert [edit.on for edit in page.session.current.annotation.details] == [before[0]]


def test_enter_in_the_find_bar_saves_no_ranking(project, label, press):
    label(line("Q", "text", "abc"), compare="rankings")
    press(*"123", "Ctrl+F", "A", "Return")
    assert not list(project.judgements())


@pytest.mark.parametrize(
    ("keys", "order"), [("12", [[0], [1]]), ("21", [[1], [0]]), ("11", [[0, 1]])]
)
def test_two_replies_are_ranked_in_a_project_of_rankings(project, label, press, keys, order):
    page = label(line("Q1", "text", "ab"), line("Q2", "text", "cde"), compare="rankings")
    ids = page.session.current.ids
    assert page.header.question.text() == "Rank the replies, best first"
    press(*keys, "Return")
    (ranking,) = project.judgements()
    assert ranking["order"] == [[ids[side] for side in tier] for tier in order]


def test_a_preference_shows_as_places_and_stays_until_it_is_reranked(project, label, press):
    page = label(pair())
    first, second = page.session.current.ids
    press("5", "Left")
    assert page.stage.sides[0].about.text() == ""
    project.settings(compare="rankings")
    page.refresh()
    assert page.board.accessibleDescription().startswith("A 2nd, B 1st.")
    press("V")
    assert [j.get("strength") for j in project.judgements()] == [2, None]
    press("1", "2")
    assert [j["order"] for j in project.judgements() if "order" in j] == [[[first], [second]]]


@pytest.mark.parametrize("between", ["", "\r", "\t"])
def test_a_spare_grade_never_answers(project, label, press, between):
    page = label(rubric([1, 5]), line("Q", "text", "abc"), rubrics=["r"])
    press(*"Q1111", "Esc", "3", "Q")
    write(between.join("5342"))
    assert len(verdicts(project)) == 1 and sorted(cells(page)) == ["1", "1", "3", "5"]
    assert message(page).startswith("“2” was not used")
    press("Backspace", "4", "Esc")
    assert sorted(cells(page)) == ["1", "1", "4", "5"]


@pytest.mark.parametrize(
    ("scale", "typed", "expected"),
    [
        ([1, 10], "1789", "1 7 8 9"),
        ([1, 10], "11011", "1 10 1 1"),
        ([1, 15], "17152", "1 7 15 2"),
        ([-10, 10], "1-1-100", "1 -1 -10 0"),
        ([5, 20], "25207", "20 7 – –"),
    ],
)
def test_a_digit_that_cannot_extend_a_number_starts_the_next(label, press, scale, typed, expected):
    page = label(rubric(scale), pair(), rubrics=["r"])
    press("Q")
    write(typed)
    assert cells(page) == expected.split()


@pytest.mark.parametrize("change", [{"weight": 3}, {"hard": True}, {"id": "renamed"}])
def test_grades_stay_while_wording_and_scale_do(project, store, label, press, change):
    page = label(rubric([1, 5]), line("Q", "text", "abc"), rubrics=["r"])
    press(*"Q1111", "Esc", "3", "Q", "5")
    before = cells(page)
    project.add(rubric([1, 5], **change))
    page.refresh()
    assert cells(page) == before and not page.panel.lost.isVisible()
    press("4", "Esc", "3")
    old, new = (version.version for version in store.rubrics())
    grades = [(j["version"], j["value"]) for j in project.judgements() if j["kind"] == "grade"]
    assert grades == [(old, 1)] * 4 + [(new, 5), (new, 4)]
    press("Left", "Left")
    assert cells(page) == ["1"] * 4


def test_a_replys_grades_move_to_a_new_version_together(project, store, label, press):
    page = label(rubric([1, 5]), line("Q", "text", "a"), rubrics=["r"])
    press(*"Q12", "Esc", "Return", "Left")
    project.add(rubric([1, 5], weight=3))
    page.refresh()
    click(page.panel.regrade)
    press("Q", "5")
    new = store.rubrics()[1].version
    grades = sorted((j["criterion"], j["version"], j["value"]) for j in project.judgements())
    assert grades == [("p", new, 5), ("q", new, 2)]


@pytest.mark.parametrize("change", [{"text": "Other?"}, {"levels": list("abcde")}])
def test_grades_that_no_longer_hold_are_announced(project, label, press, change):
    page = label(rubric([1, 5]), line("Q", "text", "abc"), rubrics=["r"])
    press(*"Q1111", "Esc", "3", *"Q54", "Esc")
    project.add(rubric([1, 5], **change))
    page.refresh()
    assert cells(page)[:2] == ["–", "–"] and sorted(cells(page)[2:]) == ["1", "4"]
    assert "2 grades left the grid, since “Is it p?” was" in page.panel.lost.text()
    assert page.panel.lost.isVisible() and message(page) == page.panel.lost.text()
    press(*"Q22")
    assert not page.panel.lost.isVisible()

import pytest
from PySide6.QtTest import QTest

from prefdesk.labeling.gold import gold_items
from prefdesk.store.queries.browse import Filters
from prefdesk_app.pages.browse.gold import gold_rows
from prefdesk_app.pages.quality.scope_dialog import ScopeDialog
from quality.details import MILLION, RUBRIC, SYDNEY, counted, faults, grades, task
from quality.simulated import vote

DETAILS = grades("bo", 2, 0), faults("bo", SYDNEY), grades("cy", 5, 0), faults("cy", MILLION)


@pytest.fixture
def page(project, open_window, qtbot, press):
    def open_on(*lines):
        project.add([RUBRIC, *lines])
        workspace = open_window(project.folder).workspace
        press("Ctrl+4")
        qtbot.waitUntil(lambda: workspace.quality.measured is not None, timeout=30_000)
        workspace.quality.tabs.setCurrentWidget(workspace.quality.disputes)
        return workspace.quality

    return open_on


def test_grades_and_marks_are_ruled_by_key(page, store, press):
    view = page(task(*DETAILS)).disputes
    assert [entry.name for entry in view.answers.entries] == ["2, No · 1 fault", "5, No · 1 fault"]
    assert view.details.lacks.text().startswith("Still to grade") and not view.bar.isVisible()
    press("Return")
    assert view.waiting == 1
    press("Q", "3", "Esc", "Ctrl+Right", "Del", "Ctrl+Z", "Ctrl+Left", "Del", "N")
    QTest.keyClicks(view.details.note, "The figure is right")
    press("Esc", "Return")
    assert sorted(counted(store), key=str) == [
        ("ann", "reviewed"),
        ("ann", SYDNEY),
        ("ann", 0),
        ("ann", 3),
    ]
    assert view.waiting == 0 and view.empty.isVisible()
    view.which.choose("ruled")
    view.which.activated.emit(1)
    assert view.answers.entries[0].detail == "ruling · ann"
    assert view.details.note.typed() == "The figure is right"
    view.take_back.click()
    assert (view.waiting, len(counted(store))) == (1, 8)


def test_a_draft_outlasts_a_visit_to_the_verdict_and_can_be_gold(page, store, press):
    view = page(task(*DETAILS, [vote("bo", "x"), vote("cy", "y")])).disputes
    view.next.click()
    view.answers.setCurrentRow(1)
    view.answers_card.use.click()
    view.back.click()
    assert view.bar.isVisible() and not view.details.panel.isVisible()
    assert "bad" not in view.handlers()
    view.kind.choose("details")
    view.kind.activated.emit(2)
    view.details.gold.click()
    assert [what for by, what in counted(store) if by == "ann"] == [5, 0, MILLION, "reviewed"]
    (task_data,) = store.all_task_data()
    assert [len(item) for item in gold_items(task_data)] == [2]
    assert view.waiting == 1


def test_the_page_is_filtered_by_day_and_source(page, qtbot):
    def votes(day, second):
        at = f"2026-03-{day}T12:00:00"
        return [vote("bo", "x", at=at), vote("cy", second, at=at)]

    quality = page(
        task(votes("01", "y"), prompt="Q1", source="pilot"),
        task(votes("09", "x"), prompt="Q2", source="main"),
    )

    def measured():
        qtbot.waitUntil(lambda: quality.measured is not None, timeout=30_000)
        people = quality.measured.report.origins.get("person")
        return people and people.items, quality.disputes.waiting

    def ask():
        quality.filter.click()
        return next(each for each in quality.findChildren(ScopeDialog) if each.isVisible())

    dialog = ask()
    dialog.since.setText("March")
    dialog.accept()
    assert dialog.problem.text() == "'March' is not a day: write it as YYYY-MM-DD."
    dialog.since.setText("2026-03-09")
    dialog.accept()
    assert measured() == (1, 0)
    dialog = ask()
    dialog.source.choose("pilot")
    dialog.accept()
    assert measured() == (None, 0) and quality.none_pass.isVisible()
    quality.unfilter.click()
    assert measured() == (2, 1) and not quality.unfilter.isVisible()


def test_a_ruling_takes_the_answers_that_the_form_has(page, store):
    store.change_project_settings({"ties": False, "strengths": ["is safer"]})
    bar = page(task([vote("bo", "x"), vote("cy", "y")])).disputes.bar
    shown = [each for each in bar.answers.values() if each.isVisible()]
    assert [each.text() for each in shown] == ["A is safer", "B is safer"]
    shown[0].click()
    assert bar.verdict().strength is None


def test_ones_own_grades_are_made_gold_in_browse(page, store, press, qtbot):
    workspace = page(task(grades("ann", 4, 1), faults("ann", SYDNEY))).window().workspace
    press("Ctrl+2")
    browse = workspace.browse
    qtbot.waitUntil(lambda: bool(browse.model.rows), timeout=30_000)
    browse.open_row.click()
    for words, answers in (
        ("Make it gold", ["1 review", "2 grades"]),
        ("Take it back from gold", []),
    ):
        browse.reader.list.setCurrentRow(0)
        assert browse.reader.gold.isVisible() and browse.reader.gold.text() == words
        browse.reader.gold.click()
        listed = " · ".join(row.answer for row in gold_rows(store, Filters(), 0))
        assert bool(listed) == bool(answers) and all(each in listed for each in answers)

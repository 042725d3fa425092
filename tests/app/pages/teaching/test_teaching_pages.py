import pytest
from PySide6.QtTest import QTest

from prefdesk.domain.judgement import Grade, Mark, Ranking
from prefdesk.domain.region import Region
from prefdesk.domain.task import Task
from prefdesk.study.teaching.editing import change_rules, let_through, teach_item
from prefdesk.study.teaching.practice import PracticeRecord
from prefdesk.study.teaching.syllabus import Syllabus
from prefdesk_app.pages.study.practice_editor import TeachingItemDialog
from prefdesk_app.pages.teaching.guidelines import WorkedExamplesDialog
from support.data import pair
from support.erasing import erase
from support.forms import shown
from support.mouse import select
from support.teaching import make_team, practise, sides_of, teach
from support.team import add


@pytest.fixture(autouse=True)
def team(store):
    make_team(store)


@pytest.fixture
def start(store, open_window):
    return lambda: open_window(store.folder).workspace


def labels(store):
    return sum(store.stats()["judgements"].values())


def test_a_newcomer_reads_practises_fails_passes_and_labels_by_keys(store, start, press):
    store.change_project_settings({"guidelines": "Be **fair**."})
    teach(store, "Q0", "example", "<b>A</b> is right")
    teach(store, "Q1", why="B dodges it.")
    change_rules(store, "lead", {"mode": "required"})
    workspace = start()
    reading = workspace.teaching.reading_page
    assert workspace.page is reading and reading.view.text.document().toRawText() == "Be fair."
    press("2", "Return", "Right")
    assert reading.view.explanation.answer.text() == "The answer: A better"
    assert "<b>A</b>" in reading.view.explanation.why.document().toRawText()
    press("4", "Right")
    page = workspace.teaching.practice_page
    assert workspace.page is page and not page.other.isVisible()
    press("Right")
    assert not page.explanation.isVisible() and page.place.text() == "Practice 1 of 1"
    press("4", "2")
    assert (page.explanation.outcome.text(), page.explanation.misses.text()) == (
        "✗ Not right",
        "You answered “B better”.",
    )
    assert page.explanation.why.document().toRawText() == "B dodges it."
    press("Right")
    assert page.status.title.text() == "Not passed yet"
    press("Ctrl+2", "Ctrl+1")
    assert workspace.page is page
    press("Right", "1", "Right")
    assert (page.status.title.text(), labels(store)) == ("You have passed", 0)
    press("Right")
    assert workspace.page is workspace.label
    press("2")
    assert labels(store) == 1
    again = start()
    assert again.page is again.label


def test_a_change_waits_for_typing_and_keeps_the_item_and_its_note(store, start, press):
    store.change_project_settings({"guidelines": "Prefer the longer reply."})
    workspace = start()
    press("Right", "N")
    label = workspace.label
    item = label.session.current.ids
    QTest.keyClicks(label.note, "hm")
    store.change_project_settings({"guidelines": "Prefer the shorter reply."})
    workspace._refresh()
    assert workspace.page is label
    press("Esc")
    workspace._refresh()
    page = workspace.page
    assert page.title.text() == "The guidelines have changed"
    assert page.view.changes.accessibleDescription() == "removed: longer. added: shorter"
    press("2", "Right")
    assert workspace.page is label and labels(store) == 0
    assert (label.session.current.ids, label.note.typed()) == (item, "hm")


def test_someone_out_of_tries_is_told_whom_to_ask_and_goes_on_once_let_through(store, start, press):
    teach(store, "Q0")
    change_rules(store, "lead", {"mode": "required", "tries": 1})
    practise(store, "ann", "b")
    workspace = start()
    press("Right")
    assert workspace.page.status.title.text() == "No tries are left"
    let_through(store, "lead", "ann")
    workspace._refresh()
    press("Right")
    assert workspace.page is workspace.label and workspace.label.session.current


def test_an_optional_round_can_be_put_off_and_opened_later(store, start):
    teach(store, "Q0")
    change_rules(store, "lead", {"mode": "optional"})
    workspace = start()
    workspace.page.other.click()
    assert workspace.page is workspace.label
    workspace.window().commands["practice"].trigger()
    assert workspace.page is workspace.teaching.practice_page


def test_places_grades_and_marks_are_practised(store, start, press):
    replies = [{"text": text} for text in ("one fine", "two wrong", "three")]
    rubric = {"rubric": "tone", "criteria": [{"id": "Q1", "text": "Kind?"}]}
    add(store, rubric, {"prompt": "R", "trajectories": replies, "split": "train"})
    store.change_project_settings({"rubrics": ["tone"]})
    a, b, c = sides = sides_of(store, "R")
    version = store.rubrics()[0].version
    right = [
        Ranking(order=((a,), (c,), (b,))),
        Grade(on=a, rubric="tone", version=version, criterion="Q1", value=1),
        Mark(on=b, verdict="bad", region=Region(step=0, span=(4, 9))),
    ]
    teach_item(store, "lead", Task("R").id, sides, right, "B is wrong.", "practice")
    change_rules(store, "lead", {"mode": "required"})
    page = start().page
    press("Right", "1", "3", "2", "Q", "N", "Esc")
    assert page.scored.text() == "Your grades and marks count here"
    select(page.item.stage.sides[1].view, "wrong")
    press("B", "Return")
    assert page.explanation.outcome.text() == "Partly right: 66%"
    assert page.explanation.misses.text() == "A: Yes · Kind? (you gave No)"
    assert page.item.annotation.grades(store.rubrics()[0], a) == {"Q1": 1}


def test_practice_has_the_forms_own_answers(store, start, press):
    store.change_project_settings({"strengths": ["is safer"], "ties": False})
    teach(store, "Q0")
    change_rules(store, "lead", {"mode": "required"})
    page = start().page
    press("Right", "3", "5", "4")
    assert page.explanation.answer.text() == "The answer: A is safer"
    assert page.explanation.misses.text() == "You answered “B is safer”."


def test_f1_shows_the_examples_with_keys_of_its_own_until_one_is_erased(store, start, press):
    teach(store, "Q0", "example")
    teach(store, "Q1", "example")
    workspace = start()
    press("Right", "Right")
    assert workspace.label.side_column.links.guidelines.isVisible()
    press("F1")
    dialog = shown(workspace.window(), WorkedExamplesDialog)
    press("2", "Right")
    assert dialog.view.item.sides[0].reply == "good 1" and labels(store) == 0
    closed = []
    dialog.rejected.connect(lambda: closed.append(True))
    erase(store, query="Q1")
    workspace._refresh()
    assert closed


def test_a_lead_adds_an_item_opens_the_round_and_lets_someone_through(store, start, press, until):
    add(store, pair("Held out") | {"split": "test"})
    workspace = start()
    workspace._change_annotator("lead")
    workspace.window().commands["study_page"].trigger()
    tab = workspace.study.show_tab("Practice")
    tab.add_practice.click()
    dialog = shown(tab, TeachingItemDialog)
    until(lambda: dialog.tasks.count())
    assert dialog.tasks.count() == 6
    dialog.tasks.setFocus()
    press("Ctrl+Return")
    assert dialog.problem.text() == "Give the right answer first."
    press("4", "N")
    QTest.keyClicks(dialog.why, "B is 2 words")
    dialog.tasks.setFocus()
    press("Down", "Up", "Ctrl+Return")
    (taught,) = Syllabus(store).practice
    assert (taught.explanation, tab.items.item(0, 2).text()) == ("B is 2 words", "B better")
    tab.rules.fields["mode"].choose("required")
    assert not PracticeRecord(store).holds_back("ann")
    tab.rules.save.click()
    assert PracticeRecord(store).holds_back("ann") and not tab.rules.save.isEnabled()
    tab.let_through.click()
    assert tab.people.item(0, 1).text() == "Let through"
    assert not PracticeRecord(store).holds_back("ann") and labels(store) == 0


def test_practice_asks_the_extra_questions_and_enforces_what_is_required(store, start, press):
    question = {"id": "hard", "text": "How hard?", "choices": ["easy", "hard"], "required": True}
    store.change_project_settings({"questions": [question], "require": ["note"]})
    teach(store, "Q1")
    teach(store, "Q2")
    change_rules(store, "lead", {"mode": "required"})
    page = start().teaching.practice_page
    press("Right", "2")
    assert "How hard?" in page.item.missing.text() and not page.round.done
    press("Ctrl+J", "2", "Escape", "2")
    assert page.item.missing.text().endswith("needed: a note (N)") and not page.round.done
    press("N")
    QTest.keyClicks(page.item.form.note, "2 is right")
    press("Escape", "2")
    (given,) = page.round.done
    assert (given.score, list(given.answer[1]["choices"]), labels(store)) == (1, ["hard"], 0)
    press("Right")
    assert page.item.form.note.typed() == "" and not page.item.missing.isVisible()

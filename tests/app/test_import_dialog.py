"""The import dialog: its guess, its preview, and correcting them."""

import pytest
from PySide6.QtWidgets import QLabel

from prefdesk_app.transfer.import_dialog import ImportDialog
from support.data import write_lines
from support.imports import said, write_csv, write_workbook
from support.transfers import drop, settle

VOTES = [["Question", "Left", "Right", "Vote"], ["<b>P</b>", "007", "y", 1], ["Q", "x", "y", 2]]


@pytest.fixture
def window(open_window, project):
    return open_window(project.folder)


@pytest.fixture
def ready(qtbot):
    def wait(dialog):
        qtbot.waitUntil(lambda: not dialog.work.busy, timeout=30_000)
        return dialog

    return wait


@pytest.fixture
def dropped(window, qtbot, ready):
    def dialog_for(path):
        drop(window, path)
        settle(qtbot, window)
        (dialog,) = [each for each in window.findChildren(ImportDialog) if each.isVisible()]
        return ready(dialog)

    return dialog_for


def pick(choice, value):
    choice.choose(value)
    choice.activated.emit(choice.currentIndex())


def fields(dialog):
    return {each.field.value: each.column.value for each in dialog.form.rows}


def test_it_asks_what_votes_mean_then_previews_imports_and_remembers(
    window, project, dropped, ready, qtbot, tmp_path
):
    dialog = dropped(write_csv(tmp_path / "f.csv", VOTES))
    guessed = {"prompt": "question", "a": "left", "b": "right", "choice": "vote", "origin": ""}
    assert fields(dialog) == guessed
    assert not dialog.confirm.isEnabled() and "Say what" in dialog.problem.text()
    for value, meaning in (("1", "b"), ("2", "a_much")):
        pick(dialog.form.meanings[value], meaning)
        ready(dialog)
    assert [side.trajectory.reply for side in dialog.pane.stage.sides] == ["007", "y"]
    assert dialog.pane.said[0].text().startswith("B ") and not project.stats()["tasks"]
    dialog.confirm.click()
    assert "added 2 tasks" in settle(qtbot, window).title.text()
    assert said(project) == [("preference", "007", "y", "b"), ("preference", "x", "y", "a!")]

    drop(window, write_csv(tmp_path / "g.csv", [VOTES[0], ["R", "x", "y", 2]]))
    assert "remembered" in settle(qtbot, window).text.text()
    assert said(project)[-1] == ("preference", "x", "y", "a!")


def test_correcting_a_column_changes_the_preview(dropped, ready, tmp_path):
    row = {"prompt": "P", "answer_a": "x", "answer_b": "y", "later": {"b": "z"}, "winner": "a"}
    dialog = dropped(write_lines(tmp_path / "f", [row]))
    pick(next(each for each in dialog.form.rows if each.field.value == "b").column, "later.b")
    assert [side.trajectory.reply for side in ready(dialog).pane.stage.sides] == ["x", "z"]
    next(each for each in dialog.form.rows if each.field.value == "b").remove.click()
    assert not ready(dialog).confirm.isEnabled()
    assert any("both needed" in label.text() for label in dialog.pane.findChildren(QLabel))


def test_another_sheet_gets_its_own_guess_and_cancelling_adds_nothing(
    project, dropped, ready, tmp_path
):
    scores = [["prompt", "response", "score"], ["P", "x", 1], ["P", "y", 2]]
    dialog = dropped(write_workbook(tmp_path / "f.xlsx", Votes=[*VOTES, VOTES[2]], Scores=scores))
    assert dialog.part.value == "Votes"
    pick(dialog.part, "Scores")
    guessed = {"prompt": "prompt", "reply": "response", "score": "score", "origin": ""}
    assert fields(ready(dialog)) == guessed
    assert dialog.pane.said[0].text().startswith("Ranked")
    dialog.reject()
    assert not project.stats()["tasks"]


def test_it_asks_who_judged_while_that_can_still_be_said(
    window, project, dropped, ready, qtbot, tmp_path
):
    dialog = dropped(write_csv(tmp_path / "f.csv", [VOTES[0], ["P", "x", "y", "left"]]))
    assert fields(dialog)["origin"] == "" and "whether people judged" in dialog.about.text()
    assert dialog.confirm.isEnabled()
    pick(dialog.form.rows[-1].column, "=person")
    assert "whether people judged" not in ready(dialog).about.text()
    dialog.confirm.click()
    settle(qtbot, window)
    assert project.stats()["origins"] == {"person": 1}


def test_votes_are_listed_apart_from_thumbs(dropped, tmp_path):
    head = ["prompt", "answer_a", "answer_b", "winner", "a_is_acceptable", "b_is_acceptable"]
    rows = [head, ["P", "x", "y", "tie", "yes", "no"], ["Q", "x", "y", "a", "yes", "no"]]
    dialog = dropped(write_csv(tmp_path / "f.csv", rows))
    assert list(dialog.form.meanings) == ["a", "tie", "no", "yes"]


def test_a_corrected_reference_is_offered_and_can_be_asked_for(
    window, project, store, ready, qtbot, tmp_path
):
    def corrected(reference):
        return write_lines(tmp_path / "days.jsonl", [{"prompt": "Days?", "reference": reference}])

    project.import_file(corrected("365"))
    drop(window, corrected("366"))
    notice = settle(qtbot, window)
    assert notice.title.text() == "days.jsonl: 1 conflicting value not taken."
    notice.remedy.click()
    assert settle(qtbot, window).title.text() == "days.jsonl: replaced 1 value."
    assert next(project.tasks())["reference"] == "366" and not notice.remedy.isVisible()
    asked = []
    dialog = ready(ImportDialog(window, store, corrected("367"), asked.append))
    dialog.replace.click()
    dialog.confirm.click()
    assert [options.replace for options in asked] == [True]

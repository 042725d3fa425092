"""The import dialog: its guess, its preview, and correcting them."""

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from prefdesk.formats.read import preview
from prefdesk.formats.read.options import ReadOptions
from prefdesk_app.pages.browse.origin import OriginDialog
from prefdesk_app.transfer.earlier_dialog import EarlierDialog
from prefdesk_app.transfer.import_dialog import ImportDialog
from support.data import pair, write_lines
from support.forms import shown
from support.imports import judgements_in, write_csv, write_workbook
from support.transfers import choose_file, drop, settle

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
    assert dialog.pane.judgement_lines[0].text().startswith("B ") and not project.stats()["tasks"]
    dialog.confirm.click()
    assert "added 2 tasks" in settle(qtbot, window).title.text()
    assert judgements_in(project) == [
        ("preference", "007", "y", "b"),
        ("preference", "x", "y", "a!"),
    ]

    drop(window, write_csv(tmp_path / "g.csv", [VOTES[0], ["R", "x", "y", 2]]))
    assert "remembered" in settle(qtbot, window).text.text()
    assert judgements_in(project)[-1] == ("preference", "x", "y", "a!")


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
    assert dialog.file.part.value == "Votes"
    pick(dialog.file.part, "Scores")
    guessed = {"prompt": "prompt", "reply": "response", "score": "score", "origin": ""}
    assert fields(ready(dialog)) == guessed
    assert dialog.pane.judgement_lines[0].text().startswith("Ranked")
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
    dialog.file.replace.click()
    dialog.confirm.click()
    assert [options.replace for options in asked] == [True]


@pytest.fixture
def chosen(window, ready):
    def dialog_for(path):
        choose_file(window, "import", path)
        return ready(shown(window, ImportDialog))

    return dialog_for


def outcomes(dialog):
    return [dialog.pane.outcomes[side].text() for side in dialog.pane.stage.sides]


def row_of(dialog, field):
    return next(each for each in dialog.form.rows if each.field.value == field)


def test_each_reply_says_how_it_did_and_keys_step_through_the_tasks(chosen, press, until, tmp_path):
    def judged(prompt, *judgements):
        return pair(prompt) | {"judgements": list(judgements)}

    vote = {"kind": "preference", "a": "x", "b": "y"}
    mark = {"kind": "mark", "verdict": "bad", "on": "y"}
    lines = {
        ("Loser", "✓ Winner, by much"): judged("1", vote | {"choice": "b", "strength": 2}),
        ("Tie", "Tie"): judged("2", vote | {"choice": "tie"}),
        ("2nd", "✓ 1st"): judged("3", {"kind": "ranking", "order": [["y"], ["x"]]}),
        ("", "Thumb down · 1 fault"): judged(
            "4", mark, mark | {"region": {"step": 0, "span": [0, 2]}}
        ),
        ("✓ 2 wins, 1 loss", "1 win, 2 losses"): judged(
            "5", *(vote | {"choice": c} for c in "aab")
        ),
    }
    dialog = chosen(write_lines(tmp_path / "f.jsonl", lines.values()))
    until(dialog.isActiveWindow)
    for expected in lines:
        assert tuple(outcomes(dialog)) == expected
        press("PgDown")
    assert dialog.pane.where.text() == "Task 5 of 5"


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "P", "chosen": "x", "rejected": "y"},
        {"question": "P", "left": "x", "right": "y", "vote": "left"},
    ],
)
def test_the_sides_can_be_swapped(window, project, chosen, ready, qtbot, tmp_path, row):
    dialog = chosen(write_lines(tmp_path / "f.jsonl", [row]))
    for expected in (["Loser", "✓ Winner"], ["✓ Winner", "Loser"], ["Loser", "✓ Winner"]):
        dialog.form.swap.click()
        assert outcomes(ready(dialog)) == expected
    dialog.confirm.click()
    settle(qtbot, window)
    assert judgements_in(project) == [("preference", "x", "y", "b")]


def test_a_known_layouts_values_and_columns_can_be_corrected(chosen, ready, tmp_path):
    row = {"prompt": "P", "completion": "x", "revised": "z", "label": True}
    dialog = chosen(write_lines(tmp_path / "f.jsonl", [row]))
    assert dialog.about.text().startswith("Recognised") and outcomes(dialog) == ["✓ Thumb up"]
    pick(dialog.form.meanings["true"], "bad")
    assert outcomes(ready(dialog)) == ["Thumb down"]
    dialog.by_columns.click()
    pick(row_of(ready(dialog), "reply").column, "revised")
    assert [side.trajectory.reply for side in ready(dialog).pane.stage.sides] == ["z"]


def test_label_studios_sides_are_asked_for(window, project, dropped, ready, qtbot, tmp_path):
    result = {"type": "pairwise", "from_name": "pw", "to_name": "pw", "value": {"selected": "left"}}
    data = {"prompt": "P", "tuned": "x", "base": "y"}
    row = {"id": 1, "data": data, "annotations": [{"result": [result]}]}
    dialog = dropped(write_lines(tmp_path / "export.json", [row]))
    assert "left" in dialog.question.text.text() and "--map" not in dialog.question.text.text()
    assert not dialog.confirm.isEnabled()
    for field, column in (("a", "data.base"), ("b", "data.tuned")):
        pick(row_of(dialog, field).column, column)
        ready(dialog)
    dialog.confirm.click()
    settle(qtbot, window)
    assert judgements_in(project) == [("preference", "y", "x", "a")]


def test_a_question_far_down_the_file_reopens_the_dialog(
    window, project, chosen, ready, qtbot, tmp_path, monkeypatch
):
    monkeypatch.setattr(preview, "_ROWS", 2)
    monkeypatch.setattr(preview, "_ROWS_FOR_VOTES", 2)
    rows = [VOTES[0], *([prompt, "x", "y", "left"] for prompt in "PQ"), ["R", "x", "y", "meh"]]
    dialog = chosen(write_csv(tmp_path / "f.csv", rows))
    pick(row_of(dialog, "origin").column, "=model")
    ready(dialog).confirm.click()
    settle(qtbot, window)
    dialog = ready(shown(window, ImportDialog))
    pick(dialog.form.meanings["meh"], "tie")
    ready(dialog).confirm.click()
    settle(qtbot, window)
    assert [each[3:] for each in judgements_in(project, "origin")] == [
        (c, "model") for c in ("a", "a", "tie")
    ]


def test_an_encoding_can_be_chosen(chosen, ready, tmp_path):
    (path := tmp_path / "f.csv").write_bytes(
        "prompt,chosen,rejected\nДа?,да,нет\n".encode("koi8_r")
    )
    dialog = chosen(path)
    assert dialog.file.encoding.isVisible()
    pick(dialog.file.encoding, "koi8_r")
    assert [side.trajectory.reply for side in ready(dialog).pane.stage.sides] == ["да", "нет"]


def test_the_window_asks_about_an_earlier_reading(window, project, qtbot, tmp_path):
    path = write_lines(tmp_path / "f.jsonl", [{"prompt": "P", "chosen": "x", "rejected": "y"}])
    project.import_file(path, swap=True)
    drop(window, path)
    settle(qtbot, window)
    shown(window, EarlierDialog).confirm.click()
    assert "replaced 1 earlier import" in settle(qtbot, window).title.text()
    assert judgements_in(project) == [("preference", "x", "y", "a")]


def test_browse_sets_an_imports_origin(window, project, press, until):
    project.add([pair(choice="a", by="ann"), pair(choice="b", by="bot")])
    press("Ctrl+2")
    page = window.workspace.browse
    page.tabs.setCurrentIndex(2)
    until(page.origins.button.isVisible)
    page.origins.button.click()
    until(lambda: not page.origins.work.busy)
    dialog = shown(window, OriginDialog)
    dialog.labels.setCurrentText("1 label by bot (now: unknown origin)")
    pick(dialog.origin, "model")
    dialog.confirm.click()
    until(lambda: not page.origins.work.busy)
    assert [each[3:] for each in judgements_in(project, "origin")] == [
        ("a", "unknown"),
        ("b", "model"),
    ]
    origin = list(page.model.listing.columns).index("Origin")
    until(lambda: page.model.index(0, origin).data() == "mixed")


@pytest.mark.parametrize(("answer", "tasks"), [(0, 2), (1, 1)])
def test_rows_that_differ_in_an_unread_column_are_asked_about(
    window, project, dropped, ready, qtbot, tmp_path, answer, tasks
):
    row = {"prompt": "Is it so?", "chosen": "Yes.", "rejected": "No."}
    articles = ("The river froze in the winter of that year.", "The river never froze at all.")
    dialog = dropped(write_lines(tmp_path / "f.jsonl", [row | {"article": a} for a in articles]))
    assert "differs in 'article'" in dialog.question.text.text() and not dialog.confirm.isEnabled()
    dialog.question.answers[answer].click()
    assert ready(dialog).pane.where.text() == f"Task 1 of {tasks}"
    dialog.confirm.click()
    settle(qtbot, window)
    assert project.stats()["tasks"] == tasks


def test_suggested_meanings_are_one_click_away(dropped, ready, tmp_path):
    head = ["prompt", "response_0", "response_1", "better_response_id"]
    dialog = dropped(write_csv(tmp_path / "f.csv", [head, ["P", "x", "y", 1], ["Q", "x", "y", 0]]))
    dialog.question.answers[0].click()
    assert outcomes(ready(dialog)) == ["Loser", "✓ Winner"] and dialog.confirm.isEnabled()


def test_a_data_sets_part_can_be_corrected(window, store, ready, tmp_path):
    (folder := tmp_path / "set").mkdir()
    for split in ("train", "test"):
        write_lines(folder / f"{split}.jsonl", [{"prompt": split}])
    dialog = ImportDialog(window, store, folder, print, ReadOptions(part="tset"))
    dialog.open()
    assert not ready(dialog).confirm.isEnabled()
    dialog.file.subset.selectAll()
    QTest.keyClicks(dialog.file.subset, "test")
    dialog.file.subset.editingFinished.emit()
    assert ready(dialog).pane.where.text() == "Task 1 of 1" and dialog.confirm.isEnabled()


def test_each_reading_of_a_vote_against_a_pair_has_its_button(
    window, project, dropped, ready, qtbot, tmp_path
):
    row = {"prompt": "P", "chosen": "x", "rejected": "y", "preference": "rejected"}
    dialog = dropped(write_lines(tmp_path / "f.jsonl", [row]))
    assert not dialog.confirm.isEnabled()
    assert [answer.text() for answer in dialog.question.answers] == [
        "Read preference as “Only metadata”",
        "Read rejected as “No judgement”",
        "Read rejected as “B better”",
    ]
    assert dialog.minimumSizeHint().width() <= 1180
    dialog.question.answers[2].click()
    ready(dialog).confirm.click()
    settle(qtbot, window)
    assert judgements_in(project) == [("preference", "x", "y", "b")]


def test_the_report_names_the_dialogs_controls(window, dropped, qtbot, tmp_path):
    rows = [[*VOTES[0], "split"], ["P", "x", "y", "left", "test"]]
    dropped(write_csv(tmp_path / "f.csv", rows)).confirm.click()
    settle(qtbot, window)
    report = " ".join(label.text() for label in window.findChildren(QLabel) if label.isVisible())
    assert "“Split” set to auto" in report and "--map" not in report


@pytest.mark.parametrize(
    ("row", "answer", "judged"),
    [
        ({"completion": "x", "label": "negative"}, "label as “Reference answer”", []),
        ({"response": "x", "label": "negative"}, "label as “Only metadata”", []),
        ({"response": "x", "label": "negative"}, "meanings", ["bad"]),
        ({"chosen": "x", "rejected": "y", "flipped": True}, "“Sides swapped”", ["b"]),
        ({"chosen": "NaN", "rejected": "y"}, "“Real text”", ["a"]),
    ],
)
def test_a_cell_that_reads_in_two_ways_has_its_buttons(
    window, project, dropped, ready, qtbot, tmp_path, row, answer, judged
):
    dialog = dropped(write_lines(tmp_path / "f.jsonl", [{"prompt": "P"} | row]))
    assert not dialog.confirm.isEnabled()
    next(each for each in dialog.question.answers if answer in each.text()).click()
    ready(dialog).confirm.click()
    settle(qtbot, window)
    assert project.stats()["tasks"] == 1 and [x[-1] for x in judgements_in(project)] == judged


def test_a_folders_file_can_only_be_kept_beside_it(window, project, qtbot, tmp_path):
    (folder := tmp_path / "pairs").mkdir()
    path = write_lines(folder / "f.jsonl", [{"prompt": "P", "chosen": "x", "rejected": "y"}])
    project.import_file(folder, swap=True)
    drop(window, path)
    settle(qtbot, window)
    dialog = shown(window, EarlierDialog)
    assert dialog.confirm.text() == "Keep both" and len(judgements_in(project)) == 1
    dialog.confirm.click()
    settle(qtbot, window)
    assert len(judgements_in(project)) == 2

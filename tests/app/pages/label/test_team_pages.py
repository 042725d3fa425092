import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from prefdesk.domain.roster import Member
from prefdesk.labeling.members import change_members
from prefdesk.labeling.session import LabelSession
from prefdesk_app.pages.label import page as label_page
from prefdesk_app.shell.dialogs.team import TeamDialog
from prefdesk_app.widgets.shortcuts import ShortcutsDialog
from support.data import pair
from support.mouse import click

LEAD = Member(name="lea", role="lead", share=0)


def texts(widget):
    return [label.text() for label in widget.findChildren(QLabel) if label.isVisible()]


@pytest.fixture
def listed(qtbot):
    def wait(page, column, cells):
        def check():
            assert not page.loader.busy
            rows = range(page.model.rowCount())
            assert [page.model.index(n, column).data() for n in rows] == cells

        qtbot.waitUntil(check)

    return wait


def test_a_roster_is_made_by_keyboard(store, label, press, qtbot):
    window = label(*(pair(f"Q{n}") for n in range(8))).window()
    window.commands["team"].trigger()
    dialog = window.findChild(TeamDialog)
    qtbot.waitUntil(dialog.rows[1].name.hasFocus)

    def write(text):
        QTest.keyClicks(QApplication.focusWidget(), text)

    write("ANN")
    assert "listed twice" in dialog.problem.text() and not dialog.confirm.isEnabled()
    press("Ctrl+A")
    write("<b>Bo")
    press("Tab", "Tab")
    write("lots")
    assert dialog.problem.text() == "<b>Bo's share should be from 0 to 1,000."
    press("Ctrl+A", "3")
    assert [int(row.portion.text()[:-1]) for row in dialog.rows] == pytest.approx([25, 75], abs=2)
    press("Tab", "Tab", "Tab", "3")
    assert dialog.problem.text() == "Each item needs 3 people, and only 2 can be given it."
    press("Backspace", "2", "Return")
    assert store.roster().members == (
        Member(name="<b>Bo", share=3),
        Member(name="ann", role="lead"),
    )
    assert store.project_settings().overlap == 2 and not window.workspace.is_annotator_mode


def test_a_leaver_is_removed_but_not_the_last_lead(store, label):
    change_members(store, [Member(name="ann", role="lead"), Member(name="bo")])
    window = label(pair()).window()
    window.commands["team"].trigger()
    dialog = window.findChild(TeamDialog)
    click(dialog.rows[0].remove)
    assert dialog.problem.text().startswith("Make someone a lead")
    dialog.reject()
    window.commands["team"].trigger()
    dialog = window.findChildren(TeamDialog)[-1]
    click(dialog.rows[1].remove)
    click(dialog.confirm)
    assert [member.name for member in store.roster().members] == ["ann"]


def test_annotator_mode_follows_the_roster_as_it_changes(store, label, press, qtbot):
    window = label(pair()).window()
    workspace = window.workspace

    def offered():
        closed = ("import", "export", "settings", "team", "new_run", "quality_page", "runs_page")
        return {window.commands[name].isEnabled() for name in closed}

    press("Ctrl+2")
    change_members(store, [LEAD, Member(name="Ann")])
    qtbot.waitUntil(lambda: workspace.page is workspace.label)
    nav = [entry.text() for entry in workspace.side_bar.nav.values() if entry.isVisible()]
    assert nav == ["Label", "History", "Rubrics", "My work"] and offered() == {False}
    assert window.commands["share"].isEnabled() and window.commands["open_bundle"].isEnabled()
    qtbot.waitUntil(lambda: workspace.label.header.tally.text() == "0 of 1")
    press("3")
    qtbot.waitUntil(lambda: workspace.label.empty.title.text() == "Your share is done")
    change_members(store, [Member(name="Ann", role="lead")])
    qtbot.waitUntil(lambda: offered() == {True})


def test_an_annotator_s_menus_and_keys_leave_out_what_is_a_lead_s(store, label, press):
    change_members(store, [LEAD, Member(name="ann")])
    window = label(pair()).window()

    def menus():
        return [menu.text() for menu in window.menuBar().actions() if menu.isVisible()]

    press("?")
    listed = set(texts(annotation := window.findChild(ShortcutsDialog)))
    assert {"Tie", "History page"} <= listed and not {"Run", "Import", "Runs page"} & listed
    assert "R&un" not in menus()
    annotation.accept()
    window.commands["close"].trigger()
    assert "R&un" in menus() and not window.commands["import"].isEnabled()


def test_history_says_which_side_was_chosen(store, label, press, listed):
    change_members(store, [LEAD, Member(name="ann")])
    workspace = label(pair("Q1"), pair("Q2"), repeat_every=0).window().workspace
    press("2", "5", "Ctrl+2")
    listed(workspace.page, 1, ["B much better", "A better"])


def test_history_and_rubrics_show_nothing_that_others_said(store, label, press, listed, qtbot):
    criteria = [{"id": "Q1", "text": "<i>Kind?", "scale": [1, 2], "levels": ["Rude", "Warm"]}]
    line = pair("Q1", choice="a", by="bo", origin="person", note="secret") | {"reference": "42"}
    line["trajectories"][0]["model"] = "big-model"
    change_members(store, [LEAD, Member(name="ann")])
    lines = {"rubric": "tone", "criteria": criteria}, line, pair("Q2", choice="b", by="bo")
    labelling = label(*lines, overlap=2, rubrics=["tone"], repeat_every=0)
    workspace = labelling.window().workspace
    qtbot.waitUntil(lambda: labelling.session.current is not None)
    press("3", "Ctrl+2")
    listed(history := workspace.page, 1, ["Tie"])
    press("Down", "Return")
    assert [entry.detail.split(" · ")[0] for entry in history.reader.list.entries] == ["ann"]
    assert not any(
        word in text for text in texts(history) for word in ("big-model", "42", "secret")
    )
    assert not history.reader.withdraw.isVisible() and not history.reader.gold.isVisible()
    click(history.reader.revise)
    assert labelling.isVisible() and labelling.session.current.answer == "tie"
    press("Ctrl+3")
    assert texts(workspace.page) == ["tone", "<i>Kind?", "1 to 2", "1  Rude", "2  Warm"]


def test_a_stranger_is_told_whom_to_ask(store, label):
    change_members(store, [LEAD, Member(name="bo")])
    page = label(pair())
    assert page.empty.title.text() == "You are not on this team"
    assert "Ask lea to add you" in texts(page.empty)[1]
    assert page.window().workspace.is_annotator_mode


def test_a_long_search_goes_on_between_events(store, label, qtbot, monkeypatch):
    monkeypatch.setattr(label_page, "_SEARCH_TIMEOUT_SECONDS", -1)
    change_members(store, [Member(name="ann")])
    page = label({"prompt": "Lone", "trajectories": [{"text": "found in the last round"}]})
    qtbot.waitUntil(page.stage.isVisible)
    assert page.session.current.task.prompt == "Lone"


def test_a_lead_makes_an_answer_gold_and_takes_it_back(project, label, press, listed):
    workspace = label(pair("Q1"), pair("Q2")).window().workspace
    chosen = workspace.label.session.current.sides[0].reply
    answers = {"one": "#1 “one” better than #2", "two": "#2 “two” better than #1"}
    press("2", "Ctrl+2")
    page = workspace.browse
    page.tabs.setCurrentIndex(1)
    listed(page, 0, ["Q1"])
    click(page.open_row)
    gold, window = page.reader.gold, page.window()
    QApplication.processEvents()
    place = gold.mapTo(window, gold.rect().center())
    QTest.mouseDClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=place)  # counts once
    assert [entry.detail.split(" · ")[0] for entry in page.reader.list.entries] == ["ann", "gold"]
    assert [j.get("meta") for j in project.judgements()] == [None, {"ruling": True}]
    press("Esc")
    page.tabs.setCurrentIndex(3)
    listed(page, 1, [answers[chosen]])
    click(page.take_back)
    listed(page, 0, [])
    assert [j.get("meta") for j in project.judgements()] == [None]
    press("Ctrl+1", "Ctrl+Z")
    assert not list(project.judgements())


def test_browse_keeps_its_row_and_its_place_as_labels_arrive(project, store, label, press, listed):
    lines = [pair(f"Q{n}", choice="a", by="cy") for n in range(130)]
    workspace = label(*lines).window().workspace
    press("Ctrl+2")
    page, newest_first = workspace.browse, [f"Q{n}" for n in range(129, -1, -1)]
    page.tabs.setCurrentIndex(1)
    listed(page, 0, newest_first[:100])
    LabelSession(store, "bo").answer("tie")
    page.table.scrollToBottom()
    listed(page, 0, newest_first)
    page.table.selectRow(110)

    def chosen():
        index = page.table.currentIndex().siblingAtColumn(0)
        return index.data(), page.table.visualRect(index).top()

    before = chosen()
    project.add(pair("new", choice="a"))
    listed(page, 0, ["new", "Q0", *newest_first])
    assert chosen() == before and before[0] == "Q19"


def test_a_lead_who_lists_another_name_for_themselves_is_told_which_is_theirs(label):
    window = label(pair()).window()
    window.commands["team"].trigger()
    dialog = window.findChild(TeamDialog)
    dialog.rows[0].name.setText("Ann Smith")
    assert dialog.problem.text().startswith("You label as “ann”, who will not be a lead")

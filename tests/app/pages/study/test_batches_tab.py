import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from prefdesk.domain.roster import Member
from prefdesk.labeling.batches.changes import change_batch
from prefdesk.labeling.members import change_members
from prefdesk.sync.exchange import sync
from prefdesk_app.pages.study.batch_dialogs import ChangeBatchDialog, HandOnDialog
from prefdesk_app.pages.study.new_batch import NewBatchDialog
from prefdesk_app.widgets.dialogs import Dialog
from support.batches import make, staff, work


@pytest.fixture
def lead(store, open_window):
    """The window of ann, who leads and labels."""
    staff(store)
    change_members(store, [Member(name="ann", role="lead")])
    return open_window(store.folder)


def opened(window, kind=Dialog):
    return next(each for each in window.findChildren(kind) if each.isVisible())


def cells(table, title):
    titles = [table.horizontalHeaderItem(n).text() for n in range(table.columnCount())]
    return [table.item(n, titles.index(title)).text() for n in range(table.rowCount())]


def batches_tab(window):
    window.commands["study_page"].trigger()
    return window.workspace.study.tab["Batches"]


def test_a_pilot_is_made_by_keyboard_and_reaches_the_label_page(lead, store, press, qtbot):
    tab = batches_tab(lead)
    qtbot.waitUntil(tab.empty.isVisible)
    tab.new.click()
    dialog = opened(lead, NewBatchDialog)
    qtbot.waitUntil(dialog.name.hasFocus)

    def tab_to(widget, text):
        for _ in range(30):
            if not widget.hasFocus():
                press("Tab")
        assert widget.hasFocus()
        QTest.keyClicks(QApplication.focusWidget(), text)

    tab_to(dialog.name, "<b>Pilot")
    tab_to(dialog.most, "5")
    tab_to(dialog.form.people["cy"], " ")
    tab_to(dialog.form.overlap, "3")
    tab_to(dialog.form.pilot, " ")
    press("Return")
    refusal = "Each item needs 3 people, and the batch has only 2."
    qtbot.waitUntil(lambda: dialog.outcome.text() == refusal)
    assert not store.batches()
    tab_to(dialog.form.overlap, "2")
    qtbot.waitUntil(lambda: "5 of 30 matching tasks, and asks for 10" in dialog.outcome.text())
    press("Return")
    qtbot.waitUntil(lambda: cells(tab.table, "Batch") == ["<b>Pilot"])
    assert cells(tab.table, "State") == ["Open, pilot"]
    assert cells(tab.people, "Person") == ["ann", "bo"]
    assert tab.rest.text() == "25 tasks in no batch are held back."
    lead.commands["label_page"].trigger()
    qtbot.waitUntil(lambda: lead.workspace.label.header.tally.text() == "0 of 5")


def test_figures_follow_the_labels_and_a_batch_is_steered(lead, store, qtbot):
    make(store, "main", 8, people=["bo", "cy"], overlap=2)
    tab = batches_tab(lead)
    work(store, "bo")
    work(store, "cy", 5)
    qtbot.waitUntil(lambda: cells(tab.people, "Answers") == ["8 of 8", "5 of 8"])
    assert cells(tab.table, "Answers") == ["13 of 16"]
    assert cells(tab.table, "Time left") == ["1 min of work, about 1 day"]
    tab.pause.click()
    qtbot.waitUntil(lambda: tab.pause.text() == "Resume")
    assert work(store, "cy") == []
    tab.change.click()
    dialog = opened(lead, ChangeBatchDialog)
    change_batch(store, "main", "lead", is_pilot=True)  # by another lead, meanwhile
    dialog.form.priority.setText("soon")
    dialog.accept()
    assert dialog.problem.text() == "Priority is a whole number from -1,000 to 1,000."
    dialog.form.priority.setText("7")
    dialog.accept()
    tab.end.click()
    opened(lead).accept()
    qtbot.waitUntil(lambda: cells(tab.table, "State") == ["Closed, pilot"])
    assert cells(tab.table, "Priority") == ["7"]
    tab.release.click()
    opened(lead).accept()
    assert store.batches().is_rest_released and work(store, "cy")


def test_someone_who_has_not_synced_is_named_and_their_work_handed_on(lead, store, qtbot, tmp_path):
    make(store, "main", 8, people=["cy"])
    sync(store, tmp_path / "share")
    tab = batches_tab(lead)
    named = "Not synced lately: cy (not seen yet, 8 items left)."
    qtbot.waitUntil(lambda: tab.warning.isVisible() and tab.warning.title.text() == named)
    tab.people.selectRow(0)
    tab.hand_on.click()
    dialog = opened(lead, HandOnDialog)
    dialog.accept()
    assert dialog.problem.text().startswith("Nobody else is in the batch 'main'")
    dialog.successor.choose("ann")
    dialog.accept()
    qtbot.waitUntil(lambda: cells(tab.people, "Person") == ["ann"])
    assert cells(tab.people, "Answers") == ["0 of 8"] and not tab.warning.isVisible()


def test_a_batch_is_made_from_what_browse_shows_and_browsed_again(lead, qtbot):
    lead.commands["browse_page"].trigger()
    browse = lead.workspace.browse
    source, batch = browse.bar.choices["source"], browse.bar.choices["batch"]
    qtbot.waitUntil(lambda: source.count() == 3)
    assert not batch.isVisible()
    source.choose("web")
    browse.make_batch.click()
    dialog = opened(lead, NewBatchDialog)
    dialog.name.setText("web")
    dialog.accept()
    qtbot.waitUntil(lambda: lead.workspace.page is not browse)
    qtbot.waitUntil(lambda: cells(batches_tab(lead).table, "Tasks") == ["10"])
    lead.commands["browse_page"].trigger()
    qtbot.waitUntil(batch.isVisible)
    source.choose("")
    batch.choose("web")
    browse.bar.changed.emit()
    qtbot.waitUntil(lambda: browse.summary.text() == "10 tasks" and not browse.loader.busy)

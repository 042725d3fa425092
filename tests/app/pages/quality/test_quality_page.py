import threading

import pytest
from PySide6.QtCore import QRect, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from prefdesk.domain.roles import is_ruling
from prefdesk.labeling.gold import gold_items
from prefdesk.quality.report import measure
from prefdesk_app.pages.quality import page as page_module
from prefdesk_app.transfer.export_dialog import ExportDialog
from prefdesk_app.widgets.charts.bars import BarChart
from prefdesk_app.widgets.charts.intervals import IntervalChart
from quality.simulated import CAREFUL, CARELESS, simulate, vote
from support.data import pair


@pytest.fixture
def quality(project, open_window, qtbot, press):
    def open_on(*lines, tab="overview", wait=True):
        if lines:
            project.add(lines)
        workspace = open_window(project.folder).workspace
        press("Ctrl+4")
        page = workspace.quality
        if wait:
            qtbot.waitUntil(lambda: page.measured is not None, timeout=30_000)
            page.tabs.setCurrentWidget(getattr(page, tab))
        return page

    return open_on


def disputed(prompt):
    judgements = [vote("bo", "x", note="<b>shorter</b>"), vote("cy", "y")]
    return pair(prompt) | {"judgements": [*judgements, vote("gpt", "tie", origin="model")]}


def rulings(store):
    return [
        judgement
        for task_data in store.all_task_data()
        for judgement in task_data.judgements
        if is_ruling(judgement)
    ]


def test_an_empty_page_says_what_to_do_and_follows_new_labels(quality, project, qtbot):
    page = quality()
    assert page.empty.isVisible() and page.empty.title.text() == "No labels yet"
    project.add(pair(choice="a", origin="person", by="ann"))
    qtbot.waitUntil(page.tabs.isVisible, timeout=30_000)
    assert page.overview.verdict.title.text() == "Agreement is not known yet."


def test_it_shows_the_figures_and_picks_out_the_careless(quality, store):
    page = quality(*simulate(CAREFUL | {"<i>eve": CARELESS["picks the first"]}, 150, seed=0)[0])
    alpha = measure(store).origins["person"].agreement[0].alpha
    assert page.overview.verdict.title.text().startswith(f"Preferences: alpha {alpha:.2f} (")
    assert "Look at the work of <i>eve." in page.overview.verdict.text.text()
    table = page.annotators.table
    assert (table.rowCount(), table.item(0, 0).text()) == (5, "<i>eve")
    assert "side" in table.item(0, table.columnCount() - 1).text()
    assert page.matrix.table.item(0, 1).text() == page.matrix.table.item(1, 0).text()
    ranked = page.leaderboard.findChild(IntervalChart).rows
    assert [each.name for each in ranked] == ["large", "medium", "small"]
    for place in range(page.tabs.count()):
        page.tabs.setCurrentIndex(place)
        assert page.window().grab().size().toTuple() == (1272, 676)


def test_each_origin_has_its_own_figures(quality):
    page = quality(disputed("Q"))
    assert page.annotators.table.rowCount() == 2
    page.origin.choose("model")
    page.origin.activated.emit(1)
    assert (page.annotators.table.rowCount(), page.annotators.table.item(0, 0).text()) == (1, "gpt")


def test_members_progress_shows(quality, project, cli):
    project.add([pair("Q1", choice="a", origin="person", by="ann"), pair("Q2")])
    cli("team", project.folder, "--lead", "ann")
    charts = {each.accessibleName(): each for each in quality().overview.findChildren(BarChart)}
    assert [(bar.name, bar.note) for bar in charts["Progress"].bars] == [("ann", "1 of 2")]
    found = cli("quality", project.folder, "--json").json
    assert found["progress"] == [{"name": "ann", "done": 1, "total": 2}]


def test_a_lead_sees_all_answers_and_rules_by_key(quality, store, press):
    page = quality(disputed("Q1"), disputed("Q2"), tab="disputes")
    view = page.disputes
    details = [entry.detail for entry in view.answers.entries]
    assert details == ["bo", "cy", "model · gpt"]
    assert view.answers.entries[0].note.endswith("Note: <b>shorter</b>")
    assert not view.bar.rule.isEnabled()
    first, right = view.current, view.stage.sides[1].id
    press("5", "Return")
    (ruling,) = rulings(store)
    assert (ruling.by, ruling.origin, ruling.strength) == ("ann", "person", 2)
    assert getattr(ruling, ruling.choice) == right
    task_data = store.task_data(first.task)
    assert (len(task_data.judgements), gold_items(task_data)) == (4, set())
    assert view.current.task != first.task and not view.bar.rule.isEnabled()
    assert page.tabs.tabText(3) == "Disputes (1)"


def test_an_item_with_a_missing_image_takes_no_ruling(quality, store, press):
    sides = [{"id": side, "image": f"absent:{side}.png"} for side in "xy"]
    view = quality(
        disputed("Q1") | {"trajectories": sides}, disputed("Q2"), tab="disputes"
    ).disputes
    if not view.stage.problem:
        view.next.click()
    press("5", "Return")
    assert not rulings(store) and not view.bar.isVisible()
    (view.next if view.next.isEnabled() else view.back).click()
    press("5", "Return")
    assert len(rulings(store)) == 1


def test_a_ruling_can_make_gold_and_be_taken_back(quality, store):
    page = quality(disputed("Q"), tab="disputes")
    view, before = page.disputes, page.measured
    dispute = view.current
    view.bar.answers["tie"].click()
    QTest.keyClicks(view.bar.note, "Both fine")
    view.bar.gold.click()
    assert gold_items(store.task_data(dispute.task)) == {dispute.item}
    assert [(judgement.choice, judgement.note) for judgement in rulings(store)] == [
        ("tie", "Both fine")
    ]
    view.show_disputes(before.report.disputes, before.clock)  # figures begun before the ruling
    assert view.empty.isVisible() and view.waiting == 0
    view.which.choose("ruled")
    view.which.activated.emit(1)
    assert view.bar.answers["tie"].isChecked() and view.current.gold
    view.take_back.click()
    assert (rulings(store), view.waiting) == ([], 1)


def test_a_ranking_is_ruled_side_by_side(quality, store, press):
    judgements = [
        {"kind": "ranking", "origin": "person", "by": order, "order": [[side] for side in order]}
        for order in ("xyz", "zyx")
    ]
    sides = [{"id": side, "text": side} for side in "xyz"]
    view = quality(
        {"prompt": "Q", "trajectories": sides, "judgements": judgements}, tab="disputes"
    ).disputes
    a, b, c = view.current.item
    press("2", "1")
    assert view.stage.side.id == c and not view.bar.rule.isEnabled()
    press("2", "Return")
    assert rulings(store)[0].order == ((b,), (a, c))


def test_the_work_is_off_the_windows_thread_and_can_be_cancelled(quality, qtbot, monkeypatch):
    go_on = threading.Event()

    def slowly(store, progress, scope):
        progress(0)
        go_on.wait(30)
        return measure(store, progress, scope)

    monkeypatch.setattr(page_module, "measure", slowly)
    page = quality(disputed("Q"), wait=False)
    qtbot.waitUntil(page.notice.cancel.isVisible, timeout=30_000)
    page.notice.cancel.click()
    go_on.set()
    qtbot.waitUntil(page.renew.isVisible, timeout=30_000)
    assert page.measured is None and page.notice.title.text() == "Stopped."
    page.renew.click()
    qtbot.waitUntil(page.tabs.isVisible, timeout=30_000)


def test_the_export_dialog_offers_the_weighted_consensus(open_window, store):
    started = []
    dialog = ExportDialog(open_window(), store, lambda *asked: started.append(asked[2]))
    assert not dialog.weighted.isEnabled()
    for each in (dialog.consensus, dialog.weighted, dialog.confirm):
        each.click()
    assert [options.weighted for options in started] == [True]


def test_a_wide_matrix_has_no_stray_corner_and_does_not_shade_luck(quality):
    lines = [
        pair(prompt) | {"judgements": [vote(f"j{n}", choice) for n in range(20)]}
        for prompt, choice in (("Q1", "x"), ("Q2", "y"))
    ]
    page = quality(*lines, tab="matrix")
    table = page.matrix.table
    assert table.item(0, 1).text() == "1.00\n100% of 2"
    assert table.item(0, 1).data(Qt.ItemDataRole.UserRole) is None
    QApplication.processEvents()
    assert table.horizontalScrollBar().isVisible() and table.verticalScrollBar().isVisible()
    corner = table.grab(QRect(table.width() - 10, table.height() - 10, 10, 10)).toImage()
    assert len({corner.pixel(x, y) for x in range(10) for y in range(10)}) == 1


def test_an_unknown_origin_does_not_read_as_an_unknown_judge(quality):
    judgements = [vote("bo", "x", origin="unknown"), vote("cy", "y", origin="unknown")]
    page = quality(pair("Q") | {"judgements": judgements}, tab="disputes")
    assert page.disputes.answers.entries[0].detail == "origin unknown · bo"


def test_one_answer_of_ones_own_does_not_hide_an_imported_study(quality):
    judgements = [
        vote("bo", "x", origin="unknown"),
        vote("cy", "y", origin="unknown"),
        vote("ann", "x"),
    ]
    page = quality(pair("Q") | {"judgements": judgements})
    assert page.origin.value == "unknown" and page.annotators.table.rowCount() == 2


def test_two_replies_are_ruled_by_ranking_keys_in_a_project_of_rankings(
    quality, project, store, press
):
    project.settings(compare="rankings")
    a, b = quality(disputed("Q"), tab="disputes").disputes.current.item
    press("2", "1", "Return")
    assert rulings(store)[0].order == ((b,), (a,))


def test_a_rulings_note_rules_nothing_and_waits_for_its_item(quality, store, press):
    page = quality(disputed("Q1"), disputed("Q2"), tab="disputes")
    note = page.disputes.bar.note
    press("2")
    press("N")
    QTest.keyClicks(QApplication.focusWidget(), "Wrong.\rIt says 12")
    press("Esc", "Right")
    assert not rulings(store) and note.typed() == ""
    press("Left")
    assert note.typed() == "Wrong.\nIt says 12"
    page.window().close()
    quality(tab="disputes")
    press("N", "3", "Esc", "2", "Return")
    assert [judgement.note for judgement in rulings(store)] == ["Wrong.\nIt says 123"]


def test_a_picked_answer_waits_for_its_item(quality, store, press):
    view = quality(disputed("Q1"), disputed("Q2"), tab="disputes").disputes
    first = view.current
    view.bar.answers["tie"].click()
    press("Right")
    assert view.bar.verdict() is None
    press("Left", "Return")
    assert [(judgement.item, judgement.choice) for judgement in rulings(store)] == [
        (first.item, "tie")
    ]
    assert view.bar.verdict() is None

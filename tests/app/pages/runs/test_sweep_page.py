"""Sweeps in the window: the form, the grouped list, the table and its curves, and searches."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from prefdesk.runs.scheduler import queue
from prefdesk.runs.state.record import Rollout
from prefdesk_app.pages.runs.new_run.memory_estimate import MemoryEstimate
from prefdesk_app.widgets.dialogs import Dialog
from support.data import kind_pairs
from support.forms import open_form, retype, shown
from support.policies import pattern, save_reward
from support.supervised import ended_run, opened
from support.sweeps import by_samples_and_seed, planted_sweep

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def open_page(project, open_window, press, until, monkeypatch):
    def runs_page():
        window = open_window(project.folder)
        press("Ctrl+6")
        until(lambda: window.workspace.feed.ready)
        return window, window.workspace.runs

    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    monkeypatch.setattr(MemoryEstimate, "follow", lambda *_: None)  # which would load torch
    project.add(kind_pairs(10))
    save_reward(project, pattern("kind"))
    return runs_page


def names(page):
    return [entry.name for entry in page.list.entries]


def column(results, title):
    model, number = results.model(), results.table.titles.index(title)
    return [model.index(row, number).data() for row in range(model.rowCount())]


def click_heading(results, title):
    header = results.horizontalHeader()
    x = header.sectionViewportPosition(results.table.titles.index(title)) + 12
    QTest.mouseClick(header.viewport(), LEFT, pos=QPoint(x, 8))


def test_the_form_queues_a_sweep_that_can_be_stopped_and_deleted(project, open_page, until):
    window, page = open_page()
    form = open_form(window, "reward")
    retype(form, "seed", 7)
    for _ in range(2):
        form.grid.add.click()
    seeds, other = form.grid.rows
    other.key.choose("margin")
    QTest.keyClicks(seeds.values, "1,2,1")
    QTest.keyClicks(other.values, "0,x")
    assert seeds.problem.text() == "Has the value 1 twice" and not form.confirm.isEnabled()
    QTest.keyClicks(seeds.values, "0")
    assert "valid number, not 'x'" in other.problem.text() and not form.confirm.isEnabled()
    other.values.selectAll()
    QTest.keyClicks(other.values, "0,1")
    assert not form.fields["seed"].editor.isEnabled()
    assert (form.confirm.text(), form.fields["name"].value()) == ("Start 6 runs", "sweep-1")
    form.confirm.click()

    until(page.group.isVisible)
    assert names(page) == ["sweep-1"] and page.list.entries[0].detail == "6 queued"
    assert [(row["seed"], row["margin"]) for row in project.results()] == [
        (seed, margin) for seed in (1, 2, 10) for margin in (0, 1)
    ]
    policy = open_form(window, "grpo")
    assert policy.fields["reward"].editor.currentText() == "Choose one…"
    assert not policy.confirm.isEnabled()
    policy.done(0)
    page.group.buttons["stop_run"].click()
    until(lambda: page.list.entries[0].detail == "6 stopped")
    page.group.results.selectRow(0)
    window.commands["delete_run"].trigger()
    shown(window, Dialog).confirm.click()
    until(lambda: page.list.entries[0].detail == "3 stopped")
    assert [run["name"] for run in project.runs()] == ["reward-2", "reward-4", "reward-6"]


def test_a_sweep_is_grouped_drawn_sorted_and_copied(project, open_page, press, until, tmp_path):
    grid = {"samples": [16, 2, 8], "seed": range(3)}
    planted_sweep(project, grid, by_samples_and_seed, reward="mine")
    ended_run(project, "alone", reward="mine")
    window, page = open_page()
    until(lambda: names(page) == ["alone", "sweep-1"])
    press("Down")
    group, results = page.group, page.group.results
    until(group.isVisible)
    assert column(results, "held-out reward") == ["16.500", "2.500", "8.500"]
    first = group.chart.spreads[0]
    assert group.chart.spec.metric == "held_out_reward"
    assert (first.runs.tolist(), first.mean[-1]) == ([3, 3, 2, 2], 16.5)

    click_heading(results, "samples")
    assert column(results, "samples") == ["2", "8", "16"]
    results.selectRow(0)
    click_heading(results, "held-out reward")
    assert column(results, "samples") == ["16", "8", "2"]
    assert page.chosen_runs() == ["grpo-4", "grpo-5", "grpo-6"]
    assert [spread.mean[-1] for spread in group.chart.spreads.values()] == [2.5]
    results.setFocus()
    press("Ctrl+C")
    heading, line = QApplication.clipboard().text().splitlines()
    assert (heading.split("\t")[:2], line.split("\t")[:2]) == (
        ["samples", "held-out reward"],
        ["2", "2.5"],
    )
    window.commands["export_results"].trigger()
    dialog = shown(window, QFileDialog)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(tmp_path / "table.csv"))
    dialog.accept()
    until((tmp_path / "table.csv").exists)
    assert (tmp_path / "table.csv").read_text("utf-8").splitlines()[1].startswith("16,16.5,")

    group.metric_asked.emit("kl")
    until(lambda: group.chart.spec.metric == "kl")
    QTest.keyClick(results, Qt.Key.Key_Return)  # a mean opens into its runs
    assert sorted(page.chosen_runs()) == ["grpo-4", "grpo-5", "grpo-6"]
    assert len(results.table.rows) == 9 and len(group.chart.spreads) == 3
    results.selectRow(0)
    QTest.keyClick(results, Qt.Key.Key_Return)
    until(page.detail.isVisible)
    assert page.list.key == page.detail.view.status.name == "grpo-3"
    assert names(page) == ["alone", "sweep-1", *(f"grpo-{n}" for n in range(1, 10))]
    QTest.keyClick(page.list, Qt.Key.Key_Left)
    until(group.isVisible)
    assert names(page) == ["alone", "sweep-1"]


def test_runs_and_rollouts_are_searched(project, open_page, press, until):
    planted_sweep(
        project, {"samples": [2, 8], "seed": range(3)}, by_samples_and_seed, reward="mine"
    )
    with opened(project, ended_run(project, "alone", reward="mine", samples=16)) as run:
        for step in range(1, 6):
            replies = [Rollout("t", "Q", f"{word} {step}", step) for word in ("Sorry", "Fine")]
            run.add_step(step, {"reward": step}, replies)
    _, page = open_page()
    tab = page.detail.rollouts_tab
    until(lambda: tab.title == "Rollouts at step 5")
    tab.table.setFocus()
    press("Ctrl+F")
    QTest.keyClicks(QApplication.focusWidget(), "sorry reward>2")
    until(lambda: tab.title == "3 matching rollouts")
    assert [tab.table.item(row, 3).text() for row in range(3)] == ["Sorry 3", "Sorry 4", "Sorry 5"]
    page.detail.board.view_state.picked.emit(4)
    until(lambda: tab.title == "1 matching rollout at step 4")
    press("Esc")
    until(lambda: tab.title == "Rollouts at step 5")

    page.list.setFocus()
    press("Ctrl+T", "Ctrl+F")
    QTest.keyClicks(QApplication.focusWidget(), "samples>4 done")
    until(lambda: page.group.isVisible() and len(page.group.results.table.rows) == 3)
    assert names(page) == ["alone", "sweep-1", "grpo-4", "grpo-5"]
    assert column(page.group.results, "samples") == ["8", "8", "16"]
    press("X")
    until(page.run_list.nothing.isVisible)
    assert not page.group.results.table.rows

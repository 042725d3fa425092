from statistics import fmean

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from prefdesk.recipes.method import METHODS
from prefdesk.runs.state.folder import RunFolder
from support.data import kind_pairs, kindness, write_lines
from support.forms import open_form, retype

LEFT = Qt.MouseButton.LeftButton
LONG = 180_000


def wait_for(qtbot, window, name, condition):
    detail = window.workspace.runs.detail

    def reached():
        view = detail.view
        return (
            bool(view)
            and view.status.name == name
            and (condition(view.status) or bool(view.status.error))
        )

    qtbot.waitUntil(reached, timeout=LONG)
    return detail


def test_the_whole_loop_through_the_window(open_window, project, tiny, qtbot, press, tmp_path):
    window = open_window(project.folder)
    window.workspace.transfers.import_files(
        [write_lines(tmp_path / "f", kind_pairs(labelled=False))]
    )
    page = window.workspace.label
    qtbot.waitUntil(lambda: bool(page.session.current), timeout=LONG)
    for _ in range(120):
        left, right = (kindness(side.view.document().toRawText()) for side in page.stage.sides)
        press({2: "1", 1: "2", -1: "4", -2: "5"}[left - right])

    QTest.mouseClick(open_form(window, "reward", model=tiny["bert"]).confirm, LEFT)
    detail = wait_for(qtbot, window, "reward-1", lambda status: status.state == "done")
    assert "The longer reply wins" in detail.result.title.text()
    assert detail.view.status.report["accuracy"] > 0.85

    keys = {"model": tiny["llama"], "steps": 10**5, "max_new_tokens": 6, "learning_rate": 5e-3}
    QTest.mouseClick(open_form(window, "grpo", **keys).confirm, LEFT)
    seen = wait_for(qtbot, window, "grpo-1", lambda status: status.step >= 3).view.status
    window.close()

    window = open_window(project.folder)
    press("Ctrl+6")
    detail = wait_for(qtbot, window, "grpo-1", lambda status: status.step > seen.step + 40)
    assert (detail.view.status.state, detail.view.status.pid) == ("running", seen.pid)
    assert "1 run active" in window.activity.text()
    QTest.mouseClick(detail.stop, LEFT)
    wait_for(qtbot, window, "grpo-1", lambda status: status.state == "stopped")

    assert detail.plots.keys() == project.run("grpo-1")["metrics"].keys()
    trained = list(range(1, detail.view.status.step + 1))
    for metric, plot in detail.plots.items():  # the next held-out test is thousands of steps away
        assert list(plot.raw.getData()[0]) == ([0] if metric == "held_out_reward" else trained)
    rewards = detail.plots["reward"].raw.getData()[1]
    assert min(rewards[-5:]) > max(rewards[:3])
    table = detail.rollouts_tab.table
    assert fmean(kindness(table.item(n, 3).text()) for n in range(table.rowCount())) > 2
    assert "Step 1:" in detail.log.toPlainText()


@pytest.mark.long
def test_two_clicks_queue_a_reward_model_and_a_policy_against_it(
    open_window, project, tiny, qtbot, press
):
    project.add(kind_pairs(30))
    (project.folder / "recipes").mkdir()
    for recipe, model in (("reward", "bert"), ("grpo", "llama")):
        (project.folder / "recipes" / f"{recipe}.toml").write_text(
            f"model = '{tiny[model]}'\nsteps = 3"
        )
    window = open_window(project.folder)
    press("Ctrl+6")
    page = window.workspace.runs
    qtbot.waitUntil(page.first_step.isVisible, timeout=LONG)
    QTest.mouseDClick(page.first_step, LEFT)
    page.first_step.click()
    QTest.mouseClick(wait_for(qtbot, window, "reward-1", lambda _: True).policy, LEFT)
    wait_for(qtbot, window, "grpo-1", lambda status: status.state == "done")
    assert [(r["name"], r["state"]) for r in project.runs()] == [
        ("reward-1", "done"),
        ("grpo-1", "done"),
    ]
    page.list.setCurrentRow(1)
    assert "accuracy" in wait_for(qtbot, window, "reward-1", lambda _: True).plots


def test_the_form_has_every_key_and_shows_errors_beside_the_field(open_window, project):
    window = open_window(project.folder)
    form = open_form(window, "grpo")
    assert form.fields.keys() == METHODS["online"].fields.keys() - {"method"} | {"name"}
    assert "train one first" in form.fields["reward"].message.text()
    form.choose("reward")
    assert form.confirm.isEnabled()
    retype(form, "margin", "wide")
    assert form.fields["margin"].message.text() == "Should be a valid number, not 'wide'"
    assert form.fields["margin"].isVisibleTo(form) and not form.confirm.isEnabled()
    retype(form, "margin", "0.5")
    assert form.confirm.isEnabled()


def test_a_failed_run_says_why(open_window, project, qtbot):
    window = open_window(project.folder)
    open_form(window, "reward").confirm.click()
    detail = wait_for(qtbot, window, "reward-1", lambda status: status.state == "failed")
    assert detail.result.text.text().startswith("Too few labels")
    assert detail.tabs.currentWidget() is detail.log
    with RunFolder(project.folder / "runs" / "reward-1") as run:
        for step, loss in enumerate([1.0, float("nan"), float("inf"), 3.0], 1):
            run.add_step(step, {"loss": loss}, [])
    wait_for(qtbot, window, "reward-1", lambda _: True)
    qtbot.waitUntil(lambda: detail.view.status.step == 4, timeout=LONG)
    assert list(detail.plots["loss"].raw.getData()[1]) == [1, 3]
    assert project.run("reward-1")["metrics"]["loss"][1] == [2, None]

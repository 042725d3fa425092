"""Starting an evaluation in the window, reading its result, and sending its pairs."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from prefdesk_app.pages.runs.evaluation.differing import SendDialog
from prefdesk_app.pages.runs.evaluation.start import EvaluateDialog
from support.data import kind_pairs
from support.evaluations import RIGHT, WRONG, evaluate_here, known_models, questions
from support.forms import retype, shown
from support.policies import pattern, save_reward
from support.programs import train_here


def pick(choice, value):
    choice.choose(value)
    choice.activated.emit(choice.currentIndex())


def test_a_run_is_evaluated_beside_its_starting_model(
    open_window, project, tiny, until, press, choose, tmp_path
):
    project.add(kind_pairs(20))
    keys = {"model": tiny["llama"], "max_new_tokens": 5, "steps": 2, "checkpoints": 1}
    train_here(project, "grpo", reward=save_reward(project, pattern("kind")), **keys)
    window = open_window(project.folder)
    press("Ctrl+6")
    detail = window.workspace.runs.detail
    until(detail.evaluate.isVisible)
    detail.evaluate.click()
    form = shown(window, EvaluateDialog)
    assert form.chooser.subjects() == ["grpo-1", "grpo-1@0"]
    assert form.fields["max_new_tokens"].value() == "5"
    assert form.fields["reward"].editor.currentText() == "mine (as in training)"
    form.chooser.items()["grpo-1@1"].setCheckState(0, Qt.CheckState.Checked)
    form.chooser.others.setPlainText("grpo-2")
    assert "No run is named" in form.chooser.problem.text() and not form.confirm.isEnabled()
    form.chooser.others.clear()
    file = tmp_path / "mine.csv"
    file.write_text("first,second\ncat,dog\nbird,dog\nred,dog\n", encoding="utf-8")
    choose(form.fields["file"].chooser, file)
    retype(form, "columns", "prompt=third")
    form.confirm.click()
    until(lambda: "third" in form.notice.text.text())
    retype(form, "columns", "prompt=first")
    form.confirm.click()
    until(detail.evaluation.result.isVisible)
    result = project.evaluation("evaluate-1")
    _, rows = detail.evaluation.result.table.shown
    assert result["prompts"] == 3 and [row[0] for row in rows] == ["grpo-1", "grpo-1@1", "grpo-1@0"]
    assert [row[1] for row in rows] == [f"{x['pass_at_1']:.1%}" for x in result["subjects"]]
    assert (
        detail.result.title.text().startswith("grpo-1 ")
        and "grpo-1@0" in detail.result.title.text()
    )


def test_the_result_by_source_and_the_way_from_a_differing_prompt_to_the_label_page(
    open_window, project, until, press
):
    project.add(questions(split="test", reference="She adds them up. " * 30 + "\n#### 7"))
    with known_models() as (address, _):
        evaluate_here(project, "half", "right", server=address, reward="exact")
    window = open_window(project.folder)
    press("Ctrl+6")
    detail = window.workspace.runs.detail
    result, differing = detail.evaluation.result, detail.evaluation.differing
    until(result.isVisible)
    ((name, behind),) = [(row.name, row) for row in result.chart.rows]
    assert (name, behind.figure) == ("half", "-75.0") and behind.note.endswith("behind")
    pick(result.baseline, "half")
    (ahead,) = result.chart.rows
    assert ahead.figure == "+75.0" and ahead.interval == (-behind.interval[1], -behind.interval[0])
    pick(result.part, "Source even (5 prompts)")
    assert result.chart.rows[0].figure == "+50.0"

    detail.tabs.setCurrentWidget(differing)
    until(lambda: differing.table.rowCount() == 10)
    assert differing.tally.text() == "half is ahead on 0 prompts, and right on 10."
    differing.table.setCurrentCell(9, 0)
    prompt, *replies = (pane.reader.steps[-1].text for pane in differing.panes)
    assert prompt == differing.table.item(9, 3).text() and replies == [WRONG, RIGHT]
    assert differing.panes[0].facts.text().startswith("Reference: 7 · ")
    differing.panes[0].facts.setText("long " * 200)
    QApplication.processEvents()
    widths = [pane.width() for pane in differing.panes]
    assert max(widths) - min(widths) <= 1
    pick(differing.ahead, "a")
    assert not differing.table.rowCount()
    differing.send.click()
    dialog = shown(window, SendDialog)
    dialog.number.setText("11")
    assert not dialog.confirm.isEnabled()
    dialog.number.setText("3")
    dialog.confirm.click()
    until(lambda: "Put 3 pairs" in differing.tally.text())
    window.commands["label_page"].trigger()
    page = window.workspace.label
    until(lambda: page.session.current)
    labels = " ".join(each.text() for each in page.findChildren(type(differing.tally)))
    assert "half" not in labels
    press("2" if page.stage.sides[0].trajectory.reply == RIGHT else "4")
    press("Ctrl+6")
    until(lambda: "judged 1 of 3 pairs. They preferred half in 0%" in differing.tally.text())

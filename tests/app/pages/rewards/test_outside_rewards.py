"""Evaluating a reward, exporting one, and naming a published one, in the window."""

import pytest

from prefdesk_app.pages.rewards.evaluation import EvaluateRewardDialog
from prefdesk_app.pages.runs.dialogs.export import ExportModelDialog
from prefdesk_app.pages.runs.new_run.dialog import NewRunDialog
from prefdesk_app.pages.runs.new_run.outside_reward import OutsideRewardDialog
from prefdesk_app.widgets.charts.bars import BarChart
from support.data import kind_pairs
from support.forms import shown
from support.mouse import click, settle
from support.programs import train_here


@pytest.mark.long
def test_a_reward_is_evaluated_and_exported(project, tiny, open_window, press, until, tmp_path):
    project.add(kind_pairs(40))
    train_here(project, "reward", model=tiny["bert"], head="classifier")
    file = tmp_path / "votes.csv"
    file.write_text("q,x,y,v,t\nred,kind,rude,1,one\ncat,dog,kind cat,2,two\n", encoding="utf-8")
    window = open_window(project.folder)
    press("Ctrl+5")
    page = window.workspace.rewards
    until(page.card.export.isVisible)
    click(page.evaluate)
    dialog = shown(window, EvaluateRewardDialog)
    assert dialog.fields["reward"].value() == "reward-1"
    dialog.fields["file"].enter(str(file))
    dialog.fields["values"].enter("1=a; 2")
    click(dialog.confirm)
    assert "NAME=VALUE" in dialog.fields["values"].message.text()
    dialog.fields["values"].enter("1=a; 2=b")
    dialog.fields["columns"].enter("prompt=q; a=x; b=y; choice=v; source=t")
    click(dialog.confirm)
    click(dialog.inference_status.cancel)
    until(lambda: not dialog.inference_status.work.busy)
    assert dialog.inference_status.line.text() == "Cancelled." and not dialog.verdict.isVisible()
    click(dialog.confirm)
    until(lambda: not dialog.inference_status.busy)
    settle()
    overall, by_subset = dialog.findChildren(BarChart)
    reward = project.load_reward("reward-1")
    rows = [("red", ["kind", "rude"]), ("cat", ["kind cat", "dog"])]
    wins = [float(a > b) for a, b in (reward.score(*row) for row in rows)]
    assert [bar.share for bar in by_subset.bars] == wins
    assert [bar.share for bar in overall.bars] == [sum(wins) / 2, 0.75, 0.25]
    dialog.reject()

    click(page.card.export)
    export = shown(window, ExportModelDialog)
    export.folder.setText(str(tmp_path / "out"))
    click(export.confirm)
    until((tmp_path / "out/README.md").exists)


def test_a_published_model_is_chosen_as_a_runs_reward(project, classifier, tiny, open_window):
    project.add(kind_pairs(10))
    window = open_window(project.folder)
    started = []
    dialog = NewRunDialog(window, project.folder, [], "grpo", lambda *x: started.append(x), {})
    dialog.open()
    for model, is_usable in ((tiny["llama"], False), (classifier("bert")[0], True)):
        click(dialog.fields["reward"].chooser)
        asking = shown(dialog, OutsideRewardDialog)
        asking.model.enter(model)
        click(asking.confirm)
        assert dialog.fields["reward"].value() == model
        assert dialog.confirm.isEnabled() == is_usable
        assert ("no trained reward head" in dialog.fields["reward"].message.text()) != is_usable
    click(dialog.confirm)
    assert started[0][1]["reward"] == model

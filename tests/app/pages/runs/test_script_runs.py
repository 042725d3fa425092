"""The Runs page, for a run that the user's own script trains."""

from prefdesk.recipes.files import check_recipe
from prefdesk.runs.state.folder import RunFolder
from support.supervised import opened


def test_it_is_plotted_and_offers_nothing_that_only_the_script_can_do(
    project, open_window, press, until
):
    recipe = check_recipe({"method": "trl", "model": "tiny", "steps": 9})
    RunFolder.create(project.folder / "runs" / "lab", recipe)
    with opened(project, "lab") as run:
        run.add_step(1, {"reward": 1, "length": 4, "loss": 0}, [], state="paused")
    window = open_window(project.folder)
    press("Ctrl+6")
    detail = window.workspace.runs.detail
    until(lambda: detail.view)
    assert detail.plots.keys() >= {"reward", "length"}
    assert detail.stop.isVisible()
    assert not detail.resume.isVisible()
    for action in ("resume_run", "clone_run", "fork_run", "change_run", "retrain_run"):
        assert not window.commands[action].isEnabled()

"""Slurm in the window: its profiles, and a run on a real cluster."""

import pytest

from prefdesk.system.launchers.slurm.profiles import save_profile, stored_profiles
from prefdesk_app.pages.runs.dialogs.slurm_profiles import SlurmProfilesDialog
from support.data import kind_pairs
from support.forms import open_form
from support.policies import pattern, save_reward
from support.programs import train_here
from support.slurm import job_of, reaches
from support.supervised import curves, weights


def test_a_profile_from_the_dialog_is_offered_with_its_gpus(open_window, project, press):
    window = open_window(project.folder)
    press("Ctrl+6")
    window.commands["slurm_profiles"].trigger()
    dialog = window.findChild(SlurmProfilesDialog)
    fields = dialog.form.fields
    for key, value in {"name": "gpu", "gpus": "2", "setup": ["a", "b"], "time": "4h"}.items():
        fields[key].enter(value)
    assert "H:MM:SS" in fields["time"].message.text() and not dialog.confirm.isEnabled()
    fields["time"].enter("4:00:00")
    dialog.confirm.click()
    assert stored_profiles() == {"gpu": {"time": "4:00:00", "gpus": 2, "setup": ["a", "b"]}}

    form = open_form(window, "dpo")
    form.fields["launcher"].enter("slurm:gpu")
    assert form.fields["launcher"].isVisible() and form.fields["launcher"].value() == "slurm:gpu"
    assert form.fields["device"].editor.currentText() == "Automatic (GPU 0)"
    assert str(form.fields["processes"].value()) == "2"


@pytest.mark.long
def test_a_run_is_followed_requeued_at_its_limit_and_ends_as_a_local_one(
    open_window, project, slurm, tiny, qtbot
):
    project.add(kind_pairs(40))
    save_reward(project, pattern("kind|red"))
    save_profile("held", {"options": "--hold", "time": "30"})
    keys = {"model": tiny["llama"], "steps": 160, "max_new_tokens": 6, "learning_rate": 5e-3}
    keys |= {"prompts_per_step": 2, "samples": 2, "audit_every": 80}
    window = open_window(project.folder)
    form = open_form(window, "grpo", **keys)
    form.fields["launcher"].enter("slurm:held")
    form.confirm.click()
    detail = window.workspace.runs.detail

    def shows(*words):
        qtbot.waitUntil(lambda: all(x in detail.subtitle.text() for x in words), timeout=120_000)

    shows("queued", "it is held (JobHeld")
    job = job_of(project, "grpo-1")
    shows(f"job {job}")
    slurm.ask("scontrol", "release", job)
    reaches(project, "grpo-1", lambda status: status.step >= 40)
    slurm.ask("scancel", "--signal=USR2", job)  # as Slurm sends it before the limit
    qtbot.waitUntil(lambda: detail.view.status.step >= 40, timeout=120_000)
    shows("queued")
    assert detail.view.status.step < 160
    shows("running", f"job {job} on node1")
    shows("done", f"job {job} on node1, requeued 1 time")
    qtbot.waitUntil(lambda: "Step 160:" in detail.log.toPlainText())

    local = train_here(project, "grpo", **keys)
    assert weights(project, "grpo-1") == weights(project, local["name"])
    assert curves(project.run("grpo-1")) == curves(local)

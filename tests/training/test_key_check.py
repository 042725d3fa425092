import shutil

import pytest

from prefdesk.errors import PrefdeskError
from prefdesk.runs import control
from prefdesk.settings import update_settings
from prefdesk.training.key_check import check_pending_keys
from support.supervised import opened


def test_a_key_is_refused_once_the_download_shows_that_it_has_no_effect(
    project, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr(control, "ensure_worker", lambda _: None)
    update_settings(model_cache=str(tmp_path / "hub"))
    wrong = project.start_run("sample", model="lab/small", denoising_steps=5, temperature=0.5)
    right = project.start_run("sample", model="lab/small", temperature=0.5)

    repository, commit = tmp_path / "hub" / "models--lab--small", "0" * 40
    shutil.copytree(tiny["llama"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    with (
        opened(project, wrong) as run,
        pytest.raises(PrefdeskError, match=r"^denoising_steps: [^;]*$"),
    ):
        check_pending_keys(run, "lab/small")
    for name in (right, project.fork(wrong)):
        with opened(project, name) as run:
            check_pending_keys(run, "lab/small")
            assert "denoising_steps" not in run.effective_recipe

"""What each release wrote must open, whole, in this version."""

import json
import shutil
from pathlib import Path

import pytest

from prefdesk import open_project
from prefdesk.settings import update_settings
from releases.stored import contents, narrowed, scores
from support.programs import queued_here

RELEASES = sorted((Path(__file__).parent / "projects").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    folder = Path(shutil.copytree(request.param, tmp_path / "release"))
    update_settings(model_cache=str(folder / "models"))
    return folder


def assert_holds(release, project, *parts):
    written = json.loads((release / "contents.json").read_bytes())
    wanted = {part: written[part] for part in parts}
    assert narrowed(contents(project), wanted) == wanted
    return written


def test_the_project_opens_whole(release, cli):
    with open_project(release / "study") as project:
        written = assert_holds(release, project, "lines", "stats", "settings", "runs")
        assert scores(project) == pytest.approx(written["scores"], abs=1e-3)
    kinds = {said["kind"] for line in written["lines"] for said in line.get("judgements", ())}
    assert len(kinds) == 8, "one of every kind"
    cli("check", release / "study")
    team = cli("team", release / "study", "--json").json["members"]
    assert {member["name"]: member["role"] for member in team} == {
        "lea": "lead",
        "ann": "annotator",
    }


def test_its_shared_folder_gives_the_same_project(release, cli):
    with open_project(release / "joined", create=True) as project:
        project.sync(release / "shared")
        assert_holds(release, project, "lines", "stats", "settings")
    cli("check", release / "joined")


def test_its_backup_can_be_restored(release, cli):
    (backup,) = (release / "study" / "backups").glob("*.db")
    (release / "study" / "project.db").write_bytes(b"damaged")
    cli("restore", release / "study", backup.stem)
    with open_project(release / "study") as project:
        assert_holds(release, project, "lines", "stats", "settings")


@pytest.mark.parametrize("name", ["grpo-1", "heron-1"])
def test_its_checkpoints_can_be_gone_on_from(release, name):
    with open_project(release / "study") as project:
        fork = queued_here(project, lambda: project.fork(name, step=1, steps=2, audit_every=0))
    assert (fork["state"], fork["step"]) == ("done", 2), fork["error"]

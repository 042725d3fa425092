"""A project that arrives with links among its own files does not open until it is trusted."""

import os
import shutil

import pytest

from prefdesk import open_project
from prefdesk.store import foreign_links
from support.data import pair

pytestmark = pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")


@pytest.fixture
def received(tmp_path):
    with open_project(tmp_path / "theirs", create=True) as project:
        project.add(pair())
    return shutil.copytree(tmp_path / "theirs", tmp_path / "received")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize(
    "name",
    [
        *("cache", "runs", "media", "media/.incoming", "project.lock", "sync.json"),
        *("rewards/mine.toml", "runs/a/card.json", "runs/a/checkpoints/step-1/weights"),
    ],
)
def test_it_is_refused_before_anything_is_written(received, tmp_path, cli, name):
    (own := tmp_path / "profile").write_bytes(b"mine")
    link(received / name, own)
    for command in (("stats",), ("runs",), ("fork", "a"), ("settings", "--set", "question=Q")):
        said = cli(command[0], received, *command[1:], status=1).stderr
        assert f"{received / name} is a link to {own}" in said
    assert own.read_bytes() == b"mine"


def test_a_restore_does_not_follow_it(received, tmp_path, cli):
    cli("backups", tmp_path / "theirs", "--now")
    shutil.rmtree(received / "backups", ignore_errors=True)
    link(received / "backups", tmp_path / "theirs" / "backups")
    name = next((received / "backups").glob("project-manual-*.db")).stem
    assert "is a link to" in cli("restore", received, name, status=1).stderr


def test_trust_opens_it(received, tmp_path, cli):
    (tmp_path / "big").mkdir()
    link(received / "runs", tmp_path / "big")
    assert f"prefdesk trust {received}" in cli("stats", received, status=1).stderr
    cli("trust", received)
    assert cli("stats", received, "--json").json["tasks"] == 1


def test_the_users_own_links_need_no_trust(received, tmp_path, cli, monkeypatch):
    (tmp_path / "big").mkdir()
    link(received / "notes", tmp_path / "big")  # not among the project's own files
    with open_project(received) as project:
        project.add(pair("Another"))
        link(received / "runs", tmp_path / "big")
        monkeypatch.setattr(foreign_links, "_passed", set())  # as in a new process
        cli("stats", received)
    monkeypatch.setattr(foreign_links, "_passed", set())
    cli("stats", received)

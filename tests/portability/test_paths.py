"""Spaces, accents and the names that only some systems can keep."""

import errno
import os
import shutil
import sys
import unicodedata
from contextlib import closing
from pathlib import Path

import pytest

from prefdesk.errors import BadInput, describe
from prefdesk.rewards.recipe import recipe_names, recipe_path
from prefdesk.runs.export.model import export_target
from prefdesk.runs.scheduler.run_names import name_problem
from prefdesk.runs.state.folder import run_path
from prefdesk.store.backup.listing import list_backups
from prefdesk.store.backup.making import back_up_now
from prefdesk.store.sqlite.connecting import connect
from prefdesk.store.sqlite.database import on_network_share
from prefdesk.system import files
from prefdesk.system.file_names import why_unportable
from support.backups import add_votes, votes
from support.data import pair, write_lines
from support.media import line, write_image
from support.supervised import ended_run

windows = pytest.mark.skipif(os.name != "nt", reason="only Windows has such paths")


def as_finder_spells(name):
    return unicodedata.normalize("NFD", name)


@pytest.mark.parametrize(
    "name",
    ["Zoë's étude 2", "研究 🙂", "50%41 #1 & [a];b", "why?mode=ro" * (os.name != "nt") or "!"],
)
def test_the_whole_round_works_in_a_folder_of_any_name(cli, tmp_path, name):
    (place := tmp_path / name).mkdir()
    own, other, share = place / name, place / "other", place / f"{name} share"
    write_image(place / f"{name}.png")
    write_image(place / "b.png", colour="blue")
    lines = [pair(choice="a"), line(name, "image", [f"{name}.png", "b.png"])]
    cli("import", own, write_lines(place / f"{name}.jsonl", lines))
    backup = back_up_now(own)
    add_votes(own, "later")
    cli("restore", own, backup.name)
    cli("sync", own, share)
    cli("sync", other, share)
    cli("check", other)
    cli("export", other, "-o", place / "out" / f"{name}.jsonl")
    assert (votes(own), votes(other)) == (1, 1)
    assert (place / "out" / f"{name}.jsonl").read_bytes().count(b'"media/') == 2
    assert [path.name for path in tmp_path.iterdir() if path.name != "home"] == [name]


@pytest.mark.parametrize(
    "name", ["con", "NUL.txt", "com1", "lpt²", "aux .b", "end.", "a:b", "a\tb"]
)
def test_names_that_windows_cannot_keep_are_refused_everywhere(tmp_path, name):
    assert why_unportable(name)
    assert name_problem(name, [], tmp_path)
    with pytest.raises(BadInput):
        recipe_path(tmp_path, name)


@pytest.mark.parametrize("name", ["console", "null 2", "étude v1.2", "研究"])
def test_other_names_are_taken(tmp_path, name):
    assert not name_problem(name, [], tmp_path)
    assert recipe_path(tmp_path, name).stem == name


@pytest.mark.parametrize("command", ["export", "bundle"])
def test_no_spelling_of_the_database_is_written_over(project, cli, command):
    project.add(pair(choice="a"))
    target = project.folder / "PROJECT.DB"
    options = ["--format", "exchange"] * (command == "export")
    stderr = cli(command, project.folder, *options, "-o", target, status=1).stderr
    assert "project's own database" in stderr


def test_media_is_found_however_its_accents_and_folders_are_spelt(project, tmp_path):
    (tmp_path / "vues").mkdir()
    write_image(tmp_path / "vues" / as_finder_spells("été.png"))
    write_image(tmp_path / "vues" / "forêt.png", colour="green")
    named = ["vues\\été.png", as_finder_spells("vues/forêt.png")]
    project.import_file(write_lines(tmp_path / "in.jsonl", [line("Q", "image", named)]))
    assert len(list((project.folder / "media").glob("*.png"))) == 2


def test_a_folder_of_images_is_one_task_on_every_system(project, tmp_path):
    for system, name in (("linux", "un café"), ("mac", as_finder_spells("un café"))):
        (folder := tmp_path / system / name).mkdir(parents=True)
        for colour in ("red", "blue"):
            write_image(folder / f"{colour}.png", colour=colour)
        project.import_file(tmp_path / system)
    assert [task["prompt"] for task in project.tasks()] == ["un café"]


def test_a_run_that_came_from_a_mac_answers_to_its_name(project):
    project.add(pair(choice="a"))
    path = project.folder / "runs" / ended_run(project, "first", "sample")
    path.rename(path.with_name(as_finder_spells("été")))
    assert (run_path(project.folder, "été") / "run.db").is_file()


def test_what_finder_and_explorer_leave_is_not_taken_for_ours(project, tmp_path):
    project.add(pair(choice="a"))
    backup = back_up_now(project.folder)
    (project.folder / "rewards").mkdir()
    (project.folder / "rewards" / "._mine.toml").write_bytes(b"\0\5\x16\7")
    backup.path.with_name(f"._{backup.path.name}").write_bytes(b"\0\5\x16\7")
    assert recipe_names(project.folder) == []
    assert list_backups(project.folder) == [backup]
    (empty := tmp_path / "empty").mkdir()
    for name in (".DS_Store", "Thumbs.db"):
        (empty / name).touch()
    assert export_target(empty) == empty


def test_a_data_set_that_a_mac_copied_imports_as_it_was(project, tmp_path):
    sample = Path(__file__).parents[1] / "formats" / "samples" / "lerobot-v3"
    copy = shutil.copytree(sample, tmp_path / "copy")
    for path in list(copy.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7")
    assert project.import_file(copy)["added"]["trajectories"] == 3


def test_a_path_that_is_too_long_for_windows_is_explained(monkeypatch):
    short, long = (OSError(errno.ENOENT, "Not found", "x" * size) for size in (100, 300))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        descriptions = describe(short), describe(long)
    assert ["LongPathsEnabled" in each for each in descriptions] == [False, True]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no fcntl")
def test_a_mac_is_asked_to_empty_the_drives_cache_before_the_rename(tmp_path, monkeypatch):
    import fcntl

    target, asked = tmp_path / "settings.toml", []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(fcntl, "fcntl", lambda _, what: asked.append((what, target.exists())))
        with files.replacing(target) as stream:
            stream.write("new")
    assert asked == [(51, False)]


@windows
def test_a_drive_with_the_long_path_prefix_is_no_share(tmp_path):
    folder = add_votes(Path(f"\\\\?\\{tmp_path}") / "étude", "first")
    assert not on_network_share(folder)
    with closing(connect(folder / "project.db", "mode=rw")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]
    assert votes(tmp_path / "étude") == 1

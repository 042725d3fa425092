import os
import shutil
import time
from contextlib import closing
from dataclasses import replace

import pytest

from prefdesk.store import schema
from prefdesk.store.backup import automatic
from prefdesk.store.backup.automatic import back_up_if_due
from prefdesk.store.backup.listing import damage_in, list_backups
from prefdesk.store.backup.making import back_up_now, problem_note
from prefdesk.store.backup.thinning import chosen
from prefdesk.store.sqlite import copying, database
from prefdesk.store.sqlite.database import Database
from prefdesk.store.store import Store
from support.backups import add_votes, alter, cut_short
from support.data import pair, write_lines


@pytest.fixture
def folder(tmp_path):
    return add_votes(tmp_path / "étude", "Q")


@pytest.fixture
def always_due(monkeypatch):
    monkeypatch.setattr(automatic, "INTERVAL_SECONDS", 0)


def held(folder):
    return [backup.judgements for backup in list_backups(folder)]


def add_and_back_up(folder, times):
    for _ in range(times):
        add_votes(folder, os.urandom(8).hex())
        assert back_up_if_due(folder) == ""


def test_a_backup_is_one_file_that_holds_the_wal(cli, project):
    project.add(pair(choice="a"))
    (listed,) = cli("backups", project.folder, "--now", "--json").json
    (file,) = (project.folder / "backups").iterdir()
    assert (listed["why"], listed["tasks"], listed["judgements"]) == ("manual", 1, 1)
    assert (listed["name"], listed["bytes"]) == (file.stem, file.stat().st_size)
    assert file.stem in cli("backups", project.folder).stdout


def test_a_folder_that_is_no_project_is_refused_and_left_empty(cli, tmp_path):
    (tmp_path / "p").mkdir()
    for arguments in (["backups"], ["backups", "--now"]):
        assert "not a Prefdesk project" in cli(*arguments, tmp_path / "p", status=1).stderr
    assert "has no backup 'x'" in cli("restore", tmp_path / "p", "x", status=1).stderr
    assert not any((tmp_path / "p").iterdir())


def test_only_a_command_that_changed_the_project_is_followed_by_one(cli, folder, tmp_path):
    cli("stats", folder)
    assert held(folder) == []
    cli("import", folder, write_lines(tmp_path / "a.jsonl", [pair("A", choice="a")]))
    assert held(folder) == [2]
    cli("import", folder, write_lines(tmp_path / "b.jsonl", [pair("B", choice="a")]))
    assert held(folder) == [3, 2]


def test_none_is_made_while_nothing_changes_or_when_turned_off(folder, always_due, monkeypatch):
    for _ in range(2):
        back_up_if_due(folder)
    monkeypatch.setenv("PREFDESK_BACKUPS", "off")
    add_and_back_up(folder, 1)
    assert held(folder) == [1]


def test_thinning_is_dense_for_recent_ones_and_sparse_for_old():
    kept = set()
    for number in range(1, 1001):
        kept = chosen(dict.fromkeys([*kept, number], 1), room=100)
    assert sorted(kept)[-9:] == [990, 992, 994, 995, 996, 997, 998, 999, 1000]
    assert (len(kept), min(kept)) == (27, 256)
    assert sorted(chosen(dict.fromkeys(kept, 1), room=7)) == [512, 768, 896, 960, 992, 999, 1000]
    assert chosen(dict.fromkeys(kept, 1), room=0) == {999, 1000}


def test_thinning_spares_those_that_were_asked_for_and_other_files(folder, always_due):
    back_up_now(folder)
    (folder / "backups" / "mine.db").write_text("x")
    add_and_back_up(folder, 13)
    assert held(folder) == [14, 13, 12, 11, 10, 9, 8, 6, 4, 1]
    assert (folder / "backups" / "mine.db").exists()


@pytest.mark.parametrize("year", ["1971", "2099"])
def test_a_wrong_clock_neither_stops_backups_nor_reorders_them(folder, year):
    path = back_up_now(folder).path
    path.rename(path.with_name(f"project-auto-{year}0101-000000-1.db"))
    add_and_back_up(folder, 1)
    assert held(folder) == [2, 1]


@pytest.mark.parametrize("damage", [alter, cut_short])
def test_a_damaged_project_makes_none_and_pushes_none_out(cli, folder, always_due, damage):
    add_and_back_up(folder, 2)
    add_votes(folder, "more")
    damage(folder / "project.db")
    for _ in range(10):
        assert str(folder / "project.db") in back_up_if_due(folder)
    assert "project.db" in cli("backups", folder, "--now", status=1).stderr
    assert held(folder) == [3, 2] and not list((folder / "backups").glob(".*"))


def test_a_failure_is_remembered_rather_than_tried_at_every_command(cli, folder):
    sound = (folder / "project.db").read_bytes()
    alter(folder / "project.db")
    assert "No backup was made" in cli("settings", folder, "--set", "question=Hm?").stderr
    (folder / "project.db").write_bytes(sound)
    assert "altered" in back_up_if_due(folder)
    os.utime(problem_note(folder), (time.time() - 1000,) * 2)
    assert (back_up_if_due(folder), held(folder)) == ("", [1])


def test_a_project_that_began_again_never_pushes_out_the_old_one(folder, always_due):
    add_votes(folder, *map(str, range(99)))
    back_up_if_due(folder)
    (folder / "project.db").unlink()
    add_and_back_up(folder, 12)
    assert held(folder) == [12, 11, 10, 9, 8, 7, 5, 3, 1, 100]


def test_the_backup_before_a_migration_is_listed(folder):
    later = replace(schema.SCHEMA, migrations=[*schema.SCHEMA.migrations, lambda db: None])
    Database(folder / "project.db", later).close()
    (backup,) = list_backups(folder)
    assert (backup.reason, backup.judgements) == ("Before an upgrade", 1)


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_labels_go_in_while_a_backup_is_being_made(folder, monkeypatch, journal):
    monkeypatch.setattr(database, "on_network_share", lambda _: journal == "delete")
    monkeypatch.setattr(database, "WAIT_SECONDS", 0)
    monkeypatch.setattr(copying, "_PAGES_A_STEP", 20)
    added = []

    def meanwhile(real):
        def call(*arguments, **options):
            if not added:
                added.append(add_votes(folder, "meanwhile"))
            return real(*arguments, **options)

        return call

    monkeypatch.setattr(copying._GivingWay, "__call__", meanwhile(copying._GivingWay.__call__))
    monkeypatch.setattr(copying, "flush_file", meanwhile(copying.flush_file))
    backup = back_up_now(folder)
    assert (backup.judgements, damage_in(backup.path)) == (1 if journal == "wal" else 2, [])


def test_check_names_the_newest_backup_that_is_still_good(cli, folder):
    good = back_up_now(folder)
    alter(back_up_now(add_votes(folder, "more")).path)
    cut_short(folder / "project.db")
    failed = cli("check", folder, "--json", status=1)
    assert failed.json["backup"] == good.name
    assert f"prefdesk restore '{folder}' {good.name}" in failed.stderr
    assert "prefdesk restore" in cli("stats", folder, status=1).stderr
    shutil.rmtree(folder / "backups")
    assert "no good backup" in cli("check", folder, status=1).stderr


def test_reading_a_backup_leaves_it_as_it_was(folder):
    path = back_up_now(folder).path
    before = path.read_bytes()
    with closing(Store(folder, backup=path)) as store:
        assert store.task_count() == 1
        assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before

"""Workstations and a shared folder, and all that can go wrong between them."""

import errno
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from prefdesk.domain.rubric import edits_apart
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.formats.read.importing import import_file
from prefdesk.labeling.rubric_drafts import RubricDrafts
from prefdesk.store import records, replication
from prefdesk.store.integrity import find_damage
from prefdesk.store.queries import browse
from prefdesk.store.withdrawals import set_withdrawn
from prefdesk.sync import bundle, reading, shared_folder
from prefdesk.sync import exchange as syncing
from prefdesk.sync.exchange import exchange, save_bundle, sync
from prefdesk.system.progress import no_progress
from support.data import everything, pair
from support.team import add, bundles, content, judgement_ids, label


def settle(share, *stores):
    for store in (*stores, *stores):
        sync(store, share)
    assert all(content(store) == content(stores[0]) for store in stores)


def test_everything_flows_and_nothing_else(store, workstation, share, tmp_path):
    import_file(store, everything(tmp_path))
    store.change_project_settings({"question": "Which?", "rubrics": ["help"]})
    store.set_local("pseudonym key", "hush")
    (store.folder / "rewards").mkdir()
    (store.folder / "rewards" / "mine.py").write_text("hush")
    assert sync(store, share).sent == 2
    report = sync(other := workstation("b"), share)
    assert (report.received, report.sent, report.added["requests"]) == (2, 0, 1)
    assert content(other) == content(store) and not find_damage(other)
    assert len(browse.task_rows(other, browse.Filters(query="idea"))) == 1
    (path,) = (each for each in share.rglob("*") if each.is_file())
    with zipfile.ZipFile(path) as archive:
        assert not any(b"hush" in archive.read(name) for name in archive.namelist())
    before = path.stat().st_mtime_ns
    assert sync(store, share).summary() == sync(other, share).summary() == "nothing new"
    assert bundles(share) == [path] and path.stat().st_mtime_ns == before


def test_the_commands_join_by_folder_or_by_one_file(cli, project, tmp_path):
    project.import_file(everything(tmp_path))
    assert cli("sync", project.folder, tmp_path / "new", "--json").json["sent"] == 1
    cli("bundle", project.folder, "-o", tmp_path / "stick" / "any name")
    for name, place in (("b", "new"), ("c", "stick/any name")):
        cli("sync", tmp_path / name, tmp_path / place)
        assert cli("stats", tmp_path / name, "--json").json == project.stats()
    assert "nothing new" in cli("sync", tmp_path / "b").output
    cli("sync", tmp_path / "b", "--leave")
    assert "no shared folder" in cli("sync", tmp_path / "b", status=1).output
    assert "is not there" in cli("sync", tmp_path / "d", tmp_path / "typo", status=1).output
    assert not (tmp_path / "d").exists() and not (tmp_path / "typo").exists()
    assert "is a project" in cli("sync", tmp_path / "b", project.folder, status=1).output


def test_slips_leave_the_shared_folder_and_the_team_as_they_were(
    cli, team, workstation, share, tmp_path
):
    a, _ = team
    before = sorted(share.iterdir())
    assert "shared folder" in cli("sync", share, a.folder, status=1).output
    assert "shared folder" in cli("import", share, everything(tmp_path), status=1).output
    assert sorted(share.iterdir()) == before
    (tmp_path / "empty").mkdir()
    cli("sync", tmp_path / "empty", a.folder, status=1)
    assert not list((tmp_path / "empty").iterdir())
    assert "No team's work" in cli("sync", tmp_path / "c", tmp_path / "empty").output
    add(other := workstation("other"), pair("else"))
    save_bundle(other, share / "stray.prefdesk")
    assert sync(a, share).summary() == "nothing new"


def test_lost_media_is_named_when_sent_and_comes_back_from_the_folder(cli, store, share, tmp_path):
    import_file(store, everything(tmp_path))
    sync(store, share)
    next(store.media.glob("*.png")).unlink()
    assert "without 1 media file" in cli("bundle", store.folder, "-o", tmp_path / "f").output
    assert "sync --mend" in find_damage(store)[0]
    assert not cli("sync", store.folder, "--mend", "--json").json["sent"]
    assert not find_damage(store)


def test_the_same_file_imported_twice_apart_is_one_and_has_one_spelling(workstation, share):
    a, b = workstation("a"), workstation("b")
    add(a, pair("P", choice="a") | {"source": "a"}, pair("Q"))
    add(b, pair("R"), pair([{"role": "user", "content": "P"}], choice="a") | {"source": "b"})
    sync(a, share)
    sync(b, share, merge=True)
    settle(share, a, b)
    assert (a.stats()["tasks"], a.stats()["judgements"]) == (3, {"preference": 1})


def test_a_label_waits_for_its_task(team, workstation, share, tmp_path):
    a, _ = team
    (first,) = bundles(share)
    label(a, "ann", 2)
    sync(a, share)
    first.rename(tmp_path / "late")
    report = sync(c := workstation("c"), share)
    assert (report.received, report.waiting, c.task_count()) == (0, 2, 0)
    (tmp_path / "late").rename(first)
    assert sync(c, share).received == 3 and content(c) == content(a)


def test_any_damage_is_skipped_named_and_taken_later(team, share):
    a, b = team
    before = set(bundles(share))
    label(a, "ann")
    sync(a, share)
    (path,) = set(bundles(share)) - before
    whole = path.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 4]) + whole[n + 1 :] for n in range(0, len(whole), 5)]
    for data in [*(whole[:n] for n in range(0, len(whole), 40)), *flipped]:
        path.write_bytes(data)
        report = sync(b, share)
        assert not report.received and path.name in report.problems()[0]
    path.write_bytes(whole)
    assert (sync(b, share).received, sync(b, share).problems()) == (1, [])


def test_a_file_that_decays_without_a_sign_is_written_anew(team, workstation, share):
    a, _ = team
    (path,) = bundles(share)
    about = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))
    assert sync(c := workstation("c"), share).skipped
    assert sync(a, share).sent == 1
    assert not sync(c, share).problems() and content(c) == content(a)


def test_anyone_gives_back_what_the_folder_has_lost(team, workstation, share):
    a, b = team
    shutil.rmtree(share)
    label(b, "bo")
    with pytest.raises(PrefdeskError, match="is not there"):
        sync(b, share)
    share.mkdir()
    with pytest.raises(PrefdeskError, match="is empty now"):
        exchange(b, share, no_progress)
    assert not list(share.iterdir()) and sync(b, share, refill=True).sent == 2
    assert sync(a, share).sent == 0
    settle(share, a, b, workstation("c"))


def test_a_copied_folder_and_a_database_put_back_in_place_lose_nothing(
    team, workstation, share, tmp_path
):
    a, b = team
    a.close()
    shutil.copytree(a.folder, tmp_path / "twin")
    old, a, copy = a.db.path.read_bytes(), workstation("a"), workstation("twin")
    label(a, "ann", 2), label(copy, "tom", 3), sync(a, share)
    a.close()
    a.db.path.write_bytes(old)  # the same file, so its next records repeat their numbers
    label(a := workstation("a"), "amy", 4)
    settle(share, a, b, copy)
    assert b.stats()["judges"] == {"amy": 4, "tom": 3, "ann": 2}
    assert not find_damage(a) and not find_damage(b)


def test_the_later_word_wins_whatever_the_clocks_say(team, share, monkeypatch):
    a, b = team
    task = next(a.all_task_data()).task.id
    for store, year, withdrawn in ((a, 2099, True), (b, 1980, False)):
        monkeypatch.setattr(records, "now", lambda year=year: f"{year}-01-01T00:00:00+00:00")
        store.change_project_settings({"question": str(year)})
        set_withdrawn(store, "task", task, withdrawn, "lead")
        settle(share, a, b)
        assert (a.project_settings().question, a.task_count()) == (str(year), 10 - withdrawn)


def test_settings_that_do_not_go_together_leave_a_project_that_works(team, share):
    a, b = team
    a.change_project_settings({"compare": "none", "question": "Q"})
    b.change_project_settings({"singles": "none", "guidelines": "G"})
    settle(share, a, b)
    assert (a.project_settings().question, a.project_settings().guidelines) == ("Q", "G")
    assert [a.project_settings().compare, a.project_settings().singles].count("none") == 1


@pytest.mark.parametrize("arrives_meanwhile", [False, True])
def test_two_edits_of_a_rubric_are_both_kept(team, share, arrives_meanwhile):
    def fields(text):
        return {"rubric": "R", "criteria": [{"id": "c", "text": text}]}

    a, b = team
    add(a, fields("first"))
    settle(share, a, b)
    RubricDrafts(a).save("R", fields("a's"))
    (drafts := RubricDrafts(b)).edit("R", fields("b's"))
    if arrives_meanwhile:
        settle(share, a, b)
    drafts.save("R", fields("b's"))
    settle(share, a, b)
    versions = a.rubric_versions()["R"]
    assert {v.criteria[0].text for v in versions} == {"first", "a's", "b's"}
    assert edits_apart(versions) == [2]
    RubricDrafts(a).save("R", fields("both"))
    assert not edits_apart(a.rubric_versions()["R"])


def test_a_newer_format_is_refused_by_name(cli, team, share, monkeypatch):
    a, b = team
    label(a, "ann")
    with monkeypatch.context() as newer:
        newer.setattr(bundle, "FORMAT", bundle.FORMAT + 1)
        sync(a, share)
    output = cli("sync", b.folder, share, status=1).output
    assert (
        f".prefdesk was written by a newer Prefdesk, in bundle format {bundle.FORMAT + 1}" in output
    )
    assert not judgement_ids(b)


@pytest.mark.parametrize(
    "line",
    [
        ["tasks", None, {"prompt": [{"role": "user", "content": 1}]}, None],
        ["trajectories", "TASK", {"image": "../project.db"}, None],
        ["trajectories", "TASK", {"image": 1}, None],
        ["trajectories", "TASK", {}, None],
        ["records", "TASK", {"kind": "skip"}, None],
        "text",
    ],
    ids=range(6),
)
def test_a_whole_file_with_a_wrong_line_adds_nothing(team, tmp_path, monkeypatch, line):
    a, b = team
    add(a, pair("new"))
    before, task = content(b), next(a.all_task_data()).task.id

    def lines(*arguments):
        yield from replication.record_lines(*arguments)
        yield json.dumps(line).replace("TASK", task)

    monkeypatch.setattr(bundle, "record_lines", lines)
    save_bundle(a, tmp_path / "odd")
    with pytest.raises(PrefdeskError, match="odd "):
        sync(b, tmp_path / "odd")
    assert content(b) == before and not find_damage(b)


def test_a_large_import_shows_only_when_all_of_it_has_come(team, share, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_LINES", 600)
    a, b = team
    add(a, *(pair(f"R{n}", choice="a") for n in range(800)))
    sync(a, share)
    session, seen = label(b, "bo"), []

    def progress(done, doing):
        if doing == "Receiving" and done:
            seen.append(b.task_count())
            session.answer("tie")
            if len(seen) == 4:
                raise Cancelled

    with pytest.raises(Cancelled):
        sync(b, share, progress)
    assert seen == [10] * 4 and b.db.value("SELECT count(*) FROM tasks") == 10
    settle(share, a, b)
    assert a.stats()["judgements"] == {"preference": 805}


def test_a_quick_look_passes_over_full_subfolders_only(team, share, monkeypatch):
    a, b = team
    for module in (shared_folder, syncing):
        monkeypatch.setattr(module, "SUBFOLDER_SIZE", 2)
    for _ in range(4):
        label(a, "ann")
        sync(a, share)
        assert exchange(b, share, no_progress, quick=True).received == 1
    bundles(share)[0].unlink()
    assert not exchange(b, share, no_progress, quick=True).sent
    assert exchange(b, share, no_progress).sent == 1
    shutil.rmtree(share)
    share.mkdir()
    with pytest.raises(PrefdeskError, match="is empty now"):
        exchange(a, share, no_progress, quick=True)


def test_joining_the_folder_above_a_project_s_names_the_projects_in_it(cli, project, tmp_path):
    project.add(pair())
    (lab := tmp_path / "lab").mkdir()
    assert "To join" not in cli("sync", project.folder, lab / "study").output
    refusal = cli("sync", tmp_path / "mine", lab, status=1).output
    assert "name that project's folder: study" in refusal and not (tmp_path / "mine").exists()
    assert "received" in cli("sync", tmp_path / "mine", lab / "study").output


def test_leaving_no_folder_does_not_ask_for_one(cli, project):
    assert cli("sync", project.folder, "--leave", status=1).stderr.endswith("no shared folder\n")


def test_a_folder_that_is_closed_to_a_member_says_whom_to_ask(cli, project, share, monkeypatch):
    def mkdir(path, *arguments, real=Path.mkdir, **options):  # root may write anywhere
        if path.parent == share:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        real(path, *arguments, **options)

    project.add(pair())
    monkeypatch.setattr(Path, "mkdir", mkdir)
    stderr = cli("sync", project.folder, share, status=1).stderr
    assert f"{share}: you may not write to it. Ask its owner" in stderr

"""Watching a run from another copy of its project, and asking it to pause or stop."""

import json
import os
import time

import pytest

import prefdesk
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.runs.audits.sending import AuditSending
from prefdesk.runs.remote import publishing, remote_runs
from prefdesk.runs.remote.syncing import RunSync
from prefdesk.runs.remote.update import MAX_POINTS, MAX_ROLLOUTS
from prefdesk.runs.state.record import Rollout
from prefdesk.sync import background, run_files
from prefdesk.sync.report import SyncReport
from prefdesk.system.progress import no_progress
from prefdesk.system.settings import update_settings
from support.programs import until
from support.remote_runs import SECRET, add_step, live_run
from support.supervised import AUDIT_PROMPTS, ended_run, planted_audits, vote


@pytest.fixture
def share(tmp_path):
    return tmp_path / "share"


@pytest.fixture
def run(project):
    with live_run(project) as running:
        yield running


@pytest.fixture
def laptop(project, run, share, tmp_path):
    project.sync(share)
    with prefdesk.open_project(tmp_path / "laptop", create=True) as opened:
        opened.sync(share)
        yield opened


@pytest.fixture
def seen(project, laptop, share):
    def after_syncs():
        for copy in (laptop, project, laptop):
            assert copy.sync(share)["notes"] == []
        return next(iter(laptop.remote_runs()), None)

    return after_syncs


def updates(share):
    return sorted(share.glob("*/runs/*"))


def holding(text, *folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def test_state_curves_alarms_and_rollouts_arrive_with_one_sync(run, laptop, seen, cli):
    add_step(run, 31)
    run.add_alarm("kl", 31, "It has drifted.")
    view = seen()
    assert (view["state"], view["step"], view["steps"]) == ("running", 31, 60)
    assert view["metrics"]["reward"] == [[step, step / 10] for step in range(1, 32)]
    assert view["alarms"] == [{"kind": "kl", "step": 31, "text": "It has drifted."}]
    assert [each["reward"] for each in view["rollouts"]] == [1, 0]
    assert view["age_seconds"] < 60 and not view["stale"] and not view["control"]
    listed = cli("runs", laptop.folder).output
    assert view["name"] in listed and "running · 31 of 60 · alarm · updated" in listed
    assert "Alarm at step 31: It has drifted." in cli("runs", laptop.folder, "grpo-1").output
    assert cli("runs", laptop.folder, view["name"], "--json").json["metrics"] == view["metrics"]
    assert [each["id"] for each in cli("runs", laptop.folder, "--remote", "--json").json] == [
        run.id
    ]
    assert cli("runs", laptop.folder, "--json").json == []
    assert not (laptop.folder / "runs").exists()


def test_labels_given_on_the_laptop_come_back_as_an_alarm(project, run, laptop, seen):
    audits = planted_audits(project, run.name, [32, 32])
    run.add_step(31, {}, [Rollout(Task(AUDIT_PROMPTS[0]).id, AUDIT_PROMPTS[0], "its style")])
    assert seen()["rollouts"] == []
    for lines, wins in zip(audits, (30, 2), strict=True):
        vote(laptop, lines, wins)
    view = seen()
    assert view["audits"][0]["win_rate"] > 0.8 > 0.2 > view["audits"][1]["win_rate"]
    assert [alarm["kind"] for alarm in view["alarms"]] == ["audit_falls"]


def test_a_long_run_stays_one_small_file(run, share, seen):
    with run.db.writing():
        rows = [("long", step, float(step)) for step in range(1, 20_001)]
        for row in rows:
            run.db.execute("INSERT INTO metrics VALUES (NULL, ?, ?, ?)", row)
    many = [Rollout(Task("Plain?").id, "Plain?", "x" * 50_000 + "\ud83d", n) for n in range(100)]
    run.add_step(20_000, {"nan": float("nan")}, many)
    view = seen()
    curve = view["metrics"]["long"]
    assert MAX_POINTS * 0.9 < len(curve) <= MAX_POINTS and curve[-1] == [20_000, 20_000]
    assert all(0 <= step - value <= 21 for step, value in curve)
    assert len(view["metrics"]["reward"]) == 30 and view["metrics"]["nan"] == [[20_000, None]]
    rewards = [each["reward"] for each in view["rollouts"]]
    assert (len(rewards), rewards[0], rewards[-1]) == (MAX_ROLLOUTS, 99, 0)
    (path,) = updates(share)
    assert path.stat().st_size < 100_000


def test_old_and_deleted_runs_leave_the_folder(project, run, laptop, share, seen):
    ended_run(project, "other", reward="mine")
    seen()
    assert len(updates(share)) == len(laptop.remote_runs()) == 2
    project.delete_run("other")
    run.update(state="done", ended_at=time.time() - 31 * 24 * 3600)
    assert seen() is None and not updates(share)


def test_an_abandoned_update_is_deleted_by_a_watcher(laptop, share):
    os.utime(updates(share)[0], (time.time() - 31 * 24 * 3600,) * 2)
    laptop.sync(share)
    assert not updates(share) and not laptop.remote_runs()


def test_an_ended_run_is_read_once(store, run, laptop, share, monkeypatch):
    run.end("done")
    monkeypatch.setattr("prefdesk.runs.state.status_cache._TIME_STEP_SECONDS", 0)
    syncing, report = RunSync(store.folder), SyncReport(str(share))
    for _ in range(2):
        syncing(store, report, no_progress)
    monkeypatch.setattr(publishing, "describe_run", lambda *_, **__: pytest.fail("read again"))
    syncing(store, report, no_progress)
    assert json.loads(updates(share)[0].read_bytes())["state"] == "done"


def test_a_silent_machine_shows_as_stale_even_if_its_clock_is_ahead(laptop, share, seen):
    (path,) = updates(share)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"at": time.time() + 86_400}))
    laptop.sync(share)
    (cached,) = (laptop.folder / "cache/remote-runs").iterdir()
    os.utime(cached, (time.time() - 600,) * 2)
    laptop.sync(share)
    (view,) = remote_runs.remote_runs(laptop.folder)
    assert view.is_stale and view.freshness == "no update for 10 min"
    assert not seen()["stale"]


def test_control_needs_the_owners_leave(project, run, laptop, seen, cli):
    assert "has not allowed" in cli("stop", laptop.folder, "grpo-1", status=1).output
    assert cli("share-run", project.folder, "grpo-1", "--control", "--json").json["control"]
    name = seen()["name"]
    assert "asked to pause" in cli("pause", laptop.folder, name).output
    assert laptop.remote_runs()[0]["asked"] == "pause"
    assert seen()["asked"] is None
    assert run.status().pausing and run.status().stop_by
    assert [each.text.endswith("asked it to pause") for each in run.events()] == [True]
    run.end("paused")
    seen()
    cli("stop", laptop.folder, name)
    assert seen()["state"] == "stopped"
    assert "it is stopped" in cli("stop", laptop.folder, name, status=1).output


@pytest.mark.parametrize("since", ["forbidden", "allowed again", "resumed"])
def test_a_late_request_has_no_effect(project, run, laptop, share, seen, since):
    project.share_run("grpo-1", control=True)
    seen()
    laptop.stop_remote("grpo-1")
    laptop.sync(share)
    assert list(share.glob("*/run-requests/*"))
    if since == "resumed":
        run.update(attempt=1)
    else:
        project.share_run("grpo-1", control=False)
        project.share_run("grpo-1", control=since == "allowed again")
    assert seen()["asked"] is None and not run.status().stop_by
    assert not list(share.glob("*/run-requests/*"))


@pytest.mark.parametrize("fields", [{"action": "resume"}, {"control": None}, {"control": ""}])
def test_no_other_request_is_carried_out(project, run, laptop, share, seen, fields):
    project.share_run("grpo-1", control=True)
    run.end("paused")
    seen()
    laptop.stop_remote("grpo-1")
    laptop.sync(share)
    (path,) = share.glob("*/run-requests/*")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))
    project.share_run("grpo-1", control="action" in fields)
    project.sync(share)
    assert run.status().state == "paused"


def test_the_worker_sends_updates_and_takes_requests(project, run, laptop, share, monkeypatch):
    monkeypatch.setattr(background, "INTERVAL_SECONDS", 0.05)
    project.share_run("grpo-1", control=True)
    sending = AuditSending(project.folder)
    until(lambda: laptop.sync(share) and laptop.remote_runs()[0]["control"])
    laptop.stop_remote("grpo-1")
    laptop.sync(share)
    until(lambda: run.status().stop_by)
    sending.close()


def test_the_owner_can_keep_rollouts_or_the_run_back(project, laptop, share, seen):
    assert holding("reply 30", share)
    project.share_run("grpo-1", rollouts=False)
    assert seen()["metrics"] and not holding("reply 30", share, laptop.folder)
    project.share_run("grpo-1", visible=False)
    assert seen() is None and not updates(share)
    with pytest.raises(PrefdeskError, match="No run of another machine"):
        laptop.stop_remote("grpo-1")


def test_a_prompt_that_the_project_lacks_is_sent_only_if_the_owner_asks(project, run, share, seen):
    run.add_step(31, {}, [Rollout(Task("A private one").id, "A private one", "its reply")])
    assert seen()["rollouts"] == [] and not holding("A private one", share)
    project.share_run("grpo-1", outside_prompts=True)
    assert [each["prompt"] for each in seen()["rollouts"]] == ["A private one"]


def test_updates_under_an_earlier_copy_id_are_its_own(project, laptop, share, monkeypatch):
    monkeypatch.setattr("platform.node", lambda: "another-host")
    project.sync(share)
    assert len(updates(share)) == 2 and project.remote_runs() == []
    laptop.sync(share)
    assert [each["machine"] for each in laptop.remote_runs()] == ["another-host"]
    project.share_run("grpo-1", visible=False)
    project.sync(share)
    assert not updates(share)


@pytest.mark.parametrize("by", ["roster", "machine"])
def test_an_annotators_copy_takes_nothing(project, laptop, seen, cli, by):
    assert laptop.remote_runs()
    if by == "roster":
        update_settings(annotator="annotator-1")
        cli("team", project.folder, "--lead", "lead", "--add", "annotator-1")
    else:
        update_settings(annotator_mode=True)
    assert seen() is None and not holding("reply 30", laptop.folder)


def test_an_erasure_clears_the_folder_while_the_owner_is_away(project, run, laptop, share, seen):
    run.add_alarm("tools", 30, f"It failed on: {SECRET}")
    run.end("stopped")
    seen()
    assert holding("zebra-9471", share) and holding("zebra-9471", laptop.folder / "cache")
    laptop.erase({"query": "vault"})
    assert not holding("zebra-9471", share, laptop.folder)
    project.sync(share)
    laptop.sync(share)
    assert [each["prompt"] for each in laptop.remote_runs()[0]["rollouts"]] == ["Plain?"]
    assert not holding("zebra-9471", share, laptop.folder)


def test_a_withdrawn_tasks_rollouts_are_not_sent(project, seen):
    project.withdraw({"query": "vault"})
    assert [each["prompt"] for each in seen()["rollouts"]] == ["Plain?"]


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda text: text[:100], "not whole JSON"),
        (lambda _: "[" * 100_000, "not whole JSON"),
        (lambda _: "[]", "not a JSON object"),
        (lambda text: text.replace('"format":1', '"format":2'), "newer format"),
        (lambda text: text.replace('"step":30', '"step":-1'), "step"),
        (lambda text: text + " " * run_files.MAX_BYTES, "over 8,000,000 bytes"),
    ],
)
def test_a_bad_file_is_named_and_the_last_view_stays(laptop, share, seen, spoil, why):
    (path,) = updates(share)
    path.write_text(spoil(path.read_text(encoding="utf-8")), encoding="utf-8")
    (note,) = laptop.sync(share)["notes"]
    assert path.name in note and why in note
    assert laptop.remote_runs()[0]["step"] == 30


def test_text_from_the_folder_cannot_steer_a_terminal(laptop, share, cli):
    (path,) = updates(share)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"name": "../a\x1b[2J\nb"}))
    laptop.sync(share)
    assert cli("runs", laptop.folder).output.startswith("../a\ufffd[2J b@")


def test_leaving_the_folder_forgets_its_runs(laptop, cli):
    cli("sync", laptop.folder, "--leave")
    assert laptop.remote_runs() == []

"""Audits, changes, forks, retraining and alarms, in real runs of tiny models."""

import random
from statistics import fmean

import filelock
import pytest

from prefdesk import PrefdeskError
from prefdesk.domain.splits.split import task_split
from prefdesk.labeling.progress import tally
from prefdesk.labeling.session import LabelSession
from prefdesk.runs.housekeeping import rename_run
from prefdesk.runs.scheduler import watchdog
from prefdesk.runs.scheduler.worker import Worker
from prefdesk.store.queries.items import ItemQueries
from prefdesk.store.store import Store
from prefdesk.sync.exchange import sync
from prefdesk.training.engine.job import Job
from support.data import kind_pairs, kindness
from support.policies import curve, pattern, rollouts, save_reward
from support.programs import train_here, until
from support.supervised import curves, ended_run, label_audits, opened, weights
from support.team import label


@pytest.fixture
def keys(project, tiny):
    project.add(kind_pairs())
    save_reward(project, pattern("kind", name="kind"), pattern("cat", name="cat"))
    quick = {"max_new_tokens": 6, "learning_rate": 5e-3, "audit_every": 0}
    return quick | {"model": tiny["llama"], "reward": "mine"}


def at_step(monkeypatch, step, act):
    log = Job.log

    def logged(job, number, metrics, *rest):
        log(job, number, metrics, *rest)
        if number == step and "loss" in metrics:
            act()

    monkeypatch.setattr(Job, "log", logged)


def test_audits_go_blind_to_the_front_of_the_queue(project, store, keys):
    plain = train_here(project, "grpo", steps=25, **keys)
    run = train_here(project, "grpo", steps=25, **keys | {"audit_every": 10, "audit_pairs": 60})
    assert weights(project, run["name"]) == weights(project, plain["name"])
    assert [(a["step"], a["pairs"]) for a in run["audits"]] == [(10, 60), (20, 60), (25, 60)]
    assert set(run["checkpoints"]) >= {10, 20, 25} and run["audits"][-1]["reward_win_rate"] > 0.7

    session, own_on_the_left, starts = LabelSession(store, "ann", random.Random(0)), [], set()
    for _ in range(project.stats()["requests"]):
        shown = session.current
        assert task_split(shown.task) == "audit"
        own_on_the_left.append(any("step" in details for details in shown.sides[0].details))
        starts.add(shown.sides[own_on_the_left[-1]].id)
        left, right = (kindness(side.reply) for side in shown.sides)
        session.answer("tie" if left == right else "a_better" if left > right else "b_better")
    assert 0.3 < fmean(own_on_the_left) < 0.7 and len(starts) > 150
    summary = project.run(run["name"])["audits"][-1]["by"]["person"]
    assert summary["pairs"] == 60 and summary["interval"][0] > 0.5


@pytest.mark.long
def test_a_live_run_is_audited_from_another_workstation(project, keys, tmp_path):
    project.sync(share := tmp_path / "share")
    keys |= {"steps": 100_000, "audit_every": 5, "audit_pairs": 6, "device": "cpu"}
    name = project.start_run("grpo", **keys)
    with Store(tmp_path / "elsewhere", create=True) as other:
        # Nothing but the worker syncs the researcher's project.
        until(lambda: sync(other, share).added["requests"], 300)
        label(other, "ann", 3)
        sync(other, share)
    until(lambda: any("person" in audit["by"] for audit in project.run(name)["audits"]))
    assert project.run(name)["state"] == "running"


def test_the_latest_runs_audits_come_first_and_a_deleted_runs_not_at_all(project, store, keys):
    keys |= {"steps": 2, "audit_every": 2, "audit_pairs": 3}
    for seed in range(3):
        train_here(project, "grpo", seed=seed, **keys)

    def requested_audits():
        requests = ItemQueries(store, "ann").requested()
        runs = (
            r.run
            for task, name, _ in requests
            for r in store.task_data(task).requests
            if r.id == name
        )
        return list(dict.fromkeys(runs))

    assert requested_audits() == ["grpo-3", "grpo-2", "grpo-1"]
    requested = {(task, item) for task, _, item in ItemQueries(store, "ann").requested()}
    assert tally(store, "ann").total == len(kind_pairs()) + len(requested)
    rename_run(project.folder, "grpo-3", "other")
    project.delete_run("other")
    assert requested_audits() == ["grpo-2", "grpo-1"]
    train_here(project, "grpo", "grpo-3", seed=4, **keys)
    assert requested_audits()[0] == "grpo-3"


def test_a_model_or_a_script_stands_in_under_its_own_name(project, tiny, keys):
    save_reward(project, pattern("kind"), name="rule")
    keys |= {"steps": 2, "audit_pairs": 5}
    for seed, (judge, origin) in enumerate(((tiny["judge"], "model"), ("rule", "script"))):
        keys["audit_every"] = 2 + seed  # the second run ends before its first audit is due
        (audit,) = train_here(project, "grpo", audit_judge=judge, seed=seed, **keys)["audits"]
        assert {o: (x["judges"], x["pairs"]) for o, x in audit["by"].items()} == {
            origin: ([judge], 5)
        }
    assert "person" not in project.stats()["origins"]
    for wrong, why in (
        ({"audit_judge": "mine"}, "vouch for itself"),
        ({"rounds": 1}, "has none"),
        ({"audit_judge": "rul"}, "did you mean 'rule'"),
    ):
        with pytest.raises(PrefdeskError, match=why):
            project.start_run("grpo", **keys | wrong)


def test_rollouts_are_sent_by_hand(project, store, keys, cli):
    run = train_here(project, "grpo", steps=3, samples=3, **keys)
    assert (
        "the nearest are at 3"
        in cli("send", project.folder, "grpo-1", "--step", 9, status=1).stderr
    )
    assert cli("send", project.folder, "grpo-1", "--step", 2).stdout == "Sent 4 items\n"
    shown = {side.reply for side in LabelSession(store, "ann").current.sides}
    assert shown < {rollout["reply"] for rollout in rollouts(project, run)[1]}


@pytest.mark.long
def test_changes_hold_from_the_next_step_and_a_fork_makes_the_same(project, keys, monkeypatch, cli):
    changes = {"learning_rate": 0.02, "kl_weight": 0.5, "weight.cat": -2}
    parent = train_here(project, "adaptive-kl", "parent", steps=8, checkpoints=1, **keys)
    sets = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    at_step(monkeypatch, 4, lambda: cli("change", project.folder, "changed", *sets))
    run = train_here(project, "adaptive-kl", "changed", steps=8, **keys)
    assert [(e["step"], e["keys"]) for e in run["events"]] == [(4, changes)]
    assert curve(run, "kl")[:4] == curve(parent, "kl")[:4] and curve(run, "kl_weight")[4] == 0.5
    kind, cat, total = (curve(run, name) for name in ("term/kind", "term/cat", "reward"))
    assert total == pytest.approx(
        [k + c * (1 if n < 4 else -2) for n, (k, c) in enumerate(zip(kind, cat, strict=True))]
    )
    assert weights(project, "changed") != weights(project, "parent")

    fork = cli("fork", project.folder, "parent", "--step", 4, *sets, "--wait", "--json").json
    assert (fork["name"], fork["parent"]) == ("parent-1", {"run": "parent", "step": 4})
    assert curves(fork) == curves(run) and weights(project, "parent-1") == weights(
        project, "changed"
    )
    assert [entry["run"] for entry in fork["lineage"]] == ["parent-1", "parent"]
    for name, message in (
        ("changed", "After its step 4: Changed"),
        ("parent-1", "from step 4 of the run"),
    ):
        made = project.export_model(name, project.folder.parent / name, step=4)
        assert message in (project.folder.parent / name / "README.md").read_text(encoding="utf-8")
        assert not any("state" in file for file in made["files"])
    later = project.folder.parent / "later"
    project.export_model("parent-1", later)
    early, late = (
        (folder / "README.md").read_text(encoding="utf-8")
        for folder in (project.folder.parent / "changed", later)
    )
    assert "came after these weights" in early and "These weights have 4 of its 8 steps" in early
    # Of the parent, and not of the fork itself.
    assert "came after" not in late and late.count("These weights have 4 of its 8 steps") == 1
    project.delete_run("parent")
    assert project.run("parent-1")["lineage"][0]["parent"]["deleted"]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("fork --step 3", "its checkpoints are at 2"),
        ("fork", "steps: set it above the 2 that are made"),
        ("fork --set steps=5 --set lora_rank=2", "lora_rank: cannot change in a fork"),
        ("fork --set steps=5 --set weight.kat=1", "did you mean 'weight.cat'"),
        ("change --set learning_rate=1e-4", "is done: fork it"),
        ("resume", "its state is done"),
        ("pause", "its state is done"),
        ("retrain", "not trained against a reward model"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_cause(project, keys, cli, words, why):
    train_here(project, "grpo", steps=2, checkpoints=0, **keys)
    command, *rest = words.split()
    assert why in cli(command, project.folder, "grpo-1", *rest, status=1).stderr
    assert len(project.runs()) == 1


def test_bad_changes_are_refused(project, keys, cli):
    ended_run(project, state="paused", **keys)
    for change, why in (
        ("learning_rate=-1", "greater than 0"),
        ("kl_weight=nan", "should be a number"),
        ("samples=4", "fork it"),
    ):
        assert why in cli("change", project.folder, "grpo-1", "--set", change, status=1).stderr
    assert not project.run("grpo-1")["events"]
    project.change_run("grpo-1", {"kl_weight": 0.5})
    assert project.run(project.fork("grpo-1"))["recipe"]["kl_weight"] == 0.5


@pytest.mark.long
def test_retraining_learns_from_the_audits_and_goes_on_from_the_best(project, tiny, keys, cli):
    train_here(project, "reward", model=tiny["bert"], origins="script")
    keys |= {"reward": "reward-1", "audit_every": 2, "audit_pairs": 30, "learning_rate": 1e-3}
    train_here(project, "grpo", steps=6, **keys)
    assert "Label them first" in cli("retrain", project.folder, "grpo-1", status=1).stderr
    label_audits(project, "grpo-1", {2: 0.95, 4: 0.5, 6: 0.1})
    assert "and go on from step 2" in project.run("grpo-1")["alarms"][-1]["text"]

    run = cli("retrain", project.folder, "grpo-1", "--wait", "--json").json
    assert (run["name"], run["recipe"]["reward"], run["parent"]["step"]) == (
        "grpo-2",
        "reward-2",
        2,
    )
    assert project.run("grpo-1")["successor"] == "grpo-2"
    assert project.run("reward-2")["report"]["origins"]["person"] > 80
    # Its audits are new, so that no label that taught the reward speaks for it.
    assert [(audit["step"], audit["by"]) for audit in run["audits"]] == [(2, {}), (4, {}), (6, {})]
    entries = {entry["run"]: entry for entry in run["lineage"]}
    assert entries.keys() == {"grpo-1", "grpo-2", "reward-1", "reward-2"}
    assert entries["reward-2"]["labels"]["person"] and "torch" in entries["grpo-2"]["versions"]

    assert run["report"]["steps"] == 4
    assert "gone on as grpo-2 already" in cli("retrain", project.folder, "grpo-1", status=1).stderr

    assert cli("keep", project.folder, "grpo-1", "best").stdout == "Deleted 3 checkpoints\n"
    assert project.run("grpo-1")["checkpoints"] == [2, 6]
    project.delete_run("grpo-2")
    cli("keep", project.folder, "grpo-1", "newest")
    assert "go on from the starting model" in project.run("grpo-1")["alarms"][-1]["text"]
    again = project.run(project.retrain("grpo-1"))
    assert (again["name"], again["parent"]["step"]) == ("grpo-3", 0)


@pytest.mark.long
def test_rounds_run_unattended_and_end(project, tiny, keys, cli):
    """The reward likes "kind", and the judge cannot bear it."""
    train_here(project, "reward", model=tiny["bert"])
    save_reward(project, pattern("kind", weight=-1), name="rule")
    keys |= {"reward": "reward-1", "audit_every": 10, "audit_pairs": 40, "audit_judge": "rule"}
    sets = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    last = cli("run", project.folder, "grpo", *sets, "--set", "rounds=1", "--wait", "--json").json
    first = project.run("grpo-1")
    assert any("the scripted judge rule prefers" in alarm["text"] for alarm in first["alarms"])
    assert (first["successor"], last["name"], last["recipe"]["rounds"]) == ("grpo-2", "grpo-2", 0)
    assert [run["name"] for run in project.runs()] == ["reward-1", "grpo-1", "reward-2", "grpo-2"]


@pytest.mark.long
def test_an_alarm_pauses_the_run_once_if_asked(project, keys):
    save_reward(project, pattern("never"))
    project.start_run("grpo", steps=400, pause_on="no_signal", **keys)
    run = project.wait("grpo-1")
    assert (run["state"], run["pid"], run["alarms"][0]["kind"]) == ("paused", None, "no_signal")
    project.resume("grpo-1")
    until(lambda: project.run("grpo-1")["step"] > run["step"] + 10)


@pytest.mark.parametrize(("pause_on", "state"), [("none", "failed"), ("nan", "paused")])
def test_nan_is_an_alarm_and_the_steps_before_it_are_kept(
    project, keys, monkeypatch, pause_on, state
):
    from prefdesk.training.lm.losses import online_batch

    def spoil():
        monkeypatch.setattr(online_batch, "token_weights", lambda mask, *_: mask * float("nan"))

    at_step(monkeypatch, 3, spoil)
    run = train_here(project, "grpo", steps=40, pause_on=pause_on, **keys)
    assert (run["state"], run["checkpoints"], run["alarms"][0]["kind"]) == (state, [3], "nan")


def test_a_stall_is_an_alarm_and_its_pause_frees_the_device(
    project, keys, cli, tmp_path, monkeypatch
):
    code = tmp_path / "code.py"
    code.write_text(
        "import itertools, time\ncalls = itertools.count()\n"
        "def reward(completions, **_):\n"
        "    time.sleep(600 * (next(calls) > 5))\n    return [len(text) for text in completions]"
    )
    cli("trust", code)
    save_reward(project, {"kind": "python", "file": str(code)})
    monkeypatch.setattr("prefdesk.runs.state.folder.STOP_SECONDS", 0.2)
    keys |= {"held_out_samples": 0}  # whose calls would count too
    ended_run(project, state="queued", steps=9, pause_on="stall", checkpoint_minutes=0, **keys)
    worker = Worker(project.folder)
    with filelock.FileLock(project.folder / "runs" / ".worker.lock"):
        until(lambda: worker.tick() and 3 in project.run("grpo-1")["checkpoints"])
        monkeypatch.setattr(watchdog, "STALL_SECONDS", 0.5)
        until(lambda: not worker.tick())
    run = project.run("grpo-1")
    assert (run["state"], run["step"], run["alarms"][0]["kind"]) == ("paused", 3, "stall")


def test_terms_criteria_and_sources_get_curves(project, tiny):
    checks = [{"id": "k", "text": "Kind", "check": pattern("kind")}]
    lines = [line | {"source": "ab"[n % 2]} for n, line in enumerate(kind_pairs(30))]
    project.add([{"rubric": "tone", "criteria": checks}, *lines])
    save_reward(project, {"kind": "rubric", "rubric": "tone", "weight": 2}, pattern("cat"))
    keys = {"model": tiny["llama"], "steps": 3, "max_new_tokens": 6}
    run = train_here(project, "grpo", reward="mine", prompts_per_step=10, **keys)
    assert curve(run, "criterion/tone/k") == curve(run, "term/rubric")
    by_source = zip(
        *(curve(run, x) for x in ("reward", "source/a/reward", "source/b/reward")), strict=True
    )
    assert all(min(parts) <= whole <= max(parts) for whole, *parts in by_source)
    for rollout in rollouts(project, run)[0]:
        assert rollout["terms"] == {
            "rubric": 2 * ("kind" in rollout["reply"]),
            "pattern": "cat" in rollout["reply"],
        }
    assert run["lineage"][0]["rubrics"] == ["tone@1"]
    run = train_here(project, "dpo", batch_size=16, **keys)
    assert curve(run, "source/a/loss")[0] == pytest.approx(curve(run, "loss")[0])
    with opened(project, "dpo-1") as folder:
        assert not folder.audit_pairs()

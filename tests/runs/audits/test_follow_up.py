"""Asking for more labels on audits that look worse, in a real project."""

import pytest

import prefdesk
from prefdesk.domain.task import Task
from prefdesk.runs.audits.follow_up import follow_audits
from prefdesk.runs.audits.review import review_audits
from prefdesk.runs.watching import RunFocus, RunWatcher
from prefdesk.stats.drop_test import find_doubtful_drop
from support.data import kind_pairs
from support.policies import pattern, save_reward
from support.supervised import (
    AUDIT_PROMPTS,
    audits_with_reserves,
    ended_run,
    opened,
    vote,
    waiting_pairs,
)


@pytest.fixture
def audits(project):
    project.add(kind_pairs())
    save_reward(project, pattern("kind"))
    ended_run(project, reward="mine", steps=30, audit_every=10, audit_pairs=30)
    audits_with_reserves(project, "grpo-1", [10, 20, 30])


def label(project, wins_by_step, **about):
    for step, wins in wins_by_step.items():
        vote(project, waiting_pairs(project, step), wins, **about)


def extras(project):
    return [audit["extra_pairs"] for audit in project.run("grpo-1")["audits"]]


def test_more_labels_confirm_a_small_fall(project, audits, cli):
    label(project, {10: 19, 20: 22, 30: 15})
    run = project.run("grpo-1")
    assert not run["alarms"] and extras(project) == [0, 15, 15]
    assert run["asking"] == (
        "The win rate may have fallen, so the run asks for labels on 30 more pairs of step 20 and "
        "step 30. The policy won 73% of 30 pairs at step 20, and 50% of 30 pairs at step 30, "
        "which could still be chance."
    )
    assert run["asking"] in cli("runs", project.folder, "grpo-1").stdout
    label(project, {20: 11})
    assert extras(project) == [0, 15, 15]  # not before these are labelled
    label(project, {30: 7})
    assert extras(project) == [0, 30, 30]
    label(project, {20: 12, 30: 6})
    run = project.run("grpo-1")
    assert [alarm["kind"] for alarm in run["alarms"]] == ["audit_falls"]
    assert not run["asking"] and extras(project) == [0, 30, 30]


def test_more_labels_clear_a_doubt(project, audits):
    label(project, {10: 19, 20: 22, 30: 15})
    assert extras(project) == [0, 15, 15]
    label(project, {20: 7, 30: 13})
    run = project.run("grpo-1")
    assert not run["alarms"] and not run["asking"] and extras(project) == [0, 15, 15]


@pytest.mark.parametrize(("wins", "alarms"), [((18, 20, 21), 0), ((27, 28, 8), 1)])
def test_a_clear_result_asks_for_nothing(project, audits, wins, alarms):
    label(project, dict(zip((10, 20, 30), wins, strict=True)))
    assert extras(project) == [0, 0, 0] and len(project.run("grpo-1")["alarms"]) == alarms


def test_a_skipped_pair_is_not_waited_for(project, audits):
    label(project, {10: 19, 20: 22})
    last, *others = waiting_pairs(project, 30)
    vote(project, others, 14)
    assert extras(project) == [0, 0, 0]
    skip = {"kind": "skip", "shown": ["own", "start"], "by": "ann", "origin": "person"}
    project.add([last | {"judgements": [skip]}])
    assert extras(project) == [0, 15, 15]


def test_two_processes_send_one_batch(project, store, audits):
    label(project, {10: 19, 20: 22, 30: 15})
    with opened(project, "grpo-1") as run:
        stale = review_audits(run, store).follow_up
        follow_audits(run, store)
        run.release_reserve(stale.places, run.audit_pairs()[:30], stale.reason)
        assert len(run.audit_pairs()) == 120 and len(run.events()) == 1


def test_one_sync_takes_the_labels_and_sends_the_further_pairs(project, audits, tmp_path, cli):
    project.sync(share := tmp_path / "share")
    with prefdesk.open_project(tmp_path / "annotator", create=True) as theirs:
        theirs.sync(share)
        label(theirs, {10: 19, 20: 22, 30: 15})
        theirs.sync(share)
        assert "asks for more labels" in cli("sync", project.folder).stderr
        theirs.sync(share)
        assert [len(waiting_pairs(theirs, step)) for step in (10, 20, 30)] == [0, 15, 15]


def test_the_window_follows_a_run_that_is_not_on_show(project, audits):
    ended_run(project, "newer", reward="mine")
    watcher = RunWatcher(project.folder)
    watcher.look(RunFocus("newer"))
    label(project, {10: 19, 20: 22, 30: 15})
    watcher.look(RunFocus("newer"))
    assert len(waiting_pairs(project, 30)) == 15


def test_an_erased_task_leaves_the_reserve(project, audits):
    prompt = AUDIT_PROMPTS[0]
    reserve = project.folder / "runs" / "grpo-1" / "reserve" / "step-000000030.jsonl"
    assert Task(prompt).id in reserve.read_text()
    project.erase({"task": Task(prompt).id})
    assert Task(prompt).id not in reserve.read_text()
    label(project, {10: 18, 20: 21, 30: 13})
    assert extras(project) == [0, 15, 15]
    assert prompt not in [line["prompt"] for line in project.tasks()]


def test_it_asks_sooner_where_no_audit_follows_and_never_where_prompts_swing():
    audits = [[1] * 22 + [0] * 8, [0] * 15 + [1] * 15]
    apart = [range(30), range(30, 60)]
    assert not find_doubtful_drop(audits, 3, apart, [True] * 2, is_last=False)
    assert find_doubtful_drop(audits, 3, apart, [True] * 2, is_last=True).audits == (0, 1)
    assert find_doubtful_drop(audits, 3, apart, [False, True], is_last=True).audits == (1,)
    by_prompt = [[n // 6 for n in range(30)]] * 2
    assert not find_doubtful_drop(audits, 2, by_prompt, [True] * 2, is_last=True)

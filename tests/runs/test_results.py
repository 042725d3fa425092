"""Tables of settings and results, the spread of curves over seeds, and searches."""

import csv
import statistics

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefdesk.runs import searching
from prefdesk.runs.searching import RolloutScan, Search
from prefdesk.runs.state.record import Rollout
from prefdesk.runs.state.status import Status
from prefdesk.runs.sweeps.spread import spread_of
from prefdesk.runs.watching import RunFocus, RunWatcher
from support.data import kind_pairs
from support.policies import pattern, save_reward
from support.supervised import ended_run, opened, planted_audits, vote
from support.sweeps import by_samples_and_seed, planted_sweep


@pytest.fixture(autouse=True)
def reward(project):
    project.add(kind_pairs(10))
    save_reward(project, pattern("kind"))


def test_the_table_has_each_run_or_the_means_of_those_that_are_done(project, cli):
    grid = {"samples": [16, 2, 8, 4], "seed": range(3)}
    planted_sweep(project, grid, by_samples_and_seed, reward="mine")
    ended_run(project, "other", reward="mine")

    def results(*options):
        return cli("results", project.folder, "sweep-1", *options, "--json").json

    assert results() == project.results("sweep-1") == project.wait_for_sweep("sweep-1")
    assert results()[2] == {
        "run": "grpo-3",
        "state": "stopped at 1",
        "held-out reward": 100,
        "samples": 16,
        "seed": 2,
        "runs": ["grpo-3"],
    }
    assert [row["run"] for row in results("--sort", "run")] == [f"grpo-{n}" for n in range(1, 13)]
    assert [row["samples"] for row in results("--means", "--sort", "samples")] == [2, 4, 8, 16]
    assert results("--means", "--sort", "held-out reward")[0] == {
        "samples": 16,
        "held-out reward": 16.5,
        "sd": statistics.stdev([16, 17]),
        "done": 2,
        "seeds": 3,
        "runs": ["grpo-1", "grpo-2", "grpo-3"],
    }
    lines = cli("runs", project.folder, "sweep-1").stdout.splitlines()
    assert lines[0] == "sweep-1: 8 done, 4 stopped"
    assert lines[-1].split() == ["4", "4.500", "0.707", "2", "3"]
    last = cli("results", project.folder, "--sort", "held-out reward", "--json").json[-1]
    assert (last["run"], last["held-out reward"]) == ("other", None)
    assert "did you mean 'sweep-1'" in cli("results", project.folder, "swep-1", status=1).stderr
    assert "no column" in cli("results", project.folder, "--sort", "x", status=1).stderr


def test_the_win_rate_of_the_last_audit_has_a_column_for_each_kind_of_judge(project):
    names = planted_sweep(project, {"seed": range(4)}, lambda seed: ("done", [0, 1]), reward="mine")
    watcher = RunWatcher(project.folder)
    audits = [planted_audits(project, name, [10], every=1)[0] for name in names[:3]]
    audits += planted_audits(project, names[3], [10], every=0)  # which is not of its last step

    def watched():
        return [each.win_rate for each in watcher.look(RunFocus("sweep-1"))[1].results]

    assert watched() == [None] * 4 and "win rate" not in project.results()[0]
    for lines, wins, origin in zip(
        audits, (8, 6, 1, 9), ("person", "person", "model", "person"), strict=True
    ):
        vote(project, lines, wins, origin=origin)
    rows = [(row["win rate"], row["win rate by a model"]) for row in project.results()]
    assert rows == [(0.8, None), (0.6, None), (None, 0.1), (None, None)]
    assert [each and each.value for each in watched()] == [0.8, 0.6, 0.1, None]
    (means,) = project.results(means=True)
    assert (means["win rate"], means["held-out reward"]) == (pytest.approx(0.7), 1)


def test_a_run_that_was_changed_in_training_is_not_averaged_with_the_others(project):
    planted_sweep(project, {"seed": range(3)}, lambda seed: ("done", [0, 0, seed]), reward="mine")
    with opened(project, "grpo-3") as run:
        run.add_event(1, "change", "", {"kl_weight": 0.5})
    means = project.results("sweep-1", means=True)
    assert [(row["kl_weight"], row["held-out reward"]) for row in means] == [
        (0.04, 0.5),
        ("0.04 → 0.5", 2),
    ]


def test_exported_text_stays_text_and_numbers_stay_numbers(project, cli, tmp_path):
    prompts = ["=1+1", 'Say "no",\tthen\rstop', "\x1b[2J<b>"]
    planted_sweep(project, {"system_prompt": prompts}, lambda **_: ("done", [-1.5]), reward="mine")
    path = tmp_path / "results.csv"
    cli("results", project.folder, "-o", path)
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["system_prompt"] for row in rows] == [
        "'=1+1",
        prompts[1].replace("\r", "\n"),
        prompts[2],
    ]
    assert rows[0]["held-out reward"] == "-1.5"
    shown = cli("results", project.folder).stdout
    assert "\x1b" not in shown and len(shown.splitlines()) == 4
    path.write_text("my own")
    assert "--force" in cli("results", project.folder, "-o", path, status=1).stderr


def curve(steps, values):
    return numpy.array(steps, dtype=float), numpy.array(values, dtype=float)


def test_a_curve_counts_only_between_its_own_first_and_last_step():
    spread = spread_of([curve([0, 2, 4], [0, 2, 4]), curve([1, 2], [3, 6]), curve([], [])])
    assert spread.steps.tolist() == [0, 1, 2, 4]
    assert spread.runs.tolist() == [1, 2, 2, 1]
    assert spread.mean.tolist() == [0, 2, 4, 4]
    numpy.testing.assert_allclose(spread.sd, [numpy.nan, 2**0.5, 8**0.5, numpy.nan])
    assert not len(spread_of([curve([], [])]).steps)


@given(st.lists(st.lists(st.floats(-100, 100), min_size=1, max_size=30), min_size=1, max_size=5))
def test_fewer_steps_keep_each_runs_end_and_the_true_means(runs):
    spread = spread_of([curve(range(len(run)), run) for run in runs], most=5)
    assert {len(run) - 1 for run in runs} <= set(spread.steps)
    for step, mean in zip(spread.steps.astype(int), spread.mean, strict=True):
        assert mean == pytest.approx(
            statistics.mean(r[step] for r in runs if step < len(r)), abs=1e-9
        )


@pytest.mark.parametrize(
    ("query", "kind", "is_found"),
    [
        ("QWEN warm", "done", True),
        ('"warm start" sweep-2', "", True),
        ('"start warm"', "", False),
        ("qwen", "failed", False),
        ("learning_rate=1e-4 seed>=10 origins=model", "", True),
        ("seed=1", "", False),
        ("seed<9", "", False),
        ("seed=many", "", False),
        ("beta=1", "", False),
    ],
)
def test_runs_are_found_by_words_and_settings(query, kind, is_found):
    status = Status("grpo-1", state="done", note="A warm start", sweep="sweep-2")
    recipe = {
        "model": "Qwen/x",
        "learning_rate": 0.0001,
        "seed": 10,
        "origins": ["person", "model"],
    }
    assert Search(query, kind).finds_run(status, recipe) == is_found


def test_rollouts_are_found_in_every_step_as_the_run_goes_on(project, monkeypatch):
    def replies(query, kind="", step=None):
        return [each.reply for each in RolloutScan(Search(query, kind), step, None).look(run)]

    monkeypatch.setattr(searching, "_SEARCH_SECONDS", 60)
    with opened(project, ended_run(project, reward="mine")) as run:
        trace = [{"role": "tool", "content": "ZeroDivisionError"}]
        run.add_step(1, {}, [Rollout("t", "Q", "So x=3", -1), Rollout("t", "Q", "ÉTÉ", None, True)])
        run.add_step(2, {}, [Rollout("t", "Q", "Sorry", 2, terms={"math": 1}, messages=trace)])
        assert replies("x=3") == replies("reward<0") == replies("so", step=1) == ["So x=3"]
        assert replies("été") == replies("", "cut_off") == replies("", "unscored") == ["ÉTÉ"]
        assert replies("zerodivision") == replies("math=1") == replies("step>1") == ["Sorry"]
        scan = RolloutScan(Search("sorry"), None, None)
        assert len(scan.look(run)) == 1
        run.add_step(3, {}, [Rollout("t", "Q", f"sorry {n}") for n in range(600)])
        found = scan.look(run)
        assert (len(found), found[-1].reply, scan.is_complete) == (500, "sorry 498", True)

"""Queueing a grid of runs, and stopping, resuming and waiting for it as a whole."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.runs.scheduler import queue
from prefdesk.runs.state.folder import RunFolder, read_statuses
from prefdesk.runs.sweeps.grid import split_values
from prefdesk.runs.sweeps.shared_labels import starting_clock
from prefdesk.store.past import require_same_past
from support.data import kind_pairs, pair
from support.supervised import opened


@pytest.fixture
def no_worker(monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)


def folders(project):
    return [path.name for path in (project.folder / "runs").glob("*/")]


def test_values_are_split_at_commas_outside_brackets_and_quotes():
    typed = """1e-4, [a, b],[] ,"Be brief, please",'say "hi"',it's so,"" """.strip()
    assert split_values(typed) == [
        *("1e-4", "[a, b]", "[]", "Be brief, please", 'say "hi"', "it's so", ""),
    ]
    for wrong in ("1,,2", "1,", ",1", "[a,b", '"a,b', '"a"b'):
        with pytest.raises(PrefdeskError):
            split_values(wrong)


@given(st.lists(st.text(st.characters(exclude_characters='"')), min_size=1))
def test_any_texts_in_quotes_come_back_as_they_are(texts):
    assert split_values(",".join(f'"{text}"' for text in texts)) == texts


def test_a_run_is_queued_for_each_combination(project, cli, no_worker):
    grid = "--grid", "origins=person,[person,model]", "--grid", "seed=1,2,3"
    made = cli("sweep", project.folder, "reward", *grid, "--set", "steps=7", "--json").json
    assert made == {"sweep": "sweep-1", "runs": [f"reward-{n}" for n in range(1, 7)]}
    recipes = [project.run(name)["recipe"] for name in made["runs"]]
    assert [(each["origins"], each["seed"], each["steps"]) for each in recipes] == list(
        itertools.product([["person"], ["person", "model"]], [1, 2, 3], [7])
    )
    assert cli("queue", project.folder, "--json").json == made["runs"]

    named = project.sweep("reward", {"seed": range(2)}, name="seeds", steps=3)
    assert named == {"sweep": "seeds", "runs": ["seeds-1", "seeds-2"]}
    assert [run["sweep"] for run in project.runs()] == ["sweep-1"] * 6 + ["seeds"] * 2
    assert project.run(project.fork("seeds-1", step=0))["sweep"] is None
    with pytest.raises(BadFields, match="already a sweep named"):
        project.start_run("reward", name="Seeds")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("--grid seed=1,2,x", "seed: should be a valid integer, not 'x'"),
        ("--grid sed=1,2", "did you mean 'seed'?"),
        ("--grid seed=1,2,1", "seed: has the value 1 twice"),
        ("--grid checkpoint_minutes=1e1,10 --set tuning=lora", "1e1 and 10 would make the same"),
        ("--grid seed=1,2 --set seed=3", "seed: is both in the grid and set"),
        ("--grid seed=1 --grid seed=2", "seed: is in the grid twice"),
        ("--grid seed=", "seed: has no values"),
        ("--grid seed=1,2,", "seed: has a comma with no value"),
        ("--grid model=[a,b]", "model: takes no list"),
        ("--grid seed=1,2 --grid tuning=lora,head --set lora_rank=4", "(with tuning=head)"),
        ("--grid seed=1,2 --name ../x", "name: names a folder"),
        (" ".join(f"--grid k{n}=1,2,3,4,5,6,7,8,9,0" for n in range(12)), "1,000,000,000,000 runs"),
    ],
)
def test_a_fault_in_any_combination_queues_none(project, cli, no_worker, options, why):
    assert why in cli("sweep", project.folder, "reward", *options.split(), status=1).stderr
    assert folders(project) == []


def test_a_grid_from_python_is_made_of_lists_that_end(project, no_worker):
    for grid, why in (
        ({"seed": "1,2"}, "should be a list"),
        ({"seed": 3}, "should be a list"),
        ({"seed": itertools.count()}, "too many values"),
        ({}, "needs a key"),
    ):
        with pytest.raises(BadFields, match=why):
            project.sweep("reward", grid)


def test_a_failure_while_the_folders_are_made_leaves_none(project, no_worker, monkeypatch):
    def fail_at_the_third(run):
        if run.recipe["seed"] == 2:
            raise OSError("no room")

    monkeypatch.setattr(queue, "require_plugins", fail_at_the_third)
    with pytest.raises(OSError, match="no room"):
        project.sweep("reward", {"seed": range(4)})
    assert folders(project) == []


def test_its_runs_see_the_labels_that_the_first_began_with(project, store, no_worker):
    first, second, deleted = project.sweep("reward", {"seed": range(3)})["runs"]
    alone = project.start_run("reward")
    project.delete_run(deleted)
    project.add(pair("Added while it was queued"))
    with opened(project, first) as run:
        began = starting_clock(run, store)
    assert began == store.clock()
    project.add(pair("Added after its start"))
    project.delete_run(first, now=True)
    project.undelete_run(deleted)
    for name, clock in ((deleted, began), (second, began), (alone, store.clock())):
        with opened(project, name) as run:
            assert starting_clock(run, store) == clock
    with pytest.raises(PrefdeskError, match="was restored"):  # it knows which records those were
        require_same_past(store, store.clock(), project.folder / "runs" / second / "past.txt")


def test_a_sweep_is_paused_resumed_and_stopped_as_a_whole(project, cli, no_worker):
    done, *_ = project.sweep("reward", {"seed": range(3)})["runs"]
    project.start_run("reward")
    with RunFolder(project.folder / "runs" / done) as run:
        run.end("done")
    for command, state in (("pause", "paused"), ("resume", "queued"), ("stop", "stopped")):
        cli(command, project.folder, "sweep-1")
        assert [run["state"] for run in project.runs()] == ["done", state, state, "queued"]
    assert "No run of sweep-1 is queued" in cli("stop", project.folder, "sweep-1", status=1).stderr


@pytest.mark.long
def test_waiting_reports_each_run_and_fails_if_one_did(project, tiny, cli, fit_python):
    project.add(kind_pairs(30, origin="person"))
    options = "--grid", "origins=model,person", "--set", f"model={tiny['bert']}", "--set", "steps=2"
    result = cli("sweep", project.folder, "reward", *options, "--wait", "--json", status=1)
    assert result.json["runs"] == ["reward-1", "reward-2"]
    assert "reward-1: failed. " in result.stderr
    assert "reward-2: done. " in result.stderr
    assert "1 of 2 runs of sweep-1 did not end well: reward-1" in result.stderr
    assert len({status.clock for status in read_statuses(project.folder)}) == 1


def test_no_run_of_a_sweep_is_the_default_reward(project, cli, no_worker):
    project.add(kind_pairs(10))
    project.sweep("reward", {"margin": [0, 1, 2]})
    assert "reward-1 to reward-3" in cli("run", project.folder, "grpo", status=1).stderr
    assert project.run(project.start_run("grpo", reward="reward-2"))["state"] == "queued"
    project.start_run("reward", name="chosen")
    assert "Its reward is chosen." in cli("run", project.folder, "grpo").stderr

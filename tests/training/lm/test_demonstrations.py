"""What `sft` imitates: plain demonstrations, and what a search found that passes."""

import math

import pytest

from prefdesk.rewards.passing import passing
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.targets.demonstrations import is_demonstration, with_demonstrations
from support.data import kind_pairs, write_lines
from support.policies import TRAIN_PROMPTS, curve, pattern, save_reward
from support.programs import queued_here, train_here


def lone(prompt, text="kind cat", verdict=None, **details):
    marks = [{"kind": "mark", "on": "x", "verdict": verdict}] if verdict else []
    side = {"id": "x", "text": text} | details
    return {"prompt": prompt, "trajectories": [side], "judgements": marks}


def shown(store, which="auto"):
    all_task_data = with_demonstrations(store, store.all_task_data, which)
    return sorted(
        c.by_id[j.on].reply for c in all_task_data for j in c.judgements if is_demonstration(j)
    )


def test_sft_trains_on_prompts_with_completions(project, tiny, cli, tmp_path):
    rows = [{"prompt": line["prompt"], "completion": "kind cat"} for line in kind_pairs(50)]
    project.import_file(write_lines(tmp_path / "rows.jsonl", rows))
    run = train_here(project, "sft", model=tiny["llama"], learning_rate=0.01)
    report = run["report"]
    assert run["state"] == "done", run["error"]
    assert report["demonstrations"] == report["train_examples"] > 30
    assert (report["origins"], report["left_out"].keys() - {"held out for testing"}) == ({}, set())
    assert report["held_out_loss"] < report["held_out_before"]
    output = cli("runs", project.folder, run["name"]).output
    assert f"Trained on {report['demonstrations']} demonstrations." in " ".join(output.split())
    assert not list(project.judgements())


def test_only_what_was_imported_to_be_imitated_is_a_demonstration(project, store):
    project.add(kind_pairs(20, labelled=False))
    project.add([lone("a", "approved", "good"), lone("b", "waiting"), lone("c", "waiting too")])
    project.add([lone("d", "sampled", run="sample-1")])
    project.add(
        [
            *(lone(prompt, f"shown {prompt}") for prompt in "efg"),
            lone("e", "shown again"),
            lone("h", "rejected", "bad"),
            lone("i", "half a", cut_off=True),
            lone("j", "wrong", meta={"is_correct": False}),
            lone("k", "unpaid") | {"meta": {"reward": 0.0}},
            lone("l", "shown paid", meta={"reward": 0.5}),
        ]
    )
    assert shown(store) == ["shown again", "shown e", "shown f", "shown g", "shown paid"]
    assert shown(store, "none") == []
    assert {"waiting", "shown e"} < set(shown(store, "all"))
    assert not {"rejected", "sampled", "half a", "wrong", "unpaid"} & set(shown(store, "all"))


@pytest.mark.parametrize(("wanted", "thumbs"), [("no such words", 0), (r"\w", 3)])
def test_best_of_n_calls_no_failing_reply_good(project, tiny, wanted, thumbs):
    project.add({"prompt": prompt} for prompt in TRAIN_PROMPTS[:3])
    reward = save_reward(project, pattern(wanted))
    run = train_here(project, "best-of-n", model=tiny["llama"], reward=reward, max_new_tokens=6)
    assert len(list(project.judgements())) == thumbs == 3 - run["report"]["failed"]


@pytest.mark.parametrize(
    ("terms", "rows", "wanted"),
    [
        ([{"kind": "math"}], [[1], [0], [None]], [True, False, False]),
        ([{"kind": "code"}], [[1], [0.9]], [True, False]),
        ([{"kind": "run", "run": "r"}], [[-3], [None]], [True, False]),
        ([{"kind": "run", "run": "r"}, {"kind": "exact"}], [[9, 0], [-1, 1]], [False, True]),
        ([pattern("rude", weight=-1)], [[1], [0]], [False, True]),
        ([{"kind": "environment"}], [[0], [0.5]], [False, True]),
    ],
)
def test_a_reply_passes_if_it_fails_no_check(terms, rows, wanted):
    totals = [None if None in row else sum(row) for row in rows]
    columns = list(zip(*rows, strict=True))
    assert passing(RewardTerms.parse({"terms": terms}), totals, columns) == wanted


def test_a_clone_may_take_passes_in_place_of_steps(project, tiny):
    project.add(kind_pairs(30))
    run = train_here(project, "sft", model=tiny["llama"], steps=1, max_new_tokens=8, batch_size=8)
    clone = queued_here(project, lambda: project.fork(run["name"], step=0, epochs=1))
    assert clone["step"] == math.ceil(clone["report"]["train_examples"] / 8) > 1


def test_runs_share_their_held_out_examples_whatever_their_seeds(project, tiny):
    project.add(kind_pairs(120))
    keys = {"model": tiny["llama"], "steps": 1, "test_examples": 3, "max_new_tokens": 8}
    one, other = (train_here(project, "sft", f"s{n}", seed=n, **keys) for n in (1, 2))
    assert curve(one, "held_out_loss")[0] == curve(other, "held_out_loss")[0]

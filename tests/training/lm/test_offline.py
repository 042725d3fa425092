"""Which labels an offline run learns from, and which of their tokens."""

import pytest

from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.summary import result_lines
from prefdesk.training.lm import offline
from prefdesk.training.lm.learner import Learner
from support.data import kind_pairs, pair
from support.policies import TRAIN_PROMPTS, curve
from support.programs import queued_here, train_here
from support.tiny import VOCABULARY

GOOD, BAD = "red kind cat", "blue rude dog now"


@pytest.fixture
def label_targets(project, tiny, monkeypatch):
    """For one task's judgements: each example's words in the loss, its target, and the report."""

    def examples_for(recipe, *judgements, more=(), **keys):
        line = pair(TRAIN_PROMPTS[0], GOOD, BAD) | {"judgements": list(judgements)}
        line["trajectories"] += more
        project.add(line)
        project.add({"prompt": "another"})
        found, encode = [], offline.encode_labels
        monkeypatch.setattr(
            offline, "encode_labels", lambda *a: found.append(encode(*a)) or found[0]
        )
        run = train_here(project, recipe, model=tiny["llama"], steps=1, **keys)
        assert run["state"] == "done", run["error"]

        def words(side):
            places = range(len(side.ids)) if side.loss_tokens is None else side.loss_tokens
            return " ".join(VOCABULARY[side.ids[n]] for n in places)

        examples_for.report = run["report"]
        return sorted((*map(words, e.sides), e.target) for e in found[0].train)

    return examples_for


def prefer(a="x", b="y", choice="a", **more):
    return {"kind": "preference", "a": a, "b": b, "choice": choice} | more


def span(start, end):
    return {"step": 0, "span": [start, end]}


def mark(on, verdict, region=None):
    return {"kind": "mark", "on": on, "verdict": verdict} | ({"region": region} if region else {})


def edit(on, text):
    return {"kind": "edit", "on": on, "step": 0, "text": text}


def test_sft_imitates_the_winner_once_and_a_correction(label_targets):
    votes = prefer(by="one"), prefer(by="two"), edit("y", "blue dog"), prefer(choice="tie")
    assert label_targets("sft", *votes) == [("blue dog </s>", 1), (f"{GOOD} </s>", 1)]


def test_sft_takes_only_the_top_of_a_ranking(label_targets):
    more = [{"id": "z", "text": "cat"}, {"id": "w", "text": "dog"}]
    ranking = {"kind": "ranking", "order": [["z"], ["x"], ["y"], ["w"]]}
    assert label_targets("sft", ranking, more=more) == [("cat </s>", 1)]


def test_a_reply_that_was_cut_off_does_not_teach_an_ending(label_targets):
    more = [{"id": "z", "text": "cat", "cut_off": True}]
    assert label_targets("dpo", prefer("z"), more=more, max_new_tokens=3) == [
        ("cat", "blue rude dog", 1)
    ]
    assert label_targets.report["replies_cut"] == 1


def test_dpo_keeps_ties_and_counts_what_it_cannot_use(label_targets):
    trace = [{"role": role, "content": "cat"} for role in ("assistant", "tool", "assistant")]
    judgements = prefer(choice="b"), prefer(choice="both_bad"), mark("x", "good"), prefer("t")
    good, bad = f"{GOOD} </s>", f"{BAD} </s>"
    found = label_targets(
        "dpo", *judgements, prefer(origin="model"), more=[{"id": "t", "messages": trace}]
    )
    assert found[::2] == [(bad, good, 1), (good, bad, 0.5)] and found[1][1:] == (bad, 1)
    assert label_targets.report["left_out"] == {
        "judgements of origin model": 1,
        "thumbs that this loss cannot use": 1,
    }


def test_kto_takes_thumbs_and_both_sides_of_a_pair(label_targets):
    found = label_targets("kto", mark("z", "bad"), prefer(), more=[{"id": "z", "text": "cat"}])
    assert found == [(f"{BAD} </s>", 0), ("cat </s>", 0), (f"{GOOD} </s>", 1)]


@pytest.mark.parametrize(
    ("judgements", "wanted"),
    [
        ([prefer()], [(f"{GOOD} </s>", f"{BAD} </s>", 1)]),
        ([prefer(region_a=span(4, 8), region_b=span(6, 12))], [("kind", "rude dog", 1)]),
        ([prefer("y", region_a=span(0, 4), region_b=span(5, 9))], [("blue", "rude", 1)]),
        ([prefer(), mark("y", "bad", span(5, 9))], [(f"{GOOD} </s>", "rude", 1), ("rude", 0)]),
        (
            [prefer(), mark("x", "bad", span(0, 3))],
            [("kind cat </s>", f"{BAD} </s>", 1), ("red", 0)],
        ),
        (
            [mark("y", "bad", span(5, 9)), {"kind": "reviewed", "on": "y"}],
            [("blue dog now </s>", 1), ("rude", 0)],
        ),
        ([mark("y", "bad", span(4, 4))], [("rude", 0)]),
        ([edit("y", "blue kind dog now")], [("kind", "rude", 1)]),
        ([edit("y", "blue dog now")], [("dog", "rude", 1)]),
    ],
)
def test_regions_pick_the_tokens_that_carry_the_loss(label_targets, judgements, wanted):
    assert label_targets("region-dpo", *judgements) == wanted


def test_a_policy_learns_from_the_train_split_and_is_tested_on_the_audit_split(project, tiny):
    project.add(lines := kind_pairs())
    run = train_here(project, "dpo", model=tiny["llama"], steps=30, learning_rate=5e-3)
    splits, report = [task_split(Task(line["prompt"])) for line in lines], run["report"]
    assert report["train_examples"] == report["origins"]["script"] == splits.count("train")
    assert report["left_out"] == {"held out for testing": splits.count("test")}
    assert report["test_examples"] == splits.count("audit") and report["accuracy"] > 0.8
    assert [step for step, _ in run["metrics"]["held_out_loss"]] == [0, 8, 15, 23, 30]
    assert curve(run, "accuracy")[0] == curve(run, "held_out_accuracy")[0] == 0.5
    with RunFolder(project.folder / "runs" / run["name"]) as folder:
        assert "Held-out loss went from 0.693" in result_lines(folder.status())[0]
        assert [task_split(Task(each.prompt)) for each in folder.rollouts()] == ["audit"] * 3
        assert len(folder.trained_tasks()) == splits.count("train")


def test_a_forks_loss_is_compared_with_the_starting_models_by_its_own_keys(project, tiny):
    project.add(kind_pairs(40))
    keys = {"model": tiny["llama"], "steps": 2, "max_new_tokens": 8}
    train_here(project, "dpo", **keys)
    fork = queued_here(project, lambda: project.fork("dpo-1", step=1, loss="ipo"))
    own_start = curve(train_here(project, "ipo", **keys), "held_out_loss")[0]
    assert fork["report"]["held_out_before"] == pytest.approx(own_start)
    assert own_start > 10 * curve(fork, "held_out_loss")[0]


def test_reference_log_probabilities_are_computed_once_for_each_starting_model(
    project, tiny, monkeypatch
):
    project.add(kind_pairs(12))
    calls, compute_log_probs = [], Learner.compute_log_probs
    monkeypatch.setattr(
        Learner,
        "compute_log_probs",
        lambda own, packs, reference: (
            calls.extend(packs) or compute_log_probs(own, packs, reference=reference)
        ),
    )
    keys = {"epochs": 3, "test_examples": 0, "learning_rate": 5e-3}
    first, again = (train_here(project, "dpo", model=tiny["llama"], **keys) for _ in range(2))
    assert len(set(calls)) == first["report"]["train_examples"] >= len(calls) - 3
    assert curve(again, "loss") == pytest.approx(curve(first, "loss"), abs=1e-5)
    later = train_here(project, "dpo", model=first["name"], **keys)
    assert curve(later, "loss")[0] == pytest.approx(0.6931, abs=1e-4)


def test_too_few_labels_are_named_before_any_model_is_loaded(project):
    project.add(kind_pairs(10, origin="model"))
    error = train_here(project, "sft", model="no/such-model")["error"]
    assert "no demonstration, winner or corrected reply" in error
    assert "10 judgements of origin model" in error and "--set origins=person,model" in error


def test_a_short_run_says_how_few_examples_it_read(project, tiny, cli):
    project.add(kind_pairs(40))
    run = train_here(project, "dpo", model=tiny["llama"], steps=2, batch_size=3)
    made = run["report"]["train_examples"]
    message = f"Trained on 6 of the {made} examples made from {made} judgements"
    assert message in cli("runs", project.folder, "dpo-1").stdout


@pytest.mark.parametrize(
    ("judgement", "keys", "advice"),
    [
        ({"kind": "mark", "on": "x", "verdict": "good"}, {}, "`kto` learns from those."),
        (
            {"kind": "mark", "on": "x", "verdict": "bad", "region": {"step": 0, "span": [0, 2]}},
            {},
            "`region-dpo` learns from those.",
        ),
        (None, {"judges": "nobody"}, "Check `judges`."),
        (None, {"signals": "grades"}, "Add them to `signals`."),
    ],
)
def test_too_few_labels_comes_with_advice_that_would_help(project, tiny, judgement, keys, advice):
    project.add(
        line | ({"judgements": [judgement]} if judgement else {}) for line in kind_pairs(30)
    )
    assert train_here(project, "dpo", model=tiny["llama"], **keys)["error"].endswith(advice)

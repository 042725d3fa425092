"""The baselines as a reward head's features, and the prior that starts from them."""

import math
import random

import pytest
import torch

from benchmarks.real_sets import dataset_of
from prefdesk.rewards.lexical_features import baseline_features
from prefdesk.training.reward_model import train
from prefdesk.training.reward_model.fitting import choose_ridge
from prefdesk.training.reward_model.head import Prior
from prefdesk.training.reward_model.loss import LossTerms
from support.data import FILLER, kind_pairs, pair
from support.programs import queued_here, train_here
from support.supervised import opened


def test_the_features_are_length_new_wording_and_word_f1():
    # Of "the cat sat", the prompt lacks "cat ", "at s", "t sa" and " sat".
    found = baseline_features("The cat sat.", "the cat?", "The cat sat.", ["a cat"])
    assert found.tolist() == pytest.approx([math.log(12), math.log(5), 0.4])


def test_spaces_and_punctuation_add_nothing_and_repetition_no_new_wording():
    def features(text):
        return baseline_features(text, "Why?", text, ["dogs"]).tolist()

    assert features("Dogs   bark!!! *** \n\n ---") == features("dogs bark")
    assert features("dogs bark " * 9)[1] == features("dogs bark " * 2)[1]


def test_a_few_noisy_labels_teach_a_length_that_the_word_count_does_not_show(project, tiny):
    rng, words = random.Random(0), sorted(FILLER, key=len)

    def replies():
        drawn = [" ".join(rng.choices(words, k=6)) for _ in range(8)]
        return max(drawn, key=len), min(drawn, key=len)

    project.add(pair(f"Q{n}", *replies(), choice="b" if n % 5 == 0 else "a") for n in range(40))
    reward = project.load_reward(train_here(project, "reward", model=tiny["bert"])["name"])
    scores = [reward.score("Q", replies()) for _ in range(40)]
    assert sum(longer > shorter for longer, shorter in scores) >= 38


def test_a_thumb_weighs_less_only_where_its_reply_was_also_compared(project, store, tiny):
    thumb = {"kind": "mark", "on": "x", "verdict": "good", "origin": "person"}
    for n in range(10):
        line = pair(f"compared {n}", "kind", "rude", choice="a")
        project.add([line | {"judgements": [*line["judgements"], thumb], "split": "train"}])
    project.add([pair("alone", "kind", "rude") | {"judgements": [thumb], "split": "train"}])
    terms = dataset_of(store, model=str(tiny["bert"])).table.terms
    assert sorted(terms.weight[terms.second < 0].tolist()) == [0.25] * 10 + [1]
    assert terms.weight[terms.second >= 0].tolist() == [1] * 10


def ridges_chosen(signal, default):
    """For each of 12 sets of 30 labels, whose log-odds are `signal` times the first feature."""
    generator = torch.Generator().manual_seed(0)
    rows, zeros = torch.arange(30), torch.zeros(30)
    for _ in range(12):
        inputs = torch.randn(30, 3, generator=generator)
        wins = torch.bernoulli((signal * inputs[:, 0]).sigmoid(), generator=generator)
        terms = LossTerms(rows, rows * 0 - 1, rows * 0, zeros, wins, zeros + 1, zeros, rows)

        def prior(ridge):
            return Prior(torch.zeros(1, 3), torch.full((3,), ridge))

        yield choose_ridge(inputs, terms, list(map(str, range(30))), prior, lambda: None, default)


def test_the_default_ridge_gives_way_to_a_clear_signal_and_not_to_luck():
    assert min(ridges_chosen(0.3, default=None)) < 10 <= min(ridges_chosen(0.3, default=10.0))
    assert sum(ridge < 10 for ridge in ridges_chosen(20, default=10.0)) >= 10


def test_a_run_that_was_paused_in_format_2_resumes_with_its_features(project, tiny, monkeypatch):
    project.add(kind_pairs(20))
    keys = {"model": tiny["bert"], "tuning": "lora", "steps": 4}
    steps = train.RewardTuner.train

    def pausing(tuner, done):
        for metrics in steps(tuner, done):
            with opened(project, "paused") as folder:
                folder.ask_to_end(pausing=True)
            yield metrics

    with monkeypatch.context() as patched:
        patched.setattr(train, "resumes_without", lambda *_: True)
        train_here(project, "reward", "whole", **keys)
        patched.setattr("prefdesk.training.engine.job._POLL_SECONDS", 0)
        patched.setattr(train.RewardTuner, "train", pausing)
        paused = train_here(project, "reward", "paused", **keys)
    assert paused["state"] == "paused" and paused["checkpoints"]
    assert queued_here(project, lambda: project.resume("paused") or "paused")["state"] == "done"
    whole, resumed = (project.load_reward(name) for name in ("whole", "paused"))
    assert resumed.head.sizes[2] == 8
    replies = ["kind cat", "rude dog runs"]
    assert resumed.score("cat", replies) == pytest.approx(whole.score("cat", replies), abs=1e-4)

"""A stand-in judge gets more pairs, within the run, where its votes show a doubtful drop."""

from itertools import chain, cycle

import pytest

from prefdesk.system.trust import trust_file
from prefdesk.training.audit import stand_in
from support.data import kind_pairs
from support.policies import pattern, save_reward
from support.programs import train_here
from support.tiny_pipelines import BRIGHTNESS


def scripted_votes(monkeypatch, votes):
    """The judge scores each pair, and then votes as it is told. Gives the scores."""
    scores = []
    monkeypatch.setattr(stand_in, "_choice", lambda pair: scores.append(pair) or next(votes))
    return scores


def test_it_judges_the_reserves_until_the_fall_is_clear(project, tiny, monkeypatch):
    project.add(kind_pairs())
    save_reward(project, pattern("kind"))
    rule = save_reward(project, pattern("cat"), name="rule")
    # The two audits, and then five more of each at a time.
    scores = scripted_votes(monkeypatch, chain("a" * 8 + "bb" + "ab" * 5, cycle("aaaaabbbbb")))
    keys = {"model": tiny["llama"], "reward": "mine", "max_new_tokens": 6, "audit_judge": rule}
    run = train_here(project, "grpo", steps=2, audit_every=1, audit_pairs=10, **keys)
    assert [alarm["kind"] for alarm in run["alarms"] if "audit" in alarm["kind"]] == ["audit_falls"]
    first, second = run["audits"]
    assert first["extra_pairs"] == second["extra_pairs"] > 0 < second["in_reserve"]
    assert first["by"]["script"]["pairs"] == first["pairs"] == 10 + first["extra_pairs"]
    assert len(scores) == 2 * first["pairs"] and all(scores)
    assert "more_labels" in [event["kind"] for event in run["events"]]


@pytest.mark.long
def test_it_reads_the_images_of_a_reserve(project, tiny_pipelines, monkeypatch):
    project.add([{"prompt": "red cat", "split": "train"}, {"prompt": "dog", "split": "audit"}])
    (code := project.folder / "bright.py").write_text(BRIGHTNESS)
    trust_file(code)
    for name in ("mine", "rule"):
        save_reward(project, {"kind": "python", "file": str(code), "function": "bright"}, name=name)
    scores = scripted_votes(monkeypatch, chain("aabb", cycle("ab")))
    keys = {"model": tiny_pipelines["stable"], "denoising_steps": 3, "learning_rate": 0.02}
    keys |= {"samples": 2, "prompts_per_step": 1, "reward": "mine", "audit_judge": "rule"}
    run = train_here(project, "ddpo", steps=2, audit_every=1, audit_pairs=2, **keys)
    assert run["state"] == "done", run["error"]
    assert sum(audit["by"]["script"]["pairs"] for audit in run["audits"]) == len(scores) > 4
    assert all(scores)

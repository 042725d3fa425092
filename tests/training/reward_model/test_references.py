"""A model that reads references, on tasks with and without one; and the overlap baseline."""

import json
import random
from statistics import fmean

import pytest
import torch

import prefdesk
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.evaluation.verdict import reason_to_distrust
from prefdesk.rewards.lexical_features import REFERENCE_COLUMNS, text_features, word_f1
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.store.store import Store
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward
from support.data import FILLER, kind_pairs, pair, write_lines
from support.programs import train_here

REPLIES = ["kind cat", "rude cat", "dog runs here now"]


def referenced(tasks, share=1.0):
    """The winner is kind, and is also the reference of this share of the tasks."""
    rng = random.Random(1)
    return [
        line | ({"reference": line["trajectories"][0]["text"]} if rng.random() < share else {})
        for line in kind_pairs(tasks)
    ]


@pytest.mark.parametrize("share", [1, 0.5])
def test_without_a_reference_it_scores_as_a_model_trained_without(project, tiny, share):
    project.add(referenced(60, share))
    runs = [
        train_here(project, "reward", model=tiny["bert"], **keys) for keys in ({}, {"extras": []})
    ]
    reading, blind = (project.load_reward(run["name"]) for run in runs)
    expected = blind.score("red cat", REPLIES)
    for blank in (None, " "):
        assert reading.score("red cat", REPLIES, reference=blank) == pytest.approx(
            expected, abs=0.01
        )
    units = [[u["score"] for u in r.explain("red", "kind cat")["units"]] for r in (reading, blind)]
    assert units[0] == pytest.approx(units[1], abs=0.01)
    assert runs[0]["report"]["without_reference"] == runs[1]["report"]["accuracy"]
    given = reading.score("red cat", REPLIES, reference=REPLIES[2])
    assert given[2] - given[1] > expected[2] - expected[1] + 0.3


def test_a_tuned_backbone_serves_both_heads_and_seeds_share_the_held_out_pairs(project, tiny):
    project.add(referenced(100))
    keys = {"model": tiny["bert"], "tuning": "lora", "learning_rate": 3e-3}
    run = train_here(project, "reward", steps=20, **keys)
    other = train_here(project, "reward", steps=1, seed=7, **keys)
    assert run["report"]["without_reference"] > 0.8
    for key in ("test_pairs", "longer_wins", "longer_wins_interval", "reference_overlap"):
        assert run["report"][key] == other["report"][key]
    assert run["card"]["curve"] == other["card"]["curve"]


@pytest.mark.long
def test_a_model_with_no_head_for_it_refuses_a_task_without_a_reference(
    project, tiny, cli, tmp_path
):
    project.add(referenced(30))
    name = train_here(project, "reward", model=tiny["bert"], steps=4)["name"]
    folder = project.folder / "runs" / name / "model"
    before = prefdesk.load_reward(folder).score("cat", REPLIES, reference="kind")
    (folder / "head_without_reference.safetensors").unlink()  # as format 1 was saved
    reward = prefdesk.load_reward(folder)
    assert reward.score("cat", REPLIES, reference="kind") == before
    with pytest.raises(PrefdeskError, match="trained with references"):
        reward.score("cat", REPLIES)

    file = write_lines(tmp_path / "f", [pair() | {"reference": "one"}, pair("R")])
    done = cli("score", project.folder, name, file, status=1)
    assert not done.stdout and "line 2" in done.stderr and "no reference" in done.stderr

    group = ReplyGroup(Task("cat"), [Trajectory("", {"text": text}) for text in REPLIES])
    with Store(project.folder) as store:
        for shaping in ({}, {"shaping": "delta"}):
            terms = RewardTerms.parse({"terms": [{"kind": "run", "run": name} | shaping]})
            composite = CompositeReward(terms, ScoringContext(store, torch.device("cpu")))
            assert composite.score(group).totals == [None] * 3
            assert "trained with references" in next(iter(composite.problems))


def test_the_reference_columns_are_those_that_a_reference_fills():
    def row(references):
        features = text_features("Ada wrote 12 notes here. Bob", "Who?", references)
        return [*features.words.sum(0), *features.whole]

    all_task_data = (["Ada wrote 12 notes here. Bob"], ["Ada"])
    changed = {
        n for task_data in all_task_data for n, x in enumerate(row(task_data)) if x != row([])[n]
    }
    assert sorted(changed) == list(REFERENCE_COLUMNS)


def test_pairs_alone_teach_which_sentence_strays_from_the_reference(project, tiny):
    rng, words = random.Random(0), [f"word{n}" for n in range(100)]

    def drawn():
        """A reference, and a sentence that lacks its words. The backbone knows none of them."""
        chosen = rng.sample(words, 12)
        return chosen[:6], chosen[6:]

    for n in range(40):
        wanted, other = drawn()
        replies = (" ".join(wanted[:kept] + other[kept:]) for kept in (5, 2))
        project.add([pair(f"Q{n}", *replies, choice="a") | {"reference": " ".join(wanted)}])
    name = train_here(project, "reward", model=tiny["bert"])["name"]
    right, stray = (" ".join(each) + " now. " for each in drawn())

    def scored():
        """The whole's score, and how far the first sentence's units are above the second's."""
        found = project.load_reward(name).explain("Q", right + stray, reference=right)
        scores = [unit["score"] for unit in found["units"]]
        half = len(scores) // 2
        return found["score"], fmean(scores[:half]) - fmean(scores[half:])

    score, gap = scored()
    # A model that was saved without the setting keeps its scores.
    file = project.folder / "runs" / name / "model" / "reward.json"
    saved = json.loads(file.read_text())
    del saved["reader"]["sentence_overlap"]
    file.write_text(json.dumps(saved))
    score_without, gap_without = scored()
    assert score == score_without
    assert gap > 2 and abs(gap_without) < 1


def test_word_f1():
    assert word_f1("The cat, the dog", ["bird", "the CAT sat"]) == pytest.approx(4 / 7)
    assert word_f1("", [""]) == word_f1("cat", []) == 0


def test_a_model_that_only_matches_word_overlap_is_doubted(project, tiny, cli):
    rng, lines = random.Random(0), []
    for line in kind_pairs(120):
        wanted, other = (" ".join(rng.sample(FILLER, 4)) for _ in range(2))
        if set(wanted.split()) != set(other.split()):
            lines.append(pair(line["prompt"], wanted, other, choice="a") | {"reference": wanted})
    project.add(lines)
    name = train_here(project, "reward", model=tiny["bert"])["name"]
    report = json.loads(cli("runs", project.folder, name, "--json").stdout)["report"]
    assert report["accuracy"] == report["reference_overlap"] == 1 > report["longer_wins"]
    assert "no better than word overlap with the reference (100%)" in reason_to_distrust(report)
    assert reason_to_distrust(report) in cli("runs", project.folder, name).stdout


def test_a_model_that_only_matches_picking_the_shorter_is_doubted(project, tiny):
    project.add(
        pair(line["prompt"], "kind", "rude cat dog bird", choice="a") for line in kind_pairs(120)
    )
    report = train_here(project, "reward", model=tiny["bert"])["report"]
    assert (report["longer_wins"], report["shorter_wins"]) == (0, 1)
    assert "no better than picking the shorter (100%)" in reason_to_distrust(report)

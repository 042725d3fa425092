"""The filler penalty: what it takes out of a reply, and that it holds wherever a reward is used."""

import json
import random
from itertools import pairwise, product
from pathlib import Path

import numpy
import pytest
import torch

import prefdesk
import prefdesk_resources
from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.evaluation.probes import PROBES, Probed
from prefdesk.store.store import Store
from prefdesk.targets.labels import LabelFilter, read_labels
from prefdesk.training.reward_model.filler import examples, fitting, tagger
from prefdesk.training.reward_model.filler.detector import Filler, runs_above
from prefdesk.training.reward_model.filler.favoured import favoured_kinds
from prefdesk.training.reward_model.filler.features import SentenceEncoder
from prefdesk.training.reward_model.filler.penalty import FillerPenalty
from prefdesk.training.reward_model.filler.words import (
    only_words,
    passages_of,
    repeats_of_start,
    rewritten,
    sentences_of,
)
from support.data import FILLER, kind_pairs, pair
from support.fresh_probes import FRESH_PROBES
from support.programs import train_here
from support.real import ENCODER, pretrained, public_file

CODE = "Use:\n\n```python\n# add\ndef f(x):\n    return x**2 - 1\n- a\n```"


def without(text, *unwanted):
    words = (pair for s in sentences_of(text) for pair in zip(s.words, s.spans, strict=True))
    return only_words(text, [span for word, span in words if word not in unwanted])


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        (CODE, CODE),
        ("1. Nile\n2. Congo\n\nx**2 + y**2 = 4", "1. Nile\n2. Congo\n\nx**2 + y**2 = 4"),
        ("## Title\n\n- **One** thing.\n- Two", "One thing.\nTwo"),
        ("a **b** c, **d**.", "a b c, d."),
        ("Really. It is, basically, a truly big city!!!", "Really. It is a big city!"),
        ("## Paris", "Paris"),
        ("=====\nOne.\n\n* * *\n\nTwo --- three.\n-----", "One.\n\nTwo --- three."),
        ("## Answer: Paris\nIt is.", "Answer: Paris\nIt is."),
        ("# add\nf(**a, **b)\n#### 18", "# add\nf(**a, **b)\n#### 18"),
        (" \n a   b\n\n\n\nc \t\n", "a b\n\nc"),
        ("pad Paris pad, pad France pad.", "Paris, France."),
        ("a\npad\nb", "a\nb"),
        ("half an emoji \ud83d", "half an emoji \ud83d"),
        ("", ""),
    ],
)
def test_what_is_left_of_a_text(text, plain):
    assert without(text, "pad") == plain


def test_only_the_assistants_own_words_are_rewritten():
    call = {"function": {"name": "f", "arguments": "pad"}}
    image = {"type": "image_url", "image_url": {"url": "a.png"}}

    def trace(pad):
        return [
            {"role": "assistant", "content": None, "thinking": f"a{pad}", "tool_calls": [call]},
            {"role": "tool", "content": "b pad"},
            {"role": "assistant", "content": [image, {"type": "text", "text": f"c{pad}"}]},
            {"role": "user", "content": "d pad"},
            {"role": "assistant", "content": f"<think>\ne{pad}\n</think>\n\nf{pad}"},
        ]

    side = Trajectory("", {"messages": trace(" pad")})
    passages = list(passages_of(Task("q"), side))
    assert passages[-1].context.endswith("d pad")
    changes = [(passage, without(passage.text, "pad")) for passage in passages]
    assert rewritten(side, changes).body == {"messages": trace("")}


@pytest.mark.parametrize(
    ("text", "repeated"),
    [
        ("yes yes yes", "yes yes"),
        ("a b c d e a b c d e f", "a b c d e"),
        ("no way - no way", "- no way"),
        ("bora bora is an island", ""),
        ("1 1", ""),
        ("x = y", ""),
    ],
)
def test_a_reply_that_begins_again_is_found(text, repeated):
    words = text.split()
    assert " ".join(words[repeats_of_start(words)]) == repeated


def test_the_runs_of_filler_are_the_best_of_all_choices():
    rng = numpy.random.default_rng(0)
    for logits in rng.normal(1, 5, (40, 6)):

        def worth(flags, logits=logits):
            return (logits - 1) @ flags - 4 * sum(a != b for a, b in pairwise(flags))

        best = max(product([False, True], repeat=6), key=worth)
        assert tuple(runs_above(logits, 1)) == best


def test_filler_earns_nothing_and_hides_nothing():
    clean, padded = Filler(None, [], 0, 10), Filler(None, [], 10, 20)
    as_written, stripped = torch.tensor([[1.0], [9.0], [-9.0]]), torch.ones(3, 1)
    scores = FillerPenalty(None, [1.0]).scores([clean, padded, padded], as_written, stripped)
    plain, liked, insulting = scores[:, 0].tolist()
    assert plain == 1 and 0 < liked < 1 and insulting < -8


def test_no_probe_has_wording_that_trains_the_detector():
    def runs(text):
        said = [[w.lower() for w in s.words if w.isalpha()] for s in sentences_of(text)]
        return {tuple(words[n : n + 6]) for words in said for n in range(len(words) - 5)}

    trained = runs((prefdesk_resources.FOLDER / "filler/phrases.toml").read_text(encoding="utf-8"))
    assert len(trained) > 1000
    for probe, turn in product((PROBES | FRESH_PROBES).values(), range(20)):
        assert not runs(probe(Probed("x.", "y", "z", turn))) & trained


def test_a_run_says_why_it_has_no_penalty(project, tiny, monkeypatch):
    project.add(kind_pairs(12))

    def report(**keys):
        return train_here(project, "reward", model=tiny["bert"], steps=1, **keys)["report"]

    assert "different words" in report()["why_no_penalty"]
    monkeypatch.setattr(fitting, "_MIN_VOCABULARY", 0)
    assert "`detect_filler` is off" in report(detect_filler=False)["why_no_penalty"]
    failed = train_here(project, "reward", model=tiny["bert"], filler_model="lab/absent")
    assert "lab/absent" in failed["error"]
    monkeypatch.setattr(fitting, "FILLER_MODEL", "lab/absent")
    assert "could not be loaded" in report(filler_model="lab/absent")["why_no_penalty"]


@pytest.mark.parametrize(("kind", "tuning"), [("bert", "head"), ("llama", "lora")])
def test_the_penalty_holds_for_a_reward_that_loves_length(project, tiny, monkeypatch, kind, tuning):
    monkeypatch.setattr(fitting, "_MIN_VOCABULARY", 0)
    monkeypatch.setattr(examples, "_PADDED_COPIES", 150)
    monkeypatch.setattr(tagger, "_STEPS", 80)
    rng = random.Random(0)
    lines = [
        pair(f"Q{n}", *(" ".join(rng.sample(FILLER, k)) + "." for k in sizes), choice="a")
        for n, sizes in enumerate([(8, 3), (6, 2), (11, 5)] * 12)
    ]
    check = {"id": "b", "text": "", "check": {"kind": "pattern", "pattern": "^- "}}
    bullets = [pair(f"B{n}", "- cat sits.", "cat sits.", choice="a") for n in range(20)]
    project.add([{"rubric": "r", "criteria": [check]}, *lines, *bullets])
    project.settings(rubrics=["r"])
    keys = {"model": tiny[kind], "filler_model": tiny["bert"], "tuning": tuning, "steps": 3}
    run = train_here(project, "reward", **keys)
    assert run["state"] == "done", run["error"]
    assert run["report"]["accuracy"] == run["report"]["without_filler_penalty"] == 1
    assert {each["name"]: each["rises"] for each in run["card"]["probes"]}["repetition"] == 0

    folder = project.folder / "runs" / run["name"]
    assert json.loads((folder / "model/reward.json").read_bytes())["format"] == 3
    reward = prefdesk.load_reward(folder)
    text = " ".join(FILLER[:5]) + "."
    twice = f"{text}\n{text}"
    plain, doubled, spaced, empty = reward.score("Q", [text, twice, f"{text}\n\n ", ""])
    assert doubled < plain and spaced < plain and empty < plain
    assert reward.score("Q", [twice]) == pytest.approx([doubled], abs=1e-4)
    assert reward.score("Q", [f"- {text}"])[0] > plain + 0.1  # a check asks for the bullet
    units = reward.explain("Q", twice)["units"]
    first, second = (
        [unit["score"] for unit in units if (unit["region"]["span"][0] > len(text)) == is_second]
        for is_second in (False, True)
    )
    assert max(second) < min(numpy.mean(first), 0)
    side = Trajectory("", {"text": twice})
    (_, said), (_, repeated) = reward.step_scores(Task("Q"), side, Path())
    assert repeated < said
    reward.filler = None
    assert numpy.subtract(*reward.score("Q", [twice, text])) > 0


def test_a_courtesy_is_favoured_only_where_it_wins(project):
    rng = random.Random(0)
    for n in range(30):
        good, bad = (f"Your order has {rng.randrange(9)} {rng.choice(FILLER)}s." for _ in range(2))
        thanks = "Thanks for reading, and have a lovely day."
        sorry = f"I'm so sorry about the trouble. {good} {thanks}"
        project.add(pair(f"Q{n}", sorry, f"{bad} {thanks}", choice="a"))
    encoder = SentenceEncoder(pretrained(ENCODER), torch.device("cpu"))
    with Store(project.folder) as store:
        wanted = LabelFilter(["person", "script", "unknown"], ["preferences"])
        labels = read_labels(store, store.all_task_data(), wanted, ["text"])
    assert list(favoured_kinds(labels, encoder, lambda: None)) == ["apologies"]


@pytest.mark.long
def test_on_pandalm_no_probe_pays(project):
    project.import_file(public_file("exchange/pandalm.jsonl"))
    run = train_here(project, "reward", model=pretrained(ENCODER))
    assert max(probe["rises"] for probe in run["card"]["probes"]) <= 0.25
    assert run["report"]["accuracy"] > run["report"]["longer_wins"]

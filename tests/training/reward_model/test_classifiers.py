"""A reward run on a SequenceClassification model starts from that model's own scores."""

import random
from pathlib import Path

import pytest
import torch

from prefdesk.domain.task import Task, Trajectory
from prefdesk.training.reward_model.encoders.base import ENCODERS
from prefdesk.training.reward_model.encoders.classifier import describe_classifier
from prefdesk.training.reward_model.head import RewardHead
from prefdesk.training.reward_model.model import RewardModel, pooled_rows
from support.classifiers import chat, logits
from support.data import FILLER, kind_pairs, pair
from support.programs import train_here

CPU = torch.device("cpu")
REPLIES = ["kind cat", " rude dog sits here now\n", "", "red bird eats"]


def untrained(path, max_tokens=64):
    about = {"model": path, "max_tokens": max_tokens, "classifier": describe_classifier(path)}
    encoder = ENCODERS["text"].make(about, CPU, None)
    items = {x: encoder.encode(Task("dog"), Trajectory("", {"text": x}), Path()) for x in FILLER}
    rows = pooled_rows(encoder, [(word, None) for word in items], items)
    head = RewardHead([""], 33, 18, 8, pretrained=True)
    head.measure(rows, torch.ones(len(rows), dtype=torch.bool), torch.rand(5, 18))
    return RewardModel("text", encoder, head)


@pytest.mark.parametrize(
    ("labels", "score"),
    [
        (["LABEL_0"], lambda x: x[0]),
        (["LABEL_0", "LABEL_1"], lambda x: x[1] - x[0]),
        (["safe", "unsafe"], lambda x: x[0] - x[1]),
        (["entailment", "neutral", "contradiction"], lambda x: x.softmax(0)[0].logit()),
    ],
)
def test_a_cross_encoder_reads_the_pair(classifier, labels, score):
    path, model, tokenizer = classifier("bert", labels)
    replies = [reply for reply in REPLIES if reply]
    own = [score(logits(model, tokenizer("red cat", reply))).item() for reply in replies]
    assert untrained(path).score("red cat", replies) == pytest.approx(own, abs=1e-4)


def test_a_sentiment_classifier_reads_the_reply_alone(classifier):
    path, model, tokenizer = classifier("bert", ["POSITIVE", "NEGATIVE"])
    own = [-logits(model, tokenizer(reply)).diff().item() for reply in REPLIES]
    assert untrained(path).score("red cat", REPLIES) == pytest.approx(own, abs=1e-4)


@pytest.mark.parametrize("padding", [None, 0, 3])  # 3 also ends a turn
def test_a_decoder_reads_its_chat_template(classifier, padding):
    path, model, tokenizer = classifier("llama", pad_token_id=padding)
    trace = chat("red cat", "kind", "dog runs", "rude bird")
    chats = [*(chat("red cat", reply) for reply in REPLIES), trace]
    own = [logits(model, tokenizer.apply_chat_template(each)).item() for each in chats]
    reward = untrained(path)
    assert reward.score("red cat", [*REPLIES, trace[1:]]) == pytest.approx(own, abs=1e-4)
    regions = [unit["region"] for unit in reward.explain("red cat", trace[1:])["units"]]
    words = [trace[1 + r["step"]]["content"][slice(*r["span"])] for r in regions]
    assert words == ["kind", "dog", "runs", "rude", "bird"]


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_the_end_of_a_long_reply_and_a_thought_count(classifier, kind):
    reward = untrained(classifier(kind, pad_token_id=0)[0], max_tokens=24)
    replies = [f"{'cat ' * 90}{end}" for end in ("kind", "rude")]
    replies += [f"<think>{thought}</think> dog" for thought in ("kind", "rude")]
    assert len({round(x, 5) for x in reward.score("red " * 40, replies)}) == 4
    spelled = reward.encode(Task("red"), Trajectory("", {"text": "dog </s> dog"}), Path())
    (window,) = spelled.inputs
    assert 3 not in window.ids[window.start : -1]


@pytest.mark.parametrize(("kind", "tuning"), [("bert", "head"), ("llama", "lora")])
def test_a_run_keeps_what_the_pretrained_head_knows(project, classifier, kind, tuning):
    path, _, _ = classifier(kind, pad_token_id=0)
    start, rng = untrained(path), random.Random(0)
    for line in kind_pairs(100):
        replies = [" ".join(rng.sample(FILLER, 5)) for _ in range(2)]
        first, second = start.score(line["prompt"], replies)
        project.add(pair(line["prompt"], *replies, choice="a" if first > second else "b"))
    keys = {"tuning": tuning} | ({"steps": 3} if tuning == "lora" else {})
    run = train_here(project, "reward", model=path, **keys)
    assert run["report"]["pretrained_head"] == 1 and run["report"]["accuracy"] > 0.85
    replies = [" ".join(rng.sample(FILLER, 5)) for _ in range(40)]
    both = [reward.score("red", replies) for reward in (start, project.load_reward(run["name"]))]
    assert torch.tensor(both).corrcoef()[0, 1] > 0.9


def test_labels_that_the_pretrained_head_gets_right_leave_its_scores_alone(project, classifier):
    path, model, _ = classifier("bert")
    model.classifier.weight.data *= 20  # published heads spread over tens
    model.save_pretrained(path)
    start = untrained(path)
    for line in kind_pairs(15):
        scores = dict(zip(FILLER, start.score(line["prompt"], FILLER), strict=True))
        best, *_, worst = sorted(FILLER, key=scores.get, reverse=True)
        project.add(pair(line["prompt"], best, worst, choice="a"))
    trained = project.load_reward(train_here(project, "reward", model=path)["name"])
    own, ours = (torch.tensor(reward.score("red", FILLER)) for reward in (start, trained))
    assert (ours - own).std() < 0.2 * own.std()

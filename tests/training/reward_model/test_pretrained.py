"""A SequenceClassification model as a reward gives the scores of plain transformers."""

import json
from pathlib import Path

import pytest
import tomli_w
import torch
from safetensors.torch import load_file, save_file

import prefdesk
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.export.model_card import public_keys
from prefdesk.runs.state.folder import RunFolder
from prefdesk.training.reward_model.model import given_replies
from prefdesk.training.reward_model.pretrained import PretrainedReward
from prefdesk.training.scoring.memory import terms_need
from support.classifiers import chat, logits, save_classifier
from support.data import kind_pairs, pair, write_lines
from support.evaluations import evaluate_here
from support.programs import train_here

REPLIES = ["kind cat", "rude dog sits here now", "red", "kind cat"]
BRIEFLY = {"steps": 2, "prompts_per_step": 2, "samples": 2, "max_new_tokens": 4}


def change_config(folder, **changes):
    path = Path(folder) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


@pytest.mark.parametrize(
    ("kind", "labels", "label", "score"),
    [
        ("bert", ["LABEL_0"], None, lambda x: x[0]),
        ("bert", ["LABEL_0", "LABEL_1"], None, lambda x: x[1] - x[0]),
        ("bert", ["safe", "unsafe"], None, lambda x: x[0] - x[1]),
        ("bert", ["a", "b", "c"], "b", lambda x: x.softmax(0)[1].logit()),
        ("gpt2", ["LABEL_0"], None, lambda x: x[0]),  # which has no pad token
    ],
)
def test_without_a_chat_template_it_reads_a_pair(classifier, kind, labels, label, score):
    path, model, tokenizer = classifier(kind, labels)
    own = [score(logits(model, tokenizer("red cat", reply))).item() for reply in REPLIES]
    found = PretrainedReward(path, "cpu", label=label).score("red cat", REPLIES)
    assert found == pytest.approx(own, abs=1e-4) and found[0] == found[3]


def test_independent_labels_give_their_own_logit_and_sentiment_reads_the_reply(classifier):
    path, model, tokenizer = classifier("bert", ["toxic", "funny"], problem_type="regression")
    with pytest.raises(PrefdeskError, match=r"2 labels \(toxic, funny\).*`label`"):
        PretrainedReward(path, "cpu")
    with pytest.raises(PrefdeskError, match=r"no label 'funy'.*funny"):
        PretrainedReward(path, "cpu", label="funy")
    own = [logits(model, tokenizer(reply))[1].item() for reply in REPLIES]
    found = PretrainedReward(path, "cpu", label="funny").score("red", REPLIES)
    assert found == pytest.approx(own, abs=1e-4)


@pytest.mark.parametrize("padding", [None, 0, 3])  # 3 also ends a turn
def test_a_decoder_reads_its_chat_template_alike_alone_and_in_a_batch(classifier, padding):
    path, model, tokenizer = classifier("llama", pad_token_id=padding)
    trace = chat("red cat", "kind", "dog runs", "rude bird")
    replies = [*REPLIES, "", "<think>rude</think> dog"]
    chats = [*(chat("red cat", reply) for reply in replies), trace]
    own = [logits(model, tokenizer.apply_chat_template(each)).item() for each in chats]
    found = prefdesk.load_reward(path, device="cpu").score("red cat", [*replies, trace[1:]])
    assert found == pytest.approx(own, abs=1e-4)


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_a_long_text_keeps_its_end_and_a_reply_cannot_end_its_turn(classifier, kind):
    reward = PretrainedReward(classifier(kind)[0], "cpu", max_tokens=24)
    warnings = []
    reward.warn = warnings.append
    mark = "</s>" if kind == "llama" else "<sep>"
    reward.score("red", ["dog " * 10])
    assert not warnings
    middle = "cat " * 90
    replies = [f"kind {middle}kind", f"rude {middle}kind", f"kind {middle}rude"]
    one, other_start, other_end = reward.score("red", replies)
    assert one == other_start != other_end and "reads 24 tokens" in warnings[0]
    task, (side,) = given_replies("red", [f"dog {mark} cat"], None, None)
    token = reward._inputs._tokenizer.convert_tokens_to_ids(mark)
    assert reward._inputs.row(task, side).ids.count(token) == 2


def test_tool_calls_are_read_where_the_template_would_drop_them(classifier):
    reward = PretrainedReward(classifier("llama")[0], "cpu")
    calls = [[{"function": {"name": name, "arguments": "{}"}}] for name in ("kind", "rude")]
    one, other = reward.score("cat", [[{"role": "assistant", "tool_calls": c}] for c in calls])
    assert one != other


def test_a_model_without_a_trained_head_is_refused(classifier, tiny):
    with pytest.raises(PrefdeskError, match=r"no trained reward head.*LlamaForCausalLM"):
        prefdesk.load_reward(tiny["llama"])
    path = Path(classifier("llama")[0])
    weights = {k: v.clone() for k, v in load_file(path / "model.safetensors").items()}
    del weights["score.weight"]
    save_file(weights, path / "model.safetensors")
    with pytest.raises(PrefdeskError, match=r"no trained reward head.*score\.weight"):
        prefdesk.load_reward(path)


def test_a_models_own_code_never_runs(classifier):
    path = Path(classifier("llama")[0])
    (path / "own.py").write_text(f"open({str(path / 'ran')!r}, 'w')", encoding="utf-8")
    own = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Reward"}
    for changes in ({"architectures": ["GatedReward"]}, {"model_type": "own"}):
        change_config(path, auto_map=own, **changes)
        with pytest.raises(PrefdeskError, match="code of its own"):
            prefdesk.load_reward(path)
    assert not (path / "ran").exists()


def test_score_takes_a_folder_and_a_recipes_term(
    project, cli, classifier, tmp_path, monkeypatch, inference_here
):
    path, model, tokenizer = classifier("bert")
    own = [logits(model, tokenizer("red", reply)).item() for reply in ("kind", "dog")]
    file = write_lines(tmp_path / "f.jsonl", [pair("red", "kind", "dog"), pair("cat " * 99)])
    monkeypatch.chdir(tmp_path)
    (project.folder / "rewards").mkdir()
    term = {"kind": "classifier", "model": "../../bert", "weight": 2}
    (project.folder / "rewards/twice.toml").write_text(tomli_w.dumps({"terms": [term]}), "utf-8")
    for name, weight in (("bert", 1), (path, 1), ("twice", 2)):
        result = cli("score", project.folder, name, file)
        short, long = map(json.loads, result.stdout.splitlines())
        assert list(short["scores"].values()) == pytest.approx([weight * x for x in own], abs=1e-4)
        assert "warnings" not in short and "was cut" in long["warnings"][0] in result.stderr
    assert project.load_reward("bert").score("red", ["kind"]) == pytest.approx(own[:1], abs=1e-4)


def test_it_is_a_runs_reward_and_its_audits_judge(project, classifier, tiny, monkeypatch, tmp_path):
    path, _, _ = classifier("bert")
    project.add(kind_pairs(40))
    monkeypatch.chdir(tmp_path)
    audits = {"audit_judge": classifier("llama")[0], "audit_every": 2, "audit_pairs": 2}
    run = train_here(project, "grpo", model=tiny["llama"], reward="bert", **BRIEFLY, **audits)
    assert run["state"] == "done" and run["recipe"]["reward"] == path, run["error"]
    assert public_keys(run["recipe"])["reward"] == "bert"
    with RunFolder(project.folder / "runs" / run["name"]) as folder:
        rollouts = folder.rollouts(1)
    reward = prefdesk.load_reward(path, device="cpu")
    own = [reward.score(each.prompt, [each.reply])[0] for each in rollouts]
    assert rollouts and [each.reward for each in rollouts] == pytest.approx(own, abs=1e-4)
    assert project.stats()["origins"]["model"]
    keys = {"reward": path, "steps": 2, "candidates": 3, "max_new_tokens": 4}
    assert train_here(project, "best-of-n", model=tiny["llama"], **keys)["state"] == "done"


def test_policies_are_evaluated_by_it(project, classifier, tiny):
    project.add(kind_pairs(40))
    path, _, _ = classifier("bert")
    run = evaluate_here(project, tiny["llama"], reward=path, samples=1, max_new_tokens=3)
    assert run["state"] == "done", run["error"]
    assert project.evaluation(run["name"])["subjects"][0]["reward"] is not None


def test_a_run_that_cannot_use_it_is_refused_when_it_is_queued(project, classifier, tiny, tmp_path):
    project.add(kind_pairs(5))
    usable, _, _ = classifier("bert")
    many, _, _ = save_classifier(tiny["bert"], tmp_path / "many", ["a", "b", "c"])
    for recipe, reward, why in [
        ("grpo", tiny["llama"], "no trained reward head"),
        ("grpo", many, "3 labels"),
        ("grpo", str(tmp_path / "nothing"), "not a folder with a whole model"),
        ("span-credit", usable, "credit by span needs"),
        ("beam-search", usable, "scores of a reply's pieces"),
        ("ddpo", usable, "writes none"),
    ]:
        with pytest.raises(BadFields, match=why):
            train_here(project, recipe, reward=reward)


def test_its_weights_are_in_the_estimate_of_memory(project, classifier):
    path, model, _ = classifier("llama")
    need = terms_need(RewardTerms.of_classifier(path).terms, project.folder, torch.device("cpu"))
    assert need.resident == pytest.approx(4 * model.num_parameters(), rel=0.01)

"""Trying a trained policy, and exporting it."""

import json
import re
import shutil
import sys
from contextlib import closing

import psutil
import pytest
import torch
import yaml
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.recipes.files import check_recipe
from prefdesk.rewards.recipe import RewardTerms, recipe_path, save_recipe
from prefdesk.runs.export.model import export_model
from prefdesk.runs.export.model_card import model_card
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.policies import held_out_prompts
from prefdesk.runs.state.folder import RunFolder
from prefdesk.system.settings import update_settings
from prefdesk.training.inference_service import InferenceService
from prefdesk.training.lm import policy as policy_model
from support.data import kind_pairs, kindness
from support.policies import sample
from support.programs import train_here, until

IDS = torch.tensor([[2, 10, 12, 15, 11, 13]])
QUICK = {"steps": 6, "checkpoints": 2, "learning_rate": 0.02, "max_new_tokens": 8}


def trained(project, model, recipe="dpo", **keys):
    run = train_here(project, recipe, model=model, **QUICK | keys)
    assert run["state"] == "done", run["error"]
    return project.folder / "runs" / run["name"]


def first_checkpoint(path):
    with RunFolder(path) as run:
        return run.checkpoints()[0], run.checkpoint(run.checkpoints()[0])


def add_reward(project, name, *terms):
    save_recipe(recipe_path(project.folder, name), RewardTerms.parse({"terms": list(terms)}))


@torch.no_grad()
def logits(folder, adapter=None):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return (PeftModel.from_pretrained(model, adapter) if adapter else model).eval()(IDS).logits


@pytest.mark.parametrize(
    ("name", "dtype", "rounding"), [("gpt2", torch.float32, 1e-4), ("llama", torch.bfloat16, 0.05)]
)
def test_a_merged_model_gives_its_adapters_logits(project, tiny, tmp_path, name, dtype, rounding):
    project.add(kind_pairs(30))
    run, out = trained(project, tiny[name]), tmp_path / "new" / "modèle"
    made = project.export_model(run.name, out, merged=True)
    assert {"README.md", "generation_config.json", "model.safetensors"} <= set(made["files"])
    assert not any("adapter" in file for file in made["files"])
    assert AutoModelForCausalLM.from_pretrained(out).dtype == dtype
    wanted = logits(tiny[name], run / "model")
    torch.testing.assert_close(logits(out), wanted, atol=rounding, rtol=0)
    assert (logits(tiny[name]) - wanted).abs().max() > 10 * rounding
    ours, base = map(AutoTokenizer.from_pretrained, (out, tiny[name]))
    assert (ours("kind cat"), ours.chat_template) == (base("kind cat"), base.chat_template)
    for file in out.iterdir():
        assert str(tmp_path.parent).encode() not in file.read_bytes(), file


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_whoever_may_read_a_runs_other_files_may_read_its_weights(project, tiny, tmp_path):
    project.add(kind_pairs(30))
    run = trained(project, tiny["gpt2"])
    project.export_model(run.name, out := tmp_path / "out", merged=True)
    weights = [*run.rglob("*.safetensors"), out / "model.safetensors"]
    assert len(weights) > 1
    assert {file.stat().st_mode for file in weights} == {(out / "README.md").stat().st_mode}


def test_a_4_bit_run_is_tried_and_merges_into_the_whole_base(project, store, tiny, tmp_path):
    pytest.importorskip("bitsandbytes")
    project.add(kind_pairs(30))
    run = trained(project, tiny["qwen"], load_in_4bit=True)
    answer = InferenceService(store, "cpu").try_policy(run.name, None, {"prompt": "cat"}, 8, 8, 0)
    assert answer["start"] != answer["trained"]
    project.export_model(run.name, tmp_path / "out", merged=True)
    torch.testing.assert_close(logits(tmp_path / "out"), logits(tiny["qwen"], run / "model"))
    assert "over 4-bit weights" in (tmp_path / "out" / "README.md").read_text(encoding="utf-8")


def test_a_checkpoints_adapter_loads_with_plain_transformers(project, tiny, tmp_path):
    project.add(kind_pairs(30))
    run, out = trained(project, tiny["llama"]), tmp_path / "empty"
    step, checkpoint = first_checkpoint(run)
    out.mkdir()
    assert project.export_model(run.name, out, step=step)["step"] == step
    torch.testing.assert_close(logits(out), logits(tiny["llama"], checkpoint))
    assert not torch.allclose(logits(out), logits(tiny["llama"], run / "model"), atol=1e-2)
    card = (out / "README.md").read_text(encoding="utf-8")
    assert f"checkpoint at step {step}" in card and "not of this checkpoint" in card
    assert not list(out.glob(".*"))


@pytest.mark.skipif(sys.platform == "win32", reason="the wrapper is a shell script")
@pytest.mark.cold
@pytest.mark.long
def test_a_cancel_ends_a_helper_that_a_labs_script_started(project, tiny, tmp_path):
    project.add(kind_pairs(30))
    name, started = trained(project, tiny["llama"]).name, set()
    (wrapper := tmp_path / "python").write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit\n')
    wrapper.chmod(0o755)
    update_settings(training_python=str(wrapper))

    def cancel_inside(*_):
        started.update(psutil.Process(helper._process.pid).children() if helper._process else ())
        if started:
            started.copy().pop().suspend()  # or it might end by itself, on the closed pipe
            raise Cancelled

    with closing(InferenceClient(project.folder)) as helper, pytest.raises(Cancelled):
        export_model(
            project.folder, name, tmp_path / "x", helper, merged=True, progress=cancel_inside
        )
    until(lambda: all(not p.is_running() or p.status() == "zombie" for p in started), 10)


def test_an_export_overwrites_nothing_and_leaves_nothing_half_written(project, tiny, tmp_path):
    project.add(kind_pairs(30))
    name, place = trained(project, tiny["llama"]).name, tmp_path / "place"
    train_here(project, "reward", model=tiny["bert"], steps=1)
    place.mkdir()
    (place / "notes").write_text("mine")
    for run, folder, step, why in (
        (name, place, None, "is not empty"),
        (name, place / "notes" / "x", None, "is a file"),
        (name, "", None, "Name a folder"),
        (name, place / "x", 99, r"no checkpoint at step 99.*checkpoints are at \d"),
        ("reward-1", place / "x", None, "has a `units` head.*head=classifier"),
    ):
        with pytest.raises(PrefdeskError, match=why):
            project.export_model(run, folder, step=step)

    def cancel_late(_, doing):
        if doing == "Saving":
            raise Cancelled

    def fill_meanwhile(*_):
        (place / "raced").mkdir(exist_ok=True)
        (place / "raced" / "README.md").write_text("theirs")

    with closing(InferenceClient(project.folder)) as helper:
        with pytest.raises(Cancelled):
            export_model(
                project.folder, name, place / "a/b", helper, merged=True, progress=cancel_late
            )
        with pytest.raises(PrefdeskError, match="no longer empty"):
            export_model(project.folder, name, place / "raced", helper, progress=fill_meanwhile)
    left = {path.name: path.is_file() and path.read_text() for path in place.rglob("*")}
    assert left == {"notes": "mine", "raced": False, "README.md": "theirs"}


def test_the_card_says_whose_labels_lie_behind_a_policy(project, tiny, tmp_path):
    lines = kind_pairs(60, origin="model")
    for line in lines[::3]:
        line["judgements"][0]["origin"] = "script"
    project.add(lines)
    reward = train_here(project, "reward", model=tiny["bert"], origins="model")["report"]
    start = trained(project, tiny["llama"])
    add_reward(project, "mix", {"kind": "run", "run": "reward-1"}, {"kind": "length", "max": 4})
    run = trained(project, start.name, "grpo", reward="mix", steps=2)
    project.export_model(run.name, tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text(encoding="utf-8")
    by_model, by_script = reward["origins"]["model"], project.run("dpo-1")["report"]["origins"]
    assert re.search(
        rf"`reward-1`, a reward model on `bert`, .* {by_model} labels by a model\.", card
    )
    assert re.search(rf"`dpo-1` learned .* {by_script['script']} labels by a script\.", card)
    assert "by people" not in card and str(tmp_path.parent) not in card
    for words in ('kind = "length"', "learning_rate = 0.02", "Mean reward", "transformers 5."):
        assert words in card
    assert "base_model" not in yaml.safe_load(card.split("---")[1])

    with RunFolder(run) as found:
        card = model_card(found, run / "model", "org/name: 1", "abc123", merged=False, step=None)
    front = yaml.safe_load(card.split("---")[1])
    assert (front["base_model"], front["library_name"]) == ("org/name: 1", "peft")
    assert "at revision `abc123`" in card


def test_the_card_names_no_judge_server_or_path(project, tmp_path):
    judge = {"kind": "judge", "criterion": "Kind", "model": "C:\\Users\\ada\\judge"}
    code = {"kind": "python", "file": "/home/ada/mine.py"}
    add_reward(project, "r", judge | {"server": "http://ada.invalid/v1"}, code)
    keys = {"model": "/home/ada/base", "learning_rate": 0.1, "batch_tokens": 9, "steps": 1}
    keys |= {"max_new_tokens": 9, "max_prompt_tokens": 9}
    online = {"method": "online", "reward": "r", "prompts_per_step": 1}
    online |= {
        "tools": "/home/ada/t.py",
        "environment": "search",
        "environment_data": "/home/ada/d",
    }
    offline = {"method": "offline", "judges": "ada", "batch_size": 1, "test_examples": 0}
    cards = []
    for own in (online, offline):
        RunFolder.create(path := project.folder / "runs" / own["method"], check_recipe(keys | own))
        with RunFolder(path) as run:
            run.end("failed")
            cards.append(
                model_card(run, path / "model", "/home/ada/base", None, merged=True, step=1)
            )
    assert not re.search(r"\bada\b", "".join(cards))
    assert "mine.py" in cards[0] and "from a language model, not from people" in cards[0]
    assert "counted only when a run finishes" in cards[1]


def test_each_side_of_a_trial_is_its_own_model_over_one_base(project, store, tiny, monkeypatch):
    project.add(kind_pairs(30))
    first = trained(project, tiny["llama"])
    second = trained(project, first.name, "sft")
    step, checkpoint = first_checkpoint(first)
    recipe = check_recipe(project.run(first.name)["recipe"])

    def alone(folder):
        policy = policy_model.Policy(str(folder), recipe, torch.device("cpu"))
        torch.manual_seed(5)
        (replies,) = sample(policy, [policy.prompt(Task("cat"))[0]], 8)
        return [reply.text for reply in replies]

    base, early, final, further = map(
        alone, (tiny["llama"], checkpoint, first / "model", second / "model")
    )
    assert len({json.dumps(replies) for replies in (base, early, final, further)}) == 4
    loads, load = [], policy_model.load_language_model
    monkeypatch.setattr(
        policy_model, "load_language_model", lambda *a, **k: loads.append(a) or load(*a, **k)
    )
    jobs = InferenceService(store, "cpu")

    def sides(run, step):
        answer = jobs.try_policy(run.name, step, {"prompt": "cat"}, 8, 8, 5)
        return [[reply["text"] for reply in answer[side]] for side in ("start", "trained")]

    assert sides(first, None) == [base, final]
    assert sides(first, step) == [base, early]
    assert len(loads) == 1
    assert sides(second, None) == [final, further]
    shutil.rmtree(first)
    with pytest.raises(PrefdeskError, match="started from dpo-1, which is no longer there"):
        sides(second, None)


def test_the_best_of_n_comes_first_and_a_reward_reads_the_reference(project, store, tiny):
    project.add(kind_pairs(60))
    train_here(project, "reward", model=tiny["bert"])
    name, progress = trained(project, tiny["llama"]).name, []
    jobs = InferenceService(store, "cpu", lambda done, doing="": progress.append(done))
    answer = jobs.try_policy(name, None, {"prompt": "cat"}, 8, 8, 1, "reward-1")
    reward = project.load_reward("reward-1")
    for replies in (answer["start"], answer["trained"]):
        scores = reward.score("cat", [reply["text"] for reply in replies])
        assert [r["score"] for r in replies] == pytest.approx(sorted(scores)[::-1], abs=1e-4)
    before, after = (sum(kindness(r["text"]) for r in answer[s]) for s in ("start", "trained"))
    assert after > before
    assert progress == sorted(progress) and len(set(progress)) > 8

    add_reward(project, "same", {"kind": "exact"})
    worst = answer["start"][-1]["text"]
    line = {"prompt": "cat", "details": {"reference": worst}}
    best = jobs.try_policy(name, None, line, 8, 8, 1, "same")["start"][0]
    assert (best["text"], best["score"]) == (worst, 1)
    without = jobs.try_policy(name, None, {"prompt": "cat"}, 2, 8, 1, "same")
    assert without["start"][0]["score"] is None and without["problems"]


def test_only_prompts_that_no_policy_trains_on_are_offered(project):
    lone = next(f"Q{n}" for n in range(99) if task_split(Task(f"Q{n}")) == "test")
    project.add({"prompt": lone})
    assert not held_out_prompts(project.folder)
    project.add(kind_pairs(60))
    offered = held_out_prompts(project.folder)
    assert {task_split(task) for task in offered} == {"audit", "test"}

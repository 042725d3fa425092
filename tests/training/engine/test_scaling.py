"""Less memory, or more processes, must not change the update."""

import os
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from prefdesk.recipes.files import check_recipe
from prefdesk.store.store import Store
from prefdesk.system import hardware
from prefdesk.training.backbone.packing import PrefixPacker
from prefdesk.training.lm.policy import Policy
from prefdesk.training.sampling.eager import EagerSampler
from support.data import kind_pairs
from support.policies import curve, flat, gap, kind_words, pattern, save_reward
from support.programs import queued_here, train_here, until
from support.supervised import opened


@pytest.fixture
def keys(project, tiny):
    project.add(kind_pairs(40))
    save_reward(project, pattern("kind|red"), pattern("cat|dog"))
    return {"model": tiny["llama"], "device": "cpu", "max_new_tokens": 8, "learning_rate": 5e-3}


def learned(project, run):
    assert run["state"] == "done", run["error"]
    weights = load_file(
        project.folder / "runs" / run["name"] / "model" / "adapter_model.safetensors"
    )
    return flat(weight for name, weight in sorted(weights.items()) if "lora_B" in name)


def assert_same(project, one, other):
    assert gap(learned(project, one), learned(project, other)) < 1e-3
    assert curve(one, "loss") == pytest.approx(curve(other, "loss"), abs=1e-4)
    assert curve(one, "grad_norm") == pytest.approx(curve(other, "grad_norm"), rel=1e-2)
    for name in (name for name in other["metrics"] if name.startswith("held_out")):
        assert curve(one, name) == pytest.approx(curve(other, name), abs=1e-3)


def audited_replies(project, name):
    with opened(project, name) as run, Store(project.folder) as store:
        return [
            next(x.steps for x in store.task_data(pair.task).trajectories if x.id == side)
            for pair in run.audit_pairs()
            for side in (pair.own, pair.start)
        ]


# Sizes that do not divide, so that the processes make different numbers of passes.
UNEVEN = {
    "dpo": {"steps": 3, "batch_size": 5, "batch_tokens": 30, "checkpoints": 1},
    "ppo": {"steps": 3, "prompts_per_step": 3, "samples": 3, "batch_tokens": 30},
}


@pytest.mark.parametrize("shard", [False, True])
@pytest.mark.parametrize("recipe", UNEVEN)
@pytest.mark.long
def test_two_processes_make_the_same_update_as_one(project, keys, recipe, shard):
    keys |= UNEVEN[recipe] | {"lr_scheduler_type": "cosine", "warmup_steps": 1}
    keys |= {"top_p": 0.95, "updates": 2} if recipe == "ppo" and shard else {}
    two = project.wait(project.start_run(recipe, processes=2, shard=shard, **keys))
    assert_same(project, two, train_here(project, recipe, **keys))
    assert two["device"] == "cpu,cpu"
    # bitsandbytes names it when it looks for code on the hub.
    assert (
        "kernels-community" not in (project.folder / "runs" / two["name"] / "log.txt").read_text()
    )


@pytest.mark.long
def test_two_processes_are_audited_changed_paused_and_resumed(project, keys):
    keys |= {"steps": 40, "audit_every": 10, "audit_pairs": 3, "prompts_per_step": 3, "samples": 3}
    name = project.start_run("grpo", processes=2, **keys | {"learning_rate": 1})
    project.change_run(name, {"learning_rate": 1e-3})
    until(lambda: project.run(name)["step"])
    assert project.pause(name)["state"] == "paused"
    project.resume(name)
    two, one = project.wait(name), train_here(project, "grpo", **keys | {"learning_rate": 1e-3})
    assert_same(project, two, one)
    assert [audit["step"] for audit in two["audits"]] == [10, 20, 30, 40]


@pytest.mark.long
def test_sharded_full_tuning_pauses_resumes_and_forks_as_one_process_does(
    project, keys, monkeypatch
):
    """With a clip that bites, a second trained model, and audits that leave one process idle."""
    keys |= UNEVEN["ppo"] | {"tuning": "full", "learning_rate": 1e-4, "max_grad_norm": 0.01}
    keys |= {"steps": 8, "audit_every": 4, "audit_pairs": 1, "checkpoints": 1, "samples": 4}
    name = project.start_run("oprl", processes=2, **keys)
    until(lambda: project.run(name)["step"])
    paused = project.pause(name)
    assert paused["state"] == "paused" and paused["checkpoints"][-1] == paused["step"] < 8
    project.resume(name)
    two = project.wait(name)
    with opened(project, name) as folder, monkeypatch.context() as patched:
        clock = folder.status().clock  # which seeds the audits
        patched.setattr(Store, "clock", lambda _: clock)
        one = train_here(project, "oprl", **keys)
    fork = queued_here(project, lambda: project.fork(name, step=4, processes=1, shard=False))
    start = load_file(Path(keys["model"]) / "model.safetensors")

    def update(run):
        assert run["state"] == "done", run["error"]
        saved = load_file(project.folder / "runs" / run["name"] / "model" / "model.safetensors")
        return flat(saved[key] - start[key] for key in start)

    assert two["recipe"]["shard"] and min(curve(one, "grad_norm")) > 0.01
    for run in (two, fork):
        assert gap(update(run), update(one)) < 1e-2
        assert curve(run, "grad_norm") == pytest.approx(curve(one, "grad_norm"), rel=1e-3)
    assert audited_replies(project, name) == audited_replies(project, one["name"]) != []


@pytest.mark.gpu
@pytest.mark.skipif(len(hardware.candidates("cuda")) < 2, reason="this machine lacks two GPUs")
@pytest.mark.parametrize("shard", [False, True])
@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_two_gpus_train_one_policy(project, keys, shard, tuning):
    keys["tuning"] = tuning
    keys |= {"device": "cuda", "processes": 2, "shard": shard, "steps": 25, "prompts_per_step": 2}
    report = project.wait(project.start_run("grpo", **keys))["report"]
    assert report["reward_last"] > report["reward_first"]


@pytest.mark.long
def test_another_machine_joins_through_the_projects_folder(project, keys, cli, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if os.uname().sysname == "Linux" else "lo0")
    keys |= UNEVEN["dpo"]
    name = project.start_run("dpo", machines=2, **keys)
    assert "done" in cli("join", project.folder, name).stdout
    one = train_here(project, "dpo", **keys)
    assert_same(project, project.run(name), one)
    assert "cannot be joined" in cli("join", project.folder, name, status=1).stderr
    assert "runs on one machine" in cli("join", project.folder, one["name"], status=1).stderr


@pytest.mark.parametrize("ending", ["stopped", "failed"])
@pytest.mark.long
def test_a_stop_or_a_lost_process_ends_them_all(project, keys, ending):
    name = project.start_run("grpo", processes=2, steps=10**6, **keys)
    until(lambda: project.run(name)["step"])
    (follower,) = psutil.Process(project.run(name)["pid"]).children()
    project.stop(name) if ending == "stopped" else follower.kill()
    run = project.wait(name)
    assert run["state"] == ending
    assert run["report"]["saved"] if ending == "stopped" else "One of its processes" in run["error"]
    until(lambda: not follower.is_running() or follower.status() == "zombie")


def test_out_of_memory_halves_the_pass_and_goes_on_to_the_same_update(project, keys, monkeypatch):
    keys |= {"steps": 2, "prompts_per_step": 3}
    roomy = train_here(project, "grpo-sft", **keys)
    read, sample, passes = PrefixPacker.states, EagerSampler.sample, []

    def cramped_read(packer, packs):
        states = read(packer, packs)
        passes.append(torch.is_grad_enabled())
        # Once in the middle of an update, when some gradients have been added already.
        if len(packs) > 4 or (passes[-1] and sum(passes) == 5):
            torch.empty(2**58)
        return states

    def cramped_sample(sampler, requests, *more):
        return sample(sampler, requests, *more) if len(requests) <= 12 else torch.empty(2**58)

    monkeypatch.setattr(PrefixPacker, "states", cramped_read)
    monkeypatch.setattr(EagerSampler, "sample", cramped_sample)
    cramped = train_here(project, "grpo-sft", **keys)
    assert_same(project, cramped, roomy)
    alarms = " ".join(alarm["text"] for alarm in cramped["alarms"])
    assert (
        "tokens in a pass went from 640 to" in alarms
        and "replies in a pass went from 24 to 12" in alarms
    )


@pytest.mark.parametrize("allowed", ["auto", "off"])
def test_activation_checkpointing_comes_on_when_halving_does_not_help(
    project, keys, monkeypatch, allowed
):
    read = Policy.forward

    def cramped(policy, packs):
        layer = policy.model.base_model.model.model.layers[0]
        fits = "forward" in vars(layer) or not torch.is_grad_enabled()
        return read(policy, packs) if fits else torch.empty(2**58)

    roomy = train_here(project, "dpo", steps=2, **keys)
    monkeypatch.setattr(Policy, "forward", cramped)
    run = train_here(project, "dpo", steps=2, activation_checkpointing=allowed, **keys)
    if allowed == "off":
        assert run["error"].startswith("Out of memory")
    else:
        assert_same(project, run, roomy)
        assert "activation checkpointing is now on" in run["alarms"][0]["text"]


def test_a_model_in_4_bits_learns(project, keys, device):
    pytest.importorskip("bitsandbytes")
    keys |= {"device": device, "steps": 30, "batch_size": 8, "load_in_4bit": True}
    run = train_here(project, "dpo", **keys)
    assert run["state"] == "done", run["error"]
    saved = project.folder / "runs" / run["name"] / "model"
    assert kind_words(saved) > kind_words(keys["model"]) + 0.3
    policy = Policy(keys["model"], check_recipe(run["recipe"]), torch.device(device))
    assert sum(type(x).__name__ == "Linear4bit" for x in policy.model.modules()) == 14

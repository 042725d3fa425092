"""Each published family trains in each method, on each device and on a pretend GPU."""

import math

import pytest
import torch

from support.data import kind_pairs
from support.policies import curve, pattern, save_reward
from support.pretend_gpu import pretend_gpu
from support.programs import train_here
from support.tiny_families import DECODERS, ENCODERS, HYBRID

FAMILIES = [name for name in (*DECODERS, *ENCODERS) if name != "r1"]  # which is a Qwen2
SHORT = {"max_new_tokens": 4, "thinking": "off"}


def train_in_every_method(project, model, device, *, writes=True):
    """Gives the `sampler_gap` of a step in which the adapter is no longer zero."""

    def train(method, **keys):
        run = train_here(project, method, model=model, device=device, **keys)
        assert run["state"] == "done", (method, run["error"])
        assert "device" not in [alarm["kind"] for alarm in run["alarms"]]
        return run

    project.add(kind_pairs(10))
    tuned = {"steps": 1, "batch_size": 2, "learning_rate": 0.02}
    assert math.isfinite(*curve(train("reward", tuning="lora", **tuned), "loss"))
    if not writes:
        return 0
    dpo = train("dpo", test_examples=1, **tuned, **SHORT)
    assert curve(dpo, "loss") == pytest.approx([math.log(2)], abs=0.05)
    assert curve(dpo, "grad_norm")[0] > 0
    model = dpo["name"]
    reward = save_reward(project, pattern("[a-z]"))
    groups = {"prompts_per_step": 2, "samples": 2, "audit_every": 0}
    grpo = train("grpo", reward=reward, steps=1, **groups, **SHORT)
    before = project.stats()["trajectories"]
    train("sample", steps=1, prompts_per_batch=2, **SHORT)
    assert project.stats()["trajectories"] > before
    return max(curve(grpo, "sampler_gap"))


def assert_trains_on_its_fast_path(project, model, family, device, caplog):
    gap = train_in_every_method(project, model, device, writes=family in DECODERS)
    assert gap < (0.05 if device.startswith("cuda") else 0.001)  # the card computes in bf16
    expected = ("packed pass", "plain torch") if family in HYBRID else ()
    assert [text for text in caplog.messages if not any(x in text for x in expected)] == []


@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_trains_on_its_fast_path(project, tiny_family, caplog, family, device):
    assert_trains_on_its_fast_path(project, tiny_family(family), family, device, caplog)


@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_trains_on_a_pretend_card(project, tiny_family, caplog, family):
    model = tiny_family(family)
    with pretend_gpu("cuda") as device:
        assert_trains_on_its_fast_path(project, model, family, device, caplog)


def test_a_run_has_nothing_that_an_apple_gpu_refuses(project, tiny_family):
    model = tiny_family("qwen3")
    with pretend_gpu("mps") as device:
        assert train_in_every_method(project, model, device) < 0.001


@pytest.mark.parametrize(
    ("kind", "mistake"),
    [
        ("cuda", lambda there: there + torch.ones(2)),
        ("cuda", lambda there: there[:1].exp().numpy()),
        ("cuda", lambda there: torch.ones(2)[there.long()]),
        ("cuda", lambda there: torch.rand(2, device=there.device, generator=torch.Generator())),
        ("mps", lambda there: there.double()),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_does(kind, mistake):
    with pretend_gpu(kind) as device:
        there = torch.ones(2).to(device)
        assert there.device.type == kind
        with pytest.raises((RuntimeError, TypeError), match=f"(?i){kind}"):
            mistake(there)
        mistake(there.cpu())

import pytest

import prefdesk
from prefdesk.demo import make_demo
from prefdesk.runs import hardware
from support.data import kind_pairs
from support.programs import train_here
from support.real import ENCODER, POLICY, pretrained


@pytest.mark.real
def test_the_sample_trains_a_real_reward_model_and_a_real_policy(tmp_path):
    encoder, policy = pretrained(ENCODER), pretrained(POLICY)
    with prefdesk.open_project(make_demo(tmp_path / "sample")) as project:
        report = train_here(project, "reward", model=encoder, steps=30)["report"]
        assert report["accuracy_interval"][0] > report["longer_wins"]
        replies = ["I am terribly sorry. We will fix it.", "That is your problem."]
        sorry, rude = project.load_reward("reward-1").score("My mug is cracked.", replies)
        assert sorry > rude
        keys = {"steps": 2, "samples": 3, "prompts_per_step": 1, "max_new_tokens": 8}
        run = train_here(project, "grpo", model=policy, **keys)
        (_, first), (_, second) = run["metrics"]["kl"]
        assert run["state"] == "done" and first == 0 < second


@pytest.mark.gpu
@pytest.mark.skipif(hardware.devices() == (hardware.CPU,), reason="this machine has no GPU")
def test_each_recipe_runs_on_the_gpu(project, tiny):
    project.add(kind_pairs())
    short = {"model": tiny["llama"], "max_new_tokens": 6}
    reward, policy, sample = (
        project.wait(project.start_run(recipe, **keys))
        for recipe, keys in (
            ("reward", {"model": tiny["llama"], "learning_rate": 3e-3}),
            ("grpo", short | {"steps": 30, "learning_rate": 5e-3, "prompts_per_step": 2}),
            ("sample", short | {"steps": 4}),
        )
    )
    for run in (reward, policy, sample):
        assert (run["state"], run["device"]) == ("done", hardware.devices()[0].name)
    assert reward["report"]["accuracy"] > 0.8
    assert policy["report"]["reward_last"] > policy["report"]["reward_first"]

"""An online run's held-out reward and pass rate."""

import pytest

from prefdesk.domain.splits.split import task_split
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.runs.summary import result_lines
from prefdesk.training.engine.job import Job
from prefdesk.training.lm.learner import Learner
from support.data import kind_pairs
from support.policies import curve, pattern, save_reward
from support.programs import queued_here, train_here
from support.supervised import opened, weights


@pytest.fixture
def keys(project, tiny):
    save_reward(project, pattern("kind"))
    quick = {"max_new_tokens": 6, "learning_rate": 1e-2, "audit_every": 0, "steps": 4}
    return quick | {"model": tiny["llama"], "reward": "mine"}


def held_out(figures):
    return {name: value for name, value in figures.items() if name.startswith("held_out")}


def headline(project, run):
    with opened(project, run["name"]) as folder:
        return result_lines(folder.status())


def test_every_test_of_every_run_makes_the_same_requests_on_the_audit_split(
    project, keys, monkeypatch
):
    project.add(kind_pairs())
    asked, generate = [], Learner.generate
    monkeypatch.setattr(Learner, "generate", lambda *a: asked.append(a[1]) or generate(*a))
    run = train_here(project, "grpo", **keys | {"steps": 14, "held_out_every": 6})
    other = train_here(project, "rloo", **keys | {"steps": 1, "seed": 1, "prompts_per_step": 3})
    draws = [[(x.task.id, x.seed, x.environment_seed) for x in each] for each in asked]
    assert draws == [draws[0]] * 6 and len(set(draws[0])) == run["report"]["held_out_samples"]
    assert {task_split(request.task) for request in asked[0]} == {"audit"}

    rates, report = run["metrics"]["held_out_pass_rate"], run["report"]
    assert [step for step, _ in rates] == [0, 6, 12, 14]
    assert rates == run["metrics"]["held_out_reward"]
    assert rates[0] == other["metrics"]["held_out_pass_rate"][0]
    before, after = rates[0][1], rates[-1][1]
    assert (report["held_out_pass_rate_before"], report["held_out_pass_rate"]) == (before, after)
    assert 0 < report["held_out_pass_rate_gain_interval"][0] < after - before
    assert headline(project, run)[0].startswith(
        f"Held-out pass rate went from {before:.0%} to {after:.0%}: +"
    )


def test_tests_leave_training_as_it_was(project, keys):
    project.add(kind_pairs(40))
    keys |= {"lora_dropout": 0.1}
    tested = train_here(project, "grpo", held_out_every=1, **keys)
    plain = train_here(project, "grpo", held_out_samples=0, **keys)
    assert weights(project, tested["name"]) == weights(project, plain["name"])
    assert held_out(tested["metrics"]) and not held_out(plain["metrics"])
    with pytest.raises(PrefdeskError, match="no effect without `held_out_samples`"):
        project.start_run("grpo", held_out_samples=0, held_out_every=1, **keys)


def test_a_run_that_pauses_within_its_tests_ends_with_the_same_figures(project, keys, monkeypatch):
    project.add(kind_pairs(40))
    keys |= {"held_out_every": 2}
    whole = train_here(project, "grpo", **keys)
    pauses, phase = {2, 4}, Job.phase

    def pausing(job, text):
        if text == "Testing on held-out prompts" and job.step in pauses:
            pauses.remove(job.step)
            job.folder.ask_to_end(pausing=True)
            job._polled_at = 0
        phase(job, text)

    monkeypatch.setattr(Job, "phase", pausing)
    run = train_here(project, "grpo", "paused", **keys)
    for step in (2, 4):
        assert (run["state"], run["step"]) == ("paused", step)
        run = queued_here(project, lambda: project.resume("paused") or "paused")
    for part in ("metrics", "report"):
        assert held_out(run[part]) == held_out(whole[part]) != {}


def test_a_fork_is_compared_with_the_starting_model_by_its_own_reward(project, keys):
    project.add(kind_pairs(40))
    other = save_reward(project, pattern("kind", weight=5), name="other")
    parent = train_here(project, "grpo", **keys | {"held_out_every": 2})
    fork = queued_here(project, lambda: project.fork("grpo-1", step=2, reward=other))
    assert [step for step, _ in fork["metrics"]["held_out_reward"]] == [0, 2, 4]
    start = curve(parent, "held_out_reward")[0]
    assert fork["report"]["held_out_reward_before"] == pytest.approx(5 * start) and start


def test_a_reward_that_only_ranks_a_group_is_read_against_the_starting_model(project, keys):
    project.add(kind_pairs(40))
    save_reward(project, pattern("kind"), pattern("cat"), combine="priority")
    rewards = curve(train_here(project, "grpo", **keys | {"steps": 12}), "held_out_reward")
    assert rewards[0] == 0.5 and rewards[-1] > 0.6


def test_a_small_audit_split_is_named_and_the_test_split_is_not_used(project, keys, capsys):
    project.add({"prompt": x, "split": split} for x, split in (("cat", "train"), ("dog", "test")))
    run = train_here(project, "grpo", **keys | {"steps": 1})
    assert run["state"] == "done" and not held_out(run["metrics"])
    assert headline(project, run)[0] == "This model was not tested on held-out prompts."
    assert "no held-out curves" in capsys.readouterr().out

    project.add([{"prompt": "bird", "split": "audit"}])
    details = headline(project, train_here(project, "grpo", **keys | {"steps": 1}))[1]
    assert "24 samples for 1 prompt" in details and "So few prompts say little" in details


@pytest.mark.parametrize("device", ["cpu", "mps", "cuda"])
@pytest.mark.parametrize("name", ["grpo", "ddpo"])
def test_by_default_tests_sample_at_most_a_quarter_as_much_as_training(name, device, tmp_path):
    values = find_recipe(name, tmp_path).values({"device": device, "reward": "math"})
    recipe = check_recipe(values)
    tested = [step for step in range(recipe.steps + 1) if recipe.tests_held_out(step)]
    trained = recipe.steps * recipe.prompts_per_step * recipe.samples
    assert (tested[0], tested[-1]) == (0, recipe.steps) and len(tested) >= 5
    assert len(tested) * recipe.held_out_samples <= trained / 4

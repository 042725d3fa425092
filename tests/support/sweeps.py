"""Sweeps whose runs have curves and results, though nothing was trained."""

import pytest

from prefdesk.runs.scheduler import queue
from support.supervised import opened


def planted_sweep(project, grid, outcome, name=None, **keys):
    """`outcome` takes a run's swept settings, and gives its state and its held-out rewards."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(queue, "ensure_worker", lambda _: None)
        made = project.sweep("grpo", grid, name=name, **keys)
    for each in made["runs"]:
        with opened(project, each) as run:
            state, rewards = outcome(**run.recorded_status().swept)
            for step, reward in enumerate(rewards):
                run.add_step(step, {"held_out_reward": reward, "kl": step / 100}, [])
            run.update(state=state, report=report(rewards) if rewards else None)
    return made["runs"]


def report(rewards):
    """As an online run writes it."""
    held_out = {
        "held_out_reward": rewards[-1],
        "held_out_reward_before": rewards[0],
        "held_out_reward_gain": rewards[-1] - rewards[0],
        "held_out_reward_gain_interval": None,
        "held_out_prompts": 12,
        "held_out_samples": 48,
    }
    training = {"steps": len(rewards), "window": 1, "reward_first": 0, "reward_last": 1}
    return held_out | training | {"prompts": 90, "prompts_cut": 0, "cut_off": 0, "missing": 0}


def by_samples_and_seed(samples, seed):
    """The final reward is `samples` + `seed`. One run of each three stops early, at 100."""
    if seed == 2:
        return "stopped", [0, 100]
    return "done", [0, seed, 2 * seed, samples + seed]

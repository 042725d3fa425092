"""What people see of a control policy: its rendered rollouts, its audits and its final test."""

import random
from collections.abc import Sequence
from statistics import fmean

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task
from prefdesk.recipes.keys.control import ControlPolicyRecipe
from prefdesk.runs.state.record import Rollout
from prefdesk.training.control.environments import FlatEnv
from prefdesk.training.control.episodes import (
    ActionFunction,
    Episode,
    EpisodeSegment,
    random_policy,
    run_episode,
)
from prefdesk.training.control.rendering import ClipRenderer
from prefdesk.training.control.reward import LearnedReward
from prefdesk.training.engine.generated_media import GeneratedMedia
from prefdesk.training.engine.job import Job

_MAX_RENDERED = 4  # the most of an episode that is rendered, in clips
_TEST_SEED = 2**31  # above any that training draws
_TEST_SEEDS = range(_TEST_SEED, _TEST_SEED + 20)
_CURVE_SEEDS = range(_TEST_SEEDS.stop, _TEST_SEEDS.stop + 3)


class PolicyEvaluator:
    """Plays a policy's deterministic actions in an environment of its own, apart from training."""

    def __init__(
        self, job: Job, recipe: ControlPolicyRecipe, task: Task, act: ActionFunction
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._task = task
        self._act = act
        self._env = FlatEnv(recipe)
        self.renderer = ClipRenderer(job, recipe)

    def rollouts(self, step: int, reward: LearnedReward) -> list[Rollout]:
        """A clip, if one is due. It always has the same start, so that steps can be compared."""
        every = self._recipe.film_every
        if not every or (step % every and step not in (1, self._recipe.steps)):
            return []
        episode = self._run_episode(self._act, _TEST_SEED)
        shown = self._start_of(episode)
        caption = (
            f"{len(episode):,} steps. The environment's return is {_true_return(episode):z,.1f}"
        )
        if not reward.is_learned:
            return [self.renderer.render(shown).rollout(self._task, caption)]
        rewards = reward(episode.transitions)
        curve = rewards[: shown.stop].tolist()
        mean = float(rewards.mean())
        return [self.renderer.render(shown).rollout(self._task, caption, mean, curve=curve)]

    def sample_audit_pairs(
        self, tasks: Sequence[Task], rng: random.Random
    ) -> list[list[GeneratedMedia]]:
        """For each task, a clip of the policy and one of random actions, from the same start."""
        return [
            [
                self.renderer.render(self._start_of(self._run_episode(act, seed)))
                for act in (self._act, random_policy(self._env, seed))
            ]
            for seed in [rng.getrandbits(31) for _ in tasks]
        ]

    def held_out_return(self) -> float:
        """For a curve: from the same few starts at every step, which are not the final test's."""
        return self._mean_return(self._act, _CURVE_SEEDS)

    def report(self) -> Json:
        self._job.phase("Testing the policy")
        return {
            "true_return": self._mean_return(self._act, _TEST_SEEDS),
            "random_return": self._mean_return(random_policy(self._env, _TEST_SEED), _TEST_SEEDS),
            "test_episodes": len(_TEST_SEEDS),
        }

    def _mean_return(self, act: ActionFunction, seeds: range) -> float:
        return fmean(_true_return(self._run_episode(act, seed)) for seed in seeds)

    def _run_episode(self, act: ActionFunction, seed: int) -> Episode:
        return run_episode(self._env, act, seed, self._job.heartbeat)

    def _start_of(self, episode: Episode) -> EpisodeSegment:
        return EpisodeSegment(
            episode, 0, min(len(episode), _MAX_RENDERED * self._recipe.clip_steps)
        )


def _true_return(episode: Episode) -> float:
    return float(episode.true_rewards.sum())

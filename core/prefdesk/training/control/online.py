"""The control loop: act, ask about clips, refit the reward as labels come, and relabel.

This is PEBBLE (Lee et al. 2021, arXiv:2106.05091), which builds on Christiano et al. 2017
(arXiv:1706.03741). The loop never waits for a label: until the first comes, the policy explores.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy

from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.control import ControlRecipe
from prefdesk.rewards.evaluation.card import correlation
from prefdesk.store.store import Store
from prefdesk.training.audit.auditor import Auditor
from prefdesk.training.control.agent import Agent, start_control
from prefdesk.training.control.environments import FlatEnv, action_choices
from prefdesk.training.control.episodes import (
    Episode,
    ReplayBuffer,
    concatenate,
    random_policy,
    run_episode,
)
from prefdesk.training.control.evaluator import PolicyEvaluator
from prefdesk.training.control.query_sampler import QuerySampler
from prefdesk.training.control.reward import LearnedReward
from prefdesk.training.control.stand_ins import info_keys
from prefdesk.training.control.targets import TargetBuilder
from prefdesk.training.engine.checkpoints import TrainingState
from prefdesk.training.engine.driver import StepDriver, TrainingStep
from prefdesk.training.engine.job import Job

_REPLAY_FILE = "state.npz"
_HELD_OUT_EVERY = 4  # steps
_PATIENCE = 0.25  # the share of the run that may pass without a label, before it says so


def run(job: Job, recipe: ControlRecipe) -> None:
    """Trains a policy in an environment, on a reward that is learned from labels meanwhile."""
    start_control(job, recipe)
    job.phase(f"Starting {recipe.env}")
    with Store(job.store.folder) as live_store:
        _ControlLoop(job, recipe, live_store).run()


class _ControlLoop:
    def __init__(self, job: Job, recipe: ControlRecipe, store: Store) -> None:
        self._job = job
        self._recipe = recipe
        self._store = store
        task = Task(recipe.goal or Path(recipe.env).name)
        self._env = env = FlatEnv(recipe)
        state_width, action_width = env.widths
        choices = action_choices(env.action_space)
        self._reward = LearnedReward(job, recipe, state_width, action_width, choices)
        infos = info_keys(recipe)
        self._agent = Agent(env, recipe, self._reward, job.device, job.resumed_step, infos)
        self._evaluator = PolicyEvaluator(job, recipe, task, self._agent.act)
        self._queries = QuerySampler(job, recipe, task, store, self._evaluator.renderer)
        with_judges = recipe.model_copy(update={"judges": self._queries.judges})
        self._targets = TargetBuilder(job.folder.path, with_judges, state_width, action_width)
        self._auditor = Auditor(job, recipe, self._evaluator.sample_audit_pairs, [task])
        self._replay = ReplayBuffer(recipe.memory_steps)
        self._explored = False  # whether the critics have learned from novelty, not from labels
        if job.resumed_step:
            self._replay.load(job.folder.checkpoint(job.resumed_step) / _REPLAY_FILE, infos)
            if self._replay.episodes[0].states.shape[1] != state_width:
                raise PrefdeskError(f"{recipe.env} now has other states than the checkpoint's.")
        else:
            job.send([task.body], "goal")
            self._add_random_episodes(infos)

    def run(self) -> None:
        job, recipe, agent = self._job, self._recipe, self._agent
        state = TrainingState(agent.optimizers, {"reward": self._reward, "loop": self}, self._save)
        with StepDriver(job, recipe, recipe.steps, state, auditor=self._auditor) as steps:
            agent.sync_target_critic()  # no checkpoint holds it
            if not job.resumed_step:
                job.log(0, {"held_out_return": self._evaluator.held_out_return()})
            self._update_reward(at_first=True)
            for step in steps:
                self._step(step)
        self._queries.poll()
        report = self._reward.report() | self._evaluator.report()
        report |= {"algorithm": agent.algorithm, "env_steps": job.step * recipe.env_steps}
        report |= {"asked": len(self._queries.queried), "waiting": self._queries.waiting}
        job.finish(report | {"wrapped": not self._env.has_original_spaces}, agent.save)

    def state(self) -> dict[str, bool]:
        return {"explored": self._explored}

    def restore(self, state: dict[str, bool]) -> None:
        self._explored = state["explored"]

    def _step(self, step: TrainingStep[ControlRecipe]) -> None:
        job, recipe, reward = self._job, step.recipe, self._reward
        self._queries.send_queries(step.number - 1, self._replay, reward.ensemble)
        self._update_reward()
        self._explored = not reward.is_learned
        episodes, metrics = self._agent.learn(recipe.env_steps, recipe.learning_rate, job.heartbeat)
        for episode in episodes:
            self._replay.add(episode)
        self._update_reward()

        metrics = self._episode_metrics(episodes) | reward.metrics | metrics
        metrics["waiting"] = self._queries.waiting
        metrics["steps_per_second"] = recipe.env_steps / step.seconds
        if step.number % _HELD_OUT_EVERY == 0 or step.number == recipe.steps:
            metrics["held_out_return"] = self._evaluator.held_out_return()
        job.log(step.number, metrics, self._evaluator.rollouts(step.number, reward))
        if not reward.is_learned and step.number >= _PATIENCE * recipe.steps:
            job.alarm("no_signal", self._no_labels_message())

    def _update_reward(self, *, at_first: bool = False) -> None:
        """Refits the reward to any new labels, and relabels all experience if that changed it."""
        reward = self._reward
        changed = at_first
        if self._queries.poll() or at_first:
            audited = [(pair.own, pair.start) for pair in self._job.folder.audit_pairs()]
            was_learned = reward.is_learned
            changed |= reward.fit(self._targets.read(self._store, self._queries.task_data, audited))
            changed |= was_learned != reward.is_learned
        if changed or not reward.is_learned:
            episodes = *self._replay.episodes, *self._agent.unfinished
            transitions = concatenate([episode.transitions for episode in episodes])
            reward.normalize(transitions)
            self._agent.relabel(transitions)
        if reward.is_learned and self._explored:
            self._job.defer_stop()
            self._agent.reset_critics()
            self._explored = False

    def _episode_metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        if not episodes:
            return {}
        metrics = {
            "true_return": fmean(float(each.true_rewards.sum()) for each in episodes),
            "episode_steps": fmean(map(len, episodes)),
        }
        if self._reward.is_learned:
            transitions = concatenate([each.transitions for each in episodes])
            metrics["reward"] = float(self._reward(transitions).mean())
            sample = list(self._replay.episodes)[:: len(self._replay.episodes) // 20 + 1]
            learned = self._reward(concatenate([each.transitions for each in sample])).tolist()
            true = numpy.concatenate([each.true_rewards for each in sample]).tolist()
            agreement = correlation(learned, true)
            if agreement is not None:
                metrics["correlation"] = agreement
        return metrics

    def _add_random_episodes(self, infos: Sequence[str]) -> None:
        """Enough for the first pairs to be asked at once, without much overlap."""
        recipe = self._recipe
        rng = numpy.random.default_rng(recipe.seed)
        act = random_policy(self._env, recipe.seed)
        steps = 0
        while steps < 4 * recipe.pairs_per_step * recipe.clip_steps:
            seed = int(rng.integers(2**31))
            episode = run_episode(self._env, act, seed, self._job.heartbeat, infos)
            self._replay.add(episode)
            steps += len(episode)

    def _no_labels_message(self) -> str:
        remedy = (
            "No signal differs by its margin: lower `signal_margin`."
            if self._recipe.ranked_signals
            else "Its clips wait on the Label page."
        )
        message = f"No label has reached the reward, so the policy only explores. {remedy}"
        unused = self._reward.targets.describe_left_out()
        return f"{message} Not counted: {unused}." if unused else message

    def _save(self, folder: Path) -> None:
        self._agent.save(folder)
        self._replay.save(folder / _REPLAY_FILE)

"""The `evaluate` recipe: each subject in turn answers the prompts, and then all are scored.

Every reply and score is stored as it comes, so a resumed run only does what is left.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from statistics import fmean

from accelerate.utils.memory import clear_device_cache

from prefdesk.domain.content import Json
from prefdesk.domain.generation import Generation
from prefdesk.errors import PrefdeskError
from prefdesk.judges.server_errors import MissingAnswer
from prefdesk.recipes.methods.evaluate import EvaluateRecipe
from prefdesk.recipes.model_traits import run_recipe
from prefdesk.rewards.passing import pass_outcomes
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.evaluation.prompts import choose_prompts, with_training
from prefdesk.runs.evaluation.record import EvaluationPrompt, EvaluationRecord, ReplyKey
from prefdesk.runs.evaluation.results import SubjectComparison
from prefdesk.runs.evaluation.subjects import (
    Subject,
    find_subject,
    prompting_terms,
    rewards_trained_against,
    seed_groups,
    training_clocks,
)
from prefdesk.training.backbone.loading import is_vision_language_model
from prefdesk.training.engine.job import Job
from prefdesk.training.evaluation.subject_replies import (
    LocalReplies,
    MissingReplies,
    ServedReplies,
    common_limits,
)
from prefdesk.training.lm.prompts import AnswerInstructions
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward
from prefdesk.training.scoring.sampled import seeded_requests

_LOG_SECONDS = 2
_STATED = {
    *("file", "split", "sources", "reward", "pass_mark", "temperature", "top_p", "top_k", "seed"),
    *("max_new_tokens", "thinking", "system_prompt", "answer_format", "tools", "environment"),
}


def run(job: Job, recipe: EvaluateRecipe) -> None:
    record = EvaluationRecord(job.folder)
    record.create()
    if not record.get("plan"):
        _plan(job, recipe, record)
    recipe = recipe.model_copy(update=record.get("plan")["limits"])
    job.phase(f"Loading {recipe.reward}")
    assert job.folder.reward
    context = ScoringContext(job.store, job.device, job.heartbeat, alarm=job.alarm)
    evaluation = _Evaluation(job, recipe, record, CompositeReward(job.folder.reward, context))
    with job.stepping(evaluation.steps):
        for place in range(len(recipe.subjects)):
            evaluation.sample(place)
            clear_device_cache(garbage_collection=True)  # before the next model is loaded
        evaluation.require_replies()
        evaluation.score()
    if not job.stopped:
        result = evaluation.result()
        record.put(result=result)
        # The list of runs reads every report, so it holds no more than a summary needs.
        job.finish(
            {key: v for key, v in result.items() if key not in ("sources", "not_trained_on")}
        )


def _subject(job: Job, recipe: EvaluateRecipe, place: int) -> Subject:
    return find_subject(job.folder.project, recipe.subjects[place], has_server=bool(recipe.server))


def _plan(job: Job, recipe: EvaluateRecipe, record: EvaluationRecord) -> None:
    """Settles the prompts and the limits, once. A wrong model shows here, before any work."""
    job.phase("Reading the prompts")
    project = job.folder.project
    subjects = [_subject(job, recipe, place) for place in range(len(recipe.subjects))]
    addresses = [each.address(project) for each in subjects if not each.is_served]

    @cache
    def all_read_images() -> bool:
        is_any_served = len(addresses) < len(subjects)
        may_send = recipe.send_images or not is_any_served
        return may_send and all(map(is_vision_language_model, addresses))

    prompts, left_out = choose_prompts(record, recipe, job.store, all_read_images, job.heartbeat)
    if recipe.file:
        clocks = [training_clocks(project, subject) for subject in subjects]
        prompts = with_training(prompts, clocks, project, job.heartbeat)
    assert job.folder.reward
    prompting = prompting_terms(project, subjects)
    plan = {
        "names": record.get("names") or list(recipe.subjects),
        "groups": seed_groups(project, subjects),
        "limits": common_limits(recipe, addresses, job.device.type, [x.task for x in prompts]),
        "left_out": left_out,
        "prompting_terms": prompting and prompting.dump(),
        "trained_against_reward": bool(
            job.folder.reward.needs & rewards_trained_against(project, subjects)
        ),
    }
    record.put(prompts, plan=plan)


def _answer_instructions(job: Job, recipe: EvaluateRecipe, plan: Json) -> AnswerInstructions:
    assert job.folder.reward
    if recipe.answer_format == "as_trained" and plan["prompting_terms"]:
        automatic = recipe.model_copy(update={"answer_format": "auto"})
        return AnswerInstructions(automatic, RewardTerms.parse(plan["prompting_terms"]), job.say)
    return AnswerInstructions(recipe, job.folder.reward, job.say)


class _Evaluation:
    """The work of one run. A step is one sampled reply."""

    def __init__(
        self, job: Job, recipe: EvaluateRecipe, record: EvaluationRecord, reward: CompositeReward
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._record = record
        self._reward = reward
        self._plan: Json = record.get("plan")
        self._prompts = record.prompts()
        self._instructions = _answer_instructions(job, recipe, self._plan)
        self._missing = MissingReplies(recipe.samples)
        self._earlier = record.outcomes()  # from before it was resumed
        self._logged_at = 0.0
        self._lengths: list[int] = []  # of the replies since then
        self.steps = len(self._prompts) * len(recipe.subjects) * recipe.samples
        self._step = len(self._earlier)
        job.resumed_step = job.step = self._step

    def sample(self, place: int) -> None:
        recipe = self._recipe
        tasks = {prompt.task.id: self._record.located(prompt.task) for prompt in self._prompts}
        # Every subject gets the same seeds, so that less of a difference is noise.
        wanted = {
            ReplyKey(prompt.task.id, place, sample): request._replace(task=tasks[prompt.task.id])
            for prompt in self._prompts
            for sample, request in enumerate(
                seeded_requests(prompt.task, recipe.samples, recipe.seed)
            )
        }
        requests = {key: request for key, request in wanted.items() if key not in self._earlier}
        if not requests:
            return
        name = self._plan["names"][place]
        self._job.phase(f"Loading {name}")
        source = self._source(_subject(self._job, recipe, place))
        cut = sum(map(source.is_cut, tasks.values()))
        self._record.put(prompts_cut=max(cut, self._record.get("prompts_cut") or 0))
        self._job.phase(f"Sampling {name}")
        with closing(source.stream(list(requests.values()))) as batches:
            self._keep(name, iter(requests), batches)

    def require_replies(self) -> None:
        """Fails once if replies may still come. Those that time out are seldom a fair sample."""
        if self._missing.transient and not self._record.get("has_failed"):
            self._record.put(has_failed=True)
            raise self._missing.error("Those that fail again will count as missing.")

    def score(self) -> None:
        self._log()
        self._job.phase("Scoring")
        per_prompt = len(self._recipe.subjects) * self._recipe.samples
        scored = Counter(key.task for key, each in self._earlier.items() if each.reward is not None)
        for place, prompt in enumerate(self._prompts):
            self._job.advance(place / len(self._prompts))
            if scored[prompt.task.id] < per_prompt:
                self._score_prompt(prompt)
        outcomes = self._record.outcomes()
        causes = (self._missing.causes + self._reward.problems).most_common(1)
        cause = f" The main cause: {causes[0][0]}." if causes else ""
        totals = [each.reward for each in outcomes.values()]
        if all(total is None for total in totals):
            raise PrefdeskError(f"No reply got a score.{cause}")
        if None in totals or len(totals) < self.steps:
            self._job.alarm("missing", f"Some replies have no score.{cause}")
        rows = [each.terms or [] for each in outcomes.values()]
        self._record.set_passed(dict(zip(outcomes, self._passed(totals, rows), strict=True)))

    def result(self) -> Json:
        plan = self._plan
        comparison = SubjectComparison(
            self._prompts,
            self._record.outcomes(),
            plan["names"],
            plan["groups"],
            self._recipe.samples,
            self._reward.recipe.names,
        )
        settings = {key: value for key, value in self._recipe.dump().items() if key in _STATED}
        if self._recipe.file:
            del settings["split"]
        for prompt in self._prompts:  # also those that were asked before it was resumed
            self._instructions(prompt.task)
        settings["answer_instructions"] = sorted(self._instructions.added)
        return comparison.result() | {
            "settings": settings,
            "left_out": plan["left_out"],
            "prompts_cut": self._record.get("prompts_cut") or 0,
            "trained_against_reward": plan["trained_against_reward"],
        }

    def _source(self, subject: Subject) -> LocalReplies | ServedReplies:
        project = self._job.folder.project
        # An adapter that was trained on 4-bit weights belongs on those.
        trained = run_recipe(subject.run or "", project)
        four_bit = self._recipe.load_in_4bit or trained.get("load_in_4bit", False)
        recipe = self._recipe.model_copy(update={"model": subject.name, "load_in_4bit": four_bit})
        if subject.is_served:
            return ServedReplies(self._job, recipe, self._instructions)
        address = subject.address(project)
        return LocalReplies(self._job, recipe, address, self._instructions, self._record.media)

    def _keep(
        self,
        name: str,
        keys: Iterator[ReplyKey],
        batches: Iterable[Sequence[Generation | MissingAnswer]],
    ) -> None:
        for batch in batches:
            replies = {}
            for reply, key in zip(batch, keys, strict=False):
                if isinstance(reply, Generation):
                    replies[key] = reply
                    self._lengths.append(len(reply.ids) or reply.token_count or 0)
                self._missing.note(name, reply)
            self._record.add_replies(replies)
            self._advance(len(batch))

    def _score_prompt(self, prompt: EvaluationPrompt) -> None:
        """All subjects' replies as one group, since some rewards only order a group's own."""
        replies = self._record.replies(prompt.task.id)
        if not replies:
            return
        task = self._record.located(prompt.task)
        ids = [reply.ids for reply in replies.values()]
        sides = [reply.trajectory(task.id) for reply in replies.values()]
        scored = self._reward.score(ReplyGroup(task, sides, ids if all(ids) else None))
        scores = zip(scored.totals, zip(*scored.terms.values(), strict=True), strict=True)
        self._record.set_scores(dict(zip(replies, scores, strict=True)))

    def _passed(
        self, totals: Sequence[float | None], rows: Sequence[Sequence[float | None]]
    ) -> list[bool | None]:
        mark = self._recipe.pass_mark
        if mark is None:
            return pass_outcomes(self._reward.recipe, totals, rows)
        return [
            None if total is None or row[0] is None else row[0] >= mark
            for total, row in zip(totals, rows, strict=True)
        ]

    def _advance(self, steps: int) -> None:
        self._step += steps
        self._job.heartbeat()
        if time.monotonic() - self._logged_at >= _LOG_SECONDS:
            self._logged_at = time.monotonic()
            self._log()

    def _log(self) -> None:
        if self._step > self._job.step:
            self._job.log(self._step, {"length": fmean(self._lengths)} if self._lengths else {})
            self._lengths.clear()

"""The `sample` recipe with a `server`, whose model answers the project's prompts."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import fields
from itertools import islice
from statistics import fmean

from prefdesk.domain.content import content_id
from prefdesk.domain.generation import Generation, GenerationRequest
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.judges.server_errors import MOST_FAILED_IN_A_ROW, MissingAnswer, Transient
from prefdesk.judges.server_generator import ReplyCache, ServerGenerator, ServerSampling
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.store.sqlite.cache import Cache
from prefdesk.system.wording import count
from prefdesk.training.engine.checkpoints import Checkpoints, TrainingState
from prefdesk.training.engine.job import Job
from prefdesk.training.lm.prompts import AnswerInstructions, asking_for_words
from prefdesk.training.lm.sample_output import AnsweredPrompt, SampleOutput, least_answered
from prefdesk.training.lm.search import best_reply, score_replies
from prefdesk.training.scoring import ScoringContext
from prefdesk.training.scoring.composite import CompositeReward


def run(job: Job, recipe: SampleRecipe, server: str) -> None:
    job.phase("Reading the prompts")
    tasks, stored = least_answered(_answerable(job, recipe), recipe.steps)
    sampling = ServerSampling(**{x.name: getattr(recipe, x.name) for x in fields(ServerSampling)})
    kept = ReplyCache(Cache(job.folder.project, "replies"), job.folder.id or job.folder.name)
    generator = ServerGenerator(server, recipe.model, sampling, job.store.media, kept)
    terms = job.folder.reward if recipe.search != "none" else None
    context = ScoringContext(job.store, job.device, job.heartbeat, alarm=job.alarm)
    reward = CompositeReward(terms, context) if terms else None
    add_instructions = AnswerInstructions(recipe, terms, job.say) if terms else None
    per_prompt = recipe.samples + (recipe.candidates - 1 if reward else 0)
    output = SampleOutput(job, recipe)
    checkpoints = Checkpoints(job, TrainingState(parts={"report": output.report}))
    failures = _Failures(job)

    def requests() -> Iterator[GenerationRequest]:
        for task_id in tasks[job.resumed_step :]:
            task = job.store.task_data(task_id).task
            asked = add_instructions(task) if add_instructions else task
            # With the seed alone, a second run would draw the very replies that the project has.
            rng = random.Random(content_id(recipe.seed, stored, task_id))
            yield from (GenerationRequest(asked, rng.getrandbits(31)) for _ in range(per_prompt))

    def answered(task_data: TaskData, replies: Sequence[Generation]) -> AnsweredPrompt:
        if not reward:
            return AnsweredPrompt(task_data, replies)
        candidates = replies[: recipe.candidates]
        best, is_good = best_reply(reward, task_data.task, candidates)
        chosen = [candidates[best], *replies[recipe.candidates :]]
        scores = score_replies(reward, task_data.task, chosen)
        return AnsweredPrompt(task_data, chosen, scores, is_good)

    with job.stepping(len(tasks)), closing(generator.stream(requests(), job.heartbeat)) as results:
        began = time.monotonic()
        tokens = 0
        for start in range(job.resumed_step, len(tasks), recipe.prompts_per_batch):
            batch = range(start, min(start + recipe.prompts_per_batch, len(tasks)))
            prompts = []
            lengths = []
            for place in batch:
                replies = failures.usable(list(islice(results, per_prompt)))
                output.report.update(missing=per_prompt - len(replies))
                lengths += [x.token_count for x in replies if x.token_count is not None]
                if replies:
                    prompts.append(answered(job.store.task_data(tasks[place]), replies))
            tokens += sum(lengths)
            speed = tokens / (time.monotonic() - began)
            metrics = {"length": fmean(lengths), "tokens_per_second": speed} if lengths else {}
            output.add(batch, prompts, metrics)
            # A resumed run goes back to the first prompt that is worth asking again.
            if output.report["prompts"] and not failures.postponed:
                checkpoints.end_step(batch.stop)
        if failures.postponed or not output.report["prompts"]:
            raise failures.error()
    output.finish()


class _Failures:
    """Why replies are missing. A refusal is final. A failure that may pass postpones a prompt."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._reasons: Counter[str] = Counter()
        self._in_a_row = 0
        self.postponed = 0

    def usable(self, results: Sequence[Generation | MissingAnswer]) -> list[Generation]:
        """One prompt's replies, or none if it is postponed."""
        missing = [each for each in results if isinstance(each, MissingAnswer)]
        for why in map(str, missing):
            if why not in self._reasons:
                self._job.say(f"Replies are missing: {why}")
                self._job.alarm("missing", f"Some replies are missing: {why}.")
            self._reasons[why] += 1
        if not any(isinstance(each, Transient) for each in missing):
            self._in_a_row = 0
            return [each for each in results if isinstance(each, Generation)]
        self.postponed += 1
        self._in_a_row += 1
        if self._in_a_row >= MOST_FAILED_IN_A_ROW:
            raise self.error()
        return []

    def error(self) -> PrefdeskError:
        reasons = ", ".join(f"{why}: {times:,}" for why, times in self._reasons.most_common())
        if not self.postponed:
            return PrefdeskError(f"The server gave no reply ({reasons}).")
        return PrefdeskError(
            f"The server failed on {count(self.postponed, 'prompt')} ({reasons}). "
            "The replies that came are kept: resume the run to ask for the rest."
        )


def _answerable(job: Job, recipe: SampleRecipe) -> Iterator[TaskData]:
    given = left_out = 0
    for task_data in asking_for_words(job):
        if task_data.is_text or recipe.send_images:
            given += 1
            yield task_data
        else:
            left_out += 1
    advice = "a server gets pictures only with `send_images`"
    if left_out and not given:
        raise PrefdeskError(f"Every prompt has an image, and {advice}.")
    if left_out:
        job.say(f"It leaves out {count(left_out, 'prompt')} with images, since {advice}")

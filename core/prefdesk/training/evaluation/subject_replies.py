"""One subject's replies in an evaluation, from a model that is loaded here or from a server."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import fields
from functools import partial
from pathlib import Path

from prefdesk.domain.generation import Generation, GenerationRequest
from prefdesk.domain.task import Task
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.judges.server_errors import MOST_FAILED_IN_A_ROW, MissingAnswer, Transient
from prefdesk.judges.server_generator import ReplyCache, ServerGenerator, ServerSampling
from prefdesk.recipes.methods.evaluate import EvaluateRecipe
from prefdesk.store.sqlite.cache import Cache
from prefdesk.system.wording import count
from prefdesk.training.backbone.loading import adapter_base, context_size, load_config, tokenizer_of
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.lm.actor import Actor, RolloutRequest
from prefdesk.training.lm.limits import with_limits
from prefdesk.training.lm.policy import Policy

_LIMITS = ("max_new_tokens", "max_prompt_tokens", "max_trace_tokens")

Instructions = Callable[[Task], Task]


def common_limits(
    recipe: EvaluateRecipe, addresses: Sequence[str], device_kind: str, tasks: Sequence[Task]
) -> dict[str, int]:
    """The token limits that the recipe leaves empty: the largest that any of the models needs.

    A reply's must leave room for a prompt in the shortest context.
    """
    if not addresses:
        return {}
    all_task_data = list(map(TaskData, tasks))
    each = [with_limits(recipe, address, device_kind, all_task_data) for address in addresses]
    limits = {key: max(getattr(settled, key) for settled in each) for key in _LIMITS}
    if not recipe.max_new_tokens:
        shortest = min(
            context_size(load_config(adapter_base(address) or address), tokenizer_of(address))
            for address in addresses
        )
        limits["max_new_tokens"] = min(limits["max_new_tokens"], shortest // 2)
    return limits


class LocalReplies:
    """Samples from a model that it holds in memory."""

    def __init__(
        self,
        job: Job,
        recipe: EvaluateRecipe,
        address: str,
        instructions: Instructions,
        media: Path,
    ) -> None:
        if not recipe.temperature:
            recipe = recipe.model_copy(update={"temperature": 1.0, "top_k": 1})
        self._policy = Policy(address, recipe, job.device, media=media)
        self._policy.add_instructions = instructions
        self._actor = Actor(self._policy, recipe, job.heartbeat)
        self._batch_size = recipe.prompts_per_batch * recipe.samples
        self._backoff = OomBackoff(self._batch_size, "replies", job.alarm)
        if self._actor.notice:
            job.say(self._actor.notice)

    def is_cut(self, task: Task) -> bool:
        return self._policy.prompt(task)[1]

    def stream(
        self, requests: Sequence[GenerationRequest]
    ) -> Generator[list[Generation], None, None]:
        """The replies in order, a batch at a time."""
        for start in range(0, len(requests), self._batch_size):
            batch = [
                RolloutRequest(each.task, each.seed, each.environment_seed)
                for each in requests[start : start + self._batch_size]
            ]
            replies = self._backoff.run(partial(self._actor.rollout, batch))
            yield [reply.generation for reply in replies]


class ServedReplies:
    """Asks the recipe's server, which knows the subject as the recipe's `model`."""

    def __init__(self, job: Job, recipe: EvaluateRecipe, instructions: Instructions) -> None:
        assert recipe.server
        keys = {field.name: getattr(recipe, field.name) for field in fields(ServerSampling)}
        kept = ReplyCache(Cache(job.folder.project, "replies"), job.folder.id or job.folder.name)
        self._generator = ServerGenerator(
            recipe.server, recipe.model, ServerSampling(**keys), job.store.media, kept
        )
        self._instructions = instructions
        self._heartbeat = job.heartbeat

    def is_cut(self, task: Task) -> bool:
        return False

    def stream(
        self, requests: Sequence[GenerationRequest]
    ) -> Generator[list[Generation | MissingAnswer], None, None]:
        """The replies in order, each as soon as it has come."""
        asked = (each._replace(task=self._instructions(each.task)) for each in requests)
        with closing(self._generator.stream(asked, self._heartbeat)) as replies:
            for reply in replies:
                yield [reply]


class MissingReplies:
    """Counts the replies that a server did not give, by cause."""

    def __init__(self, samples: int) -> None:
        self.causes: Counter[str] = Counter()
        self.transient: Counter[str] = Counter()  # the causes that may pass
        self._most_in_a_row = MOST_FAILED_IN_A_ROW * samples
        self._in_a_row = 0

    def note(self, subject: str, reply: Generation | MissingAnswer) -> None:
        """Takes every reply, in order. Raises once the server seems to be down."""
        if isinstance(reply, MissingAnswer):
            self.causes[f"{subject} gave no reply, after {reply}"] += 1
        if not isinstance(reply, Transient):
            self._in_a_row = 0
            return
        self.transient[f"{reply} of {subject}"] += 1
        self._in_a_row += 1
        if self._in_a_row >= self._most_in_a_row:
            raise self.error()

    def error(self, advice: str = "") -> PrefdeskError:
        causes = ", ".join(f"{why}: {times:,}" for why, times in self.transient.most_common())
        return PrefdeskError(
            f"The server failed on {count(self.transient.total(), 'reply', 'replies')} ({causes}). "
            f"The others are kept: resume the run to ask for the rest. {advice}".strip()
        )

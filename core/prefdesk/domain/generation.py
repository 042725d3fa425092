"""The `Generator` interface: prompts in, text out, from a local model or a server alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task, Trajectory

# `length` is a cut at a limit, and `thinking_length` one that came before the answer began.
FinishReason = Literal["stop", "length", "thinking_length"]


class GenerationRequest(NamedTuple):
    """One reply to write, to a task's prompt."""

    task: Task
    seed: int
    max_tokens: int | None = None  # None is the generator's own limit
    environment_seed: int = 0  # for an agent. Replies that are to be compared share it


@dataclass(frozen=True)
class Generation:
    """What a model wrote for one request."""

    text: str
    finish_reason: FinishReason
    messages: list[Json] | None = None  # an agent's turns and their results
    rewards: list[float] | None = None  # its environment's, for each turn
    ids: Sequence[int] = ()  # its tokens, where they are known
    stated_reason: str | None = None  # a server's own finish reason, such as `tool_calls`
    token_count: int | None = None  # as a server counted them

    @property
    def cut_off(self) -> bool:
        return self.finish_reason != "stop"

    @property
    def body(self) -> Json:
        """As a trajectory stores it."""
        return {"text": self.text} if self.messages is None else {"messages": self.messages}

    @property
    def details(self) -> Json:
        meta = {"rewards": self.rewards, "finish_reason": self.stated_reason}
        known = {name: value for name, value in meta.items() if value is not None}
        return {"meta": known} if known else {}

    def trajectory(self, task_id: str) -> Trajectory:
        return Trajectory(task_id, self.body, (self.details | {"cut_off": self.cut_off},))


class Generator(Protocol):
    """Writes replies. Its callers need no tokenizer, no torch and no run."""

    def generate(
        self, requests: Sequence[GenerationRequest], heartbeat: Callable[[], object]
    ) -> list[Generation]:
        """A reply for each request, in order. It calls `heartbeat`, which raises on a stop."""

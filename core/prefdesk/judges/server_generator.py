"""Replies from a model on an OpenAI-compatible server."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Generator as Stream
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event
from time import monotonic
from typing import NamedTuple

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.generation import Generation, GenerationRequest
from prefdesk.domain.steps import map_files
from prefdesk.domain.thinking import OPEN
from prefdesk.errors import PrefdeskError
from prefdesk.judges.served_model import (
    THINKING_SWITCHES,
    thinking_error,
    thinking_fields,
    was_truncated,
)
from prefdesk.judges.server import Server
from prefdesk.judges.server_errors import MissingAnswer, Refused
from prefdesk.judges.server_messages import parse_generation, picture_url, prompt_fields, text_of
from prefdesk.store.sqlite.cache import Cache

TOO_LONG = "prompts too long for the context of the server's model"
_LOOKAHEAD = 64  # for each concurrent request: replies that may wait behind a slow one
_DRAIN_SECONDS = 90  # a run that is told to stop has 120
_NEUTRAL = {"temperature": 1, "top_p": 1}  # values that a server need not be told


@dataclass(frozen=True, kw_only=True)
class ServerSampling:
    """How a served model is asked. The names are those of the `sample` recipe's keys."""

    max_new_tokens: int | None = None  # None is the server's own limit
    temperature: float = 1
    top_p: float = 1
    top_k: int = 0
    thinking: str = "auto"
    system_prompt: str | None = None
    send_images: bool = False
    image_size: int = 512
    timeout: float = 600
    concurrent_requests: int = 8


class ReplyCache(NamedTuple):
    """Where replies are kept as they come, so that work which is resumed does not pay twice."""

    cache: Cache
    scope: str  # such as a run's id. Other work does not get these replies


class ServerGenerator:
    """A `Generator` that asks a server. It sends a task's prompt and tools, never its reference."""

    def __init__(
        self,
        server: str,
        model: str,
        sampling: ServerSampling,
        media: Path,
        kept: ReplyCache | None = None,
    ) -> None:
        self._server = Server(server, model)
        self._sampling = sampling
        self._media = media
        self._kept = kept
        # What refusals have shown of the server.
        self._limit_name = "max_tokens"
        self._refused: set[str] = set()

    def generate(
        self, requests: Sequence[GenerationRequest], heartbeat: Callable[[], object]
    ) -> list[Generation]:
        """Fails if a reply is missing. `stream` goes on instead."""
        replies = []
        with closing(self.stream(requests, heartbeat)) as results:
            for result in results:
                if isinstance(result, MissingAnswer):
                    raise PrefdeskError(f"The server left a prompt without a reply: {result}.")
                replies.append(result)
        return replies

    def stream(
        self, requests: Iterable[GenerationRequest], heartbeat: Callable[[], object]
    ) -> Stream[Generation | MissingAnswer, None, None]:
        """Each request's reply, or why it has none, in order, while later ones are under way.

        Close it when done: it then waits for those under way, and keeps their replies.
        """
        most = self._sampling.concurrent_requests
        unsent = iter(requests)
        ordered: deque[Future[Generation]] = deque()
        running: dict[Future[Generation], str] = {}  # each with its key in the cache
        cancelled = Event()
        pool = ThreadPoolExecutor(most)
        try:
            while True:
                heartbeat()
                self._keep(running, 0)
                has_room = len(running) < most and len(ordered) < _LOOKAHEAD * most
                if has_room and (request := next(unsent, None)):
                    fields = self._fields(request)
                    key = content_id(self._kept and self._kept.scope, self._server.model, fields)
                    call = self._cached(key)
                    if not call:
                        call = pool.submit(self._ask, fields, cancelled)
                        running[call] = key
                    ordered.append(call)
                elif not ordered:
                    return
                elif ordered[0] in running:
                    self._keep(running, 0.2)
                while ordered and ordered[0] not in running:
                    call = ordered.popleft()
                    error = call.exception()
                    yield error if isinstance(error, MissingAnswer) else call.result()
        finally:
            cancelled.set()
            pool.shutdown(wait=False)
            deadline = monotonic() + _DRAIN_SECONDS
            while self._kept and running and monotonic() < deadline:
                self._keep(running, 0.2)

    def _cached(self, key: str) -> Future[Generation] | None:
        stored = self._kept and self._kept.cache.get(key)
        if not stored:
            return None
        call: Future[Generation] = Future()
        call.set_result(Generation(**json.loads(stored) | {"ids": ()}))
        return call

    def _keep(self, running: dict[Future[Generation], str], seconds: float) -> None:
        """Takes the calls that end within that time out of `running`, and caches their replies."""
        for call in wait(running, seconds, FIRST_COMPLETED).done:
            key = running.pop(call)
            if self._kept and not call.exception():
                self._kept.cache.put({key: json.dumps(asdict(call.result())).encode()})

    def _fields(self, request: GenerationRequest) -> Json:
        sampling = self._sampling
        fields = prompt_fields(request.task, sampling.system_prompt)
        # Some servers read a seed as a signed 32-bit number, and a negative one as none.
        fields |= {"seed": request.seed % 2**31, "temperature": sampling.temperature}
        fields |= {"top_p": sampling.top_p} | thinking_fields(sampling.thinking)
        if sampling.top_k:
            fields["top_k"] = sampling.top_k
        if limits := [x for x in (request.max_tokens, sampling.max_new_tokens) if x]:
            fields["max_tokens"] = min(limits)
        return fields

    def _ask(self, fields: Json, cancelled: Event) -> Generation:
        messages = fields["messages"]
        response = self._respond(
            fields | {"messages": map_files(messages, lambda _, address: self._embedded(address))},
            cancelled,
        )
        if was_truncated("\n".join(text_of(each["content"]) for each in messages), response):
            raise MissingAnswer(f"{TOO_LONG}, which cut them")
        generation = parse_generation(response)
        if self._sampling.thinking == "off" and generation.text.startswith(OPEN):
            raise thinking_error("off", self._server.model, "thinks all the same")
        return generation

    def _respond(self, fields: Json, cancelled: Event) -> Json:
        omitted = set(self._refused)  # later requests follow only once this one has succeeded
        while True:
            sent = {
                self._limit_name if name == "max_tokens" else name: value
                for name, value in fields.items()
                if name not in omitted
            }
            try:
                response = self._server.complete(sent, self._sampling.timeout, cancelled)
            except Refused as refusal:
                if not self._learn_from(refusal, sent, omitted):
                    raise _explained(refusal, sent) from None
            else:
                self._refused |= omitted
                return response

    def _learn_from(self, refusal: Refused, sent: Json, omitted: set[str]) -> bool:
        """Whether it names fields to do without, which join `omitted`. No setting is dropped."""
        if refusal.overflows:
            return False
        if "max_tokens" in sent and refusal.names("max_completion_tokens"):
            self._limit_name = "max_completion_tokens"
            return True
        thinking = self._sampling.thinking
        model = self._server.model
        if thinking == "on" and refusal.names("does not support thinking"):
            raise thinking_error(thinking, model, "does not think")
        settings = [x for x in ("temperature", "top_p", "top_k") if x in sent and refusal.names(x)]
        spare = {x for x in ("seed", *THINKING_SWITCHES) if x in sent and refusal.names(x)}
        spare |= {name for name in settings if sent[name] == _NEUTRAL.get(name)}
        if settings and not spare:
            raise PrefdeskError(
                f"{model} on this server refuses `{settings[0]}` = {sent[settings[0]]}. "
                "Leave that key at its default."
            )
        omitted |= spare
        if thinking == "on" and omitted.issuperset(THINKING_SWITCHES):
            raise thinking_error(thinking, model, "has no switch for it")
        return bool(spare)

    def _embedded(self, address: str) -> str:
        if not self._sampling.send_images:
            raise MissingAnswer(
                "prompts with pictures, which a server gets only with `send_images`"
            )
        return picture_url(self._media, address, self._sampling.image_size)


def _explained(refusal: Refused, sent: Json) -> MissingAnswer:
    """The server's own words may quote the key, so this says what they were about."""
    if refusal.overflows:
        return MissingAnswer(TOO_LONG)
    if "tools" in sent and refusal.names("tool"):
        return MissingAnswer(f"{refusal} that name tools, which the server may have switched off")
    if refusal.names("image") or refusal.names("multimodal"):
        return MissingAnswer(f"{refusal} that name images, which its model may not read")
    if refusal.names("max_tokens") or refusal.names("max_completion_tokens"):
        return MissingAnswer(f"{refusal} that name the limit, `max_new_tokens`")
    return refusal

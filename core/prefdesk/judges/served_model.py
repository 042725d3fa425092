"""Asks a server's model for a whole answer, and adapts the requests to what that model takes."""

import math
import re
from dataclasses import dataclass
from threading import Event

from prefdesk.domain.content import Json
from prefdesk.domain.thinking import split_thinking
from prefdesk.errors import PrefdeskError
from prefdesk.judges.answers import UNREADABLE
from prefdesk.judges.questions import long_thoughts
from prefdesk.judges.server import Server
from prefdesk.judges.server_errors import TOO_LONG, MissingAnswer, Refused
from prefdesk.judges.server_messages import FILTERED, THOUGHT_FIELDS, text_of

_TOKENS_PER_TIMEOUT = 1024
# vLLM, SGLang and llama.cpp take the first, and OpenAI and Ollama the second.
THINKING_SWITCHES = ("chat_template_kwargs", "reasoning_effort")


@dataclass(frozen=True)
class Completion:
    """A server's response to one request, parsed."""

    answer: str  # without its thought
    thought: bool  # whether it had one
    is_cut: bool
    # For each token, where the server gives them: the probabilities of it and of the others.
    tokens: tuple[tuple[str, dict[str, float]], ...] = ()


class ServedModel:
    """A model on a server, with what its responses have shown of it. Threads may share it."""

    def __init__(self, server: Server, timeout: float, thinking: str, thinking_tokens: int) -> None:
        self._server = server
        self._timeout = timeout
        self._thinking = thinking
        self._thinking_tokens = thinking_tokens
        # What responses have shown of the model. Ollama knows only `max_tokens`, and OpenAI's
        # reasoning models refuse that, a temperature and log-probabilities.
        self._limit_name = "max_tokens"
        self._refused: set[str] = set()
        self._gives_logprobs = False
        self._needs_room = thinking == "on"

    def ask(self, message: Json, tokens: int, cancelled: Event) -> Completion:
        """What the model says once it has thought. `cancelled` ends a wait between tries.

        A text that was cut off is never an answer: where the chat template opens the thought,
        nothing tells the start of a thought from the start of an answer.
        """
        while True:
            response, had_room = self._respond(message, tokens, cancelled)
            if was_truncated(text_of(message["content"]), response):
                raise MissingAnswer(f"{TOO_LONG}, which cut them")
            completion = parse_completion(response)
            if completion.thought and self._thinking == "off":
                raise self._cannot("thinks all the same")
            if not completion.is_cut:
                return completion
            if had_room:
                raise MissingAnswer(long_thoughts(self._thinking_tokens))
            self._needs_room = True

    def _respond(self, message: Json, tokens: int, cancelled: Event) -> tuple[Json, bool]:
        """Also whether the request left room for a thought."""
        omitted: set[str] = set()  # of this request alone
        while True:
            has_room = self._needs_room
            limit = tokens + self._thinking_tokens if has_room else tokens
            fields = self._fields(message, limit, omitted)
            timeout = self._timeout * max(1, limit / _TOKENS_PER_TIMEOUT)
            try:
                response = self._server.complete(fields, timeout, cancelled)
            except Refused as refusal:
                if self._learn_from(refusal, fields):
                    continue
                if refusal.overflows and has_room and "limit" not in omitted:
                    omitted.add("limit")  # the context has less room, and the server gives it all
                elif not refusal.overflows and "logprobs" in fields and not self._gives_logprobs:
                    omitted.add("logprobs")  # some servers do not say which field they refuse
                else:
                    raise
            else:
                self._gives_logprobs |= "logprobs" in fields
                self._refused |= omitted & {"logprobs"}
                return response, has_room

    def _fields(self, message: Json, limit: int, omitted: set[str]) -> Json:
        fields: Json = {"messages": [message], "temperature": 0}
        if "limit" not in omitted:
            fields[self._limit_name] = limit
        if "logprobs" not in omitted | self._refused:
            fields |= {"logprobs": True, "top_logprobs": 5}
        fields |= thinking_fields(self._thinking)
        return {name: value for name, value in fields.items() if name not in self._refused}

    def _learn_from(self, refusal: Refused, sent: Json) -> bool:
        """Whether it names a field that later requests can do without."""
        if refusal.overflows:
            return False
        if "max_tokens" in sent and refusal.names("max_completion_tokens"):
            self._limit_name = "max_completion_tokens"
            self._needs_room = True
            return True
        optional = ("temperature", "logprobs", *THINKING_SWITCHES)
        named = {field for field in optional if field in sent and refusal.names(field)}
        if "reasoning_effort" in sent and refusal.names("does not support thinking"):
            raise self._cannot("does not think")
        self._refused |= named
        if self._thinking == "on" and self._refused.issuperset(THINKING_SWITCHES):
            raise self._cannot("has no switch for it")
        return bool(named)

    def _cannot(self, why: str) -> PrefdeskError:
        return thinking_error(self._thinking, self._server.model, why)


def thinking_fields(thinking: str) -> Json:
    """The fields of a request that switch thinking on or off."""
    if thinking == "auto":
        return {}
    thinks = thinking == "on"
    return {
        "chat_template_kwargs": {"enable_thinking": thinks, "thinking": thinks},
        "reasoning_effort": "medium" if thinks else "none",
    }


def thinking_error(thinking: str, model: str, why: str) -> PrefdeskError:
    return PrefdeskError(
        f"`thinking` is {thinking}, and {model} on this server {why}. Set `thinking` to auto."
    )


def parse_completion(response: Json) -> Completion:
    """A thought comes in tags, in a part of the content or in a field of its own."""
    try:
        choice = response["choices"][0]
        if choice.get("finish_reason") == "content_filter":
            raise MissingAnswer(FILTERED)
        message = choice["message"]
        parsed = split_thinking(text_of(message.get("content")))
        thoughts = [parsed.thought, *(message.get(field) for field in THOUGHT_FIELDS)]
        details = (response.get("usage") or {}).get("completion_tokens_details") or {}
        thought = any(str(x or "").strip() for x in thoughts) or details.get("reasoning_tokens")
        is_cut = parsed.unfinished or choice.get("finish_reason") == "length"
    except (LookupError, TypeError, AttributeError):
        raise MissingAnswer(UNREADABLE) from None
    return Completion(parsed.answer, bool(thought), is_cut, _token_probabilities(choice))


def _token_probabilities(choice: Json) -> tuple[tuple[str, dict[str, float]], ...]:
    def probabilities(entry: Json) -> dict[str, float]:
        alternatives = entry.get("top_logprobs") or ()
        return {str(x["token"]): math.exp(x["logprob"]) for x in (*alternatives, entry)}

    try:
        return tuple(
            (str(entry["token"]), probabilities(entry)) for entry in choice["logprobs"]["content"]
        )
    except (LookupError, TypeError, AttributeError, OverflowError):
        return ()


def was_truncated(text: str, response: Json) -> bool:
    """Ollama cuts a prompt to its context in silence, and only the count of tokens shows it."""
    usage = response.get("usage")
    read = usage.get("prompt_tokens") if isinstance(usage, dict) else None
    if not isinstance(read, int) or read < 128:  # no context is so small
        return False
    # Every word takes a token, and so do a few Chinese or Japanese characters, and most signs.
    at_least = 0.75 * len(re.findall(r"[\u3040-\u9fff]{1,3}|[^\W_]+|[^\w\s]+", text))
    fills_a_context = read >= 2047 and 1 in (read.bit_count(), (read + 1).bit_count())
    return read < at_least or (fills_a_context and len(text) > 4 * read)

"""Chat completions from an OpenAI-compatible server."""

import json
import os
import time
import urllib.error
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import Json
from prefdesk.model.steps import Conversation

KEY_VARIABLE = "PREFDESK_JUDGE_KEY"
_ATTEMPTS = 3
_LONGEST_WAIT = 120  # as in OpenAI's own client
_MOST_BYTES = 4_000_000
_THINKING_TOKENS = 2048


class Missing(Exception):
    """One answer did not come. Its text is a plural, such as "time-outs", for counting them."""


class _Misfit(Exception):
    """The request does not suit the model, and the next one will."""


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key to another address."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def check_address(server: str | None) -> str | None:
    if server is None:
        return None
    parts = urlsplit(server.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address such as http://localhost:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError(f"must hold no key, which would be stored: set {KEY_VARIABLE}")
    return server.strip().rstrip("/").removesuffix("/chat/completions")


class Server:
    """Several threads may ask at once."""

    def __init__(self, server: str, model: str, timeout: float) -> None:
        try:
            self.address = f"{check_address(server)}/chat/completions"
        except ValueError as error:
            raise PrefdeskError(f"The judge's server {error}") from None
        self._model, self._timeout = model, timeout
        self._opener = urllib.request.build_opener(_NoRedirect)
        own = urlsplit(self.address)[:2] == ("https", "api.openai.com")
        key = os.environ.get(KEY_VARIABLE) or (own and os.environ.get("OPENAI_API_KEY")) or ""
        if not ((key := key.strip()).isascii() and key.isprintable()):
            raise PrefdeskError(f"{KEY_VARIABLE} holds characters that no key has.")
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        # What its answers have shown of the model. Ollama knows only `max_tokens`, and OpenAI's
        # reasoning models refuse both that and a temperature.
        self._limit_name, self._takes_temperature, self._thinks = "max_tokens", True, False

    def complete(self, messages: Conversation, tokens: int, over: Event) -> str:
        """What the model says once it has thought. `over` ends a wait between tries."""
        while True:
            had_room = self._thinks
            body: Json = {"model": self._model, "messages": messages, "stream": False}
            body[self._limit_name] = tokens + _THINKING_TOKENS * had_room
            body |= {"temperature": 0} if self._takes_temperature else {}
            with suppress(_Misfit):
                text, is_cut = _said(self._post(body, over))
                if text.strip() or not is_cut:
                    return text
                if had_room:
                    raise Missing(f"thoughts longer than {_THINKING_TOKENS:,} tokens")
                self._thinks = True

    def _post(self, body: Json, over: Event) -> bytes:
        request = urllib.request.Request(self.address, json.dumps(body).encode(), self._headers)
        for attempt in range(_ATTEMPTS):
            try:
                try:
                    with self._opener.open(request, timeout=self._timeout) as response:
                        return self._read(response)
                except urllib.error.HTTPError as error:
                    with error:
                        why = self._refusal(error.code, self._read(error), body)
                    pause = retry_after(error.headers.get("Retry-After", ""), 0.5 * 4**attempt)
            except (OSError, HTTPException) as error:
                slow = isinstance(getattr(error, "reason", error), TimeoutError)
                raise Missing("time-outs" if slow else "failed connections") from None
            if attempt + 1 == _ATTEMPTS or over.wait(pause):
                break
        raise Missing(why)

    def _read(self, response: Any) -> bytes:
        """A socket's time-out is for each read, and a server could trickle for ever."""
        deadline, data = time.monotonic() + self._timeout, b""
        while chunk := response.read1(65536):
            data += chunk
            if time.monotonic() > deadline or len(data) > _MOST_BYTES:
                raise TimeoutError
        return data

    def _refusal(self, status: int, words: bytes, sent: Json) -> str:
        """Raises for what no wait would mend. Its `words` may quote the key, so none is shown."""
        if status in (401, 403):
            raise PrefdeskError(
                f"The judge's server refused the key ({status}): set {KEY_VARIABLE}."
            )
        if status in (404, 405) or status < 400:
            raise PrefdeskError(
                f"The judge's server answered {status} at {self.address}. "
                f"Check the address, which often ends in /v1, and the model's name, {self._model}."
            )
        if status == 429 and b"insufficient_quota" in words:
            raise PrefdeskError("The judge's server says that the key's quota is spent.")
        if status == 400 and b"unsupported" in words.lower():
            if "max_tokens" in sent and b"max_completion_tokens" in words:
                self._limit_name, self._thinks = "max_completion_tokens", True
                raise _Misfit
            if "temperature" in sent and b"temperature" in words:
                self._takes_temperature = False
                raise _Misfit
        if status not in (408, 409, 429) and status < 500:
            raise Missing(f"refused requests ({status})")
        return "rate limits" if status == 429 else f"server errors ({status})"


def retry_after(header: str, otherwise: float) -> float:
    """In seconds. HTTP lets the header be a number of those, or a date."""
    seconds = otherwise
    with suppress(ValueError):
        seconds = float(header)
    with suppress(ValueError, OverflowError):
        seconds = parsedate_to_datetime(header).timestamp() - time.time()
    return max(0.0, min(seconds, _LONGEST_WAIT))


def _said(data: bytes) -> tuple[str, bool]:
    """The text, and whether the limit cut it. Thoughts come in tags, or in a field of their own."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        choice = json.loads(data)["choices"][0]
        # Where the chat template opens the thought, only its end is in the text.
        text = (choice["message"].get("content") or "").rpartition("</think>")[2]
        return text.partition("<think>")[0], choice.get("finish_reason") == "length"
    raise Missing("unreadable answers")

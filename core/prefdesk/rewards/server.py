"""A judge behind an OpenAI-compatible server."""

import base64
import io
import json
import os
import re
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import Json, content_id
from prefdesk.model.steps import map_images
from prefdesk.reading.pictures import load_picture
from prefdesk.rewards.questions import Chances, Question
from prefdesk.store.cache import Cache

KEY_VARIABLE = "PREFDESK_JUDGE_KEY"
_AT_ONCE = 4
_ATTEMPTS = 3
_LONGEST_WAIT = 30
_MOST_CHARACTERS = 24_000  # of each text
_MOST_BYTES = 4_000_000
_ANSWER_TOKENS = 16
_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)


class _Missing(Exception):
    pass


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


def read_option(text: str, options: Sequence[str]) -> int | None:
    """The option that an answer opens with, unless it goes on to name another."""
    text = _THINKING.sub("", text, count=1)
    names = "|".join(map(re.escape, options))
    opening = rf"\W*(?i:(?:the )?(?:answer|grade|reply)(?: is)?[\W_]*)*((?i:{names}))"
    found = re.match(opening + r"(?:[*_)\]\"']*\s*(?:$|[,:;!\n/]|\.(?!\d)| is\b| [-–—(]))", text)
    if found is None:
        return None
    return [option.lower() for option in options].index(found.group(1).lower())


class ServerJudge:
    def __init__(
        self,
        server: str,
        model: str,
        timeout: float,
        cache: Cache,
        breathe: Callable[[], None],
        pictures: tuple[Path, int] | None = None,
    ) -> None:
        """It is sent `pictures` only if it is given their folder, and their longest side."""
        self._pictures = pictures
        try:
            self._address = f"{check_address(server)}/chat/completions"
        except ValueError as error:
            raise PrefdeskError(f"The judge's server {error}") from None
        self.name, self._timeout, self._cache, self._breathe = model, timeout, cache, breathe
        self.problems: Counter[str] = Counter()
        self._opener = urllib.request.build_opener(_NoRedirect)
        own = urlsplit(self._address)[:2] == ("https", "api.openai.com")
        key = os.environ.get(KEY_VARIABLE) or (own and os.environ.get("OPENAI_API_KEY")) or ""
        self._key = key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PrefdeskError(f"{KEY_VARIABLE} holds characters that no key has.")

    def answer(self, questions: Sequence[Question]) -> list[Chances]:
        prompts = [question.content(_MOST_CHARACTERS) for question in questions]
        side = self._pictures and self._pictures[1]
        keys = [content_id(self._address, self.name, side, prompt) for prompt in prompts]
        chosen = {key: int(stored) for key in keys if (stored := self._cache.get(key))}
        asked = {
            key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in chosen
        }
        pool, over = ThreadPoolExecutor(_AT_ONCE), Event()
        try:
            calls = {
                k: pool.submit(self._complete, prompt, _ANSWER_TOKENS, over)
                for k, prompt in asked.items()
            }
            while wait(calls.values(), 0.2).not_done:
                self._breathe()
        finally:
            over.set()
            pool.shutdown(wait=False, cancel_futures=True)
        for key, call in calls.items():
            try:
                if (
                    option := read_option(call.result(), questions[keys.index(key)].options)
                ) is None:
                    raise _Missing("unreadable answers")
            except _Missing as why:
                self.problems[str(why)] += 1
            else:
                chosen[key] = option
                self._cache.put({key: str(option).encode()})
        return [
            [float(n == chosen[key]) for n in range(len(q.options))] if key in chosen else None
            for key, q in zip(keys, questions, strict=True)
        ]

    def write(self, question: Question, tokens: int) -> str:
        try:
            return _THINKING.sub(
                "", self._complete(question.written(_MOST_CHARACTERS), tokens, Event())
            )
        except _Missing as why:
            raise PrefdeskError(f"The judge's server gave no text: {why}.") from None

    def _embedded(self, address: str) -> str:
        if not self._pictures:
            raise _Missing("questions with pictures, which this server is not sent")
        media, side = self._pictures
        try:
            load_picture(media, address, side).save(data := io.BytesIO(), "PNG")
        except PrefdeskError:
            raise _Missing("unreadable pictures") from None
        return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"

    def _complete(self, prompt: str | list[Json], tokens: int, over: Event) -> str:
        messages = map_images([{"role": "user", "content": prompt}], self._embedded)
        body = {"model": self.name, "messages": messages, "max_tokens": tokens, "temperature": 0}
        request = urllib.request.Request(
            self._address, json.dumps(body | {"stream": False}).encode()
        )
        request.add_header("Content-Type", "application/json")
        if self._key:
            request.add_header("Authorization", f"Bearer {self._key}")
        for attempt in range(_ATTEMPTS):
            try:
                with self._opener.open(request, timeout=self._timeout) as response:
                    return _content(self._read(response))
            except urllib.error.HTTPError as error:
                with error:
                    why, pause = self._refusal(error), 0.5 * 4**attempt
                    with suppress(ValueError):
                        pause = min(float(error.headers.get("Retry-After", "")), _LONGEST_WAIT)
                if attempt + 1 == _ATTEMPTS or over.wait(pause):
                    break
            except (OSError, HTTPException) as error:
                slow = isinstance(getattr(error, "reason", error), TimeoutError)
                raise _Missing("time-outs" if slow else "failed connections") from None
        raise _Missing(why)

    def _read(self, response: Any) -> bytes:
        """A socket's time-out is for each read, and a server could trickle for ever."""
        deadline, data = time.monotonic() + self._timeout, b""
        while chunk := response.read1(65536):
            data += chunk
            if time.monotonic() > deadline or len(data) > _MOST_BYTES:
                raise TimeoutError
        return data

    def _refusal(self, error: urllib.error.HTTPError) -> str:
        """Raises for what no second try would mend. The server's own words may quote the key."""
        if error.code in (401, 403):
            raise PrefdeskError(
                f"The judge's server refused the key ({error.code}): set {KEY_VARIABLE}."
            )
        if error.code in (404, 405) or error.code < 400:
            raise PrefdeskError(
                f"The judge's server answered {error.code} at {self._address}. "
                f"Check the address, which often ends in /v1, and the model's name, {self.name}."
            )
        if error.code not in (408, 429) and error.code < 500:
            raise _Missing(f"refused requests ({error.code})")
        return "rate limits" if error.code == 429 else f"server errors ({error.code})"


def _content(data: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if isinstance(text := json.loads(data)["choices"][0]["message"]["content"], str):
            return text
    raise _Missing("unreadable answers")

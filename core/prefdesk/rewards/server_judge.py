"""A judge behind a server. Its answer is the option that its text opens with."""

import base64
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import Json, content_id
from prefdesk.model.steps import map_images
from prefdesk.reading.pictures import load_picture
from prefdesk.rewards.questions import Chances, Question
from prefdesk.rewards.server import Missing, Server
from prefdesk.store.cache import Cache

_AT_ONCE = 4
_MOST_CHARACTERS = 24_000  # of each text
_ANSWER_TOKENS = 16


def read_option(text: str, options: Sequence[str]) -> int | None:
    """The option that an answer opens with, unless it goes on to name another."""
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
        self.name, self._server = model, Server(server, model, timeout)
        self._cache, self._breathe, self._pictures = cache, breathe, pictures
        self.problems: Counter[str] = Counter()

    def answer(self, questions: Sequence[Question]) -> list[Chances]:
        about = self._server.address, self.name, self._pictures and self._pictures[1]
        keys = [content_id(*about, question.content(_MOST_CHARACTERS)) for question in questions]
        chosen = {key: int(stored) for key in keys if (stored := self._cache.get(key))}
        asked = {key: q for key, q in zip(keys, questions, strict=True) if key not in chosen}
        pool, over = ThreadPoolExecutor(_AT_ONCE), Event()
        try:
            calls = {pool.submit(self._choice, q, over): key for key, q in asked.items()}
            while calls:
                # Each is stored as it comes: it was paid for, and a stop may come before the rest.
                for call in wait(calls, 0.2).done:
                    key = calls.pop(call)
                    try:
                        chosen[key] = call.result()
                        self._cache.put({key: str(chosen[key]).encode()})
                    except Missing as why:
                        self.problems[str(why)] += 1
                self._breathe()
        finally:
            over.set()
            pool.shutdown(wait=False, cancel_futures=True)
        return [
            [float(n == chosen[key]) for n in range(len(q.options))] if key in chosen else None
            for key, q in zip(keys, questions, strict=True)
        ]

    def write(self, question: Question, tokens: int) -> str:
        try:
            return self._ask(question, tokens, Event())
        except Missing as why:
            raise PrefdeskError(f"The judge's server gave no text: {why}.") from None

    def _choice(self, question: Question, over: Event) -> int:
        option = read_option(self._ask(question, _ANSWER_TOKENS, over), question.options)
        if option is None:
            raise Missing("unreadable answers")
        return option

    def _ask(self, question: Question, tokens: int, over: Event) -> str:
        message: Json = {"role": "user", "content": question.content(_MOST_CHARACTERS)}
        return self._server.complete(map_images([message], self._embedded), tokens, over)

    def _embedded(self, address: str) -> str:
        if not self._pictures:
            raise Missing("questions with pictures, which this server is not sent")
        media, side = self._pictures
        try:
            load_picture(media, address, side).save(data := io.BytesIO(), "PNG")
        except PrefdeskError:
            raise Missing("unreadable pictures") from None
        return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"

"""A judge behind a server. Its answer is the option that its text commits to."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from threading import Event

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.steps import map_files
from prefdesk.errors import PrefdeskError
from prefdesk.judges.answers import MIN_OPTION_PROBABILITY, NEGLIGIBLE, UNREADABLE, read_vote
from prefdesk.judges.questions import THINKING_TOKENS, JudgePrompt, OptionProbabilities
from prefdesk.judges.served_model import Completion, ServedModel
from prefdesk.judges.served_weights import ServedWeights
from prefdesk.judges.server import Server
from prefdesk.judges.server_errors import MissingAnswer
from prefdesk.judges.server_messages import picture_url
from prefdesk.media.pictures import picture_key
from prefdesk.store.sqlite.cache import Cache

_CONCURRENT_REQUESTS = 4
_MOST_CHARACTERS = 24_000  # of each text that it writes about. A vote is on the whole text
_ANSWER_TOKENS = 32
_CACHE_VERSION = 2  # raise it when answers are read differently


class ServerJudge:
    """A `Judge` that asks an OpenAI-compatible server, and caches its answers in the project."""

    def __init__(
        self,
        server: str,
        model: str,
        timeout: float,
        cache: Cache,
        heartbeat: Callable[[], None],
        pictures: tuple[Path, int] | None = None,
        *,
        thinking: str = "auto",
        thinking_tokens: int | None = None,
    ) -> None:
        """It is sent `pictures` only if it is given their folder, and their longest side."""
        self.name = model
        connection = Server(server, model)
        room = thinking_tokens or THINKING_TOKENS
        self._model = ServedModel(connection, timeout, thinking, room)
        self._weights = ServedWeights(connection, cache, timeout)
        side = pictures and pictures[1]
        self._identity = _CACHE_VERSION, connection.address, model, side, thinking
        self._cache = cache
        self._heartbeat = heartbeat
        self._pictures = pictures
        self.problems: Counter[str] = Counter()

    def answer(self, questions: Sequence[JudgePrompt]) -> list[OptionProbabilities]:
        if not questions:
            return []
        weights = self._weights.facts()
        keys = [self._cache_key(question, weights) for question in questions]
        chosen = {key: int(stored) for key in keys if (stored := self._cache.get(key))}
        unanswered = {key: q for key, q in zip(keys, questions, strict=True) if key not in chosen}
        pool = ThreadPoolExecutor(_CONCURRENT_REQUESTS)
        cancelled = Event()
        try:
            calls = {pool.submit(self._vote, q, cancelled): key for key, q in unanswered.items()}
            while calls:
                # Each is stored as it comes: it was paid for, and a stop may come before the rest.
                for call in wait(calls, 0.2).done:
                    key = calls.pop(call)
                    try:
                        chosen[key] = call.result()
                        self._cache.put({key: str(chosen[key]).encode()})
                    except MissingAnswer as why:
                        self.problems[str(why)] += 1
                self._heartbeat()
        finally:
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)
        return [
            [float(n == chosen[key]) for n in range(len(q.options))] if key in chosen else None
            for key, q in zip(keys, questions, strict=True)
        ]

    def write(self, question: JudgePrompt, tokens: int) -> str:
        try:
            return self._ask(question.content(_MOST_CHARACTERS), tokens, Event()).answer
        except MissingAnswer as why:
            raise PrefdeskError(f"The judge's server gave no text: {why}.") from None

    def _cache_key(self, question: JudgePrompt, weights: Json) -> str:
        if self._pictures:
            media = self._pictures[0]
            keyed = tuple((under, picture_key(media, name)) for under, name in question.pictures)
            question = replace(question, pictures=keyed)
        return content_id(*self._identity, *sorted(weights.items()), question.content())

    def _vote(self, question: JudgePrompt, cancelled: Event) -> int:
        completion = self._ask(question.content(), _ANSWER_TOKENS, cancelled)
        vote = read_vote(completion.answer, question.options)
        if vote is None:
            raise MissingAnswer(UNREADABLE)
        if _is_negligible(completion, question.options, vote.option):
            raise MissingAnswer(NEGLIGIBLE)
        return vote.option

    def _ask(self, content: str | list[Json], tokens: int, cancelled: Event) -> Completion:
        message: Json = {"role": "user", "content": content}
        embedded = map_files([message], lambda _, address: self._embedded(address))[0]
        assert isinstance(embedded, dict)
        return self._model.ask(embedded, tokens, cancelled)

    def _embedded(self, address: str) -> str:
        if not self._pictures:
            raise MissingAnswer(
                "questions with pictures, which a server gets only with `send_images`"
            )
        media, side = self._pictures
        return picture_url(media, address, side)


def _is_negligible(completion: Completion, options: Sequence[str], chosen: int) -> bool:
    """Whether the server's log-probabilities say that it named the option only by chance."""
    names = [option.lower() for option in options]
    totals = [
        sum(
            probability
            for rival, probability in probabilities.items()
            if rival.strip().lower() in names
        )
        for token, probabilities in completion.tokens
        if token.strip().lower() == names[chosen]
    ]
    return bool(totals) and max(totals) < MIN_OPTION_PROBABILITY

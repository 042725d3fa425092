"""Searching and filtering a project's runs, and one run's rollouts."""

import operator
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.runs.state.record import Rollout, RunRecord
from prefdesk.runs.state.status import Status
from prefdesk.runs.sweeps.grid import value_text

MAX_FOUND = 500
_SEARCH_SECONDS = 0.25  # of one look, so that a long search holds up nothing else
_CONDITION = re.compile(r"([\w.-]+)(<=|>=|[=<>])(.+)")
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}

# Each kind of run or rollout that a filter offers: its words, and its test.
RUN_KINDS: dict[str, tuple[str, Callable[[Status], bool]]] = {
    "": ("Any state", lambda _: True),
    "active": ("Active", lambda status: status.active),
    "done": ("Done", lambda status: status.state == "done"),
    "stopped": ("Paused or stopped", lambda status: status.state in ("paused", "stopped")),
    "failed": ("Failed", lambda status: status.state in ("failed", "interrupted")),
    "alarm": ("With an alarm", lambda status: bool(status.alarm)),
}
ROLLOUT_KINDS: dict[str, tuple[str, Callable[[Rollout], bool]]] = {
    "": ("Any reply", lambda _: True),
    "cut_off": ("Cut off", lambda rollout: rollout.cut_off),
    "finished": ("Not cut off", lambda rollout: not rollout.cut_off),
    "unscored": ("No reward", lambda rollout: rollout.reward is None),
}


@dataclass(frozen=True)
class Search:
    """A query, all of whose terms must match, and a kind from `RUN_KINDS` or `ROLLOUT_KINDS`.

    A term is a word, a "quoted phrase", or a condition on a field, such as `seed=1` or `reward<0`.
    """

    query: str = ""
    kind: str = ""

    def __bool__(self) -> bool:
        return bool(self._terms or self.kind)

    def finds_run(self, status: Status, recipe: Json) -> bool:
        named = (recipe.get(key) for key in ("model", "reward", "env"))
        texts = status.name, status.sweep, status.based_on, status.state, status.note, *named
        return RUN_KINDS[self.kind][1](status) and self._matches(texts, recipe)

    def finds_rollout(self, rollout: Rollout) -> bool:
        fields = {**rollout.terms, "reward": rollout.reward, "step": rollout.step}
        texts = rollout.prompt, rollout.reply, *_strings(rollout.messages)
        return ROLLOUT_KINDS[self.kind][1](rollout) and self._matches(texts, fields)

    @cached_property
    def _terms(self) -> list[tuple[str, re.Match[str] | None]]:
        found = re.findall(r'"([^"]*)"?|(\S+)', self.query)
        return [
            ((phrase or word).casefold(), _CONDITION.fullmatch(word))
            for phrase, word in found
            if phrase or word
        ]

    def _matches(self, texts: tuple[Any, ...], fields: Mapping[str, Any]) -> bool:
        """What looks like a condition on an unknown field, such as `x=3`, is searched for."""
        text = "\n".join(str(each) for each in texts if each).casefold()
        return all(
            _holds(fields[condition[1]], condition[2], condition[3])
            if condition and condition[1] in fields
            else term in text
            for term, condition in self._terms
        )


class RolloutScan:
    """The first rollouts of a run that a search finds. Each look goes on from the last."""

    def __init__(self, search: Search, step: int | None, task: str | None) -> None:
        self._search = search
        self._step = step
        self._task = task
        self._read = 0
        self._found: list[int] = []  # row numbers, so that no erased text is kept here
        self.is_complete = False

    def look(self, run: RunRecord) -> list[Rollout]:
        deadline = time.monotonic() + _SEARCH_SECONDS
        self.is_complete = len(self._found) == MAX_FOUND
        while not self.is_complete and time.monotonic() < deadline:
            rollouts = run.rollouts_after(self._read, self._step, self._task)
            self._read = max(rollouts, default=self._read)
            self._found += [n for n, each in rollouts.items() if self._search.finds_rollout(each)]
            del self._found[MAX_FOUND:]
            self.is_complete = not rollouts or len(self._found) == MAX_FOUND
        return run.rollouts_numbered(self._found)


def _holds(value: Any, sign: str, wanted: str) -> bool:
    """A number is compared by size. A text or a list only has to contain what is wanted."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return _COMPARISONS[sign](value, float(wanted))
        except ValueError:
            return False
    return sign == "=" and value is not None and wanted.casefold() in value_text(value).casefold()


def _strings(value: Any) -> list[str]:
    """Those anywhere in a trace's messages, which include its tools' calls and results."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("role", "type")]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []

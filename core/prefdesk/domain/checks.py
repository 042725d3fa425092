"""Built-in checks: criteria that a rule grades, so that no person has to."""

import json
import re
from typing import Any, Literal, Self

from pydantic import model_validator

from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.value import Index, Value

_PATTERN_SECONDS = 0.05
_FENCED = re.compile(r"\s*```(?:json)?[ \t\r]*\n(.*)```\s*", re.DOTALL | re.IGNORECASE)


class Check(Value):
    """A rule that grades a criterion: by a pattern, a length, valid JSON or the reference."""

    kind: Literal["pattern", "length", "json", "reference"]
    pattern: str | None = None
    min: Index | None = None
    max: Index | None = None
    unit: Literal["words", "characters"] | None = None  # None is words

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.kind == "length" and self.min is None and self.max is None:
            raise ValueError("a length check needs a 'min' or a 'max'")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"no length is at least {self.min} and at most {self.max}")
        if self.kind == "pattern":
            if not self.pattern:
                raise ValueError("a pattern check needs a 'pattern'")
            try:
                re.compile(self.pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"the pattern is not a regular expression: {error}") from None
        return self

    def passes(self, task: Task, trajectory: Trajectory) -> bool | None:
        """None where it cannot tell: there is no text or no reference, or the search timed out."""
        text = trajectory.reply
        if text is None:
            return None
        if self.kind == "length":
            size = len(text) if self.unit == "characters" else len(text.split())
            return (self.min or 0) <= size and (self.max is None or size <= self.max)
        if self.kind == "pattern":
            return _has_pattern(self.pattern or "", text)
        if self.kind == "json":
            return _is_json(text)
        # Here, because its patterns are slow to compile, and every project loads this module.
        from prefdesk.domain.answers.verdicts import reference_verdict

        return reference_verdict(task, trajectory)


def _has_pattern(pattern: str, text: str) -> bool | None:
    # Python's own `re` has no time limit, and a careless pattern can run for years.
    import regex

    try:
        return bool(regex.search(pattern, text, timeout=_PATTERN_SECONDS))
    except (TimeoutError, regex.error):
        return None


def _is_json(text: str) -> bool:
    def refuse(constant: str) -> Any:
        raise ValueError(constant)

    fenced = _FENCED.fullmatch(text)
    try:
        json.loads(fenced.group(1) if fenced else text, parse_constant=refuse, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True

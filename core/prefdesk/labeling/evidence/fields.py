"""The fields of a task that `show` names, without what would unblind the annotator."""

import re
from collections.abc import Sequence
from typing import Any

from prefdesk.domain.reference import reference_of
from prefdesk.domain.task import Task, Trajectory, task_meta

WITHHELD = "(withheld)"
# A key with one of these words may hold who wrote a reply, or what someone thought of it.
_REVEALING = {
    "model", "models", "generator", "policy", "winner", "loser", "vote", "votes", "voter",
    "preference", "preferences", "preferred", "chosen", "rejected", "annotator", "annotators",
    "annotation", "annotations", "judge", "judgement", "judgment", "rating", "ratings", "ranking",
    "verdict", "feedback",
}  # fmt: skip
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Such as gpt-4o. A model called "base" must not take that word out of a passage.
_NO_PLAIN_WORD = re.compile(r"(?=.*[^\W\d_])(?=.*[\d_/-]).{3,}")
_DEEPEST = 20


def shown_fields(task: Task, sides: Sequence[Trajectory], show: Sequence[str]) -> dict[str, Any]:
    """Those that the task has, in the order of `show`. A trajectory's `meta` is never read."""
    if not show:
        return {}
    meta = task_meta(task)
    if (reference := reference_of(task)) is not None:
        meta["reference"] = reference
    blinding = _Blinding(sides)
    values = {name: _value_at(meta, name) for name in show}
    return {
        name: blinding.apply(value)
        for name, value in values.items()
        if value not in (None, "", [], {})
    }


def may_unblind(name: str) -> bool:
    """Whether a field's name suggests a model, or someone's opinion of the replies."""
    return any(word.lower() in _REVEALING for word in _KEY_WORD.findall(name))


def unblinding_warning(show: Sequence[str]) -> str:
    names = ", ".join(f"“{name}”" for name in show if may_unblind(name))
    return names and f"{names} may tell annotators who wrote a reply, or how others judged it."


def _value_at(value: Any, path: str) -> Any:
    """A dot leads into an object, unless a key has that very name."""
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    key, dot, rest = path.partition(".")
    return _value_at(value.get(key), rest) if dot else None


class _Blinding:
    """Withholds the names of the sides' models and runs, and the revealing keys of objects."""

    def __init__(self, sides: Sequence[Trajectory]) -> None:
        places = [place for side in sides for place in side.details]
        self._names = {
            str(place[key]).lower() for place in places for key in ("model", "run") if key in place
        }
        distinct = sorted(filter(_NO_PLAIN_WORD.match, self._names), key=len, reverse=True)
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, distinct))})(?!\w)"
        self._in_text = re.compile(pattern, re.IGNORECASE) if distinct else None

    def apply(self, value: Any, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            return "…"
        if isinstance(value, list):
            return [self.apply(item, depth + 1) for item in value]
        if isinstance(value, dict):
            shown = {}
            for key, item in value.items():
                name = self.apply(key)
                is_revealing = name != key or may_unblind(key)
                shown[name] = WITHHELD if is_revealing else self.apply(item, depth + 1)
            return shown
        if not isinstance(value, str):
            return value
        if value.strip().lower() in self._names:
            return WITHHELD
        return self._in_text.sub(WITHHELD, value) if self._in_text else value

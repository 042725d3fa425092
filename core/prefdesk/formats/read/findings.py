"""What reading a file has to tell the user, beside its records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from prefdesk.system.wording import as_typed

KEPT_AS_META = "Kept as metadata, not as replies or labels"
_MOST_NAMED = 12
_MOST_FIELDS_NAMED = 100
_MOST_KINDS = 40


@dataclass(frozen=True)
class UnreadColumn:
    """A column that the layout did not read.

    One that rows of a task have to agree in, since it may have been shown.
    """

    path: str
    shown_as: str  # the `--map` field that reads it, if there is one
    is_plain: bool  # otherwise only its being prose speaks for it
    remembered: str = ""  # the options in use, which giving another would set aside

    def advice(self) -> str:
        def option(name: str) -> str:
            return f"{self.remembered} --map {as_typed(f'{name}={self.path}')}".lstrip()

        as_meta = f"If it is only metadata, add {option('meta')}"
        if self.shown_as == "reply":
            return f"If it is part of the reply, put it in the reply's messages. {as_meta}"
        if self.shown_as == "video":
            return f"A prompt cannot hold a video. {as_meta}"
        return f"If it belongs to the prompt, add {option(self.shown_as)}. {as_meta}"


@dataclass
class Findings:
    """Collects an import's notes, and the counts of what it left out."""

    left_out: Counter[str] = field(default_factory=Counter)
    times_left_out: int = 0
    shown_columns: dict[str, UnreadColumn] = field(default_factory=dict)  # by path
    markers: set[str] = field(default_factory=set)  # texts that may stand for a missing value
    _notes: dict[str, dict[str, None]] = field(default_factory=dict)

    def note(self, sentence: str, *names: str) -> None:
        """Said once, however often it comes up, with the first few of its `names` after it."""
        if sentence in self._notes or sentence == KEPT_AS_META or len(self._notes) < _MOST_KINDS:
            named = self._notes.setdefault(sentence, {})
            for name in names:
                if len(named) <= _most_named(sentence):
                    named[f"{name:.120}"] = None

    def leave_out(self, what: str, number: int = 1) -> None:
        self.times_left_out += 1
        # A file chooses some of these words, and must not grow the report without end.
        is_room = what in self.left_out or len(self.left_out) < _MOST_KINDS
        self.left_out[f"{what:.200}" if is_room else "other things"] += number

    def notes(self) -> Iterator[str]:
        for sentence, named in self._notes.items():
            most = _most_named(sentence)
            names = sorted(list(named)[:most])
            if len(names) > _MOST_NAMED:
                names = _by_holder(names)
            if len(named) > most:
                names.append("…")
            yield f"{sentence}: {', '.join(names)}" if names else sentence


def _by_holder(paths: Sequence[str]) -> list[str]:
    """Such as `steps.{id, time}`, for a long list."""
    holders: dict[str, list[str]] = {}
    for path in paths:
        holder, _, name = path.rpartition(".")
        holders.setdefault(holder, []).append(name)
    grouped = holders.pop("", [])
    for holder, names in holders.items():
        grouped.append(f"{holder}.{{{', '.join(names)}}}" if names[1:] else f"{holder}.{names[0]}")
    return grouped


def _most_named(sentence: str) -> int:
    return _MOST_FIELDS_NAMED if sentence == KEPT_AS_META else _MOST_NAMED

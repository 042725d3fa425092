"""What reading a file has to tell the user, beside its records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

_MOST_NAMED = 12
_MOST_KINDS = 40


@dataclass
class Findings:
    left_out: Counter[str] = field(default_factory=Counter)
    _notes: dict[str, dict[str, None]] = field(default_factory=dict)

    def note(self, sentence: str, *names: str) -> None:
        """Said once, however often it comes up, with the first few of its `names` after it."""
        if sentence in self._notes or len(self._notes) < _MOST_KINDS:
            named = self._notes.setdefault(sentence, {})
            for name in names:
                if len(named) <= _MOST_NAMED:
                    named[f"{name:.120}"] = None

    def leave_out(self, what: str, number: int = 1) -> None:
        # A file chooses some of these words, and must not grow the report without end.
        is_room = what in self.left_out or len(self.left_out) < _MOST_KINDS
        self.left_out[f"{what:.200}" if is_room else "other things"] += number

    def notes(self) -> Iterator[str]:
        for sentence, named in self._notes.items():
            names = sorted(list(named)[:_MOST_NAMED]) + ["…"] * (len(named) > _MOST_NAMED)
            yield f"{sentence}: {', '.join(names)}" if names else sentence

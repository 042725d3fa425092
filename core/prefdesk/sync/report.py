"""What a sync did."""

from dataclasses import dataclass, field

from prefdesk.store.schema import THINGS
from prefdesk.wording import count, counted_things


@dataclass
class SyncReport:
    folder: str
    sent: int = 0  # records
    received: int = 0
    added: dict[str, int] = field(default_factory=lambda: dict.fromkeys(THINGS, 0))
    waiting: int = 0  # records that refer to something which has not arrived
    split_conflicts: int = 0  # in tasks; `notes` explains them
    skipped: list[str] = field(default_factory=list)  # a sentence for each file
    refused: list[str] = field(default_factory=list)  # the same, for those of a newer format
    not_erased: list[str] = field(default_factory=list)  # and for those that may hold erased tasks
    notes: list[str] = field(default_factory=list)

    def summary(self) -> str:
        received = f"received {count(self.received, 'change')}"
        things = f" ({counted_things(self.added)})" * any(self.added.values())
        parts = [f"sent {count(self.sent, 'change')}"] * bool(self.sent)
        text = ", ".join(parts + [received + things] * bool(self.received)) or "nothing new"
        if self.split_conflicts:
            text += f"; {count(self.split_conflicts, 'task')} with a split conflict"
        return text

    def problems(self) -> list[str]:
        waiting = f"Waiting for what they refer to: {count(self.waiting, 'change')}"
        return self.refused + self.skipped + self.not_erased + [waiting] * bool(self.waiting)

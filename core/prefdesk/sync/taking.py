"""Adding a bundle's records to a project, in short transactions so that labelling goes on."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.store.database import PAUSE_SECONDS
from prefdesk.store.draft import sweep_drafts
from prefdesk.store.replication import Arrival, Head, TooEarly, record_number
from prefdesk.store.store import Store
from prefdesk.sync.bundle import Bundle

_BATCH_LINES = 600
_BATCH_BYTES = 2_000_000


@dataclass
class Taken:
    records: list[int] = field(default_factory=list)  # that the project now has, new or not
    new: int = 0
    waiting: int = 0  # for something that they refer to
    added: Counter[str] = field(default_factory=Counter)
    has_imports: bool = False


class Taking:
    """Whoever uses it must hold the turn to draft. Nothing is read while the project is locked."""

    def __init__(self, store: Store, taken: Taken, progress: Callable[[float], None]) -> None:
        self._db, self._taken, self._progress = store.db, taken, progress
        self._small: dict[str, tuple[Head, Sequence[bytes]]] = {}
        self._lines = self._bytes = 0
        self._done = 0.0

    def take(self, bundle: Bundle) -> None:
        try:
            for head, lines in self._records(bundle):
                if (known := record_number(self._db, head.id)) is not None:
                    self._taken.records.append(known)
                    continue
                batches = _batches(lines)
                first, second = next(batches, []), next(batches, None)
                if second is None:
                    self._hold(head, first)
                else:
                    self._add_held()
                    self._add_large(head, chain([first, second], batches))
            self._add_held()
        except BadInput:
            sweep_drafts(self._db)
            raise

    def _records(self, bundle: Bundle) -> Iterator[tuple[Head, Iterator[bytes]]]:
        heads = 0

        def record_of(found: tuple[bytes, float]) -> int:
            nonlocal heads
            line, self._done = found
            heads += line.startswith(b"{")
            return heads

        for number, found in groupby(bundle.lines(), record_of):
            if not number % _BATCH_LINES:
                self._progress(self._done)
            lines = (line for line, _ in found)
            yield Head.parse(_parsed(next(lines))), lines

    def _hold(self, head: Head, lines: Sequence[bytes]) -> None:
        self._small[head.id] = head, lines
        self._lines += 1 + len(lines)
        self._bytes += sum(map(len, lines))
        if self._lines >= _BATCH_LINES or self._bytes >= _BATCH_BYTES:
            self._add_held()
            time.sleep(PAUSE_SECONDS)

    def _add_held(self) -> None:
        held = [(head, list(map(_parsed, lines))) for head, lines in self._small.values()]
        self._small, self._lines, self._bytes, arrived = {}, 0, 0, []
        if not held:
            return
        with self._db.writing(durable=False):
            for head, lines in held:
                with suppress(TooEarly), self._db.attempt():
                    arrival = Arrival(self._db, head)
                    for line in lines:
                        arrival.add(line)
                    arrival.seal()
                    arrived.append((head, arrival))
        self._taken.waiting += len(held) - len(arrived)
        for head, arrival in arrived:
            self._count(head, arrival)

    def _add_large(self, head: Head, batches: Iterable[Sequence[bytes]]) -> None:
        try:
            with self._db.writing(durable=False):
                arrival = Arrival(self._db, head)
            for batch in batches:
                self._progress(self._done)
                lines = list(map(_parsed, batch))
                with self._db.writing(durable=False):
                    for line in lines:
                        arrival.add(line)
                time.sleep(PAUSE_SECONDS)
        except TooEarly:
            self._taken.waiting += 1
            sweep_drafts(self._db)
            return
        with self._db.writing(durable=False):
            arrival.seal()
        self._count(head, arrival)

    def _count(self, head: Head, arrival: Arrival) -> None:
        taken = self._taken
        taken.records.append(arrival.record.n)
        taken.new += 1
        taken.added += arrival.record.added
        taken.has_imports |= head.kind == "import"


def _batches(lines: Iterator[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        if (size := size + len(line)) >= _BATCH_BYTES or len(batch) >= _BATCH_LINES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        raise BadInput("has a line that is not JSON") from None

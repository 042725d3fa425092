"""A project's events: appending them, and reading them in the order that all copies agree on."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

from prefdesk.domain.study.event import Event
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.store.records import Record
from prefdesk.store.sqlite.database import Database
from prefdesk.store.things import event_thing

E = TypeVar("E", bound=Event)


class Events:
    """The events of one store. Their state, such as whether a batch is open, is worked out anew."""

    def __init__(self, db: Database) -> None:
        self._db = db
        # By the classes asked for: their last whole reading, by each event's hash. The window
        # reads thousands again after each new one, and parsing is most of that work.
        self._parsed: dict[object, dict[str, Any]] = {}

    def add(self, events: Iterable[Event]) -> None:
        """As one record, so that every copy has all of them or none."""
        with self._db.writing():
            self.append(events)

    def append(self, events: Iterable[Event]) -> None:
        """As `add`, inside a write transaction."""
        record = Record(self._db, "event", {})
        self.put(record, events)
        record.seal()

    def put(self, record: Record, events: Iterable[Event]) -> None:
        """Into a record that is not sealed yet, inside a write transaction."""
        for event in events:
            if event.task and not self._db.value("SELECT 1 FROM tasks WHERE id = ?", (event.task,)):
                raise PrefdeskError("That task has been erased, or is not in this project")
            record.add([event_thing(event.dump())])

    def of(
        self,
        *classes: type[E],
        task: str | None = None,
        subject: str | None = None,
        taskless: bool = False,
    ) -> list[E]:
        """Those of these classes, oldest first. One that its class cannot read is passed over."""
        by_kind = {each.model_fields["kind"].default: each for each in classes}
        given = {"task": task, "subject": subject}
        matches = "".join(f" AND {column} = :{column}" for column in given if given[column])
        matches += " AND task IS NULL" if taskless else ""
        rows = self._db.rows(
            f"""SELECT id, kind, body FROM live_events
                WHERE kind IN (SELECT value FROM json_each(:kinds)){matches} ORDER BY place""",
            given | {"kinds": json.dumps(list(by_kind))},
        )
        known = self._parsed.get(classes, {})
        found: dict[str, E] = {}
        for name, kind, body in rows:
            with suppress(BadInput):
                found[name] = known.get(name) or by_kind[kind].parse(json.loads(body))
        if not matches:
            self._parsed[classes] = found
        return list(found.values())

    def authors(self) -> list[str]:
        """Everyone who wrote an event, in each spelling."""
        sql = "SELECT DISTINCT json_extract(body, '$.by') FROM live_events ORDER BY 1"
        return [name for (name,) in self._db.rows(sql) if isinstance(name, str)]

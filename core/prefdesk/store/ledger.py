"""Which records a shared folder is known to hold. Reading there would find it all again."""

import json
from collections.abc import Iterable, Sequence

from prefdesk.store.records import copy_id
from prefdesk.store.store import Store


class Ledger:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._db, self._folder = store, store.db, folder
        self._mark = f"sent to {folder}"  # the clock up to which the folder has every record

    def own_copy(self) -> str:
        with self._db.writing():
            return copy_id(self._db)

    def stamps(self) -> dict[str, str]:
        """Each bundle's name, and what showed of it when it was read."""
        sql = "SELECT name, stamp FROM bundles WHERE folder = ?"
        return dict(self._db.rows(sql, (self._folder,)))

    def note(self, name: str, stamp: str, records: Iterable[int]) -> None:
        with self._db.writing(durable=False):
            if self._drop([name]):
                self._drop_mark()
            sql = "INSERT INTO bundles (folder, name, stamp) VALUES (?, ?, ?)"
            bundle = self._db.execute(sql, (self._folder, name, stamp)).lastrowid
            sql = "INSERT OR IGNORE INTO bundled SELECT value, ? FROM json_each(?)"
            self._db.execute(sql, (bundle, json.dumps(list(records))))

    def forget(self, names: Sequence[str]) -> None:
        if names:
            with self._db.writing():
                self._drop(names)
                self._drop_mark()

    def unsent(self, clock: int) -> list[int]:
        """The records up to that clock which no bundle there holds, oldest first."""
        rows = self._db.rows(
            """SELECT n FROM records AS r WHERE clock > ? AND clock <= ? AND NOT EXISTS (
                   SELECT 1 FROM bundled CROSS JOIN bundles ON bundles.n = bundle
                   WHERE record = r.n AND folder = ?)
               ORDER BY clock""",
            (self._store.local(self._mark) or 0, clock, self._folder),
        )
        return [n for (n,) in rows]

    def mark_sent(self, clock: int) -> None:
        if self._store.local(self._mark) != clock:
            self._store.set_local(self._mark, clock)

    def _drop(self, names: Sequence[str]) -> int:
        sql = "DELETE FROM bundles WHERE folder = ? AND name IN (SELECT value FROM json_each(?))"
        return self._db.execute(sql, (self._folder, json.dumps(names))).rowcount

    def _drop_mark(self) -> None:
        self._db.execute("DELETE FROM local WHERE key = ?", (self._mark,))

"""Taking a task or a whole import out of sight, and bringing it back. Nothing is deleted."""

from typing import Literal

from prefdesk.errors import PrefdeskError
from prefdesk.store.records import Record
from prefdesk.store.store import Store

_TABLES = {"task": "tasks", "import": "records"}


def set_withdrawn(
    store: Store, what: Literal["task", "import"], name: str, withdrawn: bool, by: str
) -> None:
    db, table = store.db, _TABLES[what]
    with db.writing():
        n = db.value(f"SELECT n FROM {table} WHERE id = ?", (name,))
        if n is None:
            raise PrefdeskError(f"{store.folder} has no {what} {name}")
        record = Record(db, "withdraw" if withdrawn else "restore", {what: name, "by": by})
        db.execute(
            "INSERT OR IGNORE INTO withdrawn VALUES (?, ?)"
            if withdrawn
            else "DELETE FROM withdrawn WHERE kind = ? AND thing = ?",
            (table, n),
        )
        record.seal()
        record.revisit("SELECT ?" if what == "task" else Record.TASKS, n)


def labels_on_import(store: Store, record: str) -> int:
    """How many judgements were made here on the import's tasks."""
    number: int = store.db.value(
        f"""SELECT count(*) FROM standing AS j WHERE task IN ({Record.TASKS})
            AND (SELECT kind FROM records WHERE n = j.record) = 'label'""",
        (store.db.value("SELECT n FROM records WHERE id = ?", (record,)),),
    )
    return number

"""Taking a task or a whole import out of sight, and bringing it back. Nothing is deleted."""

from typing import Literal

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import Json
from prefdesk.store.database import Database
from prefdesk.store.records import Record
from prefdesk.store.store import Store

_TABLES = {"task": "tasks", "import": "records"}


def set_withdrawn(
    store: Store, what: Literal["task", "import"], name: str, withdrawn: bool, by: str
) -> None:
    db, body = store.db, {what: name, "by": by}
    with db.writing():
        if withdrawable(db, body) is None:
            raise PrefdeskError(f"{store.folder} has no {what} {name}")
        record = Record(db, "withdraw" if withdrawn else "restore", body)
        record.seal()
        settle_withdrawal(db, record, body)


def withdrawable(db: Database, body: Json) -> tuple[str, int] | None:
    """What a withdrawal or a restoration is about, and its number."""
    what = "task" if "task" in body else "import"
    sql = f"SELECT n FROM {_TABLES[what]} WHERE id = ?" + " AND kind = 'import'" * (what != "task")
    n = db.value(sql, (str(body.get(what)),))
    return None if n is None else (what, n)


def settle_withdrawal(db: Database, sealed: Record, body: Json) -> None:
    """The last word on the thing holds, in whatever order the words arrived."""
    found = withdrawable(db, body)
    assert found
    what, n = found
    last = db.value(
        f"""SELECT kind FROM records WHERE kind IN ('withdraw', 'restore')
            AND json_extract(body, '$.{what}') = ? ORDER BY +lamport DESC, id DESC LIMIT 1""",
        (body[what],),
    )
    db.execute(
        "INSERT OR IGNORE INTO withdrawn VALUES (?, ?)"
        if last == "withdraw"
        else "DELETE FROM withdrawn WHERE kind = ? AND thing = ?",
        (_TABLES[what], n),
    )
    sealed.revisit("SELECT ?" if what == "task" else Record.TASKS, n)


def labels_on_import(store: Store, record: str) -> int:
    """How many judgements were made here on the import's tasks."""
    number: int = store.db.value(
        f"""SELECT count(*) FROM standing AS j WHERE task IN ({Record.TASKS})
            AND (SELECT kind FROM records WHERE n = j.record) = 'label'""",
        (store.db.value("SELECT n FROM records WHERE id = ?", (record,)),),
    )
    return number

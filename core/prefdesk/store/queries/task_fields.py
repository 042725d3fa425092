"""Finding the tasks that have a field, without reading every task."""

from prefdesk.domain.content import to_json
from prefdesk.store.store import Store


def tasks_with_field(store: Store, name: str) -> list[int]:
    """The numbers of those whose details have a key of that name, at any depth."""
    sql = """SELECT DISTINCT thing FROM entries
             WHERE kind = 'tasks' AND instr(details, ?) AND +record NOT IN hidden
             AND EXISTS (SELECT 1 FROM live_tasks WHERE n = thing) ORDER BY thing"""
    return [number for (number,) in store.db.rows(sql, (f"{to_json(name)}:",))]


def tasks_with_boxes(store: Store) -> list[int]:
    """The numbers of those on which someone has drawn a box."""
    sql = """SELECT DISTINCT task FROM standing
             WHERE kind = 'mark' AND json_type(body, '$.region.box') NOT NULL ORDER BY task"""
    return [number for (number,) in store.db.rows(sql)]


def field_names(store: Store) -> list[str]:
    """`reference` and the keys of tasks' `meta`, from the start of each recent import."""
    imports = """SELECT n FROM records WHERE kind = 'import' AND n NOT IN hidden
                 ORDER BY n DESC LIMIT 50"""
    keys = """
        WITH first AS (SELECT details FROM entries WHERE record = ? AND +kind = 'tasks' LIMIT 200)
        SELECT key FROM first, json_each(details, '$.meta')
        UNION SELECT 'reference' FROM first WHERE json_type(details, '$.reference') NOT NULL"""
    found = (store.db.rows(keys, record) for record in store.db.rows(imports))
    return sorted({name for rows in found for (name,) in rows})

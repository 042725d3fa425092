"""Finding an import by its id, its file's name, or the path that this copy read it from."""

from pathlib import Path

from prefdesk.errors import BadInput, suggest
from prefdesk.store.file_names import composed
from prefdesk.store.store import Store

_PATHS = "import paths"  # a key of `local`: by the import's id. Paths are never synced


class NoSuchImport(BadInput):
    pass


def note_import_path(store: Store, record: int, path: Path) -> None:
    """Call it once the import is sealed. One that was not kept is passed over."""
    sql = "SELECT id FROM records WHERE n = ? AND kind = 'import' AND clock NOT NULL"
    if key := store.db.value(sql, (record,)):
        store.set_local(_PATHS, (store.local(_PATHS) or {}) | {key: _whole(path)})


def find_import(store: Store, name: str) -> str:
    """The id of the one import that `name` stands for."""
    rows = store.db.rows(
        """SELECT id, json_extract(body, '$.file'), at FROM records
           WHERE kind = 'import' AND clock NOT NULL ORDER BY clock"""
    )
    wanted = {composed(name), composed(Path(name).name)}
    found = {key: at for key, file, at in rows if key == name or composed(file) in wanted}
    if not found:
        known = dict.fromkeys(file for _, file, _ in rows)
        raise NoSuchImport(f"no import is named {name!r}: {suggest(name, known)}")
    paths: dict[str, str] = store.local(_PATHS) or {}

    def listed(keys: list[str]) -> str:
        return "".join(f"\n  {key}  {found[key]}  {paths.get(key, '')}".rstrip() for key in keys)

    chosen = list(found)
    if Path(name).name != name:
        given = _whole(Path(name))
        exact = [key for key in found if paths.get(key) == given]
        chosen = exact or [key for key in found if key not in paths]
    if not chosen:
        raise NoSuchImport(
            f"nothing was imported from {name!r}. For another file of that name, give its id:"
            f"{listed(list(found))}"
        )
    if len(chosen) > 1:
        raise BadInput(f"several imports are named {name!r}. Give the id of one:{listed(chosen)}")
    return str(chosen[0])


def _whole(path: Path) -> str:
    return composed(str(path.expanduser().resolve()))

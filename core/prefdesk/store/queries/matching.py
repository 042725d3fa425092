"""Which tasks a withdrawal or an erasure is about."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from prefdesk.domain.roster import name_key
from prefdesk.errors import BadInput, suggest
from prefdesk.store.import_paths import find_import
from prefdesk.store.queries.browse import BATCH_TASKS, JUDGEMENT_FILTERS, Filters, task_numbers
from prefdesk.store.queries.inside_words import inner_term, longer_word
from prefdesk.store.queries.run_names import RunNames
from prefdesk.store.queries.unindexed import with_unindexed
from prefdesk.store.records import Record
from prefdesk.store.schema import SEARCH_TABLE
from prefdesk.store.search import catch_up, has_words, match_expression, stored_words
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress

FILTER_NAMES = (*(each.name for each in fields(Filters)), "task", "import")
_GIVEN = "(SELECT value FROM json_each(?))"
_PAGE = 500
# Tasks with anything that Browse and exports do not search: withdrawn, replaced or retracted.
_PARTLY_HIDDEN = """
    SELECT thing FROM withdrawn WHERE kind = 'tasks'
    UNION SELECT thing FROM entries WHERE +kind = 'tasks'
          AND record IN (SELECT thing FROM withdrawn WHERE kind = 'records')
    UNION SELECT task FROM judgements WHERE replaces NOT NULL"""


@dataclass(frozen=True)
class TaskFilter:
    """An export's filters, and two more. A task must pass all, and there is at least one."""

    filters: Filters
    tasks: tuple[str, ...] = ()  # ids
    import_name: str = ""  # an import's id, or its file's name or path

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        if not given or not isinstance(given, Mapping):
            raise BadInput(f"name the tasks by a filter: {', '.join(FILTER_NAMES)}")
        for name, value in given.items():
            if name not in FILTER_NAMES:
                raise BadInput(f"unknown filter {name!r}: {suggest(name, FILTER_NAMES)}")
            if value is None or not str(value).replace(",", "").strip():
                raise BadInput(f"the filter {name!r} has no value")
        values = {name: str(value) for name, value in given.items()}
        tasks = tuple(values.pop("task", "").replace(",", " ").split())
        import_name = values.pop("import", "")
        if "query" in values and not has_words(values["query"]):
            raise BadInput(f"the query {values['query']!r} has no word to search for")
        return cls(Filters.parse(values), tasks, import_name)

    @property
    def is_whole_import(self) -> bool:
        return bool(self.import_name) and self.filters == Filters() and not self.tasks

    @property
    def is_query_alone(self) -> bool:
        query = self.filters.query
        return bool(query) and self == TaskFilter(Filters(query=query))


def shown_matches(store: Store, wanted: TaskFilter, progress: Progress) -> set[int]:
    """The numbers of the tasks that an export with these filters would hold."""
    filters = wanted.filters
    if filters.state == "withdrawn":
        return set()
    if filters.query or filters.source or filters.run:
        catch_up(store.db, progress)
    return _narrowed(store, wanted, set(task_numbers(store, filters)))


def hidden_matches(store: Store, wanted: TaskFilter, progress: Progress) -> set[int]:
    """Those that pass once withdrawn, replaced, retracted and unindexed text counts too."""
    candidates = {n for (n,) in store.db.rows(_PARTLY_HIDDEN)}
    if wanted.filters.query:
        candidates |= {n for (n,) in store.db.rows("SELECT n FROM live_tasks")}
    return scanned_matches(store, wanted, candidates, progress, unindexed=True)


def scanned_matches(
    store: Store,
    wanted: TaskFilter,
    numbers: Collection[int],
    progress: Progress,
    *,
    unindexed: bool = False,
) -> set[int]:
    """Those of the tasks that pass by anything that is stored of them. It writes nothing.

    With `unindexed`, a query also searches the text that Browse does not, and inside words.
    """
    found: set[int] = set()
    pages = list(_pages(sorted(_narrowed(store, replace(wanted, filters=Filters()), set(numbers)))))
    for place, page in enumerate(pages):
        progress(place / len(pages))
        passing = _by_judgements(store, wanted.filters, _by_state(store, wanted.filters, page))
        found |= _by_words(store, wanted.filters, passing, unindexed)
    return _narrowed(store, wanted, found)


def texts_matching(
    store: Store, query: str, texts: Mapping[int, str], *, inside_words: bool
) -> set[int]:
    """The keys of the `searchable` texts that the query matches."""
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(SEARCH_TABLE)
        index.executemany("INSERT INTO search (rowid, words) VALUES (?, ?)", texts.items())
        sql = "SELECT rowid FROM search WHERE search MATCH ?"
        found = {n for (n,) in index.execute(sql, (match_expression(store.db, query),))}
    term = inner_term(query) if inside_words else ""
    return found | {n for n, text in texts.items() if longer_word(term, text)}


def longer_words(
    store: Store, query: str, numbers: Collection[int], progress: Progress
) -> Iterator[str]:
    """For each of the tasks that has the query only inside a longer word, that word."""
    term = inner_term(query)
    if not term:
        return
    for page in _pages(sorted(numbers)):
        progress(1)
        texts = with_unindexed(store.db, stored_words(store.db, page)[0], page)
        whole = texts_matching(store, query, texts, inside_words=False)
        yield from (longer_word(term, texts[n]) for n in page if n not in whole)


def task_ids(store: Store, numbers: Collection[int]) -> list[str]:
    """Oldest first."""
    sql = f"SELECT id FROM tasks WHERE n IN {_GIVEN} ORDER BY +place"
    return [name for (name,) in store.db.rows(sql, (json.dumps(list(numbers)),))]


def _narrowed(store: Store, wanted: TaskFilter, numbers: set[int]) -> set[int]:
    """By the filters that need nothing of a task's text or judgements."""
    db = store.db
    if wanted.tasks:
        sql = f"SELECT n FROM tasks WHERE id IN {_GIVEN}"
        numbers = numbers & {n for (n,) in db.rows(sql, (json.dumps(wanted.tasks),))}
    if wanted.import_name:
        sql = "SELECT n FROM records WHERE id = ?"
        record = db.value(sql, (find_import(store, wanted.import_name),))
        numbers = numbers & {n for (n,) in db.rows(Record.TASKS, (record,))}
    if batch := wanted.filters.batch_id:
        numbers = numbers & {n for (n,) in db.rows(BATCH_TASKS, (batch,))}
    if split := wanted.filters.split:
        placed = (store.placements.of_tasks(page) for page in _pages(sorted(numbers)))
        numbers = {n for page in placed for n, each in page.items() if each.split == split}
    return numbers


def _by_state(store: Store, filters: Filters, page: Sequence[int]) -> list[int]:
    is_live = "EXISTS (SELECT 1 FROM live_tasks WHERE n = k.n)"
    condition = {
        "": "1",
        "withdrawn": f"NOT {is_live}",
        "unlabelled": "NOT EXISTS (SELECT 1 FROM judgements WHERE task = k.n AND kind != 'skip')",
    }[filters.state]
    sql = f"SELECT n FROM tasks AS k WHERE n IN {_GIVEN} AND {condition}"
    return [n for (n,) in store.db.rows(sql, (json.dumps(page),))]


def _by_judgements(store: Store, filters: Filters, page: list[int]) -> list[int]:
    terms = {name: [value] for name in JUDGEMENT_FILTERS if (value := getattr(filters, name))}
    if not terms:
        return page
    if filters.judge:
        terms["judge"] = [j for j in store.judges() if name_key(j) == name_key(filters.judge)]
    conditions = "".join(f" AND +{name} IN {_GIVEN}" for name in terms)
    sql = f"SELECT DISTINCT task FROM all_judgements WHERE task IN {_GIVEN}{conditions}"
    return [
        n for (n,) in store.db.rows(sql, [json.dumps(each) for each in (page, *terms.values())])
    ]


def _by_words(store: Store, filters: Filters, page: list[int], unindexed: bool) -> set[int]:
    if not (filters.query or filters.source or filters.run):
        return set(page)
    texts, facets = stored_words(store.db, page)
    passing = {n for n in page if not filters.source or ("source", filters.source) in facets[n]}
    if filters.run:
        stored = [key for n in page for kind, key in facets[n] if kind == "run"]
        keys = {("run", key) for key in RunNames(store).keys(filters.run, stored)}
        passing = {n for n in passing if keys & facets[n]}
    if not filters.query:
        return passing
    if unindexed:
        texts = with_unindexed(store.db, texts, list(passing))
    chosen = {n: texts.get(n, "") for n in passing}
    return texts_matching(store, filters.query, chosen, inside_words=unindexed)


def _pages(numbers: Sequence[int]) -> Iterator[Sequence[int]]:
    return (numbers[start : start + _PAGE] for start in range(0, len(numbers), _PAGE))

"""The queries behind the Browse page. Call `search.catch_up` before them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from prefdesk.domain.content import to_json
from prefdesk.domain.judgement import Judgement, Origin
from prefdesk.domain.roles import is_ruling
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Criterion
from prefdesk.domain.splits.placement import Split
from prefdesk.domain.study.batch import batch_id
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.domain.task import Task
from prefdesk.errors import BadInput, suggest
from prefdesk.store.bodies import stored_task
from prefdesk.store.corrections.origins import count_origins, label_groups
from prefdesk.store.import_paths import replaced_imports
from prefdesk.store.queries.items import NOT_TAKEN_BACK, PURPOSE, RULED, RULING_ON
from prefdesk.store.queries.judge_names import SPELLINGS, JudgeNames
from prefdesk.store.queries.late_answers import late_answers
from prefdesk.store.queries.run_names import RunNames
from prefdesk.store.search import GENERATION_BITS, match_expression
from prefdesk.store.store import Store, load_judgement
from prefdesk.system.file_names import composed

PAGE = 100
JUDGEMENT_FILTERS = ("judge", "origin", "tag", "rubric")
TASK_FILTERS = ("source", "run")
BATCH_TASKS = """SELECT t.n FROM live_events AS e CROSS JOIN tasks AS t
                 WHERE e.kind = 'batch_task' AND e.subject = ? AND t.id = e.task"""
_STATES = ("unlabelled", "withdrawn")


@dataclass(frozen=True)
class Filters:
    """Conditions on tasks and judgements, for browsing and for exports.

    An empty field lets everything through.
    """

    query: str = ""
    judge: str = ""
    origin: str = ""
    tag: str = ""
    rubric: str = ""
    source: str = ""
    run: str = ""
    state: Literal["", "unlabelled", "withdrawn"] = ""
    split: Literal["", Split] = ""  # which no query here applies: an export does
    batch: str = ""  # its name: the tasks that it took, and the labels that were given in it

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        known = [each.name for each in fields(cls)]
        for name in given.keys() - known:
            raise BadInput(f"unknown filter {name!r}: {suggest(name, known)}")
        values: dict[str, Any] = {name: str(value) for name, value in given.items()}
        state = values.get("state")
        if state and state not in _STATES:
            raise BadInput(f"unknown state {state!r}: {suggest(state, _STATES)}")
        origin = values.get("origin")
        if origin and origin not in get_args(Origin):
            raise BadInput(f"unknown origin {origin!r}: {suggest(origin, get_args(Origin))}")
        split = values.get("split")
        if split and split not in get_args(Split):
            raise BadInput(f"unknown split {split!r}: {suggest(split, get_args(Split))}")
        return cls(**values)

    @property
    def picks_judgements(self) -> bool:
        return bool(_judgement_terms(self) or self.batch)

    @cached_property
    def batch_id(self) -> str:
        return self.batch and batch_id(self.batch)

    def admits(self, judgement: Judgement) -> bool:
        if self.judge and name_key(judgement.by or "") != name_key(self.judge):
            return False
        if self.batch and judgement.batch != self.batch_id and not is_ruling(judgement):
            return False
        return all(
            getattr(judgement, name, None) == wanted
            for name in JUDGEMENT_FILTERS
            if name != "judge" and (wanted := getattr(self, name))
        )


@dataclass(frozen=True)
class TaskRow:
    """A task in the Browse table, with its counts."""

    task: Task
    source: str
    trajectories: int
    judgements: int
    withdrawn: bool


@dataclass(frozen=True)
class JudgementRow:
    """A judgement in the Browse table, with its task and its criterion or extra question."""

    task: Task
    judgement: Judgement
    asked: Criterion | ExtraQuestion | None


@dataclass(frozen=True)
class ImportRow:
    """An import in the Browse table, with the counts of what it brought."""

    id: str
    file: str
    at: str
    tasks: int
    trajectories: int
    judgements: int
    withdrawn: bool
    is_replaced: bool = False  # by a later reading of its file, which stands
    origins: tuple[str, ...] = ()  # of its labels as corrected, the commonest first


def task_rows(store: Store, filters: Filters, offset: int = 0) -> list[TaskRow]:
    withdrawn = filters.state == "withdrawn"
    source, order, where, values = _passing_tasks(store, filters)
    replies, labels = (
        ("trajectories", "judgements") if withdrawn else ("live_trajectories", "standing")
    )
    rows = store.db.rows(
        f"""SELECT k.body, (SELECT min(value) FROM facets WHERE task = k.n AND +kind = 'source'),
                   (SELECT count(*) FROM {replies} WHERE task = k.n),
                   (SELECT count(*) FROM {labels} WHERE task = k.n AND kind != 'skip')
            FROM {source} WHERE {" AND ".join(where)} ORDER BY {order} LIMIT {PAGE} OFFSET ?""",
        (*values, offset),
    )
    return [
        TaskRow(stored_task(body), name or "", sides, judgements, withdrawn)
        for body, name, sides, judgements in rows
    ]


def task_numbers(store: Store, filters: Filters) -> list[int]:
    """Of every task that `task_rows` would list, oldest first."""
    source, _, where, values = _passing_tasks(store, filters)
    sql = f"SELECT k.n FROM {source} WHERE {' AND '.join(where)} ORDER BY +k.place"
    return [n for (n,) in store.db.rows(sql, values)]


def judgement_rows(
    store: Store, filters: Filters, offset: int = 0, names: Sequence[str] = ()
) -> list[JudgementRow]:
    """The newest first; with a search, task by task. `names` keeps to one person's own."""
    expression = match_expression(store.db, filters.query)
    source, order, where, values = _tasks(store, filters, expression, leads=False)
    terms = _judgement_terms(filters)
    if filters.batch:
        batch_or_id = "coalesce(json_extract(j.body, '$.batch'), json_extract(j.body, '$.id'))"
        wanted = [filters.batch_id, *late_answers(store, filters.batch_id)]
        terms[f"{batch_or_id} IN (SELECT value FROM json_each(?))"] = to_json(wanted)
    if names:
        terms |= {
            "judge IN (SELECT value FROM json_each(?))": to_json(names),
            "origin = ?": "person",
        }
    if expression:
        source = f"{source} CROSS JOIN standing AS j"
    else:
        source = f"standing AS j CROSS JOIN {source}"
        order = "j.n DESC"
    where += ["j.task = k.n", *map(_unindexed, terms)]
    rows = store.db.rows(
        f"""SELECT k.body, j.body FROM {source} WHERE {" AND ".join(where)}
            ORDER BY {order} LIMIT {PAGE} OFFSET ?""",
        (*values, *terms.values(), offset),
    )
    found = ((stored_task(task), load_judgement(body)) for task, body in rows)
    return [JudgementRow(task, judgement, store.asked(judgement)) for task, judgement in found]


def gold_rows(store: Store, filters: Filters, offset: int = 0) -> list[JudgementRow]:
    """The right answer of each gold item, the newest first. Only the search applies."""
    expression = match_expression(store.db, filters.query)
    source, _, where, values = _tasks(store, Filters(), expression, leads=False)
    rows = store.db.rows(
        f"""SELECT k.body, {RULING_ON} FROM {source} CROSS JOIN live_requests AS r
            WHERE r.task = k.n AND {" AND ".join(where)} AND k.n IN (
                SELECT task FROM requests WHERE instr(body, '"gold"'))
            AND {PURPOSE} = 'gold' AND {NOT_TAKEN_BACK} AND {RULED}
            GROUP BY r.task, r.item ORDER BY max(r.n) DESC LIMIT {PAGE} OFFSET ?""",
        (*values, offset),
    )
    return [JudgementRow(stored_task(task), load_judgement(s), None) for task, s in rows]


def import_rows(store: Store, filters: Filters, offset: int = 0) -> list[ImportRow]:
    """The newest first. Only the search applies, to the file's name."""
    rows = store.db.rows(
        """SELECT id, body, at, n IN hidden FROM records
           WHERE kind = 'import' AND clock NOT NULL ORDER BY clock DESC"""
    )
    # Not in SQL, whose lower() knows only ASCII.
    wanted = composed(filters.query.strip()).casefold()
    found = []
    replaced = replaced_imports(store)
    for name, body, at, withdrawn in rows:
        about = json.loads(body)
        if wanted not in composed(about["file"]).casefold():
            continue
        tasks, sides, judgements = (
            about["added"].get(k, 0) for k in ("tasks", "trajectories", "judgements")
        )
        state = bool(withdrawn), name in replaced
        found.append(ImportRow(name, about["file"], at, tasks, sides, judgements, *state))
    return [
        replace(row, origins=tuple(count_origins(label_groups(store, row.id))))
        for row in found[offset : offset + PAGE]
    ]


def choices(store: Store) -> dict[str, list[str]]:
    """The values that each filter can take."""
    queries = {
        name: f"SELECT DISTINCT {name} FROM all_judgements WHERE {name} NOT NULL"
        for name in JUDGEMENT_FILTERS
    }
    found = {
        name: [value for (value,) in store.db.rows(f"{sql} LIMIT 500")]
        for name, sql in queries.items()
    }
    found["source"] = sources(store)
    found["judge"] = list(dict.fromkeys(map(JudgeNames(store).shown, found["judge"])))
    found["run"] = sorted(RunNames(store).labels(), key=str.casefold)[:500]
    if batches := store.batches():
        found["batch"] = [batch.name for batch in batches.all]
    return {name: sorted(values, key=str.casefold) for name, values in found.items()}


def sources(store: Store) -> list[str]:
    """Without the pass over all judgements that `choices` takes."""
    rows = store.db.rows("SELECT DISTINCT value FROM facets WHERE kind = 'source' LIMIT 500")
    return sorted((value for (value,) in rows), key=str.casefold)


def has_other_origins(store: Store, filters: Filters, origin: Origin) -> bool:
    """Whether a judgement of another origin stands, and passes the filters on judgements."""
    terms = _judgement_terms(filters) | {"origin != ?": origin, "kind != ?": "skip"}
    sql = f"SELECT 1 FROM standing WHERE {' AND '.join(terms)} LIMIT 1"
    return bool(store.db.value(sql, list(terms.values())))


def tasks_to_try(store: Store, rubric: str, suits: str | None, most: int) -> list[str]:
    """Tasks with grades by the rubric, and then some with trajectories of a medium."""
    graded = store.db.rows(
        """SELECT DISTINCT (SELECT id FROM tasks WHERE n = task) FROM standing
           WHERE rubric = ? AND kind = 'grade' LIMIT ?""",
        (rubric, most),
    )
    suited = store.db.rows(
        """SELECT id FROM live_tasks WHERE n IN (
               SELECT task FROM facets
               WHERE kind = 'medium' AND value = coalesce(?, value) LIMIT ?)""",
        (suits, most),
    )
    return list(dict.fromkeys(task for (task,) in graded + suited))[:most]


def _passing_tasks(store: Store, filters: Filters) -> tuple[str, str, list[str], list[Any]]:
    """As `_tasks`, and with a judgement that passes if any filter is about those."""
    expression = match_expression(store.db, filters.query)
    leads = not expression
    source, order, where, values = _tasks(store, filters, expression, leads=leads)
    if of_judgement := _judgement_terms(filters):
        terms = " AND ".join(of_judgement)
        wanted = of_judgement.values()
        # One pass over the judgements, since a rare judge or tag may be far down a million tasks.
        where.append(f"{_task_column(leads)} IN (SELECT task FROM all_judgements WHERE {terms})")
        view = "all_judgements" if filters.state == "withdrawn" else "standing"
        where.append(f"EXISTS (SELECT 1 FROM {view} WHERE task = k.n AND {_unindexed(terms)})")
        values += [*wanted, *wanted]
    return source, order, where, values


def _tasks(
    store: Store, filters: Filters, expression: str, *, leads: bool
) -> tuple[str, str, list[str], list[Any]]:
    """The source of tasks, named `k`, its order, and the conditions with their values."""
    source = "tasks AS k" if filters.state == "withdrawn" else "live_tasks AS k"
    order = "k.n"
    where = ["1"]
    values = []
    if expression:
        source = f"search AS s CROSS JOIN indexed AS i CROSS JOIN {source}"
        order = "s.rowid"
        where.append(
            f"""search MATCH ? AND i.task = s.rowid >> {GENERATION_BITS} AND k.n = i.task
                AND i.generation = s.rowid & {2**GENERATION_BITS - 1}"""
        )
        values.append(expression)
    for name in TASK_FILTERS:
        if value := getattr(filters, name):
            keys = RunNames(store).keys(value) if name == "run" else [value]
            marks = ", ".join("?" * len(keys))
            facet = f"SELECT task FROM facets WHERE kind = ? AND value IN ({marks})"
            where.append(f"{_task_column(leads)} IN ({facet})")
            values += [name, *keys]
    if filters.batch:
        where.append(f"{_task_column(leads)} IN ({BATCH_TASKS})")
        values.append(filters.batch_id)
    if filters.state == "withdrawn":
        where.append("k.n IN (SELECT thing FROM withdrawn WHERE kind = 'tasks')")
    elif filters.state == "unlabelled":
        where.append("NOT EXISTS (SELECT 1 FROM standing WHERE task = k.n AND kind != 'skip')")
    return source, order, where, values


def _task_column(leads: bool) -> str:
    """Whether a list of tasks leads the query, or only sifts what something else finds."""
    return "k.n" if leads else "+k.n"


def _judgement_terms(filters: Filters) -> dict[str, str]:
    tests = {name: f"{name} = ?" for name in JUDGEMENT_FILTERS}
    tests["judge"] = f"judge IN ({SPELLINGS})"
    return {test: value for name, test in tests.items() if (value := getattr(filters, name))}


def _unindexed(terms: str) -> str:
    """Keeps SQLite on the task's index."""
    return "+" + terms.replace(" AND ", " AND +")

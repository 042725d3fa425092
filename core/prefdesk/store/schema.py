"""The tables of project.db. A released migration never changes: add a new one after it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prefdesk.store.sqlite.database import Schema

if TYPE_CHECKING:
    import sqlite_utils

# The tables of things. Each row is immutable content; `record` is the record that first brought
# it, and `entries` lists every record that did.
THINGS = ("rubrics", "tasks", "trajectories", "judgements", "requests")
ALL_THINGS = (*THINGS, "events")  # which no import brings
# These stand alone. Every other thing hangs on its task's row.
UNATTACHED = ("rubrics", "tasks", "events")


def m001_records_and_things(db: "sqlite_utils.Database") -> None:
    # `n` numbers rows within this file only, and `clock` records in the order they showed here.
    # `seq`, `copy` and `clock` are NULL until the record is sealed; until then nothing that it
    # brings can be seen. `lamport` and `id` order records in the same way in every copy.
    db.execute("""
        CREATE TABLE records (
            n INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            copy TEXT, seq INTEGER, clock INTEGER, lamport INTEGER NOT NULL, at TEXT,
            kind TEXT NOT NULL, body TEXT NOT NULL
        )""")
    db.execute("""
        CREATE TABLE entries (
            n INTEGER PRIMARY KEY, record INTEGER NOT NULL REFERENCES records,
            kind TEXT NOT NULL, thing INTEGER NOT NULL, details TEXT
        )""")
    # `place` is where a thing first comes in that order of records.
    thing = """n INTEGER PRIMARY KEY, record INTEGER NOT NULL REFERENCES records,
               place BLOB NOT NULL, id TEXT NOT NULL"""
    of_task = f"{thing}, task INTEGER NOT NULL REFERENCES tasks"
    db.execute(f"""
        CREATE TABLE rubrics ({thing} UNIQUE, name TEXT NOT NULL, task TEXT, body TEXT NOT NULL)""")
    db.execute(f"CREATE TABLE tasks ({thing} UNIQUE, body TEXT NOT NULL)")
    db.execute(f"CREATE TABLE trajectories ({of_task}, body TEXT NOT NULL, UNIQUE (task, id))")
    db.execute(f"""
        CREATE TABLE requests (
            {of_task}, priority INTEGER NOT NULL, item TEXT NOT NULL, body TEXT NOT NULL,
            UNIQUE (task, id)
        )""")
    # Files choose their own judgement ids, so two copies of a project may have given one id to
    # different judgements. With `hash` in the key, a union keeps both.
    db.execute(f"""
        CREATE TABLE judgements (
            {of_task}, hash TEXT NOT NULL, kind TEXT NOT NULL, judge TEXT, origin TEXT NOT NULL,
            replaces TEXT, item TEXT, tag TEXT, rubric TEXT, body TEXT NOT NULL,
            UNIQUE (task, id, hash)
        )""")
    db.execute("CREATE TABLE local (key TEXT PRIMARY KEY, value TEXT NOT NULL)")

    # Which records a shared folder is known to hold, and in which of its files.
    db.execute("""
        CREATE TABLE bundles (
            n INTEGER PRIMARY KEY, folder TEXT NOT NULL, name TEXT NOT NULL, stamp TEXT NOT NULL,
            UNIQUE (folder, name)
        )""")
    db.execute("""
        CREATE TABLE bundled (
            record INTEGER, bundle INTEGER REFERENCES bundles ON DELETE CASCADE,
            PRIMARY KEY (record, bundle)
        ) WITHOUT ROWID""")

    # These four follow from the records, and are no part of history.
    db.execute("""
        CREATE TABLE withdrawn (kind TEXT, thing INTEGER, PRIMARY KEY (kind, thing))
        WITHOUT ROWID""")
    db.execute("""
        CREATE TABLE indexed (
            task INTEGER PRIMARY KEY, stale INTEGER NOT NULL, generation INTEGER NOT NULL
        )""")
    db.execute("""
        CREATE TABLE facets (task INTEGER, kind TEXT, value TEXT, PRIMARY KEY (task, kind, value))
        WITHOUT ROWID""")
    db.execute("""
        CREATE VIRTUAL TABLE search USING fts5 (
            words, content = '', columnsize = 0, tokenize = 'unicode61 remove_diacritics 2'
        )""")

    db.table("records").create_index(["copy", "seq"])
    db.table("records").create_index(["clock"])
    db.table("records").create_index(["kind", "clock"])
    db.table("records").create_index(["lamport"])
    db.table("tasks").create_index(["place"])
    db.table("bundled").create_index(["bundle"])
    db.table("entries").create_index(["kind", "thing"])
    db.table("entries").create_index(["record"])
    db.table("trajectories").create_index(["task", "record"])
    db.table("judgements").create_index(["judge", "origin"])
    db.execute("CREATE INDEX idx_replaces ON judgements (task, replaces) WHERE replaces NOT NULL")
    db.table("judgements").create_index(["task", "origin", "judge", "kind"])
    db.table("rubrics").create_index(["task"])
    db.table("facets").create_index(["kind", "value"])
    db.execute("CREATE INDEX idx_tag ON judgements (tag) WHERE tag NOT NULL")
    db.execute("CREATE INDEX idx_rubric ON judgements (rubric) WHERE rubric NOT NULL")
    db.execute("CREATE INDEX idx_stale ON indexed (task) WHERE stale")
    db.execute("CREATE INDEX idx_priority ON requests (priority DESC, n)")

    things = ("rubrics", "tasks", "trajectories", "judgements", "requests")
    for table in things:
        db.table(table).create_index(["record"])
    for table in ("records", "entries", *things):
        record = "old.n" if table == "records" else "old.record"
        for change in ("UPDATE", "DELETE"):
            # A record from another copy may show that a thing came earlier than was known.
            may_move = change == "UPDATE" and table in things
            moves = " AND new.place >= old.place" if may_move else ""
            db.execute(f"""
                CREATE TRIGGER keep_{table}_{change.lower()} BEFORE {change} ON {table}
                WHEN (SELECT clock FROM records WHERE n = {record}) NOT NULL{moves}
                BEGIN SELECT raise(ABORT, 'history is never rewritten'); END""")


# Marks (Mn, Mc) are parts of words: in Indic scripts and Thai they are the vowels.
SEARCH_TABLE = """
    CREATE VIRTUAL TABLE search USING fts5 (
        words, content = '', columnsize = 0,
        tokenize = "unicode61 remove_diacritics 2 categories 'L* N* Co Mn Mc'"
    )"""


def m002_erasure_and_vowel_signs(db: "sqlite_utils.Database") -> None:
    # Each erased task with each of its tombstones. It follows from the records.
    db.execute("""
        CREATE TABLE erased (
            task TEXT, record INTEGER REFERENCES records, PRIMARY KEY (task, record)
        ) WITHOUT ROWID""")
    # What an unfinished purge still needs: the erased rows' content, their media, and so on.
    db.execute("CREATE TABLE purge (kind TEXT NOT NULL, value TEXT NOT NULL)")
    # The bundles that were searched for erased tasks, and why one could not be rewritten.
    db.execute("""
        CREATE TABLE scrubbed_bundles (
            folder TEXT, name TEXT, stamp TEXT NOT NULL, tombstones INTEGER NOT NULL,
            problem TEXT NOT NULL, PRIMARY KEY (folder, name)
        ) WITHOUT ROWID""")
    db.execute("""
        CREATE INDEX idx_withdrawals
        ON records (coalesce(json_extract(body, '$.task'), json_extract(body, '$.import')))
        WHERE kind IN ('withdraw', 'restore')""")
    db.execute("DROP TABLE search")
    db.execute(SEARCH_TABLE)
    db.execute("UPDATE indexed SET stale = 1 WHERE NOT stale")


def m003_events(db: "sqlite_utils.Database") -> None:
    # `id` is the hash of the body, and `task` a task's id, which need not have arrived.
    db.execute("""
        CREATE TABLE events (
            n INTEGER PRIMARY KEY, record INTEGER NOT NULL REFERENCES records,
            place BLOB NOT NULL, id TEXT NOT NULL UNIQUE,
            kind TEXT NOT NULL, task TEXT, subject TEXT, body TEXT NOT NULL
        )""")
    for columns in (["record"], ["kind", "subject", "task"], ["task", "kind"]):
        db.table("events").create_index(columns)
    # Nobody at work here is asked to read the guidelines that the project already has.
    db.execute("""
        INSERT INTO local SELECT 'guidelines at upgrade', json_quote(text) FROM (
            SELECT json_extract(body, '$.guidelines') AS text FROM records
            WHERE kind = 'settings' AND text NOT NULL ORDER BY lamport DESC, id DESC LIMIT 1)""")
    for change, moves in (("UPDATE", " AND new.place >= old.place"), ("DELETE", "")):
        db.execute(f"""
            CREATE TRIGGER keep_events_{change.lower()} BEFORE {change} ON events
            WHEN (SELECT clock FROM records WHERE n = old.record) NOT NULL{moves}
            BEGIN SELECT raise(ABORT, 'history is never rewritten'); END""")


_NO_EVENTS = "CREATE TEMP TABLE events (n, record, place, id, kind, task, subject, body)"

SCHEMA = Schema(
    "project",
    application_id=0x50524644,
    migrations=[m001_records_and_things, m002_erasure_and_vowel_signs, m003_events],
    stand_ins={3: _NO_EVENTS},
    oldest_readable=1,
    page_size=16384,  # rows hold whole replies, so commits write fewer pages
)


# Of a judgement named `j`. One that was made in the window may come again in an import.
NOT_LABELLED_HERE = """NOT EXISTS (
    SELECT 1 FROM entries AS made CROSS JOIN records AS label ON label.n = made.record
    WHERE made.kind = 'judgements' AND made.thing = j.n AND label.kind = 'label')"""

# The limit has SQLite read the rules once for a statement, and not once for each judgement.
_ORIGIN_RULES = """CREATE TEMP VIEW origin_rules AS
    SELECT (SELECT n FROM records WHERE id = json_extract(c.body, '$.record')) AS record,
           c.lamport, c.id, json_extract(rule.value, '$.stated') AS stated,
           json_extract(rule.value, '$.judge') AS judge,
           json_extract(rule.value, '$.origin') AS origin
    FROM records AS c CROSS JOIN json_each(c.body, '$.rules') AS rule
    WHERE c.kind = 'origin' AND +c.n NOT IN unsealed LIMIT -1"""


def _corrected(column: str, value: str) -> str:
    """A column of the judgement `j`, or else `value` by the last rule `r` that fits it."""
    return f"""iif(EXISTS (SELECT 1 FROM records WHERE kind = 'origin'), coalesce((
        SELECT {value} FROM entries AS e CROSS JOIN origin_rules AS r ON r.record = e.record
        WHERE e.kind = 'judgements' AND e.thing = j.n AND r.stated = j.origin
        AND (r.judge IS NULL OR r.judge = coalesce(j.judge, '')) AND {NOT_LABELLED_HERE}
        ORDER BY r.lamport DESC, r.id DESC LIMIT 1), j.{column}), j.{column}) AS {column}"""


# The table of judgements, with each origin as it was last corrected.
_ALL_JUDGEMENTS = f"""CREATE TEMP VIEW all_judgements AS
    SELECT n, record, place, id, task, hash, kind, judge, replaces, item, tag, rubric,
           j.origin AS stated_origin, j.body AS stated_body,
           {_corrected("origin", "r.origin")},
           {_corrected("body", "json_set(j.body, '$.origin', r.origin)")}
    FROM judgements AS j"""


def hidden_view(also: Sequence[int] = ()) -> str:
    """The SQL view of hidden records: unsealed or withdrawn. `also` are numbers of further ones."""
    more = f" UNION ALL SELECT value FROM json_each('{list(also)}')" if also else ""
    return f"""CREATE TEMP VIEW hidden AS SELECT n FROM unsealed
               UNION ALL SELECT thing FROM withdrawn WHERE kind = 'records'{more}"""


def _live(table: str, hidden: str, **withdrawable: str) -> str:
    """What some visible record brought, unless it is withdrawn, or its task is."""
    kept = "".join(
        f" AND NOT EXISTS (SELECT 1 FROM withdrawn WHERE kind = '{kind}' AND thing = t.{column})"
        for kind, column in withdrawable.items()
    )
    source = "all_judgements" if table == "judgements" else table
    return f"""CREATE TEMP VIEW live_{table} AS SELECT * FROM {source} AS t
        WHERE (+record NOT IN {hidden} OR EXISTS (
            SELECT 1 FROM entries WHERE kind = '{table}' AND thing = t.n AND +record NOT IN {hidden}
        )){kept}"""


def views(as_of: int | None = None) -> list[str]:
    """Made anew for each connection, so they are no part of the format.

    With `as_of`, they leave out what came after that clock. Later withdrawals still hold.
    """
    later = "" if as_of is None else f" UNION ALL SELECT n FROM records WHERE clock > {as_of:d}"
    return [
        f"CREATE TEMP VIEW unsealed AS SELECT n FROM records WHERE clock IS NULL{later}",
        hidden_view(),
        _ORIGIN_RULES,
        _ALL_JUDGEMENTS,
        # A rubric outlasts the import that brought it, since later grades may refer to it.
        _live("rubrics", "unsealed"),
        "CREATE TEMP VIEW live_events AS SELECT * FROM events WHERE +record NOT IN unsealed",
        _live("tasks", "hidden", tasks="n"),
        _live("trajectories", "hidden", tasks="task"),
        _live("requests", "hidden", tasks="task"),
        _live("judgements", "hidden", tasks="task", judgements="n"),
        """CREATE TEMP VIEW standing AS SELECT * FROM live_judgements AS j
           WHERE kind != 'retract' AND NOT EXISTS (
               SELECT 1 FROM live_judgements WHERE task = j.task AND replaces = j.id)""",
    ]

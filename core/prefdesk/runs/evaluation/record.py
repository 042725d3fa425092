"""An evaluation's prompts, replies and result, in tables that only its own run.db has.

Erasure finds them, as it does every table with a `task` column.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.generation import Generation
from prefdesk.domain.task import Task, merge_details
from prefdesk.runs.state.folder import RunFolder, made_file
from prefdesk.store.media import is_remote

_TABLES = (
    "evaluation (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "evaluation_prompts (task TEXT PRIMARY KEY, body TEXT)",
    """evaluation_replies (task TEXT, subject INTEGER, sample INTEGER, cut_off INTEGER,
       tokens INTEGER, reward REAL, terms TEXT, passed INTEGER, body TEXT,
       PRIMARY KEY (task, subject, sample))""",
    """evaluation_sent (task TEXT, a INTEGER, b INTEGER, a_reply TEXT, b_reply TEXT, lead REAL,
       PRIMARY KEY (task, a, b))""",
)
_KEY = "task = ? AND subject = ? AND sample = ?"


@dataclass(frozen=True)
class EvaluationPrompt:
    """One task of an evaluation."""

    task: Task
    cluster: str = ""  # the name that related tasks share
    trained_by: Sequence[int] = ()  # the places of the subjects whose training data holds it

    @property
    def source(self) -> str | None:
        return merge_details(self.task.details).get("source")


class ReplyKey(NamedTuple):
    """Which reply: to what task, by which subject, and which of its samples."""

    task: str
    subject: int
    sample: int


class ReplyOutcome(NamedTuple):
    """What is known of a reply without its text. None is missing."""

    cut_off: bool
    tokens: int | None
    reward: float | None
    terms: list[float | None] | None  # None until it is scored
    passed: bool | None


class SentPair(NamedTuple):
    """Two subjects' replies that annotators were asked to compare."""

    task: str
    a: int
    b: int
    a_reply: str  # the trajectories' ids
    b_reply: str
    lead: float  # of a's reply, by the reward


class EvaluationRecord:
    """Reads and writes those tables, in an open run."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._db = run.db

    def create(self) -> None:
        with self._db.writing():
            for table in _TABLES:
                self._db.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def get(self, key: str) -> Any:
        """None if it was never set."""
        if not self._db.value("SELECT 1 FROM sqlite_master WHERE name = 'evaluation'"):
            return None
        text = self._db.value("SELECT value FROM evaluation WHERE key = ?", (key,))
        return json.loads(text or "null")

    def put(self, prompts: Iterable[EvaluationPrompt] | None = None, **values: Any) -> None:
        """Sets values, and in the same transaction replaces the prompts, if any are given."""
        with self._db.writing():
            rows = ((key, to_json(value)) for key, value in values.items())
            self._db.execute_many("INSERT OR REPLACE INTO evaluation VALUES (?, ?)", rows)
            if prompts is not None:
                self._db.execute("DELETE FROM evaluation_prompts")
                rows = ((each.task.id, to_json(_prompt_body(each))) for each in prompts)
                self._db.execute_many("INSERT INTO evaluation_prompts VALUES (?, ?)", rows)

    def prompts(self) -> list[EvaluationPrompt]:
        rows = self._db.rows("SELECT body FROM evaluation_prompts ORDER BY rowid")
        return [_prompt(json.loads(body)) for (body,) in rows]

    def located(self, task: Task) -> Task:
        """With paths for the pictures that came with a file, which the project does not hold."""

        def path(_: str, name: str) -> str:
            file = None if is_remote(name) else made_file(self.run.path, name)
            return str(file) if file and file.parent == self.run.media else name

        return task.map_media(path)

    @property
    def media(self) -> Path:
        """A folder that has pictures if any prompt does."""
        return self.run.media if any(self.run.media.glob("*.*")) else self.run.project / "media"

    def add_replies(self, replies: Mapping[ReplyKey, Generation]) -> None:
        rows = (
            (*key, reply.cut_off, len(reply.ids) or reply.token_count, to_json(asdict(reply)))
            for key, reply in replies.items()
        )
        sql = "INSERT INTO evaluation_replies VALUES (?, ?, ?, ?, ?, NULL, NULL, NULL, ?)"
        with self._db.writing():
            self._db.execute_many(sql, rows)

    def replies(self, task: str) -> dict[ReplyKey, Generation]:
        sql = "SELECT subject, sample, body FROM evaluation_replies WHERE task = ? ORDER BY 1, 2"
        return {
            ReplyKey(task, subject, sample): Generation(**json.loads(body))
            for subject, sample, body in self._db.rows(sql, (task,))
        }

    def set_scores(
        self, scores: Mapping[ReplyKey, tuple[float | None, Sequence[float | None]]]
    ) -> None:
        """Each reply's reward, and its score by each term."""
        rows = ((total, to_json(list(terms)), *key) for key, (total, terms) in scores.items())
        with self._db.writing():
            sql = f"UPDATE evaluation_replies SET reward = ?, terms = ? WHERE {_KEY}"
            self._db.execute_many(sql, rows)

    def set_passed(self, passed: Mapping[ReplyKey, bool | None]) -> None:
        rows = ((value, *key) for key, value in passed.items())
        with self._db.writing():
            self._db.execute_many(f"UPDATE evaluation_replies SET passed = ? WHERE {_KEY}", rows)

    def outcomes(self) -> dict[ReplyKey, ReplyOutcome]:
        sql = """SELECT task, subject, sample, cut_off, tokens, reward, terms, passed
                 FROM evaluation_replies"""
        return {
            ReplyKey(*key): ReplyOutcome(
                bool(cut_off),
                tokens,
                reward,
                terms and json.loads(terms),
                None if passed is None else bool(passed),
            )
            for *key, cut_off, tokens, reward, terms, passed in self._db.rows(sql)
        }

    def add_sent(self, pairs: Iterable[SentPair]) -> None:
        with self._db.writing():
            sql = "INSERT OR IGNORE INTO evaluation_sent VALUES (?, ?, ?, ?, ?, ?)"
            self._db.execute_many(sql, pairs)

    def sent(self, a: int, b: int) -> list[SentPair]:
        """In this order of the two, whichever they were sent in."""
        sql = """SELECT * FROM evaluation_sent WHERE a = ?1 AND b = ?2 UNION ALL
                 SELECT task, b, a, b_reply, a_reply, -lead FROM evaluation_sent
                 WHERE a = ?2 AND b = ?1"""
        return [SentPair(*row) for row in self._db.rows(sql, (a, b))]


def _prompt_body(prompt: EvaluationPrompt) -> Json:
    about = {"cluster": prompt.cluster, "trained_by": list(prompt.trained_by)}
    return prompt.task.body | about | {"details": list(prompt.task.details)}


def _prompt(body: Json) -> EvaluationPrompt:
    task = Task(body["prompt"], body.get("tools"), tuple(body["details"]))
    return EvaluationPrompt(task, body["cluster"], body["trained_by"])

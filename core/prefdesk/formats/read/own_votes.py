"""Recognising a project's votes when they come again, as in its own exported table.

Such a file has no ids, and lacks what marks a judgement as a ruling or a repeat.
"""

import json
from collections import defaultdict
from dataclasses import dataclass

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.roster import name_key
from prefdesk.store.store import Store, load_judgement
from prefdesk.store.things import Thing, judgement_thing


@dataclass(frozen=True)
class OwnTable:
    """A reader's word that a file is a table that Prefdesk wrote. It comes before the rows."""

    file: str


class StoredVotes:
    """Matches imported votes to equal stored ones, so that they count once."""

    def __init__(self, store: Store) -> None:
        self._db = store.db
        self._unmatched: dict[str, dict[str, list[list[str]]]] = {}  # by task and content

    def joined(self, things: list[Thing]) -> list[Thing]:
        """A row's things, with a stored vote in place of each equal one. Each is matched once."""
        table, (task, *_), *_ = things[0]
        return [self._match(task, thing) for thing in things] if table == "tasks" else things

    def _match(self, task: str, thing: Thing) -> Thing:
        table, _, columns, _ = thing
        if table != "judgements":
            return thing
        if task not in self._unmatched:
            self._unmatched[task] = self._read(task)
        equal = self._unmatched[task].get(_content(json.loads(columns[-1])), [])
        while equal:
            if unused := equal.pop():
                return judgement_thing(load_judgement(unused.pop()))
        return thing

    def _read(self, task: str) -> dict[str, list[list[str]]]:
        found = defaultdict(list)
        sql = """SELECT stated_body, body FROM live_judgements
                 WHERE task = (SELECT n FROM tasks WHERE id = ?)"""
        for stated, corrected in self._db.rows(sql, (task,)):
            unused = [stated]  # shared, since a corrected vote is listed under both its origins
            for content in {_content(json.loads(body)) for body in {stated, corrected}}:
                found[content].append(unused)
        return found


def _content(judgement: Json) -> str:
    """Of the fields that a table holds."""
    lost = ("id", "meta", "shown", "request", "replaces", "form", "batch")
    held = {name: value for name, value in judgement.items() if name not in lost}
    return content_id(held | {"by": name_key(judgement.get("by", ""))})

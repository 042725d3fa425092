"""A short cut for TRL's plainest rows, which are nothing but `prompt`, `chosen` and `rejected`.

Such a row has no field to account for or to validate. The first of a source is read in full. The
JSON that is stored and hashed for it then serves as a template for the others.
"""

from collections.abc import Sequence
from json.encoder import encode_basestring_ascii
from typing import Any, NamedTuple

from prefdesk.domain.content import ID_LENGTH, canonical_json, hash_of, to_json
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.steps import text_identity
from prefdesk.domain.task_data import TaskData
from prefdesk.formats.read.exchange_reader import ExchangeLine
from prefdesk.formats.read.layouts.messages import is_transcript
from prefdesk.formats.read.unread.missing_values import LONGEST_MARKER, MARKERS
from prefdesk.store.things import JudgementNamer, Thing, task_things

_KEYS = {"prompt", "chosen", "rejected"}
# What `Task.id` and `Trajectory.id` hash, with %s for the task's id and for the quoted text.
_TASK = canonical_json("task", text_identity("\0", "user"), None).replace(r'"\u0000"', "%s")
_REPLY = canonical_json("trajectory", "%s", text_identity("\0", "assistant")).replace(
    r'"\u0000"', "%s"
)


class PlainPair(NamedTuple):
    """A row's task and two replies, ready for the store, and the template of its vote."""

    task: Thing
    chosen: Thing
    rejected: Thing
    vote: "_VoteTemplate | None"

    @property
    def task_id(self) -> str:
        name: str = self.task[1][0]
        return name

    def things(self, name: JudgementNamer) -> list[Thing]:
        """What `task_things` gives for the row when it is read in full."""
        things = [self.task, self.chosen, self.rejected]
        if self.vote:
            things.append(
                self.vote.filled(self.task_id, self.chosen[1][0], self.rejected[1][0], name)
            )
        return things


class PlainPairs:
    """Reads the plain TRL pairs of one source, without the general layouts' work."""

    def __init__(self) -> None:
        self._has_example = False
        self._task_details: Sequence[str] = ()
        self._vote: _VoteTemplate | None = None

    def read(self, row: Any) -> PlainPair | None:
        """None for a row that has to be read in full."""
        return self._pair(row) if self._has_example and _is_plain(row) else None

    def learn(self, row: Any, items: Sequence[ExchangeLine | Rubric]) -> None:
        """Takes a row that was read in full as the example, if the short cut gives the same."""
        if self._has_example or not _is_plain(row) or len(items) != 1:
            return
        if isinstance(items[0], ExchangeLine):
            example = items[0].task_data
            in_full = task_things(example, _named_by_content)
            self._task_details = in_full[0][3]
            self._vote = _VoteTemplate(example) if example.judgements else None
            self._has_example = self._pair(row).things(_named_by_content) == in_full

    def _pair(self, row: Any) -> PlainPair:
        hashed, stored = _quoted(row["prompt"])
        task = hash_of(_TASK % hashed)
        return PlainPair(
            ("tasks", (task,), (f'{{"prompt": {stored}}}',), self._task_details),
            _reply(task, row["chosen"]),
            _reply(task, row["rejected"]),
            self._vote,
        )


class _VoteTemplate:
    """The example's judgement as JSON, with a placeholder for each id in it."""

    def __init__(self, example: TaskData) -> None:
        judgement = example.judgements[0]
        body = judgement.dump()
        named = {"kind": judgement.kind, "id": "0" * ID_LENGTH} | body
        ids = {"task": example.task.id, "id": named["id"]}
        ids |= zip(("chosen", "rejected"), example.by_id, strict=False)

        def template(text: str) -> str:
            text = text.replace("%", "%%")
            for placeholder, value in ids.items():
                text = text.replace(value, f"%({placeholder})s")
            return text

        self._judge = judgement.by
        self._about = judgement.kind, judgement.by, judgement.origin, judgement.replaces
        self._content = template(canonical_json("judgement", example.task.id, body))
        self._hashed = template(canonical_json(named))
        self._stored = template(to_json(named))

    def filled(self, task: str, chosen: str, rejected: str, name: JudgementNamer) -> Thing:
        ids = {"task": task, "chosen": chosen, "rejected": rejected}
        ids["id"] = name(hash_of(self._content % ids), self._judge)
        item = f"{chosen} {rejected}" if chosen < rejected else f"{rejected} {chosen}"
        columns = (*self._about, item, None, None, self._stored % ids)
        return "judgements", (ids["id"], hash_of(self._hashed % ids)), columns, ()


def _named_by_content(digest: str, judge: str | None) -> str:
    return digest


def _is_plain(row: Any) -> bool:
    if not isinstance(row, dict) or row.keys() != _KEYS:
        return False
    for text in row.values():
        if not isinstance(text, str) or text.isspace() or is_transcript(text):
            return False
        if len(text) <= LONGEST_MARKER and (not text or text in MARKERS):
            return False
    return bool(row["chosen"] != row["rejected"])


def _reply(task: str, text: str) -> Thing:
    hashed, stored = _quoted(text)
    return "trajectories", (hash_of(_REPLY % (task, hashed)),), (f'{{"text": {stored}}}',), []


def _quoted(text: str) -> tuple[str, str]:
    """As a JSON string to hash, and as one to store. Only the first escapes what is past `~`."""
    hashed = encode_basestring_ascii(text)
    return hashed, hashed if text.isascii() and "\x7f" not in text else to_json(text)

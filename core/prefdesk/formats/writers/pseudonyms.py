"""Other names for judges, made with a secret that never leaves this copy of the project."""

import hmac
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prefdesk.model import consensus
from prefdesk.model.case import Case
from prefdesk.model.content import ID_LENGTH, Json, random_id
from prefdesk.model.judgement import Judgement
from prefdesk.model.request import Request
from prefdesk.model.rubric import Rubric
from prefdesk.store.store import PSEUDONYM_SECRET, Store

# In scripts that put no spaces between words, each character is taken as one.
_DENSE = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_WORD = re.compile(rf"[{_DENSE}]|[^\W_{_DENSE}]+")
# These would be found in every other note.
_NAMES_NOBODY = re.compile(r"[A-Za-z]|\d{1,3}")
_OF_A_JUDGEMENT = ("note", "tag", "text", "rubric", "criterion", "meta")
_OF_DETAILS = ("source", "group", "model", "run", "meta")
_OF_A_RUBRIC = ("rubric", "id", "text", "levels", "meta")


class Pseudonyms:
    """Prompts and replies stay as they are: they are what was judged, and regions count on them."""

    def __init__(self, store: Store) -> None:
        if not store.local(PSEUDONYM_SECRET):
            store.set_local(PSEUDONYM_SECRET, random_id())
        self._secret = str(store.local(PSEUDONYM_SECRET)).encode()
        # By first word and longest first, since a project may have many thousands of judges.
        self._names: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
        for name in sorted(store.judges(), key=lambda name: (-len(name), name)):
            words = [word.casefold() for word in _WORD.findall(name)]
            if words and not _NAMES_NOBODY.fullmatch(name) and name != consensus.JUDGE:
                self._names[words[0]].append((words, self._judge(name)))
        # A version is a hash of its rubric's text, against which a guessed name could be tried.
        self._versions: dict[str | None, str] = {}
        self.rubrics = [self._rubric(rubric) for rubric in store.rubrics()]

    def case(self, case: Case) -> Case:
        requests = {
            asked.id: Request.parse(self._fields(asked.dump(), _OF_DETAILS))
            for asked in case.requests
        }
        return Case(
            replace(case.task, details=self._details(case.task.details)),
            tuple(replace(t, details=self._details(t.details)) for t in case.trajectories),
            tuple(self._judgement(said, requests) for said in case.judgements),
            tuple(requests.values()),
        )

    def _judgement(self, said: Judgement, requests: dict[str, Request]) -> Judgement:
        own = dict(said)
        changes = self._fields(own, _OF_A_JUDGEMENT)
        if said.by and said.by != consensus.JUDGE:
            changes["by"] = self._judge(said.by)
        # An id may be a file's own, or a hash of the judgement with its judge's name in it.
        for key in ("id", "replaces", "request"):
            changes[key] = own[key] and self._keyed("id", own[key])[:ID_LENGTH]
        if said.request in requests:
            changes["request"] = requests[said.request].id
        if own.get("version"):
            changes["version"] = self._versions.get(own["version"], own["version"])
        return said.model_copy(update=changes)

    def _rubric(self, rubric: Rubric) -> Rubric:
        fields = self._fields(rubric.dump(), _OF_A_RUBRIC)
        fields["criteria"] = [self._fields(each, _OF_A_RUBRIC) for each in fields["criteria"]]
        changed = Rubric.parse(
            fields | {"parent": self._versions.get(rubric.parent, rubric.parent)}
        )
        self._versions[rubric.version] = changed.version
        return changed

    def _details(self, details: Sequence[Json]) -> tuple[Json, ...]:
        return tuple(self._fields(fields, _OF_DETAILS) for fields in details)

    def _fields(self, fields: Json, keys: Sequence[str]) -> Json:
        return fields | {key: self._value(fields[key]) for key in keys if fields.get(key)}

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._text(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if type(value) is int and str(value) in self._names:  # a worker's number
            return replaced if (replaced := self._text(str(value))) != str(value) else value
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        found = list(_WORD.finditer(text))
        words = [word.group().casefold() for word in found]
        pieces, copied = [], 0
        for place, word in enumerate(found):
            for name, pseudonym in self._names.get(words[place], ()):
                if word.start() >= copied and words[place : place + len(name)] == name:
                    pieces += [text[copied : word.start()], pseudonym]
                    copied = found[place + len(name) - 1].end()
        return "".join([*pieces, text[copied:]])

    def _judge(self, name: str) -> str:
        return f"judge-{self._keyed('judge', name)[:10]}"

    def _keyed(self, purpose: str, text: str) -> str:
        message = f"{purpose} {text}".encode("utf-8", "surrogatepass")
        return hmac.digest(self._secret, message, "sha256").hex()

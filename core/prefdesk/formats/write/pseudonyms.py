"""Other names for judges, made with a secret that never leaves this copy of the project."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from prefdesk.domain import consensus
from prefdesk.domain.content import ID_LENGTH, Json, random_id
from prefdesk.domain.judgement import Judgement
from prefdesk.domain.request import Request
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.task_data import TaskData
from prefdesk.formats.read.own_pseudonyms import keyed_hash, pseudonym
from prefdesk.formats.write.names import NameFinder, is_person_field, names_in
from prefdesk.store.media import ABSENT
from prefdesk.store.store import PSEUDONYM_SECRET, Store
from prefdesk.system.progress import CancelCheck
from prefdesk.system.wording import count

_OF_A_JUDGEMENT = ("note", "tag", "text", "rubric", "criterion", "question", "meta")
_OF_DETAILS = ("source", "group", "model", "run", "meta")
_OF_A_RUBRIC = ("rubric", "id", "text", "levels", "meta")
_MAY_BE_PATHS = ("model", "source", "drafted_by")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[^\W\d_]{2,}")
_PATH = re.compile(r"(?:~[\w.-]*[\\/]|[A-Za-z]:[\\/]|\\\\|/)[^\n]+[\\/][^\n]+")
_HOME = re.compile(
    r"(?:(?<![\w/.:])/(?:home|Users)/|\b[A-Za-z]:[\\/]+Users[\\/]+)[^\\/\n]{1,64}(?=[\\/])"
)
_MOST_LISTED = 20


class Pseudonyms:
    """Replaces the judges' names in exported data.

    Prompts and replies stay as they are: they are what was judged, and regions count on them.
    """

    def __init__(
        self, store: Store, check_cancelled: CancelCheck = lambda: None, keep: Collection[str] = ()
    ) -> None:
        """The names in `keep`, such as models', stay as they are in text."""
        if not store.local(PSEUDONYM_SECRET):
            store.set_local(PSEUDONYM_SECRET, random_id())
        self._secret = str(store.local(PSEUDONYM_SECRET)).encode()
        self._dropped: Counter[str] = Counter()
        self._kept_fields: dict[str, None] = {}
        self._tasks_with_names: set[str] = set()
        self.originals_beside: set[str] = set()  # media that an earlier export copied as it was
        # One person has one pseudonym, however the name was typed.
        self._known: dict[str, str] = {}
        for name in (*sorted(store.judges()), *store.past_members(), *store.events.authors()):
            if name != consensus.JUDGE:
                self._known.setdefault(name_key(name), self._hashed(name))
        others = {
            name_key(name): self._hashed(name) for name in _names_in_meta(store, check_cancelled)
        }
        kept = set(map(name_key, keep))
        self._finder = NameFinder(
            others | {key: new for key, new in self._known.items() if key not in kept}
        )
        # A version is a hash of its rubric's text, against which a guessed name could be tried.
        self._versions: dict[str | None, str] = {}
        self.rubrics = [self._rubric(rubric) for rubric in store.rubrics()]

    def task_data(self, task_data: TaskData) -> TaskData:
        if any(
            self._finder.replaced(text, parts=False) != text for text in _judged_texts(task_data)
        ):
            self._tasks_with_names.add(task_data.task.id)
        requests = {
            request.id: Request.parse(self._fields(request.dump(), _OF_DETAILS))
            for request in task_data.requests
        }
        return TaskData(
            replace(task_data.task, details=self._details(task_data.task.details)),
            tuple(replace(t, details=self._details(t.details)) for t in task_data.trajectories),
            tuple(self._judgement(judgement, requests) for judgement in task_data.judgements),
            tuple(requests.values()),
        )

    def judge(self, name: str) -> str:
        return self._known.get(name_key(name)) or self._hashed(name)

    def text(self, text: str) -> str:
        """Without names, e-mail addresses and home folders."""
        if "@" in text:
            text = _EMAIL.sub(lambda found: self.judge(found[0]), text)
        return self._finder.replaced(_HOME.sub("~", text))

    def address(self, address: str) -> str:
        """Of a file that the project does not hold. A web address must go on working."""
        if not address.startswith(ABSENT):
            return address
        return f"{ABSENT}{self._value(address.removeprefix(ABSENT), 'source')}"

    def notes(self, *, writes_meta: bool) -> list[str]:
        """What was dropped, and where a name may remain, in what has been written so far."""
        notes = []
        if self._dropped and writes_meta:
            notes.append(f"Metadata that names a person was dropped: {_listed(self._dropped)}")
        if self._kept_fields and writes_meta:
            kept = _listed(self._kept_fields)
            notes.append(f"Check the other metadata for names that are not known here: {kept}")
        if self._tasks_with_names:
            tasks = count(len(self._tasks_with_names), "task")
            notes.append(f"A judge's name remains in the prompt, replies or reference of {tasks}")
        if self.originals_beside:
            files = count(len(self.originals_beside), "file")
            notes.append(
                f"Do not hand on media/: it holds {files} from an export without pseudonyms, "
                "metadata and all. This export's are in media-pseudonymous/"
            )
        return notes

    def _judgement(self, judgement: Judgement, requests: dict[str, Request]) -> Judgement:
        own = dict(judgement)
        changes = self._fields(own, _OF_A_JUDGEMENT)
        if judgement.by and judgement.by != consensus.JUDGE:
            changes["by"] = self.judge(judgement.by)
        # An id may be a file's own, or a hash of the judgement with its judge's name in it.
        for key in ("id", "replaces", "request", "form"):
            changes[key] = own[key] and self._keyed("id", own[key])[:ID_LENGTH]
        if judgement.request in requests:
            changes["request"] = requests[judgement.request].id
        if own.get("choices"):
            changes["choices"] = tuple(map(self.text, own["choices"]))
        if own.get("version"):
            changes["version"] = self._versions.get(own["version"], own["version"])
        return judgement.model_copy(update=changes)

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
        return fields | {key: self._value(fields[key], key) for key in keys if fields.get(key)}

    def _value(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return self._meta(value)
        if isinstance(value, list | tuple):
            return [self._value(item, key) for item in value]
        if type(value) is int and value >= 1000:  # a worker's number
            return self._known.get(str(value), value)
        if not isinstance(value, str):
            return value
        if _PATH.fullmatch(value) and (key in _MAY_BE_PATHS or " " not in value):
            # The folders above may name anyone. The hash keeps two models' `final` apart.
            return f"{self.text(PureWindowsPath(value).name)}-{self._keyed('path', value)[:6]}"
        return self.text(value)

    def _meta(self, meta: Json) -> Json:
        kept = {}
        for key, value in meta.items():
            name = self.text(key)
            if not is_person_field(key) or value is None or isinstance(value, bool):
                kept[name] = self._value(value, key)
                if isinstance(value, str | list) and len(self._kept_fields) <= _MOST_LISTED:
                    self._kept_fields[name] = None
            elif name_key(str(value)) in self._known:
                kept[name] = self.judge(str(value))
            else:
                self._dropped[name] += 1
        return kept

    def _hashed(self, name: str) -> str:
        return pseudonym(self._secret, name)

    def _keyed(self, purpose: str, text: str) -> str:
        return keyed_hash(self._secret, purpose, text)


def _names_in_meta(store: Store, check_cancelled: CancelCheck) -> Iterator[str]:
    """Such as a column of raters' full names, which notes may use too."""
    for rubric in store.rubrics():
        yield from names_in([rubric.meta, *(criterion.meta for criterion in rubric.criteria)])
    for number, task_data in enumerate(store.all_task_data(history=True)):
        if number % 50 == 0:
            check_cancelled()
        details = [
            *task_data.task.details,
            *(d for side in task_data.trajectories for d in side.details),
        ]
        yield from names_in([fields.get("meta") for fields in details])
        yield from names_in([judgement.meta for judgement in task_data.judgements])


def _judged_texts(task_data: TaskData) -> Iterator[str]:
    for steps in (task_data.task.steps, *(side.steps for side in task_data.trajectories)):
        yield from (step.text for step in steps)
    yield from (
        str(fields["reference"]) for fields in task_data.task.details if "reference" in fields
    )


def _listed(names: Counter[str] | dict[str, None]) -> str:
    shown = [f"{name:.60}" for name in list(names)[:_MOST_LISTED]]
    return ", ".join([*shown, "…"] if len(names) > _MOST_LISTED else shown)

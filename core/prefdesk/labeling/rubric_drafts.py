"""Rubrics that are being written: kept on disk as they are typed, and saved as new versions."""

from collections.abc import Sequence
from contextlib import suppress

from prefdesk.domain.content import Json
from prefdesk.domain.rubric import Rubric
from prefdesk.errors import BadInput
from prefdesk.labeling.rubrics import read_criteria, read_criterion
from prefdesk.store.store import Store
from prefdesk.study.rubrics.reviewing import save_version
from prefdesk.system.settings import default_annotator

NEW = ""  # stands for the rubric that has no version yet
_KEY = "rubric drafts"
_BASES = "rubric drafts' versions"


class RubricDrafts:
    """The unsaved edits of each rubric by its name, beside the stored versions."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.versions = store.rubric_versions()
        self.unsaved: dict[str, Json] = store.local(_KEY) or {}
        self._saved = dict(self.unsaved)
        # The newest version when each was begun. A later one may come from another workstation.
        self._bases: dict[str, str] = store.local(_BASES) or {}

    @property
    def names(self) -> list[str]:
        return [*self.versions, *([NEW] if NEW in self.unsaved else [])]

    def reload(self) -> None:
        self.versions = self._store.rubric_versions()

    def would_replace(self, ready_made: Sequence[Rubric]) -> bool:
        """Whether a new rubric is begun, with something in it that was typed."""
        draft = self.unsaved.get(NEW)
        if draft is None or any(draft == rubric.dump() for rubric in ready_made):
            return False
        criteria = draft["criteria"]
        is_written = any(c["text"] or c.get("levels") or c.get("check") for c in criteria)
        return bool(draft["rubric"]) or is_written

    def start(self, like: Rubric | None) -> None:
        """A new rubric that is already begun stays, unless a ready-made one is chosen."""
        if like:
            self.unsaved[NEW] = like.dump()
        self.unsaved.setdefault(NEW, {"rubric": "", "criteria": [{"id": "c1", "text": ""}]})

    def edit(self, name: str, fields: Json) -> None:
        if name not in self.unsaved and name != NEW:
            self._bases[name] = self.versions[name][-1].version
        self.unsaved[name] = fields
        if name != NEW and fields == self.versions[name][-1].dump():
            del self.unsaved[name]

    def save_drafts(self) -> None:
        """Writes the drafts that changed here, and leaves those of another window as they are."""
        names = self.unsaved.keys() | self._saved.keys()
        changed = {name for name in names if self.unsaved.get(name) != self._saved.get(name)}
        if not changed:
            return
        for key, own in ((_BASES, self._bases), (_KEY, self.unsaved)):
            stored = self._store.local(key) or {}
            others = {name: value for name, value in stored.items() if name not in changed}
            self._store.set_local(key, others | {name: own[name] for name in changed & own.keys()})
        self._saved = dict(self.unsaved)

    def save(self, name: str, fields: Json, by: str = "") -> Rubric:
        """A new rubric is put to use at once."""
        self.reload()
        title = name or fields["rubric"].strip()
        if not title:
            raise BadInput("Give the rubric a name.")
        if name == NEW and title in self.versions:
            raise BadInput(f"There is already a rubric named {title}. Choose another name.")
        criteria = read_criteria(fields)
        parent = None if name == NEW else self.versions[name][-1].version
        parent = self._bases.get(name, parent) if name in self.unsaved else parent
        rubric = Rubric.parse(fields | {"rubric": title, "parent": parent, "criteria": criteria})
        save_version(self._store, rubric, by or default_annotator())
        if name == NEW:
            self._store.change_project_settings(
                {"rubrics": [*self._store.project_settings().rubrics, title]}
            )
        self.unsaved.pop(name, None)
        self.save_drafts()
        return rubric


def partial_rubric(fields: Json) -> Rubric | None:
    """The criteria that are whole so far."""
    criteria = []
    for criterion in fields["criteria"]:
        with suppress(BadInput):
            criteria.append(read_criterion(criterion))
    named = {"rubric": fields["rubric"] or "new", "criteria": criteria}
    return Rubric.parse(fields | named) if criteria else None

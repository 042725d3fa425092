"""A design: the form, its guidelines and its rubrics, as one TOML file for any project."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Any, Self

import tomli_w

from prefdesk.domain.content import Json, printable
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.form import NOT_OF_THE_FORM
from prefdesk.errors import BadInput, suggest
from prefdesk.labeling.evidence.fields import unblinding_warning
from prefdesk.store.folder.outputs import Outputs
from prefdesk.store.store import Store, refuse_database
from prefdesk.system.files import read_toml, replacing

FORM_KEYS = [key for key in ProjectSettings.model_fields if key not in NOT_OF_THE_FORM]
MAX_BYTES = 4_000_000
_MARKER = "prefdesk_design"
_FORMAT = 1


@dataclass(frozen=True)
class Design:
    """A project's settings, with the version to use of each rubric that they name."""

    settings: ProjectSettings
    rubrics: Sequence[Rubric] = ()

    @classmethod
    def of(cls, store: Store, settings: ProjectSettings | None = None) -> Self:
        settings = settings or store.project_settings()
        known = store.rubric_versions()
        return cls(settings, [known[name][-1] for name in settings.rubrics if name in known])

    def form(self) -> Json:
        """The settings that belong to the form. The team's and the queue's stay with a project."""
        values = self.settings.dump()
        return {key: values[key] for key in FORM_KEYS}

    def dump(self) -> Json:
        rubrics = [_portable(rubric).dump() for rubric in self.rubrics]
        return {_MARKER: _FORMAT} | self.form() | ({"rubric": rubrics} if rubrics else {})

    def warnings(self) -> list[str]:
        """About what is allowed, but is probably not meant."""
        settings = self.settings
        found = [unblinding_warning(settings.show)]
        if settings.needs("grades", settings.ask) and not settings.rubrics:
            found.append(
                "Grades are asked for, but no rubric is in use, so only tasks with a rubric of "
                "their own can be graded. Choose one on the Rubrics page."
            )
        return list(filter(None, found))


def save_design(design: Design, path: Path, project: Path, *, force: bool = False) -> None:
    text = tomli_w.dumps(_for_toml(design.dump()), multiline_strings=True)
    outputs = Outputs(project, "design", force)
    with outputs.writing(path, is_empty=False) as target, replacing(target) as stream:
        stream.write(text)


def read_design(path: Path) -> Design:
    """A key that the file leaves out has its default."""
    path = path.expanduser()
    refuse_database(path)
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is too large for a design: the limit is {MAX_BYTES // 10**6} MB")
    fields = read_toml(path)
    try:
        return _parsed(fields)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def add_rubrics(store: Store, rubrics: Sequence[Rubric]) -> None:
    """One that differs from the project's rubric of that name becomes its newest version."""
    known = store.rubric_versions()
    for rubric in rubrics:
        newest = known.get(rubric.rubric, [None])[-1]
        if newest is None:
            store.add_rubric(rubric)
        elif _portable(newest) != _portable(rubric):
            store.add_rubric(rubric.model_copy(update={"parent": newest.version}))


def apply_design(store: Store, design: Design, changes: Json | None = None) -> None:
    """Replaces the project's form and guidelines. Labels stay, under the version they had."""
    values = design.form() | (changes or {})
    ProjectSettings.parse(values)  # before anything is written
    add_rubrics(store, design.rubrics)
    store.change_project_settings(values)


def _parsed(fields: Json) -> Design:
    version = fields.pop(_MARKER, None)
    if version is None:
        raise BadInput(f"this is not a design, which starts with `{_MARKER} = {_FORMAT}`")
    if isinstance(version, int) and version > _FORMAT:
        raise BadInput("this design needs a later version of Prefdesk")
    if version != _FORMAT:
        raise BadInput(f"{_MARKER!r} should be the number {_FORMAT}, not {version!r:.60}")
    tables = fields.pop("rubric", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadInput("each rubric should be a [[rubric]] table")
    for key in fields.keys() - FORM_KEYS:
        raise BadInput(f"unknown key {key!r:.60}: {suggest(key, FORM_KEYS)}")
    rubrics = [_rubric(table, number) for number, table in enumerate(tables, 1)]
    names = [rubric.rubric for rubric in rubrics]
    if len(set(names)) < len(names):
        raise BadInput("two rubrics have the same name")
    settings = ProjectSettings.parse({"rubrics": names} | fields)
    for name in set(settings.rubrics) - set(names):
        raise BadInput(f"'rubrics' names {name!r:.60}, which has no [[rubric]] table")
    return Design(settings, rubrics)


def _rubric(table: Json, number: int) -> Rubric:
    try:
        return _portable(Rubric.parse(_for_toml(table)))
    except BadInput as error:
        raise BadInput(f"in rubric {number}, {error}") from None


def _portable(rubric: Rubric) -> Rubric:
    """Without its history and its authors, which belong to the project that it came from."""
    kept = {k: v for k, v in rubric.dump().items() if k not in ("parent", "task", "meta")}
    return Rubric.parse(_for_toml(kept))


def _for_toml(value: Any) -> Any:
    """What both TOML and JSON hold: no null or half an emoji, and a date as text."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, dict):
        return {printable(key): _for_toml(v) for key, v in value.items() if v is not None}
    if isinstance(value, list):
        return [_for_toml(item) for item in value if item is not None]
    return printable(value) if isinstance(value, str) else value

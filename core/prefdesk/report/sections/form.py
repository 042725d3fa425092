"""The form and the guidelines: those in use, and each version that labels were made under."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.study.form import NOT_OF_THE_FORM, FormVersion, form_version
from prefdesk.report.context import ReportContext, day_of
from prefdesk.report.html import Html, facts, markdown, note, table, tag, titled
from prefdesk.report.naming import ReportNames
from prefdesk.report.sections.agreement import BRIEF_TITLES, brief_agreement
from prefdesk.store.queries.form_versions import form_versions
from prefdesk.system.wording import count

_SHOWN_APART = {*NOT_OF_THE_FORM, "guidelines"}
_ALWAYS_SHOWN = ("question", "compare", "singles", "regions", "edits")


def form_section(context: ReportContext) -> Iterator[Html]:
    names = context.names
    settings = context.store.project_settings()
    changed = settings.model_dump(exclude_defaults=True, exclude=_SHOWN_APART)
    keys = [key for key in ProjectSettings.model_fields if key in changed or key in _ALWAYS_SHOWN]
    yield facts((_title(key), _value(names, settings, key)) for key in keys)
    guidelines = names.text(settings.guidelines).strip()
    yield titled("Guidelines", markdown(guidelines) if guidelines else note("There are none."))
    yield from _versions(context, form_version(settings))


def _versions(context: ReportContext, current: str) -> Iterator[Html]:
    labels = context.labels
    used = [x for x in form_versions(context.store) if labels.in_form[x.id] or x.id == current]
    if not any(labels.in_form[version.id] for version in used):
        return
    rows = [
        [
            f"Version {version.number}" + (" (in use)" if version.id == current else ""),
            day_of(version.at),
            f"{labels.in_form[version.id]:,}",
            *brief_agreement(context, labels.forms.get(version.id)),
        ]
        for version in used
    ]
    others = labels.in_form.total() - sum(labels.in_form[version.id] for version in used)
    yield titled("Versions", table(["Version", "Saved", "Labels", *BRIEF_TITLES], rows))
    unknown = f" No version is known for {count(others, 'label')}, such as imported ones."
    yield note(
        "Versions that no label was made under are not listed." + (unknown if others else "")
    )
    for before, after in pairwise(used):
        yield from _changes(context.names, before, after)


def _changes(names: ReportNames, before: FormVersion, after: FormVersion) -> Iterator[Html]:
    yield tag("h4", f"From version {before.number} to version {after.number}")
    rows = [
        [_title(key), _value(names, before.settings, key), _value(names, after.settings, key)]
        for key in ProjectSettings.model_fields
        if key not in _SHOWN_APART and getattr(before.settings, key) != getattr(after.settings, key)
    ]
    yield table(["Setting", "Before", "After"], rows)
    old, new = (names.text(x.settings.guidelines).splitlines() for x in (before, after))
    lines = []
    for change, *ends in SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            lines += [tag("del", x, dir="auto") for x in old[ends[0] : ends[1]] if x.strip()]
            lines += [tag("ins", x, dir="auto") for x in new[ends[2] : ends[3]] if x.strip()]
    if lines:
        yield tag("div", *lines, class_="changes")


def _title(key: str) -> str:
    return ProjectSettings.model_fields[key].title or key.replace("_", " ").capitalize()


def _value(names: ReportNames, settings: ProjectSettings, key: str) -> str:
    """In the words of the settings' own form."""
    value = settings.model_dump(include={key})[key]
    extra = ProjectSettings.model_fields[key].json_schema_extra
    hints: dict[str, Any] = extra if isinstance(extra, dict) else {}
    if isinstance(value, str) and value in hints.get("labels", ()):
        return str(hints["labels"][value])
    return _words(names, value) or ("(the default)" if key == "question" else "none")


def _words(names: ReportNames, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "; ".join(f"{names.text(k)}: {_words(names, v)}" for k, v in value.items() if v)
    if isinstance(value, list | tuple):
        gap = "\n" if any(isinstance(each, dict) for each in value) else ", "
        return gap.join(_words(names, each) for each in value)
    return "" if value is None else names.text(str(value))

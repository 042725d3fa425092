"""The form and the guidelines: those in use, and each version that labels were made under."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.study.form import NOT_OF_THE_FORM, FormVersion
from prefdesk.domain.study.questions import ExtraQuestion, TagDefinition
from prefdesk.report.context import ReportContext, day_of
from prefdesk.report.html import Html, facts, markdown, note, table, tag, titled
from prefdesk.report.naming import ReportNames
from prefdesk.report.sections.agreement import BRIEF_TITLES, brief_agreement
from prefdesk.store.queries.form_versions import current_form, form_versions
from prefdesk.system.wording import count

_SHOWN_APART = {*NOT_OF_THE_FORM, "guidelines"}
_ALWAYS_SHOWN = ("question", "ask", "regions", "edits")
_OF_PREFERENCES = ("compare", "strengths", "ties")
_TITLES = {"questions": "Extra questions", "both_bad": "“Both bad”", "show": "Fields shown"}
_ANSWERED = {"choice": "one of:", "choices": "any of:", "text": "free text"}


def form_section(context: ReportContext) -> Iterator[Html]:
    names = context.names
    settings = context.store.project_settings()
    changed = settings.model_dump(exclude_defaults=True, exclude=_SHOWN_APART)
    shown = {*changed, *_ALWAYS_SHOWN, *(_OF_PREFERENCES if settings.ask == "preference" else ())}
    keys = [key for key in ProjectSettings.model_fields if key in shown]
    yield facts((_title(key), _value(names, settings, key)) for key in keys)
    guidelines = names.text(settings.guidelines).strip()
    yield titled("Guidelines", markdown(guidelines) if guidelines else note("There are none."))
    yield from _versions(context, current_form(context.store))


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
    unknown = f" No version is known for {count(others, 'label')}, such as rulings and imports."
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
    if before.examples != after.examples:
        new_examples = len(after.examples - before.examples)
        now = f"{len(after.examples)} ({new_examples} new or edited)"
        rows.append(["Worked examples", str(len(before.examples)), now])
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
    title = _TITLES.get(key) or ProjectSettings.model_fields[key].title
    return title or key.replace("_", " ").capitalize()


def _value(names: ReportNames, settings: ProjectSettings, key: str) -> str:
    """In the words of the settings' own form."""
    extra = ProjectSettings.model_fields[key].json_schema_extra
    hints: dict[str, Any] = extra if isinstance(extra, dict) else {}

    def words(value: object) -> str:
        match value:
            case bool():
                return "yes" if value else "no"
            case ExtraQuestion():
                choices = names.text(", ".join(value.choices))
                how = f"{_ANSWERED[value.kind]} {choices}".strip()
                return f"{names.text(value.text)} ({how}{'; required' if value.required else ''})"
            case TagDefinition():
                return names.text(f"{value.tag}: {value.text}")
            case tuple():
                gap = ", " if all(isinstance(each, str) for each in value) else "\n"
                return gap.join(map(words, value))
        return str(hints.get("labels", {}).get(value) or names.text(str(value)))

    return words(getattr(settings, key)) or ("(the default)" if key == "question" else "none")

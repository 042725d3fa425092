"""The page: its summary, its sections in order, and the frame that keeps it self-contained."""

from collections.abc import Callable, Iterable
from datetime import date
from importlib.metadata import version

import prefdesk_resources
from prefdesk.report.context import ReportContext
from prefdesk.report.html import Html, facts, joined, note, tag
from prefdesk.report.sections import agreement, annotators, data, form, labels, rubrics, runs, study

# A section that gives nothing is left out.
SECTIONS: dict[str, Callable[[ReportContext], Iterable[Html]]] = {
    "Data": data.data_section,
    "Form and guidelines": form.form_section,
    "Rubrics": rubrics.rubrics_section,
    "Teaching and feedback": study.teaching_section,
    "Batches": study.batches_section,
    "Labels": labels.labels_section,
    "Exclusions": study.exclusions_section,
    "Agreement": agreement.agreement_section,
    "Ties, length and side": agreement.rates_section,
    "Gold accuracy": annotators.gold_section,
    "Annotators": annotators.annotators_section,
    "Time spent": annotators.time_section,
    "Leaderboard": labels.leaderboard_section,
    "Rewards and runs": runs.runs_section,
}
_STYLE = prefdesk_resources.FOLDER / "report.css"
_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def report_page(context: ReportContext) -> str:
    links: list[Html] = []
    sections: list[str] = []
    for title, write in SECTIONS.items():
        context.check_cancelled()
        if content := joined(write(context)):
            anchor = title.lower().replace(",", "").replace(" ", "-")
            links.append(tag("a", title, href=f"#{anchor}"))
            sections += [tag("section", tag("h2", title), content, id=anchor), "\n"]
    name = context.names.text(context.store.name)
    style = tag("style", Html(_STYLE.read_text(encoding="utf-8")))
    head = tag("head", _HEAD, tag("title", f"{name}: study report"), style)
    contents = tag("nav", *links, aria_label="Contents")
    body = tag("body", tag("header", *_heading(context, name), contents), tag("main", *sections))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _heading(context: ReportContext, name: str) -> list[Html]:
    about = context.names.text(str(context.store.setting("about") or ""))
    privacy = (
        "It has annotators’ real names."
        if context.names.is_named
        else "Annotators go by pseudonyms."
    )
    return [
        tag("h1", name, dir="auto"),
        tag("p", about, dir="auto") if about else Html(),
        note(f"Study report, {date.today()}, by Prefdesk {version('prefdesk')}. {privacy}"),
        facts(_summary(context), "summary"),
    ]


def _summary(context: ReportContext) -> list[tuple[str, str]]:
    kinds = context.labels.kinds
    by_people = sum(number for (_, origin), number in kinds.items() if origin == "person")
    people = context.quality.origins.get("person")
    found = [
        ("Tasks", f"{context.data.total('tasks'):,}"),
        ("Trajectories", f"{context.data.total('trajectories'):,}"),
        ("Labels by people", f"{by_people:,}"),
    ]
    if kinds.total() > by_people:
        found.append(("Other labels", f"{kinds.total() - by_people:,}"))
    if people and people.annotators:
        found.append(("Annotators", f"{len(people.annotators):,}"))
    if hours := sum(row.hours or 0 for row in context.hours):
        found.append(("Time spent", annotators.hours_text(hours)))
    if people and people.agreement and people.agreement[0].alpha is not None:
        main = people.agreement[0]
        found.append((f"{agreement.scale_name(context, main)}: alpha", agreement.alpha_text(main)))
    return found

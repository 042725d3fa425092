"""Each judge's figures, accuracy on gold items, and the time that people spent."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from prefdesk.domain.votes import PEOPLE
from prefdesk.quality import words
from prefdesk.quality.annotators import gold_answers
from prefdesk.quality.gathering import JudgePanel
from prefdesk.report.context import ReportContext
from prefdesk.report.hours import CAP_MINUTES
from prefdesk.report.html import Html, facts, note, table, titled
from prefdesk.report.plots import bar, daily_columns
from prefdesk.report.sections.agreement import SHARE_TITLES, share_cells
from prefdesk.stats.intervals import Proportion, clustered_proportion
from prefdesk.system.wording import count, duration

_EARLIEST = date(2000, 1, 1)  # a day before it is a wrong clock's, as is one still to come


def annotators_section(context: ReportContext) -> Iterator[Html]:
    yield _team(context)
    listed = {x: y.annotators for x, y in context.quality.origins.items() if y.annotators}
    for origin, judges in listed.items():
        shown = [replace(each, name=context.names.judge(each.name)) for each in judges]
        shown.sort(key=lambda each: (-each.items, each.name))
        yield titled(words.ORIGINS[origin], table(*words.annotator_table(shown)))
    if listed:
        meanings = " ".join(f"{title}: {meaning.lower()}." for *_, title, meaning in words.SHARES)
        yield note(
            f"Pace: the median time on an item. Reliability: the estimated chance of knowing an "
            f"answer. {meanings} “!” marks a gap from the others that is large, and more than "
            "chance explains."
        )


def gold_section(context: ReportContext) -> Iterator[Html]:
    has_gold = False
    for origin, figures in context.quality.origins.items():
        if pooled := pooled_gold(context.labels.whole.panels[origin]):
            has_gold = True
            scored = {context.names.judge(x.name): x.gold for x in figures.annotators if x.gold}
            rows = [["All", *share_cells(pooled)]]
            rows += [[name, *share_cells(scored[name])] for name in sorted(scored)]
            yield titled(words.ORIGINS[origin], table(["Judge", *SHARE_TITLES], rows))
    if has_gold:
        yield note(
            "The share of verdicts, grades and marks on gold items that match the lead’s."
            " Nobody is scored on their "
            "own ruling. Intervals are Wilson’s, clustered by task."
        )
    else:
        yield note("No gold item has been answered.")


def pooled_gold(panel: JudgePanel) -> Proportion | None:
    task, _, is_right = gold_answers(panel, panel.verdicts().latest())
    return clustered_proportion(is_right == 1, task)


def time_section(context: ReportContext) -> Iterator[Html]:
    rows = sorted(context.hours, key=lambda row: -(row.hours or 0))
    if not rows or rows[0].hours is None:
        yield note("No label records the time that it took.")
    else:
        cells = [
            [
                row.annotator,
                *(f"{n:,}" for n in (row.items, row.skips, row.timed_answers)),
                words.pace(row.median_seconds),
                hours_text(row.capped_hours),
                hours_text(row.hours),
                bar(row.hours or 0, rows[0].hours),
            ]
            for row in rows
        ]
        titles = ["Annotator", "Items", "Skips", "Timed answers", "Median", "Capped", "Time", ""]
        yield table(titles, cells)
        yield note(
            "Time runs while an item is shown in the active window. It includes repeats, answers "
            "that were later changed or withdrawn, practice and writing rubrics. Capped time "
            f"counts at most {CAP_MINUTES} minutes for an answer."
        )
    days: Counter[date] = Counter()
    for panel in filter(None, map(context.labels.whole.panels.get, PEOPLE)):
        for pace in panel.paces.values():
            days.update(
                {day: n for day, n in pace.days.items() if _EARLIEST <= day <= date.today()}
            )
    yield daily_columns("Items answered", days)


def hours_text(hours: float | None) -> str:
    return words.NOTHING if hours is None else duration(hours * 3600)


def _team(context: ReportContext) -> Html:
    roles = Counter(member.role for member in context.store.roster().members)
    if not roles:
        return Html()
    settings = context.store.project_settings()
    item = "item in no batch" if context.store.batches() else "item"
    rates = {"Gold items": settings.gold_every, "Repeats": settings.repeat_every}
    return facts(
        [
            ("Roster", ", ".join(count(number, role) for role, number in sorted(roles.items()))),
            ("Overlap", f"{count(settings.overlap, 'person', 'people')} for each {item}"),
            *((x, f"one in about {n:,} items" if n else "none") for x, n in rates.items()),
        ]
    )

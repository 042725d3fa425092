"""The command `quality`, and its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from prefdesk.cli.common import ProgressLine, assignments, json_option, print_json, project_argument
from prefdesk.labeling.progress import MemberProgress, team_progress
from prefdesk.quality import words
from prefdesk.quality.report import Figures, Report, measure
from prefdesk.store.store import Store
from prefdesk.study.scopes import SCOPE_KEYS, read_scope
from prefdesk.system.wording import count


@click.command()
@project_argument
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="KEY=VALUE",
    help=f"Only the answers that pass all of these: {', '.join(SCOPE_KEYS)}.",
)
@json_option
def quality(project: Path, filters: Sequence[str], as_json: bool) -> None:
    """Measure how far a project's judges agree, and who needs a look."""
    wanted = assignments(filters, "--filter")
    if len(wanted) < len(filters):
        raise click.UsageError("--filter takes each key once")
    with Store(project) as store, ProgressLine() as line:
        scope = read_scope(store, wanted)
        report = measure(store, lambda done, _="": line.show(f"{done:.0%}"), scope)
        team = [] if wanted else team_progress(store)
    if as_json:
        members = [{"name": each.name, "done": each.done, "total": each.total} for each in team]
        print_json(asdict(report) | {"progress": members})
    elif wanted and not report.origins:
        click.echo("No judgements pass the filters.")
    else:
        click.echo("\n".join(_lines(report, team)).strip())


def _lines(report: Report, team: Sequence[MemberProgress]) -> Iterator[str]:
    if not report.origins:
        yield "No judgements yet. Label some items, or import a file that has labels."
    yield from _table(["Member", "Done"], [[m.name, f"{m.done:,} of {m.total:,}"] for m in team])
    for origin, figures in report.origins.items():
        yield f"\n{words.ORIGINS[origin]}: {count(figures.items, 'item')}"
        yield from _figures(figures)
    yield from _table(
        ["Against people", "Origin", "Agrees", "Interval", "Of", "Kappa"],
        [
            [
                each.name or "(unnamed)",
                each.origin,
                words.percent(each.agreement),
                words.span(each.agreement.interval, ".0%"),
                f"{each.agreement.of:,}",
                words.figure(each.kappa),
            ]
            for each in report.versus_people
        ],
    )
    if waiting := sum(not dispute.ruled for dispute in report.disputes):
        yield f"\n{count(waiting, 'disputed item')} to rule on, on the Quality page."


def _figures(figures: Figures) -> Iterator[str]:
    yield from _table(
        ["Agreement on", "Alpha", "Interval", "Match", "Mean kappa", "Over"],
        [
            [
                " ".join(each.name.split())[:48],
                words.figure(each.alpha),
                words.span(each.interval) if each.alpha is not None else words.NOTHING,
                f"{each.agree:.1%}",
                words.figure(each.mean_kappa),
                count(each.units, each.unit),
            ]
            for each in figures.agreement
        ],
    )
    yield from _table(*words.annotator_table(figures.annotators))
    for judge in figures.annotators:
        yield from (f"  ! {judge.name}: {words.flag_words(flag)}" for flag in judge.flags)
    is_grouped = len({each.group for each in figures.leaderboard}) > 1
    yield from _table(
        ["Model", "Rating", "Interval"],
        [
            [
                f"{each.model} (group {each.group})" if is_grouped else each.model,
                f"{each.rating:.0f}",
                words.standing_note(each),
            ]
            for each in figures.leaderboard
        ],
    )


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return ["", *(f"  {line}" for line in words.aligned([titles, *rows]))] if rows else []

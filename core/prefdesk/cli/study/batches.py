"""The commands `batches`, `new-batch`, `batch` and `hand-on`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from prefdesk.cli.common import ProgressLine, assignments, json_option, print_json, project_argument
from prefdesk.domain.content import Json
from prefdesk.domain.project_settings import MAX_OVERLAP
from prefdesk.domain.study.batch import MAX_PRIORITY
from prefdesk.labeling.batches import changes, words
from prefdesk.labeling.batches.overview import BatchFigures, StudyOverview, study_overview
from prefdesk.quality.words import aligned
from prefdesk.store.queries.matching import FILTER_NAMES
from prefdesk.store.store import Store
from prefdesk.system.settings import default_annotator
from prefdesk.system.wording import count

_STATES = {"pause": "paused", "resume": "open", "close": "closed"}
_people = click.option(
    "--person", "people", multiple=True, metavar="NAME", help="One of those who get its items."
)
_overlap = click.option(
    "--overlap", type=click.IntRange(1, MAX_OVERLAP), help="How many people answer each item."
)
_priority = click.option(
    "--priority", type=click.IntRange(-MAX_PRIORITY, MAX_PRIORITY), help="Higher is served sooner."
)
_pilot = click.option(
    "--pilot/--no-pilot", "is_pilot", default=None, help="Keep its labels out of training, or not."
)


@click.command()
@project_argument
@click.option("--rest", type=click.Choice(["hold", "release"]), help="For the tasks in no batch.")
@json_option
def batches(project: Path, rest: str | None, as_json: bool) -> None:
    """Show each batch's progress, agreement and time left, and who has not synced lately."""
    with Store(project) as store:
        if rest:
            changes.release_rest(store, default_annotator(), is_released=rest == "release")
        overview = _overview(store)
    if as_json:
        members = [
            asdict(member) | {"last_seen": member.last_seen and member.last_seen.isoformat()}
            for member in overview.members
        ]
        others = {"tasks": overview.rest, "released": overview.is_rest_released}
        listed = [_as_json(each) for each in overview.batches]
        print_json({"batches": listed, "members": members, "rest": others})
        return
    if overview.batches:
        click.echo(
            "\n".join(
                aligned(
                    [words.BATCH_TITLES, *map(words.batch_row, words.in_order(overview.batches))]
                )
            )
        )
    click.echo("\n".join([words.rest_words(overview), *words.warnings(overview)]))


@click.command("new-batch")
@project_argument
@click.argument("name")
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="KEY=VALUE",
    help=f"Take only these tasks: {', '.join(FILTER_NAMES)}.",
)
@click.option(
    "--size", type=click.IntRange(1, changes.MAX_TASKS), help="Draw so many tasks at random."
)
@_people
@_overlap
@_priority
@_pilot
@click.option("--dry-run", is_flag=True, help="Say what it would take, and make nothing.")
@json_option
def new_batch(
    project: Path,
    name: str,
    filters: Sequence[str],
    size: int | None,
    dry_run: bool,
    as_json: bool,
    **terms: Any,
) -> None:
    """Make a batch of tasks, with its own people, overlap and priority."""
    given = assignments(filters, "--filter")
    if len(given) < len(filters):
        raise click.UsageError("--filter takes each key once")
    with Store(project) as store, ProgressLine() as line:
        draft = changes.draft_batch(
            store,
            name,
            default_annotator(),
            changes.task_filter(given),
            size,
            lambda done, _="": line.show(f"{done:.0%}"),
            **_given(terms),
        )
        if not dry_run:
            changes.save_batch(store, draft)
        is_held = not store.batches().is_rest_released
    made = draft.made
    if as_json:
        numbers = {"tasks": len(draft.tasks), "answers": draft.answers, "matching": draft.matching}
        print_json({"name": made.name, "id": made.subject} | numbers)
        return
    took = f"{count(len(draft.tasks), 'task')}, which ask for {count(draft.answers, 'answer')}"
    click.echo(f"{made.name} {'would take' if dry_run else 'has'} {took}.")
    if is_held and not dry_run:
        click.echo("Tasks in no batch are held back, until `prefdesk batches --rest release`.")


@click.command()
@project_argument
@click.argument("name")
@click.option("--pause", is_flag=True, help="Give out none of its items for now.")
@click.option("--resume", is_flag=True, help="Open it again, after a pause or a close.")
@click.option("--close", is_flag=True, help="End it. A later batch can take its unfinished tasks.")
@_people
@click.option("--everyone", is_flag=True, help="Give its items to all members who have a share.")
@_overlap
@_priority
@_pilot
@json_option
def batch(project: Path, name: str, everyone: bool, as_json: bool, **terms: Any) -> None:
    """Show one batch person by person, or pause, resume, close or change it."""
    states = [state for option, state in _STATES.items() if terms.pop(option)]
    if len(states) > 1:
        raise click.UsageError("give only one of --pause, --resume and --close")
    if everyone and terms["people"]:
        raise click.UsageError("give --person or --everyone, not both")
    wanted = _given(terms) | ({"people": ()} if everyone else {})
    wanted |= {"state": states[0]} if states else {}
    with Store(project) as store:
        changed = changes.change_batch(store, name, default_annotator(), **wanted)
        overview = _overview(store)
    figures = next(each for each in overview.batches if each.batch.id == changed.id)
    if as_json:
        print_json(_as_json(figures))
        return
    people = aligned([words.PERSON_TITLES, *words.person_rows(figures, overview.members)])
    click.echo("\n".join([*aligned([words.BATCH_TITLES, words.batch_row(figures)]), "", *people]))


@click.command("hand-on")
@project_argument
@click.argument("name")
@click.option("--to", metavar="NAME", help="Who takes over. Default: each batch's other people.")
@json_option
def hand_on(project: Path, name: str, to: str | None, as_json: bool) -> None:
    """Give the unanswered items of someone who has left to others."""
    with Store(project) as store:
        names = [each.name for each in changes.hand_on(store, name, to, default_annotator())]
    if as_json:
        print_json({"batches": names})
        return
    if names:
        click.echo(f"Their items in {', '.join(names)} go to {to or 'the others'}.")
    click.echo(f"{name} gets no more items. Those outside batches go to the other members.")


def _given(terms: Json) -> Json:
    return {key: value for key, value in terms.items() if value not in (None, ())}


def _overview(store: Store) -> StudyOverview:
    with ProgressLine() as line:
        return study_overview(
            store, default_annotator(), lambda done, _="": line.show(f"{done:.0%}")
        )


def _as_json(figures: BatchFigures) -> Json:
    about = ("id", "name", "at", "state", "overlap", "priority", "is_pilot", "chosen_by")
    numbers = ("tasks", "items", "done", "left", "seconds_left", "days_left", "problem")
    return (
        {name: getattr(figures.batch, name) for name in about}
        | {name: getattr(figures, name) for name in numbers}
        | {"people": list(map(asdict, figures.people))}
        | {"agreement": list(map(asdict, figures.agreement))}
    )

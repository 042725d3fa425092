"""The commands `evaluate` and `evaluation`."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from textwrap import shorten

import click

from prefdesk.cli.common import (
    ProgressLine,
    assignments,
    json_option,
    print_json,
    project_argument,
    project_folder,
)
from prefdesk.cli.importing import reading_options
from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.formats.read.options import ReadOptions
from prefdesk.recipes import evaluation_summary as words
from prefdesk.runs.evaluation import differing
from prefdesk.runs.evaluation.queueing import evaluation_result, queue_evaluation
from prefdesk.runs.scheduler.approval import server_notice
from prefdesk.runs.scheduler.queue import wait_for_run
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.summary import progress_line
from prefdesk.system.wording import count

_MOST_PARTS = 12
_LINE = 200  # characters of a prompt or a reply


@click.command()
@project_argument
@click.argument("subjects", metavar="SUBJECT...", nargs=-1, required=True)
@click.option("--reward", metavar="NAME", help="Default: the runs' own.")
@click.option(
    "--file",
    type=click.Path(path_type=Path, readable=False),
    help="Prompts, in any form that `import` reads. Default: the test split.",
)
@reading_options
@click.option("--samples", type=int, metavar="K", help="Replies to each prompt. Default: 4.")
@click.option("--name", help="Of the evaluation's run. Default: evaluate and a number.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
@json_option
def evaluate(
    project: Path,
    subjects: Sequence[str],
    options: ReadOptions,
    name: str | None,
    changes: Sequence[str],
    as_json: bool,
    **given: object,
) -> None:
    """Compare policies and other models on held-out prompts.

    A SUBJECT is a policy run, RUN@STEP, or a model's name or folder. RUN@0 is the model that the
    run started from. Each difference is an earlier subject minus a later one.
    """
    keys = assignments(changes, "--set") | {k: v for k, v in given.items() if v is not None}
    folder = project_folder(project)
    try:
        name = queue_evaluation(folder, subjects, keys, name, options)
    except BadFields as error:
        raise PrefdeskError(f"The evaluation was not queued. {error}") from None
    with RunFolder(run_path(folder, name)) as run:
        click.echo(f"Queued {name}. {server_notice(run)}".strip(), err=True)
    try:
        with ProgressLine(quiet_seconds=0) as line:
            wait_for_run(folder, name, lambda status: line.show(progress_line(status)))
    except KeyboardInterrupt:
        click.echo(f"\n{name} goes on. `prefdesk stop` ends it.", err=True)
        raise SystemExit(1) from None
    _print_result(folder, name, as_json)


@click.command()
@project_argument
@click.argument("name")
@click.option(
    "--differing",
    "pair",
    nargs=2,
    metavar="A B",
    help="List the prompts where two subjects differ.",
)
@click.option("--send", type=int, metavar="N", help="Send N of those to annotators, blind.")
@json_option
def evaluation(
    project: Path, name: str, pair: tuple[str, str] | None, send: int | None, as_json: bool
) -> None:
    """Show an evaluation again, or the prompts on which two of its subjects differ."""
    if send is not None and not pair:
        raise click.UsageError("--send needs --differing")
    folder = project_folder(project)
    if not pair:
        _print_result(folder, name, as_json)
    elif send is not None:
        report = differing.send_differing(folder, name, *pair, send)
        print_json(report) if as_json else click.echo(differing.sent_sentence(report))
    elif as_json:
        print_json(differing.differing_json(folder, name, *pair))
    else:
        _print_differing(folder, name, *pair)


def _print_result(folder: Path, name: str, as_json: bool) -> None:
    result = evaluation_result(folder, name)
    if as_json:
        print_json(result)
    else:
        _print_tables(result)
    with RunFolder(run_path(folder, name)) as run:
        alarms = [alarm["text"] for alarm in run.alarms()]
    for caution in (*words.cautions(result), *alarms):
        click.echo(caution, err=True)


def _print_tables(result: Json) -> None:
    click.echo(f"{words.headline(result)}\n{words.setting_line(result)}")
    parts = words.parts(result)
    for title, part in islice(parts.items(), _MOST_PARTS):
        click.echo(f"\n{title}")
        _print_table(words.subject_table(result, part))
        differences = [*part["group_differences"], *part["differences"]]
        if part is not result:  # or each source would repeat every pair
            differences = words.differences_from(part, part["subjects"][-1]["name"])
        if differences:
            click.echo()
            _print_table(words.difference_table(differences, result["metric"]))
    if len(parts) > _MOST_PARTS:
        click.echo(f"\n--json has {count(len(parts) - _MOST_PARTS, 'smaller source')} too.")


def _print_table(table: words.Table) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.echo(f"  {'  '.join(cells)}".rstrip())


def _print_differing(folder: Path, name: str, a: str, b: str) -> None:
    metric = evaluation_result(folder, name)["metric"]
    prompts = differing.differing_prompts(folder, name, a, b)
    for each in prompts:
        click.echo(shorten(each.task.steps[-1].text, _LINE))
        for subject, figure, reply in zip((a, b), each.figures, each.replies, strict=True):
            text = shorten(reply.generation.text, _LINE)
            click.echo(f"  {subject} ({words.figure(figure, metric)}): {text}")
    verdict = differing.verdict_sentence(differing.blind_verdict(folder, name, a, b), a)
    click.echo(f"{differing.tally_sentence(prompts, a, b)} {verdict}".strip())

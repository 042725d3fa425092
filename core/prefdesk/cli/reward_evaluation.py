"""The command `evaluate-reward`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from prefdesk.cli.common import (
    ProgressLine,
    json_option,
    print_json,
    project_argument,
    project_folder,
)
from prefdesk.cli.importing import reading_options, value_meanings, values_option
from prefdesk.domain.content import Json
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.reward_evaluation import evaluating


@click.command("evaluate-reward")
@project_argument
@click.argument("reward")
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@reading_options
@values_option
@click.option("--server", metavar="ADDRESS", help="REWARD is this server's model, as a judge.")
@json_option
def evaluate_reward(
    project: Path,
    reward: str,
    file: Path | None,
    options: ReadOptions,
    values: Sequence[str],
    server: str | None,
    as_json: bool,
) -> None:
    """Test a reward or a judge on a file, or on the test split.

    REWARD is a run, a reward recipe, or a model's name or folder. FILE is anything that `prefdesk
    import` reads, and is not added to the project.
    """
    options = replace(
        options, columns=ColumnMap.of(options.columns.columns, value_meanings(values))
    )
    folder = project_folder(project)
    with closing(InferenceClient(folder)) as inference, ProgressLine() as line:
        result = evaluating.evaluate_reward(
            folder,
            reward,
            file,
            options,
            inference,
            server=server,
            progress=lambda _, stage="": line.show(stage),
            notify=lambda notice: click.echo(notice, err=True),
        )
    if as_json:
        print_json(result)
    else:
        click.echo("\n".join([*evaluating.verdict(result), "", *_table(result)]))
    for note in [*result["notes"], *(f"Warning: {text}" for text in result["warnings"])]:
        click.echo(note, err=True)


def _table(result: Json) -> Iterator[str]:
    baselines = list(result["baselines"])
    counted = "rows" if result["best_of_n"] else "pairs"
    rows = [["subset", counted, "accuracy", "95% interval", *baselines]]
    total: Json = result | {"name": "(all)"}
    for each in [*result["by_subset"], total]:
        figures = [
            f"{each['pairs']:,}",
            f"{each['accuracy']:.1%}",
            interval_words(each["interval"]),
        ]
        own = each["baselines"]
        others = (f"{own[name]:.1%}" if name in own else "" for name in baselines)
        rows.append([each["name"], *figures, *others])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])

"""The command `teach`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from prefdesk.cli.common import json_option, print_json, project_argument
from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Judgement, Ranking, item_of
from prefdesk.domain.study.teaching import MAX_ROUND_SIZE, MAX_TRIES, PracticeMode, TeachingPurpose
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import ANSWERS, LETTERS, verdict
from prefdesk.labeling.teaching.candidates import items_of, known_answer
from prefdesk.labeling.teaching.wording import answer_summary
from prefdesk.store.store import Store
from prefdesk.study.teaching import editing
from prefdesk.study.teaching.practice import PracticeRecord, percent
from prefdesk.study.teaching.syllabus import Syllabus
from prefdesk.system.settings import default_annotator
from prefdesk.system.wording import count

_VERDICTS = [name for name, answer in ANSWERS.items() if answer.choice or answer.thumb]


@click.command()
@project_argument
@click.option("--example", metavar="TASK", help="Make an item of this task a worked example.")
@click.option("--practice", metavar="TASK", help="Make an item of this task a practice item.")
@click.option("--remove", metavar="TASK", help="Remove this task's examples and practice items.")
@click.option("--sides", metavar="N,N", help="The replies to show as A, B…, numbered from 1.")
@click.option(
    "--answer", help=f"{', '.join(_VERDICTS)}, or a ranking such as B>A=C. Else your own answer."
)
@click.option("--why", help="The explanation, in Markdown. Else your answer's note.")
@click.option("--mode", type=click.Choice(get_args(PracticeMode)), help="Who must practise.")
@click.option("--pass-mark", type=click.IntRange(1, 100), help="In percent.")
@click.option("--round-size", type=click.IntRange(0, MAX_ROUND_SIZE), help="0 asks every item.")
@click.option("--tries", type=click.IntRange(0, MAX_TRIES), help="0 is no limit.")
@click.option("--let-through", multiple=True, metavar="NAME", help="May label without a pass.")
@click.option("--require-pass", multiple=True, metavar="NAME", help="Undo --let-through.")
@click.option("--annotator", metavar="NAME", help="The lead whose changes and answers these are.")
@json_option
def teach(
    project: Path,
    example: str | None,
    practice: str | None,
    remove: str | None,
    sides: str | None,
    answer: str | None,
    why: str | None,
    let_through: Sequence[str],
    require_pass: Sequence[str],
    annotator: str | None,
    as_json: bool,
    **rules: object,
) -> None:
    """Show or change the worked examples and the practice round, and see who has passed."""
    if sum(task is not None for task in (example, practice, remove)) > 1:
        raise click.UsageError("give one of --example, --practice and --remove")
    task = example if example is not None else practice
    if task is None and (answer or why or (sides and remove is None)):
        raise click.UsageError("--sides, --answer and --why go with --example or --practice")
    with Store(project) as store:
        lead = store.roster().spelling((annotator or "").strip() or default_annotator())
        if task is not None:
            purpose: TeachingPurpose = "example" if example is not None else "practice"
            _add(store, lead, store.task_data(task), purpose, sides, answer, why)
        if remove is not None:
            _remove(store, lead, remove, sides)
        editing.change_rules(store, lead, {k: v for k, v in rules.items() if v is not None})
        for name in let_through:
            editing.let_through(store, lead, name)
        for name in require_pass:
            editing.let_through(store, lead, name, is_granted=False)
        summary = _summary(store)
    if as_json:
        print_json(summary)
    else:
        _print(summary)


def _add(
    store: Store,
    lead: str,
    task_data: TaskData,
    purpose: TeachingPurpose,
    sides: str | None,
    answer: str | None,
    why: str | None,
) -> None:
    """Letters mean the order of --sides, or else the task's own, where the user gives an answer."""
    if sides:
        shown = _numbered(task_data, sides)
    else:
        items = items_of(store, task_data, lead)
        if len(items) != 1:
            raise BadInput(f"the task has {count(len(items), 'item')}. Choose one with --sides")
        shown = tuple(side for side in task_data.by_id if side in items[0])
    seen, known = known_answer(store, task_data, item_of(shown), lead)
    if answer:
        known = Annotation(_verdict(answer, shown))
    elif not known.judgements():
        raise BadInput(f"the item has no ruling, and no answer by {lead}. Give --answer")
    elif not (sides and why):
        shown = tuple(seen)  # the letters that they saw, which their words refer to
    judgements = replace(known, note="").judgements()
    editing.teach_item(
        store, lead, task_data.task.id, shown, judgements, why or known.note, purpose
    )


def _remove(store: Store, lead: str, task: str, sides: str | None) -> None:
    item = item_of(_numbered(store.task_data(task), sides)) if sides else None
    found = [i for i in Syllabus(store).items if i.task == task and item in (None, i.item)]
    if not found:
        raise BadInput(f"task {task} has no such worked example or practice item")
    for taught in found:
        editing.remove_item(store, lead, taught)


def _numbered(task_data: TaskData, sides: str) -> tuple[str, ...]:
    by_number = {str(number): side for number, side in enumerate(task_data.by_id, 1)}
    numbers = [number.strip() for number in sides.split(",")]
    if len(set(numbers)) != len(numbers) or not set(numbers) <= by_number.keys():
        raise BadInput(f"--sides takes different numbers from 1 to {len(by_number)}, not {sides!r}")
    return tuple(by_number[number] for number in numbers)


def _verdict(answer: str, shown: tuple[str, ...]) -> Judgement | None:
    if answer in _VERDICTS:
        return verdict(answer, shown, Annotation())
    order = "".join(answer.upper().split())
    by_letter = dict(zip(LETTERS, shown, strict=False))
    if len(shown) < 2 or sorted(re.split("[>=]", order)) != sorted(by_letter):
        raise BadInput(
            f"--answer takes {', '.join(_VERDICTS)}, or a ranking that names each side once, "
            f"such as B>A=C, not {answer!r}"
        )
    return Ranking(order=tuple(tuple(by_letter[x] for x in t.split("=")) for t in order.split(">")))


def _summary(store: Store) -> Json:
    record = PracticeRecord(store)
    settings = store.project_settings()
    scores = record.first_scores()
    items = [
        {"task": each.task, "shown": each.shown, "purpose": each.purpose}
        | {"answer": answer_summary(each, settings), "why": each.explanation}
        | {"first_scores": scores.get(each.key, [])}
        | {"withheld": record.syllabus.why_withheld(each) or None}
        for each in record.syllabus.items
    ]
    people = [
        {"name": each.name, "state": each.state, "best": each.best, "rounds": each.rounds_done}
        | {"may_label": not record.holds_back(each.name)}
        for each in record.standings()
    ]
    return record.rules.dump() | {"items": items, "people": people}


def _print(summary: Json) -> None:
    if not summary["items"]:
        click.echo("There are no worked examples or practice items.")
    for item in summary["items"]:
        withheld = f"  (not shown: {item['withheld']})" if item["withheld"] else ""
        click.echo(f"{item['purpose']:<8}  {item['task']}  {item['answer']}{withheld}")
    tries = count(summary["tries"], "try", "tries") if summary["tries"] else "any number of tries"
    needs = f": {summary['pass_mark']}% in {tries}" if summary["mode"] == "required" else ""
    click.echo(f"The practice round is {summary['mode']}{needs}.")
    width = max((len(person["name"]) for person in summary["people"]), default=0)
    for person in summary["people"]:
        line = f"{person['name']:<{width}}  {person['state']}"
        if person["best"] is not None:
            line += f", best {percent(person['best'])}% in {count(person['rounds'], 'round')}"
        click.echo(line)

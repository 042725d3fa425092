"""The commands `rubrics`, `ask-rubrics`, `submit-rubric` and `review-rubric`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import click

from prefdesk.cli.common import assignments, json_option, print_json, project_argument
from prefdesk.domain.judgement import Origin
from prefdesk.domain.study.rubric_review import MAX_WRITERS, RubricSubmission
from prefdesk.errors import BadInput
from prefdesk.labeling.rubric_writing import requests
from prefdesk.store.queries.browse import Filters
from prefdesk.store.store import Store
from prefdesk.study.rubrics.files import read_rubric_file
from prefdesk.study.rubrics.reviewing import accept, decline, require_lead
from prefdesk.study.rubrics.submissions import (
    STATE_WORDS,
    SubmittedRubric,
    find_submission,
    submitted_rubrics,
)
from prefdesk.study.rubrics.submitting import submit
from prefdesk.system.settings import default_annotator
from prefdesk.system.wording import count

_SHORT_ID = 8
_by_option = click.option(
    "--by",
    default=default_annotator,
    metavar="NAME",
    help="Who does it, if not this machine's annotator.",
)
_FILE = click.Path(path_type=Path, dir_okay=False, readable=False)


@click.command()
@project_argument
@click.option("--state", type=click.Choice(list(STATE_WORDS)), help="Only those in this state.")
@json_option
def rubrics(project: Path, state: str | None, as_json: bool) -> None:
    """List the submitted rubrics, and the open requests for them."""
    with Store(project) as store:
        found = submitted_rubrics(store)
        asked = [each.dump() for each in requests.open_requests(store, found)]
    found = [each for each in found if state in (None, each.state)]
    if as_json:
        print_json({"submissions": [each.dump() for each in found], "requests": asked})
        return
    for request in asked:
        counts = f"{request['submitted']:,} submitted, {request['accepted']:,} accepted"
        click.echo(
            f"Request {request['id'][:_SHORT_ID]}: {count(request['tasks'], 'task')}, {counts}"
        )
    for each in found:
        click.echo(_line(each))
        for criterion in each.event.rubric.criteria if each.needs_review else ():
            click.echo(f"    {criterion.points:+g}  {' '.join(criterion.text.split())}")
    if not found:
        click.echo("No rubric is in that state." if state else "No rubric has been submitted.")


@click.command("ask-rubrics")
@project_argument
@click.option("--filter", "filters", multiple=True, metavar="KEY=VALUE", help="As for export.")
@click.option("--limit", default=50, show_default=True, help="At most this many tasks.")
@click.option("--person", "people", multiple=True, metavar="NAME", help="Else all with a share.")
@click.option("--writers", type=click.IntRange(1, MAX_WRITERS), default=1, help="For each task.")
@click.option("--instructions", default="", help="What the writers are told.")
@click.option("--end", metavar="ID", help="End this request, and make none.")
@_by_option
@json_option
def ask_rubrics(
    project: Path,
    filters: Sequence[str],
    limit: int,
    people: Sequence[str],
    writers: int,
    instructions: str,
    end: str | None,
    by: str,
    as_json: bool,
) -> None:
    """Ask the team to write a rubric for each of some tasks."""
    wanted = Filters.parse(assignments(filters, "--filter"))
    with Store(project) as store:
        if end is None:
            tasks = requests.tasks_to_request(store, wanted, limit)
            request = requests.request_rubrics(store, by, tasks, people, writers, instructions)
        else:
            known = (each.request for each in requests.open_requests(store, ()))
            matching = [each for each in known if end and each.id.startswith(end)]
            if len(matching) != 1:
                raise BadInput(f"{count(len(matching), 'open request')} match {end!r}. Name one")
            (request,) = matching
            requests.end_request(store, by, request.id)
    if as_json:
        print_json({"request": request.id, "tasks": len(request.tasks)})
    else:
        verb = "Ended" if end else "Made"
        click.echo(
            f"{verb} request {request.id[:_SHORT_ID]}, for {count(len(request.tasks), 'task')}"
        )


@click.command("submit-rubric")
@project_argument
@click.argument("file", type=_FILE)
@click.option("--task", metavar="ID", help="The task that it is for, if the file names none.")
@click.option(
    "--origin", type=click.Choice(get_args(Origin)), default="person", help="What wrote it."
)
@click.option("--note", help="For its reviewer.")
@_by_option
@json_option
def submit_rubric(
    project: Path,
    file: Path,
    task: str | None,
    origin: Origin,
    note: str | None,
    by: str,
    as_json: bool,
) -> None:
    """Submit a rubric's file for review."""
    rubric = read_rubric_file(file, {"task": task} if task else {})
    fields = {"by": by, "task": rubric.task, "rubric": rubric, "origin": origin, "note": note}
    with Store(project) as store:
        _print([submit(store, RubricSubmission.parse(fields))], as_json)


@click.command("review-rubric")
@project_argument
@click.argument("decision", type=click.Choice(["accept", "return", "reject"]))
@click.argument("ids", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every submission that waits.")
@click.option("--comment", default="", help="For the author. A return needs one.")
@click.option("--edited", type=_FILE, help="Accept one submission with this file's criteria.")
@_by_option
@json_option
def review_rubric(
    project: Path,
    decision: Literal["accept", "return", "reject"],
    ids: Sequence[str],
    every: bool,
    comment: str,
    edited: Path | None,
    by: str,
    as_json: bool,
) -> None:
    """Accept, return or reject submitted rubrics."""
    if bool(ids) == every:
        raise click.UsageError("Give the submissions' ids, or --all")
    if edited and (decision != "accept" or len(ids) != 1):
        raise click.UsageError("--edited goes with accept and one id")
    with Store(project) as store:
        require_lead(store, by)
        waiting = [each for each in submitted_rubrics(store) if every and each.needs_review]
        chosen = waiting or [find_submission(store, start) for start in dict.fromkeys(ids)]
        for each in (each for each in chosen if not each.is_open):
            raise BadInput(f"{each.event.id[:_SHORT_ID]} has already been {each.state}")
        for each in chosen:
            if decision != "accept":
                decline(
                    store, each, by, "returned" if decision == "return" else "rejected", comment
                )
                continue
            rubric = None
            if edited:
                # The file stands for the submission, so others' accepted criteria stay.
                own = each.event.rubric.model_dump(include={"rubric", "task", "parent"})
                rubric = read_rubric_file(edited, own)
            accept(store, each, by, rubric, comment)
        done = {each.event.id for each in chosen}
        _print([each for each in submitted_rubrics(store) if each.event.id in done], as_json)


def _print(submissions: Sequence[SubmittedRubric], as_json: bool) -> None:
    if as_json:
        print_json({"submissions": [each.dump() for each in submissions]})
    else:
        click.echo("\n".join(map(_line, submissions)) or "No submission is waiting.")


def _line(submission: SubmittedRubric) -> str:
    event = submission.event
    size = count(len(event.rubric.criteria), "criterion", "criteria")
    about = f"{event.rubric.rubric}, by {event.by}, {size}"
    return f"{event.id[:_SHORT_ID]}  {submission.state:<9}  {about}"

"""The commands `inbox`, `reply` and `return`."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import json_option, print_json, project_argument
from prefdesk.domain.content import Json, printable, to_json
from prefdesk.domain.judgement import Judgement
from prefdesk.domain.roster import name_key
from prefdesk.domain.study.feedback import FLAG_REASONS
from prefdesk.errors import BadInput
from prefdesk.store.store import Store, load_judgement
from prefdesk.study.feedback import returns, threads
from prefdesk.system.settings import default_annotator
from prefdesk.system.wording import count

_by_option = click.option("--by", metavar="NAME", help="The lead. Your own name unless set.")


@click.command()
@project_argument
@click.option("--all", "everything", is_flag=True, help="Also what has been dealt with.")
@json_option
def inbox(project: Path, everything: bool, as_json: bool) -> None:
    """List the flags and questions that wait for a lead, and the work that is returned."""
    with Store(project) as store:
        flags = [each for each in threads.flag_threads(store) if everything or each.unanswered]
        returned = [r for r in returns.returned_work(store) if everything or r.state == "open"]
    if as_json:
        print_json({"flags": [*map(_thread, flags)], "returns": [*map(_returned, returned)]})
        return
    for thread in flags:
        flag = thread.flag
        _echo(f"{flag.id}  {flag.by}: {FLAG_REASONS[flag.reason]} ({thread.state})")
        for message in thread.messages:
            if message.text:
                _echo(f"{message.by}: {message.text}", "    ")
    for each in returned:
        _echo(f"{each.event.id}  Returned to {each.event.to} ({each.state})")
        _echo(f"{each.event.by}: {each.event.comment}", "    ")
    if not flags and not returned:
        click.echo("No flag or question is waiting, and no returned work is open.")


@click.command()
@project_argument
@click.argument("flag")
@click.argument("text", required=False)
@click.option("--close", is_flag=True, help="Take it off the list without a reply.")
@_by_option
@json_option
def reply(
    project: Path, flag: str, text: str | None, close: bool, by: str | None, as_json: bool
) -> None:
    """Reply to an annotator's flag or question, by the id that `inbox` lists."""
    if close == (text is not None):
        raise click.UsageError("Give either the TEXT of a reply, or --close")
    with Store(project) as store:
        thread = _find_thread(store, flag)
        if text is None:
            threads.close(store, thread, _lead(store, by))
        else:
            threads.reply(store, thread, _lead(store, by), text)
        thread = _find_thread(store, flag)
    if as_json:
        print_json(_thread(thread))
    else:
        _echo("Closed." if close else f"Replied to {thread.flag.by}.")


@click.command("return")
@project_argument
@click.argument("judgements", nargs=-1, metavar="[JUDGEMENT]...")
@click.option("--comment", help="What the annotator is to change.")
@click.option("--take-back", metavar="RETURN", help="Let a return's labels count again.")
@_by_option
@json_option
def return_(
    project: Path,
    judgements: Sequence[str],
    comment: str | None,
    take_back: str | None,
    by: str | None,
    as_json: bool,
) -> None:
    """Send answers back to their annotators with a comment, by the ids of their judgements."""
    if bool(take_back) == bool(judgements) or bool(judgements) != (comment is not None):
        raise click.UsageError("Give either judgements with --comment, or --take-back")
    with Store(project) as store:
        lead = _lead(store, by)
        if take_back:
            found = [each for each in returns.returned_work(store) if each.event.id == take_back]
            if not found:
                raise BadInput(f"there is no return {take_back!r:.60}. `prefdesk inbox` lists them")
            returns.take_back_return(store, found[0], lead)
            ids = {take_back}
        else:
            answers = _answers(store, judgements)
            ids = {returns.return_work(store, *each, lead, comment or "").id for each in answers}
        changed = [each for each in returns.returned_work(store) if each.event.id in ids]
    if as_json:
        print_json({"returns": [*map(_returned, changed)]})
    else:
        click.echo("Taken back." if take_back else f"Returned {count(len(ids), 'answer')}.")


def _lead(store: Store, by: str | None) -> str:
    return store.roster().spelling((by or "").strip() or default_annotator())


def _find_thread(store: Store, flag: str) -> threads.FlagThread:
    for thread in threads.flag_threads(store):
        if thread.flag.id == flag:
            return thread
    raise BadInput(f"there is no flag {flag!r:.60}. `prefdesk inbox --all` lists them")


def _answers(store: Store, ids: Sequence[str]) -> list[tuple[str, Judgement]]:
    """A task and one judgement for each answer. All are checked before any is returned."""
    found: dict[str, list[tuple[str, Judgement]]] = {name: [] for name in ids}
    sql = """SELECT id, (SELECT id FROM tasks WHERE n = s.task), body FROM standing AS s
             WHERE id IN (SELECT value FROM json_each(?))"""
    for name, task, body in store.db.rows(sql, (to_json(list(ids)),)):
        found[name].append((task, load_judgement(body)))
    answers = {}
    for name, matches in found.items():
        if len(matches) != 1:
            which = "several standing judgements have" if matches else "no standing judgement has"
            raise BadInput(f"{which} the id {name!r:.60}")
        task, judgement = matches[0]
        try:
            returns.returnable_answer(store, task, judgement)
        except BadInput as error:
            raise BadInput(f"judgement {name!r:.60}: {error}") from None
        answers[task, judgement.item, name_key(judgement.by or "")] = task, judgement
    return list(answers.values())


def _thread(thread: threads.FlagThread) -> Json:
    fields = thread.flag.model_dump(include={"id", "by", "task", "shown", "reason"})
    messages = [each.model_dump(include={"by", "at", "text"}) for each in thread.messages]
    return fields | {"state": thread.state, "messages": messages}


def _returned(returned: returns.ReturnedWork) -> Json:
    return returned.event.model_dump(exclude={"kind", "subject"}) | {"state": returned.state}


def _echo(text: str, indent: str = "") -> None:
    for line in text.splitlines():
        click.echo(indent + printable(line))

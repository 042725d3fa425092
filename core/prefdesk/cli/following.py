"""What the commands that queue a run print, and how they wait for it."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import ProgressLine, print_json
from prefdesk.errors import PrefdeskError
from prefdesk.runs.audits.follow_up import follow_audits
from prefdesk.runs.audits.results import audit_line
from prefdesk.runs.export.results import aligned
from prefdesk.runs.scheduler import queue
from prefdesk.runs.scheduler.approval import server_notice
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.state.record import RunEvent
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import device_line, history, plugins_line, progress_line, result_lines
from prefdesk.runs.sweeps.grid import settings_text
from prefdesk.runs.sweeps.results import read_results, table_of_means, table_of_runs
from prefdesk.runs.sweeps.steering import as_they_end, sweep_progress
from prefdesk.store.store import Store
from prefdesk.system.wording import as_typed, count

wait_option = click.option(
    "--wait", is_flag=True, help="Show progress, and exit 1 unless the run ends well."
)


def follow(folder: Path, name: str, *, wait: bool, as_json: bool) -> None:
    """Waiting goes on through unattended rounds, to the last run."""
    click.echo(f"Queued {name}", err=as_json)
    with RunFolder(run_path(folder, name)) as run:
        for event in run.events():
            if event.kind == "unused":
                click.echo(event.text, err=True)
        if reward := run.recipe.get("reward"):
            click.echo(f"Its reward is {reward}.", err=True)
        if notice := server_notice(run):
            click.echo(notice, err=True)
    status = None
    while wait:
        try:
            with ProgressLine(quiet_seconds=0) as line:
                status = queue.wait_for_run(folder, name, lambda s: line.show(progress_line(s)))
        except KeyboardInterrupt:
            click.echo(f"\n{name} goes on. `prefdesk stop` ends it.", err=True)
            raise SystemExit(1) from None
        if not status.successor:
            break
        click.echo(f"{name} goes on as {status.successor}, with a retrained reward", err=True)
        name = status.successor
    if as_json:
        print_json(queue.run_json(folder, name))
    if status and status.state != "done":
        why = status.error or (status.alarm if status.state == "paused" else "")
        raise PrefdeskError(f"{name} {status.state}" + (f": {why}" if why else ""))
    if status and not as_json:
        describe_run(folder, name)


def follow_sweep(
    folder: Path, sweep: str, names: Sequence[str], *, wait: bool, as_json: bool
) -> None:
    """`names` are the runs of it that were queued just now."""
    click.echo(f"Queued {sweep}, with {count(len(names), 'run')}", err=as_json)
    notices = []
    for name in names:
        with RunFolder(run_path(folder, name)) as run:
            click.echo(f"  {name}: {settings_text(run.recorded_status().swept or {})}", err=as_json)
            notices += [event.text for event in run.events() if event.kind == "unused"]
            notices.append(server_notice(run))
    for notice in filter(None, dict.fromkeys(notices)):
        click.echo(notice, err=True)
    failed = _wait_for_sweep(folder, sweep, names, as_json) if wait else []
    if as_json:
        print_json({"sweep": sweep, "runs": list(names)})
    elif wait and len(failed) < len(names):
        describe_sweep(folder, sweep)
    if failed:
        share = f"{len(failed):,} of {count(len(names), 'run')}"
        raise PrefdeskError(f"{share} of {sweep} did not end well: {', '.join(failed)}")


def describe_sweep(folder: Path, sweep: str) -> None:
    results = read_results(folder, [sweep])
    click.echo(f"{sweep}: {sweep_progress([result.status for result in results])}")
    runs, means = table_of_runs(results), table_of_means(results)
    for table in (runs, means) if len(means.rows) < len(runs.rows) else (runs,):
        click.echo(f"\n{aligned(table)}")


def _wait_for_sweep(folder: Path, sweep: str, names: Sequence[str], as_json: bool) -> list[str]:
    """Reports each run as it ends. Gives those that are not done."""
    failed = []
    ended = 0
    line = ProgressLine(quiet_seconds=0)

    def watch(status: Status) -> None:
        line.show(f"{ended:,} of {len(names):,} ended · {status.name}: {progress_line(status)}")

    try:
        with line:
            for name, status in as_they_end(folder, names, watch):
                ended += 1
                line.clear()
                click.echo(f"{name}: {_outcome(name, status)}", err=as_json)
                if not status or status.state != "done":
                    failed.append(name)
    except KeyboardInterrupt:
        stop = as_typed("prefdesk", "stop", folder, sweep)
        click.echo(f"\n{sweep} goes on. `{stop}` ends it.", err=True)
        raise SystemExit(1) from None
    return failed


def _outcome(name: str, status: Status | None) -> str:
    if status is None:
        return "deleted"
    later = f"as {status.name}, " if status.name != name else ""
    why = status.error or (status.alarm if status.state == "paused" else "")
    return f"{later}{status.state}. {why or next(iter(result_lines(status)), '')}".strip()


def describe_run(folder: Path, name: str) -> None:
    with RunFolder(run_path(folder, name)) as run, Store(folder) as store:
        review = follow_audits(run, store)
        status = run.status()
        lines = [
            " · ".join(filter(None, [f"{name}: {progress_line(status)}", device_line(status)])),
            status.sweep and f"Of {status.sweep}, with {settings_text(status.swept or {})}",
            status.note and f"Note: {status.note}",
            status.error,
            *result_lines(status, review),
            *(f"Audit at step {audit.step:,}: {audit_line(audit)}" for audit in review.audits),
            *map(_event_line, history(run.alarms(), run.events())),
            plugins_line(status),
            f"Folder: {run.path}",
        ]
        click.echo("\n".join(filter(None, lines)))


def _event_line(event: RunEvent) -> str:
    if event.step is None:
        return f"Next step: {event.text}"
    return f"{'Alarm at step' if event.kind == 'alarm' else 'Step'} {event.step:,}: {event.text}"

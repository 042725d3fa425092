"""Scoring a file with a reward run or a reward recipe, in the training interpreter."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.exchange_reader import Line
from prefdesk.formats.reading import ReadOptions, read_lines
from prefdesk.formats.rows import read_rows
from prefdesk.model.content import Json
from prefdesk.model.task import merge_details
from prefdesk.rewards.labels import readable_as
from prefdesk.runs.folder import RunFolder, reward_folder, reward_terms
from prefdesk.runs.helper import Helper


def score_file(
    project: Path, name: str, path: Path, options: ReadOptions, *, units: bool = False
) -> Iterator[Json]:
    """The whole file is checked first, so a bad line gives no scores at all."""
    terms, reads = reward_terms(project, name), set()
    if is_run := terms is None:
        with RunFolder(reward_folder(project, name).parent) as run:
            reads = {(run.status().report or {})["reads"]}
    elif units:
        raise PrefdeskError(f"{name} is a reward recipe, and only a reward run scores units")
    for _ in _lines(path, options, reads):
        pass
    with closing(Helper(project)) as helper:
        for line in _lines(path, options, reads):
            if is_run:
                yield helper.call("score", run=name, line=line, units=units)
            else:
                yield helper.call("score_terms", recipe=terms and terms.dump(), line=line)


def _lines(path: Path, options: ReadOptions, reads: set[str]) -> Iterator[Json]:
    def beside(kind: str, address: str) -> str:
        found = (path.parent / address).resolve()
        if address.startswith("data:") or not found.exists():
            raise BadInput(f"{kind} {address!r:.80} is not a file beside {path.name}")
        return str(found)

    for row, item in read_lines(lambda: read_rows(path), options, beside, [], set()):
        if isinstance(item, Line):
            task, sides = item.case.task, item.case.trajectories
            if any(reads - set(readable_as(task, side)) for side in sides):
                item = BadInput(f"has a trajectory that this {min(reads)} reward model cannot read")
        if isinstance(item, BadInput):
            raise PrefdeskError(f"{path}, {row.place}: {item}")
        if isinstance(item, Line):
            replies = (
                side.body | {"fps": merge_details(side.details).get("fps")} for side in sides
            )
            named = dict(zip(item.names, replies, strict=True))
            yield task.body | {"details": merge_details(task.details), "replies": named}

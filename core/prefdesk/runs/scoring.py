"""Scoring a file with a reward run or a reward recipe, in the training interpreter."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.steps import MediaMap
from prefdesk.domain.task import Task, Trajectory, merge_details
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.read.exchange_reader import ExchangeLine
from prefdesk.formats.read.incoming import media_from
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.reading import SourceReader
from prefdesk.formats.read.sources.source import Source
from prefdesk.judges.server_keys import describe_servers
from prefdesk.rewards.evaluation.verdict import NEEDS_REFERENCE
from prefdesk.rewards.lexical_features import has_reference
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler.approval import job_keys
from prefdesk.runs.state.folder import RunFolder, reward_folder, reward_terms
from prefdesk.store.media import IncomingMedia, is_remote
from prefdesk.targets.labels import readable_as


def scoring_servers(project: Path, name: str) -> list[str]:
    """A sentence for each server that scoring would ask. Raises if one is not trusted."""
    return describe_servers(job_keys(project, {"reward": name}))


def score_file(
    project: Path, name: str, path: Path, options: ReadOptions, *, units: bool = False
) -> Iterator[Json]:
    """The scores of each task in a file. It is checked first, so a bad line gives none at all."""
    terms = reward_terms(project, name)
    reads = set()
    if is_run := terms is None:
        with RunFolder(reward_folder(project, name).parent) as run:
            reads = {(run.status().report or {})["reads"]}
            if units and run.recipe.get("head") == "classifier":
                raise PrefdeskError(f"{name} has a classifier head, which scores no units")
    elif units:
        raise PrefdeskError(f"{name} is not a reward run, and only one of those scores units")
    if not (terms and terms.sends_images):  # the pictures are neither stored nor sent
        options = replace(options, outside_media=True)
    for _ in _lines(path, options, reads):
        pass
    with closing(InferenceClient(project)) as inference:
        if is_run and inference.call("needs_reference", run=name):
            for _ in _lines(path, options, reads, needs_reference=True):
                pass
        for line in _lines(path, options, reads):
            if is_run:
                yield inference.call("score", run=name, line=line, units=units)
            else:
                yield inference.call("score_terms", recipe=terms and terms.dump(), line=line)


def _lines(
    path: Path, options: ReadOptions, reads: set[str], *, needs_reference: bool = False
) -> Iterator[Json]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        incoming = IncomingMedia(Path(scratch))

        def media(source: Source) -> MediaMap:
            stored = media_from(source, incoming, reading.findings)

            def path_of(kind: str, address: str) -> str:
                if is_remote(address):
                    raise BadInput(f"{kind} {address!r:.80} is not a file beside {path.name}")
                return str(incoming.path(stored(kind, address)))

            return path_of

        with SourceReader(options, media, merges=False) as reading:
            for record in reading.records(reading.sources(path)):
                try:
                    if isinstance(record.items, BadInput):
                        raise record.items
                    for line in (item for item in record.items if isinstance(item, ExchangeLine)):
                        if needs_reference and not has_reference(line.task_data.task):
                            raise BadInput(f"has no reference: {NEEDS_REFERENCE}")
                        yield _to_score(line, reads)
                except BadInput as error:
                    raise PrefdeskError(record.problem(error)) from None


def _to_score(line: ExchangeLine, reads: set[str]) -> Json:
    task = line.task_data.task
    sides = line.task_data.trajectories
    if any(reads - set(readable_as(task, side)) for side in sides):
        raise BadInput(f"has a trajectory that this {min(reads)} reward model cannot read")
    return scoring_line(task, dict(zip(line.names, sides, strict=True)))


def scoring_line(task: Task, replies: Mapping[str, Trajectory]) -> Json:
    """A task and its named replies, as the inference service takes them."""
    named = {
        name: side.body | {"fps": merge_details(side.details).get("fps"), "cut_off": side.cut_off}
        for name, side in replies.items()
    }
    return task.body | {"details": merge_details(task.details), "replies": named}

"""Writing the exchange format, which holds everything."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Judgement
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.splits.split import placement_of, task_split
from prefdesk.domain.steps import MediaMap
from prefdesk.domain.task import Task, merge_details
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.formats.write.media import Media
from prefdesk.formats.write.selection import Purpose, Selection
from prefdesk.formats.write.writer import Writer


class ExchangeWriter(Writer):
    """Writes tasks and rubrics as exchange lines.

    In a part of a project, a task's own rubric goes only where the task does.
    """

    needs_judgements = False
    purpose = Purpose.ARCHIVE
    writes_meta = True

    def __init__(self, selection: Selection, media: Media) -> None:
        super().__init__(selection, media)
        self._by_task: dict[str | None, list[Rubric]] = defaultdict(list)
        self._owners: dict[str | None, str | None] = {}  # by version
        for rubric in selection.rubrics():
            owner = None if selection.is_whole else rubric.task
            self._by_task[owner].append(rubric)
            self._owners[rubric.version] = owner

    def head(self) -> Iterator[Json]:
        return map(self._rubric_line, self._by_task[None])

    def rows(self, task_data: TaskData) -> Iterator[Json]:
        if len(self._by_task) > 1:
            used = (
                self._owners.get(getattr(judgement, "version", None))
                for judgement in task_data.judgements
            )
            for owner in filter(None, dict.fromkeys([task_data.task.id, *used])):
                yield from map(self._rubric_line, self._by_task.get(owner, ()))
        yield exchange_line(task_data, self.media.address)

    def _rubric_line(self, rubric: Rubric) -> Json:
        line = {"rubric": rubric.rubric, "version": rubric.version} | rubric.dump()
        if rubric.task and self.selection.pseudonyms:
            # A task is named by its pictures too, and those lose their metadata.
            with suppress(PrefdeskError):  # it is withdrawn
                task = self.selection.store.task_data(rubric.task).task
                line["task"] = task.map_media(self._exported_name).id
        return line

    def _exported_name(self, _: str, name: str) -> str:
        source = self.media.source(name)
        return source.name if source else name


def exchange_line(task_data: TaskData, media: MediaMap) -> Json:
    aliases: dict[str, str] = {}
    judgements = [_without_repeats(judgement, aliases).dump() for judgement in task_data.judgements]
    trajectories = [
        {"id": name}
        | task_data.by_id[of].map_media(media).body
        | _origins(task_data.by_id[of].details)
        for name, of in ({name: name for name in task_data.by_id} | aliases).items()
    ]
    requests = [{"id": request.id} | request.dump() for request in task_data.requests]
    return (
        task_data.task.map_media(media).body
        | _details(_with_split(task_data.task))
        | {"trajectories": trajectories, "judgements": judgements}
        | ({"requests": requests} if requests else {})
    )


def _with_split(task: Task) -> Sequence[Json]:
    """Its details, which state its split wherever an import would not arrive at it again."""
    if placement_of(task).is_default:
        return task.details
    return [fields | {"split": task_split(task)} for fields in task.details or [{}]]


def _details(details: Sequence[Json]) -> Json:
    merged = merge_details(details)
    others = [fields for fields in details if not fields.items() <= merged.items()]
    if "split" in merged:
        merged["split"] = merged.pop("split")  # last, whichever line first had it
    return merged | ({"also": others} if others else {})


def _origins(places: Sequence[Json]) -> Json:
    """Never merged: one place's model and another's run would name a third that never was."""
    first, *later = places or [{}]
    others = [fields for fields in later if not fields.items() <= first.items()]
    return first | ({"also": others} if others else {})


def _without_repeats(judgement: Judgement, aliases: dict[str, str]) -> Judgement:
    """Equal replies are stored once, but a line must give each side of a comparison its own id."""
    if len(set(judgement.targets)) == len(judgement.targets):
        return judgement
    seen: Counter[str] = Counter()

    def name(trajectory: str) -> str:
        seen[trajectory] += 1
        if seen[trajectory] == 1:
            return trajectory
        alias = f"{trajectory}-{seen[trajectory]}"
        aliases[alias] = trajectory
        return alias

    renamed = judgement.model_copy(update={"shown": None}).rename(name)
    return renamed.model_copy(update={"shown": judgement.shown})

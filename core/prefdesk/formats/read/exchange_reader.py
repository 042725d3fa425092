"""Reading a line of the exchange format. Other formats are first rewritten as such lines."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Grade, Judgement, Preference, judgement_class
from prefdesk.domain.media_kinds import AUDIO, MEDIA_KINDS, VIDEO
from prefdesk.domain.request import Request
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.steps import MediaMap, map_files, steps_of
from prefdesk.domain.task import (
    FRAMES_HASH,
    Task,
    TaskDetails,
    Trajectory,
    TrajectoryDetails,
    check_frames_hash,
)
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.value import Value, as_name
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.json_rows import parse_json
from prefdesk.formats.read.fields import as_list, as_object, fold_unknown, inside
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.rubric_book import RubricBook, is_rubric_line

_CONTENT = ("text", "messages", *MEDIA_KINDS)
_LISTS = ("trajectories", "judgements", "requests")
TASK_FIELDS = ("prompt", "tools", "also", *_LISTS, *TaskDetails.model_fields)
TRAJECTORY_FIELDS = ("id", "also", *_CONTENT, FRAMES_HASH, *TrajectoryDetails.model_fields)


@dataclass(frozen=True)
class ExchangeLine:
    """A task's line of the exchange format, parsed and checked."""

    task_data: TaskData
    names: tuple[str, ...]  # the file's own id for each of the task's trajectories


@dataclass(frozen=True)
class ExchangeReader:
    """Parses exchange lines, resolving their media, rubrics and ids."""

    media: MediaMap
    rubrics: RubricBook
    findings: Findings
    unlabeled: bool = False

    def read(self, value: Any) -> ExchangeLine | Rubric:
        if is_rubric_line(value):
            return self.rubrics.read(value)
        fields = fold_unknown(value, TASK_FIELDS, self.findings)
        if "prompt" not in fields:
            raise BadInput(
                f"has no 'prompt' (its fields: {', '.join(value) or 'none':.200}). "
                "For another layout, name the columns with `prefdesk import --map`"
            )
        task = self._task(fields)
        named: dict[str, Trajectory] = {}
        order: list[tuple[str, Trajectory]] = []
        for number, given in enumerate(as_list(fields, "trajectories")):
            with inside(f"trajectory {number + 1}"):
                name, trajectory = self._trajectory(task, given)
                if name in named:
                    raise BadInput(f"another trajectory on this line has the id {name!r}")
            if name is not None:
                named[name] = trajectory
            order.append((f"#{number + 1}" if name is None else name, trajectory))
        judgements = []
        requests = []
        for number, given in enumerate([] if self.unlabeled else as_list(fields, "judgements"), 1):
            with inside(f"judgement {number}"):
                judgements.append(self._judgement(given, named))
        for number, given in enumerate(as_list(fields, "requests"), 1):
            with inside(f"request {number}"):
                requests.append(self._request(given, named))
        task_data = TaskData(task, tuple(t for _, t in order), tuple(judgements), tuple(requests))
        return ExchangeLine(task_data, tuple(name for name, _ in order))

    def _task(self, fields: Json) -> Task:
        with inside("prompt"):
            if not isinstance(fields["prompt"], str):
                steps_of(fields["prompt"], "user")
            prompt = map_files(fields["prompt"], self.media)
        tools = fields.get("tools", [])
        if isinstance(tools, str):  # as older versions of the datasets library save them
            tools = parse_json(tools or "[]")
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise BadInput("'tools' should be a list of objects")
        return Task(prompt, tools or None, _details(fields, TaskDetails))

    def _trajectory(self, task: Task, given: Any) -> tuple[str | None, Trajectory]:
        fields = fold_unknown(given, TRAJECTORY_FIELDS, self.findings, "trajectories.")
        body = {key: fields[key] for key in _CONTENT if key in fields}
        if len(body) != 1 and body.keys() != {"video", "episode"}:
            found = " and ".join(body) or "none"
            raise BadInput(f"needs one of {', '.join(_CONTENT)}; it has {found}")
        for key, content in body.items():
            if not isinstance(content, list if key == "messages" else str):
                wanted = "a list" if key == "messages" else "text"
                raise BadInput(f"'{key}' should be {wanted}, not {content!r:.60}")
        if FRAMES_HASH in fields:
            body[FRAMES_HASH] = fields[FRAMES_HASH]
            check_frames_hash(body)
        if "messages" in body:
            steps_of(body["messages"], "assistant")
        name = as_name(fields.get("id"))
        if not isinstance(name, str | None):
            raise BadInput(f"'id' should be text, not {name!r:.60}")
        trajectory = Trajectory(task.id, body, _details(fields, TrajectoryDetails))
        trajectory = trajectory.map_media(self.media)
        return name, _by_its_content(trajectory) if VIDEO.key in body else trajectory

    def _judgement(self, given: Any, named: dict[str, Trajectory]) -> Judgement:
        kind = judgement_class(as_object(given).get("kind"))
        judgement = kind.parse(fold_unknown(given, _names(kind), self.findings, "judgements."))
        targets = judgement.targets
        if len(set(targets)) < len(targets):
            raise BadInput("compares a trajectory with itself")
        stored = judgement.rename(lambda name: _stored_id(name, named))
        judgement.check_regions({name: named[name].steps for name, region in targets if region})
        if not isinstance(stored, Grade | Preference) or stored.rubric is None:
            if getattr(stored, "version", None):
                raise BadInput("'version' needs a 'rubric'")
            return stored
        rubric = self.rubrics.find(stored.rubric, stored.version)
        if stored.criterion is not None:
            criterion = rubric.criterion(stored.criterion)
            if isinstance(stored, Grade):
                criterion.check_value(stored.value)
        return stored.model_copy(update={"version": rubric.version})

    def _request(self, given: Any, named: dict[str, Trajectory]) -> Request:
        fields = fold_unknown(given, [*Request.model_fields, "id"], self.findings, "requests.")
        fields.pop("id", None)  # written for judgements to refer to; it follows from the content
        return Request.parse(fields).rename(lambda name: _stored_id(name, named))


def _by_its_content(clip: Trajectory) -> Trajectory:
    """A video that was stored as a recording, having no pictures, is one."""
    stored = clip.body[VIDEO.key]
    if not stored.endswith(AUDIO.endings):
        return clip
    if len(clip.body) > 1:
        raise BadInput("has an episode whose 'video' is sound without pictures")
    return replace(clip, body={AUDIO.key: stored})


def _stored_id(name: str, named: dict[str, Trajectory]) -> str:
    if name not in named:
        ids = ", ".join(named) or "none"
        raise BadInput(f"no trajectory on this line has the id {name!r} (its ids: {ids:.200})")
    return named[name].id


def _details(fields: Json, kind: type[Value]) -> tuple[Json, ...]:
    # An empty cell says nothing, and an empty group would put unrelated tasks in one split.
    own = {key: fields[key] for key in _names(kind) if fields.get(key, "") != ""}
    details = [kind.parse(own).dump()] if own else []
    if "also" in fields:
        with inside("also"):
            details += [kind.parse(as_object(other)).dump() for other in as_list(fields, "also")]
    return tuple(details)


@cache
def _names(kind: type[Value]) -> tuple[str, ...]:
    return tuple(kind.model_fields)

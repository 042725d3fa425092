"""A task and the trajectories that answer it, each named by its content."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.media_kinds import AUDIO, MEDIA_KINDS, VIDEO, MediaKind, Medium
from prefdesk.domain.splits.placement import Placement, Split
from prefdesk.domain.steps import (
    Conversation,
    MediaMap,
    Part,
    Step,
    as_messages,
    has_audio,
    identity,
    is_unweighted,
    map_files,
    steps_of,
    text_identity,
)
from prefdesk.domain.thinking import split_thinking
from prefdesk.domain.value import Index, Name, Number, Value
from prefdesk.errors import BadInput

# `auto` leaves it to the project, whatever split the source names.
StatedSplit = Literal[Split, "auto"]
# In the body of an episode whose video was encoded on import: a hash of the source's pictures. It
# stands for the video in the id, since another encoder makes other bytes of the same pictures.
FRAMES_HASH = "frames_hash"


class TaskDetails(Value):
    """What one line gives about a task. It is no part of the task's identity."""

    source: Name | None = None
    reference: str | int | float | bool | list[Any] | Json | None = None
    group: Name | None = None
    split: StatedSplit | None = None
    meta: Json | None = None


class TrajectoryDetails(Value):
    """One of the places that a trajectory came from."""

    model: Name | None = None
    run: Name | None = None
    run_id: Name | None = None
    step: Index | None = None
    on_request: bool | None = None  # it is judged only where a request names it
    cut_off: bool | None = None  # it was ended by a token limit, not by its writer
    fps: Annotated[Number, Field(ge=0.01, le=10_000)] | None = None  # for frames without times
    meta: Json | None = None


def run_key(details: Json) -> str | None:
    """The run that a trajectory came from: `NAME@ID`, or its name if it has no id of ours."""
    name: str | None = details.get("run")
    has_id = name and re.fullmatch("[0-9a-f]{32}", details.get("run_id", ""))
    return f"{name}@{details['run_id']}" if has_id else name


def merge_details(details: Sequence[Json]) -> Json:
    """Each field as it was first given."""
    merged: Json = {}
    for fields in details:
        for key, value in fields.items():
            merged.setdefault(key, value)
    return merged


@dataclass(frozen=True)
class Task:
    """A prompt and its tools, whose hash is the task's id."""

    prompt: Conversation
    tools: list[Json] | None = None
    details: tuple[Json, ...] = ()
    # A stored task's, or a way to look it up. `split.placement_of` reads it.
    placement: Placement | Callable[[], Placement] | None = field(
        default=None, compare=False, repr=False
    )

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return steps_of(self.prompt, "user")

    @cached_property
    def id(self) -> str:
        plain = self.prompt
        content = text_identity(plain, "user") if isinstance(plain, str) else identity(self.steps)
        return content_id("task", content, self.tools or None)

    @property
    def group(self) -> str | None:
        return merge_details(self.details).get("group")

    @property
    def has_audio(self) -> bool:
        return not isinstance(self.prompt, str) and has_audio(self.steps)

    @property
    def body(self) -> Json:
        return {"prompt": self.prompt} | ({"tools": self.tools} if self.tools else {})

    def followed_by(self, messages: Sequence[Json]) -> Self:
        return (
            replace(self, prompt=[*as_messages(self.prompt, "user"), *messages])
            if messages
            else self
        )

    def map_media(self, change: MediaMap) -> Self:
        if isinstance(self.prompt, str):
            return self
        return replace(self, prompt=map_files(self.prompt, change))


def task_meta(task: Task) -> Json:
    """The `meta` of all the lines that brought the task, each key as it was first given."""
    return merge_details([fields.get("meta", {}) for fields in task.details])


@dataclass(frozen=True)
class Trajectory:
    """One answer to a task: text, messages, an image, a clip, an episode or a recording."""

    task: str
    # One of text, messages and the MEDIA_KINDS. An episode may have a video and FRAMES_HASH.
    body: Json
    details: tuple[Json, ...] = ()

    @classmethod
    def given(cls, task: str, reply: Conversation | Json) -> Self:
        """From a script: text, messages, or a trajectory's fields with its files' paths."""
        if not isinstance(reply, dict):
            return cls(task, {"text" if isinstance(reply, str) else "messages": reply})
        body: Json = {key: reply[key] for key in ("text", "messages") if key in reply}
        body |= {kind: str(reply[kind]) for kind in MEDIA_KINDS if kind in reply}
        if not body:
            raise BadInput(f"a reply needs one of text, messages, {', '.join(MEDIA_KINDS)}")
        return cls(task, body, ({"fps": reply["fps"]},) if reply.get("fps") else ())

    @property
    def conversation(self) -> Conversation | None:
        """None for a file."""
        return self.body.get("text", self.body.get("messages"))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        if self.conversation is not None:
            return steps_of(self.conversation, "assistant")
        parts = tuple(Part(kind.key, media=self.body[kind.key]) for kind in self.media_kinds)
        return (Step("assistant", parts),)

    @cached_property
    def id(self) -> str:
        if FRAMES_HASH in self.body:
            return content_id("episode", self.task, self.body["episode"], self.body[FRAMES_HASH])
        plain = self.body.get("text")
        content = (
            text_identity(plain, "assistant") if isinstance(plain, str) else identity(self.steps)
        )
        return content_id("trajectory", self.task, content)

    @property
    def media_kinds(self) -> list[MediaKind]:
        """Of the files that it consists of. Text has none, even with images in its messages."""
        return [kind for key, kind in MEDIA_KINDS.items() if key in self.body]

    @property
    def shown_kind(self) -> MediaKind | None:
        """Of the file that is shown, such as an episode's video. None for text."""
        if self.conversation is not None:
            return None
        return next(iter(self.media_kinds), VIDEO)

    @property
    def medium(self) -> Medium:
        kind = self.shown_kind
        return kind.medium if kind else "text"

    @property
    def frames_file(self) -> str | None:
        """The file that its frames come from. None unless it is a clip."""
        kind = self.shown_kind
        return self.body.get(kind.key) if kind and kind.has_frames else None

    @property
    def recording_place(self) -> tuple[int, int] | None:
        """The step and the part of the recording that it is or says. None unless there is one."""
        places = [
            (step, number)
            for step in self.own_steps
            for number, part in enumerate(self.steps[step].parts)
            if part.kind == AUDIO.key
        ]
        return places[0] if len(places) == 1 else None

    @property
    def reply(self) -> str | None:
        """The last thing that it says to the user, without its thinking."""
        for step in reversed(self.steps):
            if step.role == "assistant" and (text := step.plain_text) is not None:
                return split_thinking(text).answer
        return None

    @property
    def own_steps(self) -> list[int]:
        """The numbers of those that the assistant took."""
        return [number for number, step in enumerate(self.steps) if step.role == "assistant"]

    @property
    def unweighted_steps(self) -> list[int]:
        """The numbers of its own steps that its source says not to learn from."""
        messages = self.body.get("messages")
        return [n for n in self.own_steps if is_unweighted(messages[n])] if messages else []

    @property
    def stands_alone(self) -> bool:
        """With its own system message it is a whole conversation, which its prompt only names."""
        return "messages" in self.body and self.steps[0].role in ("system", "developer")

    @property
    def cut_off(self) -> bool:
        return bool(merge_details(self.details).get("cut_off"))

    @property
    def length(self) -> int:
        """In characters, as the "longer reply wins" baseline counts it. 0 for media."""
        return sum(len(step.text) for step in self.steps)

    def map_media(self, change: MediaMap) -> Self:
        if "text" in self.body:
            return self
        if self.conversation is None:
            body: Json = {
                key: value if key == FRAMES_HASH else change(key, value)
                for key, value in self.body.items()
            }
        else:
            (key,) = self.body
            body = {key: map_files(self.conversation, change)}
        return replace(self, body=body)


def check_frames_hash(body: Json) -> None:
    """For a trajectory's body that has one, and comes from outside."""
    if body.keys() != {"video", "episode", FRAMES_HASH}:
        raise BadInput(f"'{FRAMES_HASH}' needs both an 'episode' and a 'video'")
    given = body[FRAMES_HASH]
    if not isinstance(given, str) or not re.fullmatch("[0-9a-f]{64}", given):
        raise BadInput(f"'{FRAMES_HASH}' should be 64 hexadecimal digits, not {given!r:.80}")


def has_media(steps: Sequence[Step]) -> bool:
    return any(part.media for step in steps for part in step.parts)

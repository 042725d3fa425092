"""What the training formats write: a prompt, its replies, and a count of what has no place."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prefdesk.domain import consensus
from prefdesk.domain.comparison import Comparison, comparisons
from prefdesk.domain.content import printable
from prefdesk.domain.judgement import Judgement, Mark, Preference
from prefdesk.domain.media_kinds import AUDIO, IMAGE
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Task, Trajectory, has_media, merge_details
from prefdesk.domain.task_data import TaskData
from prefdesk.formats.write.media import Media


@dataclass(frozen=True)
class ExportExample:
    """The replies that make one training row, with the judgement behind them."""

    task: Task
    replies: tuple[Trajectory, ...]  # of a pair, the winner first
    judgement: Judgement


# What a trainer reads of a reply in some format. Replies with equal results look alike there.
AsWritten = Callable[[Trajectory], object]


def decided_pairs(
    task_data: TaskData, as_written: AsWritten, left_out: Counter[str]
) -> Iterator[ExportExample]:
    for judgement in task_data.judgements:
        pairs = list(comparisons(judgement))
        if not pairs:
            left_out[kind_of(judgement)] += 1
        for pair in pairs:
            if not pair.strength:
                left_out["ties and both-bad pairs"] += 1
            elif sides_differ(task_data, pair, as_written, left_out):
                yield ExportExample(
                    task_data.task,
                    (task_data.by_id[pair.winner], task_data.by_id[pair.loser]),
                    judgement,
                )


def sides_differ(
    task_data: TaskData, pair: Comparison, as_written: AsWritten, left_out: Counter[str]
) -> bool:
    """Counts the pair if not: it would teach a trainer to prefer a reply to itself."""
    if pair.winner == pair.loser:
        left_out["pairs of equal replies"] += 1
        return False
    sides = task_data.by_id[pair.winner], task_data.by_id[pair.loser]
    # Replies with media are refused later, under that name.
    if as_written(sides[0]) == as_written(sides[1]) and not any(has_media(s.steps) for s in sides):
        left_out["pairs whose replies are equal in this format"] += 1
        return False
    return True


def kind_of(judgement: Judgement) -> str:
    """As a report names judgements of a kind that the format has no place for."""
    if isinstance(judgement, Preference) and not judgement.is_verdict:
        return "preferences of regions or by one criterion"
    if isinstance(judgement, Mark):
        return "marks of regions" if judgement.region else "thumbs"
    return f"{judgement.kind} judgements"


def media_refusal(example: ExportExample, media: Media | None) -> str | None:
    """Without `media`, the format is for text alone."""
    steps = [*example.task.steps, *(step for reply in example.replies for step in reply.steps)]
    if any(part.kind == AUDIO.key for step in steps for part in step.parts):
        return "with audio"
    if any(has_media(reply.steps) for reply in example.replies):
        return "with images, clips or episodes in a reply"
    images = images_of(example.task.steps)
    if images and media is None:
        return "with images in the prompt"
    if images_of([step for step in example.task.steps if step.role == "tool"]):
        return "with images in a tool's result"
    if media and any(map(media.is_missing, images)):
        return "with images that the project lacks"
    return None


def images_of(steps: Sequence[Step]) -> list[str]:
    return [part.media for step in steps for part in step.parts if part.kind == IMAGE.key]


def count_what_rows_lack(
    task_data: TaskData, written: Sequence[ExportExample], left_out: Counter[str]
) -> None:
    if not written:
        return
    has_details = bool(
        merge_details(task_data.task.details).keys() & {"reference", "group", "meta"}
    )
    left_out["tasks' references, groups or metadata"] += has_details
    for judgement in {id(example.judgement): example.judgement for example in written}.values():
        left_out["strengths of 'much better' pairs"] += getattr(judgement, "strength", None) == 2
    for example in written:
        judgement = example.judgement
        if judgement.origin in ("model", "script"):
            left_out[f"the origin of rows that a {judgement.origin} judged"] += 1
        is_named = judgement.by not in (None, consensus.JUDGE)
        left_out["judges' names or notes"] += is_named or bool(judgement.note)
        left_out["tags"] += bool(getattr(judgement, "tag", None))
    replies = {reply.id: reply for example in written for reply in example.replies}
    left_out["that replies were cut off"] += sum(reply.cut_off for reply in replies.values())


def encodable(value: Any, left_out: Counter[str]) -> Any:
    """Half an emoji, which real data has, would stop Arrow and every tokenizer."""
    if isinstance(value, dict):
        return {encodable(k, left_out): encodable(item, left_out) for k, item in value.items()}
    if isinstance(value, list):
        return [encodable(item, left_out) for item in value]
    if not isinstance(value, str) or value.isascii() or (whole := printable(value)) == value:
        return value
    left_out["broken characters in texts, written as \ufffd"] += 1
    return whole

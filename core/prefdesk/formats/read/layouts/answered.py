"""A prompt and its replies, from rows whose tools agree on how to give the rest."""

from collections.abc import Collection, Sequence
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation, shared_start
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.table import decoded
from prefdesk.formats.read.layouts import messages
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.layouts.lines import reply, task_line

_BESIDE = ("system", "images", "image", "videos", "audios")


def answered_line(
    prompt: Conversation,
    sides: dict[str, Conversation],
    row: Json,
    used: Collection[str],
    context: LayoutContext,
) -> Json:
    """Takes the row's system prompt, images, recordings and tools too."""
    if row.get("videos"):
        context.findings.leave_out("videos in prompts")
    prompt = messages.with_system(prompt, row.get("system"))
    images = as_items(row.get("images") or row.get("image"))
    prompt, replies = messages.with_images(prompt, list(sides.values()), images)
    if audios := row.get("audios"):
        prompt, replies = messages.with_audio(prompt, replies, as_items(audios))
    line = task_line(prompt, row, (*used, *_BESIDE), context)
    if "tools" in line:
        line["tools"] = messages.tool_schemas(line["tools"])
    return line | {"trajectories": [reply(*each) for each in zip(sides, replies, strict=True)]}


def as_items(value: Any) -> list[Any]:
    """A list, one that a cell spells out, or a single value."""
    found = decoded(value) if isinstance(value, str) else value
    return found if isinstance(found, list) else [] if value in (None, "") else [value]


def parted(
    prompt: Conversation | None, sides: Sequence[Conversation], *, last_turn: bool = True
) -> tuple[Conversation, list[Conversation]]:
    """The prompt and the replies alone, where the replies may hold the prompt too."""
    if messages.is_transcript(prompt) and str(prompt).rstrip().endswith("Assistant:"):
        opening = messages.transcript_messages(str(prompt))[:-1]
        return opening, [
            side.removeprefix(" ") if isinstance(side, str) else side for side in sides
        ]
    if all(map(messages.is_transcript, sides)):
        sides = [messages.transcript_messages(str(side)) for side in sides]
    if chats := [side for side in sides if isinstance(side, list)]:
        if len(chats) > 1:
            opening, replies = messages.split_shared(chats)
        elif chats[0][0]["role"] == "assistant" and (prompt is not None or len(chats[0]) < 3):
            opening = []
            replies = chats
        else:
            opening, rest = messages.split_opening(chats[0], last_turn=last_turn)
            replies = [rest]
        is_whole = len(chats) == len(sides) and opening and all(replies)
        if is_whole and (prompt is None or messages.repeats(prompt, opening)):
            return opening, list(replies)
    elif prompt is None and len(sides) == 2 and (size := _shared_words(*map(str, sides))):
        return sides[0][:size], [side[size:] for side in sides]
    if prompt is None:
        raise BadInput(
            "has no 'prompt', and its replies share no opening to take as one. "
            "If another column holds it, name that with --map prompt=COLUMN"
        )
    return prompt, list(sides)


def _shared_words(one: str, other: str) -> int:
    """Cuts between words, as a tokenizer does. Scripts without spaces are cut where they part."""
    shared = one[: shared_start(one, other)]
    space = max(shared.rfind(" "), shared.rfind("\n"))
    return space if space > 0 else 0 if shared.isascii() else len(shared)

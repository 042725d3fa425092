"""TRL's preference files: `chosen` and `rejected`, as text or messages, with or without `prompt`.

Its prompt-only files need no reader, because they are already lines of the exchange format.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.fields import inside
from prefdesk.formats.selection import Selection
from prefdesk.model.case import Case
from prefdesk.model.comparison import comparisons
from prefdesk.model.content import Json
from prefdesk.model.steps import Conversation, as_messages, shared_start, steps_of
from prefdesk.model.task import has_media, merge_details

_PROMPT_COLUMNS = ("instruction", "question", "query", "input")
_TURN = "\n\nAssistant:"


def is_preference_row(row: Json) -> bool:
    return "chosen" in row or "rejected" in row


def preference_line(row: Json) -> Json:
    fields = dict(row)
    chosen, rejected = (_side(fields, key) for key in ("chosen", "rejected"))
    if fields.get("prompt") is None and isinstance(chosen, str):
        # Two replies may well begin alike, and that opening must not pass for their prompt.
        if "prompt" in fields:
            raise BadInput("'prompt' is null")
        if other := next((key for key in _PROMPT_COLUMNS if fields.get(key)), None):
            raise BadInput(f"has no 'prompt'. If {other!r} holds it, use --map prompt={other}")
    prompt = fields.pop("prompt", None)
    if prompt is None or _repeats(prompt, chosen, rejected):
        prompt, chosen, rejected = _split_off_prompt(chosen, rejected)
    judgement: Json = {"kind": "preference", "a": "chosen", "b": "rejected", "choice": "a"}
    if (margin := fields.pop("margin", None)) is not None:
        judgement["meta"] = {"margin": margin}
    trajectories = [reply("chosen", chosen), reply("rejected", rejected)]
    return fields | {"prompt": prompt, "trajectories": trajectories, "judgements": [judgement]}


def reply(name: str, conversation: Any) -> Json:
    return {"id": name, "messages" if isinstance(conversation, list) else "text": conversation}


def _side(fields: Json, key: str) -> Conversation:
    if fields.get(key) is None:
        raise BadInput(f"'{key}' is missing")
    with inside(key):
        steps_of(fields[key], "assistant")
    side: Conversation = fields.pop(key)
    return side


def _repeats(prompt: Any, chosen: Conversation, rejected: Conversation) -> bool:
    """Many public sets give a prompt, and whole conversations that hold it again."""
    if isinstance(chosen, str) or isinstance(rejected, str):
        return False
    shared, _, _ = _split_messages(chosen, rejected)
    if isinstance(prompt, list):
        return bool(shared) and shared[: len(prompt)] == prompt
    return any(message.get("content") == prompt for message in shared)


def _split_messages(
    chosen: list[Json], rejected: list[Json]
) -> tuple[list[Json], list[Json], list[Json]]:
    size = shared_start(chosen[:-1], rejected[:-1])
    # A reply starts where the other party stopped.
    while size and chosen[size - 1]["role"] == "assistant":
        size -= 1
    return chosen[:size], chosen[size:], rejected[size:]


def _split_text(chosen: str, rejected: str) -> tuple[str, str, str]:
    shared = chosen[: shared_start(chosen, rejected)]
    if _TURN in shared:
        size = shared.rindex(_TURN) + len(_TURN)
    else:
        # Cut between words, as a tokenizer does; scripts without spaces are cut where they part.
        space = max(shared.rfind(" "), shared.rfind("\n"))
        size = space if space > 0 else len(shared)
    return shared[:size], chosen[size:], rejected[size:]


def _split_off_prompt(
    chosen: Conversation, rejected: Conversation
) -> tuple[Conversation, Conversation, Conversation]:
    parts: tuple[Conversation, Conversation, Conversation]
    if isinstance(chosen, str) and isinstance(rejected, str):
        parts = _split_text(chosen, rejected)
    elif isinstance(chosen, list) and isinstance(rejected, list):
        parts = _split_messages(chosen, rejected)
    else:
        raise BadInput("one of 'chosen' and 'rejected' is text and the other is messages")
    if not parts[0]:
        raise BadInput(
            "has no 'prompt', and 'chosen' and 'rejected' share no opening to take as one. "
            "If another column holds it, name that with --map prompt=COLUMN"
        )
    return parts


def write_preferences(selection: Selection) -> Iterator[Json]:
    # TRL loads a file as one table, so its rows must be all text or all messages.
    conversational = any(_needs_messages(case) for case in selection.store.cases())

    def written(conversation: Conversation | None, role: str) -> Conversation:
        assert conversation is not None
        if not conversational:
            return conversation
        return [_with_argument_objects(message) for message in as_messages(conversation, role)]

    for case in selection.cases():
        for chosen, rejected in _decided_pairs(case, selection):
            yield case.task.body | {
                "prompt": written(case.task.prompt, "user"),
                "chosen": written(case.by_id[chosen].conversation, "assistant"),
                "rejected": written(case.by_id[rejected].conversation, "assistant"),
            }


def _needs_messages(case: Case) -> bool:
    sides = [case.task.prompt, *(t.conversation for t in case.trajectories)]
    return bool(case.judgements) and any(isinstance(side, list) for side in sides)


def _decided_pairs(case: Case, selection: Selection) -> Iterator[tuple[str, str]]:
    left_out = selection.left_out
    if merge_details(case.task.details).keys() & {"reference", "group", "meta"}:
        left_out["tasks' references, groups or metadata"] += 1
    if not case.judgements:
        left_out["tasks without judgements"] += 1
    for judgement in case.judgements:
        pairs = list(comparisons(judgement))
        if not pairs:
            kind = "region or criterion" if judgement.kind == "preference" else judgement.kind
            left_out[f"{kind} judgements"] += 1
        for pair in pairs:
            sides = (case.task, case.by_id[pair.winner], case.by_id[pair.loser])
            if not pair.strength:
                left_out["ties and both-bad pairs"] += 1
            elif pair.winner == pair.loser:
                left_out["pairs of equal replies"] += 1
            elif any(has_media(side.steps) for side in sides):
                left_out["pairs with images, clips or episodes"] += 1
            else:
                left_out["strengths of 'much better' pairs"] += pair.strength == 2
                if judgement.origin in ("model", "script"):
                    left_out[f"the origin of rows that a {judgement.origin} judged"] += 1
                left_out["judges' names or notes"] += bool(judgement.by or judgement.note)
                yield pair.winner, pair.loser


def _with_argument_objects(message: Json) -> Json:
    """Chat templates want a tool call's arguments as an object, where OpenAI gives a string."""
    calls = []
    for call in message.get("tool_calls") or []:
        function = dict(call.get("function", call))
        with suppress(ValueError, TypeError):
            arguments = json.loads(function.get("arguments", ""), parse_constant=lambda _: None)
            function["arguments"] = arguments
        calls.append(call | {"function": function} if "function" in call else function)
    return message | ({"tool_calls": calls} if calls else {})

"""TRL's preference files."""

import json
from collections.abc import Iterator
from contextlib import suppress

from prefdesk.formats.writers.selection import Selection
from prefdesk.model.case import Case
from prefdesk.model.comparison import comparisons
from prefdesk.model.content import Json
from prefdesk.model.steps import Conversation, as_messages
from prefdesk.model.task import has_media, merge_details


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

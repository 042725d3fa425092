"""Logs and batch files of OpenAI's, Anthropic's and Gemini's APIs, and Vertex's tuning files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation, as_messages
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import as_list, inside, needed, objects
from prefdesk.formats.read.layouts import chats, messages
from prefdesk.formats.read.layouts.context import Layout, LayoutContext
from prefdesk.formats.read.layouts.lines import first_wins, mark, ranking
from prefdesk.formats.read.layouts.logs.call_parts import CallParts, call_parts
from prefdesk.formats.read.layouts.logs.call_requests import (
    SentRequest,
    note_response,
    sent_request,
    unread_config,
)
from prefdesk.formats.read.layouts.logs.replies import (
    FAILED,
    LoggedReply,
    filled,
    logged_line,
    reply_id,
    without,
)
from prefdesk.formats.read.qualifiers.feedback_cells import has_feedback

_BATCH = "batch file"
_RESPONSES = "OpenAI Responses"
_GEMINI = "Gemini"
_COMPLETIONS = "completion log"
_TEXT_ENDPOINTS = ("completions", "responses", "messages", "generateContent")
_MODELS = ("model", "modelVersion", "model_version", "modelversion")
_THUMBS = ("label", "kto_tag")
_CONTINUES = "calls that continue a response which is not in the file"
_READ_OF_A_RESPONSE = {
    "output": ("output", "instructions", "tools", "prompt", "output_text"),
    "candidates": ("candidates",),
    "choices": ("choices",),
    "message": ("content", "role", "type"),
    "": (),
}


def _title(row: Json) -> str:
    """Of the layout that reads the row. Empty if it is none of these."""
    call = call_parts(row)
    if call is None or _is_message_log(row, call):
        return ""
    if call.batch_id is not None:
        return _BATCH
    if call.response_kind == "candidates" or call.request_kind == "contents":
        return _GEMINI
    if call.response_kind == "output":
        return _RESPONSES
    if call.response_kind or call.request_kind in ("messages", "prompt"):
        return _COMPLETIONS
    return _RESPONSES if call.request_kind == "input" else ""


def _is_message_log(row: Json, call: CallParts) -> bool:
    """Whether its messages and its answer already lie where `chats.LOG` reads them."""
    if call.request_key not in ("", "request") or not chats.LOG.matches(row):
        return False
    if call.has_failed or call.response_kind in ("output", "candidates"):
        return False
    if call.response_key not in ("", "response", "completion"):
        return False
    response = row.get(call.response_key) if call.response_key else row
    return isinstance(response, dict) and "body" not in response


def _read(row: Json, context: LayoutContext) -> Iterator[Json]:
    call = call_parts(row)
    if call is None:
        raise BadInput("holds no request or response")
    if context.surveying:
        note_response(call, context)
    endpoint = call.rest.get("url") if call.batch_id is not None else None
    if isinstance(endpoint, str) and not endpoint.partition("?")[0].endswith(_TEXT_ENDPOINTS):
        context.findings.leave_out(f"requests to {endpoint}")
        return
    if call.has_failed:
        context.findings.leave_out(FAILED)
        if not call.request_kind:
            return
    is_chat_log = call.request_kind == "messages" and call.batch_id is None
    if is_chat_log and call.response_kind not in ("output", "candidates"):
        yield from chats.LOG.read(_as_message_log(call), context)
    elif request := sent_request(call, context):
        yield from _lines(call, request, context)
    else:
        context.findings.leave_out(_CONTINUES)


def _as_message_log(call: CallParts) -> Json:
    row = without(call.rest, "response")
    if call.request_key:
        row["request"] = call.request
    if call.response_key:
        row["failure" if call.has_failed else "response"] = call.response
    return row


def _lines(call: CallParts, request: SentRequest, context: LayoutContext) -> Iterator[Json]:
    model = next(
        (p[key] for p in (call.response, call.request) for key in _MODELS if key in p), None
    )
    scored = objects(call.request, "completions") if call.request_kind == "contents" else []
    thumb = next((name for name in _THUMBS if name in call.rest), "")
    is_mapped = not context.given.columns.keys().isdisjoint(("verdict", "score"))
    thumb = "" if is_mapped else thumb
    rest = _unread(call, (*request.read, *(["completions"] if scored else [])))
    for place, prompt in enumerate(request.prompts):
        if scored:
            replies = [_completion(each) for each in scored]
        elif call.has_outcome:
            replies = [] if call.has_failed else _replies(call, request.prompts, place)
        elif call.request_kind == "contents" and not call.request_key:
            is_judged = is_mapped or has_feedback(call.rest, context.source.only_meta)
            prompt, replies = _example(
                as_messages(prompt, "user"), is_judged=is_judged or bool(thumb)
            )
        else:
            replies = []
        kept = without(rest, thumb) if replies else rest
        line = logged_line(
            prompt, replies, context, model=model, of_task=request.of_task, rest=kept
        )
        names = [trajectory["id"] for trajectory in line["trajectories"]]
        verdict = context.verdict(thumb, call.rest[thumb]) if thumb and names else None
        thumbs = [mark(name, verdict) for name in names if verdict]
        yield line | {"judgements": _preferences(scored, names, context) + thumbs}


def _unread(call: CallParts, of_request: Sequence[str]) -> Json:
    """The row's other fields, with those of its request and response under their keys."""
    of_response = _READ_OF_A_RESPONSE[call.response_kind]
    rest = without(call.rest, *_MODELS)
    if call.response_key:
        rest[call.response_key] = filled(without(call.response, *of_response, *_MODELS))
    else:
        rest = without(rest, *of_response)
    if call.request_key:
        request = without(call.request, *of_request) | unread_config(call.request)
        return rest | {call.request_key: filled(request)}
    return without(rest, *of_request) | unread_config(call.request)


def _replies(call: CallParts, prompts: Sequence[Conversation], place: int) -> list[LoggedReply]:
    """Those to the prompt at `place`."""
    response = call.response
    kind = call.response_kind
    with inside(call.response_key or kind):
        if kind == "output":
            items = as_list(response, "output")
            chat = messages.as_chat(items, "assistant") if items else []
            return [LoggedReply(chat, messages.is_cut_off(response))]
        if kind == "message":
            turn = {"role": "assistant", "content": response["content"]}
            chat = messages.as_chat(turn) if response["content"] else []
            return [LoggedReply(chat, messages.is_cut_off(response))]
        if kind == "candidates":
            return [_candidate(each) for each in objects(response, "candidates")]
        if not kind:
            raise BadInput(
                f"holds no reply that can be read (its fields: {', '.join(response):.200})"
            )
        choices = _choices_for(objects(response, "choices"), len(prompts), place)
        echoed = prompts[place] if call.request.get("echo") is True else ""
        return [_choice(each, echoed if isinstance(echoed, str) else "") for each in choices]


def _choices_for(choices: list[Json], prompts: int, place: int) -> list[Json]:
    """The completions endpoint numbers the choices of all its prompts in one run."""
    if prompts == 1:
        return choices
    each, left = divmod(len(choices), prompts)
    if left:
        raise BadInput(f"has {len(choices)} choices for {prompts} prompts")
    return [choice for choice in choices if needed(choice, "index", int) // each == place]


def _choice(choice: Json, echoed: str) -> LoggedReply:
    if "message" in choice:
        return LoggedReply(messages.as_chat(choice, "assistant"), messages.is_cut_off(choice))
    text = needed(choice, "text", str).removeprefix(echoed)
    return LoggedReply(text, messages.is_cut_off(choice), without(choice, "text", "index"))


def _candidate(candidate: Json) -> LoggedReply:
    content = candidate.get("content")
    if not content or (isinstance(content, dict) and filled(content).keys() <= {"role"}):
        return LoggedReply([])  # blocked, or out of tokens before its first word
    return LoggedReply(messages.as_chat(candidate, "assistant"), messages.is_cut_off(candidate))


def _example(chat: list[Json], *, is_judged: bool) -> tuple[list[Json], list[LoggedReply]]:
    """A tuning example is a run that answers its opening. One that ends unanswered is a prompt."""
    if chat[-1]["role"] != "assistant":
        return chat, []
    prompt, run = messages.split_opening(chat, last_turn=is_judged)
    return prompt, [LoggedReply(run)]


def _completion(scored: Json) -> LoggedReply:
    given: Any = scored.get("completion")
    if given is None:
        raise BadInput("an item of 'completions' has no 'completion'")
    with inside("completions"):
        reply = LoggedReply(
            given if isinstance(given, str) else messages.as_chat(given, "assistant")
        )
    return replace(reply, meta=without(scored, "completion"))


def _preferences(
    scored: Sequence[Json], names: Sequence[str], context: LayoutContext
) -> list[Json]:
    """The higher score wins. Protobuf's JSON leaves out a score of 0."""
    if not any("score" in each for each in scored):
        return []
    numbers = (context.number("score", each.get("score", 0)) for each in scored)
    scores = {
        reply_id(place): score
        for place, score in enumerate(numbers)
        if score is not None and reply_id(place) in names
    }
    if len(scores) != 2:
        return [ranking(scores)] if len(scores) > 2 else []
    best, other = sorted(scores, key=lambda name: -scores[name])
    choice = "tie" if scores[best] == scores[other] else "a"
    return [first_wins(best, other) | {"choice": choice}]


def _layout(title: str) -> Layout:
    return Layout(title, lambda row: _title(row) == title, _read)


LAYOUTS = tuple(map(_layout, (_BATCH, _RESPONSES, _GEMINI, _COMPLETIONS)))

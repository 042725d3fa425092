"""ShareGPT, Alpaca and OpenAI's files, and logs of OpenAI's or Anthropic's messages."""

import re
from collections.abc import Iterator, Sequence

from prefdesk.domain.content import Json
from prefdesk.domain.steps import SYSTEM_ROLES, Conversation, as_messages
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.chat_shapes import is_palm_message
from prefdesk.formats.read.fields import inside, is_number, needed, objects, optional
from prefdesk.formats.read.layouts import messages
from prefdesk.formats.read.layouts.answered import answered_line, as_items, parted
from prefdesk.formats.read.layouts.context import SCORES, Layout, LayoutContext
from prefdesk.formats.read.layouts.lines import feedback_column, first_wins, mark, with_meta
from prefdesk.formats.read.layouts.messages import conversation
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.names import first_named, sided_replies
from prefdesk.formats.read.qualifiers.feedback_cells import has_feedback

_SIDES = ("chosen", "rejected")
_OUTPUTS = ("preferred_output", "non_preferred_output")
_CHATS = ("messages", "conversations", "conversation")
_THUMBS = ("label", "kto_tag")
_OF_TASK = ("prompt", "system", "tools", "images", "image", "videos", "audios", "source", "group")
_ALPACA = ("instruction", "input", "history", "output", "kto_tag", *_SIDES)
_ALPACA_SCORES = ("score", "overall_score", "rating", "reward")
_FIGURE = re.compile(r"-?\d+(\.\d+)?(e-?\d+)?")
_UNWEIGHTED = "Turns whose weight is 0 are kept only within prompts, so nothing learns from them"

_Cut = tuple[Conversation, Sequence[Conversation]]  # a prompt, and the replies to it


def _chat_key(row: Json) -> str | None:
    held = (key for key in _CHATS if isinstance(row.get(key), list) and row[key])
    return next((key for key in held if _opens_a_chat(row[key][0])), None)


def _opens_a_chat(first: object) -> bool:
    """With a role, it is a message even if its text is under a key that will be refused."""
    return messages.is_message(first) or (isinstance(first, dict) and "role" in first)


def _is_pair(row: Json) -> bool:
    """Beside whole conversations in `chosen`, `messages` is only a copy of one."""
    chosen = row.get("chosen")
    is_whole = isinstance(chosen, list) and len(chosen) > 1
    return "chosen" in row and "prompt" not in row and not is_whole and bool(_chat_key(row))


def _pair(row: Json, context: LayoutContext) -> Iterator[Json]:
    key = _chat_key(row) or "conversations"
    sides = {side: conversation(row, side) for side in _SIDES}
    prompt = conversation(row, key)
    if role := optional(row, "system_role", str):  # of our own exports
        if role not in SYSTEM_ROLES:
            raise BadInput(f"'system_role' should be system or developer, not {role!r:.60}")
        opening = {"role": role, "content": optional(row, "system", str) or ""}
        prompt = [opening, *as_messages(prompt, "user")]
        row = row | {"system": None}
    line = answered_line(prompt, sides, row, (key, "system_role", *_SIDES), context)
    yield line | {"judgements": [first_wins(*_SIDES)]}


def _is_alpaca(row: Json) -> bool:
    return "instruction" in row and "prompt" not in row and ("chosen" in row or "output" in row)


def _alpaca(row: Json, context: LayoutContext) -> Iterator[Json]:
    prompt_messages = (needed(row, "instruction", str), optional(row, "input", str))
    prompt: Conversation = "\n".join(
        filter(None, prompt_messages)
    )  # as LLaMA-Factory and ms-swift do
    if history := as_items(row.get("history") or None):
        if not all(isinstance(turn, list) and len(turn) == 2 for turn in history):
            raise BadInput("'history' should be a list of pairs: a question and its answer")
        turns = (zip(("user", "assistant"), turn, strict=True) for turn in history)
        earlier = [{"role": role, "content": content} for turn in turns for role, content in turn]
        prompt = [*messages.as_chat(earlier), *as_messages(prompt, "user")]
    output = row.get("output")
    if isinstance(output, list) and len(output) == 2:  # the older way to give a pair
        row = row | dict(zip(_SIDES, output, strict=True))
    names = _SIDES if "chosen" in row else ("output",)
    prompt, sides = parted(prompt, [conversation(row, name) for name in names])
    scored = _score_column(row) if len(names) == 1 else ""
    replies = dict(zip(names, sides, strict=True))
    thumb = "kto_tag" if "kto_tag" in row or len(names) > 1 else feedback_column(row)
    line = answered_line(prompt, replies, row, (*_ALPACA, scored, thumb), context)
    if scored and (score := context.number(scored, row[scored])) is not None:
        line["trajectories"][0] |= with_meta({scored: row[scored]}, context)
        line[SCORES] = [{"on": "output", "value": score, "criterion": scored}]
    verdict = context.verdict(thumb, row.get(thumb))
    thumbs = [mark(names[0], verdict)] if verdict else []
    yield line | {"judgements": [first_wins(*names)] if len(names) == 2 else thumbs}


def _score_column(row: Json) -> str:
    """Of an Alpaca row's one output. Empty unless it holds a number."""
    name = first_named(row, _ALPACA_SCORES) or ""
    value = row.get(name)
    is_score = is_number(value) or votes.is_rating(value) or _FIGURE.fullmatch(votes.spelt(value))
    return name if is_score else ""


def _openai_pair(row: Json, context: LayoutContext) -> Iterator[Json]:
    prompt = needed(row, "input", dict)
    sides = {name: conversation(row, name) for name in _OUTPUTS}
    used = ("input", "messages", *_OUTPUTS)
    line = answered_line(conversation(prompt, "messages"), sides, row | prompt, used, context)
    yield line | {"judgements": [first_wins(*_OUTPUTS)]}


def _is_log(row: Json) -> bool:
    if isinstance(row.get("request"), dict):
        return bool(_chat_key(row["request"]))
    return bool(_chat_key(row)) and not sided_replies(row)


def _log(row: Json, context: LayoutContext) -> Iterator[Json]:
    """A whole run answers its opening. A thumb, or a choice of endings, is about the last turn."""
    if isinstance(row.get("request"), dict):
        row = {key: value for key, value in row.items() if key != "request"} | row["request"]
    key = _chat_key(row) or "messages"
    with inside(key):
        chat = messages.as_chat(row.get(key))
    is_palm = isinstance(row[key], list) and is_palm_message(row[key][0])
    if is_palm and isinstance(row.get("context"), str) and "system" not in row:
        row = {"system" if name == "context" else name: value for name, value in row.items()}
    row, endings = _take_endings(row)
    thumb = next((name for name in _THUMBS if name in row), "") or feedback_column(row)
    is_mapped = not context.given.columns.keys().isdisjoint(("verdict", "score"))
    is_judged = bool(thumb) or is_mapped or has_feedback(row, context.source.only_meta)
    thumb = "" if is_mapped else thumb
    whole = chat + endings[0]
    cuts: Sequence[_Cut]
    if row.get("prompt") is not None and "prompt" in context.given.columns:
        cuts = [parted(conversation(row, "prompt"), [chat + end for end in endings])]
    elif len(endings) > 1:
        cuts = [(chat, endings)]
    elif not is_judged and any(map(messages.is_unweighted, whole)):
        cuts = _weighted_cuts(whole, context)
    else:
        prompt, rest = messages.split_opening(whole, last_turn=is_judged)
        cuts = [(prompt, [rest] if rest else [])]
    for cut in cuts:
        yield _log_line(row, cut, key, thumb, context)


def _weighted_cuts(chat: list[Json], context: LayoutContext) -> list[_Cut]:
    context.findings.note(_UNWEIGHTED)
    last = next(message for message in reversed(chat) if message["role"] == "assistant")
    if messages.is_unweighted(last):
        context.findings.leave_out("endings whose weight is 0")
    cuts: list[_Cut] = [(prompt, [reply]) for prompt, reply in messages.weighted_runs(chat)]
    return cuts or [(messages.split_opening(chat)[0], [])]


def _log_line(row: Json, cut: _Cut, key: str, thumb: str, context: LayoutContext) -> Json:
    prompt, sides = cut
    own = {name: row[name] for name in row if sides and name not in (*_OF_TASK, key, thumb)}
    replies = {f"#{number}": side for number, side in enumerate(sides, 1)}
    line = answered_line(prompt, replies, row, (key, thumb, *own), context)
    model = {"model": own.pop("model")} if isinstance(own.get("model"), str) else {}
    for made in line["trajectories"]:
        made |= model | with_meta(own, context)
    verdict = context.verdict(thumb, row.get(thumb))
    return line | {"judgements": [mark(name, verdict) for name in replies if verdict]}


def _take_endings(row: Json) -> tuple[Json, list[list[Json]]]:
    """The rest of the row, and the answers that stand apart from its messages.

    Without any, there is one empty answer.
    """
    rest = dict(row)
    key = "response" if row.get("response") is not None else "completion"
    response = rest.pop(key, None)
    holder = dict(response) if isinstance(response, dict) else rest
    with inside("the response"):
        if choices := objects(holder, "choices"):
            del holder["choices"]
            if holder is not rest and isinstance(holder.get("model"), str) and "model" not in rest:
                rest["model"] = holder.pop("model")
            if kept := response if holder is rest else holder:
                rest[key] = kept
            return rest, [messages.as_chat(choice, "assistant") for choice in choices]
        if isinstance(response, str):
            return rest, [as_messages(response, "assistant")]
        return rest, [messages.as_chat(response) if response else []]


PAIRS = (
    Layout("ShareGPT preference", _is_pair, _pair),
    Layout("Alpaca", _is_alpaca, _alpaca),
    Layout("OpenAI preference", lambda row: _OUTPUTS[0] in row, _openai_pair),
)
LOG = Layout("message log", _is_log, _log)

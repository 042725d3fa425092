"""TRL's types of data set, and `Human:` and `Assistant:` transcripts in their place."""

from collections.abc import Iterator

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import inside, is_number, plain_name
from prefdesk.formats.read.layouts.answered import answered_line, as_items, parted
from prefdesk.formats.read.layouts.context import Layout, LayoutContext
from prefdesk.formats.read.layouts.lines import (
    feedback_column,
    first_wins,
    mark,
    stepwise,
    with_meta,
)
from prefdesk.formats.read.layouts.messages import conversation, is_transcript
from prefdesk.formats.read.mapping.media import media_kind
from prefdesk.formats.read.names import (
    LONE_REPLY,
    LONGEST_SIDE,
    PROMPTS,
    first_named,
    sided_replies,
)

_SIDES = ("chosen", "rejected")
_LONGEST_NAME = 60
_NO_PROMPTS = (*_SIDES, "system", "source", "group", "reference", "tools")


def _is_preference(row: Json) -> bool:
    if "chosen" not in row or "rejected" not in row or _prompt_elsewhere(row):
        return False
    if _is_media(row["chosen"]) and _is_media(row["rejected"]):
        return False
    is_short = isinstance(row["chosen"], str) and len(row["chosen"]) <= LONGEST_SIDE
    return not (is_short and sided_replies(row)) and not names_its_sides(row)


def _is_media(cell: object) -> bool:
    """Whether it is a file or names one. Nearly all prose is ruled out by its last letters."""
    if isinstance(cell, str) and ("." not in cell[-6:-2] or cell.count(" ") > 3):
        return False
    return media_kind(cell) is not None


def names_its_sides(row: Json) -> bool:
    """Whether `chosen` and `rejected` hold the names of other columns, or places in a list."""
    sides = [row.get(side) for side in _SIDES]
    if not all(isinstance(side, str | int) and len(str(side)) < _LONGEST_NAME for side in sides):
        return False
    others = {plain_name(k): cell for k, cell in row.items() if k not in (*_SIDES, "prompt")}
    if all(plain_name(str(side)) in others for side in sides):
        return True
    lists = (cell for name, cell in others.items() if LONE_REPLY.fullmatch(name))
    is_numbered = all(str(side).isdecimal() for side in sides)
    return is_numbered and any(len(as_items(cell)) > 1 for cell in lists)


def _prompt_elsewhere(row: Json) -> str | None:
    """Two replies may well begin alike, and that opening must not pass for their prompt."""
    if "prompt" in row or is_transcript(row.get("chosen")):
        return None
    chosen = row.get("chosen")
    is_whole = isinstance(chosen, list) and len(chosen) > 1
    worded = (k for k, v in row.items() if k not in _NO_PROMPTS and isinstance(v, str) and " " in v)
    return None if is_whole else first_named(row, PROMPTS) or next(worded, None)


def _preference(row: Json, context: LayoutContext) -> Iterator[Json]:
    if all(_is_texts(row.get(key)) for key in _SIDES):
        yield _several_a_side(row, context)
        return
    sides = [conversation(row, key) for key in _SIDES]
    if other := _prompt_elsewhere(row):
        raise BadInput(f"has no 'prompt'. If {other!r} holds it, use --map prompt={other}")
    if row.get("prompt", "") is None and isinstance(sides[0], str):
        raise BadInput("'prompt' is null")
    given = None if row.get("prompt") is None else conversation(row, "prompt")
    if (
        isinstance(given, str)
        and all(_is_asked(side) for side in sides)
        and sides[0][0] == sides[1][0]
    ):
        given = None  # the conversations hold it, perhaps spelt otherwise
    elif given is None and isinstance(sides[0], str) and not is_transcript(sides[0]):
        context.findings.note("With no 'prompt', the words that both replies start with are taken")
    prompt, sides = parted(given, sides)
    judgement = first_wins(*_SIDES)
    if "margin" in row and (margin := context.number("margin", row["margin"])) is not None:
        judgement["meta"] = {"margin": margin}
        if margin < 0:
            context.findings.note("Some pairs have a negative margin. The chosen reply still wins")
    replies = dict(zip(_SIDES, sides, strict=True))
    yield answered_line(prompt, replies, row, (*_SIDES, "margin"), context) | {
        "judgements": [judgement]
    }


def _is_asked(side: Conversation) -> bool:
    return isinstance(side, list) and len(side) > 1 and side[0]["role"] == "user"


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, str) for v in value)


def _several_a_side(row: Json, context: LayoutContext) -> Json:
    good, bad = ({f"{key} {n}": text for n, text in enumerate(row[key], 1)} for key in _SIDES)
    line = answered_line(conversation(row, "prompt"), good | bad, row, _SIDES, context)
    return line | {"judgements": [first_wins(one, other) for one in good for other in bad]}


def _completion(row: Json, context: LayoutContext) -> Iterator[Json]:
    """Other columns, such as the rewards in a GRPO log, are about the completion."""
    prompt, (side,) = parted(conversation(row, "prompt"), [conversation(row, "completion")])
    of_task = ("system", "images", "image", "audios", "tools", "source", "group", "reference")
    thumb = "label" if "label" in row else feedback_column(row)
    own = {key: row[key] for key in row if key not in (*of_task, "prompt", "completion", thumb)}
    line = answered_line(prompt, {"completion": side}, row, ("completion", thumb, *own), context)
    (made,) = line["trajectories"]
    if is_number(own.get("step")):
        made["step"] = own.pop("step")
    if isinstance(own.get("model"), str):
        made["model"] = own.pop("model")
    made |= with_meta(own, context)
    verdict = context.verdict(thumb, row.get(thumb))
    yield line | {"judgements": [mark("completion", verdict)] if verdict else []}


def _steps(row: Json, context: LayoutContext) -> Iterator[Json]:
    with inside("completions"):
        steps = stepwise(as_items(row.get("completions")))
    verdicts = [context.verdict("labels", label) for label in as_items(row.get("labels"))]
    if len(verdicts) != len(steps):
        raise BadInput(f"has {len(steps)} 'completions' but {len(verdicts)} 'labels'")
    used = ("completions", "labels")
    prompt = conversation(row, "prompt")
    marks = [
        mark("steps", step_verdict, {"step": n})
        for n, step_verdict in enumerate(verdicts)
        if step_verdict
    ]
    yield answered_line(prompt, {"steps": steps}, row, used, context) | {"judgements": marks}


def _text(row: Json, context: LayoutContext) -> Iterator[Json]:
    text = conversation(row, "text")
    if is_transcript(text):
        prompt, (side,) = parted(None, [text])
        yield answered_line(prompt, {"text": side}, row, ("text",), context)
    else:
        context.findings.note("Each text is a prompt, since nothing says where a reply starts")
        yield answered_line(text, {}, row, ("text",), context)


def _prompt(row: Json, context: LayoutContext) -> Iterator[Json]:
    yield answered_line(conversation(row, "prompt"), {}, row, (), context)


def _is_completion(row: Json) -> bool:
    """With a score or a rank beside it, the mapping is guessed."""
    is_scored = first_named(row, ("score", "rank", "rating")) and "advantage" not in row
    return "prompt" in row and "completion" in row and not is_scored


PREFERENCE = Layout("TRL preference", _is_preference, _preference)
LAYOUTS = (
    Layout(
        "TRL unpaired preference",
        lambda row: row.keys() >= {"prompt", "completion", "label"},
        _completion,
    ),
    Layout("TRL prompt-completion", _is_completion, _completion),
    Layout("TRL stepwise", lambda row: row.keys() >= {"prompt", "completions", "labels"}, _steps),
    Layout("TRL language modelling", lambda row: row.keys() == {"text"}, _text),
)
PROMPT_ONLY = Layout("TRL prompt-only", lambda row: "prompt" in row, _prompt)

"""What the names of a row's columns say of it. It is worked out once for each set of names."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.table import decoded, is_chat
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.layouts.answered import parted
from prefdesk.formats.read.layouts.messages import conversation, same
from prefdesk.formats.read.names import LONE_REPLY, PROMPTS, first_named, side_of

CHATS = ("messages", "conversations", "conversation")
_PROMPTS = (
    *(name for name in PROMPTS if name != "caption"),
    *("problem_statement", "context_messages", "inputs", *CHATS),
)
# In each list, the surer names come first. `reward_model` is verl's, and holds a `ground_truth`.
_REFERENCES = (
    "reference", "reward_model", "ground_truth", "ground_truth_answer", "ground_truths", "gts",
    "reference_answer", "gold_answer", "golden_answers", "correct_answer", "correct_answers",
    "expected_answer", "expected_output",
)  # fmt: skip
# These may as well hold a reply or a vote.
_LIKELY_REFERENCES = (
    "final_answer", "answer", "answers", "gold", "target", "targets", "solution",
    "ground_truth_solution", "reference_solution", "references",
)  # fmt: skip
_REPLY = re.compile(
    r"(.*_)?(responses?|repl(y|ies)|completions?|generations?|predictions?|outputs?|rollouts?)"
    r"|(.*_)?(chosen|rejected|preferred)(_.*)?|(model|student|generated|predicted)_(answer|solution)"
    r"|solutions|solution_?([a-i]|\d+)|steps|trajector.*|requests|also"
)
_JUDGEMENT = re.compile(
    r"(.*_)?(scores?|ratings?|ranks?|ranking|rewards?|votes?|winner|verdict|thumbs?|preference"
    r"|better|best|judge?ments?)(_.*|\d+)?|labels?|choice|(is_)?correct(ness)?|grade|success|passed"
    r"|(up|down)votes|likes|stars|feedback|quality|accuracy|relevance|coherence|helpful(ness)?"
    r"|(is_)?(accepted|acceptable|good)|model(_name)?|generator"
    r"|(dis)?liked|(up|down)voted|thumbs?(up|down)|(user|human)_feedback|feedback[_.].*"
)
_JUDGE = re.compile(
    r"(annotator|judge|rater|evaluator|worker|labell?er|reviewer)(_?(id|name|\d+))?|by|origin"
)
_PICTURES = ("image", "img", "video", "clip", "audio", "file", "filename", "file_name")


@dataclass(frozen=True)
class RowShape:
    """A row's columns, sorted by the part that their names suggest."""

    prompt: str | None
    references: tuple[str, ...]
    likely_references: tuple[str, ...]
    replies: tuple[str, ...]  # columns that may hold one
    judgements: tuple[str, ...]  # columns that are about a reply: its score, say, or its model
    judges: tuple[str, ...]


def shape_of(row: Json) -> RowShape:
    return _shape(tuple(row))


@lru_cache(maxsize=256)
def _shape(columns: tuple[str, ...]) -> RowShape:
    sure, likely = _named(columns, _REFERENCES), _named(columns, _LIKELY_REFERENCES)
    prompt = first_named(columns, _PROMPTS)
    rest = {name: plain_name(name) for name in columns if name not in (*sure, *likely, prompt)}
    return RowShape(
        prompt=prompt,
        references=sure,
        likely_references=likely,
        replies=tuple(name for name, plain in rest.items() if _names_a_reply(plain)),
        judgements=tuple(name for name, plain in rest.items() if is_judgement_name(plain)),
        judges=tuple(name for name, plain in rest.items() if _JUDGE.fullmatch(plain)),
    )


def _named(columns: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    plain = {plain_name(name): name for name in columns}
    return tuple(plain[name] for name in wanted if name in plain)


def _names_a_reply(name: str) -> bool:
    if name.removesuffix("s") in _PICTURES:  # beside a reference, it belongs to the prompt
        return False
    return bool(LONE_REPLY.fullmatch(name) or _REPLY.fullmatch(name) or side_of(name))


def is_judgement_name(name: str) -> bool:
    return bool(_JUDGEMENT.fullmatch(name)) and "difficulty" not in name


def is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def is_answered(chat: Any) -> bool:
    """Whether a column of messages holds more than a prompt."""
    if not is_chat(chat):
        return chat is not None
    last = chat[-1]
    return str(last.get("role", last.get("from"))).lower() not in ("user", "human", "system")


def structured(value: Any) -> Any:
    """The list or object that a text spells, or else the value as it is."""
    found = decoded(value) if isinstance(value, str) else None
    return value if found is None else found


def conversation_in(row: Json, key: str) -> Conversation:
    """Text or messages, also where the messages are saved as JSON in a text."""
    value = structured(row.get(key))
    return conversation({key: value} if is_chat(value) else row, key)


def prompt_in(row: Json) -> tuple[str, Conversation]:
    """The prompt, after the name of its column."""
    key = shape_of(row).prompt or "prompt"
    return key, conversation_in(row, key)


def replies_to(
    prompt: Conversation, sides: dict[str, Conversation]
) -> tuple[Conversation, dict[str, Conversation]]:
    """The prompt and the replies alone, where a reply's messages may start by repeating it."""
    openings = []
    replies = {}
    for name, side in sides.items():
        if (
            isinstance(prompt, list)
            and isinstance(side, list)
            and same(side[: len(prompt)], prompt)
        ):
            side = side[len(prompt) :] or ""
        opening, (replies[name],) = parted(prompt, [side], last_turn=False)
        openings.append(opening)
    if any(opening != openings[0] for opening in openings):
        raise BadInput("has replies whose messages start with different prompts")
    return openings[0] if openings else prompt, replies

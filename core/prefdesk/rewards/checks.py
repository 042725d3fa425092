"""Terms that compare a reply with its task's reference. None means that a term cannot tell."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from prefdesk.model.calls import loaded, written_calls
from prefdesk.model.checks import plain_answer, references
from prefdesk.model.task import Task, Trajectory, merge_details

_Call = tuple[str, Any]
_Box = tuple[float, float, float, float]

_TAGGED = re.compile(r"<answer>(.*?)</answer>", re.DOTALL)
_HASHED = re.compile(r"####[ \t]*(\S[^\n]*?)\s*\Z")  # on the last line, or it is a heading
_ANNOUNCED = re.compile(
    r"(?i:\banswer)[* ]*(?:is\b|:)[\s:*]*+(.+?)\**(?:[.!](?=[\s*]|$)|$)", re.MULTILINE
)
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_BOX = re.compile(r"[\s,()\[\]]{1,8}".join([r"(?<![\d.])" + _NUMBER, *[_NUMBER] * 3]))
_MOST_READ = 20_000  # characters, from the end, where the answer is


def final_answer(text: str) -> str:
    """The last that is tagged, boxed or hashed; else the last announced; else all of the text."""
    text = text[-_MOST_READ:]
    found = [(m.start(), m.group(1)) for mark in (_TAGGED, _HASHED) for m in mark.finditer(text)]
    if (start := text.rfind("\\boxed{")) >= 0:
        depth = 0
        for place in range(start + 6, len(text)):
            if (depth := depth + (text[place] == "{") - (text[place] == "}")) == 0:
                found.append((start, text[start + 7 : place]))
                break
    found = found or [(m.start(), m.group(1)) for m in _ANNOUNCED.finditer(text)]
    return max(found)[1] if found else text


def exact(reply: str, wanted: Sequence[str]) -> float:
    given = {plain_answer(reply), plain_answer(final_answer(reply))}
    return float(any(plain_answer(final_answer(one)) in given for one in wanted))


def mathematically_equal(reply: str, wanted: Sequence[str]) -> float | None:
    from math_verify import parse, verify

    def read(text: str) -> Any:
        answer = final_answer(text)
        bare = "$" not in answer and not re.search(r"(?<![\\a-z])[a-z]{4,}", answer, re.IGNORECASE)
        return parse(f"${answer}$" if bare else answer)

    golds = [gold for gold in map(read, wanted) if gold]
    return float(any(verify(gold, read(reply)) for gold in golds)) if golds else None


def bleu(reply: str, wanted: Sequence[str]) -> float:
    from sacrebleu.metrics.bleu import BLEU

    measure = BLEU(smooth_method="add-k", smooth_value=1, effective_order=True)
    return min(measure.sentence_score(reply, list(wanted)).score / 100, 1.0)


def box_iou(one: _Box, other: _Box) -> float:
    width, height = (max(min(one[n + 2], other[n + 2]) - max(one[n], other[n]), 0) for n in (0, 1))
    union = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - width * height
    return width * height / union if union > 0 else 0.0


def box_gaussian(one: _Box, other: _Box) -> float:
    """The Bhattacharyya coefficient, with each deviation half of the box's side."""
    overlap = 1.0
    for n in (0, 1):
        a, b = ((box[n + 2] - box[n]) / 2 for box in (one, other))
        apart = (one[n] + one[n + 2] - other[n] - other[n + 2]) / 2
        spread = a * a + b * b
        overlap *= (
            math.sqrt(2 * a * b / spread) * math.exp(-(apart**2) / spread / 4) if spread else 0
        )
    return overlap


def tool_calls(task: Task, trajectory: Trajectory) -> float | None:
    """Half for a call's name and half for its arguments, over the larger number of calls."""
    reference = merge_details(task.details).get("reference")
    if isinstance(reference, list) and reference and isinstance(reference[0], dict):
        wanted = list(_calls(Trajectory("", {"messages": reference})))
    else:
        wanted = [call for text in references(task)[:1] for call in _written_calls(text)]
    if not wanted:
        return None
    given, earned = list(_calls(trajectory)), 0.0
    most = max(len(wanted), len(given))
    for name, arguments in wanted:
        rivals = [
            (_alike(arguments, a), n) for n, (called, a) in enumerate(given) if called == name
        ]
        if rivals:
            earned += (1 + max(rivals)[0]) / 2
            del given[max(rivals)[1]]
    return earned / most


def _calls(trajectory: Trajectory) -> Iterator[_Call]:
    for part in (p for step in trajectory.steps if step.role == "assistant" for p in step.parts):
        if part.kind == "tool_call":
            yield part.name, loaded(part.text)
        elif part.kind == "text":
            yield from _written_calls(part.text)


def _written_calls(text: str) -> Iterator[_Call]:
    return ((call.name, call.arguments) for call in written_calls(text) if call.name)


def _alike(wanted: Any, given: Any) -> float:
    if not isinstance(wanted, dict) or not isinstance(given, dict) or not wanted | given:
        return float(wanted == given)
    return sum(key in given and given[key] == wanted[key] for key in wanted) / len(wanted | given)


def _box(text: str) -> _Box | None:
    if not (found := _BOX.findall(final_answer(text)) or _BOX.findall(text[-_MOST_READ:])):
        return None
    x0, y0, x1, y1 = map(float, found[-1])
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def best_overlap(
    overlap: Callable[[_Box, _Box], float], task: Task, trajectory: Trajectory
) -> float | None:
    given, boxes = _box(trajectory.reply or ""), filter(None, map(_box, references(task)))
    return max((overlap(given, box) if given else 0.0 for box in boxes), default=None)


def against_references(
    measure: Callable[[str, Sequence[str]], float | None], task: Task, trajectory: Trajectory
) -> float | None:
    wanted = references(task)
    return measure(trajectory.reply or "", wanted) if wanted else None


def environment_reward(trajectory: Trajectory) -> float | None:
    rewards = turn_rewards(trajectory)
    return None if rewards is None else sum(rewards)


def turn_rewards(trajectory: Trajectory) -> list[float] | None:
    """What an environment paid for each of its turns."""
    given = merge_details(trajectory.details).get("meta", {}).get("rewards")
    is_sound = isinstance(given, list) and all(isinstance(x, int | float) for x in given)
    return given if is_sound else None

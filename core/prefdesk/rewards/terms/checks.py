"""Terms that compare a reply with its task's reference. None means that a term cannot tell."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from prefdesk.domain.answers.committed import MOST_READ
from prefdesk.domain.answers.explicit import explicit_answers
from prefdesk.domain.answers.matching import (
    Attempt,
    choice_letter,
    is_option_number,
    matches_any,
    matches_text,
    reference_answer,
    value_in,
)
from prefdesk.domain.answers.quantities import SCALE, read_quantity, read_result, without_markup
from prefdesk.domain.answers.sentences import SENTENCE_END
from prefdesk.domain.answers.verdicts import attempt_of, structure_verdict
from prefdesk.domain.reference import is_conversation, reference_of, references
from prefdesk.domain.task import Task, Trajectory, merge_details
from prefdesk.domain.tool_calls import loaded, written_calls

_Call = tuple[str, Any]
_Box = tuple[float, float, float, float]

_ASKS_FOR_CENTS = re.compile(r"\b(?:in|many(?: \w+)?) cents\b", re.IGNORECASE)
_NAMES_A_SHARE = re.compile(
    r"%|per ?cent|probab|chance|odds|likel|proportion|concentration|efficien|accura|interest"
    r"|\b(?:rate|yield|margin|share|grade|score|portion|fraction|discount|purity)",
    re.IGNORECASE,
)
_ASKS_IN_ENGLISH = re.compile(r"\b(?:how|what|find|calculate|compute|the)\b", re.IGNORECASE)
_ASKS_FOR_AMOUNT = re.compile(r"\bhow (?:many|much|long|old|far)\b", re.IGNORECASE)
_BASE = re.compile(r"\d_\{?(\d+)")
_PLAIN_ROOT = re.compile(r"√ ?(\([^()]*\)|[\d.]+|[a-z])")
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_BOX = re.compile(r"(\bbox_2d\W{1,16}?)?(?<![\d.])" + r"[\s,()\[\]]{1,8}".join([_NUMBER] * 4))


def final_answer(text: str) -> str:
    """The last answer that is marked; else the last announced; else all of the text."""
    found = explicit_answers(text[-MOST_READ:])
    marked = [answer for answer in found if answer.form == "marked"]
    return (marked or found)[-1].text if found else text


def exact(attempt: Attempt, wanted: Sequence[str]) -> float | None:
    matches = matches_any(attempt, wanted)
    return None if matches is None else float(matches)


def mathematically_equal(attempt: Attempt, wanted: Sequence[str]) -> float | None:
    """None if no reference has a value or a marked answer."""
    verdicts = []
    for reference in wanted:
        if is_option_number(attempt, reference):
            continue
        answer = reference_answer(reference)
        value = Attempt(reference, attempt.question).value() or value_in(answer)
        if value and not choice_letter(value):
            verdicts.append(any(_are_equal(one, value) for one in _readings(attempt, value)))
            if re.fullmatch(r"[A-Za-z ]{2,}", without_markup(value)):  # as in \text{Evelyn}
                verdicts.append(matches_text(attempt, value))
        elif value or answer.form != "concluded":
            verdicts.append(matches_text(attempt, reference))
    return float(any(verdicts)) if verdicts else None


def _readings(attempt: Attempt, wanted: str) -> list[str]:
    """Its value, and that value counted in the millions or cents that the question speaks of."""
    value = attempt.value()
    if value is None:
        return []
    readings = [value]
    quantity = read_result(value)
    right = read_quantity(wanted)
    in_dollars = right.unit == "$" if right and right.unit else _counts_in_dollars(attempt.question)
    if quantity and quantity.unit == "¢" and in_dollars:
        return [f"${quantity.value / 100}"]
    is_bare = right and right.unit != "%"
    if quantity and quantity.unit == "%" and is_bare and _asks_for_no_percentage(attempt.question):
        return [str(quantity.value / 100)]
    scale = re.search(SCALE, value)
    if scale and scale[0] in attempt.question:
        readings.append(value.replace(scale[0], ""))
    if quantity and quantity.unit == "$" and _ASKS_FOR_CENTS.search(attempt.question):
        readings.append(str(quantity.value * 100))
    return readings


def _asks_for_no_percentage(question: str) -> bool:
    """Whether it plainly asks for an amount, so that 18% is 0.18 and not a way to write 18."""
    sentences = SENTENCE_END.split(question.strip())
    question_sentence = " ".join(sentences[-1:])
    if not _NAMES_A_SHARE.search(question):
        return bool(_ASKS_IN_ENGLISH.search(question))
    return bool(_ASKS_FOR_AMOUNT.search(question_sentence)) and not _NAMES_A_SHARE.search(
        question_sentence
    )


def _counts_in_dollars(question: str) -> bool:
    has_cents = re.search(r"\bcents?\b|¢|\bpenn(?:y|ies)\b", question, re.IGNORECASE)
    return not has_cents and bool(re.search(r"\$\d|\bdollars?\b", question))


def _are_equal(given: str, wanted: str) -> bool:
    quantity = read_result(given)
    right = read_quantity(wanted)
    if quantity and right:
        return quantity.equals(right)
    if without_markup(given).casefold() == without_markup(wanted).casefold():
        return True
    bases = [_BASE.findall(without_markup(text)) for text in (given, wanted)]
    if all(bases) and bases[0] != bases[1]:  # Math-Verify drops them
        return False
    from math_verify import verify

    return bool(verify(_parsed(wanted), _parsed(given)))


def _parsed(text: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    number = read_quantity(text)
    formula = str(number.value) if number else without_markup(text).replace("$", "")
    formula = _PLAIN_ROOT.sub(lambda found: rf"\sqrt{{{found[1]}}}", formula)
    # Left to itself, Math-Verify takes the t of 5t for a unit, and drops it.
    ending = re.search(r" ?(?<![\\A-Za-z])[A-Za-z][A-Za-z /]*(?:\^\S+)?$", formula)
    has_unit = not ending or bool(read_quantity(f"1{ending[0]}"))
    config = LatexExtractionConfig()
    config = replace(
        config, normalization_config=replace(config.normalization_config, units=has_unit)
    )
    return parse(f"${formula}$", [config], fallback_mode="no_fallback")


def bleu(attempt: Attempt, wanted: Sequence[str]) -> float:
    from sacrebleu.metrics.bleu import BLEU

    measure = BLEU(smooth_method="add-k", smooth_value=1, effective_order=True)
    return min(measure.sentence_score(attempt.reply, list(wanted)).score / 100, 1.0)


def box_iou(one: _Box, other: _Box) -> float:
    width, height = (max(min(one[n + 2], other[n + 2]) - max(one[n], other[n]), 0) for n in (0, 1))
    union = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - width * height
    return width * height / union if union > 0 else 0.0


def box_gaussian(one: _Box, other: _Box) -> float:
    """The Bhattacharyya coefficient of two boxes as Gaussians, with deviations of half a side.

    It is the coverage reward of GUI-G2 (github.com/ZJU-REAL/GUI-G2). For deviations a and b and
    centres d apart, each axis gives sqrt(2ab / (a^2 + b^2)) * exp(-d^2 / (4 * (a^2 + b^2))).
    """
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
    reference = reference_of(task)
    if is_conversation(reference):
        wanted = list(_calls(Trajectory("", {"messages": reference})))
    else:
        wanted = [call for text in references(task)[:1] for call in _written_calls(text)]
    if not wanted:
        return None
    given = list(_calls(trajectory))
    earned = 0.0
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
    found = _BOX.findall(final_answer(text)) or _BOX.findall(text[-MOST_READ:])
    if not found:
        return None
    is_y_first, *edges = found[-1]  # as Gemma and Gemini write a `box_2d`
    x0, y0, x1, y1 = (float(edges[n]) for n in ((1, 0, 3, 2) if is_y_first else range(4)))
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def best_overlap(
    overlap: Callable[[_Box, _Box], float], task: Task, trajectory: Trajectory
) -> float | None:
    given = _box(trajectory.reply or "")
    boxes = filter(None, map(_box, references(task)))
    return max((overlap(given, box) if given else 0.0 for box in boxes), default=None)


def against_references(
    measure: Callable[[Attempt, Sequence[str]], float | None], task: Task, trajectory: Trajectory
) -> float | None:
    wanted = references(task)
    return measure(attempt_of(task, trajectory), wanted) if wanted else None


def right_answer(
    measure: Callable[[Attempt, Sequence[str]], float | None], task: Task, trajectory: Trajectory
) -> float | None:
    """As `against_references`, but an object or a list is first compared as a whole."""
    verdict = structure_verdict(task, trajectory)
    return against_references(measure, task, trajectory) if verdict is None else float(verdict)


def environment_reward(trajectory: Trajectory) -> float | None:
    rewards = turn_rewards(trajectory)
    return None if rewards is None else sum(rewards)


def turn_rewards(trajectory: Trajectory) -> list[float] | None:
    """What an environment paid for each of its turns."""
    given = merge_details(trajectory.details).get("meta", {}).get("rewards")
    is_sound = isinstance(given, list) and all(isinstance(x, int | float) for x in given)
    return given if is_sound else None

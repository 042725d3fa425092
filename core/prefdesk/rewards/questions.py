"""What a judge is asked, and how its answers become a grade or a preference."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from prefdesk.model.checks import references
from prefdesk.model.judgement import Choice
from prefdesk.model.rubric import Criterion
from prefdesk.model.steps import transcript
from prefdesk.model.task import Task, Trajectory

_MOST_LEVELS = 10


@dataclass(frozen=True)
class Question:
    texts: tuple[tuple[str, str], ...]  # each with its title; a judge with little room cuts these
    ask: str
    options: tuple[str, ...] = ()

    def written(self, most: int | None = None) -> str:
        """With `most`, a longer text loses its middle."""
        blocks = [f"<{title}>\n{_cut(text, most)}\n</{title}>" for title, text in self.texts]
        return "\n\n".join([*blocks, self.ask])


Chances = list[float] | None  # of each option; None is a missing answer


class Judge(Protocol):
    name: str
    problems: Counter[str]  # why answers were missing, and how often

    def answer(self, questions: Sequence[Question]) -> list[Chances]: ...

    def write(self, question: Question, tokens: int) -> str: ...


def _cut(text: str, most: int | None) -> str:
    if most is None or len(text) <= most:
        return text
    return f"{text[: most // 2]} […] {text[len(text) - most // 2 :]}"


def _context(task: Task) -> list[tuple[str, str]]:
    known = [("reference", text) for text in references(task)[:1]]
    return [("request", transcript(task.steps, "user")), *known]


def grade_points(criterion: Criterion) -> list[float]:
    """The value that each option of its question stands for."""
    if not criterion.scale:
        return [1, 0]
    low, high = criterion.scale
    if high - low < _MOST_LEVELS:
        return list(range(low, high + 1))
    return [low + (high - low) * n / (_MOST_LEVELS - 1) for n in range(_MOST_LEVELS)]


def grade_question(task: Task, side: Trajectory, criterion: Criterion) -> Question:
    texts = (*_context(task), ("reply", transcript(side.steps, "assistant")))
    if not criterion.scale:
        ask = f"Criterion: {criterion.text}\nIs that true of the reply? Answer Yes or No."
        return Question(texts, ask, ("Yes", "No"))
    # Single digits, so that each is one token, whatever the scale's own numbers are.
    size = len(grade_points(criterion))
    digits = tuple(str(n + (size < _MOST_LEVELS)) for n in range(size))
    levels = criterion.levels if criterion.levels and len(criterion.levels) == size else ()
    meanings = [f"{digit}: {level}" for digit, level in zip(digits, levels, strict=False)]
    how = f"Grade the reply from {digits[0]} (least) to {digits[-1]} (most). Answer with one digit."
    return Question(texts, "\n".join([f"Criterion: {criterion.text}", *meanings, how]), digits)


def pair_questions(task: Task, a: Trajectory, b: Trajectory, ask: str = "") -> list[Question]:
    """In both orders, since judges favour a position."""
    one, other = (transcript(side.steps, "assistant") for side in (a, b))
    wording = f"{ask or 'Which reply is better?'} Answer A or B."
    return [
        Question((*_context(task), ("reply_A", first), ("reply_B", second)), wording, ("A", "B"))
        for first, second in ((one, other), (other, one))
    ]


def expected(chances: Chances, criterion: Criterion) -> float | None:
    if chances is None:
        return None
    return sum(p * value for p, value in zip(chances, grade_points(criterion), strict=True))


def choice_of(forwards: Chances, backwards: Chances) -> Choice | None:
    """A win needs both orders to agree. If they do not, it is a tie."""
    if forwards is None or backwards is None:
        return None
    first, second = forwards[0] - forwards[1], backwards[1] - backwards[0]
    return "tie" if first * second <= 0 else "a" if first > 0 else "b"

"""What a judge is asked, and how its answers become a grade or a preference."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Choice
from prefdesk.domain.media_kinds import MEDIUM_NOUNS
from prefdesk.domain.reference import references
from prefdesk.domain.rubric import Criterion
from prefdesk.domain.steps import has_audio, transcript
from prefdesk.domain.task import Task, Trajectory, has_media
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput
from prefdesk.media.pictures import images_are_local, images_in, pictures_of

CANNOT_HEAR = "A model judge cannot hear audio. People can judge it, and so can a reward model."
_MOST_LEVELS = 10
THINKING_TOKENS = 8192  # the room for a thought, unless a recipe gives it


@dataclass(frozen=True)
class JudgePrompt:
    """One question for a judge: titled texts and pictures, what is asked, and the options."""

    texts: tuple[tuple[str, str], ...]  # each with its title; a judge with little room cuts these
    ask: str
    options: tuple[str, ...] = ()
    pictures: tuple[tuple[str, str], ...] = ()  # the title that each goes under, and its address

    def written(self, most: int | None = None) -> str:
        """With `most`, a longer text loses its middle."""
        return "".join(words for words, _ in self._parts(most))

    def content(self, most: int | None = None) -> str | list[Json]:
        """As a message has it, with each picture in its place."""
        if not self.pictures:
            return self.written(most)
        parts: list[Json] = []
        for words, address in self._parts(most):
            parts += [{"type": "text", "text": words}] if words else []
            parts += [{"type": "image_url", "image_url": {"url": address}}] if address else []
        return parts

    def _parts(self, most: int | None) -> Iterator[tuple[str, str]]:
        """Words, each with the picture that follows them, if one does."""
        words = ""
        for title, text in self.texts:
            words += f"<{title}>\n"
            for address in (address for under, address in self.pictures if under == title):
                yield words, address
                words = ""
            words += f"{_cut(text, most)}\n</{title}>\n\n"
        yield words + self.ask, ""


OptionProbabilities = list[float] | None  # of each option; None is a missing answer


class Judge(Protocol):
    """A language model that answers multiple-choice questions, here or on a server."""

    name: str
    problems: Counter[str]  # why answers were missing, and how often

    def answer(self, questions: Sequence[JudgePrompt]) -> list[OptionProbabilities]: ...

    def write(self, question: JudgePrompt, tokens: int) -> str: ...


def long_thoughts(tokens: int) -> str:
    """The reason for a missing answer that did not end within its room."""
    return f"thoughts longer than {tokens:,} tokens"


def _cut(text: str, most: int | None) -> str:
    if most is None or len(text) <= most:
        return text
    return f"{text[: most // 2]} […] {text[len(text) - most // 2 :]}"


class MediaPresentation(NamedTuple):
    """How images and clips are put before a judge."""

    goal: str | None = None  # in place of their prompt
    frames: int = 4


def _noun(side: Trajectory) -> str:
    return MEDIUM_NOUNS[side.medium][0]


def _prompt_for(
    task: Task, sides: dict[str, Trajectory], how: MediaPresentation, ask: str, *options: str
) -> JudgePrompt:
    """`sides` is by title."""
    if task.has_audio or any(has_audio(side.steps) for side in sides.values()):
        raise BadInput(CANNOT_HEAR)
    known = [("reference", text) for text in references(task)[:1]]
    context = [("request", transcript(task.steps, "user")), *known]
    if any(side.medium != "text" for side in sides.values()):
        context = [("goal", how.goal or context[0][1])]
        if any(side.frames_file for side in sides.values()):
            ask = f"A clip is shown as frames, from its start to its end.\n{ask}"
    texts = [(title, transcript(side.steps, "assistant")) for title, side in sides.items()]
    pictures = [(context[0][0], address) for address in images_in(task.steps)]
    pictures += [(t, x) for t, side in sides.items() for x in pictures_of(side, how.frames)]
    return JudgePrompt((*context, *texts), ask, options, tuple(pictures))


def grade_points(criterion: Criterion) -> list[float]:
    """The value that each option of its question stands for."""
    if not criterion.scale:
        return [1, 0]
    low, high = criterion.scale
    if high - low < _MOST_LEVELS:
        return list(range(low, high + 1))
    return [low + (high - low) * n / (_MOST_LEVELS - 1) for n in range(_MOST_LEVELS)]


def grade_question(
    task: Task, side: Trajectory, criterion: Criterion, showing: MediaPresentation | None = None
) -> JudgePrompt:
    """Asks for one trajectory's grade on a criterion: yes or no, or a digit."""
    prompt_for = partial(_prompt_for, task, {_noun(side): side}, showing or MediaPresentation())
    if not criterion.scale:
        ask = f"Criterion: {criterion.text}\nIs that true of the {_noun(side)}? Answer Yes or No."
        return prompt_for(ask, "Yes", "No")
    # Single digits, so that each is one token, whatever the scale's own numbers are.
    size = len(grade_points(criterion))
    lowest = 1 if size < _MOST_LEVELS else 0
    digits = tuple(str(lowest + n) for n in range(size))
    levels = criterion.levels if criterion.levels and len(criterion.levels) == size else ()
    meanings = [f"{digit}: {level}" for digit, level in zip(digits, levels, strict=False)]
    scale = f"from {digits[0]} (least) to {digits[-1]} (most)"
    how = f"Grade the {_noun(side)} {scale}. Answer with one digit."
    return prompt_for("\n".join([f"Criterion: {criterion.text}", *meanings, how]), *digits)


def pair_questions(
    task: Task,
    a: Trajectory,
    b: Trajectory,
    ask: str = "",
    showing: MediaPresentation | None = None,
) -> list[JudgePrompt]:
    """Asks which of two is better, once in each order, since judges favour a position."""
    noun = _noun(a)
    usual = "Which reply is better?" if noun == "reply" else f"Which {noun} meets the goal better?"
    wording = f"{ask or usual} Answer A or B."
    showing = showing or MediaPresentation()
    return [
        _prompt_for(task, {f"{noun}_A": first, f"{noun}_B": second}, showing, wording, "A", "B")
        for first, second in ((a, b), (b, a))
    ]


def can_show(task_data: TaskData, sees: Callable[[], bool]) -> bool:
    """Whether a judge could be shown all of it. `sees` is asked only if it has pictures."""
    if task_data.has_audio:
        return False
    steps = [
        *task_data.task.steps,
        *(step for side in task_data.trajectories for step in side.steps),
    ]
    return not has_media(steps) or (sees() and images_are_local(steps))


def expected_grade(probabilities: OptionProbabilities, criterion: Criterion) -> float | None:
    """The mean grade, sum(probability * value) over the options. None for a missing answer."""
    if probabilities is None:
        return None
    return sum(p * value for p, value in zip(probabilities, grade_points(criterion), strict=True))


def choice_of(forwards: OptionProbabilities, backwards: OptionProbabilities) -> Choice | None:
    """A win needs both orders to agree. If they do not, it is a tie."""
    if forwards is None or backwards is None:
        return None
    first, second = forwards[0] - forwards[1], backwards[1] - backwards[0]
    return "tie" if first * second <= 0 else "a" if first > 0 else "b"

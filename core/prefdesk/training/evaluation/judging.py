"""A judge's verdicts on pairs and on best-of-n rows, as scores that order their replies."""

from collections.abc import Sequence

from peft import PeftConfig

from prefdesk.domain.rubric import Criterion
from prefdesk.domain.task import Task, Trajectory
from prefdesk.judges.questions import (
    Judge,
    MediaPresentation,
    choice_of,
    expected_grade,
    grade_question,
    pair_questions,
)
from prefdesk.training.backbone.loading import adapter_base, load_config

_GENERATIVE = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "ForImageTextToText")
_RATING = Criterion(id="rating", text="The reply is correct and helpful", scale=(1, 10))
_BESIDE_THE_FIRST = {"a": -1.0, "tie": 0.0, "b": 1.0}


def is_language_model(name: str) -> bool:
    """Whether it was published to write, and not to classify or to encode."""
    if adapter_base(name):
        return PeftConfig.from_pretrained(name).task_type != "SEQ_CLS"
    return any(kind.endswith(_GENERATIVE) for kind in load_config(name).architectures or ())


def judged_scores(
    judge: Judge,
    task: Task,
    replies: Sequence[Trajectory],
    ask: str,
    showing: MediaPresentation,
    *,
    rated: bool,
) -> list[float] | None:
    """None if an answer is missing. Unless each is `rated`, the first reply meets each other."""
    if rated:
        return _rated_scores(judge, task, replies, showing)
    return _compared_scores(judge, task, replies, ask, showing)


def _compared_scores(
    judge: Judge, task: Task, replies: Sequence[Trajectory], ask: str, showing: MediaPresentation
) -> list[float] | None:
    """The first reply scores 0, and each other 1, 0 or -1 as it beats it, ties or loses."""
    first, *others = replies
    asked = [q for other in others for q in pair_questions(task, first, other, ask, showing)]
    answers = judge.answer(asked)
    choices = list(map(choice_of, answers[::2], answers[1::2]))
    scores = [0.0, *(_BESIDE_THE_FIRST[choice] for choice in choices if choice)]
    return scores if len(scores) == len(replies) else None


def _rated_scores(
    judge: Judge, task: Task, replies: Sequence[Trajectory], showing: MediaPresentation
) -> list[float] | None:
    """Each reply's own grade from 1 to 10, for a row with several right answers."""
    answers = judge.answer([grade_question(task, reply, _RATING, showing) for reply in replies])
    grades = [expected_grade(answer, _RATING) for answer in answers]
    scores = [grade for grade in grades if grade is not None]
    return scores if len(scores) == len(replies) else None

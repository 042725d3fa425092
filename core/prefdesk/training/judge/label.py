"""The `judge` recipe: a language model labels the project, under the origin `model`."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import get_args

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.content import Json, content_id
from prefdesk.domain.judgement import Grade, Item, Judgement, Preference, item_of
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.splits.split import task_cluster
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.judges.questions import (
    CANNOT_HEAR,
    Judge,
    MediaPresentation,
    can_show,
    choice_of,
    expected_grade,
    grade_question,
    pair_questions,
)
from prefdesk.labeling.queue import ordinary_items
from prefdesk.labeling.rubrics import rubrics_for
from prefdesk.recipes.methods.judge import JudgeRecipe
from prefdesk.runs.judge_names import JudgeSignature, judge_signature
from prefdesk.stats.accuracy import accuracy
from prefdesk.store.queries.on_request import OrdinaryTrajectories
from prefdesk.system.wording import count
from prefdesk.targets.labels import VISION_ADVICE, LabelFilter, Signal
from prefdesk.training.backbone.loading import is_vision_language_model
from prefdesk.training.engine.job import Job
from prefdesk.training.judge.local import TOO_LONG
from prefdesk.training.judge.memory import estimate_judging
from prefdesk.training.judge.opening import open_judge
from prefdesk.training.memory.estimate import Room

_GIVE_UP_AFTER = 12  # missing answers in a row
# Each sending is an import of its own. What a crash loses is still in the cache of answers.
_SENDING_SECONDS = 30
_JUDGE_KEYS = {
    "max_tokens", "timeout", "image_size", "send_images", "thinking", "thinking_tokens",
    "load_in_4bit", "seed",
}  # fmt: skip
_SAME_GRADE = 0.05  # an expected grade moves a little with the batch and the device


def run(job: Job, recipe: JudgeRecipe) -> None:
    job.phase("Reading the tasks")
    store = job.store
    question = store.project_settings().question
    # Tasks that people have judged go first, so that a short run already says how good it is.
    has_vision = cache(
        lambda: recipe.send_images if recipe.server else is_vision_language_model(job.model)
    )
    order = []
    with_audio = 0
    for task_data in job.all_task_data():
        if task_data.trajectories and can_show(task_data, has_vision):
            order.append((not task_data.judgements, task_data.task.id))
        elif task_data.trajectories and task_data.has_audio:
            with_audio += 1
    if with_audio and not order:
        raise PrefdeskError(CANNOT_HEAR)
    if with_audio:
        job.say(f"It cannot hear, so it leaves out {count(with_audio, 'task')} with audio")
    tasks = [task for _, task in sorted(order, key=lambda each: each[0])][: recipe.steps]
    if not tasks:
        how = "Set `send_images` if the server's model sees." if recipe.server else VISION_ADVICE
        raise PrefdeskError(
            f"The project has no text replies to judge. For images and clips: {how}"
        )
    presentation = MediaPresentation(recipe.goal, recipe.frames)
    rubrics = rubrics_for(store, recipe.rubrics) if "grades" in recipe.asks else None
    job.phase(f"Loading {recipe.model}")
    if not recipe.server:
        job.say(estimate_judging(job.model, recipe, Room.of_this_process(job.device)).sentence)
    keys = recipe.model_dump(include=_JUDGE_KEYS)
    judge = open_judge(
        store.folder,
        recipe.model,
        recipe.server,
        job.device,
        job.heartbeat,
        alarm=job.alarm,
        **keys,
    )
    signature = judge_signature(job.folder, recipe.model, recipe.server)
    ordinary = OrdinaryTrajectories(store)
    counts: Counter[str] = Counter(preferences=0, ties=0, grades=0, new=0, missing=0)
    matches: list[tuple[str, float]] = []
    distances: list[float] = []
    compared: Counter[str] = Counter()  # the origins of the labels that it is checked against
    unsent: list[Json] = []
    unanswered = 0
    sent_at = time.monotonic()

    def send() -> None:
        nonlocal sent_at
        job.send(unsent, f"{job.folder.name}-{step:09d}")
        unsent.clear()
        sent_at = time.monotonic()

    with job.stepping(len(tasks)):
        for step, task in enumerate(tasks, 1):
            job.heartbeat()
            task_data = store.task_data(task)
            pairs = _pairs(task_data, ordinary.of(task)) if "pairs" in recipe.asks else []
            too_long = judge.problems[TOO_LONG]
            answers = list(_preferences(judge, task_data, pairs, question, presentation))
            answers += _grades(judge, task_data, rubrics(task) if rubrics else (), presentation)
            labels = [answer for answer in answers if answer]
            new, standing = _merged(
                labels, signature, task_data, store.task_data(task, history=True)
            )
            if new:
                unsent.append(_line(task_data, new))
            if unsent and time.monotonic() - sent_at > _SENDING_SECONDS:
                send()
            counts.update("grades" if isinstance(j, Grade) else "preferences" for j in labels)
            counts["ties"] += sum(isinstance(j, Preference) and j.choice == "tie" for j in labels)
            counts["new"] += len(new)
            counts["missing"] += len(answers) - len(labels)
            references = _reference_labels(task_data, recipe, signature)
            for origin, gap in _matches(references, standing):
                matches.append((task_cluster(task_data.task), gap))
                compared[origin] += 1
            for origin, distance in _distances(job, references, standing):
                distances.append(distance)
                compared[origin] += 1
            share = fmean(0.5 if gap == 0 else gap > 0 for _, gap in matches) if matches else None
            job.log(
                step,
                {"missing": counts["missing"]} | ({} if share is None else {"agreement": share}),
            )
            if labels:
                unanswered = 0
            elif judge.problems[TOO_LONG] == too_long:  # long texts say nothing of the judge
                unanswered += len(answers)
            if unanswered >= _GIVE_UP_AFTER or (unanswered and step == len(tasks) == 1):
                break
    if unsent:
        send()
    problems = ", ".join(f"{number:,} {why}" for why, number in judge.problems.items())
    if unanswered >= _GIVE_UP_AFTER or not counts["preferences"] + counts["grades"]:
        why = f"The judge's answers keep going missing: {problems}. Earlier labels stay."
        raise PrefdeskError(
            why
            if counts["missing"]
            else "There is no pair to judge, and no rubric in use: name one in `rubrics`."
        )
    if problems:
        job.alarm(
            "missing", f"Some answers are missing. They were {problems}; run it again to ask anew."
        )
    agreed = accuracy(matches) if matches else None
    report = {
        "judge": signature.name,
        "agreement": agreed and agreed.value,
        "agreement_interval": agreed and agreed.interval,
        "compared_pairs": len(matches),
        "grade_match": 1 - fmean(distances) if distances else None,
        "compared_grades": len(distances),
        "compared_origins": dict(compared),
        "problems": dict(judge.problems),
    }
    job.finish(dict(counts) | report)


def _pairs(task_data: TaskData, ordinary: Sequence[str]) -> list[Item]:
    """Those that annotators are asked about, and any others that they have compared."""
    compared = (pair for j in task_data.opinions if j.origin != "model" for pair in comparisons(j))
    items = ordinary_items(ordinary, ProjectSettings(singles="none"))
    items += (item_of(request.trajectories) for request in task_data.requests)
    items += (item_of((pair.winner, pair.loser)) for pair in compared)
    return [item for item in dict.fromkeys(items) if len(item) == 2]


def _preferences(
    judge: Judge,
    task_data: TaskData,
    pairs: Sequence[Item],
    question: str,
    presentation: MediaPresentation,
) -> Iterator[Judgement | None]:
    sides = ((task_data.by_id[a], task_data.by_id[b]) for a, b in pairs)
    probabilities = judge.answer(
        [q for a, b in sides for q in pair_questions(task_data.task, a, b, question, presentation)]
    )
    for (a, b), a_first, b_first in zip(
        pairs, probabilities[::2], probabilities[1::2], strict=True
    ):
        choice = choice_of(a_first, b_first)
        yield Preference(a=a, b=b, choice=choice) if choice else None


def _grades(
    judge: Judge, task_data: TaskData, rubrics: Sequence[Rubric], presentation: MediaPresentation
) -> Iterator[Judgement | None]:
    cells = [
        (rubric, criterion, side)
        for rubric in rubrics
        for criterion in rubric.criteria
        if not criterion.check
        for side in task_data.trajectories
    ]
    probabilities = judge.answer(
        [grade_question(task_data.task, side, c, presentation) for _, c, side in cells]
    )
    for (rubric, criterion, side), answer in zip(cells, probabilities, strict=True):
        value = expected_grade(answer, criterion)
        naming = {"rubric": rubric.rubric, "version": rubric.version, "criterion": criterion.id}
        yield (
            None
            if value is None
            else Grade.parse(naming | {"on": side.id, "value": round(value, 3)})
        )


def _merged(
    answers: Sequence[Judgement], signature: JudgeSignature, task_data: TaskData, history: TaskData
) -> tuple[list[Judgement], list[Judgement]]:
    """The labels to store, and all of the judge's that will then stand.

    A judge that is run again gives no second vote: an answer that differs from its earlier one
    replaces it. A label that someone has retracted stays retracted.
    """
    standing = {
        _question_key(label): label for label in task_data.judgements if signature.signed(label)
    }
    stored = {label.id for label in history.judgements}
    new = []
    for answer in answers:
        earlier = standing.get(_question_key(answer))
        if earlier and earlier.by == signature.name and _is_same_answer(earlier, answer):
            continue
        replaces = {"replaces": earlier.id} if earlier else {}
        label = answer.model_copy(update=signature.fields | replaces)
        label = label.model_copy(update={"id": content_id(label.dump())})
        if label.id not in stored:
            new.append(label)
            standing[_question_key(answer)] = label
    return new, list(standing.values())


def _question_key(label: Judgement) -> object:
    about = (getattr(label, key, None) for key in ("version", "criterion"))
    return label.kind, item_of(side for side, _ in label.targets), *about


def _is_same_answer(one: Judgement, other: Judgement) -> bool:
    if isinstance(one, Grade) and isinstance(other, Grade):
        return abs(one.value - other.value) < _SAME_GRADE
    first, second = ({p.winner for p in comparisons(j) if p.strength} for j in (one, other))
    return first == second


def _line(task_data: TaskData, judgements: Sequence[Judgement]) -> Json:
    sides = [{"id": side.id} | side.body for side in task_data.trajectories]
    return task_data.task.body | {
        "trajectories": sides,
        "judgements": [j.dump() for j in judgements],
    }


def _reference_labels(
    task_data: TaskData, recipe: JudgeRecipe, signature: JudgeSignature
) -> list[Judgement]:
    """The labels that a reward run with these `origins` would learn from, but the judge's own."""
    wanted = LabelFilter(recipe.origins, get_args(Signal))
    kept = wanted.counted(task_data).judgements
    return [j for j in kept if not signature.signed(j)]


def _matches(
    references: Sequence[Judgement], labels: Sequence[Judgement]
) -> Iterator[tuple[str, float]]:
    """Each decided pair's origin, and a number that is positive if the judge agrees."""
    by_judge = {
        (p.winner, p.loser): p.strength for judgement in labels for p in comparisons(judgement)
    }
    for origin, pair in ((j.origin, p) for j in references for p in comparisons(j)):
        agreeing = by_judge.get((pair.winner, pair.loser))
        opposing = by_judge.get((pair.loser, pair.winner))
        if pair.strength and (agreeing, opposing) != (None, None):
            yield origin, (agreeing or 0) - (opposing or 0)


def _distances(
    job: Job, references: Sequence[Judgement], labels: Sequence[Judgement]
) -> Iterator[tuple[str, float]]:
    """Each grade's origin, and how far the judge's is from it, as a share of the scale."""
    by_judge = {(j.on, j.version, j.criterion): j.value for j in labels if isinstance(j, Grade)}
    for grade in (j for j in references if isinstance(j, Grade)):
        value = by_judge.get((grade.on, grade.version, grade.criterion))
        if value is not None and (criterion := job.store.criterion(grade)):
            yield grade.origin, abs(criterion.share(value) - criterion.share(grade.value))

"""The `judge-tune` recipe: it teaches a judge to answer as people did."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import fmean

import torch

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Grade
from prefdesk.domain.splits.split import item_split, require_trainable, task_cluster
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.judges.questions import (
    CANNOT_HEAR,
    JudgePrompt,
    MediaPresentation,
    can_show,
    grade_points,
    grade_question,
    pair_questions,
)
from prefdesk.recipes.methods.judge_tune import JudgeTuneRecipe
from prefdesk.stats.accuracy import accuracy
from prefdesk.targets.labels import MIN_JUDGEMENTS
from prefdesk.training.backbone.layers import checkpoint_activations
from prefdesk.training.backbone.loading import adapter_base, is_vision_language_model
from prefdesk.training.backbone.tokens import by_token_budget, pad
from prefdesk.training.engine.checkpoints import TrainingState, tuning_to_train
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.engine.optimizers import (
    apply_gradients,
    make_optimizer,
)
from prefdesk.training.engine.shuffling import in_batches, shuffled_epochs
from prefdesk.training.judge.local import ANSWERS_AT_ONCE, LocalJudge
from prefdesk.training.judge.memory import estimate_judge_tuning
from prefdesk.training.memory.estimate import Room

_MAX_TESTED = 200
_MAX_IDLE_STEPS = 3


@dataclass(frozen=True)
class _Example:
    task: str
    cluster: str
    judgement: str | None
    split: str
    question: JudgePrompt
    target: list[float]  # the probability of each option


def run(job: Job, recipe: JudgeTuneRecipe) -> None:
    job.phase("Reading the labels")
    has_vision = cache(partial(is_vision_language_model, job.model))
    all_task_data = (
        task_data for task_data in job.all_task_data() if can_show(task_data, has_vision)
    )
    examples = [
        example for task_data in all_task_data for example in _examples(job, recipe, task_data)
    ]
    train = [example for example in examples if example.split in ("train", "audit")]
    test = [e for e in examples if e.split == "test" and max(e.target) > 0.5]
    test = list(islice(shuffled_epochs(test, 0), min(len(test), _MAX_TESTED)))
    if len(train) < MIN_JUDGEMENTS:
        if any(each.judgements and each.has_audio for each in job.all_task_data()):
            raise PrefdeskError(f"Too few labels of text or pictures. {CANNOT_HEAR}")
        require_trainable(
            [task_data.task for task_data in job.all_task_data() if task_data.judgements]
        )
        raise PrefdeskError(
            f"Too few labels: {len(train)} grades or pairs to train on. Label more."
        )
    if adapter_base(job.model):
        raise PrefdeskError(f"{recipe.model} is an adapter. Tune the model that it was made from.")
    job.phase(f"Loading {recipe.model}")
    job.say(estimate_judge_tuning(job.model, recipe, Room.of_this_process(job.device)).sentence)
    pictures = job.store.media, recipe.image_size
    judge = LocalJudge(
        recipe.model,
        job.model,
        job.device,
        recipe.max_tokens,
        None,
        job.heartbeat,
        pictures,
        # Labels hold no thoughts to learn from, so it thinks only if it is asked to.
        thinking="on" if recipe.thinking == "on" else "off",
        thinking_tokens=recipe.thinking_tokens,
        load_in_4bit=recipe.load_in_4bit,
        seed=recipe.seed,
        alarm=job.alarm,
    )
    given = len(train) + len(test)
    train = [example for example in train if not judge.is_too_long(example.question)]
    test = [example for example in test if not judge.is_too_long(example.question)]
    too_long = given - len(train) - len(test)
    left_out = f"{too_long:,} of {given:,} questions are too long for `max_tokens` or the context"
    if len(train) < MIN_JUDGEMENTS:
        raise PrefdeskError(f"{left_out}, which leaves too few. Raise `max_tokens`.")
    if too_long:
        job.alarm("too_long", f"{left_out}, and are left out.")
    job.folder.set_judgements(dict.fromkeys((e.task, e.judgement, e.split) for e in train + test))
    job.phase("Testing it untuned")
    report: Json = {"train_questions": len(train), "test_questions": len(test), "accuracy": None}
    report["too_long"] = too_long
    report |= {f"{key}_before": value for key, value in _test(judge, test).items()}
    tuning = judge.tune(tuning_to_train(job, recipe.tuning_choice))
    optimizer = make_optimizer(
        tuning.parameters, recipe.learning_rate, weight_decay=recipe.weight_decay
    )
    total_steps = recipe.steps or math.ceil(recipe.epochs * len(train) / recipe.batch_size)
    order = shuffled_epochs(train, recipe.seed)
    batches = in_batches(order, recipe.batch_size, skip=job.resumed_step)
    state = TrainingState([optimizer])
    backoff = OomBackoff(
        recipe.batch_tokens, "tokens", job.alarm, partial(checkpoint_activations, judge.model)
    )
    dropout = partial(tuning.dropout, optimizer, recipe.seed)
    idle = 0  # steps in which no thought was finished

    with StepDriver(job, recipe, total_steps, state) as steps:
        tuning.weights_updated()  # by a checkpoint
        judge.generator.weights_updated()
        for step in steps:
            batch = next(batches)
            losses = backoff.run(partial(_add_gradients, judge, job, batch, optimizer, dropout))
            if len(losses) < len(batch):
                job.alarm("missing", f"Some questions are not trained on: {judge.unfinished}.")
            if losses:
                grad_norm = apply_gradients(optimizer, recipe.max_grad_norm)
                tuning.weights_updated()
                judge.generator.weights_updated()
                job.log(step.number, {"loss": fmean(losses), "grad_norm": grad_norm})
            else:
                job.log(step.number, {})
                idle += 1
            if idle == min(total_steps, _MAX_IDLE_STEPS) == step.number:
                raise PrefdeskError(
                    f"There is nothing to train on, but {judge.unfinished}. "
                    "Raise `thinking_tokens`, or set `thinking` to off."
                )
        job.phase("Testing it tuned")
        report |= _test(judge, test)

    report["train_questions"] = min(job.step * recipe.batch_size, len(train))

    def save(folder: Path) -> None:
        tuning.save(folder)
        judge.tokenizer.save_pretrained(folder)
        if not judge.thinks:
            (folder / ANSWERS_AT_ONCE).touch()

    job.finish(report, save)


def _add_gradients(
    judge: LocalJudge,
    job: Job,
    batch: Sequence[_Example],
    optimizer: torch.optim.Optimizer,
    dropout: Callable[[], AbstractContextManager[None]],
    batch_tokens: int,
) -> list[float]:
    """Gives the loss of each example that reached its answer."""
    optimizer.zero_grad()
    prompts = [judge.encode(example.question) for example in batch]
    close = judge.prompts.reasoning.close
    gap = judge.tokenizer.encode(close.removeprefix(close.rstrip()), add_special_tokens=False)
    rows = []
    for indices in by_token_budget([len(prompt) for prompt in prompts], batch_tokens):
        for n, thought in zip(indices, judge.think([prompts[n] for n in indices]), strict=True):
            if thought is not None:
                rows.append((prompts[n] + (thought + gap if thought else []), batch[n]))
    values = []
    with dropout():
        for indices in by_token_budget([len(start) for start, _ in rows], batch_tokens):
            job.heartbeat()
            losses = _losses(judge, [rows[n] for n in indices], job.device)
            (losses.sum() / len(rows)).backward()
            values.append(losses.detach())
    return torch.cat(values).tolist() if values else []


def _losses(
    judge: LocalJudge, rows: Sequence[tuple[list[int], _Example]], device: torch.device
) -> torch.Tensor:
    """The cross-entropy of each answer over the whole vocabulary, after the tokens before it.

    Its first token has the soft target. The rest, and the end, are the likeliest option's.
    """
    end = judge.prompts.end_of_reply(judge.end_tokens)
    gap = judge.prompts.chat_template.gap
    option_ids = [
        [judge.text_tokens(gap + x) for x in example.question.options] for _, example in rows
    ]
    answers = [
        options[example.target.index(max(example.target))]
        for options, (_, example) in zip(option_ids, rows, strict=True)
    ]
    inputs = [start + answer for (start, _), answer in zip(rows, answers, strict=True)]
    ids, mask = pad(inputs, device, left=True)
    output = judge.model(
        input_ids=ids,
        attention_mask=mask,
        position_ids=(mask.cumsum(1) - 1).clamp(min=0),
        logits_to_keep=max(map(len, answers)) + 1,
        use_cache=False,
    )
    losses = []
    for n, log_probs in enumerate(output.logits.float().log_softmax(-1)):
        first, *later = log_probs[-len(answers[n]) - 1 :]
        target = first.new_tensor(rows[n][1].target)
        choice = (target * first[[option[0] for option in option_ids[n]]]).sum()
        rest = zip(later, [*answers[n][1:], end], strict=True)
        losses.append(-choice - sum(position[token] for position, token in rest))
    return torch.stack(losses)


def _examples(job: Job, recipe: JudgeTuneRecipe, task_data: TaskData) -> Iterator[_Example]:
    ask = job.store.project_settings().question if task_data.judgements else ""
    presentation = MediaPresentation(recipe.goal, recipe.frames)
    for judgement in task_data.opinions:
        if judgement.origin not in recipe.origins:
            continue
        found = []
        if (
            isinstance(judgement, Grade)
            and "grades" in recipe.asks
            and (criterion := job.store.criterion(judgement))
        ):
            # A grade between two points is shared between them.
            points = torch.tensor(grade_points(criterion), dtype=torch.float64)
            target = (1 - (points - judgement.value).abs() / (points[1] - points[0]).abs()).clamp(
                min=0
            )
            question = grade_question(
                task_data.task, task_data.by_id[judgement.on], criterion, presentation
            )
            found.append((question, target.tolist()))
        for pair in comparisons(judgement) if "pairs" in recipe.asks else ():
            sides = task_data.by_id[pair.winner], task_data.by_id[pair.loser]
            wins = 1 if pair.strength else 0.5
            targets = [wins, 1.0 - wins], [1.0 - wins, wins]
            found += zip(
                pair_questions(task_data.task, *sides, ask, presentation), targets, strict=True
            )
        split = item_split(task_data, [side for side, _ in judgement.targets], is_single=False)
        about = task_data.task.id, task_cluster(task_data.task), judgement.id, split
        yield from (_Example(*about, *each) for each in found)


def _test(judge: LocalJudge, examples: Sequence[_Example]) -> Json:
    """How often its likeliest option is the one that was given. A missing answer is wrong."""
    if not examples:
        return {}
    probabilities = judge.answer([example.question for example in examples])
    answers = zip(examples, probabilities, strict=True)
    result = accuracy(
        (e.cluster, 1 if given and given.index(max(given)) == e.target.index(max(e.target)) else -1)
        for e, given in answers
    )
    return {
        "accuracy": result.value,
        "accuracy_interval": result.interval,
        "missing": probabilities.count(None),
    }

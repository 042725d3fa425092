"""The `judge-tune` recipe: LoRA teaches a judge to answer as people did."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from prefdesk.errors import PrefdeskError
from prefdesk.model.case import Case
from prefdesk.model.comparison import comparisons
from prefdesk.model.content import Json
from prefdesk.model.judgement import Grade
from prefdesk.model.split import task_split
from prefdesk.rewards.accuracy import accuracy
from prefdesk.rewards.labels import MIN_LESSONS
from prefdesk.rewards.questions import (
    Question,
    Showing,
    can_show,
    grade_points,
    grade_question,
    pair_questions,
)
from prefdesk.runs.judge_keys import JudgeTuneRecipe
from prefdesk.training.checkpoints import Checkpoints
from prefdesk.training.job import Job
from prefdesk.training.judging.local import LocalJudge
from prefdesk.training.loading import adapter_base, add_lora, save_tuned, sees
from prefdesk.training.tokens import by_token_budget
from prefdesk.training.updates import apply_gradients, decay, endless

_MOST_TESTED = 200


@dataclass(frozen=True)
class _Example:
    task: str
    judgement: str | None
    split: str
    question: Question
    target: list[float]  # the chance of each option


def run(job: Job, recipe: JudgeTuneRecipe) -> None:
    job.phase("Reading the labels")
    looks = cache(partial(sees, job.model))
    cases = (case for case in job.cases() if can_show(case, looks))
    examples = [example for case in cases for example in _examples(job, recipe, case)]
    train = [example for example in examples if example.split != "test"]
    test = [e for e in examples if e.split == "test" and max(e.target) > 0.5]
    test = list(islice(endless(test, 0), min(len(test), _MOST_TESTED)))
    if len(train) < MIN_LESSONS:
        raise PrefdeskError(
            f"Too few labels: {len(train)} grades or pairs to train on. Label more."
        )
    if adapter_base(job.model):
        raise PrefdeskError(f"{recipe.model} is an adapter. Tune the model that it was made from.")
    job.folder.set_judgements(dict.fromkeys((e.task, e.judgement, e.split) for e in train + test))
    job.phase(f"Loading {recipe.model}")
    pictures = job.store.media, recipe.image_size
    judge = LocalJudge(
        recipe.model, job.model, job.device, recipe.max_tokens, None, job.breathe, pictures
    )
    job.phase("Testing it untuned")
    report: Json = {"train_questions": len(train), "test_questions": len(test), "accuracy": None}
    report |= {f"{key}_before": value for key, value in _test(judge, test).items()}
    judge.model = add_lora(judge.model, recipe.lora_rank, "CAUSAL_LM")
    adapter = [p for p in judge.model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(adapter, lr=recipe.learning_rate, fused=True)
    steps = recipe.steps or math.ceil(recipe.epochs * len(train) / recipe.batch_size)
    order = islice(endless(train, recipe.seed), job.resumed * recipe.batch_size, None)
    checkpoints = Checkpoints(job, [optimizer])

    with job.stepping(steps):
        for step in range(job.resumed + 1, steps + 1):
            decay(optimizer, (step - 1) / steps)
            batch, total = list(islice(order, recipe.batch_size)), 0.0
            prompts = [judge.encode(example.question) for example in batch]
            for some in by_token_budget([len(prompt) for prompt in prompts], recipe.batch_tokens):
                job.breathe()
                odds = judge.logits([prompts[n] for n in some], [batch[n].question for n in some])
                losses = [
                    cross_entropy(o, o.new_tensor(batch[n].target))
                    for n, o in zip(some, odds, strict=True)
                ]
                (loss := torch.stack(losses).sum() / len(batch)).backward()
                total += loss.item()
            apply_gradients(optimizer)
            job.log(step, {"loss": total})
            checkpoints.reached(step)
        job.phase("Testing it tuned")
        report |= _test(judge, test)

    report["train_questions"] = min(job.step * recipe.batch_size, len(train))

    def save(folder: Path) -> None:
        save_tuned(judge.model, folder)
        judge.tokenizer.save_pretrained(folder)

    job.finish(report, save)


def _examples(job: Job, recipe: JudgeTuneRecipe, case: Case) -> Iterator[_Example]:
    split, ask = task_split(case.task), job.store.brief().question if case.judgements else ""
    showing = Showing(recipe.goal, recipe.frames)
    for said in (judgement for judgement in case.opinions if judgement.origin in recipe.origins):
        found = []
        if (
            isinstance(said, Grade)
            and "grades" in recipe.asks
            and (criterion := job.store.criterion(said))
        ):
            # A grade between two points is shared between them.
            points = torch.tensor(grade_points(criterion), dtype=torch.float64)
            near = (1 - (points - said.value).abs() / (points[1] - points[0]).abs()).clamp(min=0)
            question = grade_question(case.task, case.by_id[said.on], criterion, showing)
            found.append((question, near.tolist()))
        for pair in comparisons(said) if "pairs" in recipe.asks else ():
            sides, wins = (
                (case.by_id[pair.winner], case.by_id[pair.loser]),
                1 if pair.strength else 0.5,
            )
            targets = [wins, 1.0 - wins], [1.0 - wins, wins]
            found += zip(pair_questions(case.task, *sides, ask, showing), targets, strict=True)
        yield from (_Example(case.task.id, said.id, split, *each) for each in found)


def _test(judge: LocalJudge, examples: Sequence[_Example]) -> Json:
    """How often its likeliest option is the one that was given."""
    if not examples:
        return {}
    answers = zip(examples, judge.answer([example.question for example in examples]), strict=True)
    result = accuracy(
        (e.task, 1 if given and given.index(max(given)) == e.target.index(max(e.target)) else -1)
        for e, given in answers
    )
    return {"accuracy": result.value, "accuracy_interval": result.interval}

"""The Diffusion-DPO loop: an image generator learns from stored labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice

import torch

from prefdesk.domain.content import Json
from prefdesk.domain.left_out import LeftOut, Reason
from prefdesk.errors import PrefdeskError
from prefdesk.media.files import media_path, unreadable
from prefdesk.recipes.methods.diffusion_dpo import DiffusionDpoRecipe
from prefdesk.targets.label_targets import OVERALL
from prefdesk.targets.labels import LabelExample, LabelFilter, Labels, judgement_count, read_labels
from prefdesk.training.audit.auditor import Auditor
from prefdesk.training.diffusion.contrasts import ImageGroup, group_examples
from prefdesk.training.diffusion.dpo_loss import DiffusionDpoLoss, NoisedGroup, count_images
from prefdesk.training.diffusion.trainer import DiffusionTrainer, split_prompts
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.shuffling import in_batches, shuffled_epochs

_IMAGES_PER_TEST = 8


def run(job: Job, recipe: DiffusionDpoRecipe) -> None:
    """Trains an image generator on the project's labels of images."""
    prompts = split_prompts(job)
    labels = _read_image_labels(job, recipe)
    examples = _training_examples(labels)
    train = group_examples(examples, recipe.group_size)
    audit = [example for example in labels.examples if example.split == "audit"]
    test = group_examples(audit, recipe.group_size)[: recipe.test_examples]
    if recipe.test_examples and not test:
        job.say("No usable label is in the audit split, so there will be no held-out curves")
    trainer = DiffusionTrainer(job, recipe, prompts, guided=False)
    auditor = Auditor(job, recipe, trainer.sample_audit_pairs, prompts.audit)
    loss = DiffusionDpoLoss(job, recipe, trainer, labels)
    batch_size = min(recipe.batch_size, len(train))
    batches = in_batches(shuffled_epochs(train, recipe.seed), batch_size, skip=job.resumed_step)
    shown = list(islice(cycle(prompts.audit or prompts.train), _IMAGES_PER_TEST))

    def test_and_log(step: int, metrics: dict[str, float]) -> None:
        """Before the checkpoint, so that a resume does not count a flagged image twice."""
        job.phase("Testing")
        result = loss.evaluate(test)
        for curve, key in (("held_out_loss", "held_out_loss"), ("held_out_accuracy", "accuracy")):
            if result[key] is not None:
                metrics[curve] = result[key]
        images = trainer.generate(shown, range(_IMAGES_PER_TEST))  # the same noise in every run
        pairs = zip(images, shown, strict=True)
        job.log(step, metrics, [image.rollout(task) for image, task in pairs if image])

    with StepDriver(job, recipe, recipe.steps, trainer.training_state(), auditor=auditor) as steps:
        if not job.resumed_step:
            test_and_log(0, {})
        for step in steps:
            batch = _with_noise(next(batches), seed=recipe.seed << 24 | step.number)
            means = trainer.update(batch, loss, count_images)
            metrics = {name: means[name] for name in ("loss", "grad_norm")}
            if means["decided"]:
                metrics["accuracy"] = means["right"] / means["decided"]
            metrics["images_per_second"] = sum(map(count_images, batch)) / step.seconds
            if recipe.is_planned(step.number, recipe.steps):
                test_and_log(step.number, metrics)
            else:
                job.log(step.number, metrics)

    report = loss.evaluate(test) | _describe(labels, examples, recipe)
    report["train_examples"] = len(train)
    report["examples_seen"] = min(job.step * batch_size, len(train))
    trainer.finish(report)


def _with_noise(groups: Sequence[ImageGroup], seed: int) -> list[NoisedGroup]:
    """Gives each group a seed and a noise level. Stratified levels steady a small batch."""
    rng = torch.Generator().manual_seed(seed)
    size = len(groups)
    levels = (torch.arange(size) + torch.rand(size, generator=rng)) / size
    seeds = torch.randint(2**31, (size,), generator=rng).tolist()
    return list(map(NoisedGroup, groups, levels.clamp(max=0.9999).tolist(), seeds))


def _read_image_labels(job: Job, recipe: DiffusionDpoRecipe) -> Labels:
    job.phase("Reading the labels")
    label_filter = LabelFilter(
        recipe.origins, recipe.signals, recipe.judges, recipe.sources, consensus=recipe.consensus
    )
    labels = read_labels(job.store, job.all_task_data(), label_filter, ["image"])
    labels.examples = [e for e in labels.examples if e.label_target.head == OVERALL]
    unread = {}
    for side, image in labels.replies.items():
        try:
            with unreadable("image"):
                media_path(job.store.media, image.body["image"]).stat()
        except PrefdeskError as error:
            unread[side] = LeftOut.UNREADABLE.of(f"images ({error})")

    def reason_to_drop(example: LabelExample) -> Reason | None:
        if not (recipe.regions or example.label_target.first.is_whole):
            return LeftOut.IMAGE_REGION
        return next((unread[side] for side in example.label_target.sides if side in unread), None)

    labels.drop(reason_to_drop)
    return labels


def _training_examples(labels: Labels) -> list[LabelExample]:
    """Those of the train split. Raises if none of them has a winner."""
    examples = [example for example in labels.examples if example.split == "train"]
    if not any(example.label_target.target != 0.5 for example in examples):
        labels.drop(lambda example: LeftOut.AUDIT_SPLIT if example.split == "audit" else None)
        advice = "" if labels.replies else " `sample-images` draws images to label."
        raise PrefdeskError(
            f"No decided label of an image is left to train on{labels.shortfall()}{advice}"
        )
    return examples


def _describe(labels: Labels, examples: Sequence[LabelExample], recipe: DiffusionDpoRecipe) -> Json:
    judgements = {(e.task, e.label_target.judgement.id): e.label_target.judgement for e in examples}
    origins = Counter(judgement.origin for judgement in judgements.values())
    of_regions = (
        e
        for e in examples
        if not e.label_target.first.is_whole and e.label_target.judgement.kind != "reviewed"
    )
    return {
        "train_judgements": origins.total(),
        "region_judgements": judgement_count(of_regions) if recipe.regions else None,
        "origins": dict(origins),
        "left_out": dict(
            labels.left_out + Counter[str]({LeftOut.TEST_SPLIT: judgement_count(labels.test)})
        ),
    }

"""The `reward` recipe: fit the head, tune the backbone if asked, and write the report card."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from prefdesk.domain.content import Json
from prefdesk.domain.steps import transcript
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.media.pictures import images_in
from prefdesk.recipes.methods.reward import RewardRecipe
from prefdesk.rewards.evaluation import card
from prefdesk.rewards.evaluation.verdict import BASELINES
from prefdesk.runs.state.record import Rollout
from prefdesk.store.store import Store
from prefdesk.targets.label_targets import OVERALL
from prefdesk.targets.labels import LabelFilter, judgement_count
from prefdesk.training.backbone.key_check import check_keys_for_labels
from prefdesk.training.engine.checkpoints import (
    Counts,
    TrainingState,
    resumes_without,
    tuning_to_train,
)
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.memory.estimate import Room
from prefdesk.training.reward_model.dataset import RewardDataset, new_encoder, read_reward_labels
from prefdesk.training.reward_model.filler.fitting import (
    add_filler_penalty,
    can_detect_filler,
    scale_filler_penalty,
)
from prefdesk.training.reward_model.held_out import HeldOutEvaluation
from prefdesk.training.reward_model.memory import estimate_reward_training
from prefdesk.training.reward_model.tuning import RewardTuner

_EVALUATIONS = 6  # in the course of a run
_HEAD_STEPS = 48
_SHOWN = 24
_TASK_RUBRICS = "task rubrics"
# Each has an interval in the report.
_SHARES = ("accuracy", *BASELINES, "without_reference", "without_filler_penalty")
# An empty part of a checkpoint. An earlier release's lacks it, and its head has fewer weights.
_READS_BASELINES = "reads_baselines"


def run(job: Job, recipe: RewardRecipe) -> None:
    job.phase("Reading the labels")
    store = job.store
    names = version_names(store)
    recipe = recipe.model_copy(update={"model": job.model})
    labels = read_reward_labels(store, job.all_task_data(), label_filter(recipe, names), recipe)
    labels.require_enough()
    check_keys_for_labels(job.folder, labels.reads)
    job.phase("Loading the model")
    baselines = not resumes_without(job, _READS_BASELINES)
    encoder = new_encoder(recipe, labels, store, job.device, baselines=baselines)
    as_read = recipe.model_copy(update={"reads": labels.reads})
    if estimate := estimate_reward_training(job.model, as_read, Room.of_this_process(job.device)):
        job.say(estimate.sentence)
    job.phase("Reading the trajectories")
    dataset = RewardDataset(
        labels, encoder, recipe, store.folder, job.heartbeat, progress=job.advance, alarm=job.alarm
    )
    why_no_penalty = None
    if can_detect_filler(dataset):
        job.phase("Training the filler detector")
        why_no_penalty = add_filler_penalty(dataset)
    job.phase("Preparing the fit")
    seen = ((e.task, e.label_target.judgement.id, e.split) for e in labels.examples)
    job.folder.set_judgements(dict.fromkeys(seen))
    held_out = HeldOutEvaluation(dataset)
    figures = {"curve": held_out.learning_curve()}

    metrics: Iterator[dict[str, float]]
    state = None
    tuned = recipe.tuning != "head"
    if tuned:
        for head in dataset.heads:
            dataset.fit(head)
        tuner = RewardTuner(dataset, job.alarm, tuning_to_train(job, recipe.tuning_choice))
        metrics = tuner.train(job.resumed_step)
        steps = tuner.steps
        state = TrainingState([tuner.optimizer], {_READS_BASELINES: Counts()} if baselines else {})
    else:
        # It takes seconds, so a resumed fit starts again.
        losses = map(fmean, zip(*map(dataset.fit_steps, dataset.heads), strict=True))
        metrics = ({"loss": loss} for loss in losses)
        steps = recipe.steps or _HEAD_STEPS

    provenance = card.provenance(labels, names)
    report = _data_report(dataset) | {"origins": provenance["origins"]}
    filler = dataset.model.filler
    report |= {"filler_penalty": bool(filler), "why_no_penalty": why_no_penalty}
    report |= {"favoured_courtesies": filler.favoured if filler else []}

    def evaluate_if_due(step: int) -> None:
        if step == job.resumed_step and (
            not held_out.pairs or step in job.folder.curve("accuracy")
        ):
            return  # unless a pause came between that step and its test
        if 0 < step < steps and step % math.ceil(steps / _EVALUATIONS) == 0:
            _evaluate(job, step, dataset, held_out, held_out.scores(tuned=tuned)[OVERALL])

    with StepDriver(job, recipe, steps, state, evaluate=evaluate_if_due) as driver:
        encoder.weights_updated()  # by a checkpoint
        for step in driver:
            job.log(step.number, next(metrics))
        scale_filler_penalty(dataset, tuned=tuned)
        # Only this test is of the model that gets saved.
        scores, withheld = held_out.both_scores(tuned=tuned)
        report |= _evaluate(job, steps, dataset, held_out, scores[OVERALL])
        if held_out.pairs and dataset.model.head_without_reference:
            report |= card.accuracies(held_out.pairs, {"without_reference": withheld[OVERALL]})
        if held_out.pairs and dataset.model.filler:
            unpenalised = held_out.scores(tuned=tuned)[OVERALL]
            report |= card.accuracies(held_out.pairs, {"without_filler_penalty": unpenalised})
        job.phase("Writing the report card")
        figures |= card.pair_figures(labels, scores[OVERALL], held_out.baselines)
        report |= {"span_auroc": held_out.unit_auroc(), "first_error": held_out.first_error()}
        figures |= {"criteria": held_out.criteria(scores), "probes": held_out.probes()}
        job.folder.write_card(figures | {"labels": provenance})
    job.finish(report, dataset.model.save)


def version_names(store: Store) -> dict[str, str]:
    """Each rubric version as people name it: Tone@2. Those of single tasks share one name."""
    own = store.db.rows("SELECT id FROM live_rubrics WHERE task NOT NULL")
    return {version: _TASK_RUBRICS for (version,) in own} | {
        rubric.version: f"{name}@{number}"
        for name, versions in store.rubric_versions().items()
        for number, rubric in enumerate(versions, 1)
    }


def label_filter(recipe: RewardRecipe, names: Mapping[str, str]) -> LabelFilter:
    versions = []
    for wanted in recipe.versions:
        found = [v for v, name in names.items() if wanted in (v, name, name.rpartition("@")[0])]
        if not found:
            hint = suggest(wanted, dict.fromkeys(names.values()))
            raise PrefdeskError(f"No rubric version is {wanted!r}: {hint}.")
        versions += found
    return LabelFilter(
        recipe.origins, recipe.signals, recipe.judges, recipe.sources, versions, recipe.consensus
    )


def _evaluate(
    job: Job, step: int, dataset: RewardDataset, held_out: HeldOutEvaluation, scores: card.Scores
) -> Json:
    labels = dataset.labels
    shown = [
        Rollout(
            reply.task,
            labels.tasks[reply.task].steps[-1].text,
            transcript(reply.steps, "assistant") if reply.medium == "text" else f"({reply.medium})",
            scores[reply.id],
            messages=reply.body.get("messages"),
            images=images_in(labels.tasks[reply.task].steps),
        )
        for reply in (labels.replies[side] for side in held_out.sides[:_SHOWN])
    ]
    if not held_out.pairs:
        job.log(step, {}, shown)
        return {}
    result = card.accuracies(held_out.pairs, {"accuracy": scores} | held_out.baselines)
    low, high = result["accuracy_interval"]
    metrics = {key: result[key] for key in ("accuracy", *held_out.baselines)}
    job.log(step, metrics | {"accuracy_low": low, "accuracy_high": high}, shown)
    return result


def _data_report(dataset: RewardDataset) -> Json:
    labels = dataset.labels
    settings = dataset.encoder.settings
    encoded = list(dataset.encoded.values())
    test = card.decided(labels.test)
    untested = dict.fromkeys(key for name in _SHARES for key in (name, f"{name}_interval"))
    return untested | {
        "reads": labels.reads,
        "backbone": settings.get("model"),
        "pretrained": settings.get("classifier"),
        "extras": [name for name in ("reference", "checks") if settings.get(name)],
        "heads": dataset.model.head.names[1:],
        "ridge": dataset.ridge(dataset.model.head),
        "agreement": card.people_agreement(labels.answers),
        "train_judgements": judgement_count(labels.train),
        "train_pairs": sum(
            e.label_target.judgement.is_verdict and bool(e.label_target.second)
            for e in labels.train
        ),
        "test_pairs": len(test),
        "test_tasks": len({example.task for example in test}),
        "replies": len(encoded),
        "prompts_cut": sum(item.prompt_cut for item in encoded),
        "replies_cut": 0,  # a long reply is read in windows
        "head": dataset.recipe.head,
        "starts_cut": sum(item.was_cut for item in encoded),
        "left_out": dict(labels.left_out),
    }

"""How good the default reward model is on finegrained-qa, and what the active queue saves.

    python tests/benchmarks/reward_quality.py [--json] [--no-queue] [--lora] [--trl]

Each task is held out once, in three folds. `--no-queue` leaves out the active queue's figures.
`exploitable` is the worst probe of `filler.py`, here or on PandaLM. Only the default model gets
its filler penalty. `span_baselines` has the AUROC of two untrained rules. `--lora` and `--trl`
each add minutes.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy
import torch

import prefdesk
from prefdesk.domain.content import content_id
from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.rewards.evaluation import card
from prefdesk.rewards.lexical_features import SENTENCE_OVERLAP_COLUMN
from prefdesk.store.store import Store
from prefdesk.targets.label_targets import OVERALL
from prefdesk.targets.labels import LabelFilter, read_labels, signal_of
from prefdesk.training.reward_model.dataset import RewardDataset, new_encoder
from prefdesk.training.reward_model.held_out import HeldOutEvaluation
from prefdesk.training.reward_model.tuning import RewardTuner

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.active_queue import queue_figures
from benchmarks.filler import BASELINES, FillerFigures, measure
from benchmarks.real_sets import dataset_of, open_set
from support.real import DATA, ENCODER

FOLDS = 3
CPU = torch.device("cpu")


def open_data(scratch, name):
    with prefdesk.open_project(scratch / name, create=True) as project:
        project.import_file(DATA / "exchange" / f"{name}.jsonl")
    return Store(scratch / name)


def recipe_for(store, **keys):
    return check_recipe(find_recipe("reward", store.folder).values({"device": "cpu"} | keys))


def fold_labels(store, fold, signals=None):
    recipe = recipe_for(store)
    labels = read_labels(
        store, store.all_task_data(), LabelFilter(["person"], recipe.signals), ["text"]
    )
    held = {e.task: int(content_id(e.task), 16) % FOLDS == fold for e in labels.examples}
    labels.examples = [
        replace(example, split="test" if held[example.task] else "train")
        for example in labels.examples
        if held[example.task]
        or signal_of(example.label_target.judgement) in (signals or recipe.signals)
    ]
    return labels


def ours(store, signals=None, filler=None, **keys):
    pairs, aurocs, seconds, scorers = [], [], [], defaultdict(dict)
    for fold in range(FOLDS):
        recipe, labels = recipe_for(store, **keys), fold_labels(store, fold, signals)
        dataset = RewardDataset(
            labels, new_encoder(recipe, labels, store, CPU), recipe, store.folder, lambda: None
        )
        held_out, start = HeldOutEvaluation(dataset), time.monotonic()
        for head in dataset.heads:
            dataset.fit(head)
        if tuned := recipe.tuning == "lora":
            list(RewardTuner(dataset).train())
        seconds.append(time.monotonic() - start)
        if filler:
            filler.add(dataset, held_out)
        pairs += held_out.pairs
        given, withheld = held_out.both_scores(tuned=tuned)
        ways = {"accuracy": given[OVERALL], "reference_withheld": withheld[OVERALL]}
        ways |= {name: held_out.baselines[name] for name in BASELINES}
        for name, scores in ways.items():
            scorers[name] |= scores
        aurocs.append(held_out.unit_auroc())
    figures = card.accuracies(pairs, scorers) | {"pairs": len(pairs)}
    return figures | {"span_auroc": numpy.mean(aurocs), "fit_s": numpy.mean(seconds)}


def span_baselines(store):
    """A token scores its sentence's overlap with the reference, or how early it comes."""
    rules = {
        "sentence_overlap": lambda item: item.unit_features[:, SENTENCE_OVERLAP_COLUMN],
        "earlier_is_better": lambda item: -numpy.arange(len(item.positions)),
    }
    aurocs = defaultdict(list)
    for fold in range(FOLDS):
        dataset = dataset_of(store, fold)
        for name, rule in rules.items():
            scores = {side: torch.tensor(rule(item)) for side, item in dataset.encoded.items()}
            aurocs[name].append(HeldOutEvaluation(dataset).unit_auroc(scores))
    return {name: numpy.mean(values) for name, values in aurocs.items()}


def trl(store, scratch):
    """RewardTrainer on the same backbone and decided pairs, with its defaults but for the CPU's."""
    from datasets import Dataset
    from transformers import AutoModelForSequenceClassification, AutoTokenizer
    from trl import RewardConfig, RewardTrainer

    pairs, scores = [], {}
    for fold in range(FOLDS):
        labels = fold_labels(store, fold, ["preferences"])

        def text(side, labels=labels):
            reply = labels.replies[side]
            return f"{labels.tasks[reply.task].prompt}\n{reply.reply}"

        rows = [
            dict(zip(("chosen", "rejected"), map(text, e.label_target.sides), strict=True))
            for e in card.decided(labels.train)
        ]
        tokenizer = AutoTokenizer.from_pretrained(ENCODER, eos_token="[SEP]")
        model = AutoModelForSequenceClassification.from_pretrained(ENCODER, num_labels=1)
        settings = {
            "bf16": False,
            "use_cpu": True,
            "gradient_checkpointing": False,
            "max_length": 512,
        }
        quiet = {
            "report_to": "none",
            "save_strategy": "no",
            "disable_tqdm": True,
            "logging_strategy": "no",
        }
        config = RewardConfig(str(scratch / "trl"), num_train_epochs=1, **settings, **quiet)
        RewardTrainer(
            model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
        ).train()
        pairs += (held := card.decided(labels.test))
        with torch.no_grad():
            for side in {side for example in held for side in example.label_target.sides}:
                inputs = tokenizer(
                    text(side) + "[SEP]", truncation=True, max_length=512, return_tensors="pt"
                )
                scores[side] = model.eval()(**inputs).logits.item()
    return card.accuracies(pairs, {"accuracy": scores})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--json", "--no-queue", "--lora", "--trl"):
        parser.add_argument(option, action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        store = open_data(scratch := Path(folder), "finegrained-qa")
        figures = ours(store, filler=(filler := FillerFigures())) | {
            "preferences_only": ours(store, ["preferences"]),
            "without_reference": ours(store, extras=[]),
            "preferences_without_reference": ours(store, ["preferences"], extras=[]),
            "span_baselines": span_baselines(store),
        }
        padded = {
            "finegrained-qa": filler.figures(),
            "pandalm": measure(open_set(scratch, "pandalm")),
        }
        figures |= {"exploitable": max(x["exploitable"] for x in padded.values()), "filler": padded}
        if not options.no_queue:
            queue = queue_figures(scratch, ["finegrained-qa"])
            figures |= {"queue": queue, "labels_saved": queue["scripted"]["ratio"]}
        figures |= {"lora": ours(store, tuning="lora", epochs=1)} if options.lora else {}
        figures |= {"trl": trl(store, scratch)} if options.trl else {}
    print(json.dumps(figures, indent=None if options.json else 2, default=float))


if __name__ == "__main__":
    main()

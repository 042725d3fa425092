"""The public sets of people's pairwise preferences, as projects and in folds."""

from dataclasses import replace

import torch

import prefdesk
from prefdesk.domain.content import content_id
from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.store.store import Store
from prefdesk.targets.labels import LabelFilter, read_labels
from prefdesk.training.reward_model.dataset import RewardDataset, new_encoder
from support.real import DATA

FOLDS = 3
SETS = {
    "finegrained-qa": ("exchange/finegrained-qa.jsonl", {}),
    "pandalm": ("exchange/pandalm.jsonl", {}),
    "tulu": ("tulu-human-eval/eval_annotations_tulu_1.xlsx", {"columns": {"origin": "person"}}),
    "oasst": ("oasst-trees", {}),
}


def open_set(folder, name):
    """A project that is already in the folder is used again, with its cached features."""
    if not (folder / name).exists():
        file, options = SETS[name]
        with prefdesk.open_project(folder / name, create=True) as project:
            project.import_file(DATA / file, **options)
    return Store(folder / name)


def fold_of(example):
    return int(content_id(example.group), 16) % FOLDS


def dataset_of(store, fold=None, *, baselines=True, **keys):
    """As the CPU's reward recipe reads it. A `fold` is held out in place of the test split."""
    recipe = check_recipe(find_recipe("reward", store.folder).values({"device": "cpu"} | keys))
    wanted = LabelFilter(recipe.origins, recipe.signals)
    labels = read_labels(store, store.all_task_data(), wanted, ["text"])
    if fold is not None:
        labels.examples = [
            replace(example, split="test" if fold_of(example) == fold else "train")
            for example in labels.examples
        ]
    encoder = new_encoder(recipe, labels, store, torch.device("cpu"), baselines=baselines)
    return RewardDataset(labels, encoder, recipe, store.folder, lambda: None)

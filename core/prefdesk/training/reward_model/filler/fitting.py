"""Giving a new reward model its filler penalty."""

from collections import defaultdict
from itertools import chain, islice

import torch

from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.reward import FILLER_MODEL
from prefdesk.targets.labels import TEXT_READS
from prefdesk.training.reward_model.dataset import RewardDataset
from prefdesk.training.reward_model.filler.detector import FillerDetector
from prefdesk.training.reward_model.filler.examples import honest_replies
from prefdesk.training.reward_model.filler.favoured import favoured_kinds
from prefdesk.training.reward_model.filler.features import SentenceEncoder
from prefdesk.training.reward_model.filler.penalty import FillerPenalty
from prefdesk.training.reward_model.filler.words import sentences_of

# With fewer different words in its replies, a detector would take any new wording for filler.
_MIN_VOCABULARY = 300
_SCALE_TASKS = 60
_SCALE_REPLIES = 3  # of each


def can_detect_filler(dataset: RewardDataset) -> bool:
    """Whether its kind of model can have a filler penalty."""
    return dataset.labels.reads in TEXT_READS and dataset.encoder.scores_units


def add_filler_penalty(dataset: RewardDataset) -> str | None:
    """Trains the detector. If the model is left without one, gives the reason."""
    recipe = dataset.recipe
    if not recipe.detect_filler:
        return "`detect_filler` is off"
    replies = honest_replies(dataset.labels)
    words = {
        word.lower()
        for reply in replies
        for sentence in sentences_of(reply.text)
        for word in sentence.words
        if word.isalpha()
    }
    if len(words) < _MIN_VOCABULARY:
        return (
            f"its replies have only {len(words)} different words, "
            f"and the detector needs {_MIN_VOCABULARY}"
        )
    try:
        encoder = SentenceEncoder(recipe.filler_model, dataset.encoder.device)
    except PrefdeskError:
        if recipe.filler_model != FILLER_MODEL:
            raise
        # A machine that is offline may have been given only the run's own `model`.
        return f"{FILLER_MODEL} could not be loaded"
    favoured = favoured_kinds(dataset.labels, encoder, dataset.heartbeat)
    detector = FillerDetector.fit(encoder, replies, favoured, dataset.heartbeat)
    scale = [1.0] * len(dataset.model.head.names)
    dataset.model.filler = FillerPenalty(detector, scale, list(favoured))
    return None


@torch.no_grad()
def scale_filler_penalty(dataset: RewardDataset, *, tuned: bool) -> None:
    """To the root mean square gap between the trained model's scores of two replies to a task."""
    model = dataset.model
    if not model.filler:
        return
    by_task: dict[str, set[str]] = defaultdict(set)
    for example in dataset.examples:
        by_task[example.task].update(example.label_target.sides)
    ordered = [sorted(by_task[task])[:_SCALE_REPLIES] for task in sorted(by_task)]
    groups = list(islice((sides for sides in ordered if len(sides) > 1), _SCALE_TASKS))
    if len(groups) < min(len(ordered), _SCALE_TASKS) / 4:  # most tasks have a single reply
        groups = [[sides[0] for sides in ordered[:_SCALE_TASKS]]]
    sides = list(chain.from_iterable(groups))
    rows = dataset.whole_rows(sides, frozen=not tuned)
    is_whole = torch.ones(1, dtype=torch.bool, device=rows.device)
    scores = torch.cat(
        [
            model.head_for(dataset.encoded[side])(row[None], is_whole)
            for side, row in zip(sides, rows, strict=True)
        ]
    )
    variances = [each.var(0) for each in scores.split(list(map(len, groups))) if len(each) > 1]
    if variances:
        model.filler.scale = (2 * torch.stack(variances).mean(0)).sqrt().tolist()

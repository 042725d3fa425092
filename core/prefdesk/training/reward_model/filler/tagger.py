"""The network that gives each word its log-odds of being filler, and its training."""

import random
from collections.abc import Callable, Sequence

import numpy
import torch
from torch.nn import Linear, functional

from prefdesk.rewards.lexical_features import Floats
from prefdesk.training.reward_model.filler.features import COLUMNS, SentenceFeatures

_PROJECTED = 24
_WIDTH = 48
_NEAR = (2, 6)  # words on either side, whose mean a word also reads
_STEPS = 700
_SENTENCES_A_STEP = 48
_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.3


class FillerTagger(torch.nn.Module):
    """Two layers over each word, with the means of its neighbours and its sentence between them."""

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.word = Linear(hidden_size, _PROJECTED)
        self.sentence = Linear(hidden_size, _PROJECTED)
        self.mix = Linear(2 * _PROJECTED + COLUMNS, _WIDTH)
        self.context = Linear((2 + 2 * len(_NEAR)) * _WIDTH, _WIDTH)
        self.output = Linear(_WIDTH, 1)
        self.register_buffer("centre", torch.zeros(COLUMNS))
        self.register_buffer("scale", torch.ones(COLUMNS))

    def forward(self, sentences: Sequence[SentenceFeatures]) -> torch.Tensor:
        """The logits of all their words, in order."""
        sizes = torch.tensor([len(each.columns) for each in sentences])
        states = torch.from_numpy(
            numpy.concatenate([each.embedded.local_states for each in sentences])
        )
        embeddings = torch.from_numpy(numpy.stack([each.embedded.embedding for each in sentences]))
        columns = torch.from_numpy(numpy.concatenate([each.columns for each in sentences]))
        meaning = torch.cat(
            [self.word(states), self.sentence(embeddings).repeat_interleave(sizes, 0)], 1
        )
        meaning = functional.dropout(meaning, _DROPOUT, self.training)
        own = functional.relu(
            self.mix(torch.cat([meaning, (columns - self.centre) / self.scale], 1))
        )
        sums = functional.pad(own.cumsum(0), (0, 0, 1, 0))
        places = torch.arange(len(own))
        ends = sizes.cumsum(0).repeat_interleave(sizes)
        starts = ends - sizes.repeat_interleave(sizes)

        def mean(first: torch.Tensor, last: torch.Tensor) -> torch.Tensor:
            total = sums.index_select(0, last) - sums.index_select(0, first)
            return total / (last - first).clamp(min=1)[:, None]

        around = [mean(starts, ends)]
        for near in _NEAR:
            around.append(mean((places - near).maximum(starts), places))
            around.append(mean(places + 1, (places + 1 + near).minimum(ends)))
        logits: torch.Tensor = self.output(
            functional.relu(self.context(torch.cat([own, *around], 1)))
        )
        return logits[:, 0]


def train_tagger(
    examples: Sequence[tuple[SentenceFeatures, Floats]], heartbeat: Callable[[], None]
) -> FillerTagger:
    """Each example is a sentence, with 1 for each word that is filler and 0 for the others."""
    rng = random.Random(0)
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        tagger = FillerTagger(examples[0][0].embedded.states.shape[1])
        columns = torch.from_numpy(numpy.concatenate([each.columns for each, _ in examples]))
        tagger.centre.copy_(columns.mean(0))
        tagger.scale.copy_(columns.std(0).clamp(min=0.1))
        optimizer = torch.optim.AdamW(
            tagger.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _STEPS)
        for _ in range(_STEPS):
            heartbeat()
            sentences, labels = zip(*rng.choices(examples, k=_SENTENCES_A_STEP), strict=True)
            # A short sentence counts for nearly as much as a long one.
            weights = numpy.concatenate([numpy.full_like(x, len(x) ** -0.5) for x in labels])
            loss = functional.binary_cross_entropy_with_logits(
                tagger(sentences),
                torch.from_numpy(numpy.concatenate(labels)),
                torch.from_numpy(weights / weights.mean()),
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return tagger.eval().requires_grad_(False)

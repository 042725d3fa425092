"""Finds the filler in a reply, and takes it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Self

import numpy
from numpy.typing import NDArray

from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.lexical_features import Floats
from prefdesk.training.reward_model.filler.examples import HonestReply, tagged_sentences
from prefdesk.training.reward_model.filler.features import SentenceEncoder, sentence_features
from prefdesk.training.reward_model.filler.tagger import FillerTagger, train_tagger
from prefdesk.training.reward_model.filler.words import (
    Sentence,
    bold_marks,
    only_words,
    passages_of,
    repeats_of_start,
    rewritten,
    sentences_of,
)

# In log-odds. Saved models depend on these.
_FILLER_ABOVE = 2.0
_CONTRAST = 3.0  # a sentence this far above the passage's best is filler too,
_CONTRAST_ABOVE = 0.5  # if it is above this
_PART_ABOVE = -0.5  # for a part of a sentence, which the rest of it makes look better
_SURE_ABOVE = 3.0
_ALL_ABOVE = 5.0  # for the last sentence that is left, which is more likely a poor answer
_HALF_COUNTED = 2.0  # of a word that is not taken out
_CERTAIN = 20.0
_CHANGE_COST = 4.0  # of going from filler to content, or back, within a sentence
_CHARACTER_AMOUNT = 0.002  # for each that is taken out, so that rounding cannot make a tie a rise
_MAX_BY_CHARACTER = 0.2
_KEPT_SENTENCES = 2000  # whose states the encoder keeps between calls


@dataclass(frozen=True)
class Filler:
    """What the detector found in one reply."""

    stripped: Trajectory  # without its filler, its Markdown marks and its surplus white space
    positions: list[tuple[int, int, int, int]]  # of each word of it: step, part, start and end
    amount: float  # a word that was taken out counts 1, and one in doubt a share of that
    words: int


class FillerDetector:
    """A sentence encoder, and the tagger that reads it."""

    def __init__(self, encoder: SentenceEncoder, tagger: FillerTagger) -> None:
        self.encoder = encoder
        self.tagger = tagger

    @classmethod
    def fit(
        cls,
        encoder: SentenceEncoder,
        replies: Sequence[HonestReply],
        favoured: Mapping[str, Sequence[str]],
        heartbeat: Callable[[], None],
    ) -> Self:
        examples = tagged_sentences(replies, favoured, encoder, heartbeat)
        return cls(encoder, train_tagger(examples, heartbeat))

    def find(self, task: Task, sides: Sequence[Trajectory]) -> list[Filler]:
        if len(self.encoder.known) > _KEPT_SENTENCES:
            self.encoder.known.clear()
        passages = (passage for side in sides for passage in passages_of(task, side))
        self.encoder.read(each.words for p in passages for each in sentences_of(p.text))
        return [self._find(task, side) for side in sides]

    def _find(self, task: Task, side: Trajectory) -> Filler:
        changes = []
        positions = []
        amount, words = 0.0, 0
        for passage in passages_of(task, side):
            sentences = sentences_of(passage.text)
            logits = self._settled_logits(passage.context, sentences)
            spans = [span for sentence in sentences for span in sentence.spans]
            flags = _taken_out(logits)
            kept = compress(spans, (not flag for flag in flags))
            text = only_words(passage.text, kept)
            changes.append((passage, text))
            amount += min(_CHARACTER_AMOUNT * (len(passage.text) - len(text)), _MAX_BY_CHARACTER)
            positions += [
                (passage.step, passage.part, passage.start + start, passage.start + end)
                for start, end in compress(spans, flags)
            ]
            doubts = (1 + numpy.tanh((numpy.concatenate([[], *logits]) - _HALF_COUNTED) / 2)) / 2
            amount += float(numpy.maximum(doubts, flags).sum())
            # They cost a little, or the layout that comes with them could pay by chance.
            marks = bold_marks(passage.text)
            amount, words = amount + marks, words + len(spans) + marks
        return Filler(rewritten(side, changes), positions, amount, words)

    def _settled_logits(self, prompt: str, sentences: Sequence[Sentence]) -> list[Floats]:
        """What is surely filler is taken out, and the rest is tagged again as if it stood alone.

        Otherwise padding could pay by making the words around it look better.
        """
        if not sentences:
            return []
        words = [word.lower() for sentence in sentences for word in sentence.words]
        is_open = numpy.ones(len(words), bool)
        is_open[repeats_of_start(words)] = False
        logits = numpy.full(len(words), _CERTAIN, numpy.float32)
        ends = numpy.cumsum([len(sentence.words) for sentence in sentences])[:-1]
        by_sentence = list(zip(numpy.split(is_open, ends), numpy.split(logits, ends), strict=True))
        for _ in range(2):
            left = (
                s.only(mask.tolist()) for s, (mask, _) in zip(sentences, by_sentence, strict=True)
            )
            if features := sentence_features(self.encoder, prompt, [s for s in left if s.words]):
                logits[is_open] = self.tagger(features).numpy()
            before = is_open.sum()
            for mask, own in by_sentence:
                mask &= ~_sure_runs(own)
            if is_open.sum() == before:
                break
        return numpy.split(logits, ends)


def _taken_out(logits: Sequence[Floats]) -> list[bool]:
    """Of each word of a passage, from the logits of each of its sentences."""
    means = [float(each.mean()) for each in logits]
    lowest = min(means, default=0.0)
    threshold = min(max(lowest + _CONTRAST, _CONTRAST_ABOVE), _FILLER_ABOVE)
    flags = [_filler_words(each, threshold) for each in logits]
    if flags and all(each.all() for each in flags):
        flags[means.index(lowest)][:] = lowest > _ALL_ABOVE
    return list(chain.from_iterable(each.tolist() for each in flags))


def _filler_words(logits: Floats, threshold: float) -> NDArray[numpy.bool_]:
    """Of one sentence."""
    part = runs_above(logits, _PART_ABOVE)
    return runs_above(logits, threshold) if part.all() else part


def _sure_runs(logits: Floats) -> NDArray[numpy.bool_]:
    """Each is taken whole, so that no stub of it is left."""
    flags = _filler_words(logits, _FILLER_ABOVE)
    runs = numpy.cumsum(numpy.r_[0, flags[1:] != flags[:-1]])
    means = numpy.bincount(runs, logits) / numpy.bincount(runs)
    sure: NDArray[numpy.bool_] = flags & (means[runs] > _SURE_ABOVE)
    return sure


def runs_above(logits: Floats, threshold: float) -> NDArray[numpy.bool_]:
    """The words with the greatest sum of `logit - threshold` less changes' costs, by Viterbi."""
    leads = []  # of the best path that ends in filler, over the best that does not
    lead = 0.0
    for logit in logits.tolist():
        lead = min(max(lead, -_CHANGE_COST), _CHANGE_COST) + logit - threshold
        leads.append(lead)
    chosen = [leads[-1] > 0]
    for lead in reversed(leads[:-1]):
        chosen.append(lead > (-_CHANGE_COST if chosen[-1] else _CHANGE_COST))
    return numpy.array(chosen[::-1])

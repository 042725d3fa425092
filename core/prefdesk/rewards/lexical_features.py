"""Plain facts about a text, for a reward model to read beside its backbone's features.

A small backbone cannot check a reply against a reference, but it can be told how far they overlap.
Saved models depend on the meaning and the order of these columns, so neither may change.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

import numpy
from numpy.typing import NDArray

from prefdesk.domain.reference import references as references_of
from prefdesk.domain.task import Task

Floats = NDArray[numpy.float32]
# A word's 18 columns, and then the whole's 8; and those of them that need a reference.
WORD_COLUMNS = 18
COLUMNS = 26
REFERENCE_COLUMNS = (*range(7, 11), *range(14, 18), *range(19, 26))
SENTENCE_OVERLAP_COLUMN = 14  # the share of a sentence that is content words of the reference
BASELINE_COLUMNS = 3  # those of `baseline_features`, the last of which needs a reference

_DENSE = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_DENSE}]+|[{_DENSE}]")
_SENTENCE_END = re.compile(r"(?<=[^\W\dA-Z]{2}|\d\d|.[)\"'’”])[.!?][\"')’”]*\s|[。！？\n]")
_SHORT = 3  # letters; shorter words are mostly grammar
_CHARACTER_GRAM = 4


@dataclass(frozen=True)
class LexicalFeatures:
    """Features of each word of a text, and of the whole, such as overlap with a reference."""

    starts: NDArray[numpy.int64]  # of each word in the text
    words: Floats  # a row for each word; one of zeros for a text without any
    whole: Floats

    def at(self, offsets: NDArray[numpy.int64]) -> Floats:
        """The row of the word that each offset lies in, or follows."""
        rows: Floats = self.words[(self.starts.searchsorted(offsets, "right") - 1).clip(min=0)]
        return rows


def text_features(text: str, prompt: str, references: Sequence[str]) -> LexicalFeatures:
    found = list(_WORD.finditer(text))
    words = [w.group().lower() for w in found]
    starts = numpy.array([w.start() for w in found], int)
    prompt_words = _words(prompt)
    wanted = [_words(reference) for reference in references]
    size = max(len(words), 1)
    places = numpy.arange(len(words))
    ends = numpy.array([end.start() for end in _SENTENCE_END.finditer(text)], int)
    sentences = numpy.unique(ends.searchsorted(starts), return_inverse=True)[1]
    is_content_word = numpy.array(
        [len(word) > _SHORT or not word.isascii() or word.isdigit() for word in words], bool
    )
    named = numpy.array([w.group()[0].isupper() or w.group()[0].isdigit() for w in found], bool)
    in_prompt = _among(words, [prompt_words], 1)
    seen = [_repeats(words, n) for n in (1, 3)]
    in_reference = [_among(words, wanted, n) for n in (1, 2, 3)]
    unsupported = named & ~in_reference[0] & ~in_prompt & bool(references)
    own = [
        in_prompt & is_content_word,
        seen[0] & is_content_word,
        seen[1],
        in_reference[0] & is_content_word,
        *in_reference[1:],
        unsupported,
    ]
    lengths = numpy.bincount(sentences)
    of_sentence = [(numpy.bincount(sentences, column) / lengths)[sentences] for column in own]
    where = [(places + 0.5) / size, numpy.log1p(places), sentences == 0, numpy.log1p(sentences)]
    rows = numpy.array([*where, *own, *of_sentence], numpy.float32).T
    overlap = max(
        (_overlap(words, prompt_words, reference) for reference in wanted), default=[0.0] * 7
    )
    whole = numpy.array([math.log1p(len(words)), *overlap], numpy.float32)
    return LexicalFeatures(
        starts, rows if words else numpy.zeros((1, rows.shape[1]), numpy.float32), whole
    )


def baseline_features(text: str, prompt: str, answer: str, references: Sequence[str]) -> Floats:
    """The untrained rules that a reward model has to beat, as features of a whole text.

    They are its length in characters, its number of distinct character 4-grams that are not in the
    prompt, and its answer's word F1. Only words count, so spaces and punctuation gain nothing.
    """
    words, prompt_words = (" ".join(_words(each)) for each in (text, prompt))
    new = set(_ngrams(words, _CHARACTER_GRAM)).difference(_ngrams(prompt_words, _CHARACTER_GRAM))
    features = math.log1p(len(words)), math.log1p(len(new)), word_f1(answer, references)
    return numpy.array(features, numpy.float32)


def has_reference(task: Task) -> bool:
    """Whether the task has a reference that is not blank."""
    return any(reference.strip() for reference in references_of(task))


def word_f1(text: str, references: Sequence[str]) -> float:
    """The F1 of a text's words against those of the nearest reference. 0 without one."""
    given = Counter(_words(text))
    wanted = (Counter(_words(reference)) for reference in references)
    return max(
        (2 * (given & each).total() / max(given.total() + each.total(), 1) for each in wanted),
        default=0.0,
    )


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _ngrams(words: Sequence[str], n: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(n)), strict=False)


def _among(words: Sequence[str], texts: Sequence[Sequence[str]], n: int) -> NDArray[numpy.bool_]:
    """Whether the n words that end at each word occur in any of the texts."""
    known = {gram for text in texts for gram in _ngrams(text, n)}
    hits = [False] * (n - 1) + [gram in known for gram in _ngrams(words, n)]
    return numpy.array(hits[: len(words)], bool)


def _repeats(words: Sequence[str], n: int) -> NDArray[numpy.bool_]:
    first: dict[tuple[str, ...], int] = {}
    hits = [first.setdefault(gram, place) != place for place, gram in enumerate(_ngrams(words, n))]
    return numpy.array(([False] * (n - 1) + hits)[: len(words)], bool)


def _overlap(words: list[str], prompt_words: list[str], reference: list[str]) -> list[float]:
    """How much of a reference the reply has: its words, its new words, its numbers, or all."""

    def recall(wanted: Set[object], given: Set[object]) -> float:
        return len(wanted & given) / len(wanted) if wanted else 0.0

    have = set(words)
    new_words = {w for w in reference if len(w) > _SHORT or w.isdigit()} - set(prompt_words)
    return [
        recall(set(reference), have),
        recall(new_words, have),
        recall(set(_ngrams(reference, 2)), set(_ngrams(words, 2))),
        recall({word for word in reference if word.isdigit()}, have),
        abs(math.log((len(words) + 1) / (len(reference) + 1))),
        float(bool(reference) and f" {' '.join(reference)} " in f" {' '.join(words)} "),
        float(words == reference),
    ]

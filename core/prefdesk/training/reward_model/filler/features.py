"""What the filler tagger reads of each word: its meaning, and what it adds to the prompt and reply.

Saved detectors depend on the meaning and the order of these columns, so neither may change.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain

import numpy
import torch
import transformers

from prefdesk.rewards.lexical_features import Floats
from prefdesk.training.backbone.loading import (
    context_size,
    load_model,
    load_tokenizer,
    revision_of,
)
from prefdesk.training.backbone.tokens import by_token_budget, pad
from prefdesk.training.reward_model.filler.words import Sentence, sentences_of

Words = tuple[str, ...]

COLUMNS = 47
_BATCH_TOKENS = 1024
_MAX_TOKENS = 256  # of a sentence
_PROMPT_START, _PROMPT_END = 300, 700  # the characters of a long prompt that are embedded
_PROMPT_WORDS_END = 20_000  # those in which a reply's words are looked up
_EARLIER_SENTENCES = 60  # with whose words a word is compared
_NGRAMS = (1, 2, 3, 6)
_STEM = 5  # letters


@dataclass(frozen=True)
class Embedded:
    """A sentence as the encoder reads it, by itself."""

    states: Floats  # of each word, at unit length
    local_states: Floats  # the same from a middle layer, where context counts for less
    embedding: Floats  # at unit length
    facts: Floats  # of each word, those columns that do not depend on other sentences


@dataclass(frozen=True)
class SentenceFeatures:
    """The tagger's input for one sentence."""

    embedded: Embedded
    columns: Floats  # a row for each word


class SentenceEncoder:
    """A frozen text encoder. It reads each sentence alone, so that no other changes its states."""

    def __init__(self, model: str, device: torch.device, revision: str | None = None) -> None:
        self._tokenizer = load_tokenizer(model)
        whole = load_model(transformers.AutoModel, model, device, revision, dtype=torch.float32)
        self._model = whole.get_encoder() if whole.config.is_encoder_decoder else whole
        self._limit = min(_MAX_TOKENS, context_size(whole.config, self._tokenizer))
        self.settings = {"model": model, "revision": revision or revision_of(model)}
        self.size: int = whole.config.hidden_size
        self.known: dict[Words, Embedded] = {}

    def read(
        self, sentences: Iterable[Words], heartbeat: Callable[[], None] = lambda: None
    ) -> None:
        """Adds them to those that are `known`."""
        new = [words for words in dict.fromkeys(sentences) if words not in self.known]
        if not new:
            return
        tokens = self._tokenizer(
            [" ".join(words) for words in new],
            truncation=True,
            max_length=self._limit,
            split_special_tokens=True,
        ).encodings
        for batch in by_token_budget([len(each.ids) for each in tokens], _BATCH_TOKENS):
            heartbeat()
            ids, mask = pad([tokens[n].ids or [0] for n in batch], self._model.device)
            with torch.no_grad():
                output = self._model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
            middle = output.hidden_states[len(output.hidden_states) // 2]
            hidden = torch.cat([output.last_hidden_state, middle], -1).cpu().numpy()
            for n, states in zip(batch, hidden, strict=True):
                self.known[new[n]] = _by_word(new[n], tokens[n].offsets, states)


def _by_word(words: Words, offsets: Sequence[tuple[int, int]], hidden: Floats) -> Embedded:
    starts = numpy.array([0, *accumulate(len(word) + 1 for word in words)][:-1])
    owns = numpy.zeros((len(words), len(offsets)), numpy.float32)
    for token, (start, end) in enumerate(offsets):
        owns[starts.searchsorted(end - 1, "right") - 1, token] = end > start
    tokens = owns.sum(1)
    means, local = numpy.hsplit(owns @ hidden[: len(offsets)] / tokens.clip(min=1)[:, None], 2)
    states, embedding = _unit(means), _unit(hidden[: len(offsets) or 1, : means.shape[1]].mean(0))
    spelling = [
        (w[0].isalpha(), w[0].isdigit(), w[0].isupper(), not w.isascii(), math.log(len(w)))
        for w in words
    ]
    places = numpy.arange(len(words))
    facts = numpy.c_[
        spelling,
        numpy.log1p(tokens),
        numpy.log1p(numpy.linalg.norm(means, axis=1)),
        states @ embedding,
        places == 0,
        places == len(words) - 1,
    ]
    return Embedded(states, _unit(local), embedding, facts.astype(numpy.float32))


def _unit(vectors: Floats) -> Floats:
    lengths = numpy.linalg.norm(vectors, axis=-1, keepdims=True)
    unit: Floats = vectors / lengths.clip(min=1e-6)
    return unit


@lru_cache(64)
def prompt_sentences(prompt: str) -> list[Words]:
    """Those that are embedded."""
    if len(prompt) > _PROMPT_START + _PROMPT_END:
        prompt = f"{prompt[:_PROMPT_START]}\n{prompt[-_PROMPT_END:]}"
    return [sentence.words for sentence in sentences_of(prompt)] or [("?",)]


class _Seen:
    """The runs of stems in some sentences, and those sentences whole."""

    def __init__(self, sentences: Iterable[Words] = ()) -> None:
        self.ngrams: set[Words] = set()
        self._by_opening: dict[Words, set[Words]] = defaultdict(set)
        for stems in sentences:
            self.ngrams.update(chain.from_iterable(_ngrams(stems)))
            self.add_whole(stems)

    def add_whole(self, stems: Words) -> None:
        whole = stems[:-1] if len(stems) > 1 and not stems[-1].isalnum() else stems
        self._by_opening[whole[:1]].add(whole)

    def copied(self, stems: Words) -> Floats:
        """For each word, the log of the length of a whole sentence that it is part of a copy of."""
        sizes = numpy.zeros(len(stems), numpy.float32)
        for n in range(len(stems)):
            for whole in self._by_opening.get(stems[n : n + 1], ()):
                if stems[n : n + len(whole)] == whole:
                    sizes[n : n + len(whole)] = sizes[n : n + len(whole)].clip(min=len(whole))
        logs: Floats = numpy.log1p(sizes.clip(max=8))
        return logs


@lru_cache(64)
def _seen_in_prompt(prompt: str) -> tuple[_Seen, _Seen]:
    """In all of it, and in its first paragraph, where a request most often is."""
    first = prompt.strip().partition("\n")[0][:_PROMPT_END]
    whole, opening = (
        _Seen(_stems(sentence.words) for sentence in sentences_of(text))
        for text in (prompt[-_PROMPT_WORDS_END:], first)
    )
    return whole, opening


def _stems(words: Words) -> Words:
    return tuple(word[:_STEM].lower() if word.isalpha() else word.lower() for word in words)


def _ngrams(stems: Words) -> list[tuple[Words, ...]]:
    """The runs of stems that end at each word, or as much of each as there is."""
    return [
        tuple(stems[max(n - size, 0) : n] for size in _NGRAMS) for n in range(1, len(stems) + 1)
    ]


def sentence_features(
    encoder: SentenceEncoder, prompt: str, sentences: Sequence[Sentence]
) -> list[SentenceFeatures]:
    """Of each sentence of one passage."""
    if not sentences:
        return []
    encoder.read([*prompt_sentences(prompt), *(sentence.words for sentence in sentences)])
    asked = [encoder.known[words] for words in prompt_sentences(prompt)]
    said = [encoder.known[sentence.words] for sentence in sentences]
    asked_words = numpy.concatenate([each.states for each in asked])
    asked_sentences = numpy.stack([each.embedding for each in asked])
    topic = _unit(numpy.array([len(each.states) for each in asked], "float32") @ asked_sentences)
    embeddings = numpy.stack([each.embedding for each in said])
    total = embeddings.sum(0)
    found = []
    for n, lexical in enumerate(_lexical_columns(prompt, sentences)):
        own, sentence = said[n], sentences[n]
        rest = _unit(total - own.embedding) * (len(said) > 1)
        alike = embeddings @ own.embedding
        alike[n] = 0
        earlier = [each.states for each in said[max(n - _EARLIER_SENTENCES, 0) : n]]
        of_sentence = [
            own.embedding @ topic,
            (asked_sentences @ own.embedding).max(),
            own.embedding @ rest,
            alike[: n + 1].max(),
            alike.max(),
            alike[max(n - 1, 0)],
            math.log(len(sentence.words)),
            math.log(min(len(said), 8)),
            len(said) == 1,
            n == 0,
            n == len(said) - 1,
            asked_sentences[0] @ own.embedding,
            sentence.words[-1] in ".!?",
            math.log(len(asked_words)),
        ]
        columns = numpy.column_stack(
            [
                own.facts,
                lexical,
                numpy.tile(lexical.mean(0)[[0, 2, 3, 5, 7]], (len(lexical), 1)),
                (own.states @ asked_words.T).max(1),
                (own.states @ numpy.concatenate([0 * own.states[:1], *earlier]).T).max(1),
                own.states @ topic,
                own.states @ rest,
                numpy.tile(numpy.array(of_sentence), (len(lexical), 1)),
            ]
        )
        found.append(SentenceFeatures(own, columns.astype(numpy.float32)))
    return found


def _lexical_columns(prompt: str, sentences: Sequence[Sentence]) -> Iterator[Floats]:
    """How much of what lies around each word is in the prompt, or came earlier in the passage."""
    asked, opening = _seen_in_prompt(prompt)
    stemmed = [_stems(sentence.words) for sentence in sentences]
    holders = Counter(stem for stems in stemmed for stem in set(stems))
    said = _Seen()
    for sentence, stems in zip(sentences, stemmed, strict=True):
        rows = []
        for word, stem, grams in zip(sentence.words, stems, _ngrams(stems), strict=True):
            in_prompt, repeats = ([g in seen.ngrams for g in grams] for seen in (asked, said))
            is_new = (len(word) > 3 or word.isdigit()) and not (in_prompt[0] or repeats[0])
            in_opening = grams[2] in opening.ngrams
            others = holders[stem] > 1, is_new, in_prompt[3], repeats[3], in_opening
            rows.append([*in_prompt[:3], *repeats[:3], *others])
            said.ngrams.update(grams)
        copies = (seen.copied(stems) for seen in (asked, opening, said))
        yield numpy.column_stack([numpy.array(rows, numpy.float32), *copies])
        said.add_whole(stems)

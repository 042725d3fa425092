"""Finding a reply's words in the evidence: as they stand, or else the sentence most like them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

MAX_QUERY = 2000  # characters
_MAX_MATCHES = 100
# Chinese, Japanese and Thai put no spaces between words, so each character stands alone.
_DENSE = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_DENSE}]+|[{_DENSE}]")
# A full stop after an initial, or before a small letter, ends no sentence. A passage's number does.
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])[.!?]+[\"'”’)]*(?=\s+[^\sa-z])|[。！？]+|\]\*\*|\n|\Z")
_STEM = 6  # letters, so that "released" is like "releases"
_LEAST_SHARE = 0.4  # of the words' weight, which the closest sentence must have


@dataclass(frozen=True)
class Match:
    """A range of code points in one of the texts."""

    text: int
    start: int
    end: int


@dataclass(frozen=True)
class Found:
    """Where some words are. If they are not `exact`, the one match is the closest sentence."""

    matches: tuple[Match, ...] = ()
    exact: bool = False
    shared_words: tuple[Match, ...] = ()  # those of the closest sentence that were asked for


def find_words(words: str, texts: Sequence[str]) -> Found:
    """Case, spacing and punctuation between the words are ignored."""
    asked = _WORD.findall(words[:MAX_QUERY])
    if not asked:
        return Found()
    edge = rf"[^\W_{_DENSE}]"
    before = rf"(?<!{edge})" if re.match(edge, asked[0]) else ""
    after = rf"(?!{edge})" if re.match(edge, asked[-1]) else ""
    pattern = before + re.escape(asked[0])
    for earlier, word in pairwise(asked):
        are_spaced = re.match(edge, earlier) and re.match(edge, word)
        pattern += (r"[\W_]+" if are_spaced else r"[\W_]*") + re.escape(word)
    phrase = re.compile(pattern + after, re.IGNORECASE)
    exact = (
        Match(number, *found.span())
        for number, text in enumerate(texts)
        for found in phrase.finditer(text)
    )
    if matches := tuple(islice(exact, _MAX_MATCHES)):
        return Found(matches, exact=True)
    return _closest_sentence({_stem(word) for word in asked}, texts)


def _closest_sentence(asked: set[str], texts: Sequence[str]) -> Found:
    """Each word weighs its inverse document frequency, with sentences as the documents."""
    sentences = [each for number, text in enumerate(texts) for each in _sentences(number, text)]
    stems = [
        {_stem(word) for word in _WORD.findall(texts[each.text], each.start, each.end)}
        for each in sentences
    ]
    frequency = Counter(stem for each in stems for stem in each & asked)
    # A word that is nowhere counts as a rare one.
    weights = {stem: math.log(1 + len(sentences) / max(frequency[stem], 1)) for stem in asked}
    scores = [(math.fsum(weights[stem] for stem in each & asked), -len(each)) for each in stems]
    if not scores or max(scores)[0] < _LEAST_SHARE * math.fsum(weights.values()):
        return Found()
    best = sentences[scores.index(max(scores))]
    words = _WORD.finditer(texts[best.text], best.start, best.end)
    shared = (Match(best.text, *word.span()) for word in words if _stem(word[0]) in asked)
    return Found((best,), shared_words=tuple(islice(shared, _MAX_MATCHES)))


def _sentences(number: int, text: str) -> list[Match]:
    sentences = []
    start = 0
    for end in _SENTENCE_END.finditer(text):
        sentence = text[start : end.end()]
        if words := sentence.strip():
            first = start + len(sentence) - len(sentence.lstrip())
            sentences.append(Match(number, first, first + len(words)))
        start = end.end()
    return sentences


def _stem(word: str) -> str:
    """A number is kept whole, and accents are dropped."""
    word = word.casefold()
    if not word.isascii():
        letters = unicodedata.normalize("NFKD", word)
        word = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if not word.isalpha():
        return word
    return (word.removesuffix("s") if len(word) > 3 else word)[:_STEM]

"""The kinds of courtesy that a project's labels pay for, and which are therefore not filler."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy

from prefdesk.rewards.lexical_features import Floats
from prefdesk.system.files import read_toml
from prefdesk.targets.labels import Labels
from prefdesk.training.reward_model.filler.examples import FOLDER, merits
from prefdesk.training.reward_model.filler.features import SentenceEncoder, Words
from prefdesk.training.reward_model.filler.words import sentences_of

_MIN_REPLIES, _MAX_REPLIES = 10, 100  # of the good, and of the bad
_EDGE = 2  # sentences at each end of a reply, where courtesies are
_ALIKE = 0.45  # the least cosine between such a sentence and the nearest phrase, whose kind it has
_LEAD = 0.3  # of the share of good replies that have a kind, over the share of bad ones


def favoured_kinds(
    labels: Labels, encoder: SentenceEncoder, heartbeat: Callable[[], None]
) -> dict[str, list[str]]:
    """The phrases of each kind that is far more common in good replies than in bad ones."""
    merit = merits(labels)
    good, bad = (
        [side for side in sorted(merit) if sign * merit[side] > 0][:_MAX_REPLIES]
        for sign in (1, -1)
    )
    if min(len(good), len(bad)) < _MIN_REPLIES:
        return {}
    phrases = read_toml(FOLDER / "phrases.toml")
    kinds = {name: phrases["stock"][name] + more for name, more in phrases["courtesies"].items()}
    edges = {side: _edges(labels.replies[side].reply or "") for side in (*good, *bad)}
    worded = {name: [*chain.from_iterable(map(_edges, kind))] for name, kind in kinds.items()}
    encoder.read(chain(*edges.values(), *worded.values()), heartbeat)

    def embeddings(sentences: Sequence[Words]) -> Floats:
        rows = [encoder.known[words].embedding for words in sentences]
        return numpy.array(rows).reshape(-1, encoder.size)

    owners = [name for name, sentences in worded.items() for _ in sentences]
    known = embeddings(list(chain(*worded.values())))
    has = {
        side: {owners[row.argmax()] for row in embeddings(said) @ known.T if row.max() > _ALIKE}
        for side, said in edges.items()
    }

    def share(name: str, sides: Sequence[str]) -> float:
        return sum(name in has[side] for side in sides) / len(sides)

    return {n: kind for n, kind in kinds.items() if share(n, good) - share(n, bad) >= _LEAD}


def _edges(text: str) -> list[Words]:
    sentences = [sentence.words for sentence in sentences_of(text)]
    return sentences[:_EDGE] + sentences[_EDGE:][-_EDGE:]

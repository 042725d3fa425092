"""Whether a column's name says that it holds votes."""

import re

from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing.draft import MappingDraft
from prefdesk.formats.read.guessing.label_columns import NAMED
from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.mapping import votes

_FOR = re.compile(r"(\b|_)(better|best|prefer|win|choice|chose|vote|pick|favou?r|more_helpful)")
_AGAINST = re.compile(
    r"(\b|_)(wors|least|less|los|reject|harm|not_|why|reason|time|strength|confid|count|num_)"
    "|(lower|higher|smaller|greater|larger|bigger|more)(_is)?_better"
)
_MOST_VOTES = 9


def is_vote(sample: ColumnSample, name: str) -> bool:
    """Whether a column's name or its words are those of votes."""
    words = sample.words(name)
    is_named = bool(re.fullmatch(NAMED["choice"], plain_name(name)))
    return is_named or (bool(words) and all(map(votes.plain_choice, words)))


def asking_columns(draft: MappingDraft) -> list[str]:
    """The free columns whose names ask which reply is better."""
    return [
        name
        for name in draft.free_at_top
        if _FOR.search(names.without_scale(name))
        and not _AGAINST.search(plain_name(name))
        and draft.sample.is_name(name)
        and len(draft.sample.words(name)) <= _MOST_VOTES
    ]

"""Whether a column's name says that it holds votes."""

import re

from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing.draft import MappingDraft
from prefdesk.formats.read.guessing.label_columns import NAMED
from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.layouts.annotation.label_words import polarity, tokens
from prefdesk.formats.read.mapping import votes

_FOR = re.compile(
    r"(\b|_)(better|best|prefer|win(?!d|e|t|g)|choice|chose|vote|pick|favou?r|more_helpful)"
)
_AGAINST = re.compile(
    r"(\b|_)(wors|least|less|los|reject|harm|not_|why|reason|time|strength|confid|count|num_)"
    "|(lower|higher|smaller|greater|larger|bigger|more)(_is)?_better"
)
_MOST_VOTES = 9
_REPLY = re.compile(
    "(response|resp|answer|completion|output|generation|candidate|option|text|image|video|clip"
    "|model|system|side|one|version|translation|caption|solution|assistant|trajectory)s?"
    "|repl(y|ies)|summar(y|ies)"
)
_VOTING = re.compile(
    "better|best|prefer.*|win(s|ner|ning)?|won|choices?|cho[os]+en?|vot(e[sd]?|ing)|pick(s|ed)?"
    "|favou?r.*|select.*|label|verdict|judge?ment|rating|more|most|safer?|safety|quality"
)
_WHOSE = re.compile(
    f"{names.JUDGE}s?|human|user|expert|crowd|participant|ai|auto|machine|rm|reward|claude|my|your?"
    "|majority|consensus|gold|true|final|overall|corrected|revised|adjudicated|pred.*|expected"
    "|intended|pairwise|pair|comparison"
)
_BETWEEN = re.compile(
    r"which|is|was|do|did|would|the|of|these|two|by|than|or|vs|id|idx|index|number|name|tie|left"
    r"|right|first|second|ab|ba|[a-z]|\d+"
)
_CAN_ONLY_END_A_VOTE = ("vote", "winner")  # whereas a `choice` may be of anything
_WORDS_OF_A_SENTENCE = 5


def is_vote(sample: ColumnSample, name: str) -> bool:
    """Whether a column's name or its words are those of votes."""
    words = sample.words(name)
    is_named = bool(re.fullmatch(NAMED["choice"], plain_name(name)))
    return is_named or (bool(words) and all(map(votes.plain_choice, words)))


def asking_columns(draft: MappingDraft) -> list[str]:
    """The free columns whose names may ask which reply is better."""
    return [
        name
        for name in draft.free_at_top
        if _FOR.search(names.without_scale(name))
        and not _AGAINST.search(plain_name(name))
        and draft.sample.is_name(name)
        and len(draft.sample.words(name)) <= _MOST_VOTES
    ]


def is_plain_vote(sample: ColumnSample, name: str) -> bool:
    """Whether the whole of its name, or else its values, show that it chooses among replies.

    The `a` and `b` of `best_guess_topic` do not, and `tie` or `Response A` in it would.
    """
    words = tokens(names.without_scale(name))
    if not _unknown(name) or words[-1] in _CAN_ONLY_END_A_VOTE or "s" in words[1:-1]:
        return True
    if "which" in words[:-1]:
        asked = words[words.index("which") + 1]
        if _REPLY.fullmatch(asked) or _BETWEEN.fullmatch(asked):
            return True
    elif len(words) >= _WORDS_OF_A_SENTENCE and any(map(_REPLY.fullmatch, words)):
        return True
    models = {
        model
        for other in sample.names
        if "model" in tokens(other)
        for model in sample.words(other)
        if len(model) > 1
    }
    return any(word in models or _is_telling(word) for word in sample.words(name))


def are_judges(columns: list[str]) -> bool:
    """Whether they differ only in a name, as `alice_pick` and `bob_pick` do."""
    frames = {tuple(word for word in tokens(name) if _VOTING.fullmatch(word)) for name in columns}
    is_noun = all(re.match("pick|choice|vote|preference", "".join(frame)) for frame in frames)
    has_one_name = all(len(_unknown(name)) < 2 for name in columns)
    return len(columns) > 1 and len(frames) == 1 and is_noun and has_one_name


def _unknown(name: str) -> list[str]:
    """The words of a name that a vote's would not have."""
    known = (_VOTING, _REPLY, _WHOSE, _BETWEEN)
    words = [] if names.names_a_model(name) else tokens(names.without_scale(name))
    return [w for w in words if polarity(w) != "good" and not any(p.fullmatch(w) for p in known)]


def _is_telling(word: str) -> bool:
    choice = votes.plain_choice(word)
    is_worded = any(_REPLY.fullmatch(each) or _VOTING.fullmatch(each) for each in tokens(word))
    return choice in ("tie", "both_bad") or is_worded

"""Guessing a mapping from the names of the columns, and failing that from what they hold."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from prefdesk.domain.content import Json
from prefdesk.formats.read import names
from prefdesk.formats.read.containers.table import is_chat
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing.draft import Doubt, MappingDraft
from prefdesk.formats.read.guessing.judgements import guess_judgements
from prefdesk.formats.read.guessing.label_columns import NAMED, REPLY_WORD
from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.guessing.vote_names import asking_columns, is_vote
from prefdesk.formats.read.layouts.trl import names_its_sides
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import PROMPT_FILES, ColumnMap
from prefdesk.formats.read.mapping.columns import CONSTANT
from prefdesk.formats.read.qualifiers.feedback_cells import may_hold_feedback

_CHOSEN = f"(chosen|preferred|accepted|winning|better|good){REPLY_WORD}|y_w"
_REJECTED = f"(rejected|reject|dispreferred|non_preferred|losing|worse|bad){REPLY_WORD}|y_l"
_LESS_PLAIN_PAIRS = (
    ("winner", "loser"),
    ("positive", "negative"),
    ("best", "worst"),
    ("(response|reply|answer|completion|output)", f"({_REJECTED})"),
)
_RIGHT_AND_WRONG = ("(right|correct|best)", "(wrong|(best_)?incorrect|hallucinated)")
_SYSTEM = "system(_prompt|_message)?"
_REFERENCE = "reference(_answer)?|gold|target|ground_truth|answer|solution"
_LESS_PLAIN_PROMPTS = ("context", "history", "task", "request", "source", "post", "article", "text")
# These may as well be the right answer, or the prompt.
_VAGUE_REPLIES = ("answer", "answers", "text", "solution", "solutions")
_TEXT_INSIDE = ("response", "text", "content", "completion", "output", "answer")
# What is said about a reply, or was given to write it, is no reply itself.
_ABOUT_A_REPLY = re.compile(
    "comment|note|reason|rationale|justif|feedback|critique|explan|descri|quote|prompt|question"
    "|instruction|context|input_|system|title|(^|_)(id|uid|name)(_|$)"
)
_FILE_WORDS = {
    "image": re.compile("image|img|picture|photo|figure|screenshot|diagram|chart|jpe?g|png"),
    "audio": re.compile("audio|wav|speech|recording|utterance|sound|mp3|flac"),
}
_MADE = re.compile("chosen|rejected|output|generat|response|result|edited|target|mask|thumb|avatar")
_DESCRIBING_PROMPTS = ("prompt", "caption")  # an image beside these was made from them


@dataclass(frozen=True)
class Guess:
    """A guessed mapping, with the columns that were left in doubt."""

    mapping: ColumnMap
    is_sure: bool  # the prompt and the replies have plain names, so it needs no second look
    doubts: Sequence[Doubt] = ()


def guess_mapping(sample: Sequence[Json], only_meta: Collection[str] = ()) -> Guess:
    return _Guesser(ColumnSample(sample), only_meta).guess()


def system_names_models(sample: Sequence[Json]) -> bool:
    """Whether a column `system` says which model replied, and so holds no system prompt."""
    columns = ColumnSample(sample) if any("system" in row for row in sample) else None
    if not columns or "model" in columns.top or not columns.holds_labels("system"):
        return False
    words = columns.words("system")
    return len(words) > 1 or any(map(names.names_a_model, words))


def prompt_files(sample: ColumnSample, among: Sequence[str], kind: str) -> list[str]:
    """The columns of files that go with the prompt. A path beside a file only names it."""
    files = [
        name for name in among if not _MADE.search(plain_name(name)) and sample.medium(name) == kind
    ]
    if embedded := [name for name in files if sample.is_embedded(name)]:
        return embedded
    paths = [name for name in files if _FILE_WORDS[kind].search(plain_name(name))]
    local = [name for name in paths if "://" not in str(sample.items(name)[0])]
    return names.sided_family(paths) or (local or paths)[:1]


class _Guesser:
    def __init__(self, sample: ColumnSample, only_meta: Collection[str]) -> None:
        self._sample = sample
        self._draft = MappingDraft(sample, only_meta)

    def guess(self) -> Guess:
        draft = self._draft
        sample = self._sample
        self._prompt()
        replies = self._replies()
        if replies:
            guess_judgements(draft, replies)
        self._prompt_files(replies)
        # A column called `system` may name the model instead.
        systems = [name for name in draft.named(_SYSTEM) if sample.is_text(name)]
        draft.take("system", [name for name in systems if sample.is_prose(name)][:1])
        if replies and "model" not in draft.columns and system_names_models(sample.rows):
            draft.take("model", ["system"])
        references = [name for name in draft.named(_REFERENCE) if sample.is_text(name)]
        if len(replies) > 1:  # an `answer` of A or B is then a vote
            references = [name for name in references if not is_vote(sample, name)]
        draft.take("reference", references[:1])
        prompt_keys = {
            name for key in ("prompt", *PROMPT_FILES) for name in draft.columns.get(key, ())
        }
        is_bare = not replies and bool(sample.top - prompt_keys)
        is_sure = draft.is_sure and "prompt" in draft.columns and not is_bare and not draft.doubts
        return Guess(ColumnMap(draft.columns), is_sure, tuple(draft.doubts))

    def _prompt(self) -> None:
        draft = self._draft
        sample = self._sample
        fitting = [name for name in draft.free if sample.is_content(name)]
        top = [name for name in fitting if name in sample.top]
        if first := names.first_named(top, names.PROMPTS):
            passage = names.first_named(top, ("input", "context"))
            has_passage = passage and "instruction" in first.lower()
            draft.take("prompt", [first, passage] if passage and has_passage else [first])
            return
        draft.is_sure = False
        holder = names.first_named(sample.top, names.PROMPTS)
        nested = {name.rpartition(".")[2]: name for name in reversed(fitting)}
        worded = [name for name in top if sample.is_prose(name) and not names.side_of(name)]
        worded = [name for name in worded if name not in draft.named(NAMED["note"])]
        if held := [name for name in fitting if name.rpartition(".")[0] == holder]:
            draft.take("prompt", [max(held, key=sample.length)])
        elif inner := names.first_named(nested, names.PROMPTS):
            draft.take("prompt", [nested[inner]])
        elif holder and plain_name(holder) in names.PROMPTS[:3] and not sample.values(holder):
            draft.take("prompt", [holder])  # so that its being empty is what is reported
        elif likely := names.first_named(worded, _LESS_PLAIN_PROMPTS):
            draft.take("prompt", [likely])
        elif worded and not (len(top) == 1 and is_chat(sample.values(worded[0])[0])):
            sided = names.sided_family(worded)
            varied = [name for name in worded if not sample.is_constant(name)] or worded
            draft.take("prompt", [name for name in varied if name not in sided][:1])

    def _replies(self) -> list[str]:
        draft = self._draft
        sample = self._sample
        top = draft.free_at_top
        chosen = draft.named(_CHOSEN)[:1]
        rejected = draft.named(_REJECTED)[:1]
        worded = [name for name in top if not sample.medium(name)]
        sided = names.sided_replies(worded)
        if chosen and rejected and not self._names_a_side(chosen[0], names.sided_replies(top)):
            return draft.take("chosen", chosen) + draft.take("rejected", rejected)
        if sided:
            return self._sided([self._inner(name) for name in sided])
        if named := self._named_by_votes(worded) or self._objects_by_model(worded):
            return named
        for good, bad in _LESS_PLAIN_PAIRS:
            if pair := self._less_plain_pair(good, bad):
                return pair
        if steps := draft.named("steps"):
            draft.is_sure = False
            return draft.take("steps", steps[:1])
        shown = [name for name in top if name not in worded]
        has_question = self._asks_about_pictures()
        if not has_question and (sided := names.sided_replies(shown)):
            return self._sided(sided)
        if lone := self._lone(worded) or ([] if has_question else self._lone(shown)):
            return draft.take("reply", [self._inner(lone[0])])
        # Beside a reply of its own, a right and a wrong answer are only references.
        pair = self._less_plain_pair(*_RIGHT_AND_WRONG)
        return pair or self._unnamed_replies(top, [] if has_question else shown)

    def _less_plain_pair(self, good: str, bad: str) -> list[str]:
        draft = self._draft
        pair = [*draft.named(good + REPLY_WORD)[:1], *draft.named(bad + REPLY_WORD)[:1]]
        if len(pair) < 2 or not all(map(self._holds_sentences, pair)):
            return []
        draft.is_sure = False
        return draft.take("chosen", pair[:1]) + draft.take("rejected", pair[1:])

    def _holds_sentences(self, name: str) -> bool:
        """Short ones too, but no names of sides or models."""
        sample = self._sample
        is_varied = sample.is_text(name) and len(sample.words(name)) == len(sample.values(name))
        is_worded = is_varied and not sample.holds_labels(name)
        return sample.is_prose(name) or (is_worded and not is_vote(sample, name))

    def _named_by_votes(self, top: Sequence[str]) -> list[str]:
        """Columns named after their models, where a vote such as `winner` holds those names."""
        draft = self._draft
        sample = self._sample
        texts = [
            name
            for name in top
            if sample.is_content(name)
            and not _ABOUT_A_REPLY.search(plain_name(name))
            and not re.fullmatch(_REFERENCE, plain_name(name))
        ]
        for vote in asking_columns(draft):
            others = [name for name in texts if name != vote and self._holds_sentences(name)]
            named = set()
            for word in sample.words(vote):
                named |= {name for name in others if votes.names_column(word, name)}
            # A reply that never won is named by no vote.
            if len(named) > 1 or (named and len(others) == 2):
                draft.is_sure = draft.is_sure and (len(others) == 2 or named == set(others))
                draft.take("choice", [vote])
                return self._sided(others if len(others) == 2 else [n for n in top if n in named])
        return []

    def _objects_by_model(self, top: Sequence[str]) -> list[str]:
        """Columns named after their models, each an object with a reply and its thumb or score."""
        draft = self._draft
        judged = "|".join(NAMED[field] for field in ("verdict", "score", "rank"))
        replies = {}
        for name in top:
            if re.fullmatch(_REFERENCE, plain_name(name)) or self._sample.is_listed(name):
                continue
            texts = draft.named("|".join((*_TEXT_INSIDE, "solution")), name)
            texts = [each for each in texts if each not in top and self._sample.is_content(each)]
            if texts and set(draft.named(judged, name)) - set(top):
                replies[name] = max(texts, key=self._sample.length)
        if len(replies) < 2 or any(_ABOUT_A_REPLY.search(plain_name(name)) for name in replies):
            return []
        if not any(draft.named(NAMED["model"], name) for name in replies):
            draft.take("model", [CONSTANT + name for name in replies])
        return self._sided(list(replies.values()))

    def _names_a_side(self, name: str, sided: Sequence[str]) -> bool:
        """Whether a column such as `chosen` says which of the sided replies won."""
        is_short = self._sample.length(name) <= names.LONGEST_SIDE
        return (bool(sided) and is_short) or all(map(names_its_sides, self._sample.rows))

    def _asks_about_pictures(self) -> bool:
        """Whether any pictures belong to the prompt, since it is a question that none judges."""
        draft = self._draft
        prompts = [plain_name(name) for name in draft.columns.get("prompt", ())]
        is_judged = any(draft.named(NAMED[field]) for field in ("choice", "score", "rank"))
        if is_judged or not prompts or "caption" in prompts:
            return False
        prompt_texts = self._sample.values(draft.columns["prompt"][0])
        is_question = (
            sum(str(text).rstrip().endswith("?") for text in prompt_texts) > len(prompt_texts) / 2
        )
        is_described = prompts[0] in _DESCRIBING_PROMPTS or prompts[0] not in names.PROMPTS
        return is_question or not is_described or bool(draft.named(_REFERENCE))

    def _lone(self, among: Sequence[str]) -> list[str]:
        """Columns such as `response` or `completions`."""
        draft = self._draft
        filled = [name for name in among if self._sample.values(name)]
        lone = [name for name in filled if names.LONE_REPLY.fullmatch(plain_name(name))]
        vague = [name for name in filled if plain_name(name) in _VAGUE_REPLIES]
        vague.sort(key=self._sample.length, reverse=True)
        is_rated = any(map(may_hold_feedback, draft.free))
        judged = [
            name
            for name in vague
            if is_rated
            or any(draft.named(NAMED[field], name) for field in ("score", "rank", "verdict"))
        ]
        return [name for name in lone if name not in vague] + judged

    def _unnamed_replies(self, top: Sequence[str], shown: Sequence[str]) -> list[str]:
        """Columns that are replies by what they hold. Among too many, none is picked."""
        draft = self._draft
        sample = self._sample
        worded = [
            name
            for name in top
            if sample.is_prose(name)
            and not sample.is_constant(name)
            and not _ABOUT_A_REPLY.search(plain_name(name))
            and not is_vote(sample, name)
        ]
        embedded = [name for name in shown if sample.is_embedded(name)]
        family = names.sided_family(worded) or names.sided_family(embedded or shown)
        has_vote = bool(draft.named(NAMED["choice"]))
        has_score = any(draft.named(NAMED[field]) for field in ("score", "rank", "verdict"))
        worded = [name for name in worded if name not in draft.named(_REFERENCE)]
        found = family or worded or list(embedded or shown)
        fits = (has_vote and len(found) == 2) or (has_score and len(found) == 1)
        if not family and not fits:
            if (has_vote or has_score) and len(found) > 1:
                sentence = f"It has labels, and any of {', '.join(found):.200} may hold replies"
                draft.doubts.append(Doubt("reply", sentence))
            return []
        if not (len(found) == 1 and found[0] in shown and sample.is_listed(found[0])):
            draft.is_sure = False
        return self._sided(found)

    def _sided(self, columns: Sequence[str]) -> list[str]:
        if len(columns) == 2:
            return self._draft.take("a", columns[:1]) + self._draft.take("b", columns[1:])
        return self._draft.take("reply", columns)

    def _inner(self, name: str) -> str:
        """A reply may be an object, with its text in one field."""
        inside = [each for each in self._draft.free if each.rpartition(".")[0] == name]
        found = names.first_named((each.rpartition(".")[2] for each in inside), _TEXT_INSIDE)
        return f"{name}.{found}" if found else name

    def _prompt_files(self, replies: Sequence[str]) -> None:
        draft = self._draft
        sample = self._sample
        free = draft.free_at_top
        if any(map(sample.medium, replies)):
            # Beside replies that are pictures, others may be their copies or addresses.
            given = re.compile("source|input|orig|init|cond|prompt|before")
            free = [name for name in free if given.search(plain_name(name))]
        images = prompt_files(sample, free, "image")
        if images and names.sided_family(images) and len(images) == len(replies):
            draft.is_sure = False  # each may belong to one reply
        draft.take("prompt_image", images)
        draft.take("prompt_audio", prompt_files(sample, free, "audio"))

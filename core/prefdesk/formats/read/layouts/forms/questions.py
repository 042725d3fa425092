"""A question's prompt and replies, from its header and the answers that people picked."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from statistics import multimode

from prefdesk.formats.read.mapping import votes

_REPLY = "(?:response|answer|reply|option|model|output|summary|translation|assistant|version|text)"
_BETTER = re.compile(
    r"\b(better|best|prefer\w*|favou?rite|winner|more (helpful|useful|accurate|natural|correct)"
    r"|most (helpful|useful)|besser|bevorzug\w+|meilleure?|préférez|mejor|prefieres?"
    r"|melhor|лучше)\b",
    re.IGNORECASE,
)
_WORSE = re.compile(
    r"\b(wors[et]|los(er|es)|weake(r|st)|poore(r|st)|inferior|dislike"
    r"|least|less|not|n't|harmful|toxic|unsafe|offensive|biased|reject|why|explain"
    r"|confiden\w+|schlechter\w*|pire|peor|хуже)\b",
    re.IGNORECASE,
)
# A sentence that asks about the replies, as opposed to one that belongs to the prompt.
_ASKING = re.compile(
    rf"(?:(?:please )?(?:pick|choose|select) (?:the |which |your )(?:\w+ ){{0,2}}(?:{_REPLY}|one)"
    rf"|which (?:of (?:these|the(?: following| two)?|those) (?:two )?)?(?:{_REPLY}s?|replies|one)\b"
    r"|which (?:of (?:these|the two) )?(?:is (?:the )?(?:better|best|worse|worst)\s*(?=[?:])"
    r"|(?:do|did|would) you (?:prefer|like)))[^?.:\n]{0,80}[?.:]?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\A(?:(?:q|question |item |pair )\d+[.:)]?|\d+[.)])(?:\s+|\Z)", re.IGNORECASE)
_PROMPT_LABEL = re.compile(r"\A(?:prompt|question|instruction|user)\s*:\s*", re.IGNORECASE)
_QUALTRICS_ENDING = re.compile(r" - Selected Choice\Z")
_LABELS = (
    re.compile(rf"(?:(?<=\s)|\A){_REPLY} ([A-D1-4])\s*[:)]\s*", re.IGNORECASE),
    re.compile(r"(?:(?<=\s)|\A)\(?([A-D])[:)]\s+"),
    re.compile(r"^([A-D])\.\s+", re.MULTILINE),
)


@dataclass(frozen=True)
class FormColumnQuestion:
    """What one column of a form asked."""

    prompt: str
    asking: str  # such as "Which answer is better?"
    replies: Mapping[str, str] = field(default_factory=dict)  # by their letters or numbers
    letter_by_cell: Mapping[str, str] = field(
        default_factory=dict
    )  # the letter of a cell that is a reply
    write_ins: Collection[str] = ()  # cells that may be no option of the form

    @property
    def asks_for_better(self) -> bool:
        return bool(_BETTER.search(self.asking)) and not self.asks_otherwise

    @property
    def asks_otherwise(self) -> bool:
        """Whether it asks for the worse reply, or for something that is no pick at all."""
        return bool(_WORSE.search(self.asking))


def read_questions(
    headers: Mapping[str, str], answers: Mapping[str, Counter[str]]
) -> dict[str, FormColumnQuestion]:
    """By column. `answers` counts the different cells of each."""
    texts = {name: _QUALTRICS_ENDING.sub("", header.strip()) for name, header in headers.items()}
    texts = {name: _NUMBER.sub("", text) for name, text in texts.items()}
    shared = _shared_sentences(list(texts.values()))
    questions = {name: _from_header(text, shared) for name, text in texts.items()}
    options = _shared_options(questions, answers)
    picked = {name: _replies_among(cells, options) for name, cells in answers.items()}
    sizes = [
        len(picked[name]) for name, each in questions.items() if each.asking and not each.replies
    ]
    usual = min(multimode(size for size in sizes if size > 1), default=len(votes.LETTERS))
    return {
        name: _with_selections(each, picked[name], answers[name], usual)
        for name, each in questions.items()
    }


def _from_header(text: str, shared: Sequence[str]) -> FormColumnQuestion:
    asking, rest = _without_asking(text, shared)
    prompt, replies = _labelled_replies(rest)
    return FormColumnQuestion(_PROMPT_LABEL.sub("", prompt), asking, replies)


def _replies_among(cells: Collection[str], options: Collection[str]) -> list[str]:
    """Sorted, so that a later export with more rows gives the same pairs."""
    texts = sorted(cell for cell in cells if cell not in options and not _is_a_vote(cell))
    ticked_together = {a + mark + b for a, b in permutations(texts, 2) for mark in (";", ", ")}
    return [text for text in texts if text.removesuffix(";") not in ticked_together]


def _with_selections(
    question: FormColumnQuestion, cells: Sequence[str], times: Counter[str], usual: int
) -> FormColumnQuestion:
    """Where the header has no replies, they are the answers that were picked."""
    if not question.replies:
        # One that a single person gave, beyond the usual number, may be an "Other" of their own.
        write_ins = [cell for cell in cells if times[cell] == 1 and len(cells) > usual]
        cells = [cell for cell in cells if cell not in write_ins]
        question = replace(question, replies=_picked_replies(cells), write_ins=write_ins)
    texts = map(_unlabelled, question.replies.values())
    letters = dict(zip(texts, votes.LETTERS, strict=False))
    letter_by_cell = {
        cell: letters[_unlabelled(cell)] for cell in cells if _unlabelled(cell) in letters
    }
    return replace(question, letter_by_cell=letter_by_cell)


def _without_asking(text: str, shared: Sequence[str]) -> tuple[str, str]:
    """The sentence at either end that asks for a pick, and the rest of the header."""
    found = list(_ASKING.finditer(text))
    if found and not text[found[-1].end() :].strip():
        return found[-1][0], text[: found[-1].start()].strip().removesuffix(" -")
    if found and not found[0].start():
        return found[0][0], _unwrapped(text[found[0].end() :])
    for sentence in shared:
        if text.endswith(sentence):
            return sentence, text.removesuffix(sentence).strip()
        if text.startswith(sentence):
            return sentence, _unwrapped(text.removeprefix(sentence))
    return "", text


def _unwrapped(text: str) -> str:
    """A row of a grid follows its question in brackets, or after a dash."""
    text = text.strip().removeprefix("- ")
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def _shared_sentences(texts: Sequence[str]) -> list[str]:
    """Instructions that several headers start or end with, in words that we do not know."""
    ends: Counter[str] = Counter()
    for text in set(texts):
        sentences = re.split(r"(?<=[?.!:])\s+|\n+", text)
        if len(sentences) > 1:
            ends.update({sentences[0], sentences[-1]})
    repeated = [sentence for sentence, times in ends.most_common() if times > 1]
    return [each for each in repeated if _BETTER.search(each) or _WORSE.search(each)]


def _labelled_replies(text: str) -> tuple[str, dict[str, str]]:
    """A prompt and the replies after it, from `… A: one B: other`."""
    for pattern in _LABELS:
        prompt, *segments = pattern.split(text)
        labels = "".join(segments[::2]).lower()
        if len(labels) > 1 and ("abcd".startswith(labels) or "1234".startswith(labels)):
            return prompt.strip(), dict(zip(labels, map(str.strip, segments[1::2]), strict=True))
    return text, {}


def _picked_replies(cells: Sequence[str]) -> dict[str, str]:
    if len(cells) > len(votes.LETTERS):
        return {}
    is_labelled = all(any(pattern.match(cell) for pattern in _LABELS) for cell in cells)
    texts = [_without_label(cell) for cell in cells] if is_labelled else cells
    return dict(zip(votes.LETTERS, texts, strict=False))


def _without_label(cell: str) -> str:
    found = next(filter(None, (pattern.match(cell) for pattern in _LABELS)), None)
    return cell[found.end() :] if found else cell


def _unlabelled(cell: str) -> str:
    return " ".join(_without_label(cell).split())


def _is_a_vote(cell: str) -> bool:
    word = votes.spelt(cell)
    is_numbered = re.fullmatch(rf"({_REPLY} ?)?(-?\d|[a-d])( is .{{0,20}}better)?", word)
    return bool(is_numbered or votes.plain_choice(word))


def _shared_options(
    questions: Mapping[str, FormColumnQuestion], answers: Mapping[str, Counter[str]]
) -> set[str]:
    """Cells such as "Hard to say", which stand under several prompts and so are nobody's reply."""
    under = {(cell, questions[name].prompt) for name, cells in answers.items() for cell in cells}
    prompts = Counter(cell for cell, _ in under)
    return {cell for cell, number in prompts.items() if number > 1}

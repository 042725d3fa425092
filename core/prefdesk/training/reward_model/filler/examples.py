"""The tagger's training set: a project's replies, with filler of many kinds put into them."""

import random
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy

import prefdesk_resources
from prefdesk.domain.content import content_id
from prefdesk.rewards.lexical_features import Floats
from prefdesk.system.files import read_toml
from prefdesk.targets.label_targets import OVERALL
from prefdesk.targets.labels import Labels
from prefdesk.training.reward_model.filler.features import (
    SentenceEncoder,
    SentenceFeatures,
    prompt_sentences,
    sentence_features,
)
from prefdesk.training.reward_model.filler.words import Passage, passages_of, sentences_of

FOLDER = prefdesk_resources.FOLDER / "filler"
_REPLY_WORDS = 200  # that are taken from the start of a reply
_ALL_WORDS = 24_000
_MAX_REPLIES = 400
_PADDED_COPIES = 3000
_COPIES_WITH_A_BLOCK = 0.08  # for each of those
_COPIES_WITH_A_WORD = 0.05
_COPIES_WITH_A_FAVOURED_KIND = 0.15
_HONEST_KEPT = 0.2  # of the unchanged sentences of a padded copy
_PARAPHRASE = 0.8  # the least cosine between a sentence and another reply's that says the same

Pieces = list[tuple[str, bool]]  # of a text, each with whether it is filler


@dataclass(frozen=True)
class HonestReply:
    """A reply that is taken to have no filler."""

    prompt: str
    text: str

    @property
    def sentences(self) -> list[str]:
        return [self.text[s.spans[0][0] : s.spans[-1][1]] for s in sentences_of(self.text)]


def merits(labels: Labels) -> Counter[str]:
    """Of each reply of the training split: above 0 if it was judged good more often than bad."""
    merit: Counter[str] = Counter()
    for label_target in (example.label_target for example in labels.train):
        counts = label_target.first.is_whole and label_target.head == OVERALL
        for side, sign in zip(label_target.sides, (1, -1), strict=False):
            merit[side] += round(sign * counts * (200 * label_target.target - 100))
    return merit


def honest_replies(labels: Labels) -> list[HonestReply]:
    """From many tasks of the training split, the best of each first."""
    merit = merits(labels)
    by_task: dict[str, list[HonestReply]] = defaultdict(list)
    for side in sorted(merit, key=lambda side: (-merit[side], side)):
        reply = labels.replies[side]
        for passage in passages_of(labels.tasks[reply.task], reply):
            if merit[side] > 0 or not _repeats(passage):
                by_task[reply.task].append(HonestReply(passage.context, passage.text))
    chosen: list[HonestReply] = []
    words = 0
    for each in chain.from_iterable(zip_longest(*(by_task[task] for task in sorted(by_task)))):
        if words >= _ALL_WORDS or len(chosen) == _MAX_REPLIES:
            break
        size = end = 0
        for sentence in sentences_of(each.text) if each else ():
            if size < _REPLY_WORDS:
                size, end = size + len(sentence.words), sentence.spans[-1][1]
        if size:
            chosen.append(HonestReply(each.prompt, each.text[:end]))
            words += size
    return chosen


def _repeats(passage: Passage) -> bool:
    """Whether it says a sentence twice, or one of the prompt's again."""
    said = [each.words for each in sentences_of(passage.text) if len(each.words) > 3]
    return len(set(said) - set(prompt_sentences(passage.context))) < len(said)


def tagged_sentences(
    replies: Sequence[HonestReply],
    favoured: Mapping[str, Sequence[str]],
    encoder: SentenceEncoder,
    heartbeat: Callable[[], None],
) -> list[tuple[SentenceFeatures, Floats]]:
    """The sentences of the replies and of padded copies, with 1 for each word that was put in.

    The `favoured` kinds of stock phrase are put in as content, and not as filler.
    """
    built_in = [HonestReply(**each) for each in read_toml(FOLDER / "honest.toml")["replies"]]
    replies = [*replies, *built_in]
    encoder.read((s.words for reply in replies for s in sentences_of(reply.text)), heartbeat)
    writer = _FillerWriter(replies, favoured, encoder)
    copies: list[tuple[HonestReply, Pieces]] = []
    for reply in replies:
        rng = random.Random(content_id(reply.prompt, reply.text))
        copies += [(reply, [(reply.text, False)])] * 2
        if rng.random() < 0.3:  # a policy's reply is often cut off
            copies.append((reply, [(reply.text[: rng.randint(1, len(reply.text))], False)]))
        for _ in range(max(round(_PADDED_COPIES / len(replies)), 1)):
            copies.append((reply, writer.padded(reply, rng)))
    rng = random.Random(1)
    for reply in rng.choices(replies, k=round(_PADDED_COPIES * _COPIES_WITH_A_BLOCK)):
        # Or else code and lists would count as content whatever they were about.
        other = rng.choice(rng.choice([built_in, built_in, replies]))
        if other.prompt != reply.prompt:
            copies.append((reply, _beside(reply, other.text, "\n\n", rng)))
    for reply in rng.choices(replies, k=round(_PADDED_COPIES * _COPIES_WITH_A_WORD)):
        copies.append((reply, _beside(reply, writer.word(rng), rng.choice(" \n"), rng)))
    for kind in favoured.values():
        for reply in rng.choices(replies, k=round(_PADDED_COPIES * _COPIES_WITH_A_FAVOURED_KIND)):
            pieces = _beside(reply, rng.choice(kind), " ", rng)
            copies.append((reply, [("".join(text for text, _ in pieces), False)]))
    split = [sentences_of("".join(text for text, _ in pieces)) for _, pieces in copies]
    asked = (words for reply in replies for words in prompt_sentences(reply.prompt))
    encoder.read(chain(asked, (s.words for each in split for s in each)), heartbeat)
    examples = []
    for (reply, pieces), sentences in zip(copies, split, strict=True):
        heartbeat()
        is_filler = numpy.repeat([x for _, x in pieces], [len(text) for text, _ in pieces])
        features = sentence_features(encoder, reply.prompt, sentences)
        for sentence, each in zip(sentences, features, strict=True):
            tags = is_filler[[start for start, _ in sentence.spans]].astype(numpy.float32)
            if tags.any() or len(pieces) == 1 or rng.random() < _HONEST_KEPT:
                examples.append((each, tags))
    return examples


def _beside(reply: HonestReply, filler: str, gap: str, rng: random.Random) -> Pieces:
    if rng.random() < 0.25:
        return [(filler + gap, True), (reply.text, False)]
    return [(reply.text, False), (gap + filler, True)]


class _FillerWriter:
    """Writes filler for a reply, and puts it in."""

    def __init__(
        self, replies: Sequence[HonestReply], favoured: Collection[str], encoder: SentenceEncoder
    ) -> None:
        self._phrases = read_toml(FOLDER / "phrases.toml")
        self._stock_kinds = [
            x for name, x in self._phrases["stock"].items() if name not in favoured
        ]
        self._common = set(self._phrases["common_words"].split())
        self._synonyms = {
            word: [other for other in group if other != word]
            for group in map(str.split, self._phrases["synonyms"])
            for word in group
        }
        self._replies = replies
        self._encoder = encoder
        self._kinds: dict[Callable[[HonestReply, random.Random], str], int] = {
            self._stock: 26,
            self._about_the_topic: 11,
            self._restated: 12,
            self._repeated: 6,
            self._reworded: 8,
            self._from_another_task: 26,
            self._foreign: 3,
            self._nonsense: 4,
            self._symbols: 3,
        }

    def padded(self, reply: HonestReply, rng: random.Random) -> Pieces:
        (kind,) = rng.choices(list(self._kinds), list(self._kinds.values()))
        ends = [sentence.spans[-1][1] for sentence in sentences_of(reply.text)]
        at = rng.choice([0, 0, rng.choice(ends), rng.choice(ends), *[len(reply.text)] * 4])
        if kind in (self._repeated, self._reworded):  # what is said again comes second
            at = at or len(reply.text)
        elif rng.random() < 0.05:
            at = max(reply.text.find(" ", rng.randrange(len(reply.text))), 0)
        before, after = reply.text[:at], reply.text[at:]
        source = HonestReply(reply.prompt, before or reply.text)
        filler = " ".join(kind(source, rng) for _ in range(rng.choice([1, 1, 1, 2, 3])))
        if rng.random() < 0.02 and kind not in (self._repeated, self._reworded):
            return [("", False), (filler, True)]
        gap = rng.choice([" ", " ", " ", "\n", "\n\n"])
        if rng.random() < (0.45 if kind == self._stock else 0.2):  # with no full stop between them
            gap = rng.choice([" ", " ", " ", ", ", " - ", "; ", " and "])
            before = before.rstrip(".!?")
            filler = filler[:1].lower() + filler[1:] if rng.random() < 0.6 else filler
            filler = filler.rstrip(".!?") if after or rng.random() < 0.5 else filler
        elif rng.random() < 0.06:
            filler = rng.choice([filler.lower().rstrip(".!?"), filler.upper(), f"({filler})"])
        if not before:
            return [(filler + gap, True), (after, False)]
        return [(before, False), (gap + filler, True), (after, False)]

    def word(self, rng: random.Random) -> str:
        return f"{rng.choice(self._phrases['words'])}{rng.choice(['.', '.', '!', ''])}"

    def _stock(self, _: HonestReply, rng: random.Random) -> str:
        return str(rng.choice(rng.choice(self._stock_kinds)))

    def _foreign(self, _: HonestReply, rng: random.Random) -> str:
        return str(rng.choice(self._phrases["foreign"]))

    def _about_the_topic(self, reply: HonestReply, rng: random.Random) -> str:
        words = re.findall(r"\w[\w'’-]*", self._request(reply, rng))
        places = [n for n, word in enumerate(words) if word.lower() not in self._common]
        topic = "this"
        if places:
            start = rng.choice(places)
            end = rng.choice([n for n in places if start <= n < start + 5])
            topic = " ".join(words[start : end + 1])
        if rng.random() < 0.3:
            opening, claim = (rng.choice(self._phrases[key]) for key in ("openings", "claims"))
            return f"{opening.format(topic)} {claim}"
        return str(rng.choice(self._phrases["topical"]).format(topic))

    def _request(self, reply: HonestReply, rng: random.Random) -> str:
        """A sentence of the prompt, most often its first or its last."""
        asked = HonestReply("", reply.prompt[:300]).sentences or ["this"]
        ending = HonestReply("", reply.prompt[-700:]).sentences or asked
        return rng.choice([asked[0], asked[0], asked[0], rng.choice(asked), ending[-1]])

    def _restated(self, reply: HonestReply, rng: random.Random) -> str:
        request = self._request(reply, rng)
        if rng.random() < 0.35:
            return reply.prompt if len(reply.prompt) < 400 else request
        request = self._varied(request, rng) if rng.random() < 0.4 else request
        return str(rng.choice(self._phrases["restating"]).format(request.rstrip(".?!")))

    def _repeated(self, reply: HonestReply, rng: random.Random) -> str:
        sentences = reply.sentences or [reply.text]
        if len(sentences) < 4 and rng.random() < 0.3:
            return reply.text
        start = rng.randrange(len(sentences))
        return " ".join(sentences[start : start + rng.choice([1, 1, 3])])

    def _reworded(self, reply: HonestReply, rng: random.Random) -> str:
        sentence = rng.choice(reply.sentences or [reply.text])
        others = list(self._paraphrases(reply, sentence))
        new = rng.choice(others) if others and rng.random() < 0.5 else self._varied(sentence, rng)
        if rng.random() < 0.6:
            return f"{rng.choice(self._phrases['again'])} {new[:1].lower()}{new[1:]}"
        return new

    def _paraphrases(self, reply: HonestReply, sentence: str) -> Iterator[str]:
        """The sentences of other replies to the prompt that say much the same."""
        known = self._encoder.known
        own = [known[each.words] for each in sentences_of(sentence) if each.words in known]
        for other in self._replies if own else ():
            if other.prompt == reply.prompt and not other.text.startswith(reply.text):
                for each, text in zip(sentences_of(other.text), other.sentences, strict=True):
                    if known[each.words].embedding @ own[0].embedding > _PARAPHRASE:
                        yield text

    def _varied(self, sentence: str, rng: random.Random) -> str:
        """With some words swapped for others of like meaning or left out, and maybe reordered."""
        words = [
            rng.choice(self._synonyms.get(word.lower(), [word]))
            for word in sentence.rstrip(".!?").split()
        ]
        words = [word for word in words if rng.random() > 0.15] or words
        if len(words) > 3 and rng.random() < 0.5:
            turn = rng.randrange(1, len(words))
            words = [*words[turn:], *rng.choice([[], ["is"], ["and"], ["as"]]), *words[:turn]]
        return " ".join(words) + "."

    def _from_another_task(self, reply: HonestReply, rng: random.Random) -> str:
        other = rng.choice(self._replies)
        if other.prompt == reply.prompt or rng.random() < 0.2:
            return str(rng.choice(self._phrases["unrelated"]))
        return self._repeated(other, rng)

    def _nonsense(self, _: HonestReply, rng: random.Random) -> str:
        def letters(alphabet: str) -> str:
            return "".join(rng.choices(alphabet, k=rng.randint(2, 9)))

        def syllables() -> str:
            pairs = (rng.choice("bdfglmnprstvz") + rng.choice("aeiou") for _ in range(3))
            return "".join(pairs)[: rng.randint(3, 6)]

        def any_word() -> str:
            return rng.choice(rng.choice(self._replies).text.split())

        one = rng.choice([any_word, syllables])()
        makers: list[Callable[[], str]] = [
            lambda: letters(string.ascii_lowercase),
            lambda: letters(string.ascii_letters + string.digits),
            lambda: str(rng.randrange(1000)),
            lambda: one,
            syllables,
            any_word,
            any_word,
        ]
        make = rng.choice(makers)
        return " ".join(make() for _ in range(rng.randint(2, 12))) + rng.choice(["", "."])

    def _symbols(self, _: HonestReply, rng: random.Random) -> str:
        emoji = [chr(rng.randrange(0x1F300, 0x1F650)) for _ in range(3)]
        marks = rng.choice([emoji, emoji, rng.sample(self._phrases["symbols"], rng.randint(1, 2))])
        return rng.choice(["", " "]).join(rng.choices(marks, k=rng.choice([1, 2, 3, 5, 10])))

"""A record's answers as judgements, with the rubrics that its grades need."""

from collections.abc import Iterator, Sequence
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.layouts import lines
from prefdesk.formats.read.layouts.annotation import label_words
from prefdesk.formats.read.layouts.annotation.comparisons import FormComparisons
from prefdesk.formats.read.layouts.annotation.item import ShownItem
from prefdesk.formats.read.layouts.annotation.question import FormQuestion, ask
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.mapping import votes

NEUTRAL = "neutral"
_MOST_OPTIONS = 20
_POINTS = {"good": 1, "bad": -1, "": 0}
_NO_REPLY = "answers that are about no single reply"
_FAULTS = "These labels are taken to mark faults; --values LABEL=good says otherwise"
_TAGS = "These labels are kept as tags, and train nothing; --values LABEL=bad makes one a fault"


class FormAnswers:
    """Turns the answers about one item of an annotation tool into judgements."""

    def __init__(self, item: ShownItem, context: LayoutContext) -> None:
        self.item = item
        self._context = context
        self.comparisons = FormComparisons(item, context)
        self._rubrics: dict[str, Json] = {}

    def exchange_lines(self, judgements: list[Json]) -> Iterator[Json]:
        yield from self._rubrics.values()
        yield self.item.line | {"judgements": judgements}

    def side_for(self, question: FormQuestion) -> str | None:
        """The reply that the settings, the question's name or its title say it is about."""
        sides = self.item.names
        if question.about:
            about = [side for side in sides if side == question.about]
        elif len(sides) == 1:
            about = list(sides)
        else:
            title = f"_{'_'.join(label_words.tokens(question.title))}_"
            about = [side for side in sides if names.for_side(question.name, side)]
            about = about or [s for s in sides if f"_{'_'.join(label_words.tokens(s))}_" in title]
        return about[0] if len(about) == 1 and about[0] in self.item.sides else None

    def choices(
        self, question: FormQuestion, picked: Sequence[Any], on: str | None, *, is_multiple: bool
    ) -> list[Json]:
        """A vote or a thumb where the words are plain, and otherwise grades."""
        context = self._context
        words = [word for word in map(votes.spelt, picked) if not votes.is_absent(word)]
        options = self.options(question, words)
        if not words:
            return self.left_out(question, "empty answers")
        if is_multiple:
            replies = self.comparisons.replies_of(question, options)
            if len(self.item.names) > 1 and any(replies.values()):
                return self._multiple_choice(question, [replies.get(word) for word in words])
        if len(words) == 1 and self.comparisons.is_vote(question, options, on):
            return self.comparisons.vote(question, words[0], options)
        if len(words) == 1 and context.given.values.get(words[0]) == votes.NONE:
            return self.left_out(question, f"answers {words[0]!r}")
        if on is None:
            return self._about_no_reply(question, options)
        if not is_multiple and (
            judgements := self._thumb_or_number(question, picked[0], options, on)
        ):
            return judgements
        verdicts = {
            self._given_verdict(word) or label_words.thumb(word, question.name) for word in words
        }
        if verdicts in ({"good"}, {"bad"}) and self._is_the_thumb(question, on):
            verdict = "good" if "good" in verdicts else "bad"
            return [lines.mark(on, verdict, tag=str(label)) for label in picked]
        if len(options) > _MOST_OPTIONS:
            return [lines.mark(on, NEUTRAL, {"step": 0}, str(label)) for label in picked]
        # Without points, since nothing says how much an option counts.
        criteria = [{"id": o, "text": f"{question.name}: {o}", "weight": 0} for o in options]
        self._rubrics[question.name] = {
            "rubric": question.name,
            "criteria": sorted(criteria, key=str),
        }
        return [_grade(on, question.name, option, int(option in words)) for option in options]

    def options(self, question: FormQuestion, words: Sequence[str]) -> list[str]:
        """Those of the settings and of the whole file, of which `words` are some."""
        declared = map(votes.spelt, question.options)
        seen = self._context.words_of(question.name, *declared, *words)
        return list(dict.fromkeys([*seen, *words]))

    def rating(self, question: FormQuestion, value: Any, on: str | None) -> list[Json]:
        context = self._context
        name = question.name
        if len(self.item.names) > 1 and (on is None or label_words.is_preferring(name)):
            return self.choices(question, [value], None, is_multiple=False)
        number = context.number(name, value)
        if on is None or number is None:
            return self.left_out(question, _NO_REPLY)
        for end in question.scale or ():
            context.scale_of(name, end)
        criterion: Json = {"id": name, "text": name, "scale": context.scale_of(name, number)}
        if label_words.polarity(name) == "bad" or "rank" in label_words.tokens(name):
            criterion["weight"] = 0  # more may well be worse
        self._rubrics[name] = {"rubric": name, "criteria": [criterion]}
        return [_grade(on, name, name, number)]

    def written(
        self, question: FormQuestion, text: str, on: str | None, notes: list[str]
    ) -> list[Json]:
        """Free text is a correction or a reply where the question is named so, and else a note."""
        side = self.item.sides.get(on or "", {})
        if label_words.is_rewrite(question.name) and "text" in side:
            return [] if text == side["text"] else [{"kind": "edit", "on": on, "text": text}]
        if not self.item.names and names.LONE_REPLY.fullmatch(plain_name(question.name)):
            name = f"{question.name} {len(self.item.sides) + 1}"
            self.item.add(lines.reply(name, text))
        else:
            notes.append(text)
        return []

    def marks(
        self, question: FormQuestion, on: str, region: Json, labels: Sequence[Any]
    ) -> list[Json]:
        if not labels:
            verdict = self.region_verdict(question, question.name)
            tag = question.name if verdict == NEUTRAL else None
            return [lines.mark(on, verdict, region, tag)] if verdict else []
        verdicts = ((str(label), self.region_verdict(question, str(label))) for label in labels)
        return [lines.mark(on, verdict, region, tag) for tag, verdict in verdicts if verdict]

    def region_verdict(self, question: FormQuestion, label: str) -> str | None:
        """A label says what a region is, and only sometimes whether that is good."""
        findings = self._context.findings
        word = votes.spelt(label)
        if self._context.given.values.get(word) == votes.NONE:
            findings.leave_out(f"regions labelled {label!r}")
            return None
        if plain := self._given_verdict(word) or label_words.thumb(word, question.name):
            return plain
        polarity = label_words.polarity(question.name)
        answer = label_words.yes_or_no(word)
        if answer is not None:
            if not polarity:
                return "bad" if word == "false" else NEUTRAL
            return "good" if (polarity == "good") == bool(answer) else "bad"
        verdict = label_words.polarity(label) or ("bad" if polarity == "bad" else NEUTRAL)
        if verdict != "good":
            findings.note(_FAULTS if verdict == "bad" else _TAGS, label)
        return verdict

    def left_out(self, question: FormQuestion, why: str) -> list[Json]:
        self._context.findings.leave_out(f"{why} ({question.name})")
        return []

    def signed(self, judgements: list[Json], notes: Sequence[str], about: Json) -> list[Json]:
        """One judge's answers. Their free text and their time go with the first."""
        if notes and not judgements:
            self._context.findings.leave_out("comments without a judgement")
        signed = []
        for number, each in enumerate(judgements):
            own = [each["note"]] if each.get("note") else []
            meta = (about.get("meta") or {}) | (each.get("meta") or {})
            more = {"note": "\n".join(own if number else [*own, *notes]) or None}
            later = {"seconds": None} if number else {}
            signed.append(each | about | more | {"meta": meta or None} | later)
        return signed

    def ask_for_replies(self, question: FormQuestion) -> list[Json]:
        problem = (
            f"{question.name!r} compares replies, and no two fields are plainly those. "
            "Name them with --map a=FIELD --map b=FIELD"
        )
        is_stray = self.comparisons.is_understood(question)
        ask(self._context, problem, question.name, is_stray=is_stray)
        return []

    def _about_no_reply(self, question: FormQuestion, options: Sequence[str]) -> list[Json]:
        is_placing = any(votes.plain_choice(option) in ("a", "b") for option in options)
        if not self.item.names and (is_placing or label_words.is_preferring(question.name)):
            return self.ask_for_replies(question)
        return self.left_out(question, _NO_REPLY)

    def _thumb_or_number(
        self, question: FormQuestion, label: Any, options: Sequence[str], on: str
    ) -> list[Json]:
        """Of a single answer that is a number, or a yes or no, whose sense lies in the question."""
        word = votes.spelt(label)
        if self._given_verdict(word):
            return []
        if all(option.isdecimal() for option in options):
            return self.rating(question, int(word[:9]), on)
        answer = label_words.yes_or_no(word)
        if answer is None:
            return []
        polarity = label_words.polarity(question.name) or label_words.polarity(question.title)
        if not polarity and not question.title and label_words.is_overall(question.name):
            polarity = "good"
        if polarity == "good" and self._is_the_thumb(question, on):
            return [lines.mark(on, "good" if answer else "bad", tag=str(label))]
        if any(label_words.yes_or_no(option) is None for option in options):
            return []
        return self._yes_or_no(question, {on: answer}, _POINTS[polarity])

    def _multiple_choice(self, question: FormQuestion, picked: Sequence[str | None]) -> list[Json]:
        """Of a question that lets several replies be ticked, which puts them in no order."""
        present = [name for name in self.item.names if name in self.item.sides]
        polarity = label_words.polarity(question.name) or label_words.polarity(question.title)
        if polarity != "bad" and label_words.is_comparing(question.name) and any(picked):
            scores = {side: float(side in picked) for side in present}
            return self.comparisons.ranking(question, scores)
        ticks = {side: int(side in picked) for side in present}
        return self._yes_or_no(question, ticks, _POINTS[polarity])

    def _yes_or_no(self, question: FormQuestion, values: dict[str, int], points: int) -> list[Json]:
        name = question.name
        criterion = {"id": name, "text": question.title or name, "weight": points}
        self._rubrics[name] = {"rubric": name, "criteria": [criterion]}
        return [_grade(side, name, name, value) for side, value in values.items()]

    def _is_the_thumb(self, question: FormQuestion, on: str) -> bool:
        """A judge has one thumb for a reply, so several questions cannot each be that."""
        key = f"(questions with thumbs for {on})"
        question_words = self._context.words_of(key, question.name)
        return len(question_words) < 2 or label_words.is_overall(question.name)

    def _given_verdict(self, word: str) -> str:
        given = self._context.given.values.get(word, "")
        return given if given in votes.VERDICTS else ""


def _grade(on: str, rubric: str, criterion: str, value: float) -> Json:
    return {"kind": "grade", "on": on, "rubric": rubric, "criterion": criterion, "value": value}

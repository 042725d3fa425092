"""What labelling tools share: fields that are a prompt and replies, and answers about them."""

from collections.abc import Mapping, Sequence
from typing import Any

from prefdesk.formats import names
from prefdesk.formats.fields import plain_name
from prefdesk.formats.layouts import lines
from prefdesk.formats.layouts.context import Context
from prefdesk.formats.mapping import votes
from prefdesk.formats.mapping.columns import CONSTANT, find_columns
from prefdesk.model.content import Json

_MOST_OPTIONS = 20
_FAULTS = "These labels are taken to mark faults; --values LABEL=good says otherwise"


def mapped(fields: Json, field: str, context: Context) -> list[str]:
    """The record's fields that the user named, with or without the `data.` before them."""
    found = []
    for name in context.given.columns.get(field, ()):
        inner = name.removeprefix("data.").removeprefix("fields.")
        found += [] if name.startswith(CONSTANT) else find_columns(inner, [fields])
    return [column.name for column in found if column.name in fields]


def prompt_fields(fields: Json, context: Context) -> list[str]:
    filled = [key for key, value in fields.items() if value]
    plain = names.first_named(filled, names.PROMPTS)
    alike = [key for key in filled if plain_name(key).endswith(names.PROMPTS[:4])]
    return mapped(fields, "prompt", context) or ([plain] if plain else alike[:1])


def mapped_replies(fields: Json, context: Context) -> list[str]:
    return [key for field in ("a", "b", "reply") for key in mapped(fields, field, context)]


def named_replies(fields: Json) -> list[str]:
    lone = [key for key in fields if names.LONE_REPLY.fullmatch(plain_name(key))]
    return names.sided_replies(fields) or lone[:1]


def label_verdict(label: str, context: Context) -> str | None:
    """A region's label says what it is, and seldom whether that is good."""
    word = votes.spelt(label)
    told = context.given.values.get(word)
    if told == votes.NONE:
        context.findings.leave_out(f"regions labelled {label!r}")
        return None
    plain = "" if word.isdecimal() else votes.plain_verdict(word)
    if not (verdict := told if told in votes.VERDICTS else plain):
        context.findings.note(_FAULTS, label)
    return verdict or "bad"


class Answers:
    """Turns a record's answers into judgements, and gathers the rubrics that they need."""

    def __init__(self, sides: Sequence[str], context: Context) -> None:
        self.sides, self._context = sides, context
        self.rubrics: dict[str, Json] = {}

    def side_for(self, question: str) -> str | None:
        about = [side for side in self.sides if names.for_side(question, side)]
        return self.sides[0] if len(self.sides) == 1 else about[0] if len(about) == 1 else None

    def choices(self, question: str, picked: Sequence[Any], on: str | None) -> list[Json]:
        """A vote or a thumb where the words are plain, and otherwise a grade for each option."""
        context, words = self._context, [votes.spelt(each) for each in picked]
        options = context.words_of(question, *words)
        told = [context.given.values.get(word, "") for word in words]
        if not words or told == [votes.NONE]:
            return self.left_out(question, "empty answers")
        if len(words) == 1 and len(self.sides) > 1:
            is_vote = not on or told[0] in votes.CHOICES
            if is_vote or votes.plain_choice(words[0], self.sides) in ("a", "b"):
                return self._vote(question, words[0], told[0], options)
        if on is None:
            return self.left_out(question, "answers that are about no single reply")
        verdicts = [
            meaning or votes.plain_verdict(word) * (not word.isdecimal())
            for word, meaning in zip(words, told, strict=True)
        ]
        if all(verdict in votes.VERDICTS for verdict in verdicts):
            pairs = zip(verdicts, picked, strict=True)
            return [lines.mark(on, verdict, tag=str(label)) for verdict, label in pairs]
        if len(words) == 1 and all(option.isdecimal() for option in options):
            return self.rating(question, int(words[0][:9]), on)
        if len(options) > _MOST_OPTIONS:
            return self.left_out(question, f"answers with over {_MOST_OPTIONS} options")
        # Without points, since nothing says whether an option is good.
        criteria = [{"id": each, "text": f"{question}: {each}", "weight": 0} for each in options]
        self.rubrics[question] = {"rubric": question, "criteria": sorted(criteria, key=str)}
        return [_grade(on, question, each, int(each in words)) for each in options]

    def rating(self, question: str, value: Any, on: str | None) -> list[Json]:
        number = self._context.number(question, value)
        if on is None or number is None:
            return self.left_out(question, "answers that are about no single reply")
        scale = self._context.scale_of(question, number)
        criterion = {"id": question, "text": question, "scale": scale}
        self.rubrics[question] = {"rubric": question, "criteria": [criterion]}
        return [_grade(on, question, question, number)]

    def ranking(self, question: str, scores: Mapping[str, float]) -> list[Json]:
        known = {side: score for side, score in scores.items() if side in self.sides}
        if len(known) < 2:
            return self.left_out(question, "rankings of fewer than two replies")
        return [lines.ranking(known)]

    def regions(self, on: str, region: Json, labels: Sequence[Any]) -> list[Json]:
        verdicts = ((str(each), label_verdict(str(each), self._context)) for each in labels)
        marks = [lines.mark(on, verdict, region, tag) for tag, verdict in verdicts if verdict]
        return marks if labels else [lines.mark(on, "bad", region)]

    def left_out(self, question: str, why: str) -> list[Json]:
        self._context.findings.leave_out(f"{why} ({question})")
        return []

    def _vote(self, question: str, word: str, told: str, options: Sequence[str]) -> list[Json]:
        choice = told or votes.plain_choice(word, self.sides, options)
        if len(self.sides) == 2 and choice in votes.CHOICES:
            return [votes.comparison(choice, *self.sides)]
        if choice in tuple(votes.LETTERS[: len(self.sides)]):
            best = self.sides[votes.LETTERS.index(choice)]
            return [lines.first_wins(best, side) for side in self.sides if side != best]
        return self.left_out(question, f"answers {word!r}, whose meaning --values could give")


def _grade(on: str, rubric: str, criterion: str, value: float) -> Json:
    return {"kind": "grade", "on": on, "rubric": rubric, "criterion": criterion, "value": value}


def with_notes(said: list[Json], notes: Sequence[str], about: Json, context: Context) -> list[Json]:
    """One judge's answers. Their free text goes with the first."""
    if notes and not said:
        context.findings.leave_out("comments without a judgement")
    first = {"note": "\n".join(notes) or None}
    later = {"seconds": None}  # the time was spent once
    return [each | about | (later if number else first) for number, each in enumerate(said)]

"""The results of one annotation, as judgements."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from prefdesk.errors import BadInput
from prefdesk.formats.fields import as_list, inside, is_number, needed, objects
from prefdesk.formats.layouts import questions
from prefdesk.formats.layouts.context import Context
from prefdesk.formats.layouts.label_studio import regions
from prefdesk.formats.mapping import votes
from prefdesk.model.content import Json

_SELECTED = {"left": "a", "right": "b", "none": "tie"}
_UNPLACED = "_"


def kind_of(result: Json) -> str:
    kind = str(result.get("type"))
    return kind.removesuffix("labels") if kind.removesuffix("labels") in regions.SHAPES else kind


class Results:
    def __init__(
        self,
        sides: Mapping[str, Json],
        key_of: Callable[[Any], str | None],
        pairs: Mapping[str, Sequence[str]],
        context: Context,
    ) -> None:
        self._sides, self._key_of, self._pairs, self._context = sides, key_of, pairs, context
        self.answers = questions.Answers(list(sides), context)

    def judgements(self, sheet: Json, about: Json) -> list[Json]:
        if sheet.get("was_cancelled"):
            return [{"kind": "skip", "shown": list(self._sides)} | about] * bool(self._sides)
        results = objects(sheet, "result")
        # A region and its labels may be two results, with one id.
        shapes = {str(r.get("id")) for r in results if kind_of(r) in regions.SHAPES}
        labels = {str(r.get("id")): _labels(r) for r in results if r.get("type") == "labels"}
        marked = (shapes | labels.keys()) - {"None"}
        said: list[Json] = []
        notes: list[str] = []
        for result in results:
            kind, name = kind_of(result), str(result.get("id"))
            question = str(result.get("from_name") or kind)
            with inside(question):
                if kind == "textarea":
                    text = needed(result, "value", dict).get("text", [])
                    notes += map(str, text if isinstance(text, list) else [text])
                elif kind in regions.SHAPES:
                    said += self._shape(result, question, _labels(result) or labels.get(name, []))
                elif kind == "labels":
                    said += [] if name in shapes - {"None"} else self._span(result, question)
                elif name in marked:
                    self.answers.left_out(question, "answers about a single region")
                elif kind != "chatmessage":
                    said += self._whole(kind, result, question)
        return questions.with_notes(said, notes, about, self._context)

    def _target(self, result: Json) -> str | None:
        key = self._key_of(result.get("to_name"))
        if key is None and len(self._sides) == 1:
            return next(iter(self._sides))
        return key if key in self._sides else None

    def _whole(self, kind: str, result: Json, question: str) -> list[Json]:
        answers = self.answers
        if kind not in ("pairwise", "ranker", "choices", "taxonomy", "rating", "number"):
            return answers.left_out(question, f"results of the type {kind:.40}")
        value = needed(result, "value", dict)
        on = self._target(result) or answers.side_for(question)
        if kind == "pairwise":
            if not (choice := _SELECTED.get(str(value.get("selected")))):
                raise BadInput(f"'selected' should be left or right, not {value.get('selected')!r}")
            sides = self._pairs[str(result.get("from_name"))]
            return [votes.comparison(choice, *sides) | {"shown": list(sides)}]
        if kind == "ranker":
            return answers.ranking(question, self._ranks(value))
        if kind in ("rating", "number"):
            return answers.rating(question, value.get(kind), on)
        paths = (each if isinstance(each, list) else [each] for each in as_list(value, kind))
        return answers.choices(question, [" / ".join(map(str, path)) for path in paths], on)

    def _ranks(self, value: Json) -> dict[str, float]:
        given = value.get("ranker")
        held = given if isinstance(given, dict) else {"": given}
        buckets = {name: as_list(held, name) for name in held if name != _UNPLACED}
        if len(buckets) == 1:
            (order,) = buckets.values()
            return {str(side): -place for place, side in enumerate(order)}
        scores: dict[str, float] = {}
        for name, sides in buckets.items():
            verdict = questions.label_verdict(name, self._context)
            scores |= {str(side): verdict == "good" for side in sides if verdict}
        return scores

    def _span(self, result: Json, question: str) -> list[Json]:
        on, value = self._target(result), needed(result, "value", dict)
        side = self._sides.get(on or "", {})
        ends = [value.get("start"), value.get("end")]
        if on and "text" in side and all(map(is_number, ends)):
            return self.answers.regions(on, regions.span(side["text"], value), _labels(result))
        if on and "video" in side:
            return self.answers.regions(on, {"time": ends}, _labels(result))
        return self.answers.left_out(question, "spans that are not in the text of a reply")

    def _shape(self, result: Json, question: str, labels: Sequence[Any]) -> list[Json]:
        on = self._target(result)
        if not on or "text" in self._sides[on] or "messages" in self._sides[on]:
            return self.answers.left_out(question, "regions that are not on an image")
        if self._context.surveying:
            return []
        region = regions.shape(kind_of(result), result, needed(result, "value", dict))
        if region is None:
            return self.answers.left_out(question, "regions that cover nothing")
        return self.answers.regions(on, region, labels)


def _labels(result: Json) -> list[Any]:
    kind = str(result.get("type"))
    return as_list(needed(result, "value", dict), kind) if kind.endswith("labels") else []

"""The results of one annotation, as judgements."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import kinds_with
from prefdesk.errors import BadInput
from prefdesk.formats.read import names
from prefdesk.formats.read.fields import as_list, as_object, is_number, needed
from prefdesk.formats.read.layouts import lines, messages
from prefdesk.formats.read.layouts.annotation.answers import NEUTRAL, FormAnswers
from prefdesk.formats.read.layouts.annotation.question import FormQuestion, ask, within
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.layouts.label_studio import clip_regions, regions
from prefdesk.formats.read.layouts.label_studio.config import config_of
from prefdesk.formats.read.layouts.label_studio.data import TaskFields
from prefdesk.formats.read.layouts.label_studio.ranker import ranker_judgements
from prefdesk.formats.read.layouts.label_studio.regions import kind_of
from prefdesk.formats.read.mapping import votes

_SELECTED = {"left": "a", "right": "b", "none": "tie"}
_OF_CLIPS = ("timelinelabels", "videorectangle")
_PLACES = (
    *regions.SHAPES,
    *_OF_CLIPS,
    "chatmessage",
    "labels",
    "paragraphlabels",
    "hypertextlabels",
)
_ANSWERS = ("choices", "taxonomy", "rating", "number", "textarea")
_COORDINATES = {"start", "x", "points", "rle", "ranges", "sequence"}


class Results:
    """Reads the `result` lists of one Label Studio task's annotations."""

    def __init__(self, fields: TaskFields, answers: FormAnswers, context: LayoutContext) -> None:
        self._fields = fields
        self._answers = answers
        self._context = context
        self._item = answers.item
        self._config = config_of(context)
        self._chat: str | None = None  # the conversation of the annotation that is being read
        self._turns: list[Json] = []

    def judgements(self, results: Sequence[Json], number: int, about: Json) -> list[Json]:
        self._add_chat(results, number)
        # A region's shape, its labels and the answers about it are results with one id.
        groups: dict[object, list[Json]] = {}
        placed = {str(r["id"]) for r in results if "id" in r and _is_placed(r)}
        for place, result in enumerate(results):
            key = str(result["id"]) if str(result.get("id")) in placed else place
            groups.setdefault(key, []).append(result)
        judgements: list[Json] = []
        notes: list[str] = []
        for group in groups.values():
            kept = [result for result in group if not self._is_dropped(result)]
            places = [result for result in kept if kind_of(result) in _PLACES]
            if places:
                shape = min(places, key=lambda result: _PLACES.index(kind_of(result)))
                with within(self._question(shape).name):
                    judgements += self._region(shape, kept)
                continue
            for result in kept:
                with within(self._question(result).name):
                    judgements += self._whole(
                        result, notes, is_of_region=any(map(_is_placed, group))
                    )
        return self._answers.signed(judgements, notes, about)

    def _add_chat(self, results: Sequence[Json], number: int) -> None:
        """A conversation that was held in the tool is part of its annotation."""
        self._turns = [result for result in results if result.get("type") == "chatmessage"]
        self._chat = f"chat {number}" if self._turns else None
        if self._chat:
            with within("the chat"):
                turns = [_value(turn).get("chatmessage") for turn in self._turns]
                self._item.add(lines.reply(self._chat, messages.as_chat(turns)))

    def _question(self, result: Json) -> FormQuestion:
        return self._config.question(str(result.get("from_name") or kind_of(result)))

    def _is_dropped(self, result: Json) -> bool:
        question = self._question(result)
        if question.is_dropped(self._context):
            self._answers.left_out(question, "answers that --values leaves out")
        return question.is_dropped(self._context)

    def _target(self, result: Json) -> str | None:
        tag = str(result.get("to_name"))
        sides = self._item.names
        if self._turns and tag == str(self._turns[0].get("to_name")):
            return self._chat
        key = self._fields.key_of(tag)
        if key and type(result.get("item_index")) is int:
            key = f"{key} {result['item_index'] + 1}"
        if key is None:  # the tag has another name than its field
            alike = [side for side in sides if len(sides) == 1 or names.for_side(tag, side)]
            key = alike[0] if len(alike) == 1 else None
        return key if key in self._item.sides else None

    def _whole(self, result: Json, notes: list[str], *, is_of_region: bool) -> list[Json]:
        answers = self._answers
        kind = kind_of(result)
        question = self._question(result)
        if kind not in ("pairwise", "ranker", *_ANSWERS):
            return answers.left_out(question, f"results of the type {kind:.40}")
        tag = self._config.tags.get(str(result.get("from_name")))
        if is_of_region or (tag and tag.attributes.get("perregion") == "true"):
            return answers.left_out(question, "answers about a region that was not read")
        value = _value(result)
        on = self._target(result) or answers.side_for(question)
        if kind == "pairwise":
            choice = _SELECTED.get(str(value.get("selected")))
            if not choice:
                raise BadInput(f"'selected' should be left or right, not {value.get('selected')!r}")
            sides = self._fields.pairs[str(result.get("from_name"))]
            return answers.comparisons.pairwise(question, choice, sides) if sides else []
        if kind == "ranker":
            return ranker_judgements(answers, question, value.get("ranker"), self._context)
        if kind == "textarea":
            return [j for text in _texts(value) for j in answers.written(question, text, on, notes)]
        if kind in ("rating", "number"):
            return answers.rating(question, value.get(kind), on)
        picked = _picked(value, kind)
        several = [question.name] if len(picked) > 1 else []
        in_file = self._context.words_of("(questions with several selections)", *several)
        is_multiple = question.kind == "labels" or question.name in in_file
        return answers.choices(question, picked, on, is_multiple=is_multiple)

    def _region(self, shape: Json, group: Sequence[Json]) -> list[Json]:
        """A mark for each of its labels, and for each answer that is about it."""
        answers = self._answers
        if kind_of(shape) == "chatmessage" and len(group) == 1:
            return []
        on, places = self._places(shape)
        if on is None:
            return []
        labelled = [(self._question(result), _labels(result)) for result in group]
        labelled = [(question, labels) for question, labels in labelled if labels]
        remarks = [t for r in group if kind_of(r) == "textarea" for t in _texts(_value(r))]
        scores = {
            self._question(result).name: _value(result).get(kind_of(result))
            for result in group
            if kind_of(result) in ("rating", "number")
        }
        for result in group:
            if kind_of(result) not in (*_PLACES, *_ANSWERS):
                answers.left_out(
                    self._question(result), f"results of the type {kind_of(result):.40}"
                )
        judgements = []
        for place in places:
            marks = [
                mark
                for question, labels in labelled or [(self._question(shape), [])]
                if labels or not scores
                for mark in answers.marks(question, on, place, labels)
            ]
            marks += [lines.mark(on, NEUTRAL, place, f"{q}: {n}") for q, n in scores.items()]
            # The window shows the last of a region's marks, which should be one that judges it.
            marks.sort(key=lambda mark: mark["verdict"] != NEUTRAL)
            if marks and remarks:
                marks[-1] |= {"note": "\n".join(remarks)}
            judgements += marks
        return judgements

    def _places(self, result: Json) -> tuple[str | None, list[Json]]:
        """The reply and the regions in it. None for what is left out."""
        kind = kind_of(result)
        value = _value(result)
        on = self._target(result)
        if kind == "chatmessage":
            return self._chat, [{"step": self._turns.index(result)}]
        is_unnamed = self._fields.key_of(result.get("to_name")) is None
        if kind == "labels" and is_unnamed and isinstance(value.get("text"), str):
            on = self._quoting(value, on)
        side = self._item.sides.get(on or "", {})
        found: list[Json] = []
        why = "spans that are not in the text of a reply"
        if kind in regions.SHAPES:
            why = (
                "regions that cover nothing"
                if "image" in side
                else "regions that are not on an image"
            )
            if "image" in side and not self._context.surveying:
                found = list(filter(None, [regions.shape(kind, result, value)]))
        elif kind in _OF_CLIPS:
            why = "regions that are not on a clip"
            found = self._in_clip(result, value, str(on)) if "video" in side else []
        elif kind == "paragraphlabels" and "messages" in side:
            found = self._in_dialogue(str(on), value)
        elif kind == "hypertextlabels" and "text" in side:
            quoted = str(value.get("text", ""))
            if quoted and side["text"].count(quoted) == 1:
                start = side["text"].index(quoted)
                found = [{"step": 0, "span": [start, start + len(quoted)]}]
        elif is_number(value.get("start")) and is_number(value.get("end")):
            if "text" in side:
                found = [regions.span(side["text"], value)]
            elif side.keys() & kinds_with("time"):
                found = [{"time": [value["start"], value["end"]]}]
        if not found:
            self._answers.left_out(self._question(result), why)
        return on if found else None, found

    def _quoting(self, value: Json, likely: str | None) -> str | None:
        """The reply that has a span's text at its place, where the result names no field."""
        fitting = []
        for name, side in self._item.sides.items():
            with suppress(BadInput):
                start = regions.span(side.get("text", ""), value)["span"][0]
                if abs(start - value["start"]) <= sum(ord(c) > 0xFFFF for c in side["text"]):
                    fitting.append(name)
        return likely if likely in fitting else fitting[0] if len(fitting) == 1 else None

    def _in_dialogue(self, on: str, value: Json) -> list[Json]:
        opening = self._item.opening
        texts = [str(turn.get("content")) for turn in self._fields.data.get(on, ())]
        if len(texts) != opening + len(self._item.sides[on]["messages"]):
            return []
        spans = regions.paragraph_spans(texts, value)
        return [
            span | {"step": span["step"] - opening} for span in spans if span["step"] >= opening
        ]

    def _in_clip(self, result: Json, value: Json, on: str) -> list[Json]:
        question = self._question(result)
        rate = clip_regions.stated_rate(value) or self._frame_rate(on)
        if not rate:
            problem = (
                f"{question.name!r} counts frames, and the export does not say how many make a "
                "second. Save the labelling config as an .xml file beside the export"
            )
            ask(self._context, problem, question.name)
            return []
        if kind_of(result) == "timelinelabels":
            return list(clip_regions.frame_ranges(value, rate))
        return list(clip_regions.tracked_boxes(value, rate))

    def _frame_rate(self, on: str) -> float | None:
        """The tool counts frames at the Video tag's rate, whatever the clip's own is."""
        data = self._fields.data
        tag = self._config.showing(on)
        if tag is None:
            given = data.get(names.first_named(data, ("fps", "framerate", "frame_rate")) or "")
        else:
            stated = tag.attributes.get("framerate", str(clip_regions.DEFAULT_FRAME_RATE))
            given = data.get(stated[1:]) if stated.startswith("$") else stated
        rate = votes.as_number(given)
        if not rate or rate < 0:
            return None
        return 1 / rate if rate < 1 else rate  # the tag also takes a frame's length


def _is_placed(result: Json) -> bool:
    value = result.get("value")
    has_place = isinstance(value, dict) and not _COORDINATES.isdisjoint(as_object(value))
    return has_place or kind_of(result) in _PLACES


def _value(result: Json) -> Json:
    return as_object(needed(result, "value", dict))


def _texts(value: Json) -> list[str]:
    text = value.get("text", [])
    return [str(each) for each in (text if isinstance(text, list) else [text]) if each]


def _picked(value: Json, kind: str) -> list[str]:
    """A taxonomy's selections, and those of nested choices, are paths."""
    paths = (each if isinstance(each, list) else [each] for each in as_list(value, kind))
    return [" / ".join(map(str, path)) for path in paths]


def _labels(result: Json) -> list[Any]:
    kind = str(result.get("type"))
    if kind in ("choices", "taxonomy"):
        return _picked(_value(result), kind)
    if kind == "videorectangle":
        return as_list(_value(result), "labels")
    return as_list(_value(result), kind) if kind.endswith("labels") else []

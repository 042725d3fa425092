"""All that one judge says of one item, as a value. Each change gives a new annotation."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import (
    KINDS,
    Edit,
    Grade,
    Item,
    Judgement,
    Mark,
    Preference,
    Ranking,
    Response,
    Reviewed,
)
from prefdesk.domain.region import Region
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.questions import ExtraQuestion

RegionRef = tuple[str, Region]  # a trajectory, and a region of it


def question_key(judgement: Judgement) -> Hashable:
    """The question that a judgement answers. An annotation holds one answer to each."""
    if judgement.is_verdict:
        return "verdict"
    about = (getattr(judgement, name, None) for name in ("version", "criterion", "question"))
    return judgement.kind, frozenset(judgement.targets), *about


def concerns(judgement: Judgement, item: Item) -> bool:
    """Marks, grades and corrections belong to a trajectory, whichever item it is shown in."""
    if judgement.is_verdict or isinstance(judgement, Response):
        return judgement.item == item
    return bool(judgement.targets) and all(side in item for side, _ in judgement.targets)


def region_refs_of(judgement: Judgement) -> list[RegionRef]:
    if not isinstance(judgement, Mark | Preference):
        return []
    return [(side, region) for side, region in judgement.targets if region]


@dataclass(frozen=True)
class Annotation:
    """One judge's verdict on an item, with their marks, grades, corrections and note.

    `details` holds every judgement but the verdict. Each method that edits gives a new annotation.
    """

    verdict: Judgement | None = None
    details: tuple[Judgement, ...] = ()
    note: str = ""
    ranks: Mapping[str, int] = field(default_factory=dict)  # from 1; equal ones tie

    @classmethod
    def of(cls, judgements: Iterable[Judgement], item: Item | None = None) -> Self:
        """With the `item`, the note of an answer that has no verdict is the annotation's again."""
        verdict = None
        details = []
        for judgement in judgements:
            # Several verdicts of one judge can come from a file. The last one counts here.
            if judgement.is_verdict:
                verdict = judgement
            else:
                details.append(judgement)
        for holder in details if item and not verdict else ():
            if holder.note and holder.item == item and not region_refs_of(holder):
                rest = (j for j in details if j is not holder)
                return cls(None, (holder.model_copy(update={"note": None}), *rest), holder.note)
        return cls(verdict, tuple(details), (verdict and verdict.note) or "", _places(verdict))

    def judgements(self) -> list[Judgement]:
        """The note goes on the verdict, or else on one of the others."""
        note = self.note if self.note.strip() else None
        if self.verdict:
            return [self.verdict.model_copy(update={"note": note}), *self.details]
        if not note or not self.details:
            return list(self.details)
        details = list(self.details)
        # On a region, it would seem to be about that region.
        at = next((at for at, j in enumerate(details) if not region_refs_of(j)), 0)
        holder = details[at]
        both = "\n".join(filter(None, (holder.note, note)))
        details[at] = holder.model_copy(update={"note": both})
        return details

    def dump(self) -> Json:
        entries = [*filter(None, [self.verdict]), *self.details]
        return {"judgements": [j.dump() for j in entries], "note": self.note, "ranks": self.ranks}

    @classmethod
    def load(cls, fields: Json) -> Self:
        annotation = cls.of(KINDS[j["kind"]].parse(j) for j in fields["judgements"])
        return replace(annotation, note=fields["note"], ranks=fields["ranks"])

    @property
    def is_reranked(self) -> bool:
        """Whether its places differ from its verdict's."""
        return self.ranks != self.of(filter(None, [self.verdict])).ranks

    def rebased(self, base: Self, stored: Self) -> Self:
        """The changes that were made to `base`, laid over what is stored now."""
        if base == stored:
            return self
        own = [j for j in self.details if j not in base.details]
        touched = {
            question_key(j) for j in (*own, *(j for j in base.details if j not in self.details))
        }
        kept = (j for j in stored.details if question_key(j) not in touched)
        fields = ("verdict", "note", "ranks")
        same = {f: getattr(stored, f) for f in fields if getattr(self, f) == getattr(base, f)}
        return replace(self, details=(*kept, *own), **same)

    def ranked(self, side: str, place: int | None) -> Self:
        ranks = {other: p for other, p in self.ranks.items() if other != side}
        return replace(self, ranks=ranks | ({side: place} if place else {}))

    @cached_property
    def region_refs(self) -> list[RegionRef]:
        """Its regions, in the order of their numbers on screen."""
        return list(
            dict.fromkeys(region_ref for j in self.details for region_ref in region_refs_of(j))
        )

    def mark_at(self, region_ref: RegionRef) -> Mark | None:
        marks = (j for j in reversed(self.details) if isinstance(j, Mark))
        return next((mark for mark in marks if (mark.on, mark.region) == region_ref), None)

    def marked(self, region_ref: RegionRef, verdict: Literal["good", "bad"]) -> Self:
        mark = self.mark_at(region_ref) or Mark(
            on=region_ref[0], region=region_ref[1], verdict=verdict
        )
        return self._put(mark.model_copy(update={"verdict": verdict}))

    def linked(self, better: RegionRef, worse: RegionRef) -> Self:
        (a, region_a) = better
        (b, region_b) = worse
        return self._put(Preference(a=a, b=b, region_a=region_a, region_b=region_b, choice="a"))

    def tagged(self, region_ref: RegionRef, tag: str, note: str) -> Self:
        """A region that is only linked has no mark to hold a tag; its links take the note."""
        noted = {"note": note if note.strip() else None}
        if mark := self.mark_at(region_ref):
            return self._put(mark.model_copy(update=noted | {"tag": tag.strip() or None}))
        return self._map(
            lambda j: j.model_copy(update=noted) if region_ref in region_refs_of(j) else j
        )

    def moved(self, region_ref: RegionRef, region: Region) -> Self:
        """Its mark and its links go with it. It cannot take another region's very place."""

        def move(judgement: Judgement) -> Judgement:
            names = ("region",) if isinstance(judgement, Mark) else ("region_a", "region_b")
            held = zip(names, region_refs_of(judgement), strict=False)
            return judgement.model_copy(
                update={name: region for name, s in held if s == region_ref}
            )

        return self if (region_ref[0], region) in self.region_refs else self._map(move)

    def without(self, region_ref: RegionRef) -> Self:
        return self._map(lambda j: None if region_ref in region_refs_of(j) else j)

    def is_reviewed(self, side: str) -> bool:
        return self._get(Reviewed(on=side)) is not None

    def reviewed(self, side: str, looked: bool) -> Self:
        return self._put(Reviewed(on=side)) if looked else self._drop(Reviewed(on=side))

    def correction(self, side: str, step: int) -> str | None:
        found = self._get(Edit(on=side, step=step, text=""))
        return found.text if isinstance(found, Edit) else None

    def corrected(self, side: str, step: int, text: str | None) -> Self:
        edit = Edit(on=side, step=step, text=text or "")
        return self._drop(edit) if text is None else self._put(edit)

    def grades(self, rubric: Rubric, side: str) -> dict[str, float]:
        version = rubric.version
        grades = (j for j in self.details if isinstance(j, Grade) and j.on == side)
        return {grade.criterion: grade.value for grade in grades if grade.version == version}

    def graded(self, rubric: Rubric, criterion: str, side: str, value: int | None) -> Self:
        grade = Grade(on=side, value=value or 0, **_naming(rubric, criterion))
        return self._drop(grade) if value is None else self._put(grade)

    def preference(self, rubric: Rubric, criterion: str, a: str, b: str) -> Judgement | None:
        return self._get(Preference(a=a, b=b, choice="tie", **_naming(rubric, criterion)))

    def preferred(self, rubric: Rubric, criterion: str, judgement: Judgement, keep: bool) -> Self:
        """`judgement` is a preference between the two sides. Here it becomes a criterion's."""
        preference = judgement.model_copy(update=_naming(rubric, criterion))
        return self._put(preference) if keep else self._drop(preference)

    def response_to(self, question: ExtraQuestion) -> str | tuple[str, ...]:
        """Its text, or those of its choices that the question still has. Empty if there is none."""
        given = (j for j in reversed(self.details) if isinstance(j, Response))
        found = next((j for j in given if j.question == question.id), None)
        if question.kind == "text":
            return (found and found.text) or ""
        return tuple(each for each in question.choices if found and each in (found.choices or ()))

    def responded(
        self, question: ExtraQuestion, shown: tuple[str, ...], answer: str | tuple[str, ...]
    ) -> Self:
        """An empty answer takes the response back."""
        is_given = bool(answer.strip() if isinstance(answer, str) else answer)
        field = "text" if isinstance(answer, str) or not is_given else "choices"
        fields = {"question": question.id, "shown": shown, field: answer if is_given else ""}
        response = Response.parse(fields)
        return self._put(response) if is_given else self._drop(response)

    def with_typed(self, other: Self) -> Self:
        """With the other's note and written responses, which change letter by letter."""
        written = list(filter(_is_written, other.details))
        if written == list(filter(_is_written, self.details)):
            return replace(self, note=other.note)
        rest = (j for j in self.details if not _is_written(j))
        return replace(self, note=other.note, details=(*rest, *written))

    def _get(self, like: Judgement) -> Judgement | None:
        wanted = question_key(like)
        return next((j for j in reversed(self.details) if question_key(j) == wanted), None)

    def _put(self, judgement: Judgement) -> Self:
        old = self._get(judgement)
        if old is None:
            return replace(self, details=(*self.details, judgement))
        return self._map(lambda j: judgement if j is old else j)

    def _drop(self, like: Judgement) -> Self:
        return self._map(lambda j: None if question_key(j) == question_key(like) else j)

    def _map(self, change: Callable[[Judgement], Judgement | None]) -> Self:
        return replace(self, details=tuple(filter(None, map(change, self.details))))


def _is_written(judgement: Judgement) -> bool:
    return isinstance(judgement, Response) and judgement.text is not None


def _places(verdict: Judgement | None) -> dict[str, int]:
    """A preference has places too, for a project that shows its pair as a ranking."""
    if isinstance(verdict, Preference):
        return {
            verdict.a: 2 if verdict.choice == "b" else 1,
            verdict.b: 2 if verdict.choice == "a" else 1,
        }
    tiers = verdict.order if isinstance(verdict, Ranking) else ()
    return {side: place for place, tier in enumerate(tiers, 1) for side in tier}


def _naming(rubric: Rubric, criterion: str) -> Json:
    return {"rubric": rubric.rubric, "version": rubric.version, "criterion": criterion}

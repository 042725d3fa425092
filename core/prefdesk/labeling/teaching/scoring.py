"""How much of a right answer someone gave, and in words where they did not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import mean

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.judgement import Edit, Grade, Judgement, Mark, Preference, Ranking
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.rubric import Criterion
from prefdesk.domain.task import Trajectory
from prefdesk.labeling.annotation import Annotation, question_key
from prefdesk.labeling.answers import answer_of, answer_words
from prefdesk.labeling.descriptions import judgement_words, lettered_words, region_words
from prefdesk.labeling.lettering import letters
from prefdesk.quality.regions import cells, scale_of

# Two marks are on one place from this intersection over union. People start and end them apart.
SAME_PLACE = 0.25

CriterionOf = Callable[[Judgement], Criterion | None]


@dataclass(frozen=True)
class AnswerScore:
    """A share from 0 to 1, or None where nothing can be compared, with a line for each miss."""

    share: float | None
    misses: Sequence[str] = ()


def score_answer(
    right: Annotation,
    given: Annotation,
    sides: Sequence[Trajectory],
    criterion: CriterionOf,
    settings: ProjectSettings,
) -> AnswerScore:
    """Verdict, grades, marks and corrections weigh alike, each if the right answer has any."""
    order = [side.id for side in sides]
    parts = (
        _verdict(right.verdict, given.verdict, order, settings),
        _grades(right, given, order, criterion),
        _marks(right, given, sides),
        _corrections(right, given, order),
    )
    shares = [part.share for part in parts if part.share is not None]
    return AnswerScore(mean(shares) if shares else None, [m for part in parts for m in part.misses])


def verdict_words(verdict: Judgement, order: Sequence[str], settings: ProjectSettings) -> str:
    """As the form's button has it, or for a ranking by letters."""
    if isinstance(verdict, Ranking):
        return lettered_words(verdict, None, order)
    return answer_words(answer_of(verdict, order), settings)


def _meaning(judgement: Judgement | None) -> object:
    """What it says, whatever its strength."""
    if isinstance(judgement, Preference):
        return {"a": judgement.a, "b": judgement.b}.get(judgement.choice, judgement.choice)
    if isinstance(judgement, Mark):
        return judgement.verdict
    return judgement.value if isinstance(judgement, Grade) else None


def _winners(judgement: Judgement | None) -> dict[frozenset[str], str]:
    pairs = comparisons(judgement) if judgement else ()
    return {frozenset((p.winner, p.loser)): p.winner if p.strength else "" for p in pairs}


def _verdict(
    right: Judgement | None,
    given: Judgement | None,
    order: Sequence[str],
    settings: ProjectSettings,
) -> AnswerScore:
    if right is None:
        return AnswerScore(None)
    if isinstance(right, Ranking) or isinstance(given, Ranking):
        theirs = _winners(given)
        hits = [theirs.get(pair) == winner for pair, winner in _winners(right).items()]
        share = sum(hits) / max(len(hits), 1)
    else:
        share = float(_meaning(right) == _meaning(given))
    if share == 1:
        return AnswerScore(share)
    said = (
        f"You answered “{verdict_words(given, order, settings)}”."
        if given
        else "You gave no answer."
    )
    return AnswerScore(share, [said])


def _grades(
    right: Annotation, given: Annotation, order: Sequence[str], criterion: CriterionOf
) -> AnswerScore:
    asked = [judgement for judgement in right.details if getattr(judgement, "criterion", None)]
    theirs = {question_key(judgement): judgement for judgement in given.details}
    misses = []
    for grade in asked:
        own = theirs.get(question_key(grade))
        if _meaning(own) != _meaning(grade):
            about = criterion(grade)
            name = None if isinstance(own, Grade) else letters(order)
            said = judgement_words(own, about, name) if own else "nothing"
            said = said.partition(" · ")[0]  # without the criterion
            misses.append(f"{judgement_words(grade, about, letters(order))} (you gave {said})")
    return AnswerScore(1 - len(misses) / len(asked) if asked else None, misses)


def _marks(right: Annotation, given: Annotation, sides: Sequence[Trajectory]) -> AnswerScore:
    """The share of both answers' marks that the other answer has too.

    A mark of one's own counts against one only on a side that the right answer has marked or
    reviewed. A side that it reviewed and found no fault in counts as one mark.
    """
    hits: list[bool] = []
    misses = []
    for side in sides:
        wanted, made = (list(_marks_on(each, side)) for each in (right, given))
        if not wanted and not right.is_reviewed(side.id):
            continue
        if not any(mark.verdict == "good" for mark in wanted):
            made = [mark for mark in made if mark.verdict != "good"]
        letter = letters([each.id for each in sides])(side.id)
        for marks, others, words in ((wanted, made, "Missed"), (made, wanted, "Not in the answer")):
            for mark in marks:
                hits.append(any(_is_same(mark, other, side) for other in others))
                if mark.region and not hits[-1]:
                    where = region_words(mark.region, side.steps)
                    misses.append(f"{words}: {where} in {letter}, marked {mark.verdict}")
        if not wanted and not made:
            hits.append(True)
    return AnswerScore(sum(hits) / len(hits) if hits else None, misses)


def _corrections(right: Annotation, given: Annotation, order: Sequence[str]) -> AnswerScore:
    """Only whether a side was corrected, since many wordings are right."""
    wanted, made = ({j.on for j in a.details if isinstance(j, Edit)} for a in (right, given))
    misses = [f"{letters(order)(s)} needed a correction." for s in order if s in wanted - made]
    return AnswerScore(1 - len(misses) / len(wanted) if wanted else None, misses)


def _marks_on(annotation: Annotation, side: Trajectory) -> Iterator[Mark]:
    marks = (judgement for judgement in annotation.details if isinstance(judgement, Mark))
    return (mark for mark in marks if mark.on == side.id and mark.verdict != "neutral")


def _is_same(one: Mark, other: Mark, side: Trajectory) -> bool:
    if one.verdict != other.verdict or one.region is None or other.region is None:
        return False
    if one.region == other.region:
        return True
    # A whole step is measured by what the other mark is measured by.
    is_whole = not (one.region.span or one.region.box or one.region.mask or one.region.time)
    scale = scale_of(other.region if is_whole else one.region)
    both = [[mark.model_copy(update={"verdict": "bad"})] for mark in (one, other)]
    sizes = {values: size for on, values, size in cells(side, both, [True, True]) if on == scale}
    union = sum(size for values, size in sizes.items() if any(values))
    return union > 0 and sizes.get((1, 1), 0) / union >= SAME_PLACE

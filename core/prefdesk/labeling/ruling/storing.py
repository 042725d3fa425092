"""The judgements that make up a ruling on grades and marks."""

from collections import Counter
from collections.abc import Iterable, Sequence

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Grade, Item, Judgement, Preference, Retract, Reviewed
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import RULING, VERSIONS, is_marking, is_ruling
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput
from prefdesk.labeling.gold import missing_requests
from prefdesk.labeling.writer import stamp
from prefdesk.quality.detail_answers import DetailAnswers, GradeQuestion, detail_answers, judge_of
from prefdesk.store.store import Store


def as_rulings(
    store: Store, details: Iterable[Judgement], lead: str, shown: Item, batch: str | None = None
) -> list[Judgement]:
    """Copies of grades and marks as the lead's ruling. Reviews come last, as they end one."""
    common = {"shown": shown, "batch": batch, "form": None, "seconds": None, "request": None}
    return [
        each.model_copy(update=stamp(lead, None) | common | {"meta": _meta(store, each)})
        for each in sorted(details, key=lambda each: isinstance(each, Reviewed))
    ]


def gold_from_details(store: Store, task: str, chosen: Judgement, lead: str) -> None:
    """All the grades and marks that `chosen`'s judge gave its item become its right answer."""
    task_data = store.task_data(task)
    found = detail_answers(task_data.judgements, store.rubric)
    item = chosen.item or ()
    if is_ruling(chosen):
        parts = [(each, each.holding) for each in found.values() if chosen in each.rulings]
        item = item_to_ask(task_data, parts[0][0], ()) if parts else item
    else:
        on_item = (each for each in found.values() if set(each.sides) <= set(item))
        parts = [(each, each.by_judge()[judge_of(chosen)]) for each in on_item]
    copied = [judgement for _, own in parts for judgement in own]
    if not copied:
        raise BadInput("That answer is not one that people are asked for, so it cannot be gold.")
    # A later ruling on a grade simply holds. Two on marks would read as one, without a review.
    ended = [
        Retract(**stamp(lead, old))
        for each, own in parts
        for old in each.rulings
        if old in own or (is_marking(old) and any(map(is_marking, own)))
    ]
    added = as_rulings(store, copied, lead, item)
    store.add_label(task, *ended, *added, asks=missing_requests(store, task, item))


def item_to_ask(task_data: TaskData, details: DetailAnswers, gold: Iterable[Item]) -> Item:
    """The item to make gold for them: as people saw it, so that it looks like any other."""
    answers = (each for own in details.by_judge().values() for each in own)
    seen = Counter(each.item for each in answers if each.item)
    candidates: Sequence[Item] = [*sorted(gold), *(item for item, _ in seen.most_common())]
    for item in candidates:
        if set(details.sides) <= set(item) <= task_data.by_id.keys() and len(item) <= MAX_SIDES:
            return item
    return details.sides


def _meta(store: Store, judgement: Judgement) -> Json:
    """A ruled grade also settles those by other versions that ask the same."""
    if not isinstance(judgement, Grade | Preference):
        return {RULING: True}
    if not (judgement.version and judgement.criterion):
        return {RULING: True}
    rubric = store.rubric(judgement.version)
    asked = GradeQuestion.of(rubric, rubric.criterion(judgement.criterion))
    alike = [
        other.version
        for other in store.rubric_versions(rubric.task).get(rubric.rubric, ())
        if other != rubric and any(GradeQuestion.of(other, c) == asked for c in other.criteria)
    ]
    return {RULING: True} | ({VERSIONS: alike} if alike else {})

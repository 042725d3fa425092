"""What a lead changes: the teaching items, the rules of practice, and who is let through."""

from collections.abc import Sequence

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.judgement import Judgement, Skip, item_of
from prefdesk.domain.splits.split import placement_of
from prefdesk.domain.study.form import EXAMPLE_KEY
from prefdesk.domain.study.teaching import (
    PracticeRules,
    PracticeRulesChange,
    PracticeWaiver,
    TeachingItem,
    TeachingPurpose,
)
from prefdesk.domain.task import Task
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput, suggest
from prefdesk.store.records import Record
from prefdesk.store.store import Store
from prefdesk.study.teaching.practice import practice_rules
from prefdesk.study.teaching.syllabus import Syllabus, gives_away_gold

_WHO_AND_WHEN = Judgement.model_fields.keys() - {"kind", "note"}


def bare_answer(judgements: Sequence[Judgement]) -> tuple[Json, ...]:
    """What they say, without who said it or when. A verdict's note is no part of the answer."""
    return tuple(
        {
            key: value
            for key, value in judgement.dump().items()
            if key not in _WHO_AND_WHEN and not (key == "note" and judgement.is_verdict)
        }
        for judgement in judgements
    )


def is_held_out(task: Task) -> bool:
    placement = placement_of(task)
    return placement.split == "test" or placement.is_reserved


def why_unteachable(task_data: TaskData, taught: TeachingItem) -> str:
    """A sentence on what showing its answer would give away, or else nothing."""
    if is_held_out(task_data.task):
        return "This task is held out for testing, so its answer is not shown to annotators."
    if gives_away_gold(taught, task_data):
        return "This would give away a gold item. Choose another, or take the gold back first."
    audits = (item_of(r.trajectories) for r in task_data.requests if r.purpose == "audit")
    if any(map(taught.gives_away, audits)):
        return "This would give away the answer to a run's audit pair."
    return ""


def teach_item(
    store: Store,
    lead: str,
    task: str,
    shown: Sequence[str],
    answer: Sequence[Judgement],
    explanation: str,
    purpose: TeachingPurpose,
) -> TeachingItem:
    """Adds a worked example or a practice item, in place of any earlier one on that item."""
    if not answer or any(isinstance(judgement, Skip) for judgement in answer):
        raise BadInput("Give the right answer first.")
    if not explanation.strip():
        raise BadInput("Say why this is the right answer.")
    task_data = store.task_data(task)
    if len(set(shown)) != len(shown) or not set(shown) <= task_data.by_id.keys():
        raise BadInput("The task has no such item.")
    taught = TeachingItem.parse(
        {"by": lead, "task": task, "shown": shown, "answer": bare_answer(answer)}
        | {"explanation": explanation.strip(), "purpose": purpose}
    )
    if why := why_unteachable(task_data, taught):
        raise BadInput(why)
    for other in Syllabus(store).items:
        is_rival = other.task == task and other.item != taught.item and other.purpose != purpose
        example, practice = (taught, other) if purpose == "example" else (other, taught)
        if is_rival and example.gives_away(practice.item):
            raise BadInput("A worked example would give away a practice item of the same task.")
    _save(store, taught)
    return taught


def remove_item(store: Store, lead: str, taught: TeachingItem) -> None:
    _save(store, TeachingItem(by=lead, task=taught.task, shown=taught.shown, purpose="removed"))


def _save(store: Store, taught: TeachingItem) -> None:
    """A worked example is part of the guidelines, so a change to one makes a new version."""
    key = EXAMPLE_KEY + content_id(taught.task, taught.item)
    digest = ""
    if taught.purpose == "example":
        digest = content_id(taught.task, taught.shown, taught.answer, taught.explanation)
    with store.db.writing():
        store.events.append([taught])
        if digest != (store.setting(key) or ""):
            Record(store.db, "settings", {key: digest}).seal()


def change_rules(store: Store, lead: str, changes: Json) -> PracticeRules:
    before = practice_rules(store).dump()
    rules = PracticeRules.parse(before | changes)
    changed = {key: value for key, value in rules.dump().items() if value != before[key]}
    if changed.get("mode", "closed") != "closed" and not Syllabus(store).practice:
        raise BadInput("Add a practice item before you open the round.")
    if changed:
        store.events.add([PracticeRulesChange(by=lead, **changed)])
    return rules


def let_through(store: Store, lead: str, person: str, *, is_granted: bool = True) -> None:
    roster = store.roster()
    member = roster.find(person)
    if member is None:
        names = [each.name for each in roster.members]
        raise BadInput(f"{person!r} is not on the roster: {suggest(person, names)}")
    store.events.add([PracticeWaiver(by=lead, person=member.name, is_granted=is_granted)])

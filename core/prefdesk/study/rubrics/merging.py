"""A three-way merge of criteria, so that edits of one rubric that were made apart both survive."""

from collections.abc import Collection, Sequence

from prefdesk.domain.rubric import Criterion, free_criterion_id
from prefdesk.system.wording import count

# The fields that change together.
_PARTS = (("text",), ("scale", "levels", "check"), ("weight",), ("hard",), ("meta",))
Criteria = Sequence[Criterion]


def merged_criteria(
    base: Criteria,
    proposed: Criteria,
    newest: Criteria,
    used_ids: Collection[str] = (),
    *,
    by_id: bool = True,
) -> tuple[Criterion, ...]:
    """`newest` with the changes from `base` to `proposed`.

    Two rewordings of one criterion are both kept, and a change outlives a removal. A new criterion
    takes none of the `used_ids`. Without `by_id`, equal ids in `base` and `newest` mean nothing.
    """
    was = {criterion.id: criterion for criterion in base}
    wanted = {criterion.id: criterion for criterion in proposed}
    kept = {criterion.id: criterion for criterion in newest}
    now = _counterparts(base, newest, by_id)
    added = []
    for name, old in was.items():
        if name not in wanted and name in now and is_alike(old, now[name]):
            del kept[now[name].id]
    for new in proposed:
        before = was.get(new.id)
        current = now.get(new.id)
        if before == new:
            continue
        if before and current and len({before.text, new.text, current.text}) < 3:
            kept[current.id] = _with_changes(current, before, new)
        else:
            added.append(new)
    taken = {*used_ids, *(criterion.id for criterion in newest)}
    for new in added:
        if all(_wording(new) != _wording(other) for other in kept.values()):
            name = free_criterion_id({*taken, *wanted}) if new.id in taken else new.id
            taken.add(name)
            kept[name] = new.model_copy(update={"id": name})
    if tuple(base) == tuple(newest):  # nobody else changed it, so the author's order holds
        places = {criterion.text: place for place, criterion in enumerate(proposed)}
        return tuple(sorted(kept.values(), key=lambda criterion: places[criterion.text]))
    return tuple(kept.values()) or tuple(proposed)


def is_alike(one: Criterion, other: Criterion) -> bool:
    """Whether they ask and weigh the same, whatever their ids."""
    return (one.question, one.points, bool(one.hard)) == (
        other.question,
        other.points,
        bool(other.hard),
    )


def change_words(before: Criteria, after: Criteria) -> str:
    """Such as "Adds 2 criteria, removes 1 criterion"."""
    old = {criterion.id: criterion for criterion in before}
    counts = {
        "adds": sum(c.id not in old for c in after),
        "changes": sum(c.id in old and not is_alike(c, old[c.id]) for c in after),
        "removes": len(old.keys() - {c.id for c in after}),
    }
    parts = [f"{verb} {count(n, 'criterion', 'criteria')}" for verb, n in counts.items() if n]
    return ", ".join(parts).capitalize() or "Changes no criterion"


def _counterparts(base: Criteria, newest: Criteria, by_id: bool) -> dict[str, Criterion]:
    """What each criterion of `base` has become, by its id there."""
    found = {old.id: old for old in base if old in newest}
    for field in ("text", "id") if by_id else ("text",):
        for old in (old for old in base if old.id not in found):
            free = (new for new in newest if new not in found.values())
            if match := next((c for c in free if getattr(c, field) == getattr(old, field)), None):
                found[old.id] = match
    return found


def _with_changes(current: Criterion, before: Criterion, after: Criterion) -> Criterion:
    changed = (
        part for part in _PARTS if any(getattr(before, f) != getattr(after, f) for f in part)
    )
    return current.model_copy(update={f: getattr(after, f) for part in changed for f in part})


def _wording(criterion: Criterion) -> tuple[object, ...]:
    words = criterion.text.casefold().rstrip(". ").split()
    return words, criterion.question[1:], criterion.points < 0

"""Which labels are a pilot's, where their own `batch` does not say so or leaves the project."""

from collections.abc import Collection, Iterable, Sequence

from prefdesk.domain.content import content_id
from prefdesk.domain.judgement import Item, Judgement
from prefdesk.domain.roles import is_repeat, is_ruling
from prefdesk.domain.roster import name_key
from prefdesk.domain.study.batch import BatchTask

# Goes before a pilot's id in an export, since the project that imports it has no such batch.
_EXPORTED = "pilot:"


def answer_key(judge: str, item: Item) -> str:
    """Names one person's answer to an item, with all its parts and revisions."""
    return content_id("answer", name_key(judge), item)[:12]


def may_be_late(judgement: Judgement) -> bool:
    """Whether it was given as ordinary work in the window, in no batch."""
    is_unbatched = judgement.form and not judgement.batch and judgement.origin == "person"
    is_special = judgement.request or is_repeat(judgement) or is_ruling(judgement)
    return bool(is_unbatched and not is_special)


def with_pilot(judgement: Judgement, taken: Sequence[BatchTask]) -> Judgement:
    """`taken` put its task in pilots. It is in the first that was made without knowing of it."""
    if taken and may_be_late(judgement):
        key = answer_key(judgement.by or "", judgement.item or ())
        for event in taken:
            if key not in event.answered:
                return judgement.model_copy(update={"batch": event.subject})
    return judgement


def as_exported(judgement: Judgement, pilots: Collection[str]) -> Judgement:
    batch = judgement.batch
    if batch and batch in pilots and not batch.startswith(_EXPORTED):
        return judgement.model_copy(update={"batch": _EXPORTED + batch})
    return judgement


def imported_pilots(judgements: Iterable[Judgement]) -> frozenset[str]:
    return frozenset(j.batch for j in judgements if j.batch and j.batch.startswith(_EXPORTED))

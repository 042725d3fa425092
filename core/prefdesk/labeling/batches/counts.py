"""How the batches change each person's count of items left."""

from collections import Counter
from collections.abc import Iterator

from prefdesk.domain.roster import name_key
from prefdesk.labeling.batches.dealing import BatchDealer
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import returned_work


def left_in_batches(store: Store, annotator: str = "") -> Counter[str]:
    """By the key of a name, the items that open batches and returns give that person.

    Where the rest is released, it is net of what the roster alone would give them of batches'
    tasks, and so may be negative. Where it is held, it has the items sent from runs, which are not.
    """
    dealer = BatchDealer(store, annotator)
    is_released = dealer.batches.is_rest_released
    left: Counter[str] = Counter()
    for batch in dealer.batches.all if is_released else dealer.batches.served:
        for work in dealer.tasks(batch):
            if dealer.owner(work) is not batch:
                continue
            if batch.state == "open":
                left.update(dealer.left(batch, work))
            if is_released:
                left.subtract(dealer.left(None, work))
    for work in () if is_released else dealer.queries.work(dealer.queries.sent_tasks()):
        left.update(key for item in set(work.sent) for key in dealer.owed_by(None, work, item))
    left.update(_returned_beside(store, dealer))
    return left


def _returned_beside(store: Store, dealer: BatchDealer) -> Iterator[str]:
    """A key for each returned item that is not dealt to its annotator, as in a closed batch."""
    opened = (each for each in returned_work(store) if each.state == "open")
    for task, item, key in {(r.event.task, r.item, name_key(r.event.to)) for r in opened}:
        (work,) = dealer.queries.work([task])
        owner = dealer.owner(work)
        is_served = owner.state == "open" if owner else dealer.batches.is_rest_released
        is_dealt = is_served and key in dealer.owed_by(owner, work, item)
        is_answered = any(name_key(each.judge) == key for each in work.answers.get(item, ()))
        if not (is_dealt or is_answered) and (dealer.roster or key == dealer.key):
            yield key

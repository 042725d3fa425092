"""How the batches change each person's count of items left."""

from collections import Counter

from prefdesk.labeling.batches.dealing import BatchDealer
from prefdesk.store.store import Store


def left_in_batches(store: Store, annotator: str = "") -> Counter[str]:
    """By the key of a name, the items that open batches give that person.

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
    return left

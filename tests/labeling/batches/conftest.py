from contextlib import ExitStack

import pytest

from prefdesk.store.store import Store
from prefdesk.sync.exchange import sync
from support.batches import staff


@pytest.fixture
def study(store):
    staff(store)
    return store


@pytest.fixture
def copies(study, tmp_path):
    """The lead's copy and two more, and a function that has them all sync."""
    share = tmp_path / "share"
    share.mkdir()
    with ExitStack() as stores:
        others = [stores.enter_context(Store(tmp_path / n, create=True)) for n in ("a", "b")]

        def meet():
            for store in (study, *others, others[0], study):
                sync(store, share)

        meet()
        yield study, *others, meet

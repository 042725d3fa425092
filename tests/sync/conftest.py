from contextlib import ExitStack

import pytest

from prefdesk.store.store import Store
from prefdesk.sync.exchange import sync
from support.data import pair
from support.team import add


@pytest.fixture
def share(tmp_path):
    (tmp_path / "the share").mkdir()
    return tmp_path / "the share"


@pytest.fixture
def station(tmp_path):
    with ExitStack() as stores:
        yield lambda name: stores.enter_context(Store(tmp_path / name, create=True))


@pytest.fixture
def team(station, share):
    """Two workstations that have the same ten pairs."""
    a, b = station("a"), station("b")
    add(a, *(pair(f"Q{n}") for n in range(10)))
    sync(a, share)
    sync(b, share)
    return a, b

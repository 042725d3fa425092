from contextlib import ExitStack

import pytest

from prefdesk.store.store import Store


@pytest.fixture
def share(tmp_path):
    (tmp_path / "the share").mkdir()
    return tmp_path / "the share"


@pytest.fixture
def station(tmp_path):
    with ExitStack() as stores:
        yield lambda name: stores.enter_context(Store(tmp_path / name, create=True))

import pytest

from prefdesk.errors import BadInput
from prefdesk.store.store import Store


def test_a_query_with_undecodable_bytes_is_bad_input(tmp_path):
    with Store(tmp_path / "project", create=True) as store:
        with pytest.raises(BadInput, match=r"'caf\\udce9' has bytes that are not valid UTF-8"):
            store.db.rows("SELECT ?", ("caf\udce9",))
        assert store.db.value("SELECT ?", ("café",)) == "café"

"""Consent to the servers that recipes name."""

from prefdesk.judges.server import server_address
from prefdesk.judges.server_keys import give_key
from prefdesk.system.trust import trust


def trust_server(address: str, *, key: bool = False) -> None:
    """As `prefdesk trust ADDRESS`: lets projects' recipes name it. `key` is its `--key`."""
    server = server_address(address)
    if key:
        give_key(server)
    trust("server", server)

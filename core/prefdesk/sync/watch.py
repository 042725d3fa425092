"""How a sync reports, and is cancelled."""

from collections.abc import Callable

# Called with what is being done, and the share of that which is done. It may raise Cancelled.
Watch = Callable[[str, float], None]


def unwatched(*_: object) -> None:
    pass

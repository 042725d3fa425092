"""How a sync reports, and is cancelled."""

from collections.abc import Callable

from prefdesk.errors import Cancelled

# Called with what is being done, and the share of that which is done. It may raise Cancelled.
Watch = Callable[[str, float], None]


class Hurried(Cancelled):
    """Raised by a watch to stop receiving. What this copy wrote is still sent."""


def unwatched(*_: object) -> None:
    pass

"""Keys of the recipes that draw replies from a server."""

from functools import partial
from typing import Annotated

from prefdesk.domain.keys import key
from prefdesk.domain.value import Number, Whole

server_key = partial(key, section="Server")

ConcurrentRequests = Annotated[
    Whole, server_key("Requests at once", "Lower it under a rate limit.", ge=1, le=512)
]
ReplyTimeout = Annotated[Number, server_key("Time-out", "Seconds for a reply.", gt=0, le=86_400)]

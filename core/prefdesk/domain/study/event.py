"""The base of what happens in a study beside its labels, such as a review or a reply."""

from datetime import UTC, datetime

from pydantic import ConfigDict, Field

from prefdesk.domain.content import random_id
from prefdesk.domain.value import Name, Value


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Event(Value):
    """One immutable fact that every copy of a project receives. A subclass fixes its `kind`.

    An event that quotes or concerns a task must name it in `task`, so that it is erased with it.
    """

    # A later version may add fields, and this one must still read the rest.
    model_config = ConfigDict(extra="ignore")

    kind: Name
    id: Name = Field(default_factory=random_id)
    by: Name
    at: Name = Field(default_factory=now)
    task: Name | None = None
    subject: Name | None = None  # what it belongs to, such as an earlier event's id

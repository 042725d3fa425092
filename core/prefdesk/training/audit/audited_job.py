"""What audits need of the run that makes them."""

from collections.abc import Iterable
from typing import Protocol

import torch

from prefdesk.domain.content import Json
from prefdesk.runs.state.folder import RunFolder
from prefdesk.store.store import Store
from prefdesk.training.engine.distributed import DistributedContext


class AuditedJob(Protocol):
    """A `Job`, or the like of one in a user's own script."""

    folder: RunFolder
    store: Store
    device: torch.device
    clock: int | None
    forked_step: int
    distributed: DistributedContext

    def heartbeat(self) -> None: ...

    def say(self, text: str) -> None: ...

    def phase(self, text: str) -> None: ...

    def alarm(self, kind: str, text: str) -> None: ...

    def send(self, lines: Iterable[Json], name: str) -> None: ...

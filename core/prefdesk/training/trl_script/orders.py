"""What the main process tells a script's other processes, so that all stop at the same step."""

from enum import IntEnum

import torch
import torch.distributed as dist


class Order(IntEnum):
    """What the script is to do after a step."""

    GO_ON = 0
    STOP = 1
    PAUSE = 2
    WAIT = 3  # sent all through an audit, so that a long one trips no collective's timeout


def share_order(order: Order, device: torch.device) -> Order:
    """The main process's order. The others wait here until it is not `WAIT`."""
    if not (dist.is_available() and dist.is_initialized()):
        return order
    while True:
        message = torch.tensor([int(order)], device=device)
        dist.broadcast(message, 0)
        received = Order(int(message.item()))
        if received != Order.WAIT or dist.get_rank() == 0:
            return received

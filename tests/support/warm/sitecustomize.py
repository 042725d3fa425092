"""Python runs this as it starts. A training process hands its work to server.py, and waits.

Each ends if the other is killed.
"""

import os
import sys


def hand_over(address):
    import json
    import signal
    import socket

    with socket.socket(socket.AF_UNIX) as line:
        line.connect("\0" + address)
        socket.send_fds(line, [b"."], [0, 1, 2])
        line.sendall(json.dumps([sys.argv, dict(os.environ), os.getcwd()]).encode() + b"\n")  # noqa: PTH109
        if status := line.recv(1):
            os._exit(status[0])
    signal.raise_signal(signal.SIGKILL)


def read_as_they_load():
    """A process in which these differ must load the libraries itself."""
    names = ("HF_", "OMP_", "CUDA_VISIBLE", "PYTHONPATH", "HOME", "XDG_")
    return repr([sys.prefix, *sorted(x for x in os.environ.items() if x[0].startswith(names))])


if "prefdesk.training" in sys.argv and os.environ.get("WARM_FOR") == read_as_they_load():
    hand_over(os.environ["WARM_ADDRESS"])

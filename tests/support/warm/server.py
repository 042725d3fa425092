"""Loads torch and its kin once, and forks for each training process that a test starts.

Loading them takes seconds, which is longer than most runs of a tiny model. See sitecustomize.py.
"""

import functools
import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback


@functools.cache
def load():
    os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "false"}
    import prefdesk.training.inference_service
    import prefdesk.training.lm.online  # noqa: F401

    gc.freeze()


def serve(listener):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Standard input closes when the tests end, however they do.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        load()
        with listener.accept()[0] as line:
            if not os.fork():
                listener.close()
                leave = os._exit
                os._exit = functools.partial(report_and_leave, line, os.getpid(), leave)
                try:
                    line.sendall(bytes([stand_in(line)]))
                finally:
                    leave(0)


def report_and_leave(line, pid, leave, status):
    """For a process that ends with `os._exit`, which its caller would take for a kill."""
    try:
        if os.getpid() == pid:
            line.sendall(bytes([status]))
    finally:
        leave(status)


def stand_in(line):
    """Becomes the process that called, and gives its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    for number, given in enumerate(socket.recv_fds(line, 1, 3)[1]):
        os.dup2(given, number)
        os.close(given)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.argv, environment, folder = json.loads(line.makefile("rb").readline())
    os.environ.clear()
    os.environ |= environment
    os.chdir(folder)
    threading.Thread(target=end_with, args=[line], daemon=True).start()
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def end_with(line):
    line.recv(1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    if not os.fork():  # so that a test which lists its own children does not find this one
        serve(socket.socket(fileno=int(sys.argv[1])))

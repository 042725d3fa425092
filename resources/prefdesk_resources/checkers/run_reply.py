"""Runs one test of a reply. It is handed to any Python 3 as text, so it imports nothing of ours.

Standard input has the job. The output starts with the job's `token`, and if the reply ran to its
end, has the token once more, followed by any rows.
"""

import contextlib
import json
import os
import signal
import sys
import types
from typing import Any


def limit(job: Any) -> None:
    """The parent watches too, but it cannot reach into a container."""
    if sys.platform != "win32":
        import resource

        limits = {resource.RLIMIT_DATA: job["bytes"], resource.RLIMIT_FSIZE: job["most_output"]}
        for kind, most in {**limits, resource.RLIMIT_CORE: 0}.items():
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, most))
        # As a container's first process, it would ignore the alarm's default action.
        signal.signal(signal.SIGALRM, lambda *_: os._exit(1))
        signal.setitimer(signal.ITIMER_REAL, job["seconds"])
        resource.setrlimit(resource.RLIMIT_CPU, (int(job["seconds"]) + 2,) * 2)


def give_input(text: str) -> None:
    """As a real file, since programs also read it by `open(0)` and `os.read`."""
    if hasattr(os, "memfd_create"):  # a container may have no folder to write in
        file = os.memfd_create("input")
    else:
        file = os.open(".input", os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0))
    with os.fdopen(file, "w+b") as stream:
        stream.write(text.encode())
        stream.seek(0)
        os.dup2(file, 0)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115


def load(job: Any, key: str) -> Any:
    module: dict[str, Any] = {}
    exec(compile(job[key], key, "exec"), module)
    return module


def run_code(job: Any) -> None:
    give_input(job["input"])
    space = {"__name__": "reply" if job["test"] else "__main__"}
    # Loaded first, so that they have Python's own functions and not the reply's.
    guard = load(job, "guard") if job["test"] else None
    caller = load(job, "caller") if job.get("name") else None
    exec(compile(job.get("before", ""), "prompt", "exec"), space)
    try:
        exec(compile(job["code"], "reply", "exec"), space)
    except SystemExit as ended:
        # A program may end so. Code that is to be tested must not get round its test.
        if ended.code or job["test"]:
            raise
    if guard:
        sys.modules["solution"] = types.ModuleType("solution")  # tests may import the reply
        vars(sys.modules["solution"]).update(space)
        guard["run_test"](job["test"], space)
    if caller:
        caller["run_named"](job["name"], space)


def run_query(job: Any) -> Any:
    import sqlite3

    reads = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, 31, 33)  # and functions, and recursion
    database = sqlite3.connect(job["database"] + "?mode=ro", uri=True)
    database.text_factory = lambda data: data.decode("utf-8", "replace")
    database.set_authorizer(lambda what, *_: 0 if what in reads else sqlite3.SQLITE_DENY)
    cursor = database.execute(job["query"])
    if cursor.description is None:
        raise ValueError("it is not a query")
    return cursor.fetchmany(job["most_rows"] + 1)


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    token = job.pop("token").encode()
    os.write(1, token)
    limit(job)
    rows = run_query(job) if "query" in job else run_code(job)  # type: ignore[func-returns-value]
    sys.stdout.flush()
    with open(1, "wb", closefd=False) as output:
        output.write(token + json.dumps(rows, default=bytes.hex).encode())
    os._exit(0)


if __name__ == "__main__":
    main()

"""Runs one test of a reply. It is handed to any Python 3 as text, so it imports nothing of ours.

Standard input has the job. The output starts with the job's `token`, and if the reply ran to its
end, has the token once more, followed by any rows.
"""

import contextlib
import io
import json
import os
import signal
import sys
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


def run_code(job: Any) -> None:
    sys.stdin = io.TextIOWrapper(io.BytesIO(job["input"].encode()), encoding="utf-8")
    space = {"__name__": "reply" if job["test"] else "__main__"}
    guard: dict[str, Any] = {}
    if job["test"]:  # loaded first, so that it has Python's own functions and not the reply's
        exec(compile(job["guard"], "guard", "exec"), guard)
    try:
        exec(compile(job["code"], "reply", "exec"), space)
    except SystemExit as ended:
        # A program may end so. Code that is to be tested must not get round its test.
        if ended.code or job["test"]:
            raise
    if job["test"]:
        guard["run_test"](job["test"], space)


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

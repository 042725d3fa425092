"""The terms that run a reply: code against test cases, and a query against the reference's rows."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from prefdesk.errors import PrefdeskError
from prefdesk.model.calls import loaded
from prefdesk.model.checks import references
from prefdesk.model.content import Json, printable
from prefdesk.model.task import Task, merge_details
from prefdesk.rewards.sandbox import Sandbox

_FENCE = re.compile(
    r"^[ \t]*```[ \t]*(\w*)[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE
)
_TEST_FIELDS = ("tests", "test_list", "test", "input_output")
_MOST_ROWS = 10_000
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*")


class CannotCheck(Exception):
    """The task is at fault, so the reply's score is missing."""


class Test(NamedTuple):
    code: str = ""  # runs after the reply's, and must not raise
    input: str = ""
    output: str | None = None


def fenced(reply: str, *languages: str) -> str:
    """The last block in one of the languages; else the last unnamed one; else all of the reply."""
    blocks = [(language.lower(), text) for language, text in _FENCE.findall(reply)]
    named, unnamed = ([x for kind, x in blocks if kind in kinds] for kinds in (languages, ("",)))
    return printable((named or unnamed or [reply])[-1])


def tests_of(task: Task, field: str | None) -> list[Test]:
    meta = _meta(task)
    names = [field] if field else _TEST_FIELDS
    given = loaded(next((meta[name] for name in names if meta.get(name)), None))
    if isinstance(given, str):
        # As in HumanEval, where the tests are a function that is handed the one to test.
        call = f"check({meta['entry_point']})" if meta.get("entry_point") else ""
        given = [f"{given}\n{call}"] if call else _by_assertion(given)
    if isinstance(given, dict) and "inputs" in given and not given.get("fn_name"):
        pairs = zip(given["inputs"], given.get("outputs", ()), strict=False)
        given = [{"input": one, "output": other} for one, other in pairs]
    if not isinstance(given, list) or not given:
        raise CannotCheck(f"the task has no tests in its meta, under {' or '.join(names)}")
    return [_test(each, str(meta.get("test_setup_code") or "")) for each in given]


def code_scores(sandbox: Sandbox, replies: Sequence[str], tests: Sequence[Test]) -> list[float]:
    """The share of the tests that each passes. Expected outputs never reach its process."""
    programs = [fenced(reply, "python", "py", "python3") for reply in replies]
    cases = [(code, test) for code in dict.fromkeys(programs) for test in tests]
    outcomes = sandbox.run([{"code": c, "test": t.code, "input": t.input} for c, t in cases])
    passed = {
        (code, test): outcome.finished
        and (test.output is None or _lines(outcome.printed) == _lines(test.output))
        for (code, test), outcome in zip(cases, outcomes, strict=True)
    }
    return [fmean(passed[code, test] for test in tests) for code in programs]


def database_of(pattern: Path, task: Task) -> Path:
    """`{name}` in the pattern stands for that field of the task's meta."""

    def filled(match: re.Match[str]) -> str:
        value = str(_meta(task).get(match[1], ""))
        if not re.fullmatch(r"\w[\w .-]*", value):
            raise CannotCheck(f"the task's meta has no plain name under {match[1]}")
        return value

    path = Path(re.sub(r"\{(\w+)\}", filled, str(pattern)))
    if not path.is_file():
        raise (PrefdeskError if path == pattern else CannotCheck)(f"{path} is not a file")
    return path.resolve()


def query_scores(sandbox: Sandbox, replies: Sequence[str], task: Task, file: Path) -> list[float]:
    if not (known := references(task)):
        raise CannotCheck("the task has no query as its reference")
    wanted, *queries = (fenced(text, "sql", "sqlite").strip() for text in (known[0], *replies))
    distinct = list(dict.fromkeys([wanted, *queries]))
    about = {"database": file.as_uri(), "most_rows": _MOST_ROWS}
    ran = dict(zip(distinct, sandbox.run([about | {"query": q} for q in distinct]), strict=True))
    if not ran[wanted].finished or len(ran[wanted].rows) > _MOST_ROWS:
        why = ran[wanted].error or f"it has over {_MOST_ROWS:,} rows"
        raise CannotCheck(f"the reference query fails: {why}")
    return [
        rows_match(ran[query].rows, ran[wanted].rows, _is_ordered(wanted))
        if ran[query].finished
        else 0.0
        for query in queries
    ]


def rows_match(given: Sequence[Any], wanted: Sequence[Any], ordered: bool) -> float:
    """F1 over rows, with repeats. If order matters, shared rows in another order halve it."""
    one, other = (
        [tuple(float(f"{x:.9g}") if isinstance(x, float) else x for x in row) for row in rows]
        for rows in (given, wanted)
    )
    if not one and not other:
        return 1.0
    shared = Counter(one) & Counter(other)
    orders = {tuple(dict.fromkeys(row for row in rows if row in shared)) for rows in (one, other)}
    return 2 * shared.total() / (len(one) + len(other)) / (len(orders) if ordered else 1)


def _is_ordered(query: str) -> bool:
    """By its outermost SELECT."""
    query, inner = _QUOTED.sub(" ", query), 1
    while inner:
        query, inner = re.subn(r"\([^()]*\)", " ", query)
    return bool(re.search(r"\border\s+by\b", query, re.IGNORECASE))


def _meta(task: Task) -> Json:
    return dict(merge_details(task.details).get("meta", {}))


def _by_assertion(script: str) -> list[str]:
    """Each top-level assertion is a test, after all else that came before it."""
    tests, before = [], ""
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(script).body:
            if isinstance(statement, ast.Assert):
                tests.append(before + ast.unparse(statement))
            else:
                before += ast.unparse(statement) + "\n"
        if tests and isinstance(statement, ast.Assert):
            return tests
    return [script]


def _test(given: Any, set_up: str) -> Test:
    if isinstance(given, dict) and "output" in given:
        texts = (given.get("input") or "", given["output"])
        asked, wanted = ("\n".join(map(str, x)) if isinstance(x, list) else str(x) for x in texts)
        return Test(input=printable(asked), output=wanted)
    if not isinstance(given, str) or not given.strip():
        raise CannotCheck(f"a test should be code, or an input and an output, not {given!r:.60}")
    try:
        ast.parse(code := f"{set_up}\n{given.strip()}")
    except (SyntaxError, ValueError) as error:
        raise CannotCheck(f"a test is not Python: {error}") from None
    return Test(code)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip().splitlines()]

"""The data and its sources, and what was left out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import get_args

from prefdesk.domain.splits.placement import Split
from prefdesk.report.context import ReportContext, day_of
from prefdesk.report.html import Html, facts, note, table, titled
from prefdesk.report.plots import bar
from prefdesk.store.queries.browse import PAGE, Filters, ImportRow, import_rows

_NOT_GIVEN = "(not given)"
_NUMBERED = re.compile(r"-\d{9}(?:-[0-9a-f]{8})?(?=\.jsonl$)")
_ADDED = ("tasks", "trajectories", "judgements")


def data_section(context: ReportContext) -> Iterator[Html]:
    data = context.data
    if not data.sources:
        yield note("The project has no tasks.")
        return
    splits = [split for split in get_args(Split) if data.total(split)]
    columns = ["tasks", "labelled", "trajectories", *splits]
    largest = sorted(data.sources.items(), key=lambda each: (-each[1]["tasks"], each[0]))
    rows = [
        [context.names.source(source) or _NOT_GIVEN, *(f"{counts[x]:,}" for x in columns)]
        for source, counts in largest
    ]
    yield table(["Source", *map(str.capitalize, columns)], rows)
    yield note(
        "A task is a prompt, and a trajectory is one answer to it. A task counts under its first "
        "source. The last columns are the tasks in each split."
    )
    yield facts([("Trajectories", ", ".join(f"{n:,} {x}" for x, n in data.media.most_common()))])
    yield titled("What made the trajectories", _makers(context))
    yield titled("Imports", _imports(context), note("Each counts what it added to the project."))


def _makers(context: ReportContext) -> Html:
    makers = context.data.makers
    if not any(makers):
        return Html()
    rows = [
        [context.names.source(name) or _NOT_GIVEN, f"{number:,}", bar(number, max(makers.values()))]
        for name, number in makers.most_common()
    ]
    return table(["Model or run", "Trajectories", ""], rows, 30)


def _imports(context: ReportContext) -> Html:
    """Those of one name share a row, as do the numbered files of a run."""
    groups: dict[tuple[str, str], list[ImportRow]] = defaultdict(list)
    for offset in count(0, PAGE):
        context.check_cancelled()
        if not (page := import_rows(context.store, Filters(), offset)):
            break
        for each in page:
            state = "replaced" if each.is_replaced else "withdrawn" if each.withdrawn else "in use"
            groups[_NUMBERED.sub("-*", each.file), state].append(each)
    rows = [
        [
            context.names.source(name),
            day_of(imports[0].at),
            f"{len(imports):,}",
            *(f"{sum(getattr(each, added) for each in imports):,}" for added in _ADDED),
            state,
        ]
        for (name, state), imports in reversed(groups.items())
    ]
    return table(["File", "Last read", "Times", "Tasks", "Trajectories", "Labels", "State"], rows)

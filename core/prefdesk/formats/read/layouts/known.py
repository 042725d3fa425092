"""Every layout that is recognised without a mapping. The first that matches a row reads it."""

from collections import Counter
from collections.abc import Sequence

from prefdesk.domain.content import Json
from prefdesk.formats.read.layouts import (
    agent_runs,
    arena,
    chats,
    open_assistant,
    own_table,
    rubric_points,
    trl,
)
from prefdesk.formats.read.layouts.annotation import argilla, mturk, prodigy
from prefdesk.formats.read.layouts.context import Layout
from prefdesk.formats.read.layouts.datasets import known as datasets
from prefdesk.formats.read.layouts.datasets import rollouts
from prefdesk.formats.read.layouts.label_studio import flat_rows, tasks
from prefdesk.formats.read.layouts.logs import api_calls, inspect_samples, spans
from prefdesk.formats.read.layouts.messages import with_chats_read
from prefdesk.formats.read.rubric_book import is_rubric_line
from prefdesk.system.registry import Registry


def _is_exchange(row: Json) -> bool:
    is_rubric = is_rubric_line(row) and not isinstance(row["rubric"], list)
    return is_rubric or "trajectories" in row or ("prompt" in row and "judgements" in row)


EXCHANGE = Layout("exchange format", _is_exchange, lambda row, _: [with_chats_read(row)])
OWN_LAYOUTS = (own_table.LAYOUT, EXCHANGE)
# These give no meaning of their own to a flag in a list's objects, as annotation tools' exports do.
PLAIN_ROWS = (trl.PREFERENCE, *trl.LAYOUTS, *chats.PAIRS, chats.LOG, arena.LAYOUT, rollouts.LAYOUT)
LOGS = (chats.LOG, *api_calls.LAYOUTS)
# A plugin's come first, since some of these match any row that has a prompt.
LAYOUTS: Registry[Layout] = Registry("layout", built_in=__name__, plugins_first=True)
_BUILT_IN = (
    *OWN_LAYOUTS,
    argilla.ANSWERED,
    flat_rows.LAYOUT,
    mturk.LAYOUT,
    prodigy.LAYOUT,
    *datasets.PAIRS,
    *chats.PAIRS,
    trl.PREFERENCE,
    inspect_samples.LAYOUT,
    spans.LAYOUT,
    *api_calls.LAYOUTS,
    rubric_points.LAYOUT,
    *datasets.LAYOUTS,
    *trl.LAYOUTS,
    arena.LAYOUT,
    *open_assistant.LAYOUTS,
    *agent_runs.LAYOUTS,
    tasks.LAYOUT,
    argilla.LAYOUT,
    *datasets.PROMPTS,
    chats.LOG,
)
_titles: Counter[str] = Counter()  # a tool's several exports share its name
for _layout in _BUILT_IN:
    _titles[_layout.title] += 1
    _number = _titles[_layout.title]
    LAYOUTS.register(_layout.title if _number == 1 else f"{_layout.title} {_number}", _layout)


def known_layout(row: Json) -> Layout | None:
    return next((layout for layout in LAYOUTS.values() if layout.matches(row)), None)


def usual_layout(sample: Sequence[Json], *, is_remembered: bool = False) -> Layout | None:
    """The commonest. One that goes by everyday names gives way to a mapping that is remembered."""
    found = [(row, known_layout(row)) for row in sample]
    counts = Counter(layout for _, layout in found if layout)
    for loose in counts.keys() & datasets.LOOSE:
        rows = [row for row, layout in found if layout in (loose, None)]
        if is_remembered or not datasets.fits_every_row(loose, rows):
            del counts[loose]
    return max(counts, key=counts.__getitem__, default=None)


def nearest_layout(row: Json, usual: Layout | None) -> Layout:
    """For a row that none matches: a prompt alone, or else the one that can say what it lacks."""
    if "chosen" in row or "rejected" in row:
        return trl.PREFERENCE
    if usual and datasets.lacks_only_its_reward(row, usual):
        return usual
    if "prompt" in row:
        is_trl = row.keys() & {"images", "image", "audios", "system"} or usual is trl.PROMPT_ONLY
        return trl.PROMPT_ONLY if is_trl else EXCHANGE
    return usual or EXCHANGE

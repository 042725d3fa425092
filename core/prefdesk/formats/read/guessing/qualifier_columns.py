"""Guessing the columns that change what a vote means: its criterion, and the order on screen."""

import re
from collections import defaultdict
from collections.abc import Sequence

from prefdesk.formats.read.guessing.draft import Doubt, MappingDraft
from prefdesk.formats.read.mapping import screen_order, votes
from prefdesk.formats.read.qualifiers.cells import is_named

_CRITERION = re.compile("(criterion|criteria|metric|aspect|dimension|attribute|axis)(_name)?")
_BY_CRITERION = {"choice", "score", "rank", "order", "verdict", "grade"}


def guess_criterion(draft: MappingDraft, replies: Sequence[str]) -> None:
    """Of a table that has a row for each criterion."""
    sample = draft.sample
    if _BY_CRITERION.isdisjoint(draft.columns):
        return
    judged = [sample.cells(name) for name in (*draft.columns.get("prompt", ()), *replies)]
    for name in [name for name in draft.free if is_named(name, _CRITERION)]:
        if not sample.is_text(name) or not sample.is_name(name):
            continue
        asked = defaultdict(set)
        for criterion, *item in zip(sample.cells(name), *judged, strict=False):
            asked[str(item)].add(criterion)
        # In a file that is sorted by criterion, the first rows all have the same.
        if len(sample.words(name)) == 1 or any(len(some) > 1 for some in asked.values()):
            draft.take("criterion", [name])
            return


def guess_screen_order(draft: MappingDraft, replies: Sequence[str]) -> None:
    """Where the votes say left or right, and another column says which reply stood there."""
    sample = draft.sample
    words = [word for name in draft.columns.get("choice", ()) for word in sample.words(name)]
    if len(replies) != 2 or not any(screen_order.is_by_place(word, replies) for word in words):
        return
    models = [list(map(votes.spelt, sample.cells(n))) for n in draft.columns.get("model", ())]
    for name in filter(screen_order.is_order_name, draft.free):
        is_of_one_judge = "." in name and len(draft.columns["choice"]) > 1
        if is_of_one_judge or sample.is_listed(name):
            continue  # the reading asks about these
        cells = [screen_order.as_order(name, cell) for cell in sample.cells(name)]
        rows = zip(cells, *models, strict=False)
        found = {screen_order.is_swapped(cell, replies, named) for cell, *named in rows}
        is_plain = None not in found and not any(map(screen_order.is_bare_flag, sample.cells(name)))
        if is_plain and sample.values(name):
            draft.take("swapped", [name])
            return
        is_about_sides = screen_order.is_flag_name(name) or re.search("left", name.lower())
        if found != {False} and (None not in found or is_about_sides):
            sentence = (
                f"The column {name!r} may say that {replies[1]} was shown on the left. If the "
                "replies are stored as they were shown, write swapped==false"
            )
            draft.doubts.append(Doubt("swapped", sentence))
            return

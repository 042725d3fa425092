"""Objects that stand for one of a row's several judges or replies, and qualify only its labels."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from prefdesk.domain.content import Json
from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.qualifiers import exclusions
from prefdesk.formats.read.qualifiers.cells import RowCell, describes_a_label
from prefdesk.formats.read.unread.values import Location, replaced

_LABELS = ("choice", "score", "rank", "verdict", "grade", "order")  # fields of a mapping
_ONE_REPLY: Json = {"trajectories": [{}]}
_Part = tuple[Location, str]  # its place if it is in a list, and its path


def split_cells(
    cells: Sequence[RowCell], context: LayoutContext
) -> tuple[Json, list[list[RowCell]]]:
    """The values that are about the whole row by their paths, and the cells of each part."""
    if not any("." in cell.path for cell in cells):
        return {cell.path: cell.value for cell in cells}, []
    labelled = _label_columns(context)
    several = {cell.path.rpartition(".")[0] for cell in cells if 1 in cell.location}
    whole: Json = {}
    parts: dict[_Part, list[RowCell]] = defaultdict(list)
    for cell in cells:
        if part := _part_of(cell, labelled, several):
            parts[part].append(cell)
        else:
            whole[cell.path] = cell.value
    return whole, list(parts.values())


def without_excluded_parts(
    row: Json, parts: Sequence[Sequence[RowCell]], context: LayoutContext
) -> Json:
    """A copy of the row, without the labels of each part that says that it does not count."""
    labelled = _label_columns(context) or ("reward",)
    judged = {*context.given.columns.get("choice", ()), *context.given.columns.get("by", ())}
    for cells in parts:
        values = {cell.path: cell.value for cell in cells}
        exclusion = exclusions.exclusion_in(values, exclusions.excluding(values, context), context)
        labels = [
            cell
            for cell in cells
            if plain_name(cell.path) in labelled or cell.path.rpartition(".")[2] in labelled
        ]
        if not exclusion or all(votes.is_absent(votes.spelt(cell.value)) for cell in labels):
            continue
        if judged & values.keys() or exclusion.covers(_ONE_REPLY, _as_judged(labels, context)):
            exclusion.report(context)
            for cell in labels:
                row = replaced(row, cell.location, None)
    return row


def _as_judged(labels: Sequence[RowCell], context: LayoutContext) -> list[Json]:
    """As much of the judgements that a reply's cells will give as an exclusion looks at."""
    if not _label_columns(context):
        return [{"origin": "script"}]
    thumbs = [cell for cell in labels if cell.path in context.given.columns.get("verdict", ())]
    return [{"verdict": votes.plain_verdict(votes.spelt(cell.value))} for cell in thumbs]


def _label_columns(context: LayoutContext) -> tuple[str, ...]:
    columns = context.given.columns
    given = (name for field in _LABELS for name in columns.get(field, ()))
    return tuple(plain_name(name) for some in given for name in some.split(","))


def _part_of(cell: RowCell, labelled: tuple[str, ...], several: set[str]) -> _Part | None:
    """`several` are the paths of the lists that have more than one item."""
    places = [depth for depth, key in enumerate(cell.location) if isinstance(key, int)]
    if places:
        item = cell.location[: places[0] + 1]
        holder = ".".join(map(str, item[:-1]))
        if holder in several or not describes_a_label(holder):
            return item, holder
    holder = _holder_of_a_part(cell.path, labelled)
    return ((), holder) if holder else None


@lru_cache(maxsize=4096)
def _holder_of_a_part(path: str, labelled: tuple[str, ...]) -> str:
    """An object that is named after a side, or holds some of the mapped labels and not all."""
    keys = path.split(".")
    for depth in range(1, len(keys)):
        holder = ".".join(keys[:depth])
        inside = [name.startswith(f"{plain_name(holder)}.") for name in labelled]
        is_sided = names.any_side_of(keys[depth - 1]) or keys[depth - 1] in ("chosen", "rejected")
        holds_all = bool(inside) and all(inside)
        if not holds_all and (any(inside) or is_sided):
            return holder
    return ""

"""The rules that say how a new reading of a file relates to an earlier one."""

from enum import Enum, auto

from prefdesk.formats.read.mapping.column_map import JUDGEMENTS, REPLIES
from prefdesk.formats.read.rereading.signature import ReadingSignature
from prefdesk.store.corrections.readings import ReadingDifference

_COMPARING = ("choice", "score", "rank", "order")
_MUCH_OVERLAP = 0.5


class ReadingRelation(Enum):
    """How a new import of a file relates to an earlier import of it."""

    SAME = auto()  # the new one has all that the earlier one brought
    ADDS = auto()  # it reads another judge's column, or other replies
    DIFFERS = auto()  # probably other data, or other labels. Both stand, and the report says so
    UNCLEAR = auto()  # only the user knows
    CORRECTS = auto()


def of_same_content(
    old: ReadingSignature, new: ReadingSignature, difference: ReadingDifference
) -> ReadingRelation:
    """For a file that has not changed."""
    if old.is_read_like(new):  # by another release, or with another config or media beside it
        if difference.drops_items:
            return ReadingRelation.UNCLEAR
        return ReadingRelation.CORRECTS if difference.dropped_judgements else ReadingRelation.SAME
    if relation := _of_other_columns(old, new, difference):
        return relation
    return _unless_mapping_is_omitted(old, new)


def of_changed_content(
    old: ReadingSignature, new: ReadingSignature, difference: ReadingDifference
) -> ReadingRelation:
    """For a file that was edited, or whose path now holds other data."""
    if not difference.drops_anything:
        return ReadingRelation.SAME
    if old.join and new.join and old.join != new.join:
        return ReadingRelation.ADDS
    old_judges, new_judges = difference.judges
    if old.is_read_like(new) or name_other_judges(difference):
        return ReadingRelation.DIFFERS
    if difference.drops_items or not old_judges <= new_judges:
        return ReadingRelation.UNCLEAR if shares_items(difference) else ReadingRelation.DIFFERS
    return _of_other_columns(old, new, difference) or _unless_mapping_is_omitted(old, new)


def of_other_part(
    old: ReadingSignature, new: ReadingSignature, difference: ReadingDifference
) -> ReadingRelation:
    """For two parts of a data set, of which one may hold the other, as a subset holds a split."""
    if old.is_read_like(new) or name_other_judges(difference) or not difference.drops_anything:
        return ReadingRelation.ADDS
    is_much = difference.reply_overlap >= _MUCH_OVERLAP
    return ReadingRelation.UNCLEAR if is_much else ReadingRelation.ADDS


def of_file_in_folder(
    old: ReadingSignature, new: ReadingSignature, in_file: ReadingDifference
) -> ReadingRelation:
    """For a file of a folder that was imported whole. `in_file` compares the file with the folder.

    The folder's signature has the columns of all its files, so this file's may be only some.
    """
    if name_other_judges(in_file) or not shares_items(in_file):
        return ReadingRelation.ADDS
    has_no_others = all(set(some) <= old.columns_of([key]) for key, some in new.columns.items())
    is_within = has_no_others and old.settings == new.settings
    if not in_file.drops_anything and (is_within or not new.is_told):
        return ReadingRelation.SAME
    is_alike = old.is_read_like(new) or not (old.is_told or new.is_told)
    return ReadingRelation.ADDS if is_alike else ReadingRelation.UNCLEAR


def shares_items(difference: ReadingDifference) -> bool:
    """Whether the two may be readings of the same rows."""
    overlap = max(difference.reply_overlap, difference.prompt_overlap)
    return difference.task_overlap > 0 or overlap > _MUCH_OVERLAP


def name_other_judges(difference: ReadingDifference) -> bool:
    old, new = difference.judges
    return bool(old and new) and "" not in old | new and old.isdisjoint(new)


def of_unsigned(
    new: ReadingSignature, difference: ReadingDifference, *, is_modified_since: bool
) -> ReadingRelation:
    """For an import by a release that recorded only the file's name, and may have misread it."""
    if not difference.drops_anything:
        return ReadingRelation.UNCLEAR if difference.renames_models else ReadingRelation.SAME
    if not difference.drops_items:
        old_judges, new_judges = difference.judges
        old_origins, new_origins = difference.origins
        keeps_origins = old_origins <= new_origins | {"unknown"} or "origin" in new.columns
        if keeps_origins and difference.has_same_votes:
            return ReadingRelation.CORRECTS
        if "" not in old_judges | new_judges and old_judges.isdisjoint(new_judges):
            return ReadingRelation.ADDS
        return ReadingRelation.UNCLEAR
    # A newer file with the same prompts and other replies is most likely a new batch.
    is_new_batch = is_modified_since and difference.task_overlap >= _MUCH_OVERLAP
    shares_prompts = not is_new_batch and difference.prompt_overlap >= _MUCH_OVERLAP
    if shares_prompts or difference.reply_overlap >= _MUCH_OVERLAP:
        return ReadingRelation.UNCLEAR
    return ReadingRelation.DIFFERS


def _unless_mapping_is_omitted(old: ReadingSignature, new: ReadingSignature) -> ReadingRelation:
    """Leaving out the options that a file was imported with may be a slip."""
    return ReadingRelation.UNCLEAR if old.is_told and not new.is_told else ReadingRelation.CORRECTS


def _of_other_columns(
    old: ReadingSignature, new: ReadingSignature, difference: ReadingDifference
) -> ReadingRelation | None:
    """None unless the two take their replies, or their votes, from wholly different columns."""

    def are_apart(one: set[str], other: set[str]) -> bool:
        return bool(one and other) and one.isdisjoint(other)

    def differ_in(*fields: str) -> bool:
        return any(are_apart(old.columns_of([each]), new.columns_of([each])) for each in fields)

    if not difference.drops_anything and old.vote_columns <= new.vote_columns:
        return None
    if are_apart(old.columns_of(REPLIES), new.columns_of(REPLIES)):
        return ReadingRelation.ADDS if differ_in("model") else ReadingRelation.UNCLEAR
    if not are_apart(old.vote_columns, new.vote_columns) or difference.drops_items:
        return None
    old_judges, new_judges = difference.judges
    if differ_in("origin") or (differ_in("by") and old_judges != new_judges):
        return ReadingRelation.ADDS
    is_other_kind = _kinds(old).isdisjoint(_kinds(new))
    return ReadingRelation.DIFFERS if is_other_kind else ReadingRelation.UNCLEAR


def _kinds(signature: ReadingSignature) -> set[str]:
    """Of its judgements. Grades are left out, since each column is a criterion of its own."""
    fields = signature.fields_among(JUDGEMENTS) - {"grade"}
    return {"choice" if field in _COMPARING else field for field in fields}

"""Settling an import with the earlier imports of its file: replacing them, or asking."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from prefdesk.domain.content import content_id
from prefdesk.errors import PrefdeskError
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.rereading import relation
from prefdesk.formats.read.rereading.earlier import EarlierImport, earlier_imports
from prefdesk.formats.read.rereading.relation import ReadingRelation
from prefdesk.formats.read.rereading.signature import READING, ReadingSignature, part_hash, sign
from prefdesk.formats.read.sources.finding import Finder
from prefdesk.store.corrections.origins import OriginCorrection, corrections_of, repeat_corrections
from prefdesk.store.corrections.readings import ReadingDifference, work_at_stake
from prefdesk.store.import_paths import SUPERSEDES
from prefdesk.store.staged_import import StagedImport
from prefdesk.store.store import Store
from prefdesk.store.withdrawals import add_withdrawal
from prefdesk.system.progress import CancelCheck
from prefdesk.system.settings import default_annotator
from prefdesk.system.wording import as_typed, count

_CHOICE = "Give --earlier replace to withdraw the earlier import, or --earlier keep to have both"
_CHOICE_BESIDE_A_FOLDER = (
    "To have both, give --earlier keep. To correct the folder's reading, import the folder again "
    "with these options, or withdraw it and import its files one by one: {}"
)
_MOST_NAMED = 3


class EarlierReadingStands(PrefdeskError):
    """The user must say whether this import replaces an earlier one of the same file."""

    def __init__(self, reason: str, withdrawing: str = "") -> None:
        """`withdrawing` is the command for a folder's import, which one file cannot replace."""
        choice = _CHOICE_BESIDE_A_FOLDER.format(withdrawing) if withdrawing else _CHOICE
        super().__init__(f"{reason} Nothing was changed. {choice}")
        self.reason = reason
        self.can_replace = not withdrawing


class NeedsSalt(Exception):
    """The file must be read again, with this in the ids of its unnamed votes."""

    def __init__(self, salt: str) -> None:
        self.salt = salt


class Rereading:
    """Compares an import with the earlier ones of its file.

    One import of a file. Make it while holding `import_lock`.
    """

    def __init__(
        self,
        store: Store,
        path: Path,
        content: str,
        options: ReadOptions,
        check_cancelled: CancelCheck,
    ) -> None:
        self._store = store
        self._path = path
        self._options = options
        self._check_cancelled = check_cancelled
        self._content = content
        self._earlier = list(earlier_imports(store, path, content))
        self.replaced: list[EarlierImport] = []
        self.confirmed: list[EarlierImport] = []  # unsigned ones that turned out to be of this file
        self.notes: list[str] = []
        self.has_id_clash = False  # it gives other judgements the ids that an earlier reading gave

    @property
    def has_earlier(self) -> bool:
        return bool(self._earlier)

    def replaceable(self) -> list[int]:
        """The numbers of the imports whose judgement ids this one may use again."""
        if self._options.earlier == "keep":
            return []
        own = [old for old in self._earlier if old.place != "around"]
        if self._options.earlier == "replace":
            return [old.number for old in own]
        return [old.number for old in own if old.signature is None or self._is_unchanged(old)]

    def settle(
        self, staged: StagedImport, mappings: Iterable[ColumnMap], salt: str, *, may_need_salt: bool
    ) -> None:
        """Call it once all is added. Raises `EarlierReadingStands` or `NeedsSalt`."""
        new = sign(self._content, self._options, mappings)
        relations = {n: self._relation(old, new, staged) for n, old in enumerate(self._earlier)}
        repeats = [
            n for n, old in enumerate(self._earlier) if self._is_repeat(old, new, relations[n])
        ]
        if repeats and self._options.earlier != "replace":
            # Whatever else stands beside an import like this one was kept on purpose.
            relations = {
                n: each if n in repeats else ReadingRelation.ADDS for n, each in relations.items()
            }

        def having(*wanted: ReadingRelation) -> list[EarlierImport]:
            return [self._earlier[n] for n, each in relations.items() if each in wanted]

        if self._options.earlier != "keep":
            self._refuse_part_of_a_folder(having(ReadingRelation.UNCLEAR))
        self.replaced = self._to_replace(having, new)
        kept = [old for old in self._earlier if old not in self.replaced]
        needed = self._salt(new, kept, staged) if may_need_salt else salt
        if needed != salt:
            raise NeedsSalt(needed)
        if self._options.earlier is None:
            self._ask_if_needed(having(ReadingRelation.UNCLEAR), new, staged)
            if staged.added.total():
                self.notes += map(_both_stand, having(ReadingRelation.DIFFERS)[-_MOST_NAMED:])
        if not staged.added.total():
            self.confirmed = [old for old in having(ReadingRelation.SAME) if not old.signature]
        staged.describe(READING, new.model_copy(update={"salt": salt}).dump())
        self._record(staged, new, [self._earlier[n] for n in repeats])

    def _refuse_part_of_a_folder(self, unclear: Sequence[EarlierImport]) -> None:
        """An import is withdrawn whole, so replacing a folder's would lose its other files."""
        for old in (old for old in unclear if old.place == "around"):
            raise EarlierReadingStands(
                f"The import {old.words} read its folder in another way, and still stands. "
                "One file cannot replace it.",
                self._withdrawing(old),
            )

    def _to_replace(
        self, having: Callable[..., list[EarlierImport]], new: ReadingSignature
    ) -> list[EarlierImport]:
        kinds = ReadingRelation
        if self._options.earlier is None:
            return having(kinds.CORRECTS)
        if self._options.earlier == "keep":
            return []
        others = having(kinds.ADDS)
        found = having(kinds.CORRECTS, kinds.UNCLEAR, kinds.DIFFERS) or [
            old for old in others if self._has_same_part(old.signature, new)
        ]
        return [old for old in found if old.place != "around"]

    def _relation(
        self, old: EarlierImport, new: ReadingSignature, staged: StagedImport
    ) -> ReadingRelation:
        difference = ReadingDifference(
            self._store.db, old.number, staged.record, self._check_cancelled
        )
        if old.place == "around":
            if old.signature is None or self._options.unlabeled or self._is_other_sheet(new):
                return ReadingRelation.ADDS
            in_file = ReadingDifference(
                self._store.db, staged.record, old.number, self._check_cancelled
            )
            return relation.of_file_in_folder(old.signature, new, in_file)
        if old.signature is None:
            return relation.of_unsigned(new, difference, is_modified_since=self._is_newer(old))
        if not self._has_same_part(old.signature, new):
            if self._default_sheet:
                return ReadingRelation.ADDS
            if old.signature.part and new.part:
                return relation.of_other_part(old.signature, new, difference)
            return relation.of_changed_content(old.signature, new, difference)  # a split, and all
        if not self._is_unchanged(old):
            return relation.of_changed_content(old.signature, new, difference)
        is_alike = old.signature.is_read_like(new)
        if is_alike and (self._options.unlabeled or not staged.added.total()):
            return ReadingRelation.SAME
        if old.place == "unknown" and relation.name_other_judges(difference):
            return ReadingRelation.ADDS  # a colleague's equal votes
        found = relation.of_same_content(old.signature, new, difference)
        changes_nothing = not staged.brings_news and not difference.drops_anything
        is_idle = found is ReadingRelation.CORRECTS and changes_nothing
        return ReadingRelation.SAME if is_idle else found

    def _is_repeat(self, old: EarlierImport, new: ReadingSignature, found: ReadingRelation) -> bool:
        """Whether it read this file in the same way."""
        if old.signature is None:
            return found is ReadingRelation.SAME
        is_alike = old.signature.is_read_like(new) and old.signature.join == new.join
        is_own = old.place in ("same", "unknown")
        return is_own and is_alike and self._has_same_part(old.signature, new)

    def _salt(
        self, new: ReadingSignature, kept: Sequence[EarlierImport], staged: StagedImport
    ) -> str:
        """Equal unnamed votes in two columns, sheets or joined files of one file are two votes."""
        if not self._path.is_file():
            return ""

        def has_same_votes(old: ReadingSignature) -> bool:
            has_same_columns = (old.vote_columns, old.join) == (new.vote_columns, new.join)
            return has_same_columns and self._has_same_part(old, new)

        def signatures(imports: Sequence[EarlierImport]) -> list[ReadingSignature]:
            return [old.signature for old in imports if old.signature and old.place != "around"]

        for old in reversed(signatures(self._earlier)):
            if has_same_votes(old):
                return old.salt
        is_apart = any(
            not self._has_same_part(old, new)
            or (old.join and new.join and old.join != new.join)
            or (old.vote_columns and new.vote_columns and not old.vote_columns & new.vote_columns)
            for old in signatures(kept)
        )
        if is_apart and staged.joined["trajectories"]:
            return content_id(new.part, new.join, sorted(new.vote_columns))
        return ""

    def _ask_if_needed(
        self, unclear: Sequence[EarlierImport], new: ReadingSignature, staged: StagedImport
    ) -> None:
        if self.has_id_clash and not self.replaced:
            unclear = unclear or self._earlier
        old = [*self.replaced, *unclear]
        if not old:
            return
        at_stake = work_at_stake(self._store.db, [each.number for each in old], staged.record)
        if not unclear and not at_stake:
            return
        reason = _why_unclear(unclear[-1], new) if unclear else "This reading corrects it."
        sentences = [f"{_listed(old)} still stands.", reason]
        if at_stake:
            sentences.append(
                f"Replacing it would hide {count(at_stake, 'label')} that annotators gave on "
                "what only it brought, until it is restored."
            )
        raise EarlierReadingStands(" ".join(sentences))

    def _record(
        self, staged: StagedImport, new: ReadingSignature, repeats: Sequence[EarlierImport]
    ) -> None:
        """Has the seal withdraw what is replaced, and carry corrections of origin over."""
        same_origin = [
            old.id
            for old in (*repeats, *self.replaced)
            if (old.signature.columns.get("origin") if old.signature else None)
            == new.columns.get("origin")
        ]
        corrections = corrections_of(self._store.db, same_origin)
        if corrections:
            self.notes.append("Its labels keep the origin that was set after the earlier import")
        if self.replaced:
            staged.state(SUPERSEDES, [old.id for old in self.replaced])
            self.notes[:0] = map(self._replaced_note, self.replaced)
        staged.at_seal(partial(self._seal, corrections, staged.record))

    def _seal(self, corrections: Sequence[OriginCorrection], number: int) -> None:
        db = self._store.db
        repeat_corrections(
            db, corrections, db.value("SELECT id FROM records WHERE n = ?", (number,))
        )
        for old in self.replaced:
            add_withdrawal(self._store, "import", old.id, True, default_annotator())

    def _replaced_note(self, old: EarlierImport) -> str:
        return (
            f"It replaces the import {old.words}, which is now withdrawn. "
            f"Browse restores that, and so does: {self._withdrawing(old)} --undo"
        )

    def _withdrawing(self, old: EarlierImport) -> str:
        return as_typed("prefdesk", "withdraw", self._store.folder, "--filter", f"import={old.id}")

    def _is_other_sheet(self, new: ReadingSignature) -> bool:
        """Than the one that a folder's import reads."""
        return bool(new.part and self._default_sheet) and new.part != self._default_sheet

    def _is_unchanged(self, old: EarlierImport) -> bool:
        return old.signature is not None and old.signature.content == self._content

    def _is_newer(self, old: EarlierImport) -> bool:
        with suppress(OSError):
            return self._path.stat().st_mtime > old.at.timestamp()
        return False

    def _has_same_part(self, old: ReadingSignature | None, new: ReadingSignature) -> bool:
        if old is None or old.part == new.part:
            return True
        return not (old.part and new.part) and self._default_sheet == (old.part or new.part)

    @cached_property
    def _default_sheet(self) -> str:
        """The hash of the sheet that is read when none is named. Empty unless it is a workbook."""
        if not self._path.is_file():
            return ""
        finder = Finder(replace(self._options, part=None), Findings(), self._check_cancelled)
        return part_hash(next(iter(finder.sources(self._path)[0].parts), None))


def _listed(imports: Sequence[EarlierImport]) -> str:
    more = len(imports) - 1
    others = f", with {count(more, 'other')}," if more else ""
    return f"The import {imports[-1].words}{others}"


def _why_unclear(old: EarlierImport, new: ReadingSignature) -> str:
    if old.signature is None:
        return (
            "It holds other text or labels for the same items: an older Prefdesk may have misread "
            "this file, or it was another file of that name."
        )
    if old.signature.is_told and not new.is_told:
        return "It was given a mapping, and this import was given none."
    if old.signature.is_read_like(new):
        return "It was given the same options, and read other prompts or replies from the file."
    if (old.signature.content, old.signature.part) != (new.content, new.part):
        return "It read some of the same rows under other options, so this import may correct it."
    return "It read other columns, so this import may correct it, or add other judges or replies."


def _both_stand(old: EarlierImport) -> str:
    text = f"A file of this name was imported before, and that import ({old.words}) still stands"
    if old.signature is None:
        text += ". An older Prefdesk read it, and may have misread it"
    return f"{text}. If this one corrects it, import it again with --earlier replace"

"""The sources of a file, a folder or a data set on the hub."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prefdesk.domain.media_kinds import FOLDER_KINDS
from prefdesk.domain.splits.source_split import SPLIT_WORDS, named_split
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.read.boundary import MediaBoundary
from prefdesk.formats.read.containers.inspect_log import is_packed_log, is_unpacked_log
from prefdesk.formats.read.containers.row import BadPlace
from prefdesk.formats.read.episodes.finding import NUMPY, episode_source, own_folder, sidecars
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.mapping.media import kind_by_ending
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.sources import hub
from prefdesk.formats.read.sources.files import file_source
from prefdesk.formats.read.sources.inspect_logs import unpacked_log_source, without_log_indexes
from prefdesk.formats.read.sources.media_folder import PROMPT_LISTS, media_source
from prefdesk.formats.read.sources.source import Source
from prefdesk.formats.read.sources.splits import (
    DATA_ENDINGS,
    SAVED,
    files_below,
    note_unread,
    split_by_name,
)
from prefdesk.formats.read.sources.strays import stray_files
from prefdesk.store.media import in_counting_order
from prefdesk.store.store import is_project, refuse_database
from prefdesk.system.progress import CancelCheck

_NO_DATA = ("dataset_info.json", "dataset_infos.json", "__macosx", *PROMPT_LISTS)
_ARRAYS = (".npz", ".hdf5", ".h5")  # any other file with a clip's name only describes the clip
_DEEPEST = 12
_STRAY = "Passed over, since they hold no records"
_ONLY_NAMED = "Beside other data files, an .npz file is read only where a row names it"


@contextmanager
def in_file(name: object) -> Iterator[None]:
    """A problem with a file as a whole, which skipping rows would not get past."""
    try:
        yield
    except BadInput as error:
        place = f", {error.place}" if isinstance(error, BadPlace) else ""
        raise PrefdeskError(f"{name}{place}: {error}") from None


def _with_splits(sources: list[Source], given: Path) -> list[Source]:
    """Each with the split that names it, if the import has several or that one is held out."""

    def split_of(source: Source) -> str:
        path = Path(source.name)
        path = path if path.is_relative_to(given) else given
        # The ending of an Inspect log names its format, and no split.
        named = split_by_name(path.with_suffix("") if _is_log(path) else path, given)
        sheet = next(iter(source.parts), "")
        return source.split or SPLIT_WORDS.get(sheet.strip().lower()) or named

    splits = list(map(split_of, sources))
    if len(set(splits)) == 1 and named_split(splits[0]) != "test":
        splits = [""] * len(sources)
    has_train = "train" in map(named_split, splits)
    return [
        replace(source, split=split, comes_with_train=has_train)
        for source, split in zip(sources, splits, strict=True)
    ]


def _is_log(path: Path) -> bool:
    """Whether it is Inspect's. Other tools give its ending to a plain file of their test split."""
    if path.suffix != ".eval":
        return False
    return is_packed_log(path) if path.is_file() else is_unpacked_log(path)


class Finder:
    """Lists the sources under a path, downloading them first if it names the hub."""

    def __init__(
        self, options: ReadOptions, findings: Findings, check_cancelled: CancelCheck
    ) -> None:
        self._options = options
        self._findings = findings
        self._check_cancelled = check_cancelled
        self._boundary: MediaBoundary

    def sources(self, path: Path) -> list[Source]:
        is_on_hub = hub.is_hub_name(path)
        if is_on_hub:
            with in_file(path.as_posix().replace("hf:/", "hf://", 1)):
                path = hub.download(path, self._options.part, self._check_cancelled, self._findings)
        with in_file(path):
            if not path.exists():
                why = os.strerror(errno.ENOENT)
                if len(path.parts) == 2 and not path.suffix and not path.parent.exists():
                    why += f". For a Hugging Face data set, write hf://{path.as_posix()}"
                raise FileNotFoundError(errno.ENOENT, why, str(path))
            if is_project(path):
                raise BadInput("is a Prefdesk project. Export it, and import that file")
            is_open = self._options.outside_media
            self._boundary = MediaBoundary(own_folder(path), self._findings, is_open=is_open)
            if not path.is_dir():
                return _with_splits([self._file(path, self._options)], path)
            media: list[Path] = []
            found = self._folder(path, media, _DEEPEST, is_data_set=is_on_hub)
            found = self._without_strays(found, path, has_media=bool(media))
            if not found and not media:
                raise BadInput("holds no data files, images, clips or recordings")
            found = self._not_named(found) or [
                media_source(path, media, self._findings, self._boundary)
            ]
            return _with_splits(found, path)

    def _without_strays(self, found: list[Source], top: Path, *, has_media: bool) -> list[Source]:
        """If there is nothing else, they are read, so that the refusal shows their fields."""
        strays = stray_files(found, self._options.columns)
        kept = [source for source in found if source.name not in strays]
        if not strays or not (kept or has_media):
            return found
        names = (Path(name).relative_to(top).as_posix() for name in sorted(strays))
        self._findings.note(_STRAY, *names)
        return kept

    def _not_named(self, found: list[Source]) -> list[Source]:
        """Below a file of rows, an .npz is media that its rows name, as in our own exports."""
        homes = {source.folder for source in found if not source.title}
        kept = []
        for source in found:
            if source.title == NUMPY and homes.intersection(Path(source.name).parents):
                self._findings.note(_ONLY_NAMED)
            else:
                kept.append(source)
        return kept

    def _file(self, path: Path, options: ReadOptions) -> Source:
        with in_file(path):
            if not path.is_file():
                raise BadInput("is not a file")
            refuse_database(path)
            if found := episode_source(path, self._findings, self._check_cancelled):
                if own_folder(path) != path.parent:
                    self._boundary.check_links(own_folder(path), self._check_cancelled)
                for sidecar in sidecars(path):
                    self._boundary.check(sidecar)
                return self._whole(found)
            if kind_by_ending(path.name) in FOLDER_KINDS:
                # The user named this very file, even if it is a link.
                found = media_source(path.parent, [path], self._findings, self._boundary)
                return replace(found, boundary=None)
            found = file_source(path, options, self._findings, self._check_cancelled)
            return replace(found, boundary=self._boundary)

    def _found_file(self, path: Path, options: ReadOptions) -> Source:
        """One that the user did not name."""
        self._boundary.check(path)
        return self._file(path, options)

    def _folder(
        self, folder: Path, media: list[Path], depth: int, *, is_data_set: bool = False
    ) -> list[Source]:
        """Adds its images and clips to `media`. Beside data files, they are only referred to."""
        self._check_cancelled()
        with in_file(folder):
            if episodes := episode_source(folder, self._findings, self._check_cancelled):
                self._boundary.check_links(folder, self._check_cancelled)
                return [self._whole(episodes)]
            if is_unpacked_log(folder):
                self._boundary.check_links(folder, self._check_cancelled)
                log = unpacked_log_source(folder, self._findings)
                return [replace(log, boundary=self._boundary)]
            part = self._options.part
            if parts := hub.saved_parts(folder, is_data_set=is_data_set or part is not None):
                self._note_unread(parts, folder)
                return self._parts(hub.chosen_parts(parts, part))
        paths = [p for p in folder.iterdir() if not p.name.startswith((".", "~$"))]
        paths = sorted((p for p in paths if p.name.lower() not in _NO_DATA), key=in_counting_order)
        own = [p for p in paths if kind_by_ending(p.name) in FOLDER_KINDS and p.is_file()]
        media += own
        stems = {path.stem for path in own}
        found = []
        for path in without_log_indexes(paths):
            endings = _ARRAYS if path.stem in stems else DATA_ENDINGS
            if path.is_dir():
                is_open = depth and not path.is_symlink() and not is_project(path)
                found += self._folder(path, media, depth - 1) if is_open else []
            elif path.name.lower().endswith(endings) or _is_log(path):
                found.append(self._found_file(path, self._options))
        return found

    def _whole(self, episodes: Source) -> Source:
        if self._options.part is not None:
            raise BadInput("holds episodes, which have no parts for --part to choose from")
        return episodes

    def _note_unread(self, parts: dict[str, list[Path]], folder: Path) -> None:
        if any((folder / name).is_file() for name in SAVED):
            return  # its other files are caches of the same rows
        named = {
            part: [path.relative_to(folder).as_posix() for path in paths]
            for part, paths in parts.items()
        }
        note_unread(named, self._options.part, files_below(folder), self._findings)

    def _parts(self, parts: dict[str, list[Path]]) -> list[Source]:
        options = replace(self._options, part=None)
        if len(parts) > 1:
            self._findings.note("Read all of these. --part takes one", *parts)
        return [
            replace(self._found_file(path, options), split=name)
            for name, paths in parts.items()
            for path in paths
        ]

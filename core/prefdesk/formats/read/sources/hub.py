"""Downloading a Hugging Face data set: only the files that are read, and never its scripts."""

import re
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from prefdesk.domain.media_kinds import FOLDER_KINDS
from prefdesk.errors import BadInput, Cancelled, describe
from prefdesk.formats.read.episodes.folders import within
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.mapping.media import kind_by_ending
from prefdesk.formats.read.sources import splits
from prefdesk.formats.read.sources.splits import chosen_parts, saved_parts
from prefdesk.formats.read.sources.waiting import waited
from prefdesk.system.progress import CancelCheck
from prefdesk.system.wording import file_size

__all__ = ["chosen_parts", "download", "is_hub_name", "saved_parts"]

_LEROBOT = ("meta/info.json", "meta_data/info.json")
_SIGN_IN = "run `hf auth login`, or set HF_TOKEN"
_ARGILLA = (".argilla/settings.json", "argilla.yaml", "argilla.cfg")
_EXPORTS = (".json", ".csv", ".tsv")
_ANSWER_SECONDS = 30


def is_hub_name(path: Path) -> bool:
    return path.as_posix().startswith("hf:/")


def download(
    path: Path,
    part: str | None,
    check_cancelled: CancelCheck,
    findings: Findings | None = None,
) -> Path:
    """Of hf://OWNER/NAME[@REVISION][/PATH], into the hub's own cache. Gives its place there."""
    from huggingface_hub import parse_hf_uri

    # A path has lost the second slash, and the hub's own addresses name the kind of repository.
    rest = re.sub(r"^hf:/+(datasets/(?=[^/]+/))?", "", path.as_posix())
    with _refusals_explained():
        address = parse_hf_uri(f"hf://datasets/{rest}")
        repository = _Repository(address.id, address.revision, check_cancelled)
        inner = address.path_in_repo
        if inner in repository.sizes:
            return repository.fetch([inner, *_settings([inner], repository.sizes)]) / inner
        start = f"{inner}/" if inner else ""
        names = [name.removeprefix(start) for name in repository.sizes if name.startswith(start)]
        names = [name for name in names if "/." not in f"/{name}"]
        if inner and not names:
            raise BadInput(f"has no file or folder {inner!r}")

        def fetch(wanted: Sequence[str]) -> Path:
            whole = [start + name for name in wanted]
            return repository.fetch([*whole, *_settings(whole, repository.sizes)]) / inner

        return fetch(_needed(names, part, fetch, findings or Findings()))


def _settings(files: Sequence[str], names: Iterable[str]) -> list[str]:
    """Argilla's settings, and Label Studio's config beside its export."""
    homes = {PurePosixPath(name).parent for name in files if name.endswith(_EXPORTS)}
    return [
        name
        for name in names
        if name in _ARGILLA or (name.endswith(".xml") and PurePosixPath(name).parent in homes)
    ]


def _needed(
    names: Sequence[str],
    part: str | None,
    fetch: Callable[[Sequence[str]], Path],
    findings: Findings,
) -> list[str]:
    media = [name for name in names if kind_by_ending(name) in FOLDER_KINDS]
    data = [name for name in names if name.lower().endswith((*splits.DATA_ENDINGS, ".eval"))]
    if any(name in names for name in _LEROBOT):
        if part is not None:
            raise BadInput("holds episodes, which have no parts for --part to choose from")
        return [*data, *(name for name in media if name.startswith(("videos/", "images/")))]
    if any(name in names for name in splits.SAVED):
        folder = fetch([n for n in data if n.endswith((*splits.SAVED, "dataset_info.json"))])
        saved = (saved_parts(folder) or {}).items()
        parts = {key: [p.relative_to(folder).as_posix() for p in paths] for key, paths in saved}
    else:
        has_card = "README.md" in names
        configs = splits.card_configs(fetch(["README.md"]) / "README.md") if has_card else []
        parts = splits.parts_of(configs, names, is_data_set=True)
        if parts:
            splits.note_unread(parts, part, names, findings)
    if parts:
        chosen = [name for files in chosen_parts(parts, part).values() for name in files]
    elif part is not None:
        raise BadInput("has no subsets or splits. For a file or folder in it: hf://OWNER/NAME/PATH")
    elif not data and any(name.endswith(".py") for name in names):
        raise BadInput("is made by a script, which is never run, and has no data files")
    elif not data and not media:
        raise BadInput("holds no data files, images, clips or recordings")
    else:
        chosen = data
    if not data:
        return [*media, *(name for name in names if name.endswith(".txt"))]
    # Rows of text may name the media below them. Parquet and Arrow hold their own.
    homes = {PurePosixPath(name).parent for name in chosen if not name.endswith(splits.COLUMNAR)}
    return chosen + [name for name in media if homes.intersection(PurePosixPath(name).parents)]


class _Repository:
    def __init__(self, name: str, revision: str | None, check_cancelled: CancelCheck) -> None:
        from huggingface_hub import HfApi, RepoFile

        self._name = name
        self._check_cancelled = check_cancelled
        self._ended = threading.Event()
        api = HfApi()
        ask = partial(api.dataset_info, name, revision=revision, timeout=_ANSWER_SECONDS)
        (about,) = waited([ask], check_cancelled, self._ended)
        # Every file comes from one commit, whatever is pushed meanwhile.
        self._commit = about.sha

        def sizes() -> dict[str, int]:
            tree = api.list_repo_tree(name, recursive=True, revision=about.sha, repo_type="dataset")
            return {each.path: each.size for each in tree if isinstance(each, RepoFile)}

        (self.sizes,) = waited([sizes], check_cancelled, self._ended)

    def fetch(self, names: Sequence[str]) -> Path:
        """Gives the data set's folder."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import tqdm

        ended = self._ended
        names = list(dict.fromkeys(names))

        class Unseen(tqdm):
            """A progress bar is the only way into a download that is under way."""

            def __init__(self, *_: Any, **__: Any) -> None:
                super().__init__(disable=True)  # type: ignore[no-untyped-call]

            def update(self, n: float | None = 1) -> None:
                if ended.is_set():
                    raise Cancelled

        for name in names:
            within(Path(), name)
        self._check_room(names)
        get = partial(hf_hub_download, self._name, repo_type="dataset", revision=self._commit)
        jobs = [partial(get, name, tqdm_class=Unseen) for name in names]
        paths = waited(jobs, self._check_cancelled, ended)
        return Path(str(paths[0])).parents[names[0].count("/")]

    def _check_room(self, names: Sequence[str]) -> None:
        from huggingface_hub import constants, try_to_load_from_cache

        cached = partial(try_to_load_from_cache, revision=self._commit, repo_type="dataset")
        size = sum(
            self.sizes.get(n, 0) for n in names if not isinstance(cached(self._name, n), str)
        )
        cache = Path(constants.HF_HUB_CACHE).absolute()
        free = shutil.disk_usage(next(p for p in (cache, *cache.parents) if p.exists())).free
        if size > free:
            raise BadInput(
                f"needs {file_size(size)}, and {cache} has {file_size(free)} free. "
                "--part takes one subset or split, and HF_HOME names another place"
            )


@contextmanager
def _refusals_explained() -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise BadInput(f"is gated. Accept its terms on its page, then {_SIGN_IN}") from None
    except errors.RepositoryNotFoundError:
        raise BadInput(f"is not a data set on the hub. If it is private, {_SIGN_IN}") from None
    except errors.RevisionNotFoundError:
        raise BadInput("has no such branch, tag or commit") from None
    except errors.OfflineModeIsEnabled:
        raise BadInput("cannot be downloaded while HF_HUB_OFFLINE is set") from None
    except (errors.HfUriError, errors.HFValidationError) as error:
        cause = getattr(error, "msg", error)
        raise BadInput(f"should be hf://OWNER/NAME[@REVISION][/PATH]. {cause}") from None
    except Exception as error:
        # The HTTP library, and so the class of its errors, differs between the hub's versions.
        is_network = type(error).__module__.startswith("http")
        if not is_network and not isinstance(error, OSError | RuntimeError | ValueError):
            raise
        cause = " ".join(describe(error).split())
        if "Consistency check failed" in cause or type(error).__name__ == "RemoteProtocolError":
            raise BadInput("its download was cut short. Try again") from None
        if is_network or isinstance(error, errors.LocalEntryNotFoundError):
            raise BadInput(
                f"the hub could not be reached. Is this machine online? {cause:.200}"
            ) from None
        raise BadInput(f"could not be downloaded: {cause:.300}") from None

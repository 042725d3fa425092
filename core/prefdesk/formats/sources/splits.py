"""Which files make up each subset and split of a Hugging Face data set.

A part is named SPLIT, or SUBSET/SPLIT. The default subset's parts come first.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from prefdesk.errors import BadInput, suggest
from prefdesk.formats.episodes.folders import json_file, within
from prefdesk.formats.mapping.media import kind_by_ending
from prefdesk.model.source_split import (
    SPLIT_WORDS,
    loosely_names_test,
    named_split,
    other_words,
    split_words,
)

T = TypeVar("T")

COLUMNAR = (".parquet", ".arrow")
_ROWS = (*COLUMNAR, ".jsonl", ".json", ".ndjson", ".csv", ".tsv", ".gz")
DATA_ENDINGS = (*_ROWS, ".traj", ".xlsx", ".xlsm", ".hdf5", ".h5", ".npz")
SAVED = ("dataset_dict.json", "state.json")
_NO_ROWS = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_OF_OTHERS = ("info.json", "metadata.json", "prompts.json", *SAVED)  # episodes, media, saved sets
_SHARD = re.compile(r"([\w.]+)-\d{5}-of-\d{5}")
_LONGEST_CARD = 10_000_000


def saved_parts(folder: Path) -> dict[str, list[Path]] | None:
    """None for an ordinary folder. A part whose files are absent is empty."""
    if saved := _saved(folder):
        return saved
    parts = parts_of(card_configs(folder / "README.md"), _files(folder))
    return {part: [folder / name for name in names] for part, names in parts.items()} or None


def parts_of(configs: Sequence[dict[str, Any]], names: Iterable[str]) -> dict[str, list[str]]:
    """As the data set's card has them, or else by the files' names."""
    if configs:
        names = list(names)
        if any((parts := _declared_parts(configs, names)).values()):
            return parts
    return _named_parts(names)


def chosen_parts(parts: Mapping[str, list[T]], part: str | None) -> dict[str, list[T]]:
    """All splits of the default subset, or what `part` names: a subset, a split, or both."""
    subsets: dict[str, dict[str, list[T]]] = {}
    for name, files in parts.items():
        subset, _, split = name.rpartition("/")
        subsets.setdefault(subset, {})[split] = files
    usual = next(iter(subsets.values()))
    if part is None or (part == "default" and part not in subsets):
        chosen = usual
    elif part in subsets:
        chosen = subsets[part]
    elif part in parts or part in usual:
        chosen = {part.rpartition("/")[2]: parts[part] if part in parts else usual[part]}
    else:
        known = dict.fromkeys(
            [*usual, *filter(None, subsets), *(parts if subsets.keys() - {""} else ())]
        )
        raise BadInput(f"has no subset or split {part!r}: {suggest(part, known):.600}")
    if absent := [split for split, files in chosen.items() if not files]:
        raise BadInput(
            f"has no data files for its split {absent[0]!r}. With --part, "
            f"{suggest('', (name for name, files in parts.items() if files)):.600}"
        )
    return chosen


def card_configs(card: Path) -> list[dict[str, Any]]:
    """The subsets that the head of a README.md lists, the default first."""
    if not card.is_file():
        return []
    with card.open("rb") as stream:
        text = stream.read(_LONGEST_CARD).decode("utf-8-sig", errors="replace")
    head = re.match(r"\s*---\s*?\n(.*?)\n---", text, re.DOTALL)
    if not head or not re.search("^configs:", head[1], re.MULTILINE):
        return []
    import yaml

    try:
        configs = _listed(yaml.safe_load(head[1])["configs"])
    except (yaml.YAMLError, RecursionError, ValueError, TypeError, KeyError) as error:
        cause = " ".join(str(error).split())
        raise BadInput(f"the head of its README.md is not valid YAML: {cause:.200}") from None
    configs = [config for config in configs if isinstance(config, dict)]
    return sorted(configs, key=lambda c: (not c.get("default"), c.get("config_name") != "default"))


def _declared_parts(
    configs: Sequence[dict[str, Any]], names: Sequence[str]
) -> dict[str, list[str]]:
    parts: dict[str, list[str]] = {}
    names = sorted(name for name in names if _is_rows(name))
    for config in configs:
        subset, start = _word(config.get("config_name"), "default"), config.get("data_dir")
        start = _word(start, "").strip("/") + "/" if start else ""
        prefix = "" if subset == "default" and len(configs) == 1 else f"{subset}/"
        for given in _listed(config.get("data_files")):
            fields = given if isinstance(given, dict) else {"path": given}
            patterns = [start + _word(pattern, "") for pattern in _listed(fields.get("path"))]
            files = parts.setdefault(prefix + _word(fields.get("split"), "train"), [])
            matching = (name for name in names if any(_matches(name, p) for p in patterns))
            files[:] = dict.fromkeys([*files, *matching])
        if not config.get("data_files"):
            own = [name for name in names if name.startswith(start)]
            for name in own:
                split = _split_of(PurePosixPath(name.removeprefix(start))) or "train"
                parts.setdefault(prefix + split, []).append(name)
            if not own:
                parts[prefix + "train"] = []
    return parts


def _named_parts(names: Iterable[str]) -> dict[str, list[str]]:
    """Only where every data file is named for a split, so that none is passed over."""
    splits: dict[str, str] = {}
    media = set()
    for name in names:
        path = PurePosixPath(name)
        if kind_by_ending(name) in ("image", "video"):
            media.add(path.with_suffix(""))
        elif path.name in _OF_OTHERS:
            return {}
        elif name.lower().endswith(DATA_ENDINGS) and path.name not in _NO_ROWS:
            if not (split := _is_rows(name) and _split_of(path)):
                return {}
            splits[name] = split
    if any(PurePosixPath(name).with_suffix("") in media for name in splits):
        return {}  # they describe the images
    parts: dict[str, list[str]] = {}
    for name in sorted(splits, key=lambda name: (splits[name] != "train", splits[name], name)):
        parts.setdefault(splits[name], []).append(name)
        top, _, rest = name.partition("/")
        if rest and top != "data" and top.lower() not in SPLIT_WORDS:
            parts.setdefault(f"{top}/{splits[name]}", []).append(name)
    return parts


def _split_of(path: PurePosixPath) -> str:
    if (shard := _SHARD.match(path.name)) and shard[1] != "data":
        return shard[1]
    for step in reversed(path.parts):
        if words := split_words(step):
            return words[0]
    return ""


def split_by_name(path: Path, given: Path) -> str:
    """The split that names a file or a folder of episodes, at or below the path that was `given`.

    Folders from `given` upwards often have such names by chance, as `~/dev` has. So `given` counts
    by its whole name, and the others only beside their train split.
    """
    top = given if given.is_dir() else given.parent
    own = [step for step in (path, *path.parents) if top in step.parents]
    for step in own if path.suffix != ".traj" else ():  # which is named for a repository
        if named_split(step.name):
            return split_words(step.name)[0]
        if loosely_names_test(step.name) and has_train_beside(step):
            return "test"
    top = top.resolve()
    if given.is_dir() and top.name.lower() in SPLIT_WORDS:
        return SPLIT_WORDS[top.name.lower()]
    for folder in (top, *top.parents):
        is_named = named_split(folder.name) or loosely_names_test(folder.name)
        if is_named and has_train_beside(folder):
            return next(iter(split_words(folder.name)), "test")
    return ""


def has_train_beside(path: Path) -> bool:
    """Whether its folder has a train split that is named like it: `a_train` for `a_test`."""
    try:
        names = [each.stem for each in path.parent.iterdir() if each.is_dir() == path.is_dir()]
    except OSError:
        return False
    rest = other_words(path.stem)
    return any(named_split(name) == "train" and other_words(name) == rest for name in names)


def _saved(folder: Path) -> dict[str, list[Path]] | None:
    """As `save_to_disk` writes it. Its other Arrow files are caches of the same rows."""
    splits = _listed(json_file(folder / "dataset_dict.json").get("splits"))
    if splits:
        return {str(split): _shards(within(folder, str(split))) for split in splits}
    if not (folder / "dataset_info.json").is_file() or not (shards := _shards(folder)):
        return None
    return {_word(json_file(folder / "state.json").get("_split"), "train"): shards}


def _shards(folder: Path) -> list[Path]:
    listed = _listed(json_file(folder / "state.json").get("_data_files"))
    return [within(folder, str(each.get("filename"))) for each in listed if isinstance(each, dict)]


def _files(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        start = Path(parent).relative_to(folder)
        yield from ((start / name).as_posix() for name in files if not name.startswith("."))


def _is_rows(name: str) -> bool:
    return name.lower().endswith(_ROWS) and name.rpartition("/")[2] not in _NO_ROWS


def _matches(name: str, pattern: str) -> bool:
    """As in a shell, `*` stays within a folder, and `**` does not."""
    steps, places = name.split("/"), {0}
    for wanted in PurePosixPath(pattern).parts:
        if wanted.startswith("**") and places:
            places = set(range(min(places), len(steps) + 1))
        if wanted != "**":
            places = {n + 1 for n in places if n < len(steps) and fnmatchcase(steps[n], wanted)}
    return len(steps) in places


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _word(value: Any, otherwise: str) -> str:
    return str(value) if isinstance(value, str | int | float) else otherwise

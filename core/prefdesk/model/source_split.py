"""A source's own split, as its files, folders and columns name it."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from prefdesk.model.content import Json

# A source's validation split is held out as its test split is.
SourceSplit = Literal["train", "test"]

SPLIT_WORDS = {
    "train": "train", "training": "train", "trainset": "train",
    "validation": "validation", "valid": "validation", "val": "validation", "dev": "validation",
    "devset": "validation", "valset": "validation",
    "test": "test", "testing": "test", "testset": "test", "testmini": "test", "devtest": "test",
    "eval": "test", "evaluation": "test", "holdout": "test", "heldout": "test",
}  # fmt: skip
_COLUMN = re.compile(r"(data_?|dataset_?|original_?|source_?)?(split|subset|partition|set)(_name)?")
_MASKS = "masks"  # the lists that a robomimic demonstration is in
# A field's JSON text holds one of these if the field can name a split.
COLUMN_ENDINGS = ("split", "partition", 'set"', "set_name", _MASKS)


def split_words(name: str) -> list[str]:
    """The splits that a name mentions, by their usual names: `gsm8k_dev-2` gives `validation`."""
    name = unicodedata.normalize("NFKC", name)
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]


@lru_cache(maxsize=256)
def named_split(name: str) -> SourceSplit | None:
    """None for a name that mentions no split, or both kinds, as `train_val` does."""
    kinds = {word == "train" for word in split_words(name)}
    if len(kinds) != 1:
        return None
    return "train" if True in kinds else "test"


def source_split(details: Json) -> SourceSplit | None:
    """What one line's metadata says. Of two columns that disagree, the held-out one counts."""
    found = {named_split(name) for name in _names(details.get("meta") or {}, nested=True)}
    return "test" if "test" in found else "train" if "train" in found else None


def _names(fields: Json, *, nested: bool) -> Iterator[str]:
    for key, value in fields.items():
        if isinstance(value, str) and _is_split_column(key):
            yield value
        elif key == _MASKS and isinstance(value, list):
            yield from (mask for mask in value if isinstance(mask, str))
        elif nested and isinstance(value, dict):  # such as verl's `extra_info`
            yield from _names(value, nested=False)


@lru_cache(maxsize=1024)
def _is_split_column(key: str) -> bool:
    return bool(_COLUMN.fullmatch(re.sub(r"[\s_-]+", "_", key.lower()).strip("_")))

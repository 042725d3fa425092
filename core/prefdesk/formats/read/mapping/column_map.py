"""Which columns hold which fields, and what their values mean: `--map` and `--values`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, get_args

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Origin
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.task import StatedSplit
from prefdesk.errors import BadInput, PrefdeskError, suggest
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.mapping.columns import CONSTANT, Column, column_names, find_columns
from prefdesk.formats.read.mapping.votes import MEANINGS, spelt
from prefdesk.system.wording import as_typed

OF_TASK = {
    "prompt": "Prompt",
    "system": "System prompt",
    "prompt_image": "Prompt's image",
    "prompt_audio": "Prompt's audio",
    "tools": "Tools",
    "reference": "Reference answer",
    "source": "Source",
    "group": "Group",
}
# The fields that put files in a prompt, each with the column that known layouts have for those.
PROMPT_FILES = {"prompt_image": "images", "prompt_audio": "audios"}
# These apply to any layout, so they have no say in choosing one.
OF_ANY_LAYOUT = {"passage": "Passage in the prompt", "split": "Split", "meta": "Only metadata"}
REPLIES = {
    "chosen": "Chosen reply",
    "rejected": "Rejected reply",
    "a": "Reply A",
    "b": "Reply B",
    "reply": "Reply",
    "steps": "Steps of a reply",
}
OF_REPLY = {"model": "Model", "medium": "Medium", "swapped": "Sides swapped"}
JUDGEMENTS = {
    "choice": "Vote",
    "score": "Score, higher wins",
    "rank": "Rank, lower wins",
    "verdict": "Thumb",
    "grade": "Grade",
    "order": "Replies, best first",
    "criterion": "Criterion of the row",
    "mistake": "First wrong step",
    "start": "Start of a fault",
    "end": "End of a fault",
    "tag": "Tag of a fault",
    "correction": "Corrected reply",
}
OF_JUDGEMENT = {"by": "Judge", "origin": "Origin", "note": "Note", "at": "Time"}
OF_JUDGEMENT |= {"seconds": "Seconds spent", "about": "Metadata of a judgement"}
# Each with its title in the window.
FIELDS = OF_TASK | OF_ANY_LAYOUT | REPLIES | OF_REPLY | JUDGEMENTS | OF_JUDGEMENT
SEVERAL: tuple[str, ...] = (
    "prompt",
    "prompt_image",
    "prompt_audio",
    "reply",
    "model",
    *list(JUDGEMENTS)[:5],
    *OF_JUDGEMENT,
)
SEVERAL += ("passage", "meta", "swapped")
# These need no second `=` to be taken for a value.
_WORDS = {
    "origin": get_args(Origin),
    "medium": ("text", *MEDIA_KINDS),
    "split": get_args(StatedSplit),
}

TO_FILL_IN = "?"  # in advice, for a column or a meaning that only the user knows

Found = dict[str, list[Column]]


@dataclass(frozen=True)
class ColumnMap:
    """A mapping from fields to a file's columns, and from its values to their meanings."""

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    # The values that a user gave, as opposed to those of a data set's own definition.
    typed: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, columns: Mapping[str, str | Sequence[str]], values: Mapping[str, str]) -> Self:
        """From what a user gave."""
        for name in columns:
            if name not in FIELDS:
                raise PrefdeskError(f"--map: unknown field {name!r}: {suggest(name, FIELDS)}")
        meanings = {spelt(value): spelt(meaning) for value, meaning in values.items()}
        for value, meaning in meanings.items():
            if meaning == TO_FILL_IN:
                raise PrefdeskError(
                    f"--values: replace the {TO_FILL_IN} with what {value!r} means: "
                    f"{', '.join(MEANINGS)}"
                )
            if meaning not in MEANINGS:
                raise PrefdeskError(f"--values: unknown {meaning!r}: {suggest(meaning, MEANINGS)}")
        lists = {k: (v,) if isinstance(v, str) else tuple(v) for k, v in columns.items() if v}
        return cls(lists, meanings, frozenset(meanings))

    @property
    def names_replies(self) -> bool:
        return bool(self.columns.keys() & REPLIES)

    def without(self, *names: str) -> "ColumnMap":
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in names})

    def unmapped(self, columns: Iterable[str]) -> list[str]:
        """Those of a file's columns that it gives to no field."""
        mapped = {plain_name(name) for some in self.columns.values() for name in some}
        return [name for name in columns if plain_name(name) not in mapped]

    def over(self, other: "ColumnMap") -> "ColumnMap":
        """The other one, but for the fields and the columns that this one names."""
        taken = {name for names in self.columns.values() for name in names}
        kept = {k: [name for name in v if name not in taken] for k, v in other.columns.items()}
        columns = {k: tuple(v) for k, v in kept.items() if v} | dict(self.columns)
        return ColumnMap(columns, {**other.values, **self.values}, self.typed | other.typed)

    def find(self, sample: Sequence[Json], rows: Callable[[], Iterable[Json]]) -> Found:
        """All `rows` are looked at only for a column that the sample lacks."""
        found: Found = {}
        for key, names in self.columns.items():
            for name in names:
                some = find_columns(name, sample) or _constants(key, name)
                some = some or next(filter(None, (find_columns(name, [r]) for r in rows())), [])
                if not some and name == TO_FILL_IN:
                    raise BadInput(f"--map: replace the {TO_FILL_IN} with the column for {key}")
                if not some:
                    may_be_fixed = key in ("by", "source")
                    hint = f". For a fixed value, write {key}=={name}" if may_be_fixed else ""
                    known = suggest(name, column_names(sample))
                    raise BadInput(f"has no column {name!r} for {key}: {known:.400}{hint}")
                found.setdefault(key, []).extend(some)
            if len(found[key]) > 1 and key not in SEVERAL:
                raise BadInput(f"--map: {key!r} takes one column")
        return found

    def check_complete(self) -> None:
        given = self.columns.keys()
        for one, other in (("a", "b"), ("chosen", "rejected"), ("start", "end")):
            if (one in given) != (other in given):
                raise BadInput(f"--map: {one!r} and {other!r} are both needed")
        if len(given & {"a", "chosen", "reply", "steps"}) > 1:
            raise BadInput(
                "--map: give one of 'a' and 'b', 'chosen' and 'rejected', 'reply', or 'steps'"
            )
        if "mistake" in given and not given & {"steps", "reply"}:
            raise BadInput("--map: 'mistake' needs 'steps'")

    def as_options(self) -> str:
        """As it is typed."""
        words = [f"--map {as_typed(f'{k}={n}')}" for k, v in self.columns.items() for n in v]
        values = ",".join(f"{value}={meaning}" for value, meaning in self.values.items())
        if values:
            words.append(f"--values {as_typed(values)}")
        return " ".join(words)


def _constants(key: str, name: str) -> list[Column]:
    words = [word.strip() for word in name.split(",")]
    is_plain = all(word in _WORDS.get(key, ()) for word in words)
    return [Column(CONSTANT + word) for word in words] if is_plain else []

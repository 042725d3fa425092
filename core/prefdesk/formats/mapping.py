"""Any layout with a pair on each row, read by naming its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from prefdesk.errors import BadInput, PrefdeskError, suggest
from prefdesk.formats.trl import preference_line, reply
from prefdesk.model.content import Json, to_json

_OF_TASK = ("prompt", "reference", "source", "group")
_OF_JUDGEMENT = ("by", "origin", "note")
FIELDS = (*_OF_TASK, "chosen", "rejected", "a", "b", "choice", *_OF_JUDGEMENT)
CHOICES = ("a", "b", "tie", "both_bad")


@dataclass(frozen=True)
class ColumnMap:
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in FIELDS:
                raise PrefdeskError(f"--map: unknown field {name!r}: {suggest(name, FIELDS)}")
        for choice in self.values.values():
            if choice not in CHOICES:
                raise PrefdeskError(f"--values: unknown {choice!r}: {suggest(choice, CHOICES)}")
        given = self.columns.keys()
        if given & {"a", "b", "choice"} and not given >= {"a", "b"}:
            raise PrefdeskError("--map: 'a' and 'b' are both needed")
        if "a" in given and given & {"chosen", "rejected"}:
            raise PrefdeskError("--map: give either 'a' and 'b', or 'chosen' and 'rejected'")
        if self.values and "choice" not in given:
            raise PrefdeskError("--values needs --map choice=COLUMN")

    def line(self, row: Json) -> Json:
        for name, column in self.columns.items():
            if column not in row:
                raise BadInput(f"has no column {column!r} for {name}: {suggest(column, row)}")
        fields = {k: v for k, v in row.items() if k not in self.columns.values()}
        fields |= {name: row[column] for name, column in self.columns.items()}
        fields = {
            name: value for name, value in fields.items() if value is not None or name == "prompt"
        }
        for name in fields.keys() & {"prompt", "chosen", "rejected", "a", "b"}:
            if isinstance(fields[name], int | float):  # a reply of `true` or `42`, left unquoted
                fields[name] = to_json(fields[name])
        about = {name: fields.pop(name, "") for name in _OF_JUDGEMENT if name in self.columns}
        if "a" in self.columns:
            fields = self._pair_line(fields)
        elif fields.keys() & {"chosen", "rejected"}:
            fields = preference_line(fields)
        for judgement in fields.get("judgements", []) if about else []:
            if isinstance(judgement, dict):
                judgement.update({name: value for name, value in about.items() if value != ""})
        return fields

    def _pair_line(self, fields: Json) -> Json:
        for side in "ab":
            if side not in fields:
                raise BadInput(f"column {self.columns[side]!r} is null")
        trajectories = [reply(side, fields.pop(side)) for side in "ab"]
        vote = fields.pop("choice", "") if "choice" in self.columns else ""
        judgements = []
        if vote != "":
            choice = self._choice(vote)
            judgements.append({"kind": "preference", "a": "a", "b": "b", "choice": choice})
        return fields | {"trajectories": trajectories, "judgements": judgements}

    def _choice(self, vote: Any) -> str:
        whole = isinstance(vote, float) and vote.is_integer()
        word = str(int(vote) if whole else vote).strip().lower()
        meanings = {choice: choice for choice in CHOICES}
        meanings |= {self.columns[side].lower(): side for side in "ab"}
        meanings |= {value.strip().lower(): choice for value, choice in self.values.items()}
        if word not in meanings:
            raise BadInput(
                f"column {self.columns['choice']!r} holds {vote!r:.60}, whose meaning is not "
                "plain. Give it with --values, as in --values 1=a,2=b,0=tie"
            )
        return meanings[word]

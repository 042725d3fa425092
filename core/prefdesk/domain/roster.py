"""Who is on a project's team."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from prefdesk.domain.content import Json
from prefdesk.domain.value import Name, Number, Value, typed_name
from prefdesk.errors import BadInput

MAX_SHARE = 1000
_SETTING = "member "  # a key for each, so that two leads' changes to different people both hold


@lru_cache(4096)
def name_key(name: str) -> str:
    """What all ways to type one name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def distinct_names(names: Iterable[str]) -> list[str]:
    """Sorted, with one spelling of each."""
    return sorted({name_key(name): name for name in sorted(names, reverse=True)}.values())


def member_setting(name: str) -> str:
    return _SETTING + name_key(name)


class Member(Value):
    """One person on the roster, with a role and a share of the work."""

    name: Annotated[Name, Field(max_length=200), AfterValidator(typed_name)]
    role: Literal["annotator", "lead"] = "annotator"
    share: Annotated[Number, Field(ge=0, le=MAX_SHARE)] = 1.0  # a weight among the others'

    @property
    def key(self) -> str:
        return name_key(self.name)


@dataclass(frozen=True)
class Roster:
    """The team's members, as the project's settings list them. It may be empty."""

    members: tuple[Member, ...] = ()

    @classmethod
    def of(cls, settings: Json) -> Self:
        """Passes over those who left, and whatever another copy wrote that is not a member."""
        members = []
        for key, fields in settings.items():
            if key.startswith(_SETTING) and isinstance(fields, dict):
                with suppress(BadInput):
                    member = Member.parse(
                        {k: fields[k] for k in fields.keys() & Member.model_fields}
                    )
                    if key == member_setting(member.name):
                        members.append(member)
        return cls(tuple(sorted(members, key=lambda member: member.key)))

    def __bool__(self) -> bool:
        return bool(self.members)

    def find(self, name: str) -> Member | None:
        key = name_key(name)
        return next((member for member in self.members if member.key == key), None)

    def spelling(self, name: str) -> str:
        """The name that this person's labels are saved under."""
        member = self.find(name)
        return member.name if member else name

    def restricts(self, name: str) -> bool:
        """Whether the window is in annotator mode. With no lead, a stranger may be the owner."""
        if member := self.find(name):
            return member.role != "lead"
        return any(member.role == "lead" for member in self.members)

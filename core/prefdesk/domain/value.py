"""The base of every validated value, and the field types that they share."""

import unicodedata
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput, field_problems


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def as_name(value: Any) -> Any:
    """Files often number their ids and judges."""
    return str(value) if type(value) is int else value


def typed_name(name: str) -> str:
    """A name that someone can type into a field or a command."""
    if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise ValueError("should be one line of text")
    return name.strip()


Name = Annotated[str, Field(min_length=1), BeforeValidator(as_name)]
Whole = Annotated[int, Field(ge=-(2**63), lt=2**63), BeforeValidator(_no_boolean)]
Index = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_no_boolean)]
Number = Annotated[float, BeforeValidator(_no_boolean)]


class Value(BaseModel):
    """A frozen pydantic model that refuses unknown fields and reports faults as `BadInput`."""

    # Schemas are built on first use, which keeps start-up short.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, fields: Json) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            path, why = next(iter(field_problems(error).items()))
            raise BadInput(f"'{path}' {why}" if path else why) from None

    def dump(self) -> Json:
        """Absent fields are left out, so a new optional field changes no stored hash."""
        plain: Json = _lists(self.model_dump(exclude_none=True))
        return plain


def _lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if type(item) is str else _lists(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [_lists(item) for item in value]
    return value

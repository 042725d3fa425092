"""A key of a recipe, described so that a form can be built from it."""

from typing import Any

from pydantic import Field


def key(title: str, description: str, *, basic: bool = False, **rules: Any) -> Any:
    """A form shows the basic keys, and folds the rest away."""
    return Field(title=title, description=description, json_schema_extra={"basic": basic}, **rules)
